//! Makes each change known, in a fixed order: the branch, then the ledger and the listener, then `notify`.

use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use espalier_core::event::{Event, Kind};
use espalier_core::progress::{Entry, Progress, State};
use jiff::Timestamp;

use super::notify;
use crate::archive::{Branches, Trees};
use crate::ledger::{Ledger, Write};
use crate::{Error, PlanFile, Project, Result, Sink};

/// How long to leave a ledger alone that would not take a write.
const RESPITE: Duration = Duration::from_secs(2);

pub struct Recorder<'a> {
    pub ledger: Ledger,
    pub branches: Branches,
    key: String,
    name: String,
    sink: Sink<'a>,
    progress: HashMap<String, Progress>,
    /// For each task, the mark of the last entry that went to `notify`.
    notified: HashMap<String, String>,
    notifier: Option<Sender<Entry>>,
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
        let (key, name, branches) = (file.key.clone(), file.name.clone(), Branches::open(&project.repo, &file.key)?);
        let mut recorder = Self {
            ledger,
            branches,
            key,
            name,
            sink,
            progress,
            notified,
            notifier: None,
            to_notify: Vec::new(),
            last_refusal: None,
        };
        warning.into_iter().for_each(|message| recorder.emit(None, Kind::Warning { message }));
        Ok(recorder)
    }

    pub fn notify_through(&mut self, notifier: Option<Sender<Entry>>) {
        self.notifier = notifier;
    }

    pub fn emit(&mut self, task: Option<String>, kind: Kind) {
        let event = Event { time: Timestamp::now(), plan: self.name.clone(), task, kind };
        (self.sink)(&event);
        if !matches!(event.kind, Kind::Activity { .. }) {
            self.ledger.queue(Write::Event(event));
        }
    }

    pub fn record(&mut self, id: &str, progress: Progress, trees: &Trees) {
        if let Err(error) = self.branches.align(id, &progress, &trees.commits(id)) {
            self.warn(Some(id), &error, "The work is safe, and the next run makes its branch");
        }
        let before = self.progress.get(id);
        let entry = Entry::new(&self.name, id, &progress, self.branches.of(id, &progress));
        // Joining the queue is no news, unless it is because something failed.
        let was = before.map_or((State::Waiting, 0), |it| (it.state, it.attempts));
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
            && progress.state.is_settled()
            && self.notified.insert(id.to_owned(), notify::mark(&entry)) != Some(notify::mark(&entry))
        {
            self.to_notify.push(entry.clone());
        }
        self.progress.insert(id.to_owned(), progress);
        if is_news {
            self.emit(Some(id.to_owned()), Kind::State { entry: Box::new(entry) });
        }
    }

    /// Writes what is queued. A ledger that is locked or full holds up no work, as git has the results.
    pub fn save(&mut self) {
        if self.last_refusal.is_none_or(|refused| refused.elapsed() > RESPITE) {
            self.last_refusal = self.ledger.try_flush().is_err().then(Instant::now);
        }
        for entry in self.to_notify.drain(..) {
            self.notifier.iter().for_each(|notifier| _ = notifier.send(entry.clone()));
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

    fn warn(&mut self, task: Option<&str>, error: &Error, comfort: &str) {
        self.emit(
            task.map(str::to_owned),
            Kind::Warning { message: format!("Espalier {error}. {comfort}. Next: {}.", error.next_step()) },
        );
    }
}
