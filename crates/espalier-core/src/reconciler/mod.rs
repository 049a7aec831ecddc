//! The one scheduler. Given an input and the time, it answers with actions, and does nothing itself.

mod messages;
mod node;
mod providers;
mod purse;
mod queue;
mod redo;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

pub use self::messages::{Action, Input, Job, Listed, Order};
use self::node::Node;
use self::providers::Providers;
use self::purse::Purse;
use self::queue::{Claims, Queue};
pub use self::redo::{builds_on, fallout};
use crate::outcome::{Cause, Failure, Outcome, Reason, Verdict};
use crate::progress::{Outlay, Progress, State};
use crate::task::Task;
use crate::usage::{Budget, Usage};

struct Running {
    task: Arc<Task>,
    vendors: Vec<String>,
    stale: bool,
    outlay: Outlay,
    /// The state that an operator chose for it meanwhile.
    then: Option<State>,
}

pub struct Reconciler {
    jobs: usize,
    purse: Purse,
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
            purse: Purse::new(budget),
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
                Input::Conversing { id, conversation } => self.remember(&id, |it| it.conversation = Some(conversation)),
                Input::Claiming { id, claim } => self.remember(&id, |it| it.claim = Some(claim)),
                Input::Spending { id, usage } => self.note_spending(&id, usage, now),
                Input::Finished { id, outcome } => self.finish(&id, *outcome, now),
                Input::Limited { jobs, budget } => (self.jobs, self.purse.budget) = (jobs.max(1), budget),
                Input::Renewed { spent } => self.renew(spent),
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

    /// Whether it has been told to stop, and nothing is left running.
    pub fn has_stopped(&self) -> bool {
        self.stopping && self.running.is_empty()
    }

    /// Whether this version of the task is in the last observation.
    pub fn knows(&self, task: &Task) -> bool {
        self.index.get(&task.id).is_some_and(|at| self.nodes[*at].task.version() == task.version())
    }

    fn observe(&mut self, listed: Vec<Listed>) {
        let mut known: Vec<_> = self.nodes.drain(..).map(Some).collect();
        let mut is_new = Vec::with_capacity(listed.len());
        for Listed { task, progress, wanted } in listed {
            let before = self.index.get(&task.id).and_then(|at| known[*at].take());
            let was = before.as_ref().map(|node| node.progress.identity.clone());
            is_new.push(was.as_ref() != Some(&task.identity));
            let mut node = match before {
                Some(mut same) if same.task.version() == task.version() => {
                    if same.progress.identity != task.identity && !self.running.contains_key(&task.id) {
                        same.progress.resume(&task);
                    }
                    Node { task, wanted: wanted || same.wanted, ..same }
                }
                other => {
                    let mut progress = progress.map_or_else(|| Progress::new(&task), |progress| *progress);
                    progress.runs = other.map_or(progress.runs, |node| node.progress.runs);
                    Node { wanted, ..Node::new(task, progress) }
                }
            };
            node.is_listed = true;
            self.nodes.push(node);
        }
        let vanished = known.into_iter().flatten().filter(|node| self.running.contains_key(&node.task.id));
        self.nodes.extend(vanished.map(|node| Node { wanted: false, is_listed: false, ..node }));
        self.link();
        for (id, running) in &mut self.running {
            let node = &self.nodes[self.index[id]];
            let is_stale = !node.is_listed || node.task.version() != running.task.version();
            if is_stale && !running.stale {
                self.actions.push(Action::Drain { id: id.clone() });
            }
            running.stale = is_stale;
        }
        for at in 0..self.nodes.len() {
            if self.place(at) || is_new.get(at) == Some(&true) {
                self.record(at);
            }
        }
    }

    fn link(&mut self) {
        self.queue = Queue::default();
        self.index = self.nodes.iter().enumerate().map(|(at, node)| (node.task.id.clone(), at)).collect();
        self.nodes.iter_mut().enumerate().for_each(|(at, node)| node.unlink(at));
        for at in (0..self.nodes.len()).rev() {
            let (task, rank) = (self.nodes[at].task.clone(), self.nodes[at].rank);
            for &need in task.needs.iter().filter_map(|need| self.index.get(need)) {
                // A need that is no longer reported is met.
                if self.nodes[need].is_listed {
                    self.nodes[at].unmet += usize::from(!self.nodes[need].progress.state.is_done());
                    let need = &mut self.nodes[need];
                    need.dependents.push(at);
                    need.rank.priority = need.rank.priority.min(rank.priority);
                    need.rank.path = need.rank.path.min(Reverse(rank.path.0 + 1));
                }
            }
        }
    }

    fn renew(&mut self, spent: Usage) {
        self.purse.spent = spent;
        self.providers.relent();
        for at in 0..self.nodes.len() {
            let node = &self.nodes[at];
            let may_be_mended = |failure: &Failure| match failure.reason {
                Reason::Checkout => true,
                Reason::Budget => self.has_money(at),
                // Each try at an audit is paid for.
                Reason::Audit | Reason::Stalled => false,
                _ => matches!(failure.cause, Cause::Provider | Cause::System),
            };
            if node.progress.state == State::Blocked && node.progress.failure.as_ref().is_some_and(may_be_mended) {
                self.enter(at, State::Waiting);
            }
        }
    }

