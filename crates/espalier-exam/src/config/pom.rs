//! The parts of a Maven POM that decide which tests run. Versions are free to change.

use quick_xml::events::Event;

use crate::junit::text_of;

const DEEPEST: usize = 64;
const PROPERTIES: [&str; 8] =
    ["skipTests", "skipITs", "maven.test.", "surefire.", "failsafe.", "groups", "excludedGroups", "testFailureIgnore"];

/// Settings are kept as `path/to/element=value`.
#[derive(Default)]
pub struct Pom {
    settings: Vec<String>,
    modules: Vec<String>,
    /// All of the plugin that is being read, as its name may come last.
    plugin: Vec<String>,
}

impl Pom {
    pub fn read(text: &str) -> Self {
        let (mut pom, mut path) = (Self::default(), Vec::new());
        let mut reader = quick_xml::Reader::from_str(text);
        while let Some(event) = reader.read_event().ok().filter(|event| *event != Event::Eof && path.len() < DEEPEST) {
            match event {
                Event::Start(tag) => path.push(text_of(tag.local_name().as_ref())),
                Event::End(_) if path.pop().is_some_and(|name| name == "plugin") => pom.end_plugin(),
                Event::Text(text) => pom.take(&path, text_of(&*text).trim()),
                Event::CData(text) => pom.take(&path, text_of(&*text).trim()),
                _ => {}
            }
        }
        pom
    }

    /// Whether it could run fewer tests than `old` does, or judge them otherwise.
    pub fn weakens(&self, old: &Self) -> bool {
        self.settings != old.settings || old.modules.iter().any(|module| !self.modules.contains(module))
    }

    fn take(&mut self, path: &[String], value: &str) {
        let [.., parent, name] = path else { return };
        let line = format!("{}={value}", path.join("/"));
        let is_for_tests = name == "test" || PROPERTIES.iter().any(|property| name.starts_with(property));
        match (&**parent, &**name) {
            _ if value.is_empty() => {}
            _ if path.iter().any(|name| name == "plugin") => self.plugin.push(line),
            ("modules", _) => self.modules.push(value.to_owned()),
            ("properties", _) if is_for_tests && !name.ends_with("version") => self.settings.push(line),
            (_, "testSourceDirectory" | "testOutputDirectory") => self.settings.push(line),
            (_, "packaging") if value == "pom" => self.settings.push(line),
            _ => {}
        }
    }

    fn end_plugin(&mut self) {
        let has = |line: &str, marks: [&str; 2]| marks.iter().any(|mark| line.contains(mark));
        let runs_tests = self.plugin.iter().any(|line| has(line, ["surefire-plugin", "failsafe-plugin"]));
        for line in self.plugin.drain(..) {
            let configures_tests = runs_tests && has(&line, ["/configuration/", "/executions/"]);
            if configures_tests || has(&line, ["/testExcludes/", "=default-test"]) {
                self.settings.push(line);
            }
        }
    }
}
