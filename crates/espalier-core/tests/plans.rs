//! Plans as people write and save them.

use std::path::PathBuf;

use espalier_core::plan::{Fault, File, Host, Offer, Plan, read};
use espalier_core::receipt::{FORMAT, Receipt};
use espalier_core::task::{Oracle, Work};

fn parse_over(settings: &str, text: &str) -> Result<Plan, Vec<Fault>> {
    let file = |name: &str, text: &str| File { name: name.into(), folder: PathBuf::from("/plans"), text: text.into() };
    let host = Host {
        home: None,
        default_agent: "claude".into(),
        cores: 8,
        agents: Default::default(),
        services: Vec::new(),
        inspect_holdout: Box::new(|path| Ok((path.to_owned(), "digest".into()))),
        inspect_source: Box::new(|_| Ok(Offer::default())),
        inspect_forge: Box::new(|_| Ok(())),
        inspect_schema: Box::new(|_| Ok(())),
    };
    read(&file("plan.yaml", text), Some(&file("espalier.yaml", settings)), &host)
}

fn parse(text: &str) -> Plan {
    parse_over("", text).unwrap()
}

fn faults(text: &str) -> Vec<String> {
    parse_over("", text).unwrap_err().iter().map(Fault::to_string).collect()
}

fn versions(text: &str) -> Vec<String> {
    parse(text).tasks.iter().map(|task| task.version().to_owned()).collect()
}

const CLEAN: &str = "tasks:
  \"1\":
    prompt: |
      Zoë's 🌳
      second line
    oracle: test -f a
  \"1.10\":
    needs: [\"1\"]
    run: \"true\"
    oracle: test -f a
";

#[test]
fn the_way_a_plan_was_saved_changes_nothing() {
    let json = r#"{"tasks": {"1": {"prompt": "Zo\u00eb's \ud83c\udf33\nsecond line\n", "oracle": "test -f a"},
        "1.10": {"needs": [1], "run": "true", "oracle": "test -f a"}}}"#;
    let anchored = CLEAN
        .replacen("oracle: test", "oracle: &check test", 1)
        .replace("    oracle: test -f a", "    <<: {oracle: *check}");
    for saved in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('"', ""),
        format!("---\n\n# A comment\n{CLEAN}\n\n...\n"),
        CLEAN.trim_end().to_owned(),
        anchored,
        json.to_owned(),
        json.replace("        ", "\t"),
    ] {
        assert_eq!(parse(&saved), parse(CLEAN), "{saved}");
    }
}

#[test]
fn every_fault_is_reported_at_once_with_its_place_and_a_fix() {
    let text = "jobs: 0\ntasks:\n  a:\n    promt: x\n    run: y\n    needs: [b, cc]\n  b:\n    needs: a\n    timeout: 5\n  c:\n    prompt: x\n    oracle: ! grep x\n    audit: claude\n";
    assert_eq!(
        faults(text),
        [
            "plan.yaml:1:7: `jobs` cannot be 0; write a whole number from 1 to 1000",
            "plan.yaml:3:3: task `a` has no oracle; add `oracle:` with a command that fails now and passes when the task is done",
            "plan.yaml:4:5: unknown key `promt` in task `a`; did you mean `prompt`?",
            "plan.yaml:6:5: these tasks need each other in a cycle: a → b → a; remove one of these needs",
            "plan.yaml:6:16: there is no task `cc`; did you mean `c`?",
            "plan.yaml:9:14: `5` is not a time for `timeout`; write it with a unit, as in 90s, 30m or 2h, up to 720h",
            "plan.yaml:12:15: YAML reads a leading `!` as a tag, and would drop it; put the whole value in quotes, as in \"! grep -q TODO notes.txt\"",
            "plan.yaml:13:5: in task `c`, `claude` cannot audit `claude`: both are of the vendor anthropic; choose an auditor of another vendor, or write `audit: false`",
        ]
    );
}

#[test]
fn a_task_overrides_the_plan_which_overrides_the_settings() {
    let settings = "jobs: 2\ndefaults: {smoke: make, setup: npm ci, attempts: 5}";
    let plan = "defaults: {attempts: 1}\ntasks:\n  a: {run: x, oracle: {keeps: y}, smoke: false}";
    let plan = parse_over(settings, plan).unwrap();
    let task = &plan.tasks[0];
    assert_eq!((plan.jobs, task.policy.attempts, task.gates.smoke.as_deref()), (Some(2), 1, None));
    assert_eq!((task.surroundings.setup.as_deref(), &task.work), (Some("npm ci"), &Work::Run("x".into())));
    assert_eq!(task.gates.oracle, Some(Oracle::Keeps("y".into())));
}

