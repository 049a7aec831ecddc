//! The loop around the reconciler: it carries out actions, and feeds back what came of them.

mod notify;
mod recorder;

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use espalier_core::event::Kind;
use espalier_core::outcome::{Reason, Verdict};
use espalier_core::reconciler::{Action, Input, Item, Job, Order, Reconciler};
use espalier_core::task::Sandbox;
use espalier_core::text::some_of;
use espalier_core::usage::Budget;
use espalier_process::{Cancel, sandbox_on_offer};
use jiff::Timestamp;

pub(crate) use self::recorder::Recorder;
use crate::archive::Trees;
use crate::base::Groundwork;
use crate::ladder::{Ladder, Reins, Voice, recover};
use crate::ledger::{Ledger, Write};
use crate::project::Exclusive;
use crate::shop::Shop;
use crate::survey::{Standing, survey};
use crate::{Error, PlanFile, PlanReport, Project, Report, Result, Sink};

/// Agents mostly wait for their model, so this does not follow the number of cores.
const USUAL_JOBS: usize = 4;
/// How soon an interruption, an order or the end of a pause is noticed.
const PULSE: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct RunOptions {
    /// Run only these, and what they need. Empty means all.
    pub tasks: Vec<String>,
    pub jobs: Option<usize>,
    /// Cancelling this seals all work in progress and ends the run.
    pub interrupt: Cancel,
}

/// Runs the plan on the current branch until nothing can move.
pub fn run(project: &Project, file: &PlanFile, options: &RunOptions, sink: Sink) -> Result<Report> {
    if file.plan.tasks.is_empty() {
        return Err(Error::usage(format!("{} holds settings, not tasks", file.name), "name a plan"));
    }
    let wanted = file.select(&options.tasks)?;
    let exclusive = project.lock_plan(&file.key)?.ok_or_else(|| Error::AlreadyRunning { plan: file.name.clone() })?;
    let brief = Brief { target: project.repo.current_branch()?, wanted, order: None, options: options.clone() };
    conduct(project, file, brief, exclusive, sink)
}

/// What one conductor is to do.
pub(crate) struct Brief {
    pub target: String,
    /// For each task, whether it may start.
    pub wanted: Vec<bool>,
    /// Carried out before anything starts. The report is then about its task alone.
    pub order: Option<Order>,
    pub options: RunOptions,
}

enum Message {
    Event(Option<String>, Kind),
    Input(Input),
    Notified { id: String, mark: String },
}

