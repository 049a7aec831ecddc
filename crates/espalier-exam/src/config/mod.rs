//! Tells whether an edit touches the part of a runner's configuration that decides a verdict.

mod lines;
mod pom;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use espalier_core::globs::Globs;

use serde_json::Value;

use self::lines::{blocks, sections};
use self::pom::Pom;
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
            Deciding::Pom => Pom::read(after).weakens(&Pom::read(before)).then(|| "its settings for tests".to_owned()),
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
                let differs = |key: &str| {
                    let (mut before, after) = (settings(&old, key), settings(&new, key));
                    // The `test` script that `npm init` writes stands for no script at all.
                    before.retain(|place, value| !is_placeholder(value) || after.get(place) == Some(value));
                    before != after
                };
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

/// The values at a dotted `key`, by where each stands. An entry of a list is known by its `name`, if it has one,
/// so neither the order of entries nor that of keys matters, but moving a setting to another entry does.
fn settings<'v>(json: &'v Value, key: &str) -> BTreeMap<Vec<String>, &'v Value> {
    let mut found = BTreeMap::from([(Vec::new(), json)]);
    for step in key.split('.') {
        for (place, value) in std::mem::take(&mut found) {
            let name_of_entry = |at: usize, entry: &Value| entry.get("name").map_or(at.to_string(), Value::to_string);
            let below: Vec<_> = match (value, step) {
                (Value::Array(list), "*") => {
                    list.iter().enumerate().map(|(at, it)| (name_of_entry(at, it), it)).collect()
                }
                (Value::Object(map), "*") => map.iter().map(|(name, it)| (name.clone(), it)).collect(),
                _ => Vec::from_iter(value.get(step).map(|it| (step.to_owned(), it))),
            };
            for (name, inner) in below {
                found.insert([place.as_slice(), &[name]].concat(), inner);
            }
        }
    }
    found
}

fn select<'v>(json: &'v Value, key: &str) -> Vec<&'v Value> {
    settings(json, key).into_values().collect()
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
