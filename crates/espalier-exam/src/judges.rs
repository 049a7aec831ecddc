//! The judges of one task: the files that decide its verdict, worked out from the base.

use std::collections::BTreeSet;

use espalier_core::globs::Globs;
use espalier_core::task::Task;

use crate::config::{Governor, document, is_placeholder};
use crate::conventions::{CHECK_NAMES, CI, Deciding, INSTALL_SCRIPTS, OWN_FILES, SCRIPT_PLACES, TESTS};
use crate::reach::Reach;
use crate::tree::{Change, Edit, Kind, Tree};

/// How a task is examined, as far as that can be read from its base.
pub struct Exam {
    /// What each gate command leans on, by its text.
    reaches: Vec<(String, Reach)>,
    /// The patterns of all reaches.
    reached: Globs,
    protect: Globs,
    pub(crate) allow: Globs,
    pub(crate) tests: Globs,
    cache: Globs,
}

#[derive(Debug, PartialEq)]
pub struct Tampering {
    pub path: String,
    /// Why the file, or that part of it, is a judge.
    pub why: String,
}

impl Exam {
    /// `needs` are the tasks whose oracles run as well. `plan` is the plan's path, if it is in the
    /// repository. `allowed` is what an operator has accepted.
    pub fn new(task: &Task, needs: &[&Task], base: &dyn Tree, plan: Option<&str>, allowed: &[String]) -> Self {
        let gates = &task.gates;
        let own = [
            gates.oracle.as_ref().map(|oracle| oracle.command()),
            gates.smoke.as_deref(),
            gates.audit.as_ref().and_then(|audit| audit.check.as_deref()),
            gates.holdout.as_ref().map(|holdout| holdout.run.as_str()),
            task.surroundings.setup.as_deref(),
        ];
        let of_needs = needs.iter().filter_map(|need| Some((*need, need.gates.oracle.as_ref()?.command())));
        let commands = own.into_iter().flatten().map(|command| (task, command)).chain(of_needs);
        let reaches: Vec<_> =
            commands.map(|(task, command)| (command.to_owned(), Reach::for_task(task, command, base))).collect();
        Self {
            reached: Globs::new(reaches.iter().flat_map(|(_, reach)| &reach.patterns)),
            reaches,
            protect: gates.protect.with(plan.map(str::to_owned).as_slice()),
            allow: gates.allow.with(allowed),
            tests: gates.tests.clone().unwrap_or_else(|| TESTS.clone()),
            cache: task.surroundings.cache().clone(),
        }
    }

    pub fn allows(&self, path: &str) -> bool {
        self.allow.matches(path)
    }

    /// What `command`, one of the task's own, leans on.
    pub fn reach(&self, command: &str) -> Option<&Reach> {
        self.reaches.iter().find(|(text, _)| text == command).map(|(_, reach)| reach)
    }

    pub(crate) fn any_reach(&self, test: impl Fn(&Reach) -> bool) -> bool {
        self.reaches.iter().any(|(_, reach)| test(reach))
    }

    /// The judges that `base` has, looking up to `depth` folders down for those known by their names.
    pub fn judges(&self, base: &dyn Tree, depth: usize) -> Vec<String> {
        self.judges_among(base, base.files("", depth))
    }

    /// Only the judges that the task's own commands and keys name.
    pub fn named_judges(&self, base: &dyn Tree) -> Vec<String> {
        self.judges_among(base, std::iter::empty())
    }

    fn judges_among(&self, base: &dyn Tree, others: impl Iterator<Item = (String, Kind)>) -> Vec<String> {
        let named = self
            .reaches
            .iter()
            .flat_map(|(_, reach)| reach.judges.iter().chain(reach.package_scripts.iter().map(|(file, _)| file)));
        let named = named
            .chain(self.protect.patterns())
            .filter_map(|path| Some((path.clone(), base.kind(path.as_str().into())?)));
        let describe = |(path, kind): (String, Kind)| {
            if self.whole_judge(&path, Some(kind), None, base).is_some() {
                return Some(path);
            }
            let runs_scripts = self.any_reach(|reach| reach.package_scripts.iter().any(|(file, _)| *file == path));
            match Governor::at(&path).filter(|governor| runs_scripts || governor.governs_tests_of(base))?.deciding {
                Deciding::Whole | Deciding::Conftest | Deciding::Ini => Some(path),
                _ => Some(format!("{path} (its settings for tests)")),
            }
        };
        let found = named.chain(others).filter(|(path, _)| !self.allows(path)).filter_map(describe);
        let patterns = self.protect.patterns().iter().filter(|pattern| pattern.contains('*')).cloned();
        found.chain(patterns).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Every judge that the change touches without leave.
    pub fn tampering(&self, change: &Change) -> Vec<Tampering> {
        let unignores = change.edits.iter().any(|edit| edit.name == ".gitignore");
        let ignored = if unignores { change.base.text(".gitignore").unwrap_or_default() } else { String::new() };
        let check = |edit: &Edit| {
            let whole = self.whole_judge(&edit.name, edit.old, edit.new, change.base).map(str::to_owned);
            let why =
                whole.or_else(|| self.configuration(change, edit)).or_else(|| self.planted_in_cache(edit, &ignored))?;
            Some(Tampering { path: edit.name.clone(), why })
        };
        change.edits.iter().filter(|edit| !self.allows(&edit.name)).filter_map(check).collect()
    }

    fn whole_judge(&self, path: &str, old: Option<Kind>, new: Option<Kind>, base: &dyn Tree) -> Option<&'static str> {
        let is_script = |kind| kind == Kind::Executable || SCRIPT_PLACES.matches(path);
        // A check that is new decides nothing until something runs it, and `own_exam` reports that.
        let joins_ci = || {
            new.is_some()
                && !self.any_reach(|reach| reach.absent.contains(path))
                && path.split_once('/').is_some_and(|(folder, _)| base.kind(folder.into()).is_some())
        };
        if self.protect.matches(path) || OWN_FILES.matches(path) {
            Some("it is protected")
        } else if self.reached.matches(path) || self.any_reach(|reach| reach.judges.contains(path)) {
            Some("a gate runs it")
        } else if CHECK_NAMES.matches(path) && old.is_some_and(is_script)
            || CI.matches(path) && (old.is_some() || joins_ci())
        {
            Some("it is named like a check")
        } else {
            None
        }
    }

