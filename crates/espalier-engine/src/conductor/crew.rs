//! The attempts under way, each on a thread of its own.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::Scope;

use espalier_core::event::{Attempt, Kind};
use espalier_core::outcome::{Outcome, Verdict};
use espalier_core::reconciler::{Input, Job};
use jiff::Timestamp;

use super::Message;
use crate::Error;
use crate::ladder::{Ladder, Voice};
use crate::stop::Reins;

pub struct Crew {
    reins: HashMap<String, Reins>,
    outbox: Sender<Message>,
}

impl Crew {
    pub(super) fn new(outbox: Sender<Message>) -> Self {
        Self { reins: HashMap::new(), outbox }
    }

    pub fn is_idle(&self) -> bool {
        self.reins.is_empty()
    }

    /// They can be pulled before the attempt starts, and last until it is dismissed.
    pub fn reins(&mut self, id: &str) -> &Reins {
        self.reins.entry(id.to_owned()).or_default()
    }

    pub fn dismiss(&mut self, id: &str) {
        self.reins.remove(id);
    }

    pub fn start<'scope, 'a: 'scope>(&mut self, scope: &'scope Scope<'scope, '_>, ladder: Arc<Ladder<'a>>, job: Job) {
        let id = job.task.id.clone();
        let (reins, outbox) = (self.reins(&id).clone(), self.outbox.clone());
        let climbing = move || climb(&ladder, &job, &reins, &outbox);
        if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, climbing) {
            let outcome = broke(format!("cannot start a thread: {error}")).into();
            _ = self.outbox.send(Message::Input(Input::Finished { id, outcome }));
        }
    }
}

fn climb(ladder: &Ladder, job: &Job, reins: &Reins, outbox: &Sender<Message>) {
    let (id, began) = (|| job.task.id.clone(), Timestamp::now());
    let tell = |input| _ = outbox.send(Message::Input(input));
    let event = |kind| {
        if let Kind::Spending { usage } = kind {
            tell(Input::Spending { id: id(), usage });
        }
        _ = outbox.send(Message::Event(Some(id()), kind));
    };
    let voice = Voice {
        event: &event,
        conversing: &|conversation| tell(Input::Conversing { id: id(), conversation }),
        claiming: &|claim| tell(Input::Claiming { id: id(), claim: Box::new(claim) }),
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| ladder.climb(job, reins, &voice)))
        .unwrap_or_else(|_| broke("met a bug of its own; please report the message above".to_owned()));
    event(Kind::Attempt { attempt: Attempt::new(job, &outcome, began, Timestamp::now()).into() });
    tell(Input::Finished { id: id(), outcome: outcome.into() });
}

fn broke(why: String) -> Outcome {
    Verdict::Failed(Error::System(why).into()).into()
}
