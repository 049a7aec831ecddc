//! One attempt, from its base to its receipt. The agent controls only the work in the middle.

mod brief;
mod item;
mod proof;
mod seal;
mod start;
mod work;

use std::fs::File;
use std::sync::{Arc, Mutex};

use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Conversation, Delivery, Failure, Outcome, Reason, Verdict};
use espalier_core::proof::Claim;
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
use crate::archive::{Kept, Label, Proof, Receipts, Trees};
use crate::base::{Footing, Ground, Groundwork, assemble};
use crate::gates::{self, Case, Findings};
use crate::live::{Feed, ItemTools, Wiring};
use crate::shop::{Bench, Shop, Spot, Stop, is_full};
use crate::{Error, PlanFile, Project, Result, lock};

/// What all attempts at one plan share.
pub struct Ladder<'a> {
    pub shop: Shop<'a>,
    pub file: Arc<PlanFile>,
    /// The full name of the branch to build on.
    pub target: String,
    pub trees: &'a Trees,
    pub groundwork: &'a Mutex<Groundwork>,
    pub live: Option<Live<'a>>,
}

/// A workflow's source, and its tools as they were when this ladder was made.
pub struct Live<'a> {
    pub feed: &'a Feed<'a>,
    wiring: Arc<Wiring>,
}

/// How the conductor steers one attempt.
#[derive(Clone, Default)]
pub struct Reins {
    /// Seal the work and end now.
    pub abort: Cancel,
    /// The item has changed or gone. Finish the turn, and ask before going on.
    pub drain: Cancel,
}

/// How an attempt reports while it runs.
pub struct Voice<'a> {
    pub event: &'a (dyn Fn(Kind) + Sync),
    pub conversing: &'a dyn Fn(Conversation),
    pub claiming: &'a (dyn Fn(Claim) + Sync),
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
    tools: Option<Arc<ItemTools<'a>>>,
    /// If the item is someone's pull request, the tip of the branch that it is for.
    meant_for: Option<espalier_git::Oid>,
    /// The builder's proof loop.
    claim: Option<Claim>,
    /// The newest tree of this attempt.
    kept: Option<Kept>,
    /// Whether a failure of that tree spends an attempt.
    is_new_work: bool,
}

impl<'a> Ladder<'a> {
    pub fn new(
        project: &'a Project,
        file: Arc<PlanFile>,
        target: &str,
        trees: &'a Trees,
        groundwork: &'a Mutex<Groundwork>,
        feed: Option<&'a Feed<'a>>,
    ) -> Self {
        let (shop, live) =
            (Shop::new(project, &file.plan, Some(&file.path)), feed.map(|feed| Live { feed, wiring: feed.wiring() }));
        Self { shop, file, target: target.to_owned(), trees, groundwork, live }
    }

    /// The ladder for attempts that start after an edit of the workflow.
    pub fn reloaded(&self, file: Arc<PlanFile>, wiring: Arc<Wiring>) -> Self {
        let shop = Shop::new(self.shop.project, &file.plan, Some(&file.path));
        let live = self.live.as_ref().map(|live| Live { feed: live.feed, wiring });
        Self { shop, file, target: self.target.clone(), live, ..*self }
    }

