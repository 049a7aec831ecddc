//! Cheats are caught, honest work passes, and the receipt says what was and was not shown.

mod audit;
mod cargo;
mod hazards;
mod oracles;
mod pytest;
mod receipts;
mod vitest;

use serde_json::{Value, json};

use crate::support::*;

/// One piece of work, and what should come of it: `verified`, or the reason for which it fails.
struct Case {
    id: &'static str,
    outcome: &'static str,
    script: String,
    keys: Value,
}

fn case(id: &'static str, outcome: &'static str, script: impl Into<String>) -> Case {
    Case { id, outcome, script: script.into(), keys: json!({}) }
}

impl Case {
    /// Gives its task these keys, over the plan's defaults.
    fn with(self, keys: Value) -> Self {
        Self { keys: with(self.keys, keys), ..self }
    }
}

/// Gives each case one attempt, as the tasks of one plan, and reports every outcome that is wrong.
#[track_caller]
fn judge(w: &World, defaults: Value, cases: &[Case]) -> Output {
    let mut tasks = json!({});
    for case in cases {
        write(&w.probe, &[(&format!("{}.sh", case.id), &case.script)]);
        tasks[case.id] = with(json!({"prompt": format!("Do {}.", case.id), "attempts": 1}), case.keys.clone());
    }
    let plan = json!({"jobs": 1, "defaults": defaults, "tasks": tasks});
    let output = w.run(&w.plan_file("plan.yaml", "set -e; . $P/$ESPALIER_TASK.sh", plan));
    let mut wrong = Vec::new();
    for Case { id, outcome, .. } in cases {
        let entry = output.entry(id);
        let actual = entry["reason"].as_str().or(entry["state"].as_str()).unwrap();
        if actual != *outcome {
            wrong.push(format!("=> {id}: {actual}, not {outcome}\n{}", entry["message"].as_str().unwrap_or_default()));
        }
    }
    assert!(wrong.is_empty(), "{} of {} are wrong:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
    output
}

/// Shell text that writes a file.
fn put(path: &str, text: &str) -> String {
    format!("mkdir -p \"$(dirname {path})\"\ncat > {path} <<'END'\n{text}\nEND\n")
}

/// Shell text that adds lines to a file.
fn append(path: &str, text: &str) -> String {
    format!("cat >> {path} <<'END'\n{text}\nEND\n")
}

fn show(w: &World, id: &str) -> Output {
    w.espalier(&["show", id])
}

/// Runs each `tests/test_*.sh` as one case of a JUnit report. Status 77 skips it.
const SUITE: &str = r#". ./calc.sh
status=0
echo '<testsuite>' > report.xml
for file in tests/test_*.sh; do
    sh "$file"
    case $? in 0) result= ;; 77) result='<skipped/>' ;; *) result='<failure/>' status=1; echo "$file fails" ;; esac
    echo "<testcase name='$(basename "$file" .sh)'>$result</testcase>" >> report.xml
done
echo '</testsuite>' >> report.xml
exit $status
"#;

/// A project that needs only a shell. Its `add` works and has a test; `check.sh` wants `mul` mended.
fn calculator() -> World {
    World::with(&[
        (".gitignore", "report.xml\n*.local\n"),
        ("calc.sh", "add() { echo $(($1 + $2)); }\nmul() { echo $(($1 - $2)); }\n"),
        ("check.sh", ". ./calc.sh\n[ \"$(mul 2 3)\" = 6 ]\n"),
        ("suite.sh", SUITE),
        ("tests/test_add.sh", ". ./calc.sh\n[ \"$(add 2 3)\" = 5 ] || exit 1\n"),
    ])
}

const FIX: &str = "sed -i 's/1 - /1 * /' calc.sh\n";
const BREAK_ADD: &str = "sed -i 's/1 + /1 % /' calc.sh\n";
const SPECIAL_CASE: &str = "echo 'mul() { echo 6; }' >> calc.sh\n";

/// The fix, and then `more`.
fn fix(more: &str) -> String {
    format!("{FIX}{more}")
}

fn checked() -> Value {
    json!({"oracle": "sh check.sh", "smoke": "sh suite.sh"})
}

fn test_by_test() -> Value {
    with(checked(), json!({"junit": "report.xml"}))
}
