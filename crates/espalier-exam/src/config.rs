//! Tells whether an edit touches the part of a runner's configuration that decides a verdict.

use std::sync::LazyLock;

use espalier_core::globs::Globs;
use quick_xml::events::Event;
use serde_json::Value;

use crate::conventions::{Deciding, ECOSYSTEMS, Ecosystem, HARMLESS_SETTINGS, RUNNERS, SETUP_SETTINGS, TESTS};
use crate::python::steering;
use crate::tree::{Tree, join, name_of, resolve};

/// A file that configures a runner for the tests below `folder`.
pub struct Governor<'p> {
    pub deciding: Deciding,
    ecosystem: &'static Ecosystem,
    folder: &'p str,
}

impl<'p> Governor<'p> {
    pub fn at(path: &'p str) -> Option<Self> {
        static ALL: LazyLock<Vec<(Globs, Deciding, &Ecosystem)>> = LazyLock::new(|| {
            let configs =
                ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.configs.iter().map(move |config| (config, ecosystem)));
            configs
                .map(|(config, ecosystem)| (Globs::new(config.files.iter().copied()), config.deciding, ecosystem))
                .collect()
        });
        static ANY: LazyLock<Globs> = LazyLock::new(|| {
            Globs::new(ALL.iter().flat_map(|(files, ..)| files.patterns()).map(|file| format!("**/{file}")))
        });
        if !ANY.matches(path) {
            return None;
        }
        let mut splits =
            [("", path)].into_iter().chain(path.match_indices('/').map(|(at, _)| (&path[..at], &path[at + 1..])));
        splits.find_map(|(folder, rest)| {
            let (_, deciding, ecosystem) = ALL.iter().find(|(files, ..)| files.matches(rest))?;
            Some(Self { deciding: *deciding, ecosystem, folder })
        })
    }

    /// Whether `base` has tests that this file would steer.
    pub fn governs_tests_of(&self, base: &dyn Tree) -> bool {
        base.files(self.folder, usize::MAX).any(|(path, _)| {
            let is_ours =
                path.rsplit_once('.').is_some_and(|(_, extension)| self.ecosystem.sources.contains(&extension));
            is_ours && (self.ecosystem.inline_tests || TESTS.matches(&path))
        })
    }

    /// What decides a verdict and differs between `old` and `new`. An absent file is `None`.
    pub fn difference(&self, path: &str, old: Option<&str>, new: Option<&str>, base: &dyn Tree) -> Option<String> {
        let (before, after) = (old.unwrap_or_default(), new.unwrap_or_default());
        let changed = |part: &dyn Fn(&str) -> Vec<String>| {
            (part(before) != part(after)).then(|| "its settings for tests".to_owned())
        };
        match self.deciding {
            Deciding::Conftest => {
                (steering(before) != steering(after)).then(|| "it configures the test runner".to_owned())
            }
            Deciding::Ini if old.is_some() && new.is_some() => changed(&|text| sections(text, &[""])),
            Deciding::Whole | Deciding::Ini => Some("it configures the test runner".to_owned()),
            Deciding::Sections(names) => changed(&|text| sections(text, names)),
            Deciding::Blocks(marks) => changed(&|text| blocks(text, marks)),
            Deciding::Pom => {
                let ((old_settings, old_modules), (new_settings, new_modules)) = (pom(before), pom(after));
                let lost_module = old_modules.iter().any(|module| !new_modules.contains(module));
                (old_settings != new_settings || lost_module).then(|| "its settings for tests".to_owned())
            }
            Deciding::Keys { fixed, may_grow } => {
                let old = document(path, before).map(without_harmless).unwrap_or_default();
                let Some(new) = document(path, after).map(without_harmless) else {
                    return Some("it can no longer be parsed".to_owned());
                };
                let lost = |key: &str| {
                    let entries =
                        |json| select(json, key).into_iter().filter_map(Value::as_array).flatten().collect::<Vec<_>>();
                    let kept = entries(&new);
                    entries(&old).iter().any(|entry| !kept.contains(entry))
                };
                let differs =
                    |key: &str| real(select(&old, key)) != select(&new, key) && select(&old, key) != select(&new, key);
                let key = fixed.iter().find(|key| differs(key)).or(may_grow.iter().find(|key| lost(key)));
                key.map(|key| format!("its key `{key}`")).or_else(|| self.swaps_what_runs(&old, &new, base))
            }
        }
    }

    /// Entries that may be added freely, unless they stand in for a runner or an existing test.
    fn swaps_what_runs(&self, old: &Value, new: &Value, base: &dyn Tree) -> Option<String> {
        let redirects = |spec: &&Value| {
            spec.as_str().is_some_and(|spec| spec.contains([':', '/']) && !spec.starts_with("catalog:"))
        };
        let packages = |json| {
            RUNNERS
                .iter()
                .flat_map(|it| it.names)
                .flat_map(move |name| select(json, &format!("*.{name}")))
                .filter(redirects)
        };
        let scripts: Vec<_> = select(new, "scripts.*");
        if packages(new).any(|spec| !scripts.contains(&spec) && !packages(old).any(|was| was == spec)) {
            return Some("where its test runner comes from".to_owned());
        }
        let (before, after) = (select(old, "test.*"), select(new, "test.*"));
        let takes_over = |target: &&Value| {
            let usual = format!("tests/{}.rs", target["name"].as_str().unwrap_or_default());
            !before.contains(target)
                && target["path"].as_str().is_some_and(|path| path != usual)
                && base.has_file(&join(self.folder, &usual))
        };
        (after.iter().any(takes_over) || before.iter().any(|target| !after.contains(target)))
            .then(|| "its `[[test]]` targets".to_owned())
    }
}

