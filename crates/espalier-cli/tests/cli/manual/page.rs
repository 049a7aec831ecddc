//! The pages of the manual, taken apart.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// What is in one folder of the repository.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    /// Each block of code, after its language.
    pub blocks: Vec<(String, String)>,
    /// Code within a sentence.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let mut paths = vec![root().join("README.md"), root().join("CONTRIBUTING.md")];
        paths.extend(entries("docs").into_iter().filter(|path| path.extension().is_some_and(|it| it == "md")));
        paths.iter().map(|path| Self::read(path)).collect()
    }

    pub fn read(path: &Path) -> Self {
        let source = fs::read_to_string(path).unwrap();
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let (mut language, mut text) = (String::new(), String::new());
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    language = if let CodeBlockKind::Fenced(name) = kind { name.to_string() } else { String::new() };
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), text.clone())),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Code(code) => {
                    text += &code;
                    page.spans.push(code.to_string());
                }
                Event::Text(more) => text += &more,
                _ => {}
            }
        }
        page
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

/// Gives `check` each block in `language`. A test's output names the last one, which is the one that failed.
pub fn each_block(language: &str, mut check: impl FnMut(&str)) {
    for page in Page::all() {
        for (_, text) in page.blocks.iter().filter(|(other, _)| other == language) {
            println!("{}: {}", page.path.display(), text.lines().next().unwrap_or_default());
            check(text);
        }
    }
}
