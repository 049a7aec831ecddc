//! What a conductor does only for a workflow: it takes in the source's news, and renews the day's budget.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use espalier_core::event::Kind;
use espalier_core::reconciler::Input;
use espalier_core::task::Task;
use espalier_core::usage::Budget;
use jiff::{SignedDuration, Timestamp};

use super::podium::{PULSE, Podium};
use super::{Message, Wanted};
use crate::ledger::Write;
use crate::live::News;
use crate::lock;

/// How often a watch tries again what may have been mended: a login, a full disk, the day's budget.
const RENEWAL: Duration = Duration::from_mins(15);

pub struct Watching {
    /// What is wrong with the source or the file.
    pub trouble: Option<String>,
    /// The last observation.
    listed: Option<Vec<Arc<Task>>>,
    started: HashMap<String, Arc<Task>>,
    renewed: Instant,
}

impl Watching {
    pub fn new() -> Self {
        Self { trouble: None, listed: None, started: HashMap::new(), renewed: Instant::now() }
    }

    pub fn note_start(&mut self, task: &Arc<Task>) {
        self.started.insert(task.id.clone(), task.clone());
    }

    /// The workflow's items, and after them those that vanished since they were started, with their ids.
    pub fn items(&self) -> Option<(Vec<Arc<Task>>, HashSet<String>)> {
        let (mut tasks, mut gone) = (self.listed.clone()?, self.started.clone());
        for task in &tasks {
            gone.remove(&task.id);
        }
        tasks.extend(gone.values().cloned());
        Some((tasks, gone.into_keys().collect()))
    }
}

impl Podium<'_, '_> {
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

    pub fn renew_if_due(&mut self) -> Option<Input> {
        if !self.is_endless() || self.watching.renewed.elapsed() < RENEWAL {
            return None;
        }
        self.watching.renewed = Instant::now();
        crate::trim::trim(self.ladder.shop.project);
        self.renewal()
    }

    pub fn hear(&mut self, news: News) -> Option<Input> {
        match news {
            News::Observed(tasks) => {
                let listed = match self.list(&tasks) {
                    Ok(listed) => listed,
                    Err(error) => {
                        self.recorder.warn(None, &error, "This change in the source is passed over");
                        self.ladder.live.as_ref()?.feed.tell_again();
                        return None;
                    }
                };
                if self.wanted == Wanted::FirstSeen {
                    self.wanted = Wanted::Versions(tasks.iter().map(|task| task.version().to_owned()).collect());
                }
                for id in self.recorder.list_items(self.watching.listed.as_deref(), &tasks) {
                    lock(self.ladder.groundwork).forget(&id);
                }
                self.watching.listed = Some(tasks);
                Some(Input::Observed(listed))
            }
            News::Reloaded(file, wiring) => {
                self.recorder.follow(&file);
                self.recorder.ledger.queue(file.record(&self.ladder.target));
                self.recorder.emit(None, Kind::Notice { message: format!("Reloaded {}.", file.name) });
                self.ladder = Arc::new(self.ladder.reloaded(file, wiring));
                Some(Input::Limited { jobs: self.jobs(), budget: self.ladder.file.plan.budget.unwrap_or(Budget::RUN) })
            }
            News::Health { items, trouble } => {
                self.watching.trouble.clone_from(&trouble);
                self.recorder
                    .ledger
                    .queue(Write::Trouble { plan: self.ladder.file.key.clone(), trouble: trouble.clone() });
                self.recorder.emit(None, Kind::Observed { items, trouble });
                None
            }
        }
    }
}
