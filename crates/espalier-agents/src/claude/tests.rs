use espalier_core::outcome::Reason;
use serde_json::json;

use super::*;
use crate::stream::replay;

fn play(events: &[Value]) -> (Option<End>, Usage, String) {
    replay::<Events>(Usage::default(), events)
}

fn failure(status: Value, said: &str) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": true, "terminal_reason": "api_error",
           "api_error_status": status, "result": said})
}

fn outage(events: &[Value]) -> Outage {
    match play(events).0 {
        Some(End::Unavailable(outage)) => outage,
        other => panic!("{other:?} is no outage"),
    }
}

#[test]
fn a_turn_becomes_a_transcript_and_every_model_is_paid_for() {
    let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": "make"}});
    let model = json!({"inputTokens": 10, "cacheCreationInputTokens": 5, "cacheReadInputTokens": 70,
                       "outputTokens": 3, "costUSD": 0.25});
    let (end, usage, transcript) = play(&[
        json!({"type": "assistant", "message": {"id": "a", "content": [{"text": "Building."}, call]}}),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "one\ntwo"}]}}),
        json!({"type": "result", "result": "Built.", "total_cost_usd": 9.0,
               "model_usage_since_last_result": {"large": model, "small": model}}),
    ]);
    assert_eq!(end, Some(End::Finished("Built.".to_owned())));
    assert_eq!(
        usage,
        Usage { cost_usd: 0.5, input_tokens: 30, cached_tokens: 140, output_tokens: 6, unpriced_tokens: 0 }
    );
    assert_eq!(transcript, "Building.\n▸ Bash make\n    one\n    two\n");
}

#[test]
fn a_killed_turn_has_tokens_but_no_cost() {
    let block = json!({"type": "assistant", "message": {"id": "a", "usage": {"input_tokens": 40, "output_tokens": 2}}});
    let (end, usage, _) = play(&[block.clone(), block]);
    assert_eq!((end, usage.unpriced_tokens, usage.measured_cost()), (None, 42, None));
}

#[test]
fn a_success_that_is_an_error_is_read_by_its_status() {
    let reasons = [
        (json!(401), Reason::SignedOut),
        (json!(429), Reason::RateLimit),
        (json!(529), Reason::Overloaded),
        (json!(500), Reason::Unavailable),
        (json!(null), Reason::Unavailable),
    ];
    for (status, reason) in reasons {
        assert_eq!(outage(&[failure(status, "No.")]).reason, reason);
    }
    assert!(matches!(play(&[failure(json!(404), "No such model.")]).0, Some(End::Misconfigured(_))));
    assert!(matches!(play(&[failure(json!(400), "Prompt is too long")]).0, Some(End::Failed(_))));
}

#[test]
fn only_a_rejection_makes_a_usage_limit() {
    let limit =
        |status: &str| json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": 99}});
    let rejected = outage(&[limit("rejected"), failure(json!(429), "No.")]);
    assert_eq!((rejected.reason, rejected.resets_at), (Reason::UsageLimit, Timestamp::from_second(99).ok()));
    let warned = outage(&[limit("allowed_warning"), failure(json!(429), "No.")]);
    assert_eq!((warned.reason, warned.resets_at), (Reason::RateLimit, None));
}

#[test]
fn retries_are_cut_short() {
    let retry =
        |attempt: u64| json!({"type": "system", "subtype": "api_retry", "attempt": attempt, "error_status": 429});
    assert_eq!(play(&[retry(1)]).0, None);
    assert_eq!(outage(&[retry(MOST_RETRIES)]).reason, Reason::RateLimit);
}

#[test]
fn a_long_wait_that_the_provider_asks_for_becomes_the_reset_time() {
    let retry =
        json!({"type": "system", "subtype": "api_retry", "attempt": 1, "error_status": 429, "retry_delay_ms": 50_000});
    let earliest = Timestamp::now().checked_add(SignedDuration::from_secs(50)).ok();
    assert!(outage(&[retry]).resets_at >= earliest);
}
