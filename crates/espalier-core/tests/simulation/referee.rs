//! Keeps its own account of what has happened, and holds each of the reconciler's actions against it.
//! It takes no count, cost or pause on the reconciler's word.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use espalier_core::outcome::{Cause, Outcome, Reason, Verdict};
use espalier_core::progress::{Progress, State};
use espalier_core::receipt::Receipt;
use espalier_core::reconciler::{Action, Job, Order};
use espalier_core::task::Task;
use espalier_core::usage::Budget;
use jiff::{SignedDuration, Timestamp};

pub const BUDGET: Budget = Budget::of_dollars(40.0);
pub const RUNS: u32 = 3;

pub struct Attempt {
    pub job: Job,
    pub is_aborted: bool,
    is_drained: bool,
    must_abort: bool,
    /// What an operator chose for the task meanwhile.
    chosen: Option<State>,
}

/// What one version of a task has used since an operator last retried it.
#[derive(Default)]
struct Account {
    failures: u32,
    doubtful_failures: u32,
    cost: f64,
}

/// What a conductor knows of one version of a task, and no ledger does.
#[derive(Default)]
struct Memory {
    /// The provider whose outage last stopped it.
    stopped_by: Option<String>,
    losses: u32,
}

#[derive(Default)]
pub struct Referee {
    pub now: Timestamp,
    pub jobs: usize,
    /// As last observed.
    pub tasks: Vec<Arc<Task>>,
    /// What outlives a conductor: git's receipts by version, the ledger, and its pauses.
    pub receipts: BTreeMap<String, Receipt>,
    pub ledger: BTreeMap<String, Progress>,
    pub pauses: BTreeMap<String, Timestamp>,
    pub running: BTreeMap<String, Attempt>,
    accounts: BTreeMap<String, Account>,
    memories: BTreeMap<String, Memory>,
    /// For each item, the versions that have started since it was last retried, and when.
    runs: BTreeMap<String, Vec<(String, Timestamp)>>,
    /// The providers that have failed and not answered since, and until when they are sure to fail again.
    outages: BTreeMap<String, Timestamp>,
    /// Tasks that were running when they vanished from the last observation.
    vanished: Vec<String>,
    cost: f64,
    is_stopping: bool,
    pub reached: BTreeSet<State>,
    pub reasons: BTreeSet<Reason>,
}

impl Referee {
    pub fn restart(&mut self) {
        (self.cost, self.is_stopping) = (0.0, false);
        self.outages.clear();
    }

    /// The reconciler is about to meet this version of the task for the first time.
    pub fn introduce(&mut self, task: &Task) {
        self.memories.remove(&task.id);
        if self.ledger.get(&task.id).is_some_and(|before| before.identity.version != task.version()) {
            self.accounts.remove(&task.id);
        }
    }

    pub fn observed(&mut self, actions: Vec<Action>) {
        self.vanished = self.running.keys().filter(|id| self.tasks.iter().all(|it| it.id != **id)).cloned().collect();
        self.carry_out(actions);
        for (id, attempt) in &self.running {
            assert!(self.is_current(&attempt.job.task) || attempt.is_drained, "{id} is stale, and was not drained");
        }
    }