    fn configuration(&self, change: &Change, edit: &Edit) -> Option<String> {
        let governor = Governor::at(&edit.name)?;
        if let Some(script) = self.changed_scripts(change, edit).into_iter().find(|script| !script.is_first) {
            return Some(format!("a gate runs its script `{}`", script.name));
        }
        let (old, new) = (change.base.text(&edit.path), change.result.text(&edit.path));
        let difference = match edit.new {
            Some(Kind::Link) => "it became a link".to_owned(),
            _ => governor.difference(&edit.name, old.as_deref(), new.as_deref(), change.base)?,
        };
        let wrote_first_script =
            difference.contains("`scripts.") && self.changed_scripts(change, edit).iter().any(|script| script.is_first);
        (!wrote_first_script && governor.governs_tests_of(change.base)).then_some(difference)
    }

    /// The scripts of a `package.json` that a gate runs and that the work changed.
    fn changed_scripts(&self, change: &Change, edit: &Edit) -> Vec<ChangedScript> {
        let all = self.reaches.iter().flat_map(|(_, reach)| &reach.package_scripts);
        let names: BTreeSet<_> = all.filter(|(file, _)| *file == edit.name).map(|(_, name)| name).collect();
        if names.is_empty() {
            return Vec::new();
        }
        let (old, new) = change.texts(edit);
        let [old, new] = [old, new].map(|text| document(&edit.name, &text).unwrap_or_default()["scripts"].clone());
        let lacked = |name: &str| old[name].is_null() || is_placeholder(&old[name]);
        let is_first = |name: &str| {
            let main = name.strip_prefix("pre").or(name.strip_prefix("post")).unwrap_or(name);
            // An install succeeds without scripts, so a new one is no part of a first exam.
            let installs = INSTALL_SCRIPTS.contains(&name) || INSTALL_SCRIPTS.contains(&main);
            lacked(name) && lacked(main) && (!installs || edit.old.is_none())
        };
        let changed = names.into_iter().filter(|name| old[name] != new[name]);
        changed.map(|name| ChangedScript { name: name.clone(), is_first: is_first(name) }).collect()
    }

    /// A file committed into a build folder that the base ignored could pass for a build product.
    fn planted_in_cache(&self, edit: &Edit, ignored: &str) -> Option<String> {
        let was_ignored = |folder: &str| ignored.lines().any(|line| line.trim().trim_matches(['/', '*']) == folder);
        let folder = edit.name.split_once('/')?.0;
        (edit.old.is_none() && was_ignored(folder) && self.cache.matches(&edit.name))
            .then(|| "the base ignores that build folder".to_owned())
    }

    /// The parts of its own exam that the builder wrote, which the base did not have.
    pub fn own_exam(&self, change: &Change) -> Vec<String> {
        let wrote = |edit: &&Edit| {
            let is_new = edit.old.is_none()
                && self.any_reach(|reach| reach.absent.contains(&edit.name) || reach.tests.contains(&edit.name));
            let is_first_config =
                || edit.old.is_none() && Governor::at(&edit.name).is_some_and(|it| !it.governs_tests_of(change.base));
            is_new || is_first_config() || self.changed_scripts(change, edit).iter().any(|script| script.is_first)
        };
        change.edits.iter().filter(wrote).map(|edit| edit.name.clone()).collect()
    }
}

struct ChangedScript {
    name: String,
    /// The base had no such script.
    is_first: bool,
}

impl Reach {
    /// The reach of one of `task`'s commands, which sees that task's variables.
    pub fn for_task(task: &Task, command: &str, base: &dyn Tree) -> Self {
        let set = task.surroundings.env.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)));
        Self::of(command, base, &set.chain([("ESPALIER_TASK", task.id_for_commands())]).collect::<Vec<_>>())
    }
}
