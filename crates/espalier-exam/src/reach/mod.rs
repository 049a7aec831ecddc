//! Follows a gate's command through scripts, makefiles and package scripts, to find the files whose
//! word it takes.

mod delegates;
mod recipes;
mod scripts;
mod shell;

use std::collections::BTreeSet;

use self::shell::{Invocation, Variables};
use crate::conventions::*;
use crate::tree::{ROOT, Tree, join, name_of, resolve};

/// How many scripts deep a command is followed.
const DEEPEST: usize = 12;

/// What one command leans on. Paths run from the root.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Scripts, makefiles and settings that it trusts, and any file that would take their place.
    pub(crate) judges: BTreeSet<String>,
    /// Patterns for more of them.
    pub(crate) patterns: BTreeSet<String>,
    /// Scripts that it would trust, which the base does not have.
    pub(crate) absent: BTreeSet<String>,
    /// Each `package.json` that it reads, with a script that it runs.
    pub(crate) package_scripts: BTreeSet<(String, String)>,
    /// The files that it hands to a test runner.
    pub(crate) tests: BTreeSet<String>,
    /// The names by which it picks tests.
    pub(crate) selectors: BTreeSet<String>,
    /// The files that it looks at without running them.
    pub(crate) inspected: BTreeSet<String>,
    /// Whether it runs a linter, and whether it runs anything else that could be a test.
    pub(crate) lints: bool,
    pub(crate) may_test: bool,
    /// Whether it runs the examples in Python source files.
    pub(crate) runs_doctests: bool,
    /// Whether it may do something else for each task, so that tasks cannot share its result.
    pub is_per_task: bool,
    /// Whether it runs anything from the repository by a path that the base does not have.
    pub awaits_a_program: bool,
}

impl Reach {
    /// `variables` are those that the command is known to see.
    pub fn of(command: &str, base: &dyn Tree, variables: &[(&str, &str)]) -> Self {
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let mut follower = Follower { base, variables, reach: Self::default(), followed: BTreeSet::new(), depth: 0 };
        follower.shell(command, "", None);
        follower.reach
    }
}

struct Follower<'a> {
    base: &'a dyn Tree,
    variables: Variables,
    reach: Reach,
    followed: BTreeSet<(String, String)>,
    /// How many files lie between the gate's own command and the text in hand.
    depth: usize,
}

/// The values of `flags`, whether written as `--flag=value` or as `--flag value`.
fn values<'w>(arguments: &'w [String], flags: &[&str]) -> Vec<&'w str> {
    let joined = arguments
        .iter()
        .filter_map(|word| word.split_once('='))
        .filter(|(flag, _)| flags.contains(flag))
        .map(|(_, value)| value);
    let separate = arguments.windows(2).filter(|pair| flags.contains(&&*pair[0])).map(|pair| &*pair[1]);
    joined.chain(separate).collect()
}

/// The arguments that are neither flags nor the values of `value_flags`.
fn operands<'w>(arguments: &'w [String], value_flags: &[&[&str]]) -> Vec<&'w str> {
    let is_value = |at: usize| at > 0 && value_flags.iter().any(|flags| flags.contains(&&*arguments[at - 1]));
    arguments
        .iter()
        .enumerate()
        .filter(|(at, word)| !word.starts_with('-') && !is_value(*at))
        .map(|(_, word)| &**word)
        .collect()
}

/// `python3.12` is `python`.
fn program_name(word: &str) -> &str {
    match name_of(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        bare if INTERPRETERS.contains(&bare) => bare,
        _ => name_of(word),
    }
}

fn is_linter(words: &[String]) -> bool {
    LINTERS
        .iter()
        .any(|linter| linter.split(' ').eq(words.iter().map(|word| name_of(word)).take(linter.split(' ').count())))
}

