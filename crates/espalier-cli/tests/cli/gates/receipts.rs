//! What people are told: `check`, the builder's prompt, `show`, `verify`, and `retry --allow`.

use super::*;

const RECEIPTS: &str = "refs/espalier/receipts/*:refs/espalier/receipts/*";

fn verified() -> World {
    let w = calculator();
    judge(&w, test_by_test(), &[case("t", "verified", FIX).with(json!({"misfire": "Only 2 times 3 works."}))]);
    w
}

/// Replaces the only receipt with an edited one for `commit`.
fn forge(w: &World, commit: &str, edit: impl FnOnce(&mut Value)) {
    let name = w.git(&["for-each-ref", "--format=%(refname)", "refs/espalier/receipts"]);
    let mut receipt: Value = serde_json::from_str(&w.git(&["log", "-1", "--format=%b", &name])).unwrap();
    edit(&mut receipt);
    let message = format!("Receipt for t\n\n{receipt}");
    let forged = w.git(&["commit-tree", "-p", commit, "-m", &message, &format!("{commit}^{{tree}}")]);
    w.git(&["update-ref", &name, &forged]);
}

/// A commit with the message and parent of `node/t`, but these files.
fn lookalike(w: &World, files: &[(&str, &str)]) -> String {
    w.git(&["checkout", "-q", "--detach", "node/t"]);
    write(&w.repo, files);
    w.git(&["commit", "-qa", "--amend", "--no-edit"]);
    w.git(&["rev-parse", "HEAD"])
}

/// Makes the receipt agree with `commit` in every detail, as a careful forger would.
fn point_at(w: &World, commit: &str, receipt: &mut Value) {
    let tree = w.git(&["rev-parse", &format!("{commit}^{{tree}}")]);
    let text = receipt.to_string().replace(receipt["tree"].as_str().unwrap(), &tree);
    *receipt = with(serde_json::from_str(&text).unwrap(), json!({"commit": commit}));
}

#[test]
fn check_and_the_prompt_name_the_judges() {
    let w = calculator();
    w.commit(&[("tests/test_a.py", ""), ("tests/conftest.py", "")]);
    let plan = w.plan(FIX, json!({"t": with(asks(""), checked())}));
    let judges = json!({"judges": ["check.sh", "suite.sh", "tests/conftest.py"]});
    w.espalier(&["check", &plan, "--json"]).exits(0).task("t", judges);
    w.espalier(&["check", &plan]).exits(0).says("check.sh, suite.sh");
    assert_eq!(w.starts(), 0);
    w.run(&plan).exits(0);
    let prompt = w.probed("fake.prompt");
    let rule = prompt.lines().find(|line| line.contains("what judges you")).unwrap();
    assert!(rule.contains("check.sh") && rule.contains("suite.sh"), "{rule}");
}

#[test]
fn show_gives_each_command_and_what_was_not_checked() {
    let w = verified();
    let receipt = w.espalier(&["show", "t", "--json"]).exits(0).json();
    let evidence = receipt["evidence"].as_array().unwrap();
    let runs: Vec<_> = evidence.iter().map(|it| json!([it["gate"], it["command"], it["exit_status"]])).collect();
    let expected = json!([
        ["baseline", "sh check.sh", 1],
        ["baseline", "sh suite.sh", 0],
        ["oracle", "sh check.sh", 0],
        ["smoke", "sh suite.sh", 0],
    ]);
    assert_eq!(json!(runs), expected);
    assert_eq!(evidence[2]["tree"], w.git(&["rev-parse", "node/t^{tree}"]));
    let text =
        w.espalier(&["show", "t", "--diff"]).says("cache cold").says("No auditor tried the misfire").says("+mul()");
    assert!(!text.out.contains("No smoke") && !text.out.contains("No junit"), "{text}");
}

#[test]
fn the_receipt_owns_up_to_tests_that_were_rewritten() {
    let w = calculator();
    let cases = [
        case("adds", "verified", fix("echo true >> tests/test_add.sh")),
        case("guts", "verified", fix("echo true > tests/test_add.sh")),
        case("renames", "verified", fix("mv tests/test_add.sh tests/test_sum.sh")),
    ];
    judge(&w, test_by_test(), &cases);
    assert!(!show(&w, "adds").out.contains("as strict"));
    show(&w, "guts").says("tests/test_add.sh").says("as strict");
    show(&w, "renames").says("no longer run under these names: test_add");
}

