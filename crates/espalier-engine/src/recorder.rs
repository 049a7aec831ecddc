//! Makes each change known, in a fixed order: the branch, then the ledger and the listener, then `notify`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use espalier_core::event::{Attempt, Event, Kind};
use espalier_core::outcome::Delivery;
use espalier_core::progress::{Entry, Progress, State};
use espalier_core::task::Task;
use espalier_core::version::digest;
use espalier_core::workflow::Publish;
use espalier_git::Repo;
use jiff::Timestamp;

use crate::archive::{Branches, Proof, Receipts, Trees};
use crate::ledger::{Ledger, Write};
use crate::{Error, PlanFile, Project, Result, Sink};

/// How long to leave a ledger alone that would not take a write.
const RESPITE: Duration = Duration::from_secs(2);

pub struct Recorder<'a> {
    pub ledger: Ledger,
    repo: Repo,
    branches: Branches,
    key: String,
    name: String,
    sink: Sink<'a>,
    progress: HashMap<String, Progress>,
    /// For each task, the mark of the last entry that went to `notify`.
    notified: HashMap<String, String>,
    notify: Option<String>,
    has_sinks: bool,
    notifier: Option<Sender<(Option<String>, Entry)>>,
    to_notify: Vec<Entry>,
    last_refusal: Option<Instant>,
}

impl<'a> Recorder<'a> {
    /// `progress` is what the ledger holds now.
    pub fn new(
        project: &Project,
        file: &PlanFile,
        mut ledger: Ledger,
        progress: HashMap<String, Progress>,
        sink: Sink<'a>,
    ) -> Result<Self> {
        let (warning, notified) = (ledger.warning.take(), ledger.notified(&file.key)?);
        let (key, name, branches) = (file.key.clone(), file.name.clone(), Branches::open(project, &file.key)?);
        let mut recorder = Self {
            ledger,
            repo: project.repo.clone(),
            branches,
            key,
            name,
            sink,
            progress,
            notified,
            notify: file.plan.notify.clone(),
            has_sinks: !project.sinks.is_empty(),
            notifier: None,
            to_notify: Vec::new(),
            last_refusal: None,
        };
        warning.into_iter().for_each(|message| recorder.emit(None, Kind::Warning { message }));
        Ok(recorder)
    }

    /// Charges what a killed conductor's attempts had spent to their tasks, and to the day. Only the
    /// holder of the plan's lock can tell that they are no longer under way.
    pub fn count_cut_off_attempts(&mut self, file: &PlanFile) {
        for (id, progress) in &mut self.progress {
            let Some(outlay) = progress.outlay.take() else { continue };
            progress.usage += outlay.usage;
            let task = file.plan.tasks.iter().find(|task| task.id == *id).map(Arc::as_ref);
            let task = task.or(file.plan.workflow.as_ref().map(|workflow| &workflow.task));
            let attempt = Box::new(Attempt::cut_off(progress, outlay, task));
            let (plan, progress) = (&self.key, Box::new(progress.clone()));
            self.ledger.queue(Write::Progress { plan: plan.clone(), id: id.clone(), progress });
            self.ledger.queue(Write::Attempt { plan: plan.clone(), id: id.clone(), attempt: attempt.clone() });
            let event = Event {
                time: outlay.to,
                plan: self.name.clone(),
                task: Some(id.clone()),
                kind: Kind::Attempt { attempt },
            };
            self.ledger.queue(Write::Event { plan: plan.clone(), event });
        }
    }

    pub fn notify_through(&mut self, notifier: Option<Sender<(Option<String>, Entry)>>) {
        self.notifier = notifier;
    }

    /// Takes up an edited workflow.
    pub fn follow(&mut self, file: &PlanFile) {
        self.notify.clone_from(&file.plan.notify);
    }

    pub fn recall(&self, tasks: &[Arc<Task>]) -> HashMap<String, Progress> {
        tasks.iter().filter_map(|task| Some((task.id.clone(), self.progress.get(&task.id)?.clone()))).collect()
    }

    /// Stores how a workflow's items differ from `before`, or else from those that the ledger has.
    /// Returns the ids that have gone.
    pub fn list_items(&mut self, before: Option<&[Arc<Task>]>, now: &[Arc<Task>]) -> Vec<String> {
        let stored = if before.is_none() { self.ledger.items(&self.key).unwrap_or_default() } else { Vec::new() };
        let stored = stored.iter().filter(|(_, is_gone)| !is_gone).map(|(item, _)| item);
        let known = before.unwrap_or_default().iter().filter_map(|task| task.item()).chain(stored);
        let mut known: HashMap<_, _> = known.map(|item| (&item.id, item)).collect();
        for task in now.iter().filter(|task| known.remove(&task.id) != task.item()) {
            self.ledger.queue(Write::Item { plan: self.key.clone(), task: task.clone() });
        }
        for id in known.keys() {
            let is_memorable = self.progress.contains_key(*id);
            self.ledger.queue(Write::Gone { plan: self.key.clone(), id: id.to_string(), is_memorable });
        }
        known.into_keys().cloned().collect()
    }

