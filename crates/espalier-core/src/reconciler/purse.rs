//! A run's money. Each attempt under way holds a part of it, so that together they cannot overspend.

use std::collections::BTreeMap;

use crate::outcome::{Failure, Reason};
use crate::usage::{Budget, Usage};

pub struct Purse {
    pub budget: Budget,
    /// By attempts that have ended.
    pub spent: Usage,
    held: BTreeMap<String, Budget>,
}

impl Purse {
    pub fn new(budget: Budget) -> Self {
        Self { budget, spent: Usage::default(), held: BTreeMap::new() }
    }

    pub fn left(&self) -> Result<Budget, Failure> {
        let Self { budget, spent, .. } = self;
        budget.left_after(*spent).ok_or_else(|| {
            let message =
                format!("The run has used {spent}, and its budget is {budget}. Run the plan again to spend more.");
            Failure::of_plan(Reason::Budget, message)
        })
    }

    /// Whether attempts under way hold about all that is left, so that one more must wait for what they give back.
    pub fn is_lent_out(&self, slots: usize) -> bool {
        let crumb = self.budget.share(slots * 10);
        !self.held.is_empty() && self.left().is_ok_and(|left| crumb.least(self.free(left)) != crumb)
    }

    /// Sets aside as much of `wanted` as leaves each of the other `slots` an equal share of the budget.
    pub fn hold(&mut self, id: &str, wanted: Budget, slots: usize) -> Result<Budget, Failure> {
        let granted = wanted.least(self.budget.share(slots)).least(self.free(self.left()?));
        self.held.insert(id.to_owned(), granted);
        Ok(granted)
    }

    pub fn settle(&mut self, id: &str, used: Usage) {
        self.held.remove(id);
        self.spent += used;
    }

    fn free(&self, left: Budget) -> Budget {
        self.held.values().fold(left, |free, held| Budget {
            usd: free.usd - held.usd,
            tokens: free.tokens.saturating_sub(held.tokens),
        })
    }
}
