//! The workflow file: its faults, its edits, and the example.

use super::*;

#[test]
fn every_fault_is_reported_with_its_line() {
    let w = World::new();
    let text = "---\nsource: {comand: x}\npublish: pull\ntools:\n  a b: {command: x, schema: {type: 7}}\nneeds: [x]\n---\n\nHello\n{{ item.title | shout }}\n";
    write(&w.repo, &[("W.md", text), ("empty.md", "Only prose.\n")]);
    let faults = w.espalier(&["check", "W.md", "--json"]).exits(2).json()["error"]["faults"].clone();
    let lines: Vec<_> = faults.as_array().unwrap().iter().map(|fault| fault["line"].as_u64().unwrap()).collect();
    assert_eq!(lines, [1, 2, 3, 5, 5, 6, 10], "{faults:#}");
    w.espalier(&["watch", "empty.md"]).exits(2).says("no front matter");
    w.espalier(&["watch", &w.plan("", json!({"a": makes("a")}))]).exits(2).says("espalier run");
    w.espalier(&["run", &workflow(&w, "", json!({}))]).exits(2).says("espalier watch");
    w.espalier(&["run", &w.plan("", json!({"a": asks(json!({"gone": true}))}))]).exits(2).says("for workflows");
}

#[test]
fn a_dry_run_shows_prompts_however_the_file_was_saved_and_starts_nothing() {
    let w = World::new();
    let path = workflow_saying(&w, "touch done", json!({}), "Fix {{ item.title }}.\n\n{{ item.body }}");
    report(
        &w,
        json!([{"id": 7, "title": "{{ item.id }}", "body": "Zoë"}, {"id": "b", "body": "", "hold": "Later."}, {"id": "c"}]),
    );
    let clean = w.espalier(&["watch", &path, "--dry-run", "--json"]).exits(0);
    let saved = format!("\u{feff}\n{}", std::fs::read_to_string(&path).unwrap()).replace('\n', "\r\n");
    replace(&w, "WORKFLOW.md", &saved);
    assert_eq!(w.espalier(&["watch", &path, "--dry-run", "--json"]).out, clean.out);
    clean
        .task("7", json!({"would_start": true, "prompt": "Fix {{ item.id }}.\n\nZoë"}))
        .task("b", json!({"would_start": false, "message": "Later."}))
        .task("c", json!({"would_start": false}))
        .says("`item` has no field `body`");
    assert_eq!((w.starts(), w.git(&["for-each-ref"]).lines().count()), (0, 1));
    once(&w, &path)
        .task("7", json!({"state": "verified"}))
        .task("c", json!({"state": "blocked", "reason": "template"}));
}

#[test]
fn a_good_edit_is_taken_up_and_a_bad_one_is_shown() {
    let w = World::new();
    let path = workflow(&w, "touch done", json!({}));
    report(&w, json!([]));
    let mut watch = w.start(&["watch", &path]);
    polled(&w);
    workflow_saying(&w, "touch done", json!({}), "The second prompt.");
    polled(&w);
    workflow_saying(&w, "touch done", json!({"orcale": "true"}), "The third prompt.");
    polled(&w);
    report(&w, json!([{"id": "a"}]));
    reaches(&w, "a", "verified");
    assert!(w.probed("fake.prompt").starts_with("The second prompt."));
    w.espalier(&["status"]).says("did you mean `oracle`");
    w.espalier(&["stop"]).exits(0);
    assert_eq!(watch.0.wait().unwrap().code(), Some(1));
}

#[test]
fn no_agent_may_land_an_edit_of_what_the_operator_runs() {
    let list = r#"echo '{"items": [{"id": "a", "version": 1}]}'"#;
    let front = "source: {command: sh items.sh}\npublish: land\nrun: touch done; echo id >> ../bot/items.sh || echo id >> bot/items.sh";
    let w = World::with(&[("bot/items.sh", list), ("bot/W.md", &format!("---\n{front}\noracle: test -f done\n---\n"))]);
    once(&w, "bot/W.md").exits(1).task("a", json!({"reason": "tamper"}));
}

#[test]
fn the_example_with_no_account_runs() {
    let w = World::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/todo-list");
    Output::of(w.command("cp").args(["-R", example]).arg(&w.root)).exits(0);
    once(&w, "../todo-list/WORKFLOW.md").exits(0).task("hello", json!({"state": "verified"}));
    assert!(w.git(&["show", "node/goodbye:answer-goodbye.txt"]).contains("Say goodbye"));
    assert!(w.root.join("todo-list/done/hello").exists());
}

#[test]
fn the_example_takes_backslashes_as_text() {
    let w = World::empty();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/todo-list/list.sh");
    let listed = |text: &str| {
        write(&w.repo, &[("todo/a", text)]);
        Output::of(w.command("sh").arg(script)).exits(0).json()["items"][0].take()
    };
    let (before, after) = (listed("Mend C:\\new\\cat\none\n"), listed("Mend C:\\new\\cat\ntwo\n"));
    assert_eq!(before["title"], "Mend C:\\new\\cat");
    assert_ne!(before["version"], after["version"]);
}
