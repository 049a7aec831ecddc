//! One attempt, from its base to its receipt. The agent controls only the work in the middle.

mod brief;
mod seal;
mod start;
mod work;

use std::fs::File;
use std::sync::{Arc, Mutex};

use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Conversation, Failure, Outcome, Reason, Verdict};
use espalier_core::receipt::{self, Need, Receipt, Rung};
use espalier_core::reconciler::Job;
use espalier_core::task::{Task, Work};
use espalier_core::text::{headline, some_of};
use espalier_git::Context;
use espalier_process::Cancel;
use jiff::Timestamp;

pub use self::seal::recover;
use self::start::Start;
pub use self::work::not_the_work;
use crate::archive::{Kept, Proof, Receipts, Trees};
use crate::base::{Footing, Ground, Groundwork, assemble};
use crate::gates::{self, Case, Findings};
use crate::shop::{Bench, Shop, Spot, Stop};
use crate::{Error, PlanFile, Result, lock};

/// What all attempts at one plan share.
pub struct Ladder<'a> {
    pub shop: Shop<'a>,
    pub file: &'a PlanFile,
    /// The full name of the branch to build on.
    pub target: String,
    pub trees: Trees,
    pub groundwork: Mutex<Groundwork>,
}

/// How the conductor steers one attempt.
#[derive(Clone, Default)]
pub struct Reins {
    /// Seal the work and end now.
    pub abort: Cancel,
    /// Finish the turn, but publish nothing.
    pub drain: Cancel,
}

/// How an attempt reports while it runs.
pub struct Voice<'a> {
    pub event: &'a dyn Fn(Kind),
    pub conversing: &'a dyn Fn(Conversation),
}

struct Attempt<'a, 'b> {
    ladder: &'a Ladder<'a>,
    job: &'a Job,
    task: &'a Task,
    needs: &'a [Ground],
    case: Case<'a>,
    bench: Bench<'b>,
    reins: &'a Reins,
    voice: &'a Voice<'a>,
    /// The newest tree of this attempt.
    kept: Option<Kept>,
    /// Whether a failure of that tree spends an attempt.
    is_new_work: bool,
}

impl Ladder<'_> {
    pub fn climb(&self, job: &Job, reins: &Reins, voice: &Voice) -> Outcome {
        let task = &*job.task;
        let needs = lock(&self.groundwork).needs_of(task);
        let binding = needs
            .iter()
            .filter(|need| !matches!(need.footing, Footing::Unproven) && !task.gates.replaces.contains(&need.task.id));
        let case = Case {
            task,
            needs: binding.map(|need| (&*need.task, matches!(need.footing, Footing::Landed))).collect(),
            plan: self.file.inner_path(),
            allowed: &job.progress.allow,
            audit_budget: Some(job.budget.clone()),
        };
        let bench = match self.set_up(job, &case, voice) {
            Ok(mut bench) => {
                (bench.attempt, bench.cancel) = (job.progress.attempts + 1, reins.abort.clone());
                bench
            }
            Err(error) => return Verdict::Failed(error.into()).into(),
        };
        let mut attempt = Attempt {
            ladder: self,
            job,
            task,
            needs: &needs,
            case,
            bench,
            reins,
            voice,
            kept: None,
            is_new_work: true,
        };
        let verdict = match attempt.climb() {
            Ok(()) => Verdict::Verified,
            Err(Stop::Interrupted) => Verdict::Interrupted,
            Err(Stop::Unavailable { vendor, outage }) => Verdict::Unavailable { vendor, outage },
            Err(Stop::Failed(failure)) if failure.cause == Cause::Work && !attempt.is_new_work => {
                Verdict::FailedAgain(failure)
            }
            Err(Stop::Failed(failure)) => Verdict::Failed(failure),
        };
        let Attempt { mut bench, kept, .. } = attempt;
        bench.log.heading(&match &verdict {
            Verdict::Verified => "verified".to_owned(),
            Verdict::Interrupted => "interrupted".to_owned(),
            Verdict::Unavailable { outage, .. } => format!("{}: {}", outage.reason, outage.message),
            Verdict::Failed(failure) | Verdict::FailedAgain(failure) => {
                format!("{}: {}", failure.reason, headline(&failure.message, 400))
            }
        });
        Outcome {
            verdict,
            commit: kept.map(|kept| kept.commit.to_string()),
            usage: bench.usage,
            evidence: bench.evidence,
        }
    }

    /// Rung 1: the base, pinned, and a bench on it.
    fn set_up<'b>(&'b self, job: &Job, case: &Case, voice: &'b Voice) -> Result<Bench<'b>> {
        let (project, task) = (self.shop.project, &*job.task);
        let tip = project.tip(&self.target)?;
        let ingredients = lock(&self.groundwork).ingredients(task, tip);
        let is_held = ingredients
            .iter()
            .map(|proof| proof.commit)
            .chain(project.repo.read_ref(&self.target)?)
            .collect::<Vec<_>>();
        let base = assemble(&project.repo, tip, task, ingredients)?;
        if !is_held.contains(&base.commit) {
            self.trees.pin(&task.id, base.commit)?;
        }
        let folder = project.logs_of(&self.file.key, &task.id);
        let path = folder.join(format!("{}-{}.log", Timestamp::now().as_microsecond(), job.progress.attempts + 1));
        let transcript = std::fs::create_dir_all(&folder)
            .and_then(|()| File::create(&path))
            .doing(|| format!("write {}", path.display()))?;
        let tasks: Vec<_> = [task].into_iter().chain(case.needs.iter().map(|(need, _)| *need)).collect();
        let mut bench = Bench::new(&self.shop, base, &tasks, transcript, voice.event);
        bench.log.heading(&format!(
            "{}, attempt {}, on {}",
            task.id,
            job.progress.attempts + 1,
            bench.base.commit.to_hex_with_len(12)
        ));
        Ok(bench)
    }
}