    pub fn ordered(&mut self, order: &Order, actions: Vec<Action>) {
        let is_refused = actions.iter().any(|action| matches!(action, Action::Refuse { .. }));
        assert_eq!(is_refused, self.must_refuse(order), "whether it is refused");
        let mut settles = None;
        match order {
            _ if is_refused => {}
            Order::Stop { now } => {
                self.is_stopping = true;
                self.running.values_mut().for_each(|attempt| attempt.must_abort |= now);
            }
            Order::Redo { rejected } => {
                for version in rejected.keys() {
                    let withdraws = |it: &Action| matches!(it, Action::Withdraw { task } if task.version() == version);
                    assert!(actions.iter().any(withdraws), "a rejected receipt was left");
                }
            }
            Order::Retry { id, .. } => {
                self.accounts.remove(id);
                self.runs.remove(id);
                self.memories.entry(id.clone()).or_default().stopped_by = None;
            }
            Order::Skip { id } | Order::Cancel { id } => {
                let chosen = if matches!(order, Order::Skip { .. }) { State::Skipped } else { State::Cancelled };
                match self.running.get_mut(id) {
                    Some(attempt) => (attempt.must_abort, attempt.chosen) = (true, Some(chosen)),
                    None => settles = Some((id, chosen)),
                }
            }
        }
        self.carry_out(actions);
        settles.inspect(|(id, chosen)| assert_eq!(self.ledger[*id].state, *chosen));
    }

    fn must_refuse(&self, order: &Order) -> bool {
        if let Order::Redo { rejected } = order {
            return self.running.keys().any(|id| self.rests_on(id, &|task| rejected.contains_key(task.version())));
        }
        let Some(id) = order.task() else { return false };
        let is_known = self.tasks.iter().any(|task| task.id == id) || self.vanished.iter().any(|it| it == id);
        let cannot_start = self.is_stopping || self.running.contains_key(id);
        !is_known || self.ledger[id].state.is_proven() || cannot_start && matches!(order, Order::Retry { .. })
    }

    /// Whether the task `id`, or anything that it builds on, is `such`.
    fn rests_on(&self, id: &str, such: &dyn Fn(&Task) -> bool) -> bool {
        let task = self.tasks.iter().find(|task| task.id == id);
        task.is_some_and(|task| such(task) || task.needs.iter().any(|need| self.rests_on(need, such)))
    }

    pub fn finished(&mut self, attempt: Attempt, outcome: &Outcome, actions: Vec<Action>) {
        let (task, before) = (&attempt.job.task, self.ledger[&attempt.job.task.id].clone());
        self.cost += outcome.usage.cost_usd;
        let is_spent = matches!(&outcome.verdict, Verdict::Failed(failure) if failure.cause == Cause::Work);
        let counts = is_spent || outcome.verdict == Verdict::Verified;
        if let Verdict::Unavailable { vendor, outage } = &outcome.verdict {
            let soonest = self.now + SignedDuration::from_secs(1);
            self.outages.insert(vendor.clone(), outage.resets_at.unwrap_or(soonest).max(soonest));
        } else if counts {
            self.outages.remove(&task.agent_for(attempt.job.progress.attempts + 1).unwrap().vendor);
        }

        let is_this_version = before.identity.version == task.version();
        let earned = if is_this_version { self.charge(task, outcome) } else { Some(before.state) };
        let earned = earned.filter(|state| state.is_settled());
        let due = earned.filter(|state| state.is_proven()).or(attempt.chosen).or(earned);
        let recorded = actions.iter().find_map(|action| match action {
            Action::Record { task: about, progress } if about.id == task.id => Some(progress),
            _ => None,
        });
        let recorded = recorded.expect("an outcome is recorded");
        assert_eq!(Some(recorded.state).filter(|state| state.is_settled()), due, "where the outcome leaves it");
        let attempts = before.attempts + u32::from(is_this_version && counts);
        assert_eq!(recorded.attempts, attempts, "only the work spends an attempt");
        self.carry_out(actions);
    }

