//! The loop around the reconciler: it carries out actions, and feeds back what came of them.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use espalier_core::event::{Attempt, Kind};
use espalier_core::outcome::{Outcome, Verdict};
use espalier_core::reconciler::{Action, Input, Job, Listed, Order, Reconciler};
use espalier_core::task::Task;
use espalier_core::usage::Budget;
use espalier_process::Cancel;
use jiff::{SignedDuration, Timestamp};

use super::{Brief, Recorder, Wanted};
use crate::ladder::{Ladder, Reins, Voice};
use crate::ledger::{Ledger, Search, Write};
use crate::live::News;
use crate::survey::survey;
use crate::{Error, Result, Sink, lock};

pub const USUAL_JOBS: usize = 4;
/// How soon an interruption, an order or the end of a pause is noticed, with work in hand and without.
const PULSE: Duration = Duration::from_millis(50);
const IDLE_PULSE: Duration = Duration::from_millis(250);
/// How often a watch tries again what may have been mended: a login, a full disk, the day's budget.
const RENEWAL: Duration = Duration::from_mins(15);

/// Agents mostly wait for their model, so this does not follow the number of cores.
fn usual_jobs(ladder: &Ladder) -> usize {
    if ladder.dispatcher.is_some() { 32 } else { USUAL_JOBS }
}

pub enum Message {
    Event(Option<String>, Kind),
    Input(Input),
    News(News),
    Notified { id: String, mark: String },
}

pub struct Podium<'a, 's> {
    pub ladder: Arc<Ladder<'a>>,
    pub recorder: Recorder<'s>,
    pub wanted: Wanted,
    pub interrupt: Cancel,
    pub interrupted: bool,
    /// What is wrong with a workflow's source or file.
    pub trouble: Option<String>,
    reconciler: Reconciler,
    jobs: Option<usize>,
    reins: HashMap<String, Reins>,
    outbox: Sender<Message>,
    /// Ends whatever the source or a tool is doing.
    hang_up: Cancel,
    /// A workflow's last observation, and the items that were started.
    listed: Option<Vec<Arc<Task>>>,
    started: HashMap<String, Arc<Task>>,
}

impl<'a, 's> Podium<'a, 's> {
    pub fn new(
        ladder: Ladder<'a>,
        brief: Brief,
        outbox: Sender<Message>,
        hang_up: Cancel,
        sink: Sink<'s>,
    ) -> Result<Self> {
        let (project, file) = (ladder.shop.project, &ladder.file);
        let ledger = Ledger::open_searching(project, Search::History)?;
        let (remembered, pauses) = (ledger.progress(&file.key)?, ledger.pauses(Timestamp::now())?);
        let jobs = brief.jobs.or(file.plan.jobs).unwrap_or(usual_jobs(&ladder));
        let mut recorder = Recorder::new(project, file, ledger, remembered, sink)?;
        recorder.count_cut_off_attempts(file);
        Ok(Self {
            reconciler: Reconciler::new(jobs, file.plan.budget.unwrap_or(Budget::RUN), &pauses),
            recorder,
            ladder: Arc::new(ladder),
            wanted: brief.wanted,
            interrupt: brief.interrupt,
            interrupted: false,
            trouble: None,
            jobs: brief.jobs,
            reins: HashMap::new(),
            outbox,
            hang_up,
            listed: None,
            started: HashMap::new(),
        })
    }

    pub fn jobs(&self) -> usize {
        self.jobs.or(self.ladder.file.plan.jobs).unwrap_or(usual_jobs(&self.ladder))
    }

    pub fn is_endless(&self) -> bool {
        self.wanted == Wanted::Everything
    }

