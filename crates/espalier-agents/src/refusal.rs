//! What it means when a provider refuses a request, and so whose fault that is.

use espalier_core::outcome::{Outage, Reason};
use espalier_core::text::headline;
use jiff::Timestamp;

use crate::End;

/// What a provider's refusal means, by its HTTP status. No status means that it was never reached.
pub fn refusal(program: &str, status: Option<u64>, said: &str, sign_in: &str) -> End {
    let said = headline(said, 400);
    let said = said.trim_end_matches('.');

    let is_too_long = ["too long", "context window", "context length"].iter().any(|words| said.contains(words));
    match status {
        Some(401 | 403) => End::outage(
            Reason::SignedOut,
            format!("`{program}` is not signed in: {said}. To go on, {sign_in}, then run the plan again."),
        ),
        Some(402) => End::outage(
            Reason::SignedOut,
            format!("`{program}` has no credit: {said}. Add credit, then run the plan again."),
        ),
        Some(429) => End::outage(Reason::RateLimit, format!("`{program}` is rate limited: {said}.")),
        Some(503 | 529) => End::outage(Reason::Overloaded, format!("`{program}`'s provider is overloaded: {said}.")),
        Some(400 | 413) if is_too_long => End::Failed(format!("ran out of context: {said}")),
        Some(400..=407 | 410..=498) => {
            End::Misconfigured(format!("`{program}`'s provider rejected the request: {said}. Check the agent's model."))
        }
        _ => End::outage(Reason::Unavailable, format!("`{program}` cannot get through to its provider: {said}.")),
    }
}

pub fn usage_limit(program: &str, said: &str, resets_at: Option<Timestamp>) -> End {
    let message = format!("`{program}` has reached its usage limit: {}.", headline(said, 400).trim_end_matches('.'));
    End::Unavailable(Outage { reason: Reason::UsageLimit, message, resets_at })
}

pub fn is_error_status(number: &u64) -> bool {
    (400..600).contains(number)
}

/// The HTTP status that an error's prose states, as in `unexpected status 502`.
pub fn stated_status(said: &str) -> Option<u64> {
    let said = said.to_lowercase();
    let after_a_label = ["status", "api error", "http"].into_iter().flat_map(|label| said.split(label).skip(1));
    let number =
        |rest: &str| rest.trim_start_matches([':', ' ', '"']).split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    after_a_label.filter_map(number).find(is_error_status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_number_that_is_an_http_error_is_a_status() {
        let said = [
            "last status: 429 Too Many",
            r#"{"status":400}"#,
            "exit status 127",
            "status 5000",
            "status 200, HTTP 503",
        ];
        assert_eq!(said.map(stated_status), [Some(429), Some(400), None, None, Some(503)]);
    }
}
