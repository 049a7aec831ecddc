//! All that lies around the reconciler, as simply as it can be said, with a check on each action.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use espalier_core::item::Item;
use espalier_core::outcome::{Cause, Failure, Outage, Outcome, Reason, Verdict};
use espalier_core::progress::{Progress, State};
use espalier_core::receipt::Receipt;
use espalier_core::reconciler::{Action, Input, Job, Listed, Order, Reconciler};
use espalier_core::task::{AgentChoice, Task, Work};
use espalier_core::usage::{Budget, Usage};
use espalier_core::version::Identity;
use espalier_core::workflow::{Assigner, Workflow};
use jiff::{SignedDuration, Timestamp};

const BUDGET: Budget = Budget::of_dollars(40.0);
const RUNS: u32 = 3;

struct Attempt {
    job: Job,
    is_drained: bool,
    is_aborted: bool,
}

pub struct World {
    random: fastrand::Rng,
    now: Timestamp,
    jobs: usize,
    reconciler: Reconciler,
    /// What the source has now, if it is live, and what it last reported.
    items: Option<Vec<Item>>,
    tasks: Vec<Arc<Task>>,
    /// What outlives a conductor: git's receipts by version, the ledger, and its pauses.
    receipts: BTreeMap<String, Receipt>,
    ledger: BTreeMap<String, Progress>,
    pauses: BTreeMap<String, Timestamp>,
    running: BTreeMap<String, Attempt>,
    /// For each task, the provider whose outage last stopped it.
    stopped_by: BTreeMap<String, String>,
    /// For each task, the attempts that the work has spent since an operator last acted.
    spent: BTreeMap<String, u32>,
    cost: f64,
    is_stopping: bool,
    pub history: Vec<String>,
    pub reached: BTreeSet<State>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let jobs = random.usize(1..5);
        let mut world = Self {
            items: random.bool().then(Vec::new),
            random,
            now: Timestamp::UNIX_EPOCH,
            jobs,
            reconciler: Reconciler::new(jobs, BUDGET, &[]),
            tasks: Vec::new(),
            receipts: BTreeMap::new(),
            ledger: BTreeMap::new(),
            pauses: BTreeMap::new(),
            running: BTreeMap::new(),
            stopped_by: BTreeMap::new(),
            spent: BTreeMap::new(),
            cost: 0.0,
            is_stopping: false,
            history: Vec::new(),
            reached: BTreeSet::new(),
        };
        if world.items.is_none() {
            world.tasks = (0..world.random.usize(1..9)).map(|number| world.plan_task(number)).collect();
        }
        world
    }

    fn needs(&mut self, number: usize) -> Vec<String> {
        (0..number).filter(|_| self.random.u8(..4) == 0).map(|need| need.to_string()).collect()
    }

    fn plan_task(&mut self, number: usize) -> Arc<Task> {
        let vendors: Vec<_> =
            (0..self.random.usize(1..3)).map(|_| ["north", "south"][self.random.usize(..2)]).collect();
        let mut task = Task { id: number.to_string(), needs: self.needs(number), ..pattern(&vendors) };
        task.policy.attempts = self.random.u32(1..4);
        task.policy.locks =
            ["db", "port"].into_iter().filter(|_| self.random.u8(..4) == 0).map(str::to_owned).collect();
        task.identity = Identity::of(&task, &[], &());
        Arc::new(task)
    }

    pub fn play(&mut self) {
        self.restart();
        for _ in 0..self.random.usize(..60) {
            match self.random.u8(..20) {
                0 => self.restart(),
                1..3 => self.order(),
                3..5 => {
                    self.now += SignedDuration::from_secs(1 << self.random.u8(..13));
                    self.step(Vec::new());
                }
                5..9 => self.change_the_source(),
                9..11 => _ = self.observe(),
                _ => self.finish_one(true),
            }
        }
        // Once all is well, everything must come to an end that needs no more than an operator.
        self.restart();
        for _ in 0..1000 {
            if self.reconciler.is_idle() {
                return self.check_the_end();
            } else if self.running.is_empty() {
                self.now = self.reconciler.wakes_at(self.now).expect("it is neither idle nor waiting for a time");
                self.step(Vec::new());
            } else {
                self.finish_one(false);
            }
        }
        panic!("it never came to rest");
    }

    fn check_the_end(&self) {
        for task in &self.tasks {
            let progress = &self.ledger[&task.id];
            let has_excuse = !self.needs_are_met(task) || progress.hold(task).is_some();
            assert!(progress.state.is_settled() || has_excuse, "{} was left {}", task.id, progress.state);
            assert!(!progress.state.is_failed() || progress.failure.is_some(), "{} failed with no cause", task.id);
        }
    }

    /// A kill: the attempts die, and one of them may have published first.
    fn restart(&mut self) {
        self.history.push("restart".to_owned());
        for attempt in std::mem::take(&mut self.running).into_values() {
            if self.random.u8(..4) == 0 && self.is_current(&attempt.job.task) {
                self.publish(&attempt.job);
            }
        }
        self.reconciler = Reconciler::new(self.jobs, BUDGET, &Vec::from_iter(self.pauses.clone()));
        (self.cost, self.is_stopping, self.stopped_by) = (0.0, false, BTreeMap::new());
        while !self.observe() {}
    }

    fn change_the_source(&mut self) {
        let number = self.random.usize(..6);
        let mut item = Item::new(number.to_string(), self.random.u8(..5).to_string());
        item.needs = self.needs(number);
        item.hold = (self.random.u8(..8) == 0).then(|| "Held.".to_owned());
        item.priority = self.random.bool().then(|| self.random.f64());
        if let Some(items) = &mut self.items {
            self.history.push(format!("the source changes {number}"));
            items.retain(|other| other.id != item.id);
            items.extend((self.random.u8(..4) > 0).then_some(item));
        }
    }

    /// False if the observation failed, which is no input at all.
    fn observe(&mut self) -> bool {
        if let Some(items) = &self.items {
            if self.random.u8(..5) == 0 {
                return false;
            }
            let mut assigner =
                Assigner::new("w", &Workflow { task: pattern(&["north"]), runs: RUNS, ..Workflow::default() });
            assigner.observe(items.clone());
            self.tasks = assigner.tasks().to_vec();
        }
        let listed = self.tasks.iter().map(|task| {
            let recall =
                || Progress::recall(task, self.ledger.get(&task.id).cloned(), self.receipts.get(task.version()), false);
            Listed {
                task: task.clone(),
                progress: (!self.reconciler.knows(task)).then(|| recall().into()),
                wanted: true,
            }
        });
        let listed = listed.collect();
        self.history.push("observe".to_owned());
        self.step(vec![Input::Observed(listed)]);
        for (id, attempt) in &self.running {
            assert!(self.is_current(&attempt.job.task) || attempt.is_drained, "{id} is stale, and was not drained");
        }
        true
    }

    fn order(&mut self) {
        let id = self.random.usize(..8).to_string();
        let order = match self.random.u8(..10) {
            0 => Order::Stop { now: self.random.bool() },
            1..3 => Order::Skip { id },
            3..5 => Order::Cancel { id },
            _ => Order::Retry { id, note: None, allow: Vec::new(), from: None },
        };
        self.history.push(format!("{order:?}"));
        self.is_stopping |= order.task().is_none();
        let retried = order.task().filter(|_| matches!(order, Order::Retry { .. })).map(str::to_owned);
        let actions = self.reconciler.step([Input::Ordered(order)], self.now);
        if let Some(id) = retried.filter(|_| !actions.iter().any(|action| matches!(action, Action::Refuse { .. }))) {
            self.spent.remove(&id);
            self.stopped_by.remove(&id);
        }
        self.carry_out(actions);
    }

    fn finish_one(&mut self, may_fail: bool) {
        let Some(id) = self.random.choice(self.running.keys()).cloned() else { return };
        // As the ladder does, it asks the source afresh before it publishes.
        while !self.observe() {}
        let Attempt { job, is_aborted, .. } = self.running.remove(&id).unwrap();
        let vendor = job.task.agent_for(job.progress.attempts + 1).unwrap().vendor.clone();
        let verdict = match (&job.budget, if may_fail { self.random.u8(..11) } else { 0 }) {
            (Err(failure), _) => Verdict::Failed(failure.clone()),
            _ if is_aborted && self.random.u8(..5) > 0 => Verdict::Interrupted,
            (_, 0..3) if self.is_current(&job.task) => self.publish(&job),
            (_, 0..3) => Verdict::Stale,
            (_, 3..6) => {
                Verdict::Failed(Failure { doubtful: self.random.bool(), ..Failure::of_work(Reason::Oracle, "") })
            }
            (_, 7) => Verdict::Lost(Failure::new(Cause::System, Reason::WorkerLost, "")),
            (_, 6) => {
                Verdict::Failed(Failure::new([Cause::Plan, Cause::System][self.random.usize(..2)], Reason::Io, ""))
            }
            _ => {
                let reason =
                    [Reason::RateLimit, Reason::UsageLimit, Reason::Stalled, Reason::SignedOut][self.random.usize(..4)];
                let resets_at =
                    self.random.bool().then(|| self.now + SignedDuration::from_mins(self.random.i64(-5..900)));
                Verdict::Unavailable {
                    vendor: vendor.clone(),
                    outage: Outage { reason, message: String::new(), resets_at },
                }
            }
        };
        self.history.push(format!("{id} ends: {verdict:?}"));
        let is_this_version = self.ledger[&id].identity.version == job.task.version();
        let spends = matches!(&verdict, Verdict::Failed(failure) if failure.cause == Cause::Work);
        if is_this_version {
            self.stopped_by.remove(&id);
            self.stopped_by.extend(matches!(verdict, Verdict::Unavailable { .. }).then(|| (id.clone(), vendor)));
            *self.spent.entry(id.clone()).or_default() += u32::from(spends);
        }
        let counted =
            self.ledger[&id].attempts + u32::from(is_this_version && (spends || verdict == Verdict::Verified));
        let cost_usd = if job.budget.is_ok() { self.random.f64() * 6.0 } else { 0.0 };
        self.cost += cost_usd;
        let outcome = Outcome { usage: Usage { cost_usd, ..Usage::default() }, ..verdict.into() };
        self.step(vec![Input::Finished { id: id.clone(), outcome: outcome.into() }]);
        assert_eq!(self.ledger[&id].attempts, counted, "only the work spends an attempt");
    }

    fn publish(&mut self, job: &Job) -> Verdict {
        let receipt = Receipt { attempts: job.progress.attempts + 1, ..Receipt::default() };
        assert!(self.receipts.insert(job.task.version().to_owned(), receipt).is_none(), "it was published twice");
        Verdict::Verified
    }

    fn is_current(&self, task: &Task) -> bool {
        self.tasks.iter().any(|listed| listed.version() == task.version())
    }

    fn needs_are_met(&self, task: &Task) -> bool {
        let mut listed = self.tasks.iter().filter(|other| task.needs.contains(&other.id));
        listed.all(|need| self.receipts.contains_key(need.version()) || self.ledger[&need.id].state == State::Skipped)
    }

    fn step(&mut self, inputs: Vec<Input>) {
        let actions = self.reconciler.step(inputs, self.now);
        self.carry_out(actions);
    }

    fn carry_out(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Start(job) => self.start(*job),
                Action::Drain { id } => self.running.get_mut(&id).unwrap().is_drained = true,
                Action::Abort { id } => self.running.get_mut(&id).unwrap().is_aborted = true,
                Action::Pause { vendor, until, .. } => _ = self.pauses.insert(vendor, until),
                Action::Resume { vendor } => _ = self.pauses.remove(&vendor),
                Action::Refuse { .. } => {}
                Action::Record { task, progress } => {
                    assert_eq!(
                        progress.state.is_proven(),
                        self.receipts.contains_key(task.version()),
                        "git is the truth"
                    );
                    assert!(progress.runs.starts.len() <= RUNS as usize, "{} ran too often", task.id);
                    if self.ledger.get(&task.id).is_some_and(|before| before.identity.version != task.version()) {
                        self.spent.remove(&task.id);
                        self.stopped_by.remove(&task.id);
                    }
                    self.reached.insert(progress.state);
                    self.ledger.insert(task.id.clone(), *progress);
                }
            }
        }
        // No slot stays empty while a task could use it.
        let could_start = self.tasks.iter().find(|task| self.why_not(task).is_none());
        assert!(could_start.is_none(), "{} could start, and did not", could_start.unwrap().id);
    }

    fn why_not(&self, task: &Task) -> Option<&'static str> {
        let progress = &self.ledger[&task.id];
        let builder = &task.agent_for(progress.attempts + 1).unwrap().vendor;
        let paused_until = self.pauses.get(self.stopped_by.get(&task.id).unwrap_or(builder));
        let mut held = self.running.values().flat_map(|attempt| &attempt.job.task.policy.locks);
        let reasons = [
            (self.is_stopping, "the run is stopping"),
            (self.running.len() >= self.jobs, "there is no free slot"),
            (self.is_lent_out(), "running attempts hold the money"),
            (self.running.contains_key(&task.id), "it is already running"),
            (!self.is_current(task), "it is stale"),
            (self.receipts.contains_key(task.version()), "it is verified"),
            (progress.state.is_settled(), "it is settled"),
            (progress.hold(task).is_some(), "it is held"),
            (!self.needs_are_met(task), "a need is not met"),
            (held.any(|lock| task.policy.locks.contains(lock)), "its lock is taken"),
            (paused_until.is_some_and(|until| *until > self.now), "its provider is paused"),
        ];
        reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
    }

    /// The dollars that running attempts may yet spend.
    fn lent(&self) -> f64 {
        self.running.values().flat_map(|attempt| &attempt.job.budget).map(|budget| budget.usd).sum()
    }

    fn share(&self) -> f64 {
        BUDGET.usd / if self.items.is_some() { self.jobs } else { self.jobs.min(self.tasks.len()) } as f64
    }

    fn is_lent_out(&self) -> bool {
        self.lent() > 0.0 && self.cost < BUDGET.usd && BUDGET.usd - self.cost - self.lent() < self.share() / 10.0
    }

    fn start(&mut self, job: Job) {
        let id = job.task.id.clone();
        self.history.push(format!("{id} starts"));
        assert_eq!(self.why_not(&job.task), None, "{id} must not start");
        assert!(self.spent.get(&id).copied().unwrap_or(0) < job.task.policy.attempts, "{id} has no attempt left");
        let own = job.progress.usage.cost_usd - job.progress.grant.usage_before.cost_usd;
        let left = (BUDGET.usd - self.cost - self.lent()).min(self.share()).min(job.task.policy.budget.usd - own);
        assert!(
            (job.budget.as_ref().map_or(0.0, |budget| budget.usd) - left.max(0.0)).abs() < 1e-6,
            "{id} has the wrong budget"
        );
        self.running.insert(id, Attempt { job, is_drained: false, is_aborted: false });
    }
}

fn pattern(vendors: &[&str]) -> Task {
    let mut task = Task { work: Work::Prompt("Work.".to_owned()), ..Task::default() };
    let choice = |vendor: &&str| AgentChoice { name: vendor.to_string(), vendor: vendor.to_string(), model: None };
    task.policy.agents = vendors.iter().map(choice).collect();
    task
}
