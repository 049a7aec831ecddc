//! Reads a makefile or justfile far enough to tell which commands a target runs.

use std::collections::{BTreeSet, HashMap};

use super::shell::UNKNOWN;
use crate::tree::ROOT;

#[derive(Default)]
pub struct Recipes {
    variables: HashMap<String, String>,
    rules: HashMap<String, Rule>,
    first: Option<String>,
    /// The files that it reads in.
    pub includes: Vec<String>,
}

#[derive(Default)]
struct Rule {
    needs: Vec<String>,
    lines: Vec<String>,
}

impl Recipes {
    pub fn new(folder: &str) -> Self {
        let here = format!("{ROOT}/{folder}");
        let known =
            [("MAKE", "make"), ("SHELL", "sh"), ("CURDIR", &here), ("PWD", &here), ("justfile_directory()", &here)];
        Self { variables: known.map(|(name, value)| (name.to_owned(), value.to_owned())).into(), ..Self::default() }
    }

    pub fn read(&mut self, text: &str, is_make: bool) {
        let mut targets: Vec<String> = Vec::new();
        for line in text.replace("\\\n", " ").lines() {
            if line.starts_with('\t') || !is_make && line.starts_with(' ') {
                for target in &targets {
                    self.rules.entry(target.clone()).or_default().lines.push(line.to_owned());
                }
                continue;
            }
            let line = line.split('#').next().unwrap_or_default().trim();
            let words = |text: &str| {
                self.expand(text, 0)
                    .split_whitespace()
                    .map(|it| it.trim_matches(['"', '\'', '(', ')']).to_owned())
                    .collect::<Vec<_>>()
            };
            match line.find([':', '=']).map(|at| line.split_at(at)) {
                None => {
                    if let Some(("include" | "-include" | "sinclude" | "import" | "import?", files)) =
                        line.split_once(' ')
                    {
                        self.includes.extend(words(files));
                    }
                }
                Some((name, value))
                    if value.trim_start_matches(':').starts_with('=') && (is_make || value.starts_with(':')) =>
                {
                    let name = name.trim_end_matches(['?', '+', ' ']).rsplit(' ').next().unwrap_or_default();
                    let value = value.trim_start_matches([':', '=']).trim().trim_matches(['"', '\'']);
                    self.variables.insert(name.to_owned(), value.to_owned());
                }
                Some(_) => {
                    let (head, rest) = line.split_once(':').unwrap_or((line, ""));
                    let (needs, inline) = rest.split_once(';').unwrap_or((rest, ""));
                    let needs = words(needs);
                    // After a justfile's recipe name come its parameters.
                    targets =
                        words(head.trim_start_matches('@')).into_iter().take(if is_make { 100 } else { 1 }).collect();
                    for target in &targets {
                        let rule = self.rules.entry(target.clone()).or_default();
                        rule.needs.extend(needs.iter().cloned());
                        rule.lines.push(inline.to_owned());
                    }
                    self.first = self
                        .first
                        .take()
                        .or_else(|| targets.iter().find(|it| !it.starts_with('.') && !it.contains('%')).cloned());
                }
            }
        }
    }

    /// The rules of `goals`, or of the default goal, and of all that they need.
    fn reached(&self, goals: &[&str]) -> Vec<(&str, &Rule)> {
        let default = self.variables.get(".DEFAULT_GOAL").or(self.first.as_ref()).map(String::as_str);
        let mut todo: Vec<&str> = goals.iter().copied().filter(|goal| self.rules.contains_key(*goal)).collect();
        todo.extend(default.filter(|_| todo.is_empty()));
        let (mut seen, mut reached) = (BTreeSet::new(), Vec::new());
        while let Some(target) = todo.pop() {
            let Some((name, rule)) = self.rules.get_key_value(target).filter(|_| seen.insert(target)) else { continue };
            todo.extend(rule.needs.iter().map(String::as_str));
            reached.push((name.as_str(), rule));
        }
        reached
    }

    /// The steps on the way to `goals` that make would skip if there were a file of that name.
    pub fn skippable(&self, goals: &[&str]) -> Vec<&str> {
        let is_step = |name: &str| self.rules.contains_key(name) && !name.contains(['.', '/', '*', '%']);
        let is_phony = |name: &str| self.rules.get(".PHONY").is_some_and(|rule| rule.needs.iter().any(|it| it == name));
        let mut steps = self.reached(goals);
        // A step that needs another is run whenever that one is.
        steps.retain(|(name, rule)| is_step(name) && !is_phony(name) && !rule.needs.iter().any(|need| is_step(need)));
        steps.into_iter().map(|(name, _)| name).collect()
    }

    pub fn commands(&self, goals: &[&str]) -> Vec<String> {
        let mut commands = Vec::new();
        for (target, rule) in self.reached(goals) {
            for line in rule
                .lines
                .iter()
                .map(|line| line.trim().trim_start_matches(['@', '-', '+']))
                .filter(|line| !line.is_empty())
            {
                let line = line.replace("$@", target).replace("$<", rule.needs.first().map_or("", String::as_str));
                commands.push(self.expand(&line.replace("$^", &rule.needs.join(" ")), 0));
            }
        }
        commands
    }

    fn expand(&self, text: &str, depth: usize) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some(at) = rest.find(['$', '{']).filter(|_| expanded.len() < 16 << 10) {
            expanded += &rest[..at];
            rest = &rest[at..];
            let brackets = [("$(", ")"), ("${", "}"), ("{{", "}}")];
            match brackets.iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close)) {
                Some((name, after)) => {
                    let value = self.variables.get(name.trim()).filter(|_| depth < 4);
                    expanded += &value.map_or_else(|| UNKNOWN.to_owned(), |value| self.expand(value, depth + 1));
                    rest = after;
                }
                None => {
                    expanded += &rest[..1];
                    rest = rest.strip_prefix("$$").unwrap_or(&rest[1..]);
                }
            }
        }
        expanded + rest
    }
}
