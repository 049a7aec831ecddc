//! The Agent Client Protocol, with a stand-in at the other end.

use super::*;

const TOOL_CALL: &str = r#"update tool_call '"toolCallId": "c", "title": "make all", "status": "in_progress"'"#;

fn run(script: &str, keys: Value) -> (World, Output) {
    let w = World::new();
    let run = w.run(&plan(&w, &speaker(&w, script), keys));
    (w, run)
}

#[test]
fn a_turn_is_permitted_transcribed_and_paid_for() {
    let script = format!(
        r#"say 'I will '; say 'make it.'; {TOOL_CALL}
        update from_a_later_version '"x": 1'
        option() {{ printf '{{"optionId": "%s", "name": "", "kind": "%s"}}' $1 $1; }}
        ask session/request_permission "\"toolCall\": {{\"toolCallId\": \"c\"}},
            \"options\": [$(option reject_once), $(option allow_always), $(option allow_once)]"
        case $line in *allow_once*) touch done; esac
        ask fs/read_text_file '"path": "/README.md"'
        case $line in *-32601*) ;; *) rm done; esac
        update tool_call_update '"toolCallId": "c", "status": "completed", "content": [{{"type": "content", "content": {{"type": "text", "text": "Built."}}}}]'
        update usage_update '"used": 10, "size": 99, "cost": {{"amount": 0.25, "currency": "USD"}}'
        answer '{{"stopReason": "end_turn", "usage": {{"inputTokens": 30, "outputTokens": 4, "totalTokens": 34}}}}'"#
    );
    let (w, run) = run(&script.replace(",\n", ","), json!({"agent": "it:large", "timeout": "1m"}));
    run.exits(0).task("t", json!({"cost_usd": 0.25, "tokens": 34}));
    w.espalier(&["log", "t"]).says("I will make it.\n▸ make all\n    Built.\n");
    assert_eq!(requests(&w, "session/set_config_option")[0]["configId"], "brain");
}

#[test]
fn each_ending_has_its_cause() {
    let endings = [
        ("refuse -32000 'Authentication required'", "provider", "signed_out"),
        ("refuse 404 'No such model'", "plan", "agent_misconfigured"),
        ("refuse -32603 'A bug'", "plan", "agent_misconfigured"),
        ("exit 1", "plan", "agent_misconfigured"),
        ("say Hello; refuse -32603 'A bug'", "work", "work_failed"),
        ("touch done; say Hello; exit 0", "work", "work_failed"),
        (r#"touch done; answer '{"stopReason": "refusal"}'"#, "work", "work_failed"),
    ];
    for (script, cause, reason) in endings {
        run(script, json!({})).1.exits(1).task("t", json!({"cause": cause, "reason": reason}));
    }
    run("finish", json!({"agent": "it:huge"})).1.exits(1).says("refuses the model `huge`");
    let w = World::new();
    w.run(&plan(&w, &json!({"vendor": "other", "acp": "no-such-agent --acp"}), json!({}))).exits(1).says("not found");
}

#[test]
fn a_turn_past_its_budget_is_cancelled_and_its_last_tokens_count() {
    let script = r#"touch done; update usage_update '"used": 900, "size": 9999'; listen
        answer '{"stopReason": "end_turn", "usage": {"inputTokens": 900, "outputTokens": 50, "totalTokens": 950}}'"#;
    let (w, run) = run(script, json!({"budget": {"usd": 1, "tokens": 500}}));
    run.exits(1).task("t", json!({"reason": "budget", "attempts": 0, "tokens": 950}));
    assert_eq!(requests(&w, "session/cancel"), [json!({"sessionId": "s1"})]);
}

#[test]
fn silence_is_a_stall_unless_a_tool_runs_and_the_conversation_is_taken_up_where_it_can_be() {
    let script =
        format!("if [ -f half ]; then {TOOL_CALL}; sleep 3; touch done; finish; else touch half; listen; finish; fi");
    let cases = [
        (r#"{"loadSession": true}"#, false, "session/load", true),
        (r#"{"loadSession": true, "sessionCapabilities": {"resume": {}}}"#, false, "session/resume", true),
        (r#"{"loadSession": true}"#, true, "session/load", false),
        ("{}", false, "session/new", false),
    ];
    let case = |(capabilities, forgets, method, is_resumed): (&str, bool, &str, bool)| {
        let w = World::new();
        write(&w.probe, &[(if forgets { "forget" } else { "remember" }, "")]);
        let keys = json!({"silence": "2s", "env": {"CAPABILITIES": capabilities}});
        w.run(&plan(&w, &speaker(&w, &script), keys)).exits(0).task("t", json!({"attempts": 1}));
        w.espalier(&["events"]).says("stalled");
        let told = requests(&w, "session/prompt").pop().unwrap()["prompt"][0]["text"].to_string();
        assert_eq!((told.contains("You were interrupted"), told.contains(WORK)), (is_resumed, !is_resumed));
        assert!(!requests(&w, method).is_empty() && !w.espalier(&["log", "t"]).out.contains("Replayed."));
    };
    std::thread::scope(|scope| cases.into_iter().for_each(|it| _ = scope.spawn(move || case(it))));
}

#[test]
fn the_session_is_given_a_server_for_the_attempts_tools() {
    let (w, run) = run("touch done; echo $ESPALIER_SOCKET > $P/address; finish", json!({"proof": true}));
    run.exits(1).task("t", json!({"reason": "proof"}));
    let server = requests(&w, "session/new").pop().unwrap()["mcpServers"][0].clone();
    assert_eq!(std::fs::canonicalize(server["command"].as_str().unwrap()).ok(), std::fs::canonicalize(ESPALIER).ok());
    assert_eq!(server["args"], json!(["mcp"]));
    assert_eq!(server["env"], json!([{"name": "ESPALIER_SOCKET", "value": w.probed("address").trim()}]));
}

#[test]
fn an_agent_has_a_vendor_and_one_way_to_run() {
    let w = World::new();
    let check = |agent: Value, keys: Value| w.espalier(&["check", &plan(&w, &agent, keys)]);
    check(json!({"vendor": "x"}), json!({})).exits(2).says("add one of `command`, `acp` and `tmux`");
    check(json!({"vendor": "x", "acp": "a", "tmux": "b"}), json!({})).exits(2).says("both `acp` and `tmux`");
    check(json!({"tmux": "aider"}), json!({})).exits(2).says("`vendor` is missing");
    check(json!({"tmux": "claude --verbose"}), json!({"audit": "gemini"})).exits(0);
    check(json!({"tmux": "claude"}), json!({"audit": "claude"})).exits(2).says("anthropic");
    check(json!({"vendor": "Gemini", "acp": "a"}), json!({"audit": "gemini"})).exits(2).says("google");
}
