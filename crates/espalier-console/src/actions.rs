//! An operator's actions. A retry takes as long as its task, so each runs on a thread of its own, outlives the
//! request that asked for it, and leaves its outcome for the page to find.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;

use espalier_core::progress::{Entry, State};
use espalier_core::reconciler::Order;
use espalier_core::text::{count, headline};
use espalier_engine::{Cancel, Error, LandOptions, Report, Result, history};
use serde::{Deserialize, Serialize};

use crate::OpenProject;

const MOST_AT_ONCE: usize = 64;
const MOST_REMEMBERED: usize = 20;

#[derive(Clone, Deserialize, Serialize)]
pub struct Request {
    plan: String,
    #[serde(flatten)]
    action: Action,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Retry {
        task: String,
        #[serde(default, skip_serializing)]
        note: Option<String>,
        #[serde(default, skip_serializing)]
        allow: Vec<String>,
        #[serde(default, skip_serializing)]
        from: Option<String>,
    },
    Skip {
        task: String,
    },
    Cancel {
        task: String,
    },
    Stop {
        #[serde(default)]
        now: bool,
    },
    /// One task with its needs, or else all that are verified.
    Land {
        task: Option<String>,
    },
}

#[derive(Clone, Serialize)]
struct Outcome {
    is_good: bool,
    message: String,
    next: Option<String>,
}

#[derive(Serialize)]
pub struct Status {
    number: u64,
    #[serde(flatten)]
    request: Request,
    /// `None` while it goes on.
    outcome: Option<Outcome>,
}

struct Begun {
    number: u64,
    request: Request,
    outcome: Arc<OnceLock<Outcome>>,
    thread: JoinHandle<()>,
}

pub struct Actions {
    open: OpenProject,
    interrupt: Cancel,
    begun: Mutex<Vec<Begun>>,
}

impl Actions {
    pub fn new(open: OpenProject) -> Self {
        Self { open, interrupt: Cancel::default(), begun: Mutex::default() }
    }

    fn begun(&self) -> MutexGuard<'_, Vec<Begun>> {
        self.begun.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, request: Request) -> Result<u64> {
        let mut begun = self.begun();
        let number = begun.last().map_or(1, |last| last.number + 1);
        begun.retain(|it| it.outcome.get().is_none() || it.number + MOST_REMEMBERED as u64 > number);
        if begun.iter().filter(|it| it.outcome.get().is_none()).count() >= MOST_AT_ONCE {
            return Err(Error::usage(format!("{MOST_AT_ONCE} actions are under way"), "wait for one to end"));
        }
        let outcome = Arc::new(OnceLock::new());
        let (open, interrupt, asked, slot) = (self.open, self.interrupt.clone(), request.clone(), outcome.clone());
        let work = move || {
            let done = std::panic::catch_unwind(|| carry_out(open, asked, &interrupt));
            let done = done.unwrap_or_else(|_| Err(Error::System("the console met a bug of its own".to_owned())));
            _ = slot.set(done.unwrap_or_else(|error| Outcome::from(&error)));
        };
        let thread = std::thread::Builder::new().spawn(work);
        let thread = thread.map_err(|error| Error::System(format!("cannot start a thread: {error}")))?;
        begun.push(Begun { number, request, outcome, thread });
        Ok(number)
    }

    pub fn recent(&self) -> Vec<Status> {
        let status =
            |it: &Begun| Status { number: it.number, request: it.request.clone(), outcome: it.outcome.get().cloned() };
        self.begun().iter().map(status).collect()
    }

    pub fn end(&self) {
        self.interrupt.cancel();
        self.begun().drain(..).for_each(|begun| _ = begun.thread.join());
    }
}

fn carry_out(open: OpenProject, request: Request, interrupt: &Cancel) -> Result<Outcome> {
    let project = open()?;
    let (file, target) = history::plan_to_act_on(&project, &request.plan)?;
    let order = |order, is_good: fn(State) -> bool| {
        let report = espalier_engine::operate(&project, Some(&file), order, interrupt, &mut |_| ())?;
        Ok(report.tasks().next().map_or_else(
            || Outcome::good("The task is no longer in the plan."),
            |entry| Outcome::of_task(entry, is_good(entry.state)),
        ))
    };
    match request.action {
        Action::Retry { task, note, allow, from } => {
            order(Order::Retry { id: task, note, allow, from }, State::is_proven)
        }
        Action::Skip { task } => order(Order::Skip { id: task }, State::is_done),
        Action::Cancel { task } => order(Order::Cancel { id: task }, |state| state == State::Cancelled),
        Action::Stop { now } => {
            Ok(Outcome::good(match espalier_engine::stop(&project, Some(&file), now)?.is_empty() {
                true => "Nothing is running.",
                false if now => "Stopped. The work so far is kept, and the next run continues from it.",
                false => "It will stop once its running tasks finish.",
            }))
        }
        Action::Land { task } => {
            let cards = history::board(&project, &request.plan)?.cards;
            let offered: Vec<_> = cards.into_iter().filter(|card| card.can_land).map(|card| card.entry.id).collect();
            let onto = Some(target).filter(|target| target != "HEAD");
            let options =
                LandOptions { onto, tasks: Vec::from_iter(task), interrupt: interrupt.clone(), ..Default::default() };
            Ok(Outcome::of_landing(&espalier_engine::land(&project, Some(&file), &options, &mut |_| ())?, offered))
        }
    }
}

impl Outcome {
    fn good(message: impl Into<String>) -> Self {
        Self { is_good: true, message: message.into(), next: None }
    }

    fn of_task(entry: &Entry, is_good: bool) -> Self {
        let why = entry.message.as_deref().filter(|_| !is_good).map(|why| format!(" {}", headline(why, 300)));
        Self { is_good, message: format!("`{}` is {}.{}", entry.id, entry.state, why.unwrap_or_default()), next: None }
    }

    /// `offered` are the tasks that were verified beforehand.
    fn of_landing(report: &Report, offered: Vec<String>) -> Self {
        let offered: std::collections::HashSet<_> = offered.into_iter().collect();
        let (landed, left): (Vec<_>, Vec<_>) =
            report.tasks().filter(|it| offered.contains(&it.id)).partition(|it| it.state == State::Landed);
        let target = report.plans.first().map_or("", |plan| &plan.target);
        let done = format!("Landed {} on `{target}`.", count(landed.len(), "task"));
        let Some(first) = left.iter().find(|entry| entry.reason.is_some()).or(left.first()) else {
            return Self::good(done);
        };
        let why =
            first.message.as_deref().unwrap_or("Its work or gates have changed in the plan, or a need has not landed.");
        let others = if left.len() > 1 { format!(" and {} more", left.len() - 1) } else { String::new() };
        Self { is_good: false, message: format!("{done} `{}`{others} did not land. {why}", first.id), next: None }
    }
}

impl From<&Error> for Outcome {
    fn from(error: &Error) -> Self {
        Self { is_good: false, message: error.to_string(), next: Some(error.next_step().to_owned()) }
    }
}
