//! Asks a workflow's source what exists: on a timer, and afresh before each write and publish.
//! Every answer goes to the conductor, so that it never knows less than an attempt does.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use espalier_core::task::Task;
use espalier_core::workflow::{Assigner, Publish};
use espalier_process::Cancel;
use jiff::Timestamp;

use super::Wiring;
use crate::project::short;
use crate::{Error, PlanFile, Project, Result, Trouble, lock};

const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// How soon an edit of the workflow is noticed between polls.
const GLANCE: Duration = Duration::from_secs(1);

pub enum News {
    Observed(Vec<Arc<Task>>),
    Reloaded(Arc<PlanFile>, Arc<Wiring>),
    /// What is now wrong with the source or the file, if anything.
    Health {
        items: usize,
        trouble: Option<String>,
    },
}

/// What has become of the item that a task stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Currency {
    Current,
    Changed,
    Gone,
}

pub struct Feed<'a> {
    project: &'a Project,
    /// The branch that work builds on, as the forge would name it.
    branch: String,
    tell: Box<dyn Fn(News) + Send + Sync + 'a>,
    cancel: Cancel,
    /// Whether the conductor has the last observation.
    has_told: AtomicBool,
    state: Mutex<State>,
}

struct State {
    file: Arc<PlanFile>,
    wiring: Arc<Wiring>,
    assigner: Assigner,
    /// The files as they were last read, whether or not they were valid.
    texts: [Vec<u8>; 2],
    flaw: Option<String>,
    /// When the last observation began, and how it went.
    last: Option<(Instant, Result<(), Trouble>)>,
    failures: u32,
    health: Option<(usize, Option<String>)>,
}

impl<'a> Feed<'a> {
    pub fn new(
        project: &'a Project,
        file: &Arc<PlanFile>,
        target: &str,
        cancel: &Cancel,
        tell: impl Fn(News) + Send + Sync + 'a,
    ) -> Result<Self> {
        let wiring = Arc::new(Wiring::new(project, file, cancel)?);
        let state = State {
            assigner: Assigner::new(&file.key, &wiring.workflow),
            texts: file.texts(project),
            file: file.clone(),
            wiring,
            flaw: None,
            last: None,
            failures: 0,
            health: None,
        };
        let branch = short(target).to_owned();
        Ok(Self {
            project,
            branch,
            tell: Box::new(tell),
            cancel: cancel.clone(),
            has_told: false.into(),
            state: Mutex::new(state),
        })
    }

    pub fn wiring(&self) -> Arc<Wiring> {
        lock(&self.state).wiring.clone()
    }

    /// Makes the next observation news, even if nothing has changed.
    pub fn tell_again(&self) {
        self.has_told.store(false, Ordering::Relaxed);
    }

    /// Polls until `stop` is dropped.
    pub fn poll(&self, stop: &Receiver<()>) {
        loop {
            let wait = lock(&self.state).wait();
            if wait.is_zero() || self.reload(&mut lock(&self.state)) {
                _ = self.refresh(|_| ());
            }
            if stop.recv_timeout(wait.min(GLANCE)) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    pub fn currency(&self, task: &Task) -> Result<Currency, Trouble> {
        self.refresh(|assigner| match assigner.task(&task.id) {
            Some(now) if now.version() == task.version() => Currency::Current,
            Some(_) => Currency::Changed,
            None => Currency::Gone,
        })
    }

    /// How long to leave the source alone after a failure.
    pub fn respite(&self) -> Duration {
        lock(&self.state).wait()
    }

    /// Reads an observation that began after this call did. Callers that wait together share one.
    pub fn refresh<T>(&self, read: impl FnOnce(&Assigner) -> T) -> Result<T, Trouble> {
        let asked = Instant::now();
        let mut state = lock(&self.state);
        let is_limited = |trouble: &Trouble| trouble.until.is_some_and(|until| until > Timestamp::now());
        let result = match &state.last {
            Some((began, result)) if *began > asked || result.as_ref().is_err_and(is_limited) => result.clone(),
            _ => {
                self.reload(&mut state);
                let began = Instant::now();
                let result = self.observe(&mut state);
                state.failures = if result.is_ok() { 0 } else { state.failures + 1 };
                state.last = Some((began, result.clone()));
                self.report(&mut state);
                result
            }
        };
        result.map(|()| read(&state.assigner))
    }

    fn observe(&self, state: &mut State) -> Result<(), Trouble> {
        let items = state.wiring.observe(self.project)?;
        if state.assigner.observe(items) {
            self.tell_again();
        }
        if self.has_told.load(Ordering::Relaxed) {
            return Ok(());
        }
        // A pull request that was merged shows first as a change in the source.
        if let (Publish::Pr, Ok(hub)) = (state.wiring.workflow.publish, &state.wiring.hub) {
            hub.remote.fetch_branch(self.project, &self.branch)?;
        }
        self.has_told.store(true, Ordering::Relaxed);
        (self.tell)(News::Observed(state.assigner.tasks().to_vec()));
        Ok(())
    }

    /// Takes up an edited workflow, if it is valid. Returns whether it did.
    fn reload(&self, state: &mut State) -> bool {
        let texts = state.file.texts(self.project);
        if texts == state.texts {
            return false;
        }
        // An editor may be halfway through saving.
        std::thread::sleep(Duration::from_millis(30));
        if texts != state.file.texts(self.project) {
            return false;
        }
        state.texts = texts;
        let was_pr = state.wiring.workflow.publish == Publish::Pr;
        let loaded = state.file.load_again(self.project).and_then(|file| {
            let wiring = Wiring::new(self.project, &file, &self.cancel)?;
            if was_pr != (wiring.workflow.publish == Publish::Pr) {
                return Err(Error::usage("a change to or from `publish: pr` takes a restart", "restart the watch"));
            }
            Ok((Arc::new(file), Arc::new(wiring)))
        });
        state.flaw = loaded.as_ref().err().map(|why| format!("The edit of the workflow is not in use: {why}"));
        if let Ok((file, wiring)) = loaded {
            state.assigner = Assigner::new(&file.key, &wiring.workflow);
            (state.file, state.wiring) = (file.clone(), wiring.clone());
            self.tell_again();
            (self.tell)(News::Reloaded(file, wiring));
        }
        self.report(state);
        state.flaw.is_none()
    }

    fn report(&self, state: &mut State) {
        let failure = state.last.as_ref().and_then(|(_, result)| result.as_ref().err());
        let failure = failure.map(|trouble| format!("The source cannot be read, so its last answer stands: {trouble}"));
        let trouble = state.flaw.iter().cloned().chain(failure).reduce(|flaw, failure| format!("{flaw}\n{failure}"));
        let known = state.health.as_ref().map_or(0, |(items, _)| *items);
        let items = if self.has_told.load(Ordering::Relaxed) { state.assigner.tasks().len() } else { known };
        let health = Some((items, trouble.clone()));
        if state.health != health && !self.cancel.is_cancelled() {
            state.health = health;
            (self.tell)(News::Health { items, trouble });
        }
    }
}

impl State {
    /// Until the next poll is due.
    fn wait(&self) -> Duration {
        let Some((began, result)) = &self.last else { return Duration::ZERO };
        let poll = self.wiring.workflow.poll;
        let pause = poll.saturating_mul(1 << self.failures.saturating_sub(1).min(20)).min(poll.max(LONGEST_BACKOFF));
        let asked = result.as_ref().err().and_then(|trouble| trouble.until);
        let asked = asked.and_then(|until| until.duration_since(Timestamp::now()).try_into().ok());
        pause.saturating_sub(began.elapsed()).max(asked.unwrap_or_default())
    }
}
