//! The slips of a first day cost little.

use serde_json::json;

use crate::support::*;

#[test]
fn a_mistyped_oracle_calls_no_agent_unless_the_work_could_mend_it() {
    let w = World::new();
    let run = w.run(&w.plan("touch done", json!({"t": asks("pytets -q")}))).exits(1).says("no program `pytets`");
    run.task("t", json!({"state": "blocked", "cause": "plan", "attempts": 0}));
    assert_eq!(w.starts(), 0);
    w.run(&w.plan("touch done", json!({"t": asks("test -f done || pytets"), "u": asks("pytets || test -f done")})))
        .exits(0);
}

#[test]
fn a_smoke_that_is_replaced_takes_its_report_with_it() {
    let w = World::new();
    write(&w.repo, &[("espalier.yaml", "defaults: {smoke: true --junitxml=report.xml, junit: report.xml}\n")]);
    let with_smoke = |smoke: &str| w.plan("", json!({"t": with(makes("t"), json!({"smoke": smoke, "attempts": 1}))}));
    w.run(&with_smoke("test -n report.xml")).exits(1).says("no JUnit report");
    w.run(&with_smoke("test -f README.md")).exits(0);
}

#[test]
fn a_corrected_do_replaces_the_first_and_lands_by_its_id() {
    let w = World::new();
    let settings = json!({"agents": {"a": w.agent("a", "v", "touch done")}, "defaults": {"agent": "a"}});
    write(&w.repo, &[("espalier.yaml", &settings.to_string())]);
    w.espalier(&["do", "Finish it", "--oracle", "true"]).exits(1);
    w.espalier(&["do", "Finish it", "--oracle", "test -f done"]).exits(0).says("next: espalier land\n");
    w.espalier(&["land", "finish-is"]).exits(2).says("did you mean `finish-it`?");
    w.espalier(&["land", "finish-it"]).exits(0);
    w.espalier(&["status"]).exits(0).says("1 of 1 task done");
}

#[test]
fn plans_that_landed_at_many_tips_are_all_known_as_landed() {
    let w = World::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        let plan = w.plan_file(&format!("{name}.yaml"), "", json!({"tasks": {name: makes(name)}}));
        w.run(&plan).exits(0);
        if name != "c" {
            w.espalier(&["land", name]).exits(0);
        }
    }
    let status = w.espalier(&["status", "--json"]);
    let states = ["a", "b", "c", "d", "e", "f"].map(|name| status.entry(name)["state"].clone());
    assert_eq!(states, ["landed", "landed", "verified", "landed", "landed", "landed"]);
}