pub(crate) fn conduct(
    project: &Project,
    file: &PlanFile,
    brief: Brief,
    _exclusive: Exclusive,
    sink: Sink,
) -> Result<Report> {
    let Brief { target, wanted, order, options } = brief;
    let ledger = Ledger::open(project)?;
    let (tasks, remembered) = (file.plan.tasks.clone(), ledger.progress(&file.key)?);
    let mut standings = survey(project, &tasks, &target, remembered.clone())?;
    standings.iter_mut().for_each(|standing| standing.progress.resume(&standing.task));
    let is_retried = |id: &str| matches!(&order, Some(Order::Retry { id: retried, .. }) if retried == id);
    let to_run = standings
        .iter()
        .zip(&wanted)
        .filter(|(it, wanted)| **wanted && !it.progress.state.is_settled() || is_retried(&it.task.id));
    let to_run: Vec<_> = to_run.map(|(standing, _)| standing).collect();
    let shop = Shop::new(project, &file.plan, Some(&file.path));
    let is_judging_only =
        matches!(&order, Some(Order::Retry { allow, from, .. }) if !allow.is_empty() || from.is_some());
    find_agents(&shop, &to_run, is_judging_only)?;

    let trees = Trees::open(&project.repo, &file.key)?;
    let pauses = ledger.pauses(Timestamp::now())?;
    let jobs = options.jobs.or(file.plan.jobs).unwrap_or(USUAL_JOBS);
    let mut recorder = Recorder::new(project, file, ledger, remembered, sink)?;
    recorder.ledger.queue(Write::plan(file, &target));
    recorder.ledger.queue(Write::DropOrders { plan: file.key.clone() });
    let selected = wanted.iter().filter(|wanted| **wanted).count().max(to_run.len());
    recorder.emit(None, Kind::RunStarted { tasks: selected, settled: selected - to_run.len(), jobs });
    recover(project, &file.key, &trees)?.into_iter().for_each(|message| recorder.emit(None, Kind::Notice { message }));
    if sandbox_on_offer().is_none() && to_run.iter().any(|it| it.task.surroundings.sandbox != Sandbox::Off) {
        let message = "This system offers no sandbox (it takes Linux 5.19 or later, with Landlock), so work can write outside its workspace. Receipts will say so.";
        recorder.emit(None, Kind::Warning { message: message.to_owned() });
    }
    for (vendor, until) in pauses.iter().filter(|(vendor, _)| {
        to_run.iter().any(|it| it.task.agents().any(|agent| agent.vendor == *vendor) && !is_retried(&it.task.id))
    }) {
        let message = "An earlier run met its limit; `espalier retry TASK` tries it at once.".to_owned();
        recorder
            .emit(None, Kind::Paused { vendor: vendor.clone(), until: *until, reason: Reason::Unavailable, message });
    }

    let has_work = !to_run.is_empty();
    let ladder =
        Ladder { shop, file, target: target.clone(), trees, groundwork: Mutex::new(Groundwork::new(&standings)) };
    let items = standings
        .into_iter()
        .zip(&wanted)
        .map(|(it, wanted)| Item { task: it.task, progress: it.progress, wanted: *wanted })
        .collect();
    let reconciler = Reconciler::new(jobs, file.plan.budget.unwrap_or(Budget::RUN), &pauses);
    let (outbox, inbox) = mpsc::channel();
    let mut conductor = Conductor {
        ladder: &ladder,
        reconciler,
        recorder,
        reins: HashMap::new(),
        outbox,
        interrupt: options.interrupt,
        interrupted: false,
    };
    let refusal = std::thread::scope(|scope| {
        if has_work {
            let outbox = conductor.outbox.clone();
            scope.spawn(move || {
                uncommitted(project, file)
                    .map(|message| _ = outbox.send(Message::Event(None, Kind::Notice { message })))
            });
        }
        let notifier = notify::start(
            scope,
            project,
            file.plan.notify.as_deref(),
            conductor.outbox.clone(),
            conductor.interrupt.clone(),
        );
        conductor.recorder.notify_through(notifier);
        let refusal = conductor
            .step(scope, [Input::Observed(items)].into_iter().chain(order.clone().map(Input::Ordered)).collect());
        conductor.serve(scope, &inbox);
        conductor.recorder.notify_through(None);
        refusal
    });
    conductor.take(inbox.try_iter());
    let Conductor { mut recorder, interrupted, .. } = conductor;
    recorder.emit(None, Kind::RunEnded { interrupted });
    recorder.finish();
    project.pool.release();
    crate::clean::trim_pools(project);
    if let Some(why) = refusal {
        return Err(crate::operate::refused(&why));
    }

    let standings = survey(project, &tasks, &target, recorder.into_progress())?;
    let mut report = PlanReport::new(project, file, &target, &standings, false)?;
    let mut wanted = wanted.into_iter();
    report.tasks.retain(|entry| wanted.next() == Some(true) || order.as_ref().and_then(Order::task) == Some(&entry.id));
    Ok(Report { plans: vec![report], interrupted })
}

/// Refuses to start if an agent that would be called is not installed, or is signed out.
fn find_agents(shop: &Shop, to_run: &[&Standing], only_auditors: bool) -> Result<()> {
    let mut seen = HashSet::new();
    let builders = |standing: &Standing| if only_auditors { standing.task.policy.agents.len() } else { 0 };
    let uses = to_run.iter().flat_map(|it| it.task.agents().skip(builders(it)).map(|choice| (&it.task, choice)));
    let mut first_uses = uses.filter(|(_, choice)| seen.insert(&choice.name));
    match first_uses.find_map(|(task, choice)| shop.lack(choice).or_else(|| shop.signed_out(task, choice))) {
        Some(lack) => Err(crate::operate::refused(&lack)),
        None => Ok(()),
    }
}

fn uncommitted(project: &Project, file: &PlanFile) -> Option<String> {
    let mut paths = project.repo.uncommitted().ok()?;
    paths.retain(|path| Some(&**path) != file.inner_path() && path != "espalier.yaml");
    (!paths.is_empty())
        .then(|| format!("Uncommitted changes are not in the base that tasks build on: {}.", some_of(&paths, 3)))
}

struct Conductor<'a, 's> {
    ladder: &'a Ladder<'a>,
    reconciler: Reconciler,
    recorder: Recorder<'s>,
    reins: HashMap<String, Reins>,
    outbox: Sender<Message>,
    interrupt: Cancel,
    interrupted: bool,
}

