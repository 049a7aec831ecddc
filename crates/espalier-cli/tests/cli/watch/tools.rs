//! Tools write for the current version only, and once.

use super::*;

fn post(keys: Value) -> Value {
    let command = r#"echo "$ESPALIER_KEY $(cat)" >> probe/posts; echo "post $(wc -l < probe/posts)""#;
    json!({"post": with(json!({"description": "Post a note", "command": command}), keys)})
}

fn reviewer(tool: Value) -> Value {
    json!({"oracle": {"tool": "post"}, "publish": "none", "tools": post(tool)})
}

#[test]
fn a_repeat_does_what_the_effect_says() {
    let calls = r#"for input in '{"a": 1, "b": 2}' '{"b":2,"a":1}' '{"a": 3}'; do espalier tool post "$input"; done > $P/answers"#;
    for (effect, answers) in [("write", [1, 1, 2]), ("once", [1, 1, 1]), ("read", [1, 2, 3])] {
        let w = World::new();
        let path = workflow(&w, &format!("{calls}; touch scrap"), reviewer(json!({"effect": effect})));
        report(&w, json!([{"id": "a"}]));
        once(&w, &path).exits(0).task("a", json!({"state": "verified", "branch": null, "next": null}));
        assert_eq!(w.probed("answers"), answers.map(|number| format!("post {number}\n")).concat(), "{effect}");
        assert_eq!(Vec::from_iter(w.branches()), ["main"]);
    }
}

#[test]
fn a_call_whose_answer_was_lost_comes_again_with_its_key() {
    let w = World::new();
    let command = "echo $ESPALIER_KEY >> probe/keys; test -f probe/go || sleep 1000";
    let path = workflow(&w, "espalier tool post", reviewer(json!({"command": command})));
    report(&w, json!([{"id": "a"}]));
    let watch = w.start(&["watch", &path]);
    eventually("the call", || !w.probed("keys").is_empty());
    drop(watch);
    go(&w);
    eventually("the lock to be free", || once(&w, &path).code == Some(0));
    let keys = w.probed("keys");
    assert!(matches!(keys.lines().collect::<Vec<_>>()[..], [first, second] if first == second), "{keys}");
}

#[test]
fn a_recorded_call_needs_no_agent_after_a_kill() {
    let w = World::new();
    let path = workflow(&w, "espalier tool post; touch $P/posted; sleep 1000", reviewer(json!({})));
    report(&w, json!([{"id": "a"}]));
    let watch = w.start(&["watch", &path]);
    eventually("the call", || w.probe.join("posted").exists());
    drop(watch);
    eventually("the lock to be free", || once(&w, &path).code == Some(0));
    assert_eq!((w.starts(), w.probed("posts").lines().count()), (1, 1));
}

#[test]
fn a_write_is_refused_if_the_item_changed_or_cannot_be_seen() {
    for (items, why) in
        [("[]", "no longer open"), (r#"[{"id": "a", "version": 2}]"#, "has changed"), ("[", "cannot be read")]
    {
        let w = World::new();
        let script = format!("{UNTIL_GO}; espalier tool post 2> $P/draft; mv $P/draft $P/refusal; sleep 1000");
        let path = workflow(&w, &script, with(reviewer(json!({})), json!({"poll": "1h"})));
        report(&w, json!([{"id": "a"}]));
        let _watch = w.start(&["watch", &path]);
        eventually("the agent", || w.starts() == 1);
        replace(&w, "items.json", &format!(r#"{{"items": {items}}}"#));
        go(&w);
        eventually("the refusal", || w.probe.join("refusal").exists());
        assert!(w.probed("refusal").contains(why), "{}", w.probed("refusal"));
        assert_eq!(w.probed("posts"), "");
    }
}

#[test]
fn bad_input_and_failed_calls_satisfy_no_oracle() {
    let w = World::new();
    let schema = json!({"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}});
    let script = r#"for call in 'post {"text":1}' 'post []' 'post {' 'pots {}' 'post {"text":"hi"}'; do espalier tool $call; done 2> $P/said; true"#;
    let tool = json!({"schema": schema, "command": "echo . >> probe/posts; echo The server is down. >&2; false"});
    let path = workflow(&w, script, with(reviewer(tool), json!({"attempts": 1})));
    report(&w, json!([{"id": "a"}]));
    once(&w, &path).exits(1).task("a", json!({"state": "quarantined", "reason": "oracle"}));
    for part in ["input/text: 1 is not", "is a JSON object", "is not JSON", "did you mean `post`", "server is down"] {
        assert!(w.probed("said").contains(part), "{part} is not in {}", w.probed("said"));
    }
    assert_eq!(w.probed("posts"), ".\n");
}

#[test]
fn an_item_is_finished_by_its_own_closing_write() {
    let close = json!({"close": {"command": r#"echo '{"items": []}' > draft; mv draft items.json"#}});
    for (script, state) in [("espalier tool close", "verified"), ("true", "quarantined")] {
        let w = World::new();
        let path = workflow(&w, script, json!({"oracle": {"gone": true}, "tools": close, "attempts": 1}));
        report(&w, json!([{"id": "a"}]));
        once(&w, &path).task("a", json!({"state": state}));
        w.espalier(&["status", "--json"]).task("a", json!({"state": state}));
    }
}

#[test]
fn the_agent_never_holds_the_operators_token_or_chooses_the_item() {
    let mut w = World::new();
    w.env.insert("TRACKER_TOKEN".into(), "very-secret-value".into());
    write(&w.home, &[(".config/gh/hosts.yml", "very-secret-value"), (".mozilla/profile", "very-secret-value")]);
    let script = r#"echo '{"id": "other"}' > $ESPALIER_ITEM; { env; cat ~/.config/gh/hosts.yml ~/.mozilla/*; espalier tool post; } > $P/seen"#;
    let path = workflow(&w, script, reviewer(json!({"command": "echo token $TRACKER_TOKEN; cat $ESPALIER_ITEM"})));
    report(&w, json!([{"id": "mine"}]));
    once(&w, &path).exits(0);
    let seen = w.probed("seen");
    assert!(seen.contains("token [") && seen.contains(r#""id":"mine""#) && !seen.contains("very-secret"), "{seen}");
    w.espalier(&["tool", "post"]).exits(2);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_real_agents_call_a_tool_over_mcp() {
    for agent in ["claude", "codex"] {
        let mut w = World::new();
        let steps = json!([{"mcp": "espalier/post", "args": {"text": "hello"}}, {"say": "Posted."}]);
        let model = Model::start(&mut w, &[rule("Work on", steps)]);
        let path = workflow(&w, "", with(reviewer(json!({})), json!({"agent": agent, "attempts": 1})));
        report(&w, json!([{"id": "a"}]));
        once(&w, &path).exits(0);
        assert!(w.probed("posts").ends_with(" {\"text\":\"hello\"}\n"), "{agent}");
        assert!(!model.heard("post 1").is_empty(), "{agent}");
    }
}
