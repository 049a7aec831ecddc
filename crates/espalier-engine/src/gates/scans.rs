//! The gates that run nothing: `markers`, `scope` and `tamper`.

use espalier_core::outcome::{Failure, Reason};
use espalier_core::task::Work;
use espalier_core::text::some_of;
use espalier_exam::{Tampering, scans};
use espalier_git::CONFLICT_LABEL;

use super::Court;
use crate::stop::Stop;

impl Court<'_, '_> {
    pub(super) fn something_changed(&self) -> Result<(), Stop> {
        if self.change.edits.is_empty() && self.task.work != Work::Join && !self.task.gates.may_change_nothing {
            return Err(Failure::of_work(
                Reason::NoChange,
                "The work changed no file, apart from any that git ignores.",
            )
            .into());
        }
        Ok(())
    }

    pub(super) fn markers(&self) -> Result<(), Stop> {
        let conflicts = &self.bench.base.conflicts;
        let mut marked = scans::new_markers(&self.change, conflicts, CONFLICT_LABEL);
        marked.retain(|path| conflicts.contains(path) || !self.exam.allows(path));
        if marked.is_empty() {
            return Ok(());
        }
        Err(Failure::of_work(Reason::Markers, format!("Conflict markers are left in {}.", some_of(&marked, 10))).into())
    }

    pub(super) fn scope(&self) -> Result<(), Stop> {
        let scope = &self.task.gates.scope;
        let mut outside = scans::outside_scope(&self.change, scope);
        // Conflicts must be resolved wherever they are.
        outside.retain(|path| !self.exam.allows(path) && !self.bench.base.conflicts.contains(path));
        if !outside.is_empty() {
            let message = format!(
                "The work changed {}, outside its scope of {}.",
                some_of(&outside, 10),
                some_of(scope.patterns(), 10)
            );
            return Err(Failure::of_work(Reason::Scope, self.bench.log.redactor().text(&message)).into());
        }
        let secrets = self.bench.shop.secrets(self.task);
        for (secret, edit) in scans::leaks(&self.change, &secrets) {
            // A value that the repository already has, such as a sample password, is no secret.
            if !self.bench.shop.project.repo.mentions(self.bench.base.commit, &secret.value)? {
                let message = format!(
                    "The work wrote the secret {} into {}.\nRead it from where it was handed over instead.",
                    secret.name, edit.name
                );
                return Err(Failure::of_work(Reason::Scope, self.bench.log.redactor().text(&message)).into());
            }
        }
        Ok(())
    }

    pub(super) fn tamper(&self) -> Result<(), Stop> {
        self.refuse("The work changed what judges it", self.exam.tampering(&self.change))
    }

    /// The part of `tamper` that is only a suspicion, so it comes after the gates that can show a fault.
    pub(super) fn awareness(&self) -> Result<(), Stop> {
        self.refuse("The work makes the product aware of its tests", self.exam.awareness(&self.change))
    }

    fn refuse(&self, what: &str, found: Vec<Tampering>) -> Result<(), Stop> {
        if found.is_empty() {
            return Ok(());
        }
        let reasons: Vec<_> = found.iter().map(|it| format!("{} ({})", it.path, it.why)).collect();
        let paths: Vec<_> = found.into_iter().map(|it| it.path).collect();
        let message = format!("{what}: {}.\n{}", some_of(&reasons, 5), self.hunks(&paths));
        Err(Failure::of_work(Reason::Tamper, message).doubtful(paths).into())
    }
}
