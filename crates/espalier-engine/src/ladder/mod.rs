//! One attempt, from its base to its receipt. The agent controls only the work in the middle.

mod brief;
mod climb;
mod item;
mod proof;
mod remote;
mod seal;
mod start;
mod work;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Conversation, Failure, Outcome, Reason, Verdict};
use espalier_core::proof::Claim;
use espalier_core::reconciler::Job;
use espalier_core::task::Task;
use espalier_git::{Context, Oid};
use jiff::Timestamp;

pub use self::remote::ties;
pub use self::seal::recover;
use crate::archive::{Kept, Trees};
use crate::away::Dispatcher;
use crate::base::{Base, Groundwork, Prerequisite, assemble};
use crate::gates::Case;
use crate::live::{Feed, ItemTools, Wiring};
use crate::shop::{Bench, Shop, is_full};
use crate::stop::Reins;
use crate::stop::Stop;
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
    /// Present if attempts go to a cluster.
    pub dispatcher: Option<&'a Dispatcher>,
    /// It climbs for a conductor elsewhere, so it keeps unfinished work now and then.
    pub is_a_workers: bool,
}

/// A workflow's source, and its tools as they were when this ladder was made.
pub struct Live<'a> {
    pub feed: &'a Feed<'a>,
    wiring: Arc<Wiring>,
}

/// How an attempt reports while it runs.
pub struct Voice<'a> {
    pub event: &'a (dyn Fn(Kind) + Sync),
    pub conversing: &'a dyn Fn(Conversation),
    pub claiming: &'a (dyn Fn(Claim) + Sync),
}

/// What an attempt starts from.
struct Setting<'a> {
    needs: Vec<Prerequisite>,
    base: Base,
    transcript: File,
    tools: Option<ItemTools<'a>>,
    meant_for: Option<Oid>,
}

