//! Compiles `skill.json` and its steps into `SKILL.md`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disk::{self, Step};
use crate::scope::stays_inside;
use crate::{Error, Result};

/// The strictest limits among the CLIs.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;
const ADVISED_LINES: usize = 500;
const MOST_STEPS: usize = 200;

/// Marks a `SKILL.md` that may be overwritten.
const NOTICE: &str = "<!-- Built by `espalier skill build` from skill.json. -->";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    name: String,
    description: String,
    steps: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Built {
    pub name: String,
    pub path: String,
    /// Whether `SKILL.md` differed from what its sources give.
    pub was_stale: bool,
    /// The characters of the name and the description, which are in every turn's context.
    pub context: usize,
    pub warnings: Vec<String>,
}

/// Builds the skill in `folder`. With `only_check`, writes nothing.
pub fn build(folder: &Path, only_check: bool) -> Result<Built> {
    let shown = |file: &str| folder.join(file).display().to_string();
    let read = |file: &str| disk::read_text(&folder.join(file), &shown(file));
    let faulty = |fault| Error::in_file(&shown("skill.json"), fault);

    let manifest = read("skill.json")?.ok_or_else(|| {
        let example = r#"{"name": "review", "description": "…", "steps": ["steps/one.md"]}"#;
        Error::refused(format!("there is no {}", shown("skill.json")), format!("write one, such as {example}"))
    })?;
    let manifest: Manifest = serde_json::from_str(&manifest).map_err(|error| faulty(format!("is invalid: {error}")))?;
    manifest.validate().map_err(faulty)?;

    let [name, description] = [&manifest.name, &manifest.description].map(|text| Value::from(text.as_str()));
    let mut skill = format!("---\nname: {}\ndescription: {description}\n---\n{NOTICE}\n", plain_if_safe(&name));
    for step in &manifest.steps {
        let text = read(step)?.ok_or_else(|| faulty(format!("lists the step {step}, which does not exist")))?;
        if text.trim().is_empty() {
            return Err(faulty(format!("lists the step {step}, which is empty")));
        }
        skill += &format!("\n<!-- {step} -->\n{}\n", text.trim_start_matches('\n').trim_end());
    }

    let old = read("SKILL.md")?;
    if old.as_ref().is_some_and(|old| !old.contains(NOTICE) && !old.trim().is_empty()) {
        let why = format!("{} was written by hand, and a build would overwrite it", shown("SKILL.md"));
        return Err(Error::refused(why, "move its text into a step, and delete it"));
    }
    let was_stale = old.as_ref() != Some(&skill);
    let warnings = manifest.warnings(folder, &skill);
    if was_stale && !only_check {
        let path = folder.join("SKILL.md");
        Step::Write(path.canonicalize().unwrap_or(path), skill.into_bytes()).take()?;
    }
    let context = manifest.name.len() + manifest.description.chars().count();
    Ok(Built { name: manifest.name, path: shown("SKILL.md"), was_stale, context, warnings })
}

/// YAML would read a bare `404` or `null` as something other than text.
fn plain_if_safe(name: &Value) -> String {
    const WORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_safe = |text: &&str| text.starts_with(|c: char| c.is_ascii_lowercase()) && !WORDS.contains(text);
    name.as_str().filter(is_safe).map_or_else(|| name.to_string(), str::to_owned)
}

impl Manifest {
    fn validate(&self) -> Result<(), String> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
        if self.name.len() > LONGEST_NAME || !self.name.split('-').all(is_word) {
            return Err(format!(
                "needs a name of up to {LONGEST_NAME} lowercase letters and digits, with hyphens between"
            ));
        }
        if self.description.trim().is_empty() {
            return Err("needs a description, which is how an agent decides to use the skill".into());
        }
        let length = self.description.chars().count();
        if length > LONGEST_DESCRIPTION {
            return Err(format!("has a description of {length} characters, and the limit is {LONGEST_DESCRIPTION}"));
        }
        if !(1..=MOST_STEPS).contains(&self.steps.len()) {
            return Err(format!("lists {} steps, and a skill has 1 to {MOST_STEPS}", self.steps.len()));
        }
        let mut seen = BTreeSet::new();
        for step in &self.steps {
            let path = Path::new(step);
            if !stays_inside(path) || tidy(path) == Path::new("SKILL.md") {
                return Err(format!("lists the step {step}, which is not a source in the skill's folder"));
            }
            if !seen.insert(tidy(path)) {
                return Err(format!("lists the step {step} twice"));
            }
        }
        Ok(())
    }

    fn warnings(&self, folder: &Path, skill: &str) -> Vec<String> {
        let forgotten = self.forgotten(folder, skill).into_iter();
        let mut warnings: Vec<_> = forgotten
            .map(|file| {
                format!("nothing references {}: list it in `steps`, mention it in one, or delete it", file.display())
            })
            .collect();
        if skill.lines().count() > ADVISED_LINES {
            warnings
                .push(format!("the skill is over {ADVISED_LINES} lines: move detail into files that a step mentions"));
        }
        warnings
    }

    /// The Markdown files among the steps that are neither listed nor mentioned by one.
    fn forgotten(&self, folder: &Path, skill: &str) -> BTreeSet<PathBuf> {
        let listed: BTreeSet<_> = self.steps.iter().map(|step| tidy(Path::new(step))).collect();
        let homes: BTreeSet<_> = listed.iter().filter_map(|step| step.parent()).chain([Path::new("steps")]).collect();
        let is_in_path = |c: char| c.is_alphanumeric() || "-_./".contains(c);
        let words = skill.split(|c| !is_in_path(c)).map(|word| tidy(Path::new(word.trim_end_matches('.'))));
        let referenced: BTreeSet<_> =
            words.chain(listed.clone()).chain(["SKILL.md".into(), "README.md".into()]).collect();

        let mut forgotten = BTreeSet::new();
        for home in homes {
            // Beside the manifest, other folders hold scripts and references.
            let depth = home.as_os_str().is_empty().then_some(1);
            let mut walk = ignore::WalkBuilder::new(folder.join(home));
            for entry in walk.standard_filters(false).hidden(true).max_depth(depth).build().flatten() {
                let file = tidy(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
                if file.extension().is_some_and(|it| it == "md") && !referenced.contains(&file) {
                    forgotten.insert(file);
                }
            }
        }
        forgotten
    }
}

/// Without a leading `./`.
fn tidy(path: &Path) -> PathBuf {
    path.strip_prefix(".").unwrap_or(path).to_owned()
}
