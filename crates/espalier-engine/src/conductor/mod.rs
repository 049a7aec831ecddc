//! Starts a conductor for a plan or a workflow, and reports when it ends.

mod crew;
mod handle;
mod notify;
mod opening;
mod podium;
mod watching;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, mpsc};

use espalier_core::event::Kind;
use espalier_core::reconciler::{Input, Order};
use espalier_core::workflow::Publish;
use espalier_process::Cancel;

pub use self::handle::Run;
use self::podium::Podium;
pub(crate) use self::podium::USUAL_JOBS;
use crate::archive::Trees;
use crate::away::Dispatcher;
use crate::ladder::Ladder;
use crate::ledger::Ledger;
use crate::live::{Feed, News};
use crate::project::mirror_of;
use crate::project::{Exclusive, short};
use crate::survey::survey;
use crate::{Error, PlanFile, PlanReport, Project, Report, Result, Sink};

#[derive(Clone, Default)]
pub struct RunOptions {
    /// Run only these, and what they need. Empty means all.
    pub tasks: Vec<String>,
    pub jobs: Option<usize>,
    /// Cancelling this seals all work in progress and ends the run.
    pub interrupt: Cancel,
}

#[derive(Clone, Default)]
pub struct WatchOptions {
    /// Start only what the first observation reports, and end when that is done.
    pub once: bool,
    pub jobs: Option<usize>,
    /// Cancelling this seals all work in progress and ends the watch.
    pub interrupt: Cancel,
}

/// Runs the plan on the current branch until nothing can move.
pub fn run_plan(project: &Project, file: &PlanFile, options: RunOptions) -> Run {
    let (project, file) = (project.clone(), file.clone());
    Run::start(options.interrupt.clone(), move |sink| run_here(&project, &file, &options, sink))
}

/// Follows a workflow's source until it is stopped.
pub fn watch(project: &Project, file: &PlanFile, options: WatchOptions) -> Run {
    let (project, file) = (project.clone(), file.clone());
    Run::start(options.interrupt.clone(), move |sink| watch_here(&project, &file, &options, sink))
}

fn run_here(project: &Project, file: &PlanFile, options: &RunOptions, sink: Sink) -> Result<Report> {
    if file.plan.workflow.is_some() {
        return Err(Error::usage(format!("{} is a workflow", file.name), "follow it with `espalier watch`"));
    }
    if file.plan.tasks.is_empty() {
        return Err(Error::usage(format!("{} holds settings, not tasks", file.name), "name a plan"));
    }
    let chosen = file.plan.tasks.iter().zip(file.select(&options.tasks)?).filter(|(_, is_chosen)| *is_chosen);
    let wanted = Wanted::Versions(chosen.map(|(task, _)| task.version().to_owned()).collect());
    start(project, file, wanted, options.jobs, &options.interrupt, sink)
}

fn watch_here(project: &Project, file: &PlanFile, options: &WatchOptions, sink: Sink) -> Result<Report> {
    if file.plan.workflow.is_none() {
        let fix = "run a plan with `espalier run`; a workflow is a Markdown file with front matter";
        return Err(Error::usage(format!("{} is not a workflow", file.name), fix));
    }
    let wanted = if options.once { Wanted::FirstSeen } else { Wanted::Everything };
    start(project, file, wanted, options.jobs, &options.interrupt, sink)
}

fn start(
    project: &Project,
    file: &PlanFile,
    wanted: Wanted,
    jobs: Option<usize>,
    interrupt: &Cancel,
    sink: Sink,
) -> Result<Report> {
    let exclusive = project.lock_plan(&file.key)?.ok_or_else(|| Error::AlreadyRunning { plan: file.name.clone() })?;
    let brief =
        Brief { target: project.repo.current_branch()?, wanted, order: None, jobs, interrupt: interrupt.clone() };
    conduct(project, file, brief, exclusive, sink)
}

/// What the conductor's other threads tell it.
enum Message {
    Event(Option<String>, Kind),
    Input(Input),
    News(News),
    Notified { id: String, mark: String },
}

/// What one conductor is to do.
pub(crate) struct Brief {
    pub target: String,
    pub wanted: Wanted,
    /// Carried out before anything starts. The report is then about its task alone.
    pub order: Option<Order>,
    pub jobs: Option<usize>,
    pub interrupt: Cancel,
}

/// Which tasks may start.
#[derive(PartialEq)]
pub(crate) enum Wanted {
    Versions(HashSet<String>),
    FirstSeen,
    /// Whatever comes, so the conductor never runs out of work.
    Everything,
}

