//! Checks a published commit against its receipt, in any clone that has fetched the receipts.

use std::sync::Arc;

use espalier_core::event::{Event, Kind};
use espalier_core::plan::Plan;
use espalier_core::receipt::Evidence;
use espalier_core::text::headline;
use espalier_git::Commit;
use serde::Serialize;

use crate::archive::{Label, Proof, Receipts};
use crate::base::Base;
use crate::gates::{self, Case};
use crate::loose::inspect_holdout;
use crate::shop::{Bench, Shop, Spot};
use crate::stop::Stop;
use crate::{Cancel, Details, Error, Project, Result, Sink};

#[derive(Debug, Serialize)]
pub struct Verification {
    pub commit: String,
    pub verified: bool,
    pub message: String,
    pub receipt: Option<Details>,
    /// What `rerun` ran, and what it had to leave out.
    pub rerun: Vec<Evidence>,
    pub not_rerun: Vec<String>,
}

/// With `rerun`, the receipt's gates are also run again, until that is cancelled.
pub fn verify(project: &Project, revision: &str, rerun: Option<&Cancel>, sink: Sink) -> Result<Verification> {
    let unknown = || {
        Error::usage(
            format!("`{revision}` is not a commit"),
            "name a branch such as node/TASK, or a commit that `land` made",
        )
    };
    let commit = project.repo.commit(project.repo.resolve(revision).ok_or_else(unknown)?)?;
    let mut verification = Verification {
        commit: commit.id.to_string(),
        verified: false,
        message: String::new(),
        receipt: None,
        rerun: Vec::new(),
        not_rerun: Vec::new(),
    };
    let proof = match find(project, &commit)? {
        Ok(proof) => Arc::new(proof),
        Err(message) => return Ok(Verification { message, ..verification }),
    };
    verification.receipt = Some(Details::of_receipt(project, &proof)?);
    let how = if proof.commit == commit.id { "is the very commit" } else { "makes exactly the change" };
    verification.message = format!("It {how} that the receipt of `{}` proves.", proof.task().id);
    verification.verified = true;
    if let Some(cancel) = rerun {
        match run_again(project, &proof, cancel, sink, &mut verification) {
            Ok(()) => verification.message += " Its gates pass again.",
            Err(Stop::Failed(failure)) => {
                (verification.verified, verification.message) =
                    (false, format!("Its receipt is valid, but its gates do not pass now. {}", failure.message))
            }
            Err(_) => (verification.verified, verification.message) = (false, "The gates were interrupted.".to_owned()),
        }
    } else {
        verification.message += " That takes the receipt's word for what its gates showed; `--rerun` does not.";
    }
    Ok(verification)
}

/// The proof of `commit`, or why there is none.
fn find(project: &Project, commit: &Commit) -> Result<Result<Proof, String>> {
    let repo = &project.repo;
    // A landed or rebased commit carries the line that names the commit that was judged.
    let trailer = commit.message.lines().rev().find(|line| line.starts_with(Label::TRAILER));
    let mut found = Receipts::open(repo)?
        .about(|work| work.id == commit.id || trailer.is_some_and(|line| work.message.contains(line)))?;
    found.sort_by_key(|proof| !proof.as_ref().is_ok_and(|proof| proof.commit == commit.id));
    let mut why = "No receipt names this commit. If it was verified in another clone, fetch the receipts: \
                   git fetch origin 'refs/espalier/receipts/*:refs/espalier/receipts/*'"
        .to_owned();
    for proof in found {
        match proof {
            Ok(proof) if proof.commit == commit.id || makes_same_change(project, commit, &proof)? => {
                return Ok(Ok(proof));
            }
            Ok(proof) => {
                why = format!(
                    "It names the receipt of `{}`, but its change is not the one that was judged.",
                    headline(&proof.task().id, 80)
                )
            }
            Err(flaw) => why = format!("Its receipt is not valid: {flaw}."),
        }
    }
    Ok(Err(why))
}

fn makes_same_change(project: &Project, commit: &Commit, proof: &Proof) -> Result<bool> {
    let repo = &project.repo;
    // A pull request that answers feedback puts the whole judged tree on top of what it had.
    if commit.tree == proof.change.to && repo.merge_base(commit.id, proof.base)? == Some(proof.base) {
        return Ok(true);
    }
    let before = match commit.parents[..] {
        [] => repo.empty_tree(),
        [parent] => repo.commit(parent)?.tree,
        _ => return Ok(false),
    };
    let patch = if proof.receipt.conflicts.is_empty() { proof.change } else { proof.whole_change(repo)? };
    let applied = repo.apply(patch, before, &proof.task().id)?;
    Ok(applied.conflicts.is_empty() && applied.tree == commit.tree)
}

fn run_again(
    project: &Project,
    proof: &Proof,
    cancel: &Cancel,
    sink: Sink,
    verification: &mut Verification,
) -> Result<(), Stop> {
    let receipt = &proof.receipt;
    let mut tasks: Vec<_> = [&receipt.task]
        .into_iter()
        .chain(receipt.needs.iter().filter_map(|need| need.judged_by.as_deref()))
        .cloned()
        .collect();
    let left_out = &mut verification.not_rerun;
    for task in &mut tasks {
        for path in task.surroundings.copy.extract_if(.., |path| !project.checkout().join(path).exists()) {
            left_out.push(format!("{path} is not in this checkout, so it was not copied in."));
        }
    }
    let gates = &mut tasks[0].gates;
    if let Some(holdout) = &gates.holdout
        && !inspect_holdout(&project.repo, &holdout.dir).is_ok_and(|(_, digest)| digest == holdout.digest)
    {
        gates.holdout = None;
        left_out.push("The holdout's files are not here as they were.".to_owned());
    }
    if gates.audit.is_some() {
        left_out.push("No auditor was called.".to_owned());
    }

    let plan = Plan { tasks: vec![Arc::new(tasks[0].clone())], ..Plan::default() };
    let shop = Shop::new(project, &plan, None);
    let base =
        Base { commit: proof.base, tree: proof.change.from, tip: proof.tip, conflicts: receipt.conflicts.clone() };
    let sink = std::cell::RefCell::new(sink);
    let listener = |kind: Kind| {
        (sink.borrow_mut())(&Event {
            time: jiff::Timestamp::now(),
            plan: String::new(),
            task: Some(receipt.task.id.clone()),
            kind,
        })
    };
    let mut bench = Bench::new(&shop, base, &tasks.iter().collect::<Vec<_>>(), std::io::sink(), &listener);
    (bench.attempt, bench.cancel) = (receipt.attempts, cancel.clone());
    let needs = tasks[1..].iter().map(|need| (need, proof.base == proof.tip)).collect();
    let case =
        Case { task: &tasks[0], needs, plan: None, allowed: &receipt.allowed, audit_budget: None, proof: Ok(None) };
    let judged = gates::baseline(&mut bench, &tasks[0])
        .and_then(|_| gates::judge(&mut bench, &case, Spot { head: proof.commit, tree: proof.change.to }));
    verification.rerun = bench.evidence;
    let findings = judged?;
    // What a receipt leaves unsaid is worked out afresh, like the rest.
    if let Some(shown) = &mut verification.receipt {
        let unsaid = findings.unchecked.into_iter().filter(|gap| !receipt.unchecked.contains(gap));
        shown.unchecked.extend(unsaid);
    }
    Ok(())
}