impl Attempt<'_, '_> {
    fn climb(&mut self) -> Result<(), Stop> {
        let conflicts = &self.bench.base.conflicts;
        if !conflicts.is_empty() && !matches!(self.task.work, Work::Prompt(_)) && self.job.progress.proposal.is_none() {
            let message = format!(
                "What this task builds on conflicts in {}.\nGive it a `prompt`, so that an agent resolves that, or put the tasks that conflict in order with `needs`.",
                some_of(conflicts, 10)
            );
            return Err(Failure::of_plan(Reason::Conflict, message).into());
        }
        let caveats = gates::baseline(&mut self.bench, self.task)?;
        let (kept, built_by) = match self.starting_point()? {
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
        self.may_go_on()?;
        let mut findings = gates::judge(&mut self.bench, &self.case, Spot { head: kept.commit, tree: kept.tree })?;
        findings.unchecked.extend(caveats);
        self.may_go_on()?;
        Ok(self.publish(&kept, built_by, findings)?)
    }

    fn may_go_on(&self) -> Result<(), Stop> {
        if self.reins.drain.is_cancelled() || self.reins.abort.is_cancelled() { Err(Stop::Interrupted) } else { Ok(()) }
    }

    fn publish(&mut self, kept: &Kept, built_by: Option<String>, findings: Findings) -> Result<()> {
        let (repo, progress, base) = (&self.ladder.shop.project.repo, &self.job.progress, &self.bench.base);
        let need = |need: &Ground| Need {
            id: need.task.id.clone(),
            version: need.task.version().to_owned(),
            judged_by: self
                .case
                .needs
                .iter()
                .find(|(it, _)| it.id == need.task.id)
                .map(|(it, _)| Task { work: Work::Join, ..it.without_secrets() }),
        };
        let mut usage = progress.usage;
        usage += self.bench.usage;
        let skipped: Vec<_> = self
            .needs
            .iter()
            .filter(|need| matches!(need.footing, Footing::Unproven))
            .map(|need| &need.task.id)
            .collect();
        let mut unchecked = findings.unchecked;
        unchecked.extend(
            (!skipped.is_empty())
                .then(|| format!("It needs {}, which an operator skipped and nothing proved.", some_of(&skipped, 10))),
        );
        unchecked.extend(receipt::gaps(self.task, Bench::sandbox_name(self.task)));
        let receipt = Receipt {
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
            evidence: self.bench.evidence.clone(),
            tried: findings.tried,
            unchecked,
            flaky: findings.flaky,
            verified_at: Timestamp::now(),
        };
        self.bench.reach(Rung::Publish);
        let proof = Proof::new(repo, receipt)
            .map_err(|flaw| Error::System(format!("cannot publish its own receipt, as {flaw}")))?;
        Receipts::publish(repo, &proof)?;
        lock(&self.ladder.groundwork).add(self.job.task.clone(), Arc::new(proof));
        Ok(())
    }
}