struct Attempt<'a, 'b> {
    ladder: &'a Ladder<'a>,
    job: &'a Job,
    task: &'a Task,
    needs: &'a [Prerequisite],
    case: Case<'a>,
    bench: Bench<'b>,
    reins: &'a Reins,
    voice: &'a Voice<'a>,
    tools: Option<Arc<ItemTools<'a>>>,
    /// If the item is someone's pull request, the tip of the branch that it is for.
    meant_for: Option<Oid>,
    /// The builder's proof loop.
    claim: Option<Claim>,
    /// How the work signed off. It is no evidence, but it usually says why nothing was done.
    last_words: String,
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
        Self { shop, file, target: target.to_owned(), trees, groundwork, live, dispatcher: None, is_a_workers: false }
    }

    /// The ladder for attempts that start after an edit of the workflow.
    pub fn reloaded(&self, file: Arc<PlanFile>, wiring: Arc<Wiring>) -> Self {
        let shop = Shop::new(self.shop.project, &file.plan, Some(&file.path));
        let live = self.live.as_ref().map(|live| Live { feed: live.feed, wiring });
        Self { shop, file, target: self.target.clone(), live, ..*self }
    }

    pub fn climb(&self, job: &Job, reins: &Reins, voice: &Voice) -> Outcome {
        let name = format!("{}-{}.log", Timestamp::now().as_microsecond(), job.progress.attempts + 1);
        let transcript = self.shop.project.logs_of(&self.file.key, &job.task.id).join(name);
        let (mut outcome, delivery) = match self.set_up(&job.task, &transcript, reins, voice) {
            Ok(setting) => self.attempt(job, setting, reins, voice, |attempt| attempt.climb(&transcript)),
            Err(stop) => return Verdict::from(stop).into(),
        };
        outcome.delivery = delivery.unwrap_or_default();
        outcome
    }

    /// Rung 1: the base, pinned, and all else that the conductor alone can supply.
    fn set_up<'s>(
        &'s self,
        task: &'s Task,
        transcript: &Path,
        reins: &Reins,
        voice: &Voice<'s>,
    ) -> Result<Setting<'s>, Stop> {
        let project = self.shop.project;
        if let Some(flaw) = task.assignment.as_ref().and_then(|assignment| assignment.flaw.as_ref()) {
            let message =
                format!("{flaw}.\nCorrect the workflow; `{{% if item.FIELD %}}` guards a field that may be missing.");
            return Err(Failure::of_plan(Reason::Template, message).into());
        }
        let (tips, tools) = (self.tips(task)?, self.tools(task, reins, voice.event)?);
        let (needs, ingredients) = {
            let groundwork = lock(self.groundwork);
            (groundwork.needs_of(task), groundwork.ingredients(task, tips.own))
        };
        let held: Vec<_> =
            ingredients.all().map(|proof| proof.commit).chain(project.repo.read_ref(&self.target)?).collect();
        let base = assemble(project, tips.own, task, ingredients)?;
        if !held.contains(&base.commit) {
            self.trees.pin(&task.id, base.commit)?;
        }
        let create = || {
            transcript.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            File::options().append(true).create(true).open(transcript)
        };
        let transcript = create().doing(|| format!("write {}", transcript.display()))?;
        Ok(Setting {
            needs: needs.into_iter().map(Prerequisite::from).collect(),
            base,
            transcript,
            tools,
            meant_for: tips.target,
        })
    }

    /// Gives `steps` an attempt, and makes an outcome of how they end.
    fn attempt<T>(
        &self,
        job: &Job,
        Setting { needs, base, transcript, tools, meant_for }: Setting,
        reins: &Reins,
        voice: &Voice,
        steps: impl FnOnce(&mut Attempt) -> Result<T, Stop>,
    ) -> (Outcome, Option<T>) {
        let task = &*job.task;
        let binds = |need: &&Prerequisite| {
            need.is_proven && need.task.binds_dependents() && !task.gates.replaces.contains(&need.task.id)
        };
        let case = Case {
            task,
            needs: needs.iter().filter(binds).map(|need| (&*need.task, need.has_landed)).collect(),
            plan: self.file.inner_path(),
            allowed: &job.progress.allow,
            audit_budget: Some(job.budget.clone()),
            proof: Ok(None),
        };
        let tasks: Vec<_> = [task].into_iter().chain(case.needs.iter().map(|(need, _)| *need)).collect();
        let mut bench = Bench::new(&self.shop, base, &tasks, transcript, voice.event);
        (bench.attempt, bench.cancel) = (job.progress.attempts + 1, reins.abort.clone());
        bench.trusted = meant_for.filter(|_| task.item().is_some_and(|item| item.is_from_fork()));
        bench.log.heading(&match self.is_a_workers {
            true => format!("on the worker {}", espalier_process::machine()),
            false => format!("{}, attempt {}, on {}", task.id, bench.attempt, bench.base.commit.to_hex_with_len(12)),
        });
        let (tools, claim) = (tools.map(Arc::new), job.progress.claim.as_deref().cloned());
        let mut attempt = Attempt {
            ladder: self,
            job,
            task,
            needs: &needs,
            case,
            bench,
            reins,
            voice,
            tools,
            meant_for,
            claim,
            last_words: String::new(),
            kept: None,
            is_new_work: true,
        };
        let (verdict, result) = match steps(&mut attempt) {
            Ok(result) => (Verdict::Verified, Some(result)),
            // A full disk makes any gate fail, whether or not it says why.
            Err(Stop::Failed(failure)) if failure.cause == Cause::Work && is_full(self.shop.project.pool.root()) => (
                Verdict::Failed(Error::System("cannot judge the work: No space left on device".to_owned()).into()),
                None,
            ),
            Err(Stop::Failed(failure)) if failure.cause == Cause::Work && !attempt.is_new_work => {
                (Verdict::FailedAgain(failure), None)
            }
            Err(stop) => (stop.into(), None),
        };
        let Attempt { mut bench, kept, .. } = attempt;
        if !self.is_a_workers {
            bench.log.heading(&verdict.to_string());
        }
        let commit = kept.map(|kept| kept.commit.to_string());
        (Outcome { commit, usage: bench.usage, evidence: bench.evidence, ..verdict.into() }, result)
    }
}