impl Follower<'_> {
    fn shell(&mut self, text: &str, folder: &str, script: Option<&str>) {
        self.reach.is_per_task |= text.contains("ESPALIER_TASK");
        let mut variables = self.variables.clone();
        variables.extend(script.map(|script| ("0".to_owned(), format!("{ROOT}/{script}"))));
        for invocation in shell::invocations(text, folder, &variables) {
            self.invocation(&invocation, &invocation.words);
        }
    }

    /// Follows text that was found in a file, once.
    fn descend(&mut self, text: &str, folder: &str, script: Option<&str>) {
        if self.depth < DEEPEST && self.followed.insert((folder.to_owned(), text.to_owned())) {
            self.depth += 1;
            self.shell(text, folder, script);
            self.depth -= 1;
        }
    }

    fn invocation(&mut self, call: &Invocation, words: &[String]) {
        let Some((first, arguments)) = words.split_first() else { return };
        let program = program_name(first);
        let only_hands_on =
            [&INTERPRETERS[..], &PACKAGE_MANAGERS, &WRAPPERS, &["cd"]].iter().any(|it| it.contains(&program));
        self.reach.lints |= is_linter(words);
        self.reach.may_test |= !only_hands_on && !is_linter(words);
        if let Some(runner) = RUNNERS.iter().find(|runner| runner.names.contains(&program)) {
            self.runner(call, runner, program, arguments);
            if first.contains('/') && resolve(&call.folder, first).is_some_and(|path| self.base.has_file(&path)) {
                self.judge(&call.folder, first);
            }
        } else if SHELLS.contains(&program) {
            self.shell_program(call, program, arguments);
        } else if INTERPRETERS.contains(&program) {
            self.interpreter(call, arguments);
        } else if PACKAGE_MANAGERS.contains(&program) {
            self.package_manager(call, program, arguments);
        } else if let Some(runner) = TASK_RUNNERS.iter().find(|runner| runner.names.contains(&program)) {
            self.task_runner(call, runner, arguments);
        } else if WRAPPERS.contains(&program) {
            self.wrapped(call, arguments);
        } else if matches!(program, "diff" | "cmp") {
            let files = operands(arguments, &[]).into_iter().filter_map(|file| resolve(&call.folder, file));
            self.reach.tests.extend(files.filter(|file| REFERENCES.matches(file)));
        } else if INSPECTORS.contains(&program) {
            self.reach
                .inspected
                .extend(operands(arguments, &[]).into_iter().filter_map(|file| resolve(&call.folder, file)));
        } else if first.contains('/') {
            self.script(call, first, false);
        }
    }

    /// Wrappers have too many flags to know, so this looks for the first word that can be run.
    fn wrapped(&mut self, call: &Invocation, arguments: &[String]) {
        let is_program = |word: &String| {
            let name = program_name(word);
            [&SHELLS[..6], &INTERPRETERS, &PACKAGE_MANAGERS, &LINTERS].iter().any(|names| names.contains(&name))
                || RUNNERS.iter().any(|runner| runner.names.contains(&name))
                || TASK_RUNNERS.iter().any(|runner| runner.names.contains(&name))
        };
        let is_script = |word: &String| {
            !word.contains('=') && (word.contains('/') || word.ends_with(".py")) && !word.starts_with('-')
        };
        match arguments.iter().position(|word| is_program(word) || is_script(word)) {
            Some(at) if is_program(&arguments[at]) => self.invocation(call, &arguments[at..]),
            Some(at) => self.script(call, &arguments[at], false),
            None => self.reach.may_test = true,
        }
    }

    fn shell_program(&mut self, call: &Invocation, program: &str, arguments: &[String]) {
        let is_inline = arguments
            .iter()
            .take_while(|word| word.starts_with('-'))
            .any(|flag| !flag.starts_with("--") && flag.contains('c'));
        let first = operands(arguments, &[&["-o", "-eo", "-euo"]]).first().copied();
        match first.or(call.input.as_deref()) {
            // `sh -n` only checks a script's syntax.
            _ if arguments.first().is_some_and(|flag| flag == "-n") => {}
            Some(text)
                if is_inline
                    && !call.examined
                    && self.followed.len() < 1000
                    && self.followed.insert((call.folder.clone(), text.to_owned())) =>
            {
                self.shell(text, &call.folder, None);
            }
            // A library that a check reads in and then calls is the thing under test.
            Some(file) if matches!(program, "." | "source") && !self.is_helper(call, file) => {}
            Some(file) if !is_inline => self.script(call, file, true),
            _ => {}
        }
    }

    fn is_helper(&self, call: &Invocation, file: &str) -> bool {
        let path = resolve(&call.folder, file.strip_prefix("*/").unwrap_or(file));
        path.is_some_and(|path| [&HELPERS, &TESTS, &CHECK_NAMES].iter().any(|names| names.matches(&path)))
    }

    fn interpreter(&mut self, call: &Invocation, arguments: &[String]) {
        let operands = operands(arguments, &[&["-W", "-X", "-r", "--require", "--import", "--loader", "-cp", "-I"]]);
        let flags: Vec<_> =
            arguments.iter().take_while(|word| operands.first().is_none_or(|first| first != word)).collect();
        let has = |wanted: &[&str]| flags.iter().any(|flag| wanted.contains(&flag.as_str()));
        let rest = &arguments[flags.len()..];
        self.reach.may_test |= !has(&["-m"]);
        values(arguments, &["--require", "--import", "--loader"])
            .into_iter()
            .filter(|it| it.contains('/'))
            .for_each(|file| self.judge(&call.folder, file));
        if has(&["--test"]) || operands.first() == Some(&"test") {
            self.runner(call, &JAVASCRIPT_RUNNER, "node", arguments);
        } else if has(&["-m"]) {
            // A module of the repository is the product, unless it is named like a check.
            let file = operands.first().map(|module| format!("{}.py", module.replace('.', "/"))).unwrap_or_default();
            match HELPERS.matches(&file) && self.base.has_file(&join(&call.folder, &file)) {
                true => self.script(call, &file, false),
                false => self.invocation(call, rest),
            }
        } else if !has(&INLINE_FLAGS) {
            let file = operands.iter().copied().find(|word| *word != "run").or(call.input.as_deref());
            file.filter(|file| !file.contains([' ', '{'])).inspect(|file| self.script(call, file, false));
        }
    }

    fn runner(&mut self, call: &Invocation, runner: &Runner, program: &str, arguments: &[String]) {
        self.reach.may_test |= matches!(program, "bun" | "node");
        self.reach.runs_doctests |= program == "doctest" || arguments.iter().any(|word| word == "--doctest-modules");
        values(arguments, runner.config_flags).into_iter().for_each(|file| self.judge(&call.folder, file));
        let selectors = values(arguments, runner.selector_flags)
            .into_iter()
            .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        self.reach.selectors.extend(selectors.filter(|word| word.len() > 3).map(str::to_owned));
        let operands = operands(arguments, &[runner.config_flags, runner.selector_flags, runner.value_flags]);
        if let ("go", ["run", file, ..]) = (program, &operands[..]) {
            return self.script(call, file, false);
        }
        // These name source files to find the tests in or for them.
        let takes_sources =
            arguments.iter().any(|word| matches!(&**word, "--doctest-modules" | "related" | "--findRelatedTests"));
        for operand in operands {
            let (file, selector) =
                operand.split_once("::").map_or((operand, None), |(file, name)| (file, name.rsplit("::").next()));
            self.reach.selectors.extend(selector.map(|name| name.split('[').next().unwrap_or(name).to_owned()));
            let Some(path) = resolve(&call.folder, file) else { continue };
            let is_source =
                takes_sources || program == "doctest" && path.ends_with(".py") || matches!(program, "go" | "cargo");
            if !is_source
                && (self.base.has_file(&path) || TESTS.matches(&path) && self.base.kind(path.as_str().into()).is_none())
            {
                self.reach.tests.insert(path);
            } else if program == "unittest" {
                let names: Vec<_> = file.split('.').collect();
                let files =
                    (1..=names.len()).map(|count| join(&call.folder, &format!("{}.py", names[..count].join("/"))));
                self.reach.tests.extend(files.filter(|file| self.base.has_file(file)));
                self.reach.selectors.extend(names.last().filter(|_| names.len() > 1).map(|name| name.to_string()));
            } else if program == "cargo" && !matches!(file, "test" | "nextest" | "run" | "build" | "check") {
                self.reach.selectors.insert(file.to_owned());
            }
        }
    }
}
