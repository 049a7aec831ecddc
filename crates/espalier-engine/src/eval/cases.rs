//! Where an experiment's cases come from: a plan as it is, or receipts as they were.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use espalier_core::eval::report::LeftOut;
use espalier_core::eval::{Case, Setting, Tools, Variant};
use espalier_core::progress::State;
use espalier_core::receipt::Receipt;
use espalier_core::task::{ItemOracle, Task, Work};
use espalier_core::workflow::Assigner;
use espalier_git::Oid;

use crate::archive::{Proof, Receipts};
use crate::base::{Footing, Groundwork, assemble};
use crate::ledger::Ledger;
use crate::loose::inspect_holdout;
use crate::plans::no_such_task;
use crate::survey::survey_at;
use crate::{Error, PlanFile, Project, Result};

const TRY_HISTORY: &str = "`--from-history` replays tasks and items that have been verified";

/// Each task that asks an agent for something, as a case or with the reason why it can be none.
pub struct Found {
    tasks: Vec<Candidate>,
    /// What to do if there is no case at all.
    advice: &'static str,
}

struct Candidate {
    id: String,
    case: Result<(Task, Setting), String>,
}

pub fn from_plan(project: &Project, ledger: &Ledger, file: &PlanFile, tip: Oid) -> Result<Found> {
    if file.plan.workflow.is_some() {
        return Err(Error::usage(format!("{} is a workflow, which has no tasks of its own", file.name), TRY_HISTORY));
    }
    let standings = survey_at(project, &file.plan.tasks, Some(tip), ledger.progress(&file.key)?)?;
    let states: HashMap<_, _> = standings.iter().map(|it| (&it.task.id, it.progress.state)).collect();
    let groundwork = Groundwork::new(&standings);
    let mut tasks = Vec::new();
    for task in file.plan.tasks.iter().filter(|task| matches!(task.work, Work::Prompt(_))) {
        let unmet = task.needs.iter().find(|need| !states[need].is_done());
        let case = match unmet {
            _ if states[&task.id] == State::Landed => Err("It has landed; `--from-history` replays it.".to_owned()),
            Some(need) => Err(format!("It needs `{need}`, which is not verified; `espalier run` that first.")),
            None => Ok((Task::clone(task), setting_on(tip, project, file, &groundwork, task)?)),
        };
        tasks.push(Candidate { id: task.id.clone(), case });
    }
    Ok(Found { tasks, advice: TRY_HISTORY })
}

fn setting_on(tip: Oid, project: &Project, file: &PlanFile, groundwork: &Groundwork, task: &Task) -> Result<Setting> {
    let base = assemble(project, tip, task, groundwork.ingredients(task, tip))?;
    let proven = groundwork.needs_of(task).into_iter().filter(|need| !matches!(need.footing, Footing::Unproven));
    Ok(Setting {
        task: task.id.clone(),
        base: base.commit.to_string(),
        conflicts: base.conflicts,
        needs: proven.map(|need| Task { work: Work::Join, ..Task::clone(&need.task) }).collect(),
        goal: file.plan.goal.clone(),
        tools: None,
    })
}

/// The newest receipt of each task in the repository or, if `file` is a workflow, of each of its items.
pub fn from_history(project: &Project, ledger: &Ledger, file: &PlanFile) -> Result<Found> {
    let mut proofs: Vec<Proof> = Receipts::open(&project.repo)?.about(|_| true)?.into_iter().flatten().collect();
    proofs.sort_by_key(|proof| proof.receipt.verified_at);
    proofs.retain(|proof| {
        let task = proof.task();
        // An answer to feedback starts from a pull request, which holds most of the solution.
        let is_a_later_round = task.item().and_then(|item| item.round.as_ref()).is_some_and(|it| it.from.is_some());
        let is_wanted = file.plan.workflow.is_none() || workflow_of(task) == Some(&file.key);
        matches!(task.work, Work::Prompt(_)) && is_wanted && !is_a_later_round
    });
    let name = |proof: &Proof| (workflow_of(proof.task()).cloned(), proof.task().id.clone());
    let newest: HashMap<_, _> = proofs.iter().map(|proof| (name(proof), proof.commit)).collect();
    proofs.retain(|proof| newest[&name(proof)] == proof.commit);

    let mut workflows = BTreeMap::from([(file.key.clone(), file.clone())]);
    for record in ledger.plans()?.iter().filter(|it| it.key != file.key) {
        if proofs.iter().any(|proof| workflow_of(proof.task()) == Some(&record.key)) {
            let recorded = PlanFile::as_recorded(project, ledger, record)?;
            workflows.insert(record.key.clone(), recorded.clone().reload(project).unwrap_or(recorded));
        }
    }
    let today: HashMap<_, _> = file.plan.tasks.iter().map(|task| (&*task.id, &**task)).collect();
    let candidate = |proof: &Proof| Candidate {
        id: proof.task().id.clone(),
        case: replay(project, &proof.receipt, &today, &workflows),
    };
    let advice = "run a plan or a workflow first; only tasks that an agent got verified can be replayed";
    Ok(Found { tasks: proofs.iter().map(candidate).collect(), advice })
}

