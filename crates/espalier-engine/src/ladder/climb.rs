//! The rungs of one attempt, in order.

use std::path::Path;
use std::sync::Arc;

use espalier_core::outcome::{Delivery, Failure, Reason};
use espalier_core::proof::Claim;
use espalier_core::receipt::{self, Need, Receipt, Rung};
use espalier_core::task::{Task, Work};
use espalier_core::text::some_of;
use jiff::Timestamp;

use super::Attempt;
use super::start::Start;
use crate::archive::{Kept, Label, Proof, Receipts, Trees};
use crate::base::Prerequisite;
use crate::gates::{self, Findings};
use crate::shop::{Bench, Spot};
use crate::stop::Stop;
use crate::{Error, lock};

impl Attempt<'_, '_> {
    pub(super) fn climb(&mut self, transcript: &Path) -> Result<Delivery, Stop> {
        let undelivered = lock(self.ladder.groundwork).proof_of(self.task);
        if let Some(proof) = undelivered {
            self.kept = Trees::read(&self.ladder.shop.project.repo, proof.commit);
            self.must_be_current()?;
            return self.deliver(&proof);
        }
        let receipt = self.prove_anywhere(transcript)?;
        self.must_be_current()?;
        self.must_not_be_aborted()?;
        let proof = self.publish(receipt)?;
        self.deliver(&proof)
    }

    /// Rung 6.
    fn publish(&mut self, receipt: Receipt) -> Result<Arc<Proof>, Error> {
        let repo = &self.ladder.shop.project.repo;
        self.bench.reach(Rung::Publish);
        let proof =
            Proof::new(repo, receipt).map_err(|flaw| Error::System(format!("cannot publish a receipt, as {flaw}")))?;
        let proof = Arc::new(proof);
        Receipts::publish(self.ladder.shop.project, &proof)?;
        lock(self.ladder.groundwork).add(self.job.task.clone(), proof.clone());
        Ok(proof)
    }

    /// Rungs 2 to 5. The receipt counts for nothing until it is published.
    pub(super) fn prove(&mut self) -> Result<Receipt, Stop> {
        let conflicts = &self.bench.base.conflicts;
        if !conflicts.is_empty() && !matches!(self.task.work, Work::Prompt(_)) && self.job.progress.proposal.is_none() {
            let message = format!(
                "What this task builds on conflicts in {}.\nGive it a `prompt`, so that an agent resolves that, or put the tasks that conflict in order with `needs`.",
                some_of(conflicts, 10)
            );
            return Err(Failure::of_plan(Reason::Conflict, message).into());
        }
        let caveats = gates::baseline(&mut self.bench, self.task)?;
        let start = self.starting_point()?;
        let is_fresh = matches!(start, Start::Work { .. });
        let (kept, built_by) = match start {
            Start::Judge { kept, is_new_work, by } => {
                self.is_new_work = is_new_work;
                (self.kept.insert(kept).clone(), by)
            }
            Start::Work { tree, conflicts } => {
                // Gates elsewhere can use the workspace while the work goes on.
                self.bench.release();
                let by = self.task.agent_for(self.bench.attempt).map(ToString::to_string);
                (self.work(tree, &conflicts)?, by)
            }
        };
        self.bench.release_builder();
        self.must_not_be_aborted()?;
        if self.reins.drain.is_cancelled() {
            self.must_be_current()?;
        }
        self.item_oracle()?;
        let base = self.bench.base.clone();
        let is_codeless = self.task.keeps_no_code() || self.task.gates.item_oracle.is_some() && kept.tree == base.tree;
        let (kept, mut findings) = if is_codeless {
            let empty =
                self.ladder.trees.keep(base.tree, base.commit, Label::new(self.task, self.bench.attempt, true))?;
            (self.kept.insert(empty).clone(), Findings::default())
        } else {
            self.answers_the_feedback(&kept)?;
            let result = Spot { head: kept.commit, tree: kept.tree };
            self.case.proof = self.proof_gate(kept.tree, is_fresh).map(|()| self.claim.clone());
            // The record of an earlier attempt's proof may have been lost, which is no fault of the work.
            self.is_new_work &= is_fresh || self.case.proof.is_ok();
            let mut findings = match gates::judge(&mut self.bench, &self.case, result) {
                Err(Stop::Failed(idle)) if idle.reason == Reason::NoChange => return Err(self.with_last_words(idle)),
                judged => judged?,
            };
            self.add_testimony(kept.tree, &mut findings);
            (kept, findings)
        };
        findings.unchecked.extend(caveats);
        self.bench.release();
        Ok(self.receipt(&kept, built_by, findings, is_codeless))
    }

    pub(super) fn must_not_be_aborted(&self) -> Result<(), Stop> {
        if self.reins.abort.is_cancelled() { Err(Stop::Interrupted) } else { Ok(()) }
    }

    fn receipt(&self, kept: &Kept, built_by: Option<String>, findings: Findings, is_codeless: bool) -> Receipt {
        let (progress, base) = (&self.job.progress, &self.bench.base);
        let need = |need: &Prerequisite| Need {
            id: need.task.id.clone(),
            version: need.task.version().to_owned(),
            judged_by: self
                .case
                .needs
                .iter()
                .find(|(it, _)| it.id == need.task.id)
                .map(|(it, _)| Task { work: Work::Join, ..it.without_secrets() }.into()),
        };
        let mut usage = progress.usage;
        usage += self.bench.usage;
        let skipped: Vec<_> = self.needs.iter().filter(|need| !need.is_proven).map(|need| &need.task.id).collect();
        let mut unchecked = findings.unchecked;
        if !skipped.is_empty() {
            unchecked
                .push(format!("It needs {}, which an operator skipped and nothing proved.", some_of(&skipped, 10)));
        }
        if is_codeless {
            unchecked.push("It publishes no code, so no gate ran. What its tools wrote was not checked.".to_owned());
        } else {
            unchecked.extend(receipt::gaps(self.task, Bench::sandbox_name(self.task)));
        }
        let claim = self.claim.clone().filter(|claim| claim.proven_tree().is_some());
        let cited = claim.iter().flat_map(|claim| {
            claim.citations.iter().map(|it| &it.evidence).filter(|it| Some(&*it.tree) == claim.proven_tree())
        });
        Receipt {
            format: receipt::FORMAT,
            task: self.task.without_secrets(),
            needs: self.needs.iter().map(need).collect(),
            goal: self.ladder.file.plan.goal.clone(),
            commit: kept.commit.to_string(),
            tree: kept.tree.to_string(),
            base: base.commit.to_string(),
            tip: base.tip.to_string(),
            conflicts: base.conflicts.clone(),
            attempts: self.bench.attempt,
            built_by,
            usage,
            allowed: progress.allow.clone(),
            judges: findings.judges,
            retired_tests: findings.retired_tests,
            evidence: self.bench.evidence.iter().chain(cited).cloned().collect(),
            claim: claim.clone().map(|claim| Claim { citations: Vec::new(), ..claim }),
            tried: findings.tried,
            unchecked,
            flaky: findings.flaky,
            is_codeless,
            tools_called: self.tools.iter().flat_map(|tools| tools.writes()).collect(),
            verified_at: Timestamp::now(),
        }
    }
}
