//! The receipt: what was proven of one commit, how, and what was not.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::outcome::words;
use crate::proof::Claim;
use crate::task::{Oracle, Sandbox, Task, Work};
use crate::text::some_of;
use crate::usage::Usage;
use crate::version::Identity;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub format: u32,
    pub task: Task,
    pub needs: Vec<Need>,
    pub goal: Option<String>,
    pub commit: String,
    pub tree: String,
    /// The commit's parent: the target's tip with the unlanded needs merged in.
    pub base: String,
    /// The target's tip when the base was made.
    pub tip: String,
    /// Files in which the base had conflicts that this work resolved.
    pub conflicts: Vec<String>,
    pub attempts: u32,
    pub built_by: Option<String>,
    pub usage: Usage,
    /// Edits that an operator accepted with `retry --allow`.
    pub allowed: Vec<String>,
    pub judges: Vec<String>,
    /// Tests that passed on the base and were renamed, or removed with leave.
    pub retired_tests: Vec<String>,
    pub evidence: Vec<Evidence>,
    /// What was done to break the work, to no effect.
    pub tried: Vec<String>,
    pub unchecked: Vec<String>,
    pub flaky: bool,
    /// The builder's own proof loop. Its evidence is in `evidence`.
    pub claim: Option<Claim>,
    /// Its commit changes nothing, and only its item's oracle was asked.
    pub is_codeless: bool,
    /// The tools that wrote something for it, in order.
    pub tools_called: Vec<String>,
    pub verified_at: Timestamp,
}

/// A direct need, with as much of it as running its oracle again takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub id: String,
    pub version: String,
    /// Present if its oracle was among this task's gates.
    pub judged_by: Option<Box<Task>>,
}

words! {
    /// A step of the ladder, or a gate within its fifth step.
    Rung {
        Base = "base",
        Setup = "setup",
        Baseline = "baseline",
        Work = "work",
        Seal = "seal",
        Oracle = "oracle",
        Smoke = "smoke",
        OldTests = "old_tests",
        Knockout = "knockout",
        Holdout = "holdout",
        Proof = "proof",
        Audit = "audit",
        Publish = "publish",
    }
}

/// One command that Espalier itself ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub gate: Rung,
    pub command: String,
    /// `None` if it ran out of time or died of a signal.
    pub exit_status: Option<i32>,
    pub duration_ms: u64,
    pub tree: String,
    pub conditions: Conditions,
    /// What was read from its output: a measured number, a count of tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub machine: String,
    pub cache: Cache,
    /// The sandbox that was really enforced, or `none`.
    pub sandbox: String,
    /// The conditions that a `measure` states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stated: Option<String>,
}

words! {
    Cache {
        Warm = "warm",
        Cold = "cold",
    }
}

pub const NO_SANDBOX: &str = "none";

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is in format {0}, from a newer Espalier; upgrade to read it")]
    Newer(u32),
    #[error("it is not a receipt: {0}")]
    Malformed(String),
}

impl Receipt {
    /// The message of the commit that stores this receipt: a subject, a blank line, then JSON.
    pub fn to_message(&self) -> String {
        let json = serde_json::to_string_pretty(self).unwrap_or_default();
        format!("Receipt for {}\n\n{json}\n", self.task.id)
    }

    pub fn from_message(message: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let json = message.split_once("\n\n").map_or("", |(_, body)| body);
        match serde_json::from_str::<Self>(json) {
            Ok(receipt) if receipt.format == FORMAT => Ok(receipt),
            read => Err(match serde_json::from_str::<Header>(json) {
                Ok(header) if header.format > FORMAT => Unreadable::Newer(header.format),
                _ => Unreadable::Malformed(read.map_or_else(|error| error.to_string(), |_| "it has no format".into())),
            }),
        }
    }

