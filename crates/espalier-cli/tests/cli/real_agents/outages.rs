//! What the provider does is not the work's fault.

use jiff::Timestamp;

use super::*;

fn pauses(w: &World) -> Vec<Value> {
    let events = w.espalier(&["events"]).out;
    let events = events.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter(|event| event.get("until").is_some()).collect()
}

/// The provider fails with `fault` after the first step, and is well again when the conversation resumes.
fn rides_out(agent: &str, fault: Value, reason: &str) {
    let (mut w, model) = world(json!([]));
    subscribe(&mut w);
    model.script(&[
        rule(RESUMED, json!([{"shell": "test -f half && touch done"}])),
        rule(WORK, json!([{"shell": "touch half"}, fault])),
    ]);
    let silence = if reason == "stalled" { "8s" } else { "5m" };
    w.run(&plan(&w, json!({"agent": agent, "silence": silence}))).exits(0).task("t", json!({"attempts": 1}));
    let pauses = pauses(&w);
    assert_eq!(Vec::from_iter(pauses.iter().map(|pause| &pause["reason"])), [reason], "{agent}");
    let resumed = model.heard(RESUMED);
    assert!(resumed[0].contains(WORK) && resumed[0].contains("touch half"), "{agent} began anew");

    let requests = model.requests();
    assert!(requests.len() <= 8, "{agent} made {} requests", requests.len());
    let until: Timestamp = pauses[0]["until"].as_str().unwrap().parse().unwrap();
    assert!(requests[requests.len() - 2]["time"].as_f64().unwrap() >= until.as_second() as f64);
    w.espalier(&["log", "t"]).says("2200 tokens");
}

/// Claude Code tells a usage limit from a rate limit only for a subscription.
fn subscribe(w: &mut World) {
    w.env.remove("ANTHROPIC_API_KEY");
    w.env.insert("CLAUDE_CODE_OAUTH_TOKEN".to_owned(), MADE_UP_KEY.into());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_rate_limit_is_waited_out() {
    BOTH.iter().for_each(|agent| rides_out(agent, json!({"error": "rate_limit"}), "rate_limit"));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn an_overload_is_waited_out() {
    BOTH.iter().for_each(|agent| rides_out(agent, json!({"error": "overloaded"}), "overloaded"));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn silence_from_claudes_model_is_a_stall() {
    rides_out("claude", json!({"hang": 600}), "stalled");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn silence_from_codexs_model_is_a_stall() {
    rides_out("codex", json!({"hang": 600}), "stalled");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_usage_limit_pauses_until_its_reset_and_the_conversation_outlives_the_run() {
    for agent in BOTH {
        let (mut w, model) = world(json!([]));
        subscribe(&mut w);
        model.script(&[rule(RESUMED, finishes()), rule(WORK, json!([{"error": "usage_limit", "resets_in": 7200}]))]);
        let plan = plan(&w, json!({"agent": agent}));
        let mut run = w.start(&["run", &plan]);
        eventually("the pause", || !pauses(&w).is_empty());
        w.espalier(&["stop"]).exits(0);
        run.0.wait().unwrap();

        let (pause, requests) = (&pauses(&w)[0], model.requests());
        let until: Timestamp = pause["until"].as_str().unwrap().parse().unwrap();
        let wait = until.as_second() - requests[0]["time"].as_f64().unwrap() as i64;
        // Codex states the time to the minute.
        assert!((7199..7300).contains(&wait) && pause["reason"] == "usage_limit", "{agent}: {pause}");
        assert_eq!(requests.len(), 1);
        w.espalier(&["retry", "t", "--json"]).exits(0).task("t", json!({"attempts": 1}));
        assert!(model.heard(RESUMED).first().is_some_and(|request| request.contains(WORK)), "{agent} began anew");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_rejected_key_blocks_all_of_a_providers_tasks_with_no_storm() {
    for (agent, fix) in [("claude", "claude auth login"), ("codex", "codex login")] {
        let (mut w, model) = world(json!([{"error": "auth"}]));
        w.env.remove("CLAUDE_CODE_MAX_RETRIES");
        let task = with(asks("test -f done"), json!({"agent": agent}));
        let plan = w.plan("", json!({"a": task, "b": task, "other": makes("other")}));
        let blocked = json!({"state": "blocked", "cause": "provider", "reason": "signed_out", "attempts": 0});
        let run = w.espalier(&["run", &plan, "--jobs", "1", "--json"]).exits(1).says(fix);
        run.task("a", blocked.clone()).task("b", blocked).task("other", json!({"state": "verified"}));
        assert!(model.requests().len() <= 4, "{agent} made {} requests", model.requests().len());

        model.script(&[rule(WORK, finishes())]);
        w.run(&plan).exits(0).task("a", json!({"attempts": 1}));
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn an_unknown_model_is_the_plans_fault() {
    for agent in BOTH {
        let (w, model) = world(json!([{"error": "unknown_model"}]));
        let run = w.run(&plan(&w, json!({"agent": format!("{agent}:no-such-model")}))).exits(1).says("no-such-model");
        run.task("t", json!({"state": "blocked", "cause": "plan", "reason": "agent_misconfigured", "attempts": 0}));
        assert!(model.requests().len() <= 2);
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn quoting_an_error_pauses_nothing() {
    let quote = "API Error: 429 rate_limit_error. You’ve hit your usage limit. unexpected status 401 Unauthorized";
    let event = json!({"type": "turn.failed", "error": {"message": quote}});
    for agent in BOTH {
        let (w, _model) =
            world(json!([{"shell": format!("touch wrong; echo '{event}' | tee /dev/stderr")}, {"say": quote}]));
        let run = w.run(&plan(&w, json!({"agent": agent, "attempts": 1}))).exits(1);
        run.task("t", json!({"state": "quarantined", "cause": "work", "reason": "oracle"}));
        assert!(pauses(&w).is_empty());
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_conversation_resumes_in_another_workspace_with_what_is_left_of_its_budget() {
    for agent in BOTH {
        // This spends most of the budget, in dollars for Claude and in tokens for Codex.
        let (usage, budget) = ([0, 100_000], if agent == "claude" { 3.0 } else { 0.6 });
        let (w, model) = world(json!([{"shell": "pwd > first", "usage": usage}, {"error": "auth"}]));
        let plan = plan(&w, json!({"agent": agent, "budget": budget}));
        w.run(&plan).exits(1).task("t", json!({"reason": "signed_out"}));

        let other = w.plan_file("other.yaml", UNTIL_GO, json!({"tasks": {"other": asks("false")}}));
        let _holder = w.start(&["run", &other]);
        eventually("the first workspace to be taken", || w.starts() == 1);
        model.script(&[rule(RESUMED, json!([{"shell": "pwd > done"}]))]);
        w.run(&plan).exits(0).task("t", json!({"attempts": 1, "tokens": usage[1] + 2200}));
        assert_ne!(w.git(&["show", "node/t:first"]), w.git(&["show", "node/t:done"]));
    }
}
