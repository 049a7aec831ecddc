//! The one scheduler. Given an input and the time, it answers with actions, and does nothing itself.

mod node;
mod providers;
mod queue;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::node::Node;
use self::providers::Providers;
use self::queue::{Claims, Queue};
use crate::outcome::{Cause, Conversation, Failure, Outage, Outcome, Reason, Verdict};
use crate::progress::{Progress, State};
use crate::task::Task;
use crate::usage::{Budget, Usage};

/// One task of an observation.
#[derive(Clone, Debug)]
pub struct Item {
    pub task: Arc<Task>,
    /// What is on record for this version. It counts only if the version is new to the reconciler.
    pub progress: Progress,
    /// Whether it may be started.
    pub wanted: bool,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Every task that exists now, each after its needs. A failed observation is no input at all.
    Observed(Vec<Item>),
    /// A builder has a conversation that could be resumed.
    Conversing {
        id: String,
        conversation: Conversation,
    },
    Finished {
        id: String,
        outcome: Outcome,
    },
    Ordered(Order),
}

/// What an operator can ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    Retry {
        id: String,
        note: Option<String>,
        allow: Vec<String>,
        from: Option<String>,
    },
    Skip {
        id: String,
    },
    Cancel {
        id: String,
    },
    /// Start nothing more. With `now`, also seal and end what is running.
    Stop {
        now: bool,
    },
}

impl Order {
    pub fn task(&self) -> Option<&str> {
        match self {
            Self::Retry { id, .. } | Self::Skip { id } | Self::Cancel { id } => Some(id),
            Self::Stop { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Box<Job>),
    /// Let the attempt finish its turn, but publish nothing.
    Drain {
        id: String,
    },
    /// Seal the attempt's work and end it.
    Abort {
        id: String,
    },
    Record {
        task: Arc<Task>,
        progress: Box<Progress>,
    },
    Pause {
        vendor: String,
        until: Timestamp,
        outage: Outage,
    },
    /// An operator has cut a pause short.
    Resume {
        vendor: String,
    },
    /// The order that was just given cannot be carried out.
    Refuse {
        why: String,
    },
}

/// One climb of the ladder.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub task: Arc<Task>,
    pub progress: Progress,
    /// What its agents may spend, or why they may spend nothing.
    pub budget: Result<Budget, Failure>,
}

struct Running {
    task: Arc<Task>,
    vendors: Vec<String>,
    stale: bool,
    /// The state that an operator chose for it meanwhile.
    then: Option<State>,
}

pub struct Reconciler {
    jobs: usize,
    budget: Budget,
    spent: Usage,
    nodes: Vec<Node>,
    index: HashMap<String, usize>,
    queue: Queue,
    running: BTreeMap<String, Running>,
    held: HashSet<String>,
    providers: Providers,
    stopping: bool,
    actions: Vec<Action>,
}

impl Reconciler {
    /// `pauses` are those that earlier runs began: a vendor, and when it may be tried again.
    pub fn new(jobs: usize, budget: Budget, pauses: &[(String, Timestamp)]) -> Self {
        let mut providers = Providers::default();
        pauses.iter().for_each(|(vendor, until)| providers.restore(vendor, *until));
        Self {
            jobs: jobs.max(1),
            budget,
            spent: Usage::default(),
            nodes: Vec::new(),
            index: HashMap::new(),
            queue: Queue::default(),
            running: BTreeMap::new(),
            held: HashSet::new(),
            providers,
            stopping: false,
            actions: Vec::new(),
        }
    }

    /// Takes all of `inputs` into account before it starts anything.
    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>, now: Timestamp) -> Vec<Action> {
        for input in inputs {
            match input {
                Input::Observed(items) => self.observe(items),
                Input::Conversing { id, conversation } => self.remember(&id, conversation),
                Input::Finished { id, outcome } => self.finish(&id, outcome, now),
                Input::Ordered(order) => {
                    let refusal = self.obey(order).err();
                    self.actions.extend(refusal.map(|why| Action::Refuse { why }));
                }
            }
        }
        self.start_what_can(now);
        std::mem::take(&mut self.actions)
    }

    /// Whether nothing can move without a new observation or order.
    pub fn is_idle(&self) -> bool {
        self.running.is_empty() && (self.stopping || self.queue.is_empty())
    }

    /// When the passing of time alone could next make a difference.
    pub fn wakes_at(&self, now: Timestamp) -> Option<Timestamp> {
        self.providers.next_resumption(now)
    }

