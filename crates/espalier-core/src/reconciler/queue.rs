//! The tasks that could start, best first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

/// What a task cannot start without.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claims {
    pub vendor: Option<String>,
    pub locks: Vec<String>,
    pub money: bool,
}

/// The source's priority first, then the longest remaining path, then the source's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank {
    pub priority: i64,
    pub path: Reverse<u32>,
    pub index: usize,
}

/// Tasks with the same claims share a lane, and only a lane's head is ever looked at, so a
/// thousand tasks behind one lock cost no more than one.
#[derive(Default)]
pub struct Queue {
    lane_of: HashMap<Claims, usize>,
    lanes: Vec<(Claims, BTreeSet<Rank>)>,
    heads: BTreeSet<(Rank, usize)>,
    queued: HashMap<Rank, usize>,
}

impl Queue {
    pub fn insert(&mut self, rank: Rank, claims: Claims) {
        self.remove(rank);
        let lane = *self.lane_of.entry(claims).or_insert_with_key(|claims| {
            self.lanes.push((claims.clone(), BTreeSet::new()));
            self.lanes.len() - 1
        });
        self.queued.insert(rank, lane);
        self.edit(lane, |ranks| ranks.insert(rank));
    }

    pub fn remove(&mut self, rank: Rank) {
        if let Some(lane) = self.queued.remove(&rank) {
            self.edit(lane, |ranks| ranks.remove(&rank));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    /// The index of the best task whose claims can be met.
    pub fn best(&self, can_meet: impl Fn(&Claims) -> bool) -> Option<usize> {
        self.heads.iter().find(|(_, lane)| can_meet(&self.lanes[*lane].0)).map(|(rank, _)| rank.index)
    }

    fn edit(&mut self, lane: usize, change: impl FnOnce(&mut BTreeSet<Rank>) -> bool) {
        let ranks = &mut self.lanes[lane].1;
        if let Some(head) = ranks.first() {
            self.heads.remove(&(*head, lane));
        }
        change(ranks);
        self.heads.extend(ranks.first().map(|head| (*head, lane)));
    }
}