    /// Puts an outcome on the task's account. Returns the state in which that settles it, if it does.
    fn charge(&mut self, task: &Task, outcome: &Outcome) -> Option<State> {
        let account = self.accounts.entry(task.id.clone()).or_default();
        let memory = self.memories.entry(task.id.clone()).or_default();
        account.cost += outcome.usage.cost_usd;
        memory.stopped_by = None;
        match &outcome.verdict {
            Verdict::Verified => Some(State::Verified),
            Verdict::Failed(failure) if failure.cause == Cause::Work => {
                account.failures += 1;
                account.doubtful_failures += u32::from(failure.doubtful);
                (account.failures == task.policy.attempts || account.doubtful_failures == 2)
                    .then_some(State::Quarantined)
            }
            Verdict::Failed(failure) if failure.reason == Reason::Budget && outcome.usage.cost_usd > 0.0 => {
                // It may have used up only its share.
                (account.cost >= task.policy.budget.usd || self.cost >= BUDGET.usd).then_some(State::Blocked)
            }
            Verdict::Failed(_) => Some(State::Blocked),
            Verdict::Lost(_) => {
                memory.losses += 1;
                memory.losses.is_multiple_of(5).then_some(State::Blocked)
            }
            Verdict::Unavailable { vendor, .. } => {
                memory.stopped_by = Some(vendor.clone());
                None
            }
            Verdict::FailedAgain(_) | Verdict::Interrupted | Verdict::Stale => None,
        }
    }