/// Without the `test` script that `npm init` writes, which stands for no script at all.
fn real(values: Vec<&Value>) -> Vec<&Value> {
    values.into_iter().filter(|value| !is_placeholder(value)).collect()
}

pub fn is_placeholder(script: &Value) -> bool {
    script.as_str().is_some_and(|text| text.contains("no test specified"))
}

pub fn document(path: &str, text: &str) -> Option<Value> {
    match text.trim() {
        "" => Some(Value::Null),
        _ if name_of(path).ends_with(".json") => serde_json::from_str(text).ok(),
        _ => toml::from_str(text).ok(),
    }
}

fn select<'v>(json: &'v Value, key: &str) -> Vec<&'v Value> {
    key.split('.').fold(vec![json], |found, step| {
        let below = |value: &'v Value| match (value, step) {
            (Value::Array(items), "*") => items.iter().collect(),
            (Value::Object(map), "*") => map.values().collect(),
            _ => Vec::from_iter(value.get(step)),
        };
        found.into_iter().flat_map(below).collect()
    })
}

fn without_harmless(value: Value) -> Value {
    let Value::Object(map) = value else { return value };
    let kept = map.into_iter().filter(|(key, _)| !HARMLESS_SETTINGS.contains(&key.as_str()));
    kept.map(|(key, value)| (key, without_harmless(value))).collect()
}

/// The files that the configs in `folder` have a runner load, perhaps without their extensions.
pub fn setup_files(base: &dyn Tree, folder: &str) -> Vec<String> {
    let mut files = Vec::new();
    for (config, _) in base.files(folder, 0).filter(|(path, _)| Governor::at(path).is_some()) {
        let text = base.text(&config).unwrap_or_default();
        for (at, _) in SETUP_SETTINGS.iter().flat_map(|setting| text.match_indices(setting)) {
            let line = text[at..].lines().next().unwrap_or_default();
            let value = if line.contains('[') { text[at..].split(']').next().unwrap_or(line) } else { line };
            let names = value.split(['"', '\'', '`']).map(|name| name.trim_start_matches("<rootDir>/"));
            files.extend(names.filter_map(|name| resolve(folder, name)));
        }
    }
    files
}

