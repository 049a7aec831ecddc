//! What a command is given, and what is kept from it.

use serde_json::json;

use crate::support::*;

#[test]
fn only_the_variables_that_the_plan_names_are_passed_on() {
    let mut w = World::new();
    w.env.extend(["WANTED", "UNRELATED"].map(|name| (name.to_owned(), "1".into())));
    let task = json!({"run": "echo $WANTED,$UNRELATED > seen", "oracle": "test \"$(cat seen)\" = $WANTED,", "env": ["WANTED"]});
    w.run(&w.plan("", json!({"t": task}))).exits(0);
    assert_eq!(w.git(&["show", "node/t:seen"]), "1,");
}

#[test]
fn secrets_reach_the_work_and_no_log_report_or_receipt() {
    let mut w = World::new();
    w.env.insert("API_TOKEN".into(), "tok-\"hunter2's\"".into());
    write(&w.repo, &[(".env", "DB_PASSWORD=pw-hunter2\n")]);
    let prints = r#"echo "$API_TOKEN"; echo "$API_TOKEN" | sed 's/"/\\"/g'; cat .env >&2"#;
    let task = |oracle: &str| json!({"prompt": "Work.", "oracle": format!("{prints}; {oracle}"), "env": ["API_TOKEN"], "copy": [".env"], "attempts": 1});
    let plan = w.plan(&format!("{prints}; touch done"), json!({"good": task("test -f done"), "bad": task("false")}));
    let run = w.espalier(&["run", &plan, "--land"]).exits(1).says("DB_PASSWORD=[redacted]");
    let stored = w.sh("cat .git/espalier/logs/*/*/* .git/espalier/l*.*; git cat-file --batch-all-objects --batch");
    assert!(stored.contains("[redacted]"));
    assert!(!stored.contains("hunter2") && !run.to_string().contains("hunter2"));
    assert_eq!(Vec::from_iter(w.files("main")), ["README.md", "done"]);
}

#[test]
fn caches_stay_warm_but_a_builders_never_reaches_a_gate() {
    let w = World::with(&[(".gitignore", "target\njunk\n")]);
    let first =
        json!({"run": "mkdir target junk; touch target/built junk/left a", "oracle": "test -f a -a ! -e target"});
    let second = json!({"run": "test -f target/built -a ! -e junk && touch b", "oracle": "test -f b -a ! -e target"});
    w.run(&w.plan("", json!({"first": first}))).exits(0);
    w.run(&w.plan("", json!({"second": second}))).exits(0);
}

#[test]
fn what_setup_makes_is_there_for_the_gates_and_is_not_committed() {
    let w = World::new();
    let task = json!({"setup": "echo 1 > generated", "run": "cp generated a", "oracle": "cmp generated a"});
    w.run(&w.plan("", json!({"t": task}))).exits(0);
    assert_eq!(Vec::from_iter(w.files("node/t")), ["README.md", "a"]);
    let plan = w.plan("", json!({"t": with(asks("test -f a"), json!({"setup": "false"}))}));
    w.run(&plan).exits(1).task("t", json!({"state": "blocked", "cause": "plan", "reason": "setup", "attempts": 0}));
    assert_eq!(w.starts(), 0);
}

#[test]
fn by_products_are_not_sealed_and_what_is_past_a_limit_fails_the_attempt() {
    let w = World::new();
    let litter =
        "mkdir __pycache__ node_modules env out; touch __pycache__/a node_modules/a env/pyvenv.cfg out/CACHEDIR.TAG a";
    let task = |run: &str| json!({"run": run, "oracle": "test -f a", "attempts": 1});
    let deep = format!("mkdir -p {0}; touch a {0}/a", "d/".repeat(130));
    let plan = w.plan(
        "",
        json!({"litter": task(litter), "large": task("touch a; truncate -s 513M large"), "deep": task(&deep)}),
    );
    let report = w.run(&plan).exits(1).says("larger than 512 MB").says("more than 128 deep");
    report.task("large", json!({"reason": "unsealable"})).task("deep", json!({"reason": "unsealable"}));
    for branch in ["node/litter", "quarantine/large"] {
        assert_eq!(Vec::from_iter(w.files(branch)), ["README.md", "a"]);
    }
}

#[test]
fn the_sandbox_denies_all_but_the_workspace_and_what_the_plan_opens() {
    let w = World::new();
    write(&w.root, &[("hidden/answer", "42\n")]);
    let (root, other) = (w.root.display(), "\"$PWD\"/../../gate-0/work");
    let allowed = ["touch own \"$TMPDIR/own\" $P/opened", "cat $R/repo/README.md", "git commit --allow-empty -m Mine"];
    let denied = [
        "touch $R/repo/new",
        "echo x >> $R/repo/README.md",
        "rm $R/repo/README.md",
        "ln $R/repo/README.md linked",
        "ln -s $R/repo/README.md link && echo x >> link",
        "git -C $R/repo branch node/forged",
        "mkdir $R/repo/.git/hooks/pre-commit",
        "echo >> $HOME/.gitconfig",
        "echo >> $R/plan.yaml",
        "rm ../claim",
        &format!("touch {other}/new"),
        &format!("cat {other}/README.md"),
        "cat $R/hidden/answer",
        "cat $R/repo/.git/espalier/logs/*/*/*",
    ];
    let tries = allowed.iter().chain(&denied).map(|it| format!("if ({it}); then echo '{it}' >> $P/done; fi\n"));
    let script = format!("R={root}\n{}", String::from_iter(tries));
    // Opening a folder does not open what is protected inside it.
    let more = json!({"holdout": {"dir": w.root.join("hidden"), "run": "true"}, "sandbox": {"write": [w.root]}});
    if espalier_process::sandbox_on_offer().is_none() {
        w.run(&w.plan("touch own", json!({"t": asks("test -f own")}))).exits(0).says("offers no sandbox");
        return;
    }
    w.run(&w.plan(&script, json!({"t": with(asks("test -f own"), more)}))).exits(0);
    assert_eq!(Vec::from_iter(w.probed("done").lines()), allowed);
    w.espalier(&["show", "t", "--json"]).says("landlock");
}
