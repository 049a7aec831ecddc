//! The step that `examples/verify-pull-requests` gives to GitHub Actions, run in a clone.

use std::path::Path;

use serde_json::json;

use super::*;

#[test]
fn the_example_passes_landed_work_and_fails_any_other_commit() {
    let workflow = fs::read_to_string(root().join("examples/verify-pull-requests/verify.yml")).unwrap();
    let step = workflow.rsplit_once("run: |\n").unwrap().1;
    let w = World::new();
    let base = w.git(&["rev-parse", "HEAD"]);
    let verify = |clone: &str| {
        w.git(&["clone", "-q", "--no-local", ".", &format!("../{clone}")]);
        let path = format!("{}:{}", Path::new(ESPALIER).parent().unwrap().display(), w.env["PATH"].display());
        let mut shell = w.command("sh");
        Output::of(shell.args(["-ec", step]).current_dir(w.root.join(clone)).env("PATH", path).env("BASE", &base))
    };
    w.espalier(&["run", &w.plan("", json!({"a": makes("a"), "b": makes("b")})), "--land"]).exits(0);
    assert_eq!(verify("honest").exits(0).out.matches("Its gates pass again").count(), 2);

    w.commit(&[("unproven", "")]);
    w.espalier(&["run", &w.plan("", json!({"c": makes("c")})), "--land"]).exits(0);
    verify("mixed").exits(1).says("No receipt names this commit");

    // After feedback, the judged tree goes on top of the commits that were there.
    let earlier = w.git(&["rev-parse", "HEAD"]);
    w.git(&["reset", "-q", "--hard", &base]);
    w.espalier(&["run", &w.plan("", json!({"d": makes("d")})), "--land"]).exits(0);
    let on_top = w.git(&["commit-tree", "-p", &earlier, "-m", &w.git(&["log", "-1", "--format=%B"]), "HEAD^{tree}"]);
    w.git(&["reset", "-q", "--hard", &on_top]);
    verify("revised").exits(0).says("Its gates pass again");
    w.commit(&[("d", "edited")]);
    verify("edited").exits(1);
}
