//! Runs an experiment as a plan of trials, under a key of its own, and reads back what it showed.

mod cases;
mod store;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use espalier_core::eval::figures::Score;
use espalier_core::eval::report::{Evaluation, LeftOut, score};
use espalier_core::eval::{Case, Design, Variant, most_spent};
use espalier_core::event::{Event, Kind};
use espalier_core::names::slug;
use espalier_core::outcome::{Cause, Reason};
use espalier_core::plan::{MOST_TASKS, Plan};
use espalier_core::progress::{Progress, State};
use espalier_core::reconciler::Order;
use espalier_core::task::Task;
use espalier_core::usage::{Budget, Usage};
use espalier_core::version::digest;
use espalier_git::{Context, Oid};
use serde::Serialize;

pub(crate) use self::store::{Store, folder_of_refs};
use crate::conductor::{Brief, USUAL_JOBS, Wanted, conduct};
use crate::ledger::{EXPERIMENT, Ledger, Write};
use crate::project::Exclusive;
use crate::survey::Standing;
use crate::{Cancel, Error, PlanFile, Project, Result, Sink};

const MOST_VARIANTS: usize = 20;
/// How often one run takes up a trial again that was stopped through no fault of the work.
const MOST_RERUNS: usize = 2;

#[derive(Clone, Default)]
pub struct EvalOptions {
    /// Each is named after its file.
    pub variants: Vec<PathBuf>,
    /// How often each case is tried under each variant.
    pub trials: u32,
    /// Take the cases from receipts, not from the plan.
    pub from_history: bool,
    /// Only the tasks with these ids. Empty means all.
    pub tasks: Vec<String>,
    /// Discard the experiment's earlier trials, and pin its base anew.
    pub fresh: bool,
    pub jobs: Option<usize>,
}

/// What an experiment is about to do.
#[derive(Debug, Serialize)]
pub struct Outlook {
    pub cases: Vec<String>,
    pub variants: Vec<String>,
    pub trials: usize,
    /// The trials that have no result yet.
    pub to_run: usize,
    pub most_spent: Budget,
    /// The commit that cases from the plan build on, and whether the branch has moved since it was pinned.
    pub tip: Option<String>,
    pub branch_has_moved: bool,
    pub left_out: Vec<LeftOut>,
}

/// An experiment that is ready to run. While this lives, no other process can run it.
pub struct Experiment {
    pub outlook: Outlook,
    project: Project,
    /// Its trials, as a plan.
    file: PlanFile,
    tip: Oid,
    starts_afresh: bool,
    exclusive: Exclusive,
}

impl Experiment {
    /// Works out the trials, and runs nothing. The same plan and variants make the same experiment, which then continues.
    pub fn prepare(project: &Project, file: &PlanFile, options: &EvalOptions) -> Result<Self> {
        let variants = load_variants(project, file, &options.variants)?;
        let key = key_of(file, &variants, options.from_history);
        let name = format!("the eval of {}", file.name);
        let exclusive = project.lock_plan(&key)?.ok_or_else(|| Error::AlreadyRunning { plan: name.clone() })?;

        let (store, ledger) = (Store::new(project, &key), Ledger::open(project)?);
        // Git knows only of the passes, so without the ledger's failures the trials would flatter.
        let starts_afresh = options.fresh || ledger.experiments()?.iter().all(|it| it.key != key);
        let tip_now = project.tip(&project.repo.current_branch()?)?;
        let tip = store.tip()?.filter(|_| !starts_afresh).unwrap_or(tip_now);
        let found = match options.from_history {
            true => cases::from_history(project, &ledger, file)?,
            false => cases::from_plan(project, &ledger, file, tip)?,
        };
        let (cases, left_out) = found.choose(project, file, &options.tasks, &variants)?;
        check_design(&cases, &variants, options.trials)?;

        let agents = &file.plan.agents;
        let design = Design { experiment: &key, cases: &cases, variants: &variants, trials: options.trials, agents };
        let jobs = options.jobs.or(file.plan.jobs).unwrap_or(USUAL_JOBS);
        let budget = file.plan.budget;
        let plan = Plan {
            tasks: design.tasks(),
            agents: agents.clone(),
            jobs: Some(jobs),
            budget,
            other_holdouts: file.plan.holdouts().collect(),
            ..Plan::default()
        };
        let file = PlanFile { key, name, plan, ..file.clone() };
        let standings = if starts_afresh { Vec::new() } else { store.standings(&ledger, &file.plan.tasks)? };
        let ended: HashSet<_> = standings.iter().filter(|it| has_ended(it)).map(|it| &it.task.id).collect();
        let open: Vec<&Task> = file.plan.tasks.iter().filter(|it| !ended.contains(&it.id)).map(Arc::as_ref).collect();
        let outlook = Outlook {
            cases: cases.into_iter().map(|case| case.name).collect(),
            variants: variants.into_iter().map(|variant| variant.name).collect(),
            trials: file.plan.tasks.len(),
            to_run: open.len(),
            most_spent: most_spent(&open, budget.unwrap_or(Budget::RUN)),
            tip: (!options.from_history).then(|| tip.to_string()),
            branch_has_moved: !options.from_history && tip != tip_now,
            left_out,
        };
        let project = Project { sinks: Vec::new(), ..project.clone() };
        Ok(Self { outlook, project, file, tip, starts_afresh, exclusive })
    }