    pub fn progress(&self, id: &str) -> Option<&Progress> {
        self.index.get(id).map(|at| &self.nodes[*at].progress)
    }

    fn observe(&mut self, items: Vec<Item>) {
        let mut known: HashMap<_, _> = self.nodes.drain(..).map(|node| (node.task.id.clone(), node)).collect();
        self.index = items.iter().enumerate().map(|(at, item)| (item.task.id.clone(), at)).collect();
        self.queue = Queue::default();
        let mut is_new = Vec::with_capacity(items.len());
        for (at, Item { task, mut progress, wanted }) in items.into_iter().enumerate() {
            let same = known.remove(&task.id).filter(|node| node.task.version() == task.version());
            is_new.push(same.is_none());
            let (progress, waits_for) = same.map(|node| (node.progress, node.waits_for)).unwrap_or_else(|| {
                progress.resume(&task);
                (progress, None)
            });
            self.nodes.push(Node {
                task,
                progress,
                wanted,
                rank: (Reverse(1), at),
                unmet: 0,
                dependents: Vec::new(),
                waits_for,
            });
        }
        for at in (0..self.nodes.len()).rev() {
            let (task, Reverse(path)) = (self.nodes[at].task.clone(), self.nodes[at].rank.0);
            // A need that is no longer reported is met.
            for need in task.needs.iter().filter_map(|need| self.index.get(need)) {
                self.nodes[at].unmet += usize::from(!self.nodes[*need].progress.state.is_done());
                let need = &mut self.nodes[*need];
                need.dependents.push(at);
                need.rank.0 = need.rank.0.min(Reverse(path + 1));
            }
        }
        for (id, running) in &mut self.running {
            if self.index.get(id).is_none_or(|at| is_new[*at]) && !std::mem::replace(&mut running.stale, true) {
                self.actions.push(Action::Drain { id: id.clone() });
            }
        }
        for (at, is_new) in is_new.into_iter().enumerate() {
            if self.place(at) || is_new {
                self.record(at);
            }
        }
    }

    fn remember(&mut self, id: &str, conversation: Conversation) {
        if let Some(&at) = self.index.get(id).filter(|_| self.running.get(id).is_some_and(|running| !running.stale)) {
            self.nodes[at].progress.conversation = Some(conversation);
            self.record(at);
        }
    }

    fn finish(&mut self, id: &str, outcome: Outcome, now: Timestamp) {
        let Some(running) = self.running.remove(id) else { return };
        running.task.policy.locks.iter().for_each(|lock| _ = self.held.remove(lock));
        self.spent += outcome.usage;
        match &outcome.verdict {
            Verdict::Unavailable { vendor, outage } => {
                // Progress before the outage shows that this one is new, not the last one going on.
                if outcome.usage.output_tokens > 0 && outage.reason != Reason::Stalled {
                    self.providers.forgive(vendor);
                }
                let pause = self.providers.report(vendor, outage, now);
                self.actions.extend(pause.map(|until| Action::Pause {
                    vendor: vendor.clone(),
                    until,
                    outage: outage.clone(),
                }));
            }
            Verdict::Verified => running.vendors.iter().for_each(|vendor| self.providers.forgive(vendor)),
            Verdict::Failed(failure) if failure.cause == Cause::Work => {
                running.vendors.iter().take(1).for_each(|vendor| self.providers.forgive(vendor));
            }
            _ => {}
        }
        let Some(&at) = self.index.get(id) else { return };
        let node = &mut self.nodes[at];
        let state = if running.stale { node.progress.state } else { node.absorb(outcome) };
        match running.then.filter(|_| !state.is_proven()) {
            Some(chosen) => self.set_aside(at, chosen),
            None => self.enter(at, state),
        }
    }