    pub fn carry_out(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Start(job) => self.start(*job),
                Action::Drain { id } => {
                    assert!(!self.is_current(&self.running[&id].job.task), "{id} is current, and was drained");
                    self.running.get_mut(&id).unwrap().is_drained = true;
                }
                Action::Abort { id } => self.running.get_mut(&id).unwrap().is_aborted = true,
                Action::Pause { vendor, until, .. } => _ = self.pauses.insert(vendor, until),
                Action::Resume { vendor } => _ = (self.pauses.remove(&vendor), self.outages.remove(&vendor)),
                Action::Refuse { .. } => {}
                Action::Withdraw { task } => {
                    assert!(self.receipts.remove(task.version()).is_some(), "{} had no receipt", task.id);
                    for other in self.tasks.iter().filter(|other| self.receipts.contains_key(other.version())) {
                        assert!(!self.rests_on(&other.id, &|it| it.id == task.id), "{} lost its footing", other.id);
                    }
                    self.accounts.remove(&task.id);
                }
                Action::Record { task, progress } => self.record(&task, *progress),
            }
        }
        for (id, attempt) in &self.running {
            assert_eq!(attempt.is_aborted, attempt.must_abort, "{id} is aborted exactly when an operator says so");
        }
        let could_start = self.tasks.iter().find(|task| self.why_not(task).is_none());
        assert!(could_start.is_none(), "{} could start, and did not", could_start.unwrap().id);
    }

    fn record(&mut self, task: &Task, progress: Progress) {
        assert_eq!(progress.state.is_proven(), self.receipts.contains_key(task.version()), "git is the truth");
        self.reached.insert(progress.state);
        if progress.state.is_failed() {
            self.reasons.insert(progress.failure.as_ref().expect("a task that failed has a cause").reason);
        }
        self.ledger.insert(task.id.clone(), progress);
    }

    fn start(&mut self, job: Job) {
        let (task, id) = (&job.task, &job.task.id);
        assert_eq!(self.why_not(task), None, "{id} must not start");
        let is_out = self.outages.get(self.vendor(task)).is_some_and(|until| *until > self.now);
        assert!(!is_out, "{id} started on a provider that is out");
        // A task that has vanished still lends its rank to its needs, until the next observation.
        if self.vanished.is_empty() {
            let ready = self.tasks.iter().filter(|other| self.why_not(other).is_none());
            assert_eq!(&ready.min_by_key(|other| self.rank(other)).unwrap().id, id, "which goes first");
        }

        let on_offer = self.free_money().min(self.share());
        let account = self.accounts.entry(id.clone()).or_default();
        assert!(account.failures < task.policy.attempts, "{id} has no attempt left");
        let left = on_offer.min(task.policy.budget.usd - account.cost).max(0.0);
        let granted = job.budget.as_ref().map_or(0.0, |budget| budget.usd);
        assert!((granted - left).abs() < 1e-6, "{id} may spend {granted}, and has {left} left");

        let runs = self.runs.entry(id.clone()).or_default();
        if runs.last().is_none_or(|(version, _)| version != task.version()) {
            runs.push((task.version().to_owned(), self.now));
            let in_a_day = runs.iter().filter(|(_, start)| self.now.duration_since(*start).as_hours() < 24);
            assert!(in_a_day.count() <= RUNS as usize, "{id} ran too often");
        }
        let attempt = Attempt { job, is_aborted: false, is_drained: false, must_abort: false, chosen: None };
        self.running.insert(attempt.job.task.id.clone(), attempt);
    }

    /// The dollars that are neither spent nor promised to a running attempt.
    fn free_money(&self) -> f64 {
        let promised = self.running.values().flat_map(|attempt| &attempt.job.budget).map(|budget| budget.usd);
        BUDGET.usd - self.cost - promised.sum::<f64>()
    }

    fn share(&self) -> f64 {
        let is_a_plan = self.tasks.first().is_some_and(|task| task.item().is_none());
        BUDGET.usd / if is_a_plan { self.jobs.min(self.tasks.len()) } else { self.jobs } as f64
    }

    fn is_lent_out(&self) -> bool {
        let may_come_back = self.running.values().any(|attempt| attempt.job.budget.is_ok());
        may_come_back && self.cost < BUDGET.usd && self.free_money() < self.share() / 10.0
    }

    /// The best priority of the task and all below it, then the longest path below it.
    fn rank(&self, task: &Task) -> (u8, Reverse<u32>) {
        let own = task.item().and_then(|item| item.priority).map_or(u8::MAX, |priority| priority as u8);
        let below = self.tasks.iter().filter(|other| other.needs.contains(&task.id)).map(|other| self.rank(other));
        below.fold((own, Reverse(1)), |best, (priority, path)| (best.0.min(priority), best.1.min(Reverse(path.0 + 1))))
    }

    fn vendor<'a>(&'a self, task: &'a Task) -> &'a String {
        let builder = task.agent_for(self.ledger[&task.id].attempts + 1).unwrap();
        self.memories.get(&task.id).and_then(|memory| memory.stopped_by.as_ref()).unwrap_or(&builder.vendor)
    }

    fn why_not(&self, task: &Task) -> Option<&'static str> {
        let progress = &self.ledger[&task.id];
        let mut held = self.running.values().flat_map(|attempt| &attempt.job.task.policy.locks);
        Some(match () {
            () if self.is_stopping => "the run is stopping",
            () if self.running.len() >= self.jobs => "there is no free slot",
            () if self.is_lent_out() => "running attempts hold the money",
            () if self.running.contains_key(&task.id) => "it is already running",
            () if progress.state.is_settled() => "it is settled",
            () if !self.is_current(task) => "it is stale",
            () if self.receipts.contains_key(task.version()) => "it is verified",
            () if progress.hold(task).is_some() => "it is held",
            () if !self.needs_are_met(task) => "a need is not met",
            () if held.any(|lock| task.policy.locks.contains(lock)) => "its lock is taken",
            () if self.pauses.get(self.vendor(task)).is_some_and(|until| *until > self.now) => "its provider is paused",
            () => return None,
        })
    }

    pub fn is_current(&self, task: &Task) -> bool {
        self.tasks.iter().any(|listed| listed.version() == task.version())
    }

    fn needs_are_met(&self, task: &Task) -> bool {
        let mut listed = self.tasks.iter().filter(|other| task.needs.contains(&other.id));
        listed.all(|need| self.receipts.contains_key(need.version()) || self.ledger[&need.id].state == State::Skipped)
    }

    pub fn check_the_end(&self) {
        for task in &self.tasks {
            let progress = &self.ledger[&task.id];
            let has_excuse = !self.needs_are_met(task) || progress.hold(task).is_some();
            assert!(progress.state.is_settled() || has_excuse, "{} was left {}", task.id, progress.state);
        }
    }
}