    /// Looks up what is on record for each task that the reconciler does not know.
    pub fn list(&mut self, tasks: &[Arc<Task>]) -> Result<Vec<Listed>> {
        let is_new: Vec<_> = tasks.iter().map(|task| !self.reconciler.knows(task)).collect();
        let new: Vec<_> =
            tasks.iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|(task, _)| task.clone()).collect();
        let standings = survey(self.ladder.shop.project, &new, &self.ladder.target, self.recorder.recall(&new))?;
        lock(self.ladder.groundwork).learn(&standings);
        let mut standings = standings.into_iter();
        let listed = tasks.iter().zip(is_new).map(|(task, is_new)| {
            let mut progress = is_new.then(|| standings.next()).flatten().map(|it| Box::new(it.progress));
            progress.iter_mut().for_each(|progress| progress.resume(task));
            let wanted = !matches!(&self.wanted, Wanted::Versions(versions) if !versions.contains(task.version()));
            Listed { task: task.clone(), progress, wanted }
        });
        Ok(listed.collect())
    }

    /// The workflow's items, and after them those that vanished since they were started, with their ids.
    pub fn observed(&self) -> Option<(Vec<Arc<Task>>, HashSet<String>)> {
        let (mut tasks, mut gone) = (self.listed.clone()?, self.started.clone());
        tasks.iter().for_each(|task| _ = gone.remove(&task.id));
        tasks.extend(gone.values().cloned());
        Some((tasks, gone.into_keys().collect()))
    }

    /// Waits for the source's first answer, good or bad.
    pub fn first_observation(&mut self, inbox: &Receiver<Message>) -> Vec<Input> {
        self.recorder.save();
        let mut inputs = Vec::from_iter(self.renewal());
        while !self.interrupt.is_cancelled() {
            let message = inbox.recv_timeout(PULSE).ok();
            let is_answer = matches!(message, Some(Message::News(News::Health { .. })));
            inputs.extend(self.take(message.into_iter()));
            if is_answer {
                break;
            }
        }
        inputs
    }

    /// A ledger that cannot be read must not pass for a day with no spending.
    fn renewal(&self) -> Option<Input> {
        let since = Timestamp::now() - SignedDuration::from_hours(24);
        Some(Input::Renewed { spent: self.recorder.ledger.spent_since(&self.ladder.file.key, since).ok()? })
    }

    pub fn serve<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, inbox: &Receiver<Message>)
    where
        'a: 'scope,
    {
        let (mut last_order, mut last_look, mut last_renewal) = (0, Instant::now(), Instant::now());
        while !(self.reconciler.has_stopped() || self.reconciler.is_idle() && !self.is_endless()) {
            let first = inbox.recv_timeout(if self.reconciler.is_idle() { IDLE_PULSE } else { PULSE }).ok();
            // An observation is looked up against all before it, so it ends a batch.
            let (mut waiting, mut has_news) = (first.into_iter().chain(inbox.try_iter().take(1000)), false);
            let mut inputs = self.take(std::iter::from_fn(|| {
                let message = if has_news { None } else { waiting.next() }?;
                has_news = matches!(message, Message::News(_));
                Some(message)
            }));
            if self.interrupt.is_cancelled() && !std::mem::replace(&mut self.interrupted, true) {
                if !self.reins.is_empty() {
                    let message = "Sealing the work in progress. Interrupt again to leave that to the next run.";
                    self.recorder.emit(None, Kind::Notice { message: message.to_owned() });
                }
                inputs.push(Input::Ordered(Order::Stop { now: true }));
            }
            if self.is_endless() && last_renewal.elapsed() > RENEWAL {
                last_renewal = Instant::now();
                self.recorder.save();
                inputs.extend(self.renewal());
                crate::clean::trim_pools(self.ladder.shop.project);
            }
            self.step(scope, inputs);
            if last_look.elapsed() >= PULSE * 2 {
                last_look = Instant::now();
                for (number, order) in
                    self.recorder.ledger.orders(&self.ladder.file.key, last_order).unwrap_or_default()
                {
                    last_order = number;
                    self.interrupted |= order == Order::Stop { now: true };
                    let refusal = self.step(scope, vec![Input::Ordered(order)]).unwrap_or_default();
                    self.recorder.ledger.queue(Write::Answer { order: number, refusal });
                    self.recorder.save();
                }
            }
            if self.interrupted {
                self.hang_up.cancel();
            }
        }
        self.interrupted |= self.interrupt.is_cancelled();
    }

    /// Passes events on, and returns what the reconciler must hear.
    pub fn take(&mut self, messages: impl Iterator<Item = Message>) -> Vec<Input> {
        let mut inputs = Vec::new();
        for message in messages {
            match message {
                Message::Event(task, kind) => {
                    if let (Some(id), Kind::Spending { usage }) = (&task, &kind) {
                        inputs.push(Input::Spending { id: id.clone(), usage: *usage });
                    }
                    self.recorder.emit(task, kind);
                }
                Message::News(news) => inputs.extend(self.hear(news)),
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

    fn hear(&mut self, news: News) -> Option<Input> {
        match news {
            News::Observed(tasks) => {
                let listed = self.list(&tasks).inspect_err(|error| {
                    self.recorder.warn(None, error, "This change in the source is passed over");
                    self.ladder.live.iter().for_each(|live| live.feed.tell_again());
                });
                let listed = listed.ok()?;
                if self.wanted == Wanted::FirstSeen {
                    self.wanted = Wanted::Versions(tasks.iter().map(|task| task.version().to_owned()).collect());
                }
                for id in self.recorder.list_items(self.listed.as_deref(), &tasks) {
                    lock(self.ladder.groundwork).forget(&id);
                }
                self.listed = Some(tasks);
                Some(Input::Observed(listed))
            }
            News::Reloaded(file, wiring) => {
                self.recorder.follow(&file);
                self.recorder.ledger.queue(Write::plan(&file, &self.ladder.target));
                self.recorder.emit(None, Kind::Notice { message: format!("Reloaded {}.", file.name) });
                self.ladder = Arc::new(self.ladder.reloaded(file, wiring));
                Some(Input::Limited { jobs: self.jobs(), budget: self.ladder.file.plan.budget.unwrap_or(Budget::RUN) })
            }
            News::Health { items, trouble } => {
                self.trouble.clone_from(&trouble);
                self.recorder
                    .ledger
                    .queue(Write::Trouble { plan: self.ladder.file.key.clone(), trouble: trouble.clone() });
                self.recorder.emit(None, Kind::Observed { items, trouble });
                None
            }
        }
    }

    /// Returns why an order among `inputs` was refused, if it was.
    pub fn step<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, inputs: Vec<Input>) -> Option<String>
    where
        'a: 'scope,
    {
        let (mut jobs, mut refusal) = (Vec::new(), None);
        for action in self.reconciler.step(inputs, Timestamp::now()) {
            match action {
                Action::Start(job) => {
                    self.reins.insert(job.task.id.clone(), Reins::default());
                    jobs.push(job);
                }
                Action::Drain { id } => self.reins.get(&id).into_iter().for_each(|reins| reins.drain.cancel()),
                Action::Abort { id } => self.reins.get(&id).into_iter().for_each(|reins| reins.abort.cancel()),
                Action::Record { task, progress } => self.recorder.record(&task, *progress, self.ladder.trees),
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
        let (ladder, outbox, id) = (self.ladder.clone(), self.outbox.clone(), job.task.id.clone());
        let reins = self.reins.entry(id.clone()).or_default().clone();
        self.started.insert(id.clone(), job.task.clone());
        let broke = |why: String| Outcome::from(Verdict::Failed(Error::System(why).into()));
        let spawned = std::thread::Builder::new().spawn_scoped(scope, move || {
            let (id, began) = (|| job.task.id.clone(), Timestamp::now());
            let event = |kind| _ = outbox.send(Message::Event(Some(id()), kind));
            let conversing =
                |conversation| _ = outbox.send(Message::Input(Input::Conversing { id: id(), conversation }));
            let claiming =
                |claim| _ = outbox.send(Message::Input(Input::Claiming { id: id(), claim: Box::new(claim) }));
            let voice = Voice { event: &event, conversing: &conversing, claiming: &claiming };
            let outcome = catch_unwind(AssertUnwindSafe(|| ladder.climb(&job, &reins, &voice)))
                .unwrap_or_else(|_| broke("met a bug of its own; please report the message above".to_owned()));
            event(Kind::Attempt { attempt: Attempt::new(&job, &outcome, began, Timestamp::now()).into() });
            _ = outbox.send(Message::Input(Input::Finished { id: id(), outcome: outcome.into() }));
        });
        if let Err(error) = spawned {
            let outcome = broke(format!("cannot start a thread: {error}")).into();
            _ = self.outbox.send(Message::Input(Input::Finished { id, outcome }));
        }
    }
}