impl<'a> Conductor<'a, '_> {
    fn serve<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, inbox: &Receiver<Message>)
    where
        'a: 'scope,
    {
        let (mut last_order, mut last_look) = (0, Instant::now());
        while !self.reconciler.is_idle() {
            let first = inbox.recv_timeout(PULSE).ok();
            let mut inputs = self.take(first.into_iter().chain(inbox.try_iter().take(1000)));
            if self.interrupt.is_cancelled() && !std::mem::replace(&mut self.interrupted, true) {
                self.recorder.emit(
                    None,
                    Kind::Notice {
                        message: "Sealing the work in progress. Interrupt again to leave that to the next run."
                            .to_owned(),
                    },
                );
                inputs.push(Input::Ordered(Order::Stop { now: true }));
            }
            self.step(scope, inputs);
            if last_look.elapsed() < PULSE * 2 {
                continue;
            }
            last_look = Instant::now();
            for (number, order) in self.recorder.ledger.orders(&self.ladder.file.key, last_order).unwrap_or_default() {
                last_order = number;
                self.interrupted |= order == Order::Stop { now: true };
                let refusal = self.step(scope, vec![Input::Ordered(order)]).unwrap_or_default();
                self.recorder.ledger.queue(Write::Answer { order: number, refusal });
                self.recorder.save();
            }
        }
    }

    /// Passes events on, and returns what the reconciler must hear.
    fn take(&mut self, messages: impl Iterator<Item = Message>) -> Vec<Input> {
        let mut inputs = Vec::new();
        for message in messages {
            match message {
                Message::Event(task, kind) => self.recorder.emit(task, kind),
                Message::Notified { id, mark } => {
                    self.recorder.ledger.queue(Write::Notified { plan: self.ladder.file.key.clone(), id, mark })
                }
                Message::Input(input) => {
                    if let Input::Finished { id, .. } = &input {
                        self.reins.remove(id);
                    }
                    inputs.push(input);
                }
            }
        }
        inputs
    }

    /// Returns why an order among `inputs` was refused, if it was.
    fn step<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, inputs: Vec<Input>) -> Option<String>
    where
        'a: 'scope,
    {
        let (mut jobs, mut refusal) = (Vec::new(), None);
        for action in self.reconciler.step(inputs, Timestamp::now()) {
            match action {
                Action::Start(job) => jobs.push(job),
                Action::Drain { id } => self.reins.get(&id).into_iter().for_each(|reins| reins.drain.cancel()),
                Action::Abort { id } => self.reins.get(&id).into_iter().for_each(|reins| reins.abort.cancel()),
                Action::Record { task, progress } => self.recorder.record(&task.id, *progress, &self.ladder.trees),
                Action::Refuse { why } => refusal = Some(why),
                Action::Pause { vendor, until, outage } => {
                    self.recorder.ledger.queue(Write::Pause { vendor: vendor.clone(), until });
                    self.recorder
                        .emit(None, Kind::Paused { vendor, until, reason: outage.reason, message: outage.message });
                }
                Action::Resume { vendor } => {
                    self.recorder.ledger.queue(Write::Pause { vendor, until: Timestamp::UNIX_EPOCH })
                }
            }
        }
        self.recorder.save();
        jobs.into_iter().for_each(|job| self.start(scope, *job));
        refusal
    }

    fn start<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, job: Job)
    where
        'a: 'scope,
    {
        let (ladder, outbox, id) = (self.ladder, self.outbox.clone(), job.task.id.clone());
        let reins = self.reins.entry(id.clone()).or_default().clone();
        let broke = |why: String| Verdict::Failed(Error::System(why).into()).into();
        let spawned = std::thread::Builder::new().spawn_scoped(scope, move || {
            let id = || job.task.id.clone();
            let event = |kind| _ = outbox.send(Message::Event(Some(id()), kind));
            let conversing =
                |conversation| _ = outbox.send(Message::Input(Input::Conversing { id: id(), conversation }));
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                ladder.climb(&job, &reins, &Voice { event: &event, conversing: &conversing })
            }));
            let outcome =
                outcome.unwrap_or_else(|_| broke("met a bug of its own; please report the message above".to_owned()));
            _ = outbox.send(Message::Input(Input::Finished { id: id(), outcome }));
        });
        if let Err(error) = spawned {
            _ = self.outbox.send(Message::Input(Input::Finished {
                id,
                outcome: broke(format!("cannot start a thread: {error}")),
            }));
        }
    }
}
