//! Tells whether an edit touches the part of a runner's configuration that decides a verdict.

use std::sync::LazyLock;

use espalier_core::globs::Globs;
use quick_xml::events::Event;
use serde_json::Value;

use crate::conventions::{Deciding, ECOSYSTEMS, Ecosystem, RUNNERS, TESTS};
use crate::tree::{Tree, join, name_of};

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
            Deciding::Conftest if only_adds_fixtures(before, after) => None,
            Deciding::Whole | Deciding::Conftest => Some("it configures the test runner".to_owned()),
            Deciding::Sections(names) => changed(&|text| sections(text, names)),
            Deciding::Blocks(marks) => changed(&|text| blocks(text, marks)),
            Deciding::Pom => {
                let ((old_settings, old_modules), (new_settings, new_modules)) = (pom(before), pom(after));
                let lost_module = old_modules.iter().any(|module| !new_modules.contains(module));
                (old_settings != new_settings || lost_module).then(|| "its settings for tests".to_owned())
            }
            Deciding::Keys { fixed, may_grow } => {
                let old = document(path, before).unwrap_or_default();
                let Some(new) = document(path, after) else { return Some("it can no longer be parsed".to_owned()) };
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

/// Whether `new` is `old` plus imports and fixtures that a test must ask for by name.
fn only_adds_fixtures(old: &str, new: &str) -> bool {
    let mut kept = old.lines().filter(|line| !line.trim().is_empty()).peekable();
    let (mut in_new_function, mut has_fixture) = (false, false);
    for line in new.lines().filter(|line| !line.trim().is_empty()) {
        let is_indented = line.starts_with([' ', '\t', ')']);
        // A new fixture's decorator or body may repeat the next old line.
        if !(in_new_function && is_indented) && kept.next_if_eq(&line).is_some() {
            in_new_function = false;
            continue;
        }
        let name = line.trim_start_matches("async ").strip_prefix("def ").and_then(|rest| rest.split('(').next());
        let is_import = (line.starts_with("import ") || line.starts_with("from "))
            && !line.contains([';', '*'])
            && !line.contains("pytest_");
        let is_remark = line.starts_with('#')
            || line.starts_with("\"\"\"") && line.ends_with("\"\"\"") && line.matches("\"\"\"").count() == 2;
        let is_fixture = line.starts_with("@pytest.fixture") || line.starts_with("@fixture");
        in_new_function = match name {
            Some(name) if !name.starts_with("pytest_") && !old.contains(&format!("def {name}(")) => true,
            None if is_indented && in_new_function || is_fixture => true,
            None if is_import || is_remark => false,
            _ => return false,
        };
        has_fixture |= name.is_some();
        if line.contains("autouse") {
            return false;
        }
    }
    has_fixture && kept.next().is_none() && new.contains("fixture")
}

fn sections(text: &str, names: &[&str]) -> Vec<String> {
    let mut inside = false;
    let keep = |line: &&str| {
        if let Some(header) = line.strip_prefix('[') {
            inside = names.iter().any(|name| header.starts_with(name));
        }
        inside && !line.is_empty()
    };
    text.lines().map(str::trim).filter(keep).map(str::to_owned).collect()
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
        let kept = open > 0 || marks.iter().any(|mark| marks_at(line, mark)) && !line.starts_with("testImplementation");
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
