use espalier_core::outcome::Reason;
use serde_json::json;

use super::*;
use crate::stream::replay;

fn item(stage: &str, item: Value) -> Value {
    json!({"type": format!("item.{stage}"), "item": item})
}

#[test]
fn a_resumed_turn_counts_only_its_own_tokens_and_has_no_cost() {
    let before = Usage { input_tokens: 100, output_tokens: 10, unpriced_tokens: 110, ..Usage::default() };
    let command =
        json!({"type": "command_execution", "command": "/bin/bash -c 'make test'", "aggregated_output": "ok\n"});
    let events = [
        item("started", command.clone()),
        item("completed", command),
        item("completed", json!({"type": "agent_message", "text": "I hit your usage limit."})),
        json!({"type": "turn.completed", "usage": {"input_tokens": 500, "cached_input_tokens": 300, "output_tokens": 15}}),
    ];
    let (end, usage, transcript) = replay::<Events>(before, &events);
    assert_eq!(end, Some(End::Finished("I hit your usage limit.".to_owned())));
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (100, 300, 5));
    assert_eq!((usage.unpriced_tokens, usage.measured_cost()), (105, None));
    assert_eq!(transcript, "▸ make test\n    ok\nI hit your usage limit.\n");
}

#[test]
fn errors_are_read_from_prose() {
    let reasons = [
        ("unexpected status 401 Unauthorized: no", Reason::SignedOut),
        ("Missing environment variable: `KEY`.", Reason::SignedOut),
        ("exceeded retry limit, last status: 429 Too Many Requests", Reason::RateLimit),
        ("You’ve hit your usage limit. Try again later.", Reason::UsageLimit),
        ("The model is at capacity.", Reason::Overloaded),
        ("stream disconnected before completion", Reason::Unavailable),
    ];
    for (said, reason) in reasons {
        let (end, ..) =
            replay::<Events>(Usage::default(), &[json!({"type": "turn.failed", "error": {"message": said}})]);
        assert!(matches!(&end, Some(End::Unavailable(outage)) if outage.reason == reason), "{said}: {end:?}");
    }
}

#[test]
fn waiting_for_a_network_is_cut_short_unless_the_model_answers() {
    let mut events = vec![json!({"type": "error", "message": "Reconnecting... waiting for network"}); MOST_RETRIES];
    assert!(matches!(replay::<Events>(Usage::default(), &events).0, Some(End::Unavailable(_))));
    events.insert(1, item("completed", json!({"type": "reasoning"})));
    assert_eq!(replay::<Events>(Usage::default(), &events).0, None);
}

#[test]
fn reset_times_are_read_in_local_time() {
    let now: ZonedDateTime = "2027-01-02T05:00+02:00[+02:00]".parse().unwrap();
    let reset = |said: &str| reset_time(said, &now).map(|time| time.to_string());
    assert_eq!(reset("… or try again at 6:05 AM.").unwrap(), "2027-01-02T04:06:00Z");
    assert_eq!(reset("Try again at Jan 3rd, 2027 12:30 PM.").unwrap(), "2027-01-03T10:31:00Z");
    assert_eq!(reset("Try again later."), None);
}