pub(crate) fn conduct(project: &Project, file: &PlanFile, brief: Brief, _: Exclusive, sink: Sink) -> Result<Report> {
    let workflow = file.plan.workflow.as_ref();
    let target = match workflow.map(|workflow| workflow.publish) {
        Some(Publish::Pr) => mirror_of(short(&brief.target)),
        _ => format!("{}{}", if brief.target == "HEAD" { "" } else { "refs/heads/" }, short(&brief.target)),
    };
    let (file, order) = (Arc::new(file.clone()), brief.order.clone());
    let (outbox, inbox) = mpsc::channel();
    let (news, hang_up) = (outbox.clone(), Cancel::default());
    let tell = move |it| _ = news.send(Message::News(it));
    let feed = workflow.map(|_| Feed::new(project, &file, &target, &hang_up, tell)).transpose()?;
    let (trees, groundwork) = (Trees::open(&project.repo, &file.key)?, Mutex::default());
    let dispatcher = project.cluster.clone().map(|cluster| Dispatcher::new(cluster, &file.key));
    let ladder = Ladder::new(project, file.clone(), &target, &trees, &groundwork, feed.as_ref());
    let ladder = Ladder { dispatcher: dispatcher.as_ref(), ..ladder };
    let mut podium = Podium::new(ladder, brief, outbox.clone(), hang_up.clone(), sink)?;
    let listed = podium.list(if feed.is_some() { &[] } else { &file.plan.tasks })?;
    let has_work = podium.open(&listed, order.as_ref())?;

    let refusal = std::thread::scope(|scope| {
        if has_work {
            let (outbox, file) = (outbox.clone(), &file);
            let notice = move |message| _ = outbox.send(Message::Event(None, Kind::Notice { message }));
            scope.spawn(move || opening::uncommitted(project, file).map(notice));
        }
        podium.recorder.notify_through(Some(notify::start(scope, project, outbox.clone(), podium.interrupt.clone())));
        let (_polling, stop) = mpsc::channel();
        let first = match &feed {
            None => vec![Input::Observed(listed)],
            Some(feed) => {
                let is_endless = podium.is_endless();
                scope.spawn(move || if is_endless { feed.poll(&stop) } else { _ = feed.refresh(|_| ()) });
                podium.first_observation(&inbox)
            }
        };
        let observed = first.iter().find_map(|input| if let Input::Observed(it) = input { Some(it) } else { None });
        if let (Some(dispatcher), Some(listed)) = (&dispatcher, observed) {
            for orphan in dispatcher.orphans(project, listed) {
                scope.spawn(move || dispatcher.call_off(project, &orphan));
            }
        }
        let refusal = podium.step(scope, first.into_iter().chain(order.clone().map(Input::Ordered)).collect());
        podium.serve(scope, &inbox);
        podium.recorder.notify_through(None);
        hang_up.cancel();
        refusal
    });
    podium.take(inbox.try_iter());
    podium.recorder.emit(None, Kind::RunEnded { interrupted: podium.interrupted });
    podium.recorder.finish();
    project.pool.release();
    crate::trim::trim(project);
    match (refusal, &podium.watching.trouble) {
        (Some(_), Some(trouble)) => Err(Error::System(format!("cannot give the order. {trouble}"))),
        (Some(why), None) => Err(Error::refusal(&why)),
        (None, _) => closing_report(project, podium, &target, order.as_ref().and_then(Order::task)),
    }
}

fn closing_report(project: &Project, podium: Podium, target: &str, only: Option<&str>) -> Result<Report> {
    let mut file = PlanFile::clone(&podium.ladder.file);
    match podium.watching.items() {
        Some((tasks, gone)) if file.plan.workflow.is_some() => (file.plan.tasks, file.gone) = (tasks, gone),
        _ => file = file.with_items(&Ledger::open(project)?)?,
    }
    // The braces free the rest of it, before a large plan's report is built.
    let Podium { recorder, wanted, interrupted, watching, .. } = { podium };
    let standings = survey(project, &file.plan.tasks, target, recorder.into_progress())?;
    let mut report =
        PlanReport { trouble: watching.trouble, ..PlanReport::new(project, &file, target, &standings, false)? };
    let mut tasks = file.plan.tasks.iter();
    report.tasks.retain(|entry| match (only, tasks.next(), &wanted) {
        (Some(id), ..) => entry.id == id,
        (None, Some(task), Wanted::Versions(versions)) if task.item().is_none() => versions.contains(task.version()),
        _ => true,
    });
    Ok(Report { plans: vec![report], interrupted })
}