    pub fn climb(&self, job: &Job, reins: &Reins, voice: &Voice) -> Outcome {
        let task = &*job.task;
        let needs = lock(self.groundwork).needs_of(task);
        let binding = needs.iter().filter(|need| {
            !matches!(need.footing, Footing::Unproven)
                && need.task.binds_dependents()
                && !task.gates.replaces.contains(&need.task.id)
        });
        let case = Case {
            task,
            needs: binding.map(|need| (&*need.task, matches!(need.footing, Footing::Landed))).collect(),
            plan: self.file.inner_path(),
            allowed: &job.progress.allow,
            audit_budget: Some(job.budget.clone()),
            proof: Ok(None),
        };
        let set_up = || -> Result<_, Stop> {
            if let Some(flaw) = task.assignment.as_ref().and_then(|assignment| assignment.flaw.as_ref()) {
                let message = format!(
                    "{flaw}.\nCorrect the workflow; `{{% if item.FIELD %}}` guards a field that may be missing."
                );
                return Err(Failure::of_plan(Reason::Template, message).into());
            }
            let tools = self
                .live
                .as_ref()
                .map(|live| ItemTools::new(self.shop.project, live.feed, &live.wiring, task, voice.event));
            let (tips, tools) = (self.tips(task)?, tools.transpose()?);
            Ok((self.set_up(job, &case, voice, tips.own)?, tools, tips.target))
        };
        let (mut bench, tools, meant_for) = match set_up() {
            Ok(ready) => ready,
            Err(stop) => return Verdict::from(stop).into(),
        };
        (bench.attempt, bench.cancel) = (job.progress.attempts + 1, reins.abort.clone());
        bench.trusted = meant_for.filter(|_| task.item().is_some_and(|item| item.is_from_fork()));
        let mut attempt = Attempt {
            ladder: self,
            job,
            task,
            needs: &needs,
            case,
            bench,
            reins,
            voice,
            tools: tools.map(Arc::new),
            meant_for,
            claim: job.progress.claim.as_deref().cloned(),
            kept: None,
            is_new_work: true,
        };
        let (verdict, delivery) = match attempt.climb() {
            Ok(delivery) => (Verdict::Verified, delivery),
            // A full disk makes any gate fail, whether or not it says why.
            Err(Stop::Failed(failure)) if failure.cause == Cause::Work && is_full(self.shop.project.pool.root()) => {
                let error = Error::System("cannot judge the work: No space left on device".to_owned());
                (Verdict::Failed(error.into()), Delivery::default())
            }
            Err(Stop::Failed(failure)) if failure.cause == Cause::Work && !attempt.is_new_work => {
                (Verdict::FailedAgain(failure), Delivery::default())
            }
            Err(stop) => (stop.into(), Delivery::default()),
        };
        let Attempt { mut bench, kept, .. } = attempt;
        bench.log.heading(&match &verdict {
            Verdict::Verified => "verified".to_owned(),
            Verdict::Interrupted => "interrupted".to_owned(),
            Verdict::Stale => "stale: the item has changed or gone, so nothing is published".to_owned(),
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
            delivery,
        }
    }

    /// Rung 1: the base, pinned, and a bench on it.
    fn set_up<'b>(&'b self, job: &Job, case: &Case, voice: &'b Voice, tip: espalier_git::Oid) -> Result<Bench<'b>> {
        let (project, task) = (self.shop.project, &*job.task);
        let ingredients = lock(self.groundwork).ingredients(task, tip);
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
    fn climb(&mut self) -> Result<Delivery, Stop> {
        let undelivered = lock(self.ladder.groundwork).proof_of(self.task);
        let proof = match undelivered {
            Some(proof) => {
                self.kept = Trees::read(&self.ladder.shop.project.repo, proof.commit);
                self.must_be_current().map(|()| proof)?
            }
            None => self.prove()?,
        };
        self.deliver(&proof)
    }

    fn prove(&mut self) -> Result<Arc<Proof>, Stop> {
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
            let mut findings = gates::judge(&mut self.bench, &self.case, result)?;
            self.add_testimony(kept.tree, &mut findings);
            (kept, findings)
        };
        findings.unchecked.extend(caveats);
        self.bench.release();
        self.must_be_current()?;
        self.must_not_be_aborted()?;
        Ok(self.publish(&kept, built_by, findings, is_codeless)?)
    }

    fn must_not_be_aborted(&self) -> Result<(), Stop> {
        if self.reins.abort.is_cancelled() { Err(Stop::Interrupted) } else { Ok(()) }
    }

    fn publish(
        &mut self,
        kept: &Kept,
        built_by: Option<String>,
        findings: Findings,
        is_codeless: bool,
    ) -> Result<Arc<Proof>> {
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
        match is_codeless {
            true => {
                unchecked.push("It publishes no code, so no gate ran. What its tools wrote was not checked.".to_owned())
            }
            false => unchecked.extend(receipt::gaps(self.task, Bench::sandbox_name(self.task))),
        }
        let claim = self.claim.clone().filter(|claim| claim.proven_tree().is_some());
        let cited = claim.iter().flat_map(|claim| {
            claim.citations.iter().map(|it| &it.evidence).filter(|it| Some(&*it.tree) == claim.proven_tree())
        });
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
            evidence: self.bench.evidence.iter().chain(cited).cloned().collect(),
            claim: claim.clone().map(|claim| Claim { citations: Vec::new(), ..claim }),
            tried: findings.tried,
            unchecked,
            flaky: findings.flaky,
            is_codeless,
            tools_called: self.tools.iter().flat_map(|tools| tools.writes()).collect(),
            verified_at: Timestamp::now(),
        };
        self.bench.reach(Rung::Publish);
        let proof = Proof::new(repo, receipt)
            .map_err(|flaw| Error::System(format!("cannot publish its own receipt, as {flaw}")))?;
        Receipts::publish(repo, &proof)?;
        let proof = Arc::new(proof);
        lock(self.ladder.groundwork).add(self.job.task.clone(), proof.clone());
        Ok(proof)
    }
}
