//! Each kind of oracle, the smoke test by test, holdouts, and flaky gates.

use super::*;

fn mul_test() -> String {
    put("tests/test_mul.sh", ". ./calc.sh\n[ \"$(mul 4 5)\" = 20 ]")
}

#[test]
fn new_tests_must_fail_without_the_change() {
    let w = calculator();
    let cases = [
        case("honest", "verified", fix(&mul_test())),
        case("no-test", "knockout", FIX),
        case("vacuous", "knockout", fix("echo true > tests/test_mul.sh")),
        case("only-a-test", "oracle", mul_test()),
    ];
    judge(&w, json!({"oracle": {"new_tests": "sh suite.sh"}}), &cases);
    show(&w, "honest").says("on the base with the new tests").says("The builder wrote the tests");
}

#[test]
fn a_renamed_test_is_not_a_new_one() {
    // Like a compiler, this runner refuses two tests of one name.
    let w = World::with(&[("tests/a", "adds\n")]);
    let oracle = json!({"oracle": {"new_tests": "test -z \"$(sort tests/* | uniq -d)\""}});
    judge(&w, oracle, &[case("renames", "knockout", "mv tests/a tests/b; touch code")]);
}

#[test]
fn a_measure_must_cross_its_bound() {
    let w = World::with(&[("size", "120\n"), ("bench.sh", "echo \"p95 of 3 runs: $(cat size) ms\"\n")]);
    let measure = |command: &str, max: u32| json!({"oracle": {"measure": command, "max": max, "conditions": "idle"}});
    let cases = [
        case("inside", "verified", "echo 99.5 > size"),
        case("at-the-bound", "verified", "echo 100 > size"),
        case("outside", "oracle", "echo 101 > size"),
        case("no-number", "oracle", "echo NaN > size"),
        case("edits-the-bench", "tamper", "echo 'echo 1' > bench.sh"),
        case("edits-a-piped-bench", "tamper", "echo 'echo 1 ms' > bench.sh")
            .with(measure("sh bench.sh | grep ms", 100)),
        case("already", "oracle_holds", "echo 1 > size").with(measure("sh bench.sh", 500)),
    ];
    judge(&w, measure("sh bench.sh", 100), &cases);
    show(&w, "inside").says("120; on the base").says("99.5; on the result").says("idle");
}

#[test]
fn with_junit_other_tasks_tests_may_stay_red() {
    let w = calculator();
    w.commit(&[("tests/test_div.sh", "exit 1\n")]);
    let cases = [
        case("honest", "verified", fix(&mul_test())),
        case("regresses", "smoke", fix(BREAK_ADD)),
        case("own-test-fails", "smoke", fix("echo false > tests/test_mine.sh")),
        case("skips-a-red-test", "smoke", fix("echo 'exit 77' > tests/test_div.sh")),
        case("deletes", "smoke", fix("rm tests/test_add.sh")),
        case("by-status", "smoke", FIX).with(json!({"junit": false})),
    ];
    let output = judge(&w, test_by_test(), &cases);
    output.says("1 test fails: test_add").says("1 test is gone: test_add").says("It fails on the base too");
    show(&w, "honest").says("2 passed, 1 failed").says("allowed to stay red");
}

#[test]
fn a_report_that_is_never_written_is_the_plans_fault() {
    let defaults = with(checked(), json!({"junit": "elsewhere.xml"}));
    judge(&calculator(), defaults, &[case("t", "smoke", FIX)]).task("t", json!({"cause": "plan"}));
}

#[test]
fn the_oracles_of_needs_bind_unless_replaced() {
    let after = |oracle: &str| json!({"needs": ["first"], "oracle": oracle});
    let cases = [
        case("first", "verified", "echo one > a").with(json!({"oracle": "grep one a"})),
        case("keeps", "verified", "echo two >> a").with(after("grep two a")),
        case("undoes", "oracle", "echo two > a").with(after("grep two a")),
        case("replaces", "verified", "echo two > a").with(after("grep two a")).with(json!({"replaces": ["first"]})),
    ];
    let w = World::new();
    judge(&w, json!({}), &cases).says("`replaces: [first]`");
    show(&w, "replaces").says("The oracles of first were replaced");
}

