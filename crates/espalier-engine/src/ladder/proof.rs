//! The proof loop under the conductor: its commands run in the builder's workspace, a missing step
//! is a nudge, and what is still missing after that fails the `proof` gate.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use espalier_core::outcome::{Failure, Reason};
use espalier_core::proof::{Claim, End};
use espalier_core::task::{AgentChoice, Task};
use espalier_core::text::beginning;
use espalier_git::Oid;
use espalier_process::{Command, Redactor};

use super::{Attempt, seal};
use crate::archive::Trees;
use crate::gates::Findings;
use crate::proof::Workplace;
use crate::shop::Site;
use crate::{Project, lock};

pub const MOST_NUDGES: usize = 2;

/// The builder's workspace, which the proof steps have for as long as a turn lasts.
pub struct Workshop<'a, 'b> {
    pub project: &'a Project,
    pub sealing: &'a seal::Sealing,
    pub redactor: Redactor,
    pub claim: Mutex<Option<Claim>>,
    pub on_loan: Mutex<Option<(Site<'b>, Command)>>,
    pub last_tree: Mutex<Option<Oid>>,
    /// Hears of each change, so that it outlives a pause or a crash.
    pub keep: &'a (dyn Fn(Claim) + Sync),
}

const TURN_IS_OVER: &str = "The turn is over.";

impl Workshop<'_, '_> {
    /// Keeps the work as it stands, soon and then each minute, until `stop` is dropped.
    pub fn keep_checkpoints(&self, trees: &Trees, stop: &Receiver<()>) {
        let mut wait = Duration::from_secs(4);
        while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            // The seal at the end of the turn reports whatever keeps this from working.
            _ = self.look().map(|tree| self.sealing.keep_if_new(self.project, trees, tree));
            wait = (wait * 2).min(Duration::from_mins(1));
        }
    }

    fn look(&self) -> Result<Oid, String> {
        let mut on_loan = lock(&self.on_loan);
        let (site, _) = on_loan.as_mut().ok_or(TURN_IS_OVER)?;
        self.sealing.look(self.project, &mut site.lease).map_err(|error| format!("Espalier {error}."))
    }
}

impl Workplace for Workshop<'_, '_> {
    fn with_claim<T>(&self, change: impl FnOnce(&mut Option<Claim>) -> Result<T, String>) -> Result<T, String> {
        let mut claim = lock(&self.claim);
        let before = claim.clone();
        let result = change(&mut claim)?;
        claim.iter().filter(|now| before.as_ref() != Some(now)).for_each(|now| (self.keep)(now.clone()));
        Ok(result)
    }

    fn tree(&self) -> Result<String, String> {
        Ok(lock(&self.last_tree).insert(self.look()?).to_string())
    }

    fn changes(&self) -> Result<Vec<String>, String> {
        let now = self.look()?;
        let changes = self.project.repo.diff(lock(&self.last_tree).unwrap_or(now), now).unwrap_or_default();
        Ok(changes.iter().map(|change| change.path.to_string()).collect())
    }

    fn launch(&self) -> Result<Command, String> {
        Ok(lock(&self.on_loan).as_ref().ok_or(TURN_IS_OVER)?.1.clone())
    }

    fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    fn first_tree(&self) -> Option<&str> {
        Some(&self.sealing.start)
    }
}

/// What the plan already says, over what earlier attempts claimed.
pub fn filled_in(task: &Task, earlier: Option<&Claim>) -> Claim {
    let (gates, earlier) = (&task.gates, earlier.cloned().unwrap_or_default());
    let oracle = gates.oracle.as_ref().map(|oracle| oracle.command()).or(gates.smoke.as_deref());
    Claim {
        oracle: oracle.unwrap_or_default().to_owned(),
        misfire: gates.misfire.clone().or(earlier.misfire),
        end: earlier.end.filter(|end| matches!(end, End::Proven { .. })),
        ..earlier
    }
}

/// What to tell a builder that ended its turn on `tree`, if a nudge could help.
pub fn nudge(claim: &Claim, tree: &str) -> Option<String> {
    let may_help = !claim.is_proven_on(tree) && !matches!(claim.end, Some(End::Abandoned { .. }));
    may_help.then(|| {
        format!("Your proof loop is not complete, so your work cannot be accepted yet.\n{}", steps(claim, tree))
    })
}

fn steps(claim: &Claim, tree: &str) -> String {
    beginning(&claim.missing(tree).iter().map(|step| format!("- {step}\n")).collect::<String>(), 6000)
}

impl Attempt<'_, '_> {
    pub(super) fn asks_for_proof(&self, builder: Option<&AgentChoice>) -> bool {
        let by_default = |choice| self.task.gates.item_oracle.is_none() && self.ladder.shop.can_prove(choice);
        builder.is_some_and(|choice| self.task.policy.proof.unwrap_or_else(|| by_default(choice)))
            && !self.task.keeps_no_code()
    }

    /// What the gate makes of `tree`. `is_fresh` is false if an earlier attempt built it.
    pub(super) fn proof_gate(&self, tree: Oid, is_fresh: bool) -> Result<(), Failure> {
        if !self.asks_for_proof(self.task.agent_for(self.bench.attempt)) || self.job.progress.proposal.is_some() {
            return Ok(());
        }
        let (claim, tree) = (self.claim.clone().unwrap_or_else(|| filled_in(self.task, None)), tree.to_string());
        let message = match &claim.end {
            Some(End::Proven { tree: proven, .. }) if *proven == tree || !is_fresh => return Ok(()),
            Some(End::Abandoned { reason }) => format!("The builder gave up its proof: {reason}"),
            _ => format!("The builder did not complete the proof loop.\n{}", steps(&claim, &tree)),
        };
        Err(Failure::of_work(Reason::Proof, message))
    }

    /// Adds what the builder said to what the gates found.
    pub(super) fn add_testimony(&self, tree: Oid, findings: &mut Findings) {
        let asked = self.asks_for_proof(self.task.agent_for(self.bench.attempt));
        let Some((claim, End::Proven { tree: proven, unchecked })) =
            self.claim.as_ref().and_then(|it| Some((it, it.end.as_ref()?)))
        else {
            return findings
                .unchecked
                .extend(asked.then(|| "An operator had it judged with no proof loop.".to_owned()));
        };
        findings.tried.extend(claim.tried(proven));
        findings.unchecked.push(format!("The builder did not check: {unchecked}"));
        findings.unchecked.extend(claim.doubts(proven));
        findings
            .unchecked
            .extend((tree != **proven).then(|| "The builder's own evidence is of an earlier tree.".to_owned()));
    }
}
