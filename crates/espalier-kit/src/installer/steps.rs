//! Orders the writes so that a kill between any two leaves a true record, from which either command can go on.

use std::collections::BTreeSet;
use std::path::Path;

use super::Installer;
use crate::disk::{self, Step};
use crate::{Change, Report, Result, record};

impl Installer<'_> {
    pub(super) fn finish(mut self) -> Result<(Report, Vec<Step>)> {
        let root = &self.scope.root;
        self.new.folders = self.folders_of_ours();
        let record = self.stage.file(&self.record_name)?;
        let interim = self.old.towards(&self.new).to_text().replace('\n', record.line_break());
        if self.new.agents.is_empty() {
            record.after = None;
        } else if self.new != self.old {
            record.set_text(&self.new.to_text());
        }

        let (mut steps, mut changes, mut last) = (Vec::new(), Vec::new(), None);
        for (name, file) in self.stage.files() {
            let path = root.join(name);
            steps.extend(Some(disk::draft_of(&path)).filter(|draft| draft.exists()).map(Step::Remove));
            let Some(change) = Change::of(name, file) else { continue };
            self.report.changes.push(change);
            let step = match &file.after {
                Some(content) => Step::Write(path, content.clone()),
                None => Step::Remove(path),
            };
            if *name == self.record_name { last = Some(step) } else { changes.push(step) }
        }
        if last.is_some() && !changes.is_empty() {
            steps.push(Step::Write(root.join(&self.record_name), interim.into_bytes()));
        }
        steps.extend(changes);
        for folder in self.old.folders.iter().rev().filter(|folder| !self.new.folders.contains(*folder)) {
            if self.scope.name(folder)?.as_ref() == Some(folder) {
                steps.push(Step::Prune(root.join(folder)));
            }
        }
        steps.extend(last);
        if self.new.agents.is_empty() {
            steps.push(Step::Prune(root.join(record::FOLDER)));
        }
        Ok((self.report, steps))
    }

    /// The folders around our files that we made, or are about to.
    fn folders_of_ours(&self) -> BTreeSet<String> {
        let around = self.new.files.keys().flat_map(|name| Path::new(name).ancestors().skip(1));
        let is_ours = |folder: &&str| self.old.folders.contains(*folder) || !self.scope.root.join(folder).exists();
        around.filter_map(Path::to_str).filter(|it| *it != record::FOLDER).filter(is_ours).map(str::to_owned).collect()
    }
}
