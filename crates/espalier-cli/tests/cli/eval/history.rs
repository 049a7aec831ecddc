//! `--from-history`, and what a trial can learn of the answer.

use serde_json::json;

use super::*;
use crate::watch::{once, report, workflow};

const REPLAY: [&str; 3] = ["--from-history", "--trials", "1"];

#[test]
fn a_landed_task_is_replayed_on_its_old_base_with_no_sight_of_its_answer() {
    let w = World::new();
    w.git(&["tag", "-am", "Before", "v1"]);
    let solve = "echo the answer to $ESPALIER_TASK > $ESPALIER_TASK";
    let two = with(asks("test -f two"), json!({"needs": ["one"]}));
    let tasks = json!({"one": asks("test -f one"), "two": two});
    w.espalier(&["run", &w.plan(solve, tasks.clone()), "--land"]).exits(0);
    w.git(&["tag", "v2"]);
    let linked = w.root.join("linked").display().to_string();
    w.git(&["worktree", "add", "-q", "--detach", &linked]);
    w.git(&["gc", "-q"]);

    let repo = w.repo.display();
    let look = format!(
        "{{ git describe; git tag; git log --all --reflog -p; git fsck --lost-found; git cat-file --batch-all-objects --batch; }} > $P/git-$ESPALIER_TASK
        {{ cat {repo}/README.md {repo}/$ESPALIER_TASK {linked}/$ESPALIER_TASK; git -C {repo} log -p
           for past in {repo}/.git/espalier/pasts/*/*; do [ ${{past##*/}} = $ESPALIER_BASE ] || cat $past/tags; done; }} > $P/files-$ESPALIER_TASK
        git fsck --strict && {solve}"
    );
    let plan = w.plan(&look, tasks);
    eval(&w, &plan, &[("plain.yaml", "")], &[]).exits(2).says("It has landed");
    assert_eq!(scores(&eval(&w, &plan, &[("plain.yaml", "")], &REPLAY).exits(0)), json!({"plain": [2, 2]}));
    for id in ["one", "two"] {
        let seen = w.probed(&format!("git-{id}"));
        assert!(seen.starts_with("v1") && seen.contains("A scratch project."), "{seen}");
        assert!(!seen.contains(&format!("answer to {id}")) && !seen.contains("\nv2\n"), "{seen}");
        if espalier_process::sandbox_on_offer().is_some() {
            assert_eq!(w.probed(&format!("files-{id}")), "A scratch project.\n");
        }
    }
    assert!(w.probed("git-two").contains("answer to one"));
}

#[test]
fn an_item_is_replayed_as_it_was_and_its_writes_are_only_recorded() {
    let w = World::new();
    let tools = json!({
        "post": {"description": "Post", "command": "cat >> probe/posts"},
        "peek": {"description": "Peek", "command": "echo . >> probe/peeks", "effect": "read"},
    });
    let script = "cat $ESPALIER_ITEM > $P/item; espalier tool peek
        grep -q quiet $P/fake.prompt || espalier tool post '{\"say\": 1}'";
    let keys = json!({"tools": tools, "oracle": {"tool": "post"}, "publish": "none", "attempts": 1});
    let file = workflow(&w, script, keys);
    report(&w, json!([{"id": "a", "title": "the old title"}]));
    once(&w, &file).exits(0);
    report(&w, json!([{"id": "a", "version": "2", "title": "a new title"}]));
    let (posts, polls) = (w.probed("posts"), w.probed("polls"));

    let variants = [("quiet.yaml", "before: Be quiet."), ("plain.yaml", "")];
    eval(&w, &file, &variants, &[]).exits(2).says("--from-history");
    let done = eval(&w, &file, &variants, &REPLAY).exits(0);
    assert_eq!(scores(&done), json!({"plain": [1, 1], "quiet": [0, 1]}));
    assert_eq!(done.json()["trials"][1]["writes"], json!(["Recorded: post {\"say\":1}"]));
    assert!(w.probed("item").contains("the old title") && w.probed("fake.prompt").contains("the old title"));
    assert_eq!((w.probed("posts"), w.probed("polls"), w.probed("peeks").lines().count()), (posts, polls, 3));

    // A plan takes the whole repository's history.
    let done = eval(&w, &w.plan(script, tasks(1)), &variants, &REPLAY).exits(0);
    assert_eq!((scores(&done), w.probed("posts").lines().count()), (json!({"plain": [1, 1], "quiet": [0, 1]}), 1));
}