    /// Runs the trials that have no result yet. Also returns whether it was interrupted.
    pub fn run(self, interrupt: &Cancel, sink: Sink) -> Result<(Evaluation, bool)> {
        let (store, mut ledger) = (Store::new(&self.project, &self.file.key), Ledger::open(&self.project)?);
        let tasks = &self.file.plan.tasks;
        if self.starts_afresh {
            store.discard(&mut ledger)?;
        }
        store.pin(self.tip, tasks)?;

        let (mut spent, mut interrupted) = (Usage::default(), false);
        let mut wanted: Vec<_> = store.standings(&ledger, tasks)?.into_iter().filter(|it| !has_ended(it)).collect();
        for reruns_left in (0..=MOST_RERUNS).rev() {
            let Some(budget) = self.file.plan.budget.unwrap_or(Budget::RUN).left_after(spent) else { break };
            interrupted = self.conduct(&wanted, budget, &mut spent, interrupt, sink)?;
            wanted = store.standings(&ledger, &wanted.into_iter().map(|it| it.task).collect::<Vec<_>>())?;
            let was_stopped = interrupted || wanted.iter().any(|it| !it.progress.state.is_settled());
            wanted.retain(deserves_a_rerun);
            if was_stopped || wanted.is_empty() || reruns_left == 0 {
                break;
            }
            for Standing { task, progress, .. } in &wanted {
                let progress = Box::new(Progress { state: State::Waiting, ..progress.clone() });
                ledger.queue(Write::Progress { plan: self.file.key.clone(), id: task.id.clone(), progress });
            }
            ledger.flush()?;
        }
        let mut evaluation = store.evaluate(&ledger, tasks)?;
        evaluation.left_out.extend(self.outlook.left_out);
        Ok((evaluation, interrupted))
    }

    /// One run of the ordinary conductor. Returns whether it was interrupted.
    fn conduct(
        &self,
        wanted: &[Standing],
        budget: Budget,
        spent: &mut Usage,
        interrupt: &Cancel,
        sink: Sink,
    ) -> Result<bool> {
        let (project, mut file, spent_before) = (&self.project, self.file.clone(), *spent);
        file.plan.budget = Some(budget);
        let brief = Brief {
            target: project.repo.current_branch()?,
            wanted: Wanted::Versions(wanted.iter().map(|it| it.task.version().to_owned()).collect()),
            order: None,
            jobs: None,
            interrupt: interrupt.clone(),
        };
        let (ledger, mut has_money) = (Ledger::open(project)?, true);
        let mut listen = |event: &Event| {
            sink(event);
            if let Kind::Attempt { attempt } = &event.kind {
                *spent += attempt.usage;
                // Left alone, the conductor would block each remaining trial in turn, and say so.
                if budget.left_after(spent.since(spent_before)).is_none() && std::mem::take(&mut has_money) {
                    _ = ledger.submit(&file.key, &Order::Stop { now: false });
                    let message = format!("The budget is spent: this run has used {spent}.");
                    sink(&Event { task: None, kind: Kind::Notice { message }, ..event.clone() });
                }
            }
        };
        let exclusive = Exclusive(self.exclusive.0.try_clone().doing(|| "share the experiment's lock")?);
        Ok(conduct(project, &file, brief, exclusive, &mut listen)?.interrupted)
    }
}

/// An edited variant makes a new experiment, in which the others are tried again beside it.
fn key_of(file: &PlanFile, variants: &[Variant], from_history: bool) -> String {
    let mut variants: Vec<_> = variants.iter().collect();
    variants.sort_by_key(|variant| &variant.name);
    let names: Vec<_> = variants.iter().map(|variant| &*variant.name).collect();
    format!("{EXPERIMENT}{}-{}", slug(&names.join("-vs-")), &digest(&(&file.key, from_history, variants))[..10])
}

fn has_ended(standing: &Standing) -> bool {
    score(&standing.task, &standing.progress) != Score::Open
}

/// The conductor has already waited out what a provider can mend, and other faults need a person.
fn deserves_a_rerun(Standing { progress, .. }: &Standing) -> bool {
    let failure = progress.failure.as_ref().filter(|_| progress.state == State::Blocked);
    failure.is_some_and(|it| it.cause == Cause::System || matches!(it.reason, Reason::AgentBlocked | Reason::Audit))
}

fn load_variants(project: &Project, file: &PlanFile, paths: &[PathBuf]) -> Result<Vec<Variant>> {
    if paths.is_empty() || paths.len() > MOST_VARIANTS {
        let why = format!("an experiment takes from 1 to {MOST_VARIANTS} variants, not {}", paths.len());
        return Err(Error::usage(why, "name each one's file with `--variant`"));
    }
    let mut variants: Vec<Variant> = Vec::new();
    for path in paths {
        let variant = file.load_variant(project, path)?;
        if variants.iter().any(|other| other.name == variant.name) {
            let why = format!("two variants are called `{}`", variant.name);
            return Err(Error::usage(why, "give their files different names"));
        }
        variants.push(variant);
    }
    Ok(variants)
}

fn check_design(cases: &[Case], variants: &[Variant], trials: u32) -> Result<()> {
    let total = cases.len().saturating_mul(variants.len()).saturating_mul(trials as usize);
    if total == 0 || total > MOST_TASKS {
        let why = format!("an experiment has from 1 to {MOST_TASKS} trials, and this would have {total}");
        return Err(Error::usage(why, "change `--trials`, or choose cases with `--task`"));
    }
    for (case, variant) in cases.iter().flat_map(|case| variants.iter().map(move |variant| (case, variant))) {
        if let Some(audit) = &case.task.gates.audit
            && let Some(twin) = variant.agents.iter().find(|agent| agent.vendor == audit.agent.vendor)
        {
            let why = format!(
                "in `{}`, `{}` cannot audit `{twin}` of the variant `{}`: both are of the vendor {}",
                case.name, audit.agent, variant.name, twin.vendor
            );
            return Err(Error::usage(why, "give the plan an auditor of a vendor that no variant uses, or none"));
        }
    }
    Ok(())
}