#[test]
fn a_version_follows_work_gates_and_needs_and_nothing_else() {
    let [first, second] = &versions(CLEAN)[..] else { panic!() };
    // Receipts are filed under these, so a change here would rerun every user's verified work.
    assert_eq!([first, second], ["c8edfe49c459befe", "3d90bdb13decfec3"]);
    assert_eq!(
        versions(&format!("goal: x\ndefaults: {{agent: codex, attempts: 9, locks: db}}\n{CLEAN}")),
        versions(CLEAN)
    );
    let changed = |text: &str| versions(text).iter().zip(versions(CLEAN)).map(|(a, b)| *a != b).collect::<Vec<_>>();
    assert_eq!(changed(&CLEAN.replace("second", "other")), [true, true]);
    assert_eq!(changed(&format!("{CLEAN}    smoke: make\n")), [false, true]);
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let bomb: String = (1..30).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    let tower: String = (1..500).map(|n| format!("k{n}: &k{n} [[[[[[[[*k{}]]]]]]]]\n", n - 1)).collect();
    let many: String = (0..1100).map(|n| format!("  t{n}:\n")).collect();
    for (text, why) in [
        (format!("goal:\n{}x", "- ".repeat(100_000)), "nested more than 32"),
        (format!("goal: {}", "[".repeat(100_000)), "limit exceeded"),
        (format!("k0: &k0 [x, x, x, x, x, x, x, x, x]\n{bomb}"), "this file exceeds 5000000 values"),
        (format!("k0: &k0 x\n{tower}"), "with its aliases written out, this is nested more than 32 deep"),
        (format!("defaults: {{prompt: {}}}\ntasks:\n{many}", "x".repeat(1 << 20)), "these tasks exceed 1 GB"),
        (format!("defaults: {{protect: '{}{}'}}", "{a,".repeat(40), "}".repeat(40)), "32 pairs of braces"),
        (format!("tasks: {{a: {{run: {}, oracle: x}}}}", "x".repeat(130_000)), "move it into a script"),
        ("tasks:\n  a: {run: x, oracle: y}\n  a: {run: x, oracle: y}".to_owned(), "given twice"),
    ] {
        assert!(faults(&text).concat().contains(why), "{why}: {:?}", faults(&text));
    }
}

#[test]
fn no_damage_to_a_plan_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let scraps =
        ["&a ", "*a", "<<: ", "[", "}", ": ", "\n", "- ", "\"", "\u{0}", "é", "\t", "!!int ", "? ", "---\n", "\r"];
    for _ in 0..2000 {
        let mut text = CLEAN.to_owned();
        for _ in 0..random.usize(1..5) {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let end = text.ceil_char_boundary(start + random.usize(..4));
            text.replace_range(start..end, random.choice(scraps).unwrap());
        }
        assert!(
            parse_over("", &text).map_or_else(|faults| !faults.is_empty(), |plan| !plan.tasks.is_empty()),
            "{text}"
        );
    }
}

#[test]
fn a_slip_that_would_quietly_remove_a_guard_is_named() {
    for (key, why) in [
        ("protect: ci/**, check.sh", "it looks like several"),
        ("protect: |\n      ci/**\n      check.sh", "it looks like several"),
        (r"protect: tests\unit", "a backslash does not separate folders"),
        (r"protect: tests\**", "a backslash does not separate folders"),
        ("smoke\u{a0}: make", "the invisible character U+00A0"),
    ] {
        let found = faults(&format!("{CLEAN}    {key}\n"));
        assert!(found.len() == 1 && found[0].contains(why), "{key}: {found:?}");
    }
    parse(&format!("{CLEAN}    protect: ['a,b', '*.{{md,txt}}', 'what\\?']\n"));
}

#[test]
fn a_receipt_proves_its_version_after_it_has_been_stored() {
    // Read quickly rather than exactly, this bound comes back one bit off.
    let task = (*parse("tasks: {a: {run: x, oracle: {measure: y, max: 0.9856906946328695}}}").tasks[0]).clone();
    let receipt = Receipt { format: FORMAT, task, ..Receipt::default() };
    let stored = Receipt::from_message(&receipt.to_message()).unwrap();
    assert_eq!(stored, receipt);
    assert_eq!(stored.flaw().unwrap(), "it shows no passing run of `y` on its tree");
}