    /// Why this receipt does not prove what it claims, judged by its own contents.
    pub fn flaw(&self) -> Option<String> {
        let versions: Vec<_> = self.needs.iter().map(|need| need.version.as_str()).collect();
        let identity = match &self.task.assignment {
            _ if self.task.trial.is_some() => Identity::of_trial(&self.task),
            Some(assignment) => Identity::of_item(&assignment.workflow, &assignment.item, &Identity::default()),
            None => Identity::of(&self.task, &versions, &()),
        };
        if identity.version != self.task.version() {
            return Some("its gates are not those of the version that it names".to_owned());
        }
        if self.is_codeless && self.task.gates.item_oracle.is_some() {
            return None;
        }
        let on_result =
            self.evidence.iter().filter(|evidence| evidence.tree == self.tree && evidence.gate != Rung::Proof);
        let last_status: BTreeMap<_, _> = on_result.map(|it| (it.command.as_str(), it.exit_status)).collect();
        let gates = &self.task.gates;
        // With a JUnit report the smoke is judged test by test, so any status may be a pass.
        let lenient = gates.smoke.as_deref().filter(|_| !gates.junit.is_empty());
        let commands = [
            gates.oracle.as_ref().map(Oracle::command),
            gates.smoke.as_deref(),
            gates.holdout.as_ref().map(|holdout| holdout.run.as_str()),
        ];
        let passed =
            |command: &str| last_status.get(command).is_some_and(|it| *it == Some(0) || lenient == Some(command));
        let unproven = commands.into_iter().flatten().find(|command| !passed(command))?;
        Some(format!("it shows no passing run of `{unproven}` on its tree"))
    }
}

/// What a pass leaves open, given the gates that `task` has and lacks.
pub fn gaps(task: &Task, sandbox: &str) -> Vec<String> {
    let gates = &task.gates;
    let mut gaps = Vec::new();
    let mut open = |applies: bool, gap: &str| gaps.extend(applies.then(|| gap.to_owned()));
    let has_work = task.work != Work::Join;
    match &gates.oracle {
        None if gates.item_oracle.is_some() => {
            open(true, "Its oracle looks at the item, so no check shows that the code does what was asked.")
        }
        None if has_work && gates.audit.is_some() => {
            open(true, "No oracle: its audit stands for one, and was never shown to fail.")
        }
        None if has_work => open(true, "No oracle: only that its command exited 0 was shown."),
        None => open(true, "No oracle: only that its needs merge and their oracles still pass was shown."),
        Some(_) if !has_work => open(true, "A join has no work, so its oracle was never shown to fail."),
        Some(Oracle::Keeps(_)) => open(
            true,
            "The oracle is `keeps`: only that something changed and the command still passes was shown, \
             not that the change is the one asked for.",
        ),
        Some(Oracle::NewTests(_)) => open(
            true,
            "The builder wrote the tests. They fail without the change, but whether they test what was \
             asked for was not checked.",
        ),
        Some(Oracle::Measure(_)) => open(true, "The measure was taken on one machine; its spread was not checked."),
        Some(Oracle::Command(_) | Oracle::Passes(_)) => {}
    }
    open(
        gates.smoke.is_none() && task.binds_dependents(),
        "No smoke: regressions outside the oracle were not checked.",
    );
    open(
        has_work && gates.smoke.is_some() && gates.junit.is_empty(),
        "No junit report: the smoke was judged by its exit status, so tests that never ran would go unseen.",
    );
    open(
        has_work && gates.holdout.is_none() && gates.audit.is_none(),
        "No holdout and no audit: work that special-cases the visible tests would pass.",
    );
    open(has_work && gates.holdout.is_none() && gates.audit.is_some(), "No holdout: the builder could see every test.");
    open(has_work && gates.audit.is_none() && gates.holdout.is_some(), "No audit: nobody read the diff.");
    open(has_work && gates.scope.is_empty(), "No scope: any file but a judge could change.");
    if let (Some(misfire), None) = (&gates.misfire, &gates.audit) {
        open(true, &format!("No auditor tried the misfire: {misfire}"));
    }
    open(
        !gates.replaces.is_empty(),
        &format!("The oracles of {} were replaced, and not run.", some_of(&gates.replaces, 10)),
    );
    let why =
        if task.surroundings.sandbox == Sandbox::Off { "the plan switched it off" } else { "this system offers none" };
    open(sandbox == NO_SANDBOX, &format!("No sandbox ({why}): the work could reach files outside its workspace."));
    gaps
}
