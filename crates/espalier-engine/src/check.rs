//! What a plan would do, found out without doing it.

use std::collections::{BTreeSet, HashMap};

use espalier_core::outcome::Failure;
use espalier_core::task::{Oracle, Task, Work};
use espalier_core::text::ending;
use espalier_exam::Exam;
use serde::Serialize;

use crate::base::{Footing, Groundwork, assemble};
use crate::git_tree::GitTree;
use crate::shop::{Bench, Shop};
use crate::stop::Stop;
use crate::survey::{Standing, survey};
use crate::{Cancel, PlanFile, Project, Result, gates};

#[derive(Debug, Serialize)]
pub struct Checked {
    pub tasks: Vec<CheckedTask>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct CheckedTask {
    pub id: String,
    pub version: String,
    pub needs: Vec<String>,
    /// Tasks of one stage do not depend on each other.
    pub stage: usize,
    pub agents: Vec<String>,
    pub auditor: Option<String>,
    pub oracle: Option<Oracle>,
    /// The oracle in words, whatever its kind.
    pub done_when: Option<String>,
    pub smoke: Option<String>,
    /// As they are at the target's tip. Needs may add more.
    pub judges: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
}

#[derive(Debug, Serialize)]
pub struct Baseline {
    /// `None` if the oracle could not be run yet.
    pub ok: Option<bool>,
    pub message: String,
}

impl Baseline {
    fn not_run(why: impl Into<String>) -> Self {
        Self { ok: None, message: why.into() }
    }
}

/// With `baseline`, each oracle whose needs are verified is also run on its base, until that is cancelled.
pub fn check(project: &Project, file: &PlanFile, baseline: Option<&Cancel>) -> Result<Checked> {
    let mut file = file.clone();
    let pattern =
        file.plan.workflow.as_ref().map(|workflow| Task { id: "each item".to_owned(), ..workflow.task.clone() });
    file.plan.tasks.extend(pattern.map(Into::into));
    let file = &file;
    let (repo, tasks) = (&project.repo, &file.plan.tasks);
    let tip = repo.resolve("HEAD").map_or(Ok(repo.empty_tree()), |head| repo.commit(head).map(|head| head.tree))?;
    let tree = GitTree::new(repo, tip);
    // Judges that are known by their names are the same for all tasks, so they are looked for once.
    let by_name = Exam::new(&Task::default(), &[], &tree, file.inner_path(), &[]).judges(&tree, usize::MAX);
    let by_id: HashMap<_, _> = tasks.iter().map(|task| (&task.id, &**task)).collect();
    let mut stages: HashMap<&String, usize> = HashMap::new();
    let mut checked = Vec::with_capacity(tasks.len());
    for task in tasks {
        let stage = task.needs.iter().filter_map(|need| stages.get(need)).max().map_or(1, |last| last + 1);
        stages.insert(&task.id, stage);
        let needs: Vec<_> = task
            .needs
            .iter()
            .filter(|need| !task.gates.replaces.contains(need))
            .filter_map(|need| by_id.get(need).copied())
            .filter(|need| need.binds_dependents())
            .collect();
        let exam = Exam::new(task, &needs, &tree, None, &[]);
        let general = by_name.iter().filter(|judge| !exam.allows(judge.split(" (").next().unwrap_or(judge))).cloned();
        checked.push(CheckedTask {
            id: task.id.clone(),
            version: task.version().to_owned(),
            needs: task.needs.clone(),
            stage,
            agents: task.policy.agents.iter().map(ToString::to_string).collect(),
            auditor: task.gates.audit.as_ref().map(|audit| audit.agent.to_string()),
            oracle: task.gates.oracle.clone(),
            done_when: task.done_when(),
            smoke: task.gates.smoke.clone(),
            judges: exam.named_judges(&tree).into_iter().chain(general).collect::<BTreeSet<_>>().into_iter().collect(),
            baseline: None,
        });
    }
    tree.was_readable()?;
    if let Some(cancel) = baseline {
        checked
            .iter_mut()
            .zip(baselines(project, file, cancel)?)
            .for_each(|(task, baseline)| task.baseline = Some(baseline));
    }
    checked.sort_by_key(|task| task.stage);
    Ok(Checked { tasks: checked, warnings: warnings(project, file) })
}

fn warnings(project: &Project, file: &PlanFile) -> Vec<String> {
    let (roster, tasks) = (project.roster(&file.plan), &file.plan.tasks);
    let used: BTreeSet<_> = tasks.iter().flat_map(|task| task.agents()).map(|choice| &choice.name).collect();
    let copied: BTreeSet<_> = tasks.iter().flat_map(|task| &task.surroundings.copy).collect();
    let passed: BTreeSet<_> = tasks
        .iter()
        .flat_map(|task| &task.surroundings.env)
        .filter(|(_, value)| value.is_none())
        .map(|(name, _)| name)
        .collect();
    let agents = used.into_iter().filter_map(|name| roster.get(name)?.find(&project.env).err());
    let files = copied
        .into_iter()
        .filter(|path| !project.checkout().join(path).exists())
        .map(|path| format!("`copy` names {path}, which is not in the checkout"));
    let variables = passed
        .into_iter()
        .filter(|name| !project.env.contains_key(std::ffi::OsStr::new(name)))
        .map(|name| format!("`env` passes on {name}, which is not set"));
    file.plan.warnings.iter().cloned().chain(agents).chain(files).chain(variables).collect()
}

fn baselines(project: &Project, file: &PlanFile, cancel: &Cancel) -> Result<Vec<Baseline>> {
    let target = project.repo.current_branch()?;
    let standings = survey(project, &file.plan.tasks, &target, HashMap::new())?;
    let (groundwork, shop, tip) =
        (Groundwork::new(&standings), Shop::new(project, &file.plan, Some(&file.path)), project.tip(&target)?);
    let mut baselines = Vec::with_capacity(standings.len());
    for Standing { task, progress, .. } in &standings {
        let unproven = groundwork.needs_of(task).into_iter().find(|need| matches!(need.footing, Footing::Unproven));
        baselines.push(if let Some(need) = unproven {
            Baseline::not_run(format!("It cannot run before `{}` is verified.", need.task.id))
        } else if file.plan.workflow.is_some() {
            Baseline::not_run("It runs for each item, before any work.")
        } else if progress.state.is_proven() {
            Baseline::not_run(format!("The task is {}.", progress.state))
        } else {
            let base = assemble(project, tip, task, groundwork.ingredients(task, tip))?;
            let mut bench = Bench::new(&shop, base, &[task], std::io::sink(), &|_| {});
            bench.cancel = cancel.clone();
            match try_on_base(&mut bench, task) {
                Ok(baseline) => baseline,
                Err(Stop::Failed(Failure { message, .. })) => Baseline { ok: Some(false), message },
                Err(_) => Baseline::not_run("The check was interrupted."),
            }
        });
    }
    Ok(baselines)
}

fn try_on_base(bench: &mut Bench, task: &Task) -> Result<Baseline, Stop> {
    let (oracle, verdict) = match task.gates.oracle.as_ref().filter(|_| task.work != Work::Join) {
        Some(oracle @ Oracle::Keeps(_)) => (oracle, "It passes before the work, as a `keeps` must."),
        Some(oracle @ (Oracle::Command(_) | Oracle::Measure(_))) => (oracle, "It fails before the work, as it must."),
        _ => return Ok(Baseline::not_run("This kind of oracle has no baseline.")),
    };
    let mut message = [vec![verdict.to_owned()], gates::baseline(bench, task)?].concat().join(" ");
    // An oracle with a slip in it fails too, so its author must see why it does. This run is the one just made.
    if !matches!(oracle, Oracle::Keeps(_))
        && let Some(run) = bench.on_base_if_possible(task, oracle.command())?
    {
        if matches!(run.evidence.exit_status, Some(126 | 127)) {
            message += " But the shell could not start it: make sure that the work is what will mend that.";
        }
        message = format!("{message}\n{}", ending(&run.output, 600)).trim_end().to_owned();
    }
    Ok(Baseline { ok: Some(true), message })
}