    fn remember(&mut self, id: &str, note: impl FnOnce(&mut Progress)) {
        if let Some(&at) = self.index.get(id).filter(|_| self.running.get(id).is_some_and(|running| !running.stale)) {
            note(&mut self.nodes[at].progress);
            self.record(at);
        }
    }

    fn has_money(&self, at: usize) -> bool {
        self.purse.left().is_ok() && self.nodes[at].allowance().is_ok()
    }

    fn note_spending(&mut self, id: &str, usage: Usage, now: Timestamp) {
        let (Some(running), Some(&at)) = (self.running.get_mut(id), self.index.get(id)) else { return };
        if usage == running.outlay.usage {
            return;
        }
        let progress = &mut self.nodes[at].progress;
        // If the conversation is resumed after a kill, its CLI reports this again.
        if let Some(conversation) = &mut progress.conversation {
            conversation.reported += usage.since(running.outlay.usage);
        }
        running.outlay = Outlay { usage, to: now, ..running.outlay };
        progress.outlay = Some(running.outlay);
        self.record(at);
    }

    fn finish(&mut self, id: &str, outcome: Outcome, now: Timestamp) {
        let Some(running) = self.running.remove(id) else { return };
        running.task.policy.locks.iter().for_each(|lock| _ = self.held.remove(lock));
        self.purse.settle(id, outcome.usage);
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
        // Only the attempt can tell whether it was in time, as an item may vanish by its own write.
        let is_superseded = node.task.version() != running.task.version() || node.progress.state.is_settled();
        let used_its_share = outcome.usage != Usage::default()
            && matches!(&outcome.verdict, Verdict::Failed(failure) if failure.reason == Reason::Budget);
        node.progress.outlay = None;
        let state = match if is_superseded { node.progress.state } else { node.absorb(outcome) } {
            State::Blocked if used_its_share && !is_superseded && self.has_money(at) => {
                self.nodes[at].progress.failure = None;
                State::Waiting
            }
            state => state,
        };
        match running.then.filter(|_| !state.is_proven()) {
            Some(chosen) => self.set_aside(at, chosen),
            None => self.enter(at, state),
        }
    }

    fn obey(&mut self, order: Order) -> Result<(), String> {
        if let Order::Redo { rejected } = &order {
            return self.redo(rejected);
        }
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

    fn redo(&mut self, rejected: &BTreeMap<String, Failure>) -> Result<(), String> {
        // Those that have vanished come last, and will publish nothing.
        let listed = self.nodes.iter().take_while(|node| node.is_listed);
        let fallen = fallout(listed.map(|node| (&*node.task, &node.progress)), rejected);
        let mut ids = fallen.iter().map(|(at, _)| &self.nodes[*at].task.id);
        if let Some(id) = ids.find(|id| self.running.contains_key(*id)) {
            return Err(format!("`{id}` is being built on this work; land again when that has ended"));
        }
        for (at, failure) in fallen {
            let node = &mut self.nodes[at];
            if node.progress.state == State::Verified {
                self.actions.push(Action::Withdraw { task: node.task.clone() });
                node.progress.reopen(failure);
                self.enter(at, State::Waiting);
            }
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
        // A source may report more items at any time, but a plan has no more tasks than it lists.
        let is_a_plan = self.nodes.first().is_some_and(|node| node.task.item().is_none());
        let slots = if is_a_plan { self.jobs.min(self.nodes.len()) } else { self.jobs };
        while !self.stopping && self.running.len() < self.jobs {
            let is_lent_out = self.purse.is_lent_out(slots);
            let can_meet = |claims: &Claims| {
                claims.vendor.as_ref().is_none_or(|vendor| !self.providers.is_paused(vendor, now))
                    && claims.locks.iter().all(|lock| !self.held.contains(lock))
                    && !(claims.money && is_lent_out)
            };
            let Some(at) = self.queue.best(can_meet) else { return };
            let node = &mut self.nodes[at];
            let Claims { vendor, money, .. } = node.claims();
            let refusal = vendor.as_ref().and_then(|vendor| self.providers.refusal(vendor)).cloned();
            if let Some(refusal) = refusal.or_else(|| node.admit(now).err()) {
                node.progress.failure = Some(refusal);
                self.enter(at, State::Blocked);
                continue;
            }
            let budget = match node.allowance() {
                Ok(own) if money => self.purse.hold(&node.task.id, own, slots),
                own => own,
            };
            let job = Job { task: node.task.clone(), progress: node.progress.clone(), budget };
            let auditor = job.task.gates.audit.as_ref().map(|audit| audit.agent.vendor.clone());
            let running = Running {
                task: job.task.clone(),
                vendors: vendor.into_iter().chain(auditor).collect(),
                stale: false,
                outlay: Outlay { from: now, ..Outlay::default() },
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
            None if node.unmet > 0 || node.progress.hold(&node.task).is_some() => State::Waiting,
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