    fn obey(&mut self, order: Order) -> Result<(), String> {
        let Some(id) = order.task() else {
            self.stopping = true;
            let doomed = self.running.keys().filter(|_| order == Order::Stop { now: true });
            self.actions.extend(doomed.map(|id| Action::Abort { id: id.clone() }));
            return Ok(());
        };
        let at = *self
            .index
            .get(id)
            .ok_or_else(|| format!("the running plan has no task `{id}`; stop it, and run it again"))?;
        let state = self.nodes[at].progress.state;
        if state.is_proven() {
            return Err(format!("`{id}` is already {state}; edit its work in the plan to have it done again"));
        }
        let chosen = if matches!(order, Order::Skip { .. }) { State::Skipped } else { State::Cancelled };
        match (self.running.get_mut(id), &order) {
            (Some(_), Order::Retry { .. }) => {
                return Err(format!("`{id}` is running; wait for it, or cancel it first"));
            }
            (Some(running), _) => {
                running.then = Some(chosen);
                self.actions.push(Action::Abort { id: id.to_owned() });
            }
            (None, Order::Retry { .. }) if self.stopping => {
                return Err("the run is stopping; try again when it has".to_owned());
            }
            (None, Order::Retry { note, allow, from, .. }) => {
                let node = &mut self.nodes[at];
                let paused = node.task.agents().filter(|agent| self.providers.unpause(&agent.vendor));
                self.actions.extend(paused.map(|agent| Action::Resume { vendor: agent.vendor.clone() }));
                node.retry(note.clone(), allow, from.clone());
                self.enter(at, State::Waiting);
            }
            (None, _) => self.set_aside(at, chosen),
        }
        Ok(())
    }

    fn set_aside(&mut self, at: usize, state: State) {
        let failure = match state {
            State::Skipped => {
                Failure::new(Cause::Operator, Reason::Skipped, "An operator said that this was done elsewhere.")
            }
            _ => Failure::new(Cause::Operator, Reason::Cancelled, "An operator gave up on this."),
        };
        self.nodes[at].progress.failure = Some(failure);
        self.nodes[at].progress.proposal = None;
        self.enter(at, state);
    }

    fn start_what_can(&mut self, now: Timestamp) {
        while !self.stopping && self.running.len() < self.jobs {
            let can_meet = |claims: &Claims| {
                claims.vendor.as_ref().is_none_or(|vendor| !self.providers.is_paused(vendor, now))
                    && claims.locks.iter().all(|lock| !self.held.contains(lock))
            };
            let Some(at) = self.queue.best(can_meet) else { return };
            let node = &mut self.nodes[at];
            let vendor = node.claims().vendor;
            if let Some(refusal) = vendor.as_ref().and_then(|vendor| self.providers.refusal(vendor)) {
                node.progress.failure = Some(refusal.clone());
                self.enter(at, State::Blocked);
                continue;
            }
            let job = Job {
                task: node.task.clone(),
                progress: node.progress.clone(),
                budget: node.allowance(self.budget, self.spent),
            };
            let auditor = job.task.gates.audit.as_ref().map(|audit| audit.agent.vendor.clone());
            let running = Running {
                task: job.task.clone(),
                vendors: vendor.into_iter().chain(auditor).collect(),
                stale: false,
                then: None,
            };
            self.held.extend(job.task.policy.locks.iter().cloned());
            self.running.insert(job.task.id.clone(), running);
            self.actions.push(Action::Start(Box::new(job)));
            self.enter(at, State::Running);
        }
    }

    /// Moves a task to `state`, and visits its dependents if that changes anything for them.
    fn enter(&mut self, at: usize, state: State) {
        let was_done = std::mem::replace(&mut self.nodes[at].progress.state, state).is_done();
        self.place(at);
        self.record(at);
        if was_done != state.is_done() {
            for dependent in self.nodes[at].dependents.clone() {
                let unmet = &mut self.nodes[dependent].unmet;
                *unmet = if was_done { *unmet + 1 } else { *unmet - 1 };
                if self.place(dependent) {
                    self.record(dependent);
                }
            }
        }
    }

    /// Works out an unsettled task's state, and keeps the queue in step. True if the state changed.
    fn place(&mut self, at: usize) -> bool {
        let node = &mut self.nodes[at];
        let state = match self.running.get(&node.task.id) {
            _ if node.progress.state.is_settled() => node.progress.state,
            Some(running) if running.stale => State::Draining,
            Some(_) => State::Running,
            None if node.unmet > 0 => State::Waiting,
            None => State::Ready,
        };
        match state == State::Ready && node.wanted {
            true => self.queue.insert(node.rank, node.claims()),
            false => self.queue.remove(node.rank),
        }
        std::mem::replace(&mut node.progress.state, state) != state
    }

    fn record(&mut self, at: usize) {
        let node = &self.nodes[at];
        self.actions.push(Action::Record { task: node.task.clone(), progress: Box::new(node.progress.clone()) });
    }
}