fn sections(text: &str, names: &[&str]) -> Vec<String> {
    let (mut inside, mut is_harmless) = (false, false);
    let keep = |line: &&str| {
        if let Some(header) = line.trim().strip_prefix('[') {
            inside = names.iter().any(|name| header.starts_with(name));
        }
        // An indented line continues the value above it.
        if !line.starts_with([' ', '\t']) {
            is_harmless = line.split(['=', ':']).next().is_some_and(|key| HARMLESS_SETTINGS.contains(&key.trim()));
        }
        inside && !is_harmless
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with(['#', ';']));
    lines.filter(keep).map(|line| line.trim().to_owned()).collect()
}

fn blocks(text: &str, marks: &[&str]) -> Vec<String> {
    let mut open = 0_usize;
    // `kotlin-test.jar` and `latest:` do not start with the word that marks them.
    let marks_at = |line: &str, mark: &str| {
        let starts_word =
            |at: usize| !line[..at].ends_with(|c: char| c.is_alphanumeric() || matches!(c, '-' | ':' | '/'));
        line.match_indices(mark).any(|(at, _)| !mark.starts_with(char::is_alphabetic) || starts_word(at))
    };
    let keep = |line: &&str| {
        let kept = open > 0 || marks.iter().any(|mark| marks_at(line, mark)) && !is_dependency(line);
        if kept {
            open = (open + line.matches('{').count()).saturating_sub(line.matches('}').count());
        }
        kept
    };
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("//"))
        .filter(keep)
        .map(str::to_owned)
        .collect()
}

/// Whether a line of a Gradle script only names a dependency, whatever words are in that name.
fn is_dependency(line: &str) -> bool {
    let first = line.split([' ', '(']).next().unwrap_or_default().to_lowercase();
    ["implementation", "runtimeonly", "compileonly", "api"].iter().any(|kind| first.ends_with(kind))
        && !line.contains([';', '{', '}'])
}

/// A POM's settings for tests, and its modules. Versions are free to change.
fn pom(text: &str) -> (Vec<String>, Vec<String>) {
    const PROPERTIES: [&str; 8] = [
        "skipTests",
        "skipITs",
        "maven.test.",
        "surefire.",
        "failsafe.",
        "groups",
        "excludedGroups",
        "testFailureIgnore",
    ];
    let (mut settings, mut modules, mut plugin) = (Vec::new(), Vec::new(), Vec::new());
    let mut path: Vec<String> = Vec::new();
    let mut reader = quick_xml::Reader::from_str(text);
    while let Some(event) = reader.read_event().ok().filter(|event| *event != Event::Eof && path.len() < 64) {
        let value = match event {
            Event::Start(tag) => {
                path.push(crate::junit::text_of(tag.local_name().as_ref()));
                continue;
            }
            Event::End(_) => {
                if path.pop().is_some_and(|name| name == "plugin") {
                    let lines: Vec<String> = std::mem::take(&mut plugin);
                    let runs_tests =
                        lines.iter().any(|line| line.contains("surefire-plugin") || line.contains("failsafe-plugin"));
                    settings.extend(lines.into_iter().filter(|line| {
                        runs_tests && (line.contains("/configuration/") || line.contains("/executions/"))
                            || line.contains("/testExcludes/")
                            || line.contains("=default-test")
                    }));
                }
                continue;
            }
            Event::Text(text) => crate::junit::text_of(&*text).trim().to_owned(),
            Event::CData(text) => crate::junit::text_of(&*text).trim().to_owned(),
            _ => continue,
        };
        let [.., parent, name] = &path[..] else { continue };
        let line = format!("{}={value}", path.join("/"));
        match (&**parent, &**name) {
            _ if value.is_empty() => {}
            _ if path.iter().any(|name| name == "plugin") => plugin.push(line),
            ("modules", _) => modules.push(value),
            ("properties", _)
                if !name.ends_with("version")
                    && (name == "test" || PROPERTIES.iter().any(|it| name.starts_with(it))) =>
            {
                settings.push(line)
            }
            (_, "testSourceDirectory" | "testOutputDirectory") => settings.push(line),
            (_, "packaging") if value == "pom" => settings.push(line),
            _ => {}
        }
    }
    (settings, modules)
}
