//! The loop around the reconciler: it carries out actions, and feeds back what came of them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use espalier_core::event::Kind;
use espalier_core::reconciler::{Action, Input, Listed, Order, Reconciler};
use espalier_core::task::Task;
use espalier_core::usage::Budget;
use espalier_process::Cancel;
use jiff::Timestamp;

use super::crew::Crew;
use super::watching::Watching;
use super::{Brief, Message, Wanted};
use crate::ladder::Ladder;
use crate::ledger::{Ledger, Search, Write};
use crate::recorder::Recorder;
use crate::survey::survey;
use crate::{Result, Sink, lock};

pub const USUAL_JOBS: usize = 4;
/// How soon an interruption, an order or the end of a pause is noticed, with work in hand and without.
pub const PULSE: Duration = Duration::from_millis(50);
const IDLE_PULSE: Duration = Duration::from_millis(250);
const LARGEST_BATCH: usize = 1000;

/// Agents mostly wait for their model, so this does not follow the number of cores.
fn usual_jobs(ladder: &Ladder) -> usize {
    if ladder.dispatcher.is_some() { 32 } else { USUAL_JOBS }
}

pub(super) struct Podium<'a, 's> {
    pub ladder: Arc<Ladder<'a>>,
    pub recorder: Recorder<'s>,
    pub wanted: Wanted,
    pub interrupt: Cancel,
    pub interrupted: bool,
    pub watching: Watching,
    reconciler: Reconciler,
    jobs: Option<usize>,
    crew: Crew,
    /// Ends whatever the source or a tool is doing.
    hang_up: Cancel,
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
            watching: Watching::new(),
            jobs: brief.jobs,
            crew: Crew::new(outbox),
            hang_up,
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
        let new: Vec<_> = tasks.iter().filter(|task| !self.reconciler.knows(task)).cloned().collect();
        let standings = survey(self.ladder.shop.project, &new, &self.ladder.target, self.recorder.recall(&new))?;
        lock(self.ladder.groundwork).learn(&standings);
        let mut standings = standings.into_iter().peekable();
        let mut listed = Vec::with_capacity(tasks.len());
        for task in tasks {
            let mut progress = standings.next_if(|it| Arc::ptr_eq(&it.task, task)).map(|it| Box::new(it.progress));
            if let Some(progress) = &mut progress {
                progress.resume(task);
            }
            let wanted = !matches!(&self.wanted, Wanted::Versions(versions) if !versions.contains(task.version()));
            listed.push(Listed { task: task.clone(), progress, wanted });
        }
        Ok(listed)
    }

    /// Goes on until the reconciler has stopped, or has nothing left to do.
    pub fn serve<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, inbox: &Receiver<Message>)
    where
        'a: 'scope,
    {
        let (mut last_order, mut last_look) = (0, Instant::now());
        while !(self.reconciler.has_stopped() || self.reconciler.is_idle() && !self.is_endless()) {
            let batch = next_batch(inbox, if self.reconciler.is_idle() { IDLE_PULSE } else { PULSE });
            let mut inputs = self.take(batch.into_iter());
            inputs.extend(self.heed_an_interruption());
            inputs.extend(self.renew_if_due());
            self.step(scope, inputs);
            if last_look.elapsed() >= PULSE * 2 {
                last_look = Instant::now();
                let orders = self.recorder.ledger.orders(&self.ladder.file.key, last_order).unwrap_or_default();
                for (number, order) in orders {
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

    fn heed_an_interruption(&mut self) -> Option<Input> {
        if self.interrupted || !self.interrupt.is_cancelled() {
            return None;
        }
        self.interrupted = true;
        if !self.crew.is_idle() {
            let message = "Sealing the work in progress. Interrupt again to leave that to the next run.";
            self.recorder.emit(None, Kind::Notice { message: message.to_owned() });
        }
        Some(Input::Ordered(Order::Stop { now: true }))
    }

    /// Passes events on, and returns what the reconciler must hear.
    pub fn take(&mut self, messages: impl Iterator<Item = Message>) -> Vec<Input> {
        let mut inputs = Vec::new();
        for message in messages {
            match message {
                Message::Event(task, kind) => self.recorder.emit(task, kind),
                Message::News(news) => inputs.extend(self.hear(news)),
                Message::Notified { id, mark } => {
                    self.recorder.ledger.queue(Write::Notified { plan: self.ladder.file.key.clone(), id, mark })
                }
                Message::Input(input) => {
                    if let Input::Finished { id, .. } = &input {
                        self.crew.dismiss(id);
                    }
                    inputs.push(input);
                }
            }
        }
        inputs
    }

    /// Returns why an order among `inputs` was refused, if it was.
    pub fn step<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, inputs: Vec<Input>) -> Option<String>
    where
        'a: 'scope,
    {
        let (mut jobs, mut refusal) = (Vec::new(), None);
        for action in self.reconciler.step(inputs, Timestamp::now()) {
            match action {
                Action::Start(job) => jobs.push(job),
                Action::Drain { id } => self.crew.reins(&id).drain.cancel(),
                Action::Abort { id } => self.crew.reins(&id).abort.cancel(),
                Action::Record { task, progress } => self.recorder.record(&task, *progress, self.ladder.trees),
                Action::Withdraw { task } => {
                    let proof = lock(self.ladder.groundwork).withdraw(&task);
                    if let Some(Err(error)) = proof.map(|proof| self.recorder.withdraw(&proof, self.ladder.trees)) {
                        self.recorder.warn(Some(&task.id), &error, "Its old receipt stays until there is a new one");
                    }
                }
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
        for job in jobs {
            self.watching.note_start(&job.task);
            self.crew.start(scope, self.ladder.clone(), *job);
        }
        refusal
    }
}

/// The messages that are waiting, once there is one. An observation is looked up against all before it, so it ends a batch.
fn next_batch(inbox: &Receiver<Message>, patience: Duration) -> Vec<Message> {
    let mut batch = Vec::from_iter(inbox.recv_timeout(patience).ok());
    while batch.len() < LARGEST_BATCH
        && !matches!(batch.last(), Some(Message::News(_)))
        && let Ok(message) = inbox.try_recv()
    {
        batch.push(message);
    }
    batch
}
