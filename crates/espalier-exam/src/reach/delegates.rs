//! Follows the programs that take their commands from a file: make, just, and package managers.

use std::collections::BTreeSet;

use super::recipes::Recipes;
use super::shell::{Invocation, UNKNOWN};
use super::{Follower, operands, values};
use crate::conventions::{INSTALL_SCRIPTS, JAVASCRIPT_RUNNER, PACKAGE_FOLDER_FLAGS, TaskRunner, WORKSPACE_FLAGS};
use crate::tree::{folder_of, join, name_of, resolve};

impl Follower<'_> {
    pub(super) fn task_runner(&mut self, call: &Invocation, runner: &TaskRunner, arguments: &[String]) {
        let is_make = runner.names.contains(&"make");
        let attached = arguments.iter().filter_map(|word| word.strip_prefix("-C")).filter(|folder| !folder.is_empty());
        let mut moves = values(arguments, runner.folder_flags).into_iter().chain(attached);
        let Some(folder) = moves.try_fold(call.folder.clone(), |at, step| resolve(&at, step)) else { return };
        let mut files = values(arguments, runner.file_flags);
        if files.is_empty() {
            files = runner.files.to_vec();
        }
        let paths: Vec<_> = files.iter().filter_map(|file| resolve(&folder, file)).collect();
        let Some(found) = paths.iter().find(|path| self.base.has_file(path)).cloned() else {
            return self.reach.absent.extend(paths);
        };
        // A file that the program looks for earlier would take this one's place.
        self.reach.judges.extend(paths);
        let recipes = self.read_recipes(found, &folder, is_make);
        let goals = operands(arguments, &[runner.file_flags, runner.folder_flags]);
        if is_make {
            let stand_ins = recipes.skippable(&goals).into_iter().map(|step| join(&folder, step));
            self.reach.patterns.extend(stand_ins.filter(|path| self.base.kind(path.as_str().into()).is_none()));
        }
        recipes.commands(&goals).iter().for_each(|command| self.descend(command, &folder, None));
    }

    /// Reads `first` and all that it includes, and makes judges of them.
    fn read_recipes(&mut self, first: String, folder: &str, is_make: bool) -> Recipes {
        let (mut recipes, mut unread, mut read) = (Recipes::new(folder), vec![first], BTreeSet::new());
        while let Some(file) = unread.pop() {
            let Some(text) = self.trust(&file).filter(|_| read.insert(file)) else { continue };
            self.reach.is_per_task |= text.contains("ESPALIER_TASK");
            recipes.read(&text, is_make);
            for include in recipes.includes.drain(..).filter(|include| !include.starts_with(UNKNOWN)) {
                let Some(path) = resolve(folder, &include) else { continue };
                if path.contains(UNKNOWN) {
                    self.reach.patterns.insert(path);
                } else {
                    self.reach.judges.insert(path.clone());
                    unread.push(path);
                }
            }
        }
        recipes
    }

    pub(super) fn package_manager(&mut self, call: &Invocation, program: &str, arguments: &[String]) {
        let folder = values(arguments, &PACKAGE_FOLDER_FLAGS)
            .last()
            .and_then(|it| resolve(&call.folder, it))
            .unwrap_or(call.folder.clone());
        let operands = operands(arguments, &[&PACKAGE_FOLDER_FLAGS, &["--filter", "-F", "--workspace", "-w"]]);
        let scripts = match (program, &operands[..]) {
            ("bun", ["test", ..]) => return self.runner(call, &JAVASCRIPT_RUNNER, program, arguments),
            (_, ["exec" | "x" | "dlx", ..]) => return self.wrapped(call, arguments),
            (_, [] | ["install" | "i" | "ci", ..]) => &INSTALL_SCRIPTS[..],
            (_, ["t", ..]) => &["test"],
            (_, ["run" | "run-script", name, ..] | [name, ..]) => std::slice::from_ref(name),
        };
        let mut manifests = vec![join(&folder, "package.json")];
        if arguments.iter().any(|word| WORKSPACE_FLAGS.contains(&word.split('=').next().unwrap_or_default())) {
            manifests.extend(
                self.base.files(&folder, 3).map(|(path, _)| path).filter(|path| name_of(path) == "package.json"),
            );
        }
        let passed_on =
            arguments.iter().skip_while(|word| !scripts.contains(&word.as_str())).skip(1).filter(|word| *word != "--");
        let passed_on: String = passed_on.map(|word| format!(" {}", espalier_core::text::shell_word(word))).collect();
        let mut is_script = false;
        for manifest in manifests {
            let json: serde_json::Value =
                self.base.text(&manifest).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
            for name in scripts {
                is_script |= json["scripts"][name].is_string();
                for (hook, extra) in
                    [(format!("pre{name}"), ""), (name.to_string(), &*passed_on), (format!("post{name}"), "")]
                {
                    if let Some(text) = json["scripts"][&hook].as_str() {
                        self.descend(&format!("{text}{extra}"), folder_of(&manifest), None);
                    }
                    self.reach.package_scripts.insert((manifest.clone(), hook));
                }
            }
        }
        // `pnpm vitest` and `bun check.ts` run a program where there is no such script.
        match scripts {
            [file] if !is_script && program == "bun" && file.contains('.') => self.script(call, file, false),
            [_] if !is_script && program != "npm" => self.wrapped(call, arguments),
            _ => self.reach.may_test |= !is_script,
        }
    }
}