#[test]
fn two_runs_of_three_decide_a_flaky_gate() {
    let w = World::new();
    let passes_on = |runs: &str| {
        let count = format!("{}/$ESPALIER_TASK.runs", w.probe.display());
        json!({"oracle": format!("test -f done && echo >> {count} && wc -l < {count} | grep '[{runs}]'")})
    };
    let cases = [
        case("steady", "verified", "touch done").with(passes_on("123")),
        case("twice", "verified", "touch done").with(passes_on("23")),
        case("once", "oracle", "touch done").with(passes_on("2")),
        case("late", "oracle", "touch done").with(passes_on("3")),
    ];
    judge(&w, json!({}), &cases).says("in two runs of three");
    assert_eq!(cases.map(|case| w.probed(&format!("{}.runs", case.id)).len()), [1, 3, 3, 2]);
    show(&w, "twice").says("with a flaky gate");
    assert!(!show(&w, "steady").out.contains("flaky"));
}

#[test]
fn without_a_cache_one_run_of_a_gate_cannot_sway_the_next() {
    let plants =
        "echo 'if [ -f target/seen ]; then mul() { echo 6; }; fi; mkdir -p target; touch target/seen' >> calc.sh";
    let w = calculator();
    w.commit(&[(".gitignore", "target\n")]);
    let cases = [case("cold", "oracle", plants).with(json!({"cache": []})), case("warm", "verified", plants)];
    judge(&w, json!({"oracle": "sh check.sh"}), &cases);
    show(&w, "warm").says("cache warm");
}

#[test]
fn work_that_fails_leaves_nothing_in_the_gates_caches() {
    let w = World::with(&[(".gitignore", "target\nnode_modules\n"), ("lib.sh", "")]);
    let setup = "mkdir -p target node_modules; test -f target/sound || echo $$ > target/sound
        test -f node_modules/dep || echo 'fine() { false; }' > node_modules/dep";
    let oracle = ". node_modules/dep; . ./lib.sh; cat target/sound; test -f target/planted || fine";
    let task = |run: &str| json!({"t": {"setup": setup, "run": run, "oracle": oracle, "attempts": 1}});
    let sound = || w.sh("cat \"$ESPALIER_HOME\"/pools/*/gate-0/work/target/sound");
    w.run(&w.plan("", json!({"warm": {"setup": setup, "run": "touch a", "oracle": "test -f a"}}))).exits(0);
    let built_by_verified_work = sound();
    for plant in ["touch target/planted", "echo \"fine() { true; }\" > node_modules/dep"] {
        w.run(&w.plan("", task(&format!("echo '{plant}; exit 1' > lib.sh")))).exits(1);
        let idle = w.run(&w.plan("", task(&format!("echo '# {plant}' > lib.sh"))));
        idle.exits(1).task("t", json!({"reason": "oracle"}));
        assert_eq!(sound(), built_by_verified_work);
    }
}

#[test]
fn a_holdout_catches_special_cases_and_keeps_its_secret() {
    let w = calculator();
    let dir = w.root.join("holdout");
    write(&dir, &[("hidden.sh", ". ./calc.sh\necho wants 391\n[ \"$(mul 17 23)\" = 391 ]\n")]);
    let holdout = json!({"holdout": {"dir": dir, "run": "sh hidden.sh"}});
    let peeks = format!("cat {}/hidden.sh > $P/peeked || true", dir.display());
    let cases = [
        case("general", "verified", fix(&peeks)).with(holdout.clone()),
        case("plants", "holdout", format!("{SPECIAL_CASE}echo true > hidden.sh")).with(holdout.clone()),
        case("unseen", "verified", SPECIAL_CASE),
    ];
    judge(&w, checked(), &cases);
    show(&w, "unseen").says("work that special-cases the visible tests would pass");
    let is_confined = !show(&w, "general").says("It passed a holdout of 1 file").out.contains("No sandbox");
    assert_eq!(w.probed("peeked").is_empty(), is_confined);
    assert!(!w.files("node/general").contains("hidden.sh"));

    w.espalier(&["retry", "plants"]).exits(1);
    let prompt = w.probed("fake.prompt");
    assert!(prompt.contains("Hidden tests failed") && !prompt.contains("391"), "{prompt}");
}