    pub fn emit(&mut self, task: Option<String>, kind: Kind) {
        let event = Event { time: Timestamp::now(), plan: self.name.clone(), task, kind };
        (self.sink)(&event);
        if let (Kind::Attempt { attempt }, Some(task)) = (&event.kind, &event.task) {
            self.ledger.queue(Write::Attempt { plan: self.key.clone(), id: task.clone(), attempt: attempt.clone() });
        }
        if !matches!(event.kind, Kind::Activity { .. } | Kind::Spending { .. }) {
            self.ledger.queue(Write::Event { plan: self.key.clone(), event });
        }
    }

    pub fn record(&mut self, task: &Task, progress: Progress, trees: &Trees) {
        let id = &*task.id;
        if progress.is_untouched() && !self.progress.contains_key(id) {
            return;
        }
        let has_branch = task.publish() != Publish::None && progress.delivery != Delivery::Nowhere;
        if has_branch && let Err(error) = self.branches.align(id, &progress, &trees.commits(id)) {
            self.warn(Some(id), &error, "The work is safe, and the next run makes its branch");
        }
        let before = self.progress.get(id);
        let entry = Entry::new(&self.name, task, &progress, self.branches.of(id, &progress));
        // Joining the queue is no news, unless it is because something failed.
        let was = before.map_or((State::Waiting, 0), |it| (it.state, it.attempts));
        let is_new_version = before.is_some_and(|it| it.identity.version != progress.identity.version);
        let was = if is_new_version && was.0.is_settled() { (State::Waiting, 0) } else { was };
        let is_news =
            was != (progress.state, progress.attempts) && (progress.state != State::Ready || was.0 != State::Waiting);
        if before != Some(&progress) {
            self.ledger.queue(Write::Progress {
                plan: self.key.clone(),
                id: id.to_owned(),
                progress: Box::new(progress.clone()),
            });
        }
        if self.notifier.is_some()
            && (self.notify.is_some() || self.has_sinks)
            && progress.state.is_settled()
            && self.notified.insert(id.to_owned(), mark(&entry)) != Some(mark(&entry))
        {
            self.to_notify.push(entry.clone());
        }
        self.progress.insert(id.to_owned(), progress);
        if is_news {
            self.emit(Some(id.to_owned()), Kind::State { entry: Box::new(entry) });
        }
    }

    /// Takes back a receipt and its branch. The work is kept, to go on from.
    pub fn withdraw(&mut self, proof: &Proof, trees: &Trees) -> Result<()> {
        let id = &proof.task().id;
        trees.hold(id, proof.commit)?;
        Receipts::withdraw(&self.repo, proof)?;
        for name in self.branches.movable(id, &[proof.commit]) {
            self.branches.delete(&name)?;
        }
        Ok(())
    }

    /// Writes what is queued. A ledger that is locked or full holds up no work, as git has the results.
    pub fn save(&mut self) {
        if self.last_refusal.is_none_or(|refused| refused.elapsed() > RESPITE) {
            self.last_refusal = self.ledger.try_flush().is_err().then(Instant::now);
        }
        for entry in self.to_notify.drain(..) {
            if let Some(notifier) = &self.notifier {
                _ = notifier.send((self.notify.clone(), entry));
            }
        }
    }

    pub fn finish(&mut self) {
        if let Err(error) = self.ledger.flush() {
            self.warn(None, &error, "Results are safe in git, but this run's history is lost");
        }
    }

    pub fn into_progress(self) -> HashMap<String, Progress> {
        self.progress
    }

    pub fn warn(&mut self, task: Option<&str>, error: &Error, comfort: &str) {
        self.emit(
            task.map(str::to_owned),
            Kind::Warning { message: format!("Espalier {error}. {comfort}. Next: {}.", error.next_step()) },
        );
    }
}

/// The same for two entries if the second is no news. Landing is no news of a verified task.
pub fn mark(entry: &Entry) -> String {
    digest(&(
        &entry.version,
        (!entry.state.is_proven()).then_some((entry.state, entry.reason)),
        entry.attempts,
        &entry.commit,
    ))
}