fn workflow_of(task: &Task) -> Option<&String> {
    task.assignment.as_ref().map(|it| &it.workflow)
}

/// The task with its base and gates as they were, and with whoever would do it today.
fn replay(
    project: &Project,
    receipt: &Receipt,
    today: &HashMap<&str, &Task>,
    workflows: &BTreeMap<String, PlanFile>,
) -> Result<(Task, Setting), String> {
    let mut task = receipt.task.clone();
    let mut setting = Setting {
        task: task.id.clone(),
        base: receipt.base.clone(),
        conflicts: receipt.conflicts.clone(),
        needs: receipt.needs.iter().filter_map(|need| need.judged_by.as_deref().cloned()).collect(),
        goal: receipt.goal.clone(),
        tools: None,
    };
    task.gates.allow = task.gates.allow.with(&receipt.allowed);
    if let Some(holdout) = &task.gates.holdout
        && !inspect_holdout(&project.repo, &holdout.dir).is_ok_and(|(_, digest)| digest == holdout.digest)
    {
        return Err("Its holdout has changed or gone since then.".to_owned());
    }
    let now = match receipt.task.assignment.as_deref() {
        None => today.get(&*task.id).copied().filter(|now| matches!(now.work, Work::Prompt(_))).cloned(),
        Some(then) if then.item.is_from_fork() => return Err("It is a pull request from a fork.".to_owned()),
        Some(_) if task.gates.item_oracle == Some(ItemOracle::Gone) => {
            return Err("Its oracle is `gone`, which only a real write can meet.".to_owned());
        }
        Some(then) => {
            let file = workflows.get(&then.workflow);
            let known = file.and_then(|file| Some((&file.path, file.plan.workflow.as_ref()?)));
            let (path, workflow) = known.ok_or("Its workflow is not known here; name that instead of a plan.")?;
            let now = Assigner::new(&then.workflow, workflow).assign(then.item.clone());
            if let Some(flaw) = now.assignment.as_ref().and_then(|it| it.flaw.clone()) {
                return Err(flaw);
            }
            if !matches!(now.work, Work::Prompt(_)) {
                return Err("Its workflow no longer has a prompt.".to_owned());
            }
            let mut assignment = then.clone();
            assignment.item.hold = None;
            (task.work, task.assignment) = (now.work.clone(), Some(Arc::new(assignment)));
            let (source, uses) = (workflow.source.clone(), workflow.tools.clone());
            setting.tools = Some(Tools { workflow: path.clone(), source, uses });
            Some(now)
        }
    };
    if let Some(now) = now {
        task.policy = now.policy;
        task.surroundings.sandbox = now.surroundings.sandbox;
        // A receipt holds no secret that the plan set.
        for (name, value) in task.surroundings.env.iter_mut().filter(|(_, value)| value.is_none()) {
            *value = now.surroundings.env.get(name).cloned().flatten();
        }
    }
    Ok((task, setting))
}

impl Found {
    /// The cases among `ids`, or among all if there are none, and what is left out. No case at all is an error.
    pub fn choose(
        self,
        project: &Project,
        file: &PlanFile,
        ids: &[String],
        variants: &[Variant],
    ) -> Result<(Vec<Case>, Vec<LeftOut>)> {
        let known = || self.tasks.iter().map(|it| &*it.id);
        if let Some(unknown) = ids.iter().find(|id| known().all(|it| it != *id)) {
            return Err(no_such_task(unknown, &format!("the cases of {}", file.name), known()));
        }
        let roster = project.roster(&file.plan);
        let uses_own_agent = variants.iter().any(|variant| variant.agents.is_empty());
        let (mut cases, mut left_out, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for Candidate { id, case } in self.tasks.into_iter().filter(|it| ids.is_empty() || ids.contains(&it.id)) {
            // Two workflows may each have an item of one id.
            let mut choices = std::iter::once(id.clone()).chain((2..).map(|n| format!("{id}~{n}")));
            let name = choices.find(|name| names.insert(name.clone())).unwrap_or_default();
            let staffed = case.and_then(|(task, setting)| {
                let builders = if uses_own_agent { 0 } else { task.policy.agents.len() };
                let missing = task.agents().skip(builders).find(|agent| !roster.contains_key(&agent.name)).cloned();
                missing.map_or(Ok((task, setting)), |it| Err(format!("{} has no agent `{}`.", file.name, it.name)))
            });
            match staffed {
                Ok((task, setting)) => cases.push(Case { name, task, setting }),
                Err(why) => left_out.push(LeftOut { case: name, why }),
            }
        }
        if cases.is_empty() {
            let why = match left_out.first() {
                Some(LeftOut { case, why }) => format!("every task is left out, such as `{case}`. {why}"),
                None => "there is no task with a `prompt` to try".to_owned(),
            };
            return Err(Error::usage(why.trim_end_matches('.'), self.advice));
        }
        Ok((cases, left_out))
    }
}
