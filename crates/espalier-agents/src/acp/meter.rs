//! What a turn has used. The protocol reports a session's running cost and the size of its context
//! as it goes, but tokens only at the end of a turn, and only if the agent chooses to.

use agent_client_protocol::v1::schema::{self, UsageUpdate};
use espalier_core::usage::Usage;

#[derive(Default)]
pub struct Meter {
    /// What the session had reported before this turn.
    before: Usage,
    cost: Option<f64>,
    tokens: Option<Usage>,
    context: Option<u64>,
    /// Each token that joins the context is paid for at least once, so this never overstates.
    growth: u64,
}

impl Meter {
    /// `before` is `None` for a new session.
    pub fn new(before: Option<Usage>) -> Self {
        Self { before: before.unwrap_or_default(), context: before.is_none().then_some(0), ..Self::default() }
    }

    pub fn update(&mut self, update: &UsageUpdate) {
        let earlier = self.context.replace(update.used).unwrap_or(update.used);
        self.growth = self.growth.saturating_add(update.used.saturating_sub(earlier));
        let dollars = update.cost.as_ref().filter(|cost| cost.currency.eq_ignore_ascii_case("USD"));
        self.cost = dollars.map(|cost| cost.amount.max(0.0)).or(self.cost);
    }

    pub fn finish(&mut self, usage: &schema::Usage) {
        let [cached_tokens, written, thought] =
            [usage.cached_read_tokens, usage.cached_write_tokens, usage.thought_tokens].map(Option::unwrap_or_default);
        // Agents differ on whether input includes what the cache had. The total tells.
        let apart = usage.input_tokens.saturating_add(usage.output_tokens).saturating_add(cached_tokens);
        let overlap = if usage.total_tokens < apart { cached_tokens } else { 0 };
        self.tokens = Some(Usage {
            input_tokens: usage.input_tokens.saturating_sub(overlap).saturating_add(written),
            cached_tokens,
            output_tokens: usage.output_tokens.saturating_add(thought),
            ..Usage::default()
        });
    }

    /// Totals are meant to span the session. One that has not grown shows an agent that counts afresh.
    pub fn used(&self) -> Usage {
        let told =
            self.tokens.map(|all| if all.tokens() > self.before.tokens() { all.since(self.before) } else { all });
        let mut used = told.unwrap_or_default();
        used.input_tokens += self.growth.saturating_sub(used.tokens());
        let (cost, paid) = (self.cost.unwrap_or_default(), self.before.cost_usd);
        let unpriced_tokens = if cost > 0.0 { 0 } else { used.tokens() };
        Usage { cost_usd: if cost >= paid { cost - paid } else { cost }, unpriced_tokens, ..used }
    }

    pub fn reported(&self) -> Usage {
        Usage { cost_usd: self.cost.unwrap_or(self.before.cost_usd), ..self.tokens.unwrap_or(self.before) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn cached_input_is_left_out_however_it_is_counted() {
        for (input, total) in [(1000, 1050), (100, 1050)] {
            let mut meter = Meter::new(None);
            let usage =
                json!({"inputTokens": input, "outputTokens": 50, "cachedReadTokens": 900, "totalTokens": total});
            meter.finish(&from_value(usage).unwrap());
            assert_eq!((meter.used().unpriced_tokens, meter.used().cached_tokens), (150, 900));
        }
    }

    #[test]
    fn a_resumed_session_is_not_charged_twice() {
        let mut meter = Meter::new(Some(Usage { cost_usd: 1.0, input_tokens: 700, ..Usage::default() }));
        for (used, amount) in [(700, 1.25), (900, 1.5)] {
            meter.update(&UsageUpdate::new(used, 9000).cost(schema::Cost::new(amount, "USD")));
        }
        assert_eq!((meter.used().cost_usd, meter.used().tokens()), (0.5, 200));
        meter.finish(&schema::Usage::new(1100, 1000, 100));
        assert_eq!((meter.used().tokens(), meter.used().unpriced_tokens, meter.reported().tokens()), (400, 0, 1100));
    }

    #[test]
    fn only_dollars_are_a_cost() {
        let mut meter = Meter::new(None);
        meter.update(&UsageUpdate::new(300, 9000).cost(schema::Cost::new(7.0, "credits")));
        assert_eq!((meter.used().measured_cost(), meter.used().unpriced_tokens), (None, 300));
    }
}