#[test]
fn an_intended_change_costs_one_command_and_no_agent() {
    let new_rule = fix(&format!("{BREAK_ADD}sed -i 's/= 5/= 2/' tests/test_add.sh"));
    for (reason, script, path) in [
        ("old_tests", new_rule, "tests/test_add.sh"),
        ("smoke", fix("echo 'exit 77' > tests/test_add.sh"), "tests/test_add.sh"),
        ("tamper", fix("echo '# Checks mul.' >> check.sh"), "check.sh"),
    ] {
        let w = calculator();
        let next = json!({"next": format!("espalier retry t --allow {path}")});
        judge(&w, test_by_test(), &[case("t", reason, script)]).task("t", next).says("@@");
        w.espalier(&["retry", "t", "--allow", "calc.sh"]).exits(1);
        w.espalier(&["retry", "t", "--allow", path]).exits(0);
        assert_eq!(w.starts(), 1);
        show(&w, "t").says("were allowed");
        w.espalier(&["verify", "node/t", "--rerun"]).exits(0);
    }
}

#[test]
fn a_clone_verifies_once_it_has_the_receipts() {
    let w = verified();
    w.commit(&[("later", "")]);
    w.espalier(&["land"]).exits(0);
    let clone = w.root.join("clone").display().to_string();
    w.git(&["clone", "-q", "--no-local", ".", &clone]);
    w.espalier(&["-C", &clone, "verify", "HEAD"]).exits(1).says(RECEIPTS);
    w.git(&["-C", &clone, "fetch", "-q", "origin", RECEIPTS]);
    w.espalier(&["-C", &clone, "verify", "origin/node/t"]).exits(0).says("is the very commit");
    w.espalier(&["-C", &clone, "verify", "HEAD", "--rerun"]).exits(0).says("Its gates pass again");
    w.espalier(&["-C", &clone, "verify", "HEAD~"]).exits(1);
    w.espalier(&["-C", &clone, "verify", "nothing"]).exits(2);
}

#[test]
fn a_commit_that_borrows_a_receipt_is_not_verified() {
    let w = verified();
    let commit = lookalike(&w, &[("calc.sh", "")]);
    w.espalier(&["verify", &commit]).exits(1).says("not the one that was judged");
    forge(&w, &commit, |_| {});
    w.espalier(&["verify", &commit]).exits(1).says("names another commit");
    forge(&w, &commit, |receipt| receipt["commit"] = json!(commit));
    w.espalier(&["verify", &commit]).exits(1).says("does not have the tree");
}

#[test]
fn a_receipt_with_other_gates_or_no_evidence_is_not_valid() {
    let w = verified();
    forge(&w, "node/t", |receipt| receipt["evidence"] = json!([]));
    w.espalier(&["verify", "node/t"]).exits(1).says("no passing run");
    forge(&w, "node/t", |receipt| *receipt = receipt.to_string().replace("sh check.sh", "true").parse().unwrap());
    w.espalier(&["verify", "node/t"]).exits(1).says("not those of the version");
}

#[test]
fn a_rerun_exposes_a_careful_forgery() {
    let w = verified();
    let commit = lookalike(&w, &[("check.sh", "true\n")]);
    forge(&w, &commit, |receipt| point_at(&w, &commit, receipt));
    w.espalier(&["verify", &commit]).exits(0).says("--rerun");
    w.espalier(&["verify", &commit, "--rerun"]).exits(1).says("changed what judges it");
    forge(&w, &commit, |receipt| receipt["allowed"] = json!(["check.sh"]));
    w.espalier(&["verify", &commit, "--rerun"]).says("Edits to check.sh were allowed");
}

#[test]
fn the_judged_tree_on_top_of_an_earlier_revision_is_verified() {
    let w = World::new();
    w.run(&w.plan("", json!({"t": makes("t")}))).exits(0);
    w.commit(&[("t", "an earlier revision\n")]);
    let message = w.git(&["log", "-1", "--format=%B", "node/t"]);
    let on_top = |tree: &str| w.git(&["commit-tree", "-p", "HEAD", "-m", &message, tree]);
    w.espalier(&["verify", &on_top("node/t^{tree}")]).exits(0);
    w.espalier(&["verify", &on_top("HEAD^{tree}")]).exits(1);
}
