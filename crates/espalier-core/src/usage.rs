//! What agents spend, and the limits on it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Only what an agent itself reported. Never an estimate.
    pub cost_usd: f64,
    /// Input that was not read from the provider's cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// The input and output tokens for which no cost was reported.
    pub unpriced_tokens: u64,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The measured cost, unless all that is known is a number of tokens.
    pub fn measured_cost(&self) -> Option<f64> {
        (self.cost_usd > 0.0 || self.unpriced_tokens == 0).then(|| (self.cost_usd * 1e6).round() / 1e6)
    }

    /// What was used after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, (self.cost_usd - earlier.cost_usd).max(0.0), u64::saturating_sub)
    }

    fn combine(self, other: Self, cost_usd: f64, tokens: fn(u64, u64) -> u64) -> Self {
        Self {
            cost_usd,
            input_tokens: tokens(self.input_tokens, other.input_tokens),
            cached_tokens: tokens(self.cached_tokens, other.cached_tokens),
            output_tokens: tokens(self.output_tokens, other.output_tokens),
            unpriced_tokens: tokens(self.unpriced_tokens, other.unpriced_tokens),
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = self.combine(more, self.cost_usd + more.cost_usd, u64::saturating_add);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = if self.cost_usd > 0.0 && self.cost_usd < 0.1 { 3 } else { 2 };
        match (self.measured_cost(), self.unpriced_tokens) {
            (Some(cost), 0) => write!(f, "${cost:.digits$}"),
            (Some(cost), tokens) => write!(f, "${cost:.digits$} and {tokens} tokens with no reported cost"),
            (None, tokens) => write!(f, "{tokens} tokens with no reported cost"),
        }
    }
}

/// A limit in dollars, and one in tokens for agents that report no cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub usd: f64,
    pub tokens: u64,
}

impl Budget {
    pub const TASK: Self = Self::of_dollars(10.0);
    pub const RUN: Self = Self::of_dollars(100.0);
    const TOKENS_PER_DOLLAR: f64 = 250_000.0;

    /// A budget whose token limit keeps step with its dollars.
    pub const fn of_dollars(usd: f64) -> Self {
        Self { usd, tokens: (usd * Self::TOKENS_PER_DOLLAR).ceil() as u64 }
    }

    /// What remains after `used`, unless either limit is reached.
    pub fn left_after(self, used: Usage) -> Option<Self> {
        let left = Self { usd: self.usd - used.cost_usd, tokens: self.tokens.saturating_sub(used.unpriced_tokens) };
        (left.usd > 0.0 && left.tokens > 0).then_some(left)
    }

    pub fn share(self, parts: usize) -> Self {
        Self { usd: self.usd / parts as f64, tokens: self.tokens.div_ceil(parts as u64) }
    }

    pub fn least(self, other: Self) -> Self {
        Self { usd: self.usd.min(other.usd), tokens: self.tokens.min(other.tokens) }
    }
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "${} or {} tokens", self.usd, self.tokens)
    }
}
