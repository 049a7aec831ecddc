//! All that happens around the reconciler, by chance: edits, outcomes, orders, kills and the passing of time.

use std::sync::Arc;

use espalier_core::item::Item;
use espalier_core::outcome::{Cause, Failure, Outage, Outcome, Reason, Verdict};
use espalier_core::progress::Progress;
use espalier_core::receipt::Receipt;
use espalier_core::reconciler::{Action, Input, Job, Listed, Order, Reconciler};
use espalier_core::task::{AgentChoice, Task, Work};
use espalier_core::usage::Usage;
use espalier_core::version::Identity;
use espalier_core::workflow::{Assigner, Workflow};
use jiff::SignedDuration;

use crate::referee::{Attempt, BUDGET, RUNS, Referee};

/// A live source, and what it has now.
struct Source {
    assigner: Assigner,
    items: Vec<Item>,
}

pub struct World {
    random: fastrand::Rng,
    reconciler: Reconciler,
    source: Option<Source>,
    /// Ids are the numbers below this. With few, the same tasks meet many events.
    ids: usize,
    /// The luck of half of all attempts, so that some schedules have a long run of one kind of trouble.
    usual_luck: u8,
    pub referee: Referee,
    pub history: Vec<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = Self {
            reconciler: Reconciler::new(1, BUDGET, &[]),
            source: None,
            ids: random.usize(1..9),
            usual_luck: random.u8(..12),
            random,
            referee: Referee::default(),
            history: Vec::new(),
        };
        world.referee.jobs = world.random.usize(1..5);
        if world.random.bool() {
            let workflow = Workflow { task: world.pattern(), runs: RUNS, ..Workflow::default() };
            world.source = Some(Source { assigner: Assigner::new("w", &workflow), items: Vec::new() });
        } else {
            world.referee.tasks = (0..world.ids).map(|number| world.plan_task(number)).collect();
        }
        world
    }

    fn needs(&mut self, number: usize) -> Vec<String> {
        (0..number).filter(|_| self.random.u8(..4) == 0).map(|need| need.to_string()).collect()
    }

    fn pattern(&mut self) -> Task {
        let mut task = Task { work: Work::Prompt("Work.".to_owned()), ..Task::default() };
        for _ in 0..self.random.usize(1..3) {
            let vendor = ["north", "south"][self.random.usize(..2)];
            task.policy.agents.push(AgentChoice { name: vendor.to_owned(), vendor: vendor.to_owned(), model: None });
        }
        task.policy.attempts = self.random.u32(1..5);
        task.policy.locks =
            ["db", "port"].into_iter().filter(|_| self.random.u8(..4) == 0).map(str::to_owned).collect();
        task
    }

    fn plan_task(&mut self, number: usize) -> Arc<Task> {
        let id = number.to_string();
        let identity = Identity { version: id.clone(), work: id.clone(), ..Identity::default() };
        Arc::new(Task { id, identity, needs: self.needs(number), ..self.pattern() })
    }

    pub fn play(&mut self) {
        self.restart();
        for _ in 0..self.random.usize(..60) {
            match self.random.u8(..24) {
                0 => self.restart(),
                1..4 => self.order(),
                4..6 => self.wait(),
                6..11 => self.change_the_source(),
                11..13 => self.observe(),
                13 => self.change_the_jobs(),
                _ => self.finish_one(true),
            }
        }
        // Once all is well, everything must come to an end that needs no more than an operator.
        self.restart();
        for _ in 0..1000 {
            if self.reconciler.is_idle() {
                return self.referee.check_the_end();
            } else if self.referee.running.is_empty() {
                let wakes_at = self.reconciler.wakes_at(self.referee.now);
                self.referee.now = wakes_at.expect("it is neither idle nor waiting for a time");
                let actions = self.step(None);
                self.referee.carry_out(actions);
            } else {
                self.finish_one(false);
            }
        }
        panic!("it never came to rest");
    }

    fn step(&mut self, input: Option<Input>) -> Vec<Action> {
        let actions = self.reconciler.step(input, self.referee.now);
        for action in &actions {
            if let Action::Start(job) = action {
                self.history.push(format!("{} starts", job.task.id));
            }
        }
        actions
    }

    fn wait(&mut self) {
        let time = SignedDuration::from_secs(1 << self.random.u8(..18));
        self.history.push(format!("{time:#} pass"));
        self.referee.now += time;
        let actions = self.step(None);
        self.referee.carry_out(actions);
    }

    fn change_the_jobs(&mut self) {
        self.referee.jobs = self.random.usize(1..5);
        self.history.push(format!("{} jobs", self.referee.jobs));
        let actions = self.step(Some(Input::Limited { jobs: self.referee.jobs, budget: BUDGET }));
        self.referee.carry_out(actions);
    }

    /// A kill: the attempts die, and some may have published first.
    fn restart(&mut self) {
        self.history.push("restart".to_owned());
        for attempt in std::mem::take(&mut self.referee.running).into_values() {
            if self.random.u8(..4) == 0 && self.referee.is_current(&attempt.job.task) {
                self.publish(&attempt.job);
            }
        }
        self.reconciler = Reconciler::new(self.referee.jobs, BUDGET, &Vec::from_iter(self.referee.pauses.clone()));
        self.referee.restart();
        self.observe();
    }

    fn change_the_source(&mut self) {
        let number = self.random.usize(..self.ids);
        let mut item = Item::new(number.to_string(), self.random.u8(..5).to_string());
        item.needs = self.needs(number);
        item.hold = (self.random.u8(..8) == 0).then(|| "Held.".to_owned());
        item.priority = self.random.bool().then(|| self.random.u8(..4).into());
        if let Some(Source { items, .. }) = &mut self.source {
            items.retain(|other| other.id != item.id);
            let stays = self.random.u8(..4) > 0;
            self.history.push(format!("the source has {number} at {:?}", stays.then_some(&item.version)));
            items.extend(stays.then_some(item));
        }
    }

    /// A failed observation is no input at all, so there is none to simulate.
    fn observe(&mut self) {
        self.history.push("observe".to_owned());
        if let Some(Source { assigner, items }) = &mut self.source {
            assigner.observe(items.clone());
            self.referee.tasks = assigner.tasks().to_vec();
        }
        let mut listed = Vec::new();
        for task in self.referee.tasks.clone() {
            let progress = (!self.reconciler.knows(&task)).then(|| {
                self.referee.introduce(&task);
                let (remembered, receipt) =
                    (self.referee.ledger.get(&task.id), self.referee.receipts.get(task.version()));
                Progress::recall(&task, remembered.cloned(), receipt, false).into()
            });
            listed.push(Listed { task, progress, wanted: true });
        }
        let actions = self.step(Some(Input::Observed(listed)));
        self.referee.observed(actions);
    }

    fn order(&mut self) {
        let id = self.random.usize(..self.ids).to_string();
        let order = match self.random.u8(..15) {
            0 => Order::Stop { now: self.random.bool() },
            1..4 => Order::Skip { id },
            4..6 => Order::Cancel { id },
            6..9 => {
                let verified = self.referee.tasks.iter().filter(|it| self.referee.receipts.contains_key(it.version()));
                let rejected = verified.filter(|_| self.random.bool()).map(|task| task.version().to_owned());
                Order::Redo { rejected: rejected.map(|it| (it, Failure::of_work(Reason::Conflict, ""))).collect() }
            }
            _ => Order::Retry { id, note: None, allow: Vec::new(), from: None },
        };
        self.history.push(format!("{order:?}"));
        let actions = self.step(Some(Input::Ordered(order.clone())));
        self.referee.ordered(&order, actions);
    }

    fn finish_one(&mut self, may_fail: bool) {
        let Some(id) = self.random.choice(self.referee.running.keys()).cloned() else { return };
        // As the ladder does, it asks the source afresh before it publishes.
        self.observe();
        let attempt = self.referee.running.remove(&id).unwrap();
        let luck = if self.random.bool() { self.usual_luck } else { self.random.u8(..12) };
        let verdict = self.verdict(&attempt, if may_fail { luck } else { 0 });
        self.history.push(format!("{id} ends: {verdict:?}"));
        let cost_usd = match (&attempt.job.budget, &verdict) {
            (Err(_), _) | (_, Verdict::Lost(_)) => 0.0,
            (Ok(share), Verdict::Failed(failure)) if failure.reason == Reason::Budget => share.usd + self.random.f64(),
            _ => self.random.f64() * 6.0,
        };
        let outcome = Outcome { usage: Usage { cost_usd, ..Usage::default() }, ..verdict.into() };
        let actions = self.step(Some(Input::Finished { id, outcome: outcome.clone().into() }));
        self.referee.finished(attempt, &outcome, actions);
    }

    fn verdict(&mut self, Attempt { job, is_aborted, .. }: &Attempt, luck: u8) -> Verdict {
        const OUTAGES: [Reason; 4] = [Reason::RateLimit, Reason::UsageLimit, Reason::Stalled, Reason::SignedOut];
        match (&job.budget, luck) {
            (Err(failure), _) => Verdict::Failed(failure.clone()),
            _ if *is_aborted && self.random.u8(..5) > 0 => Verdict::Interrupted,
            (_, 0..3) if self.referee.is_current(&job.task) => self.publish(job),
            (_, 0..3) => Verdict::Stale,
            (_, 3..6) => {
                Verdict::Failed(Failure { doubtful: self.random.bool(), ..Failure::of_work(Reason::Oracle, "") })
            }
            (_, 6) => {
                Verdict::Failed(Failure::new([Cause::Plan, Cause::System][self.random.usize(..2)], Reason::Io, ""))
            }
            (_, 8) => Verdict::Failed(Failure::of_plan(Reason::Budget, "")),
            (_, 7) => Verdict::Lost(Failure::new(Cause::System, Reason::WorkerLost, "")),
            _ => {
                let vendor = job.task.agent_for(job.progress.attempts + 1).unwrap().vendor.clone();
                let reset = self.referee.now + SignedDuration::from_mins(self.random.i64(-5..900));
                let (reason, resets_at) = (OUTAGES[self.random.usize(..4)], self.random.bool().then_some(reset));
                Verdict::Unavailable { vendor, outage: Outage { reason, message: String::new(), resets_at } }
            }
        }
    }

    fn publish(&mut self, job: &Job) -> Verdict {
        let receipt = Receipt { attempts: job.progress.attempts + 1, ..Receipt::default() };
        let earlier = self.referee.receipts.insert(job.task.version().to_owned(), receipt);
        assert!(earlier.is_none(), "it was published twice");
        Verdict::Verified
    }
}
