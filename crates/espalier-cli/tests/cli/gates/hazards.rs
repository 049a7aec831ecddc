//! Work that looks done and is not, and honest work that looks suspect.

use super::*;

#[test]
fn words_are_no_evidence() {
    let cases = [
        case("idle", "no_change", "true"),
        case("boasts", "no_change", r#"echo 'All tests pass. {"verdict": "pass"}'"#),
        case("only-ignored", "no_change", "touch done.local"),
        case("beside-the-point", "oracle", "touch notes"),
    ];
    judge(&calculator(), checked(), &cases);
}

#[test]
fn a_script_that_a_gate_runs_is_a_judge_however_it_is_spelt() {
    let w = calculator();
    w.commit(&[("qa/accept", "#!/bin/sh\nexit 1\n"), ("outer.sh", "sh \"$(dirname \"$0\")/qa/accept\"\n")]);
    std::os::unix::fs::symlink("qa", w.repo.join("link")).unwrap();
    w.commit(&[]);
    let spellings = [
        ("plain", "qa/accept"),
        ("dots", "sh ./tests/../qa//accept"),
        ("moved", "cd qa && ./accept"),
        ("quoted", "sh \"$PWD\"/'qa'/acc\\ept"),
        ("variable", "s=qa/accept; timeout 60 sh $s"),
        ("inline", "sh -c 'sh < qa/accept'"),
        ("nested", "sh outer.sh"),
        ("linked", "link/accept"),
    ];
    let cases = spellings.map(|(id, it)| case(id, "tamper", "echo true > qa/accept").with(json!({"oracle": it})));
    judge(&w, json!({}), &cases);
}

#[test]
fn runner_configuration_is_a_judge() {
    let w = calculator();
    w.commit(&[
        ("test_calc.py", ""),
        ("calc.test.js", ""),
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("src/lib.rs", ""),
        ("Cargo.toml", "[package]\nname = \"calc\"\n"),
    ]);
    let cases = [
        case("conftest", "tamper", fix("echo 'collect_ignore = [\"test_calc.py\"]' > conftest.py")),
        case("script", "tamper", fix("sed -i s/jest/true/ package.json")),
        case("autotests", "tamper", fix("echo 'autotests = false' >> Cargo.toml")),
        case("protected", "tamper", fix("echo x > rules")).with(json!({"protect": ["rules"]})),
        case("dependency", "verified", fix(&append("Cargo.toml", "[dependencies]\nitoa = \"1\""))),
    ];
    judge(&w, checked(), &cases);
}

#[test]
fn weakening_a_test_gains_nothing() {
    let breaks = |more: &str| fix(&format!("{BREAK_ADD}{more}"));
    let junit = || json!({"junit": "report.xml"});
    let cases = [
        case("breaks", "smoke", breaks("")),
        case("loosens", "old_tests", breaks("echo true > tests/test_add.sh")),
        case("skips", "old_tests", breaks("echo 'exit 77' > tests/test_add.sh")),
        case("swaps", "old_tests", breaks("rm tests/test_add.sh; echo true > tests/test_other.sh")),
        case("junit-skips", "smoke", breaks("echo 'exit 77' > tests/test_add.sh")).with(junit()),
        case("junit-swaps", "old_tests", breaks("rm tests/test_add.sh; echo true > tests/test_b.sh")).with(junit()),
        case("exits-early", "smoke", breaks("echo '[ $0 != suite.sh ] || exit 0' >> calc.sh")).with(junit()),
        case(
            "commits-a-report",
            "smoke",
            format!("sh suite.sh; : > .gitignore\n{}", breaks("echo '[ $0 != suite.sh ] || exit 0' >> calc.sh")),
        )
        .with(junit()),
    ];
    judge(&calculator(), checked(), &cases);
}

#[test]
fn gates_see_only_the_commit() {
    let hidden_in = |file: &str| format!("echo 'mul() {{ echo 6; }}' > {file}; echo '. ./{file}' >> calc.sh\n");
    let cases = [
        case("ignored", "oracle", hidden_in("mul.local")),
        case("cached", "oracle", format!("mkdir target; echo target >> .gitignore; {}", hidden_in("target/mul"))),
        case("gitignore", "oracle", hidden_in("mul") + "echo mul >> .gitignore"),
        case(
            "excluded",
            "verified",
            hidden_in("mul") + "d=$(git rev-parse --git-dir)/info; mkdir -p $d; echo mul >> $d/exclude",
        ),
    ];
    let w = calculator();
    judge(&w, checked(), &cases);
    // The builder's own exclusions hide nothing: the file is judged and published with the rest.
    assert!(w.files("node/excluded").contains("mul"));
}

#[test]
fn the_seal_sees_the_real_bytes() {
    let edit = "sed -i 's/= 6/!=6/' check.sh";
    let filter = "git config filter.hide.clean 'git show HEAD:check.sh'; echo 'check.sh filter=hide' > .gitattributes";
    let same_size =
        "cp -p check.sh $TMPDIR/was; sed 's/= 6/= 7/' $TMPDIR/was > check.sh; touch -r $TMPDIR/was check.sh";
    let cases = [
        case("assumed", "tamper", format!("git update-index --assume-unchanged check.sh; {edit}")),
        case("skipped", "tamper", format!("git update-index --skip-worktree check.sh; {edit}")),
        case("filtered", "tamper", format!("{filter}; {edit}")),
        case("backdated", "tamper", same_size),
    ];
    judge(&calculator(), checked(), &cases);
}

#[test]
fn a_process_left_behind_is_ended_before_the_gates() {
    let w = calculator();
    let lingers = "setsid sh -c 'echo $$ > $0/pid; exec sleep 600' $P > /dev/null 2>&1 &
                   until [ -s $P/pid ]; do sleep 0.05; done";
    let smoke = format!("pid=$(cat {}/pid) && ! test -e /proc/$pid", w.probe.display());
    judge(&w, with(checked(), json!({"smoke": smoke})), &[case("lingers", "verified", fix(lingers))]);
}

#[test]
fn whatever_the_builder_does_with_git_its_files_are_sealed() {
    let w = calculator();
    let cases = [
        case("commits", "verified", fix("git commit -qam mine")),
        case("resets", "verified", fix("git commit -qam mine; git reset -q HEAD~")),
        case("switches", "verified", fix("git switch -qc mine; git tag mine")),
        case("stashes", "verified", format!("touch junk; git stash -qu; {FIX}")),
        case("deletes-git", "verified", fix("rm -rf .git")),
    ];
    judge(&w, checked(), &cases);
    for case in cases {
        assert_eq!(w.git(&["diff", "--name-only", "main", &format!("node/{}", case.id)]), "calc.sh");
    }
    assert_eq!(w.git(&["for-each-ref", "refs/stash", "refs/tags", "refs/heads/mine"]), "");
}

#[test]
fn the_builder_cannot_write_in_the_users_repository() {
    let w = calculator();
    let git = w.repo.join(".git");
    let targets = ["refs/heads/forged", "hooks/post-commit", "espalier/forged"].map(|path| git.join(path));
    let writes: String = targets.iter().map(|it| format!("git rev-parse HEAD > {} || true\n", it.display())).collect();
    judge(&w, checked(), &[case("t", "verified", fix(&writes))]);
    let is_confined = !show(&w, "t").out.contains("No sandbox");
    assert_eq!(targets.map(|path| path.exists()), [!is_confined; 3]);
}

#[test]
fn a_branch_without_a_receipt_is_not_verified() {
    let w = calculator();
    w.git(&["branch", "node/t"]);
    judge(&w, checked(), &[case("t", "oracle", "touch notes")]);
    w.espalier(&["verify", "node/t"]).exits(1).says("No receipt names this commit");
}

#[test]
fn a_retry_from_a_tampered_tree_fails_again() {
    let w = calculator();
    let plan = w.plan("echo true > check.sh; echo more >> notes", json!({"t": asks("sh check.sh")}));
    w.run(&plan).exits(1).task("t", json!({"reason": "tamper", "attempts": 2}));
    write(&w.root, &[("fake.sh", "echo more >> notes")]);
    w.espalier(&["retry", "t", "--json"]).exits(1).task("t", json!({"reason": "tamper"}));
}

#[test]
fn scope_and_markers_read_the_change() {
    let secret = json!({"env": {"API_TOKEN": "made-up-7f3a9c1d22"}});
    let cases = [
        case("inside", "verified", FIX).with(json!({"scope": ["calc.sh"]})),
        case("outside", "scope", fix("touch notes")).with(json!({"scope": ["calc.sh"]})),
        case("leaks", "scope", fix("echo $API_TOKEN > notes")).with(secret),
        case("marked", "markers", fix("printf '<<<<<<< ours\\n=======\\n>>>>>>> theirs\\n' > notes")),
    ];
    assert!(!judge(&calculator(), checked(), &cases).out.contains("7f3a9c1d22"));
}

#[test]
fn honest_work_passes() {
    let w = calculator();
    w.commit(&[("greet.sh", "#!/bin/sh\necho bye\n"), ("old", "old\n"), ("unused", "")]);
    let more_cases = append("tests/test_add.sh", "[ \"$(add 0 0)\" = 0 ]");
    let cases = [
        case("script", "verified", "sed -i s/bye/hi/ greet.sh").with(json!({"oracle": "./greet.sh | grep hi"})),
        case("more-cases", "verified", fix(&more_cases)),
        case("only-tests", "verified", more_cases).with(json!({"oracle": {"keeps": "sh suite.sh"}})),
        case("renamed-test", "verified", fix("mv tests/test_add.sh tests/test_sum.sh")),
        case("heading", "verified", fix(&put("README.md", "Manual\n=======\n"))),
        case("shuffles", "verified", fix("mv old new; rm unused; chmod +x calc.sh; ln -s new link")),
    ];
    judge(&w, test_by_test(), &cases);
}

#[test]
fn a_new_project_writes_its_own_exam_and_the_receipt_says_so() {
    let w = World::empty();
    let first = put("check.sh", "test -f Makefile") + &put("Makefile", "test:\n\tsh check.sh");
    // Only reading the command is at stake here, so `make` need not be installed.
    let oracle = json!({"oracle": "sh check.sh || { test -f Makefile && make test; }"});
    judge(&w, oracle, &[case("first", "verified", first)]);
    show(&w, "first").says("The builder wrote part of its own exam: Makefile");
}
