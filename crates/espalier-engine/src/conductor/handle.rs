//! A conductor on a thread of its own.

use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;

use espalier_core::event::Event;
use espalier_process::Cancel;

use crate::{Error, Report, Result, Sink};

/// A run or a watch that is under way. Dropping it cancels it, and waits for its work to be sealed.
#[must_use = "dropping a run cancels it"]
pub struct Run {
    events: Receiver<Event>,
    cancel: Cancel,
    thread: Option<std::io::Result<JoinHandle<Result<Report>>>>,
}

impl Run {
    pub(super) fn start(cancel: Cancel, conduct: impl FnOnce(Sink) -> Result<Report> + Send + 'static) -> Self {
        let (sender, events) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(move || conduct(&mut |event| _ = sender.send(event.clone())));
        Self { events, cancel, thread: Some(thread) }
    }

    /// Every event, in order, until the run ends. Events that are not read wait in memory.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.events.iter()
    }

    /// Cancelling this, from any thread, seals the work in progress and ends the run.
    pub fn cancel_handle(&self) -> Cancel {
        self.cancel.clone()
    }

    /// Waits for the end. A task that failed is in the report, and is no error.
    pub fn wait(mut self) -> Result<Report> {
        self.events().for_each(drop);
        match self.thread.take().transpose() {
            Ok(Some(thread)) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            failed => Err(Error::System(format!("cannot start a thread: {:?}", failed.err()))),
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(Ok(thread)) = self.thread.take() {
            self.cancel.cancel();
            _ = thread.join();
        }
    }
}
