//! The steps that only a workflow's item has: finding its base, asking whether it is still current,
//! its own oracle, and delivery.

use std::sync::Arc;
use std::time::{Duration, Instant};

use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Delivery, Failure, Outage, Reason};
use espalier_core::task::{ItemOracle, Task};
use espalier_core::text::headline;
use espalier_core::workflow::Publish;
use espalier_git::{Oid, When};

use super::{Attempt, Ladder};
use crate::archive::{Kept, Proof, Receipts, subject};
use crate::base::Step;
use crate::forge::{Hitch, Hub, Proposal, branch_for};
use crate::land::{land_one, message};
use crate::live::{Currency, ItemTools, Wiring};
use crate::project::short;
use crate::stop::Reins;
use crate::stop::Stop;
use crate::{Trouble, lock};

/// Pauses are kept by vendor, and these two are paused like any model's provider.
const SOURCE: &str = "the source";
const FORGE: &str = "the forge";

fn unavailable(vendor: &str, trouble: Trouble) -> Stop {
    let message = format!("Espalier cannot get through to {vendor}: {}", trouble.message);
    let outage = Outage { reason: Reason::Unavailable, message, resets_at: trouble.until };
    Stop::Unavailable { vendor: vendor.to_owned(), outage }
}

/// What a task builds on and, if it is someone's pull request, the tip of the branch that that is for.
pub struct Tips {
    pub own: Oid,
    pub target: Option<Oid>,
}

impl Ladder<'_> {
    fn hub(&self) -> Result<&Hub, Stop> {
        let hub = self.live.as_ref().map(|live| live.wiring.hub.as_ref());
        let why = |why: &str| Failure::of_plan(Reason::Publish, format!("The item needs its forge, but {why}."));
        Ok(hub.ok_or_else(|| why("this is a plan"))?.map_err(|lack| why(lack))?)
    }

    pub(super) fn tools<'t>(
        &'t self,
        task: &'t Task,
        reins: &Reins,
        listener: &'t (dyn Fn(Kind) + Sync),
    ) -> crate::Result<Option<ItemTools<'t>>> {
        let project = self.shop.project;
        let (feed, wiring) = match (&self.live, task.trial.as_ref().and_then(|trial| trial.setting.tools.as_ref())) {
            (Some(live), _) => (Some(live.feed), live.wiring.clone()),
            (None, Some(tools)) => (None, Arc::new(Wiring::for_a_trial(project, tools, &reins.abort)?)),
            (None, None) => return Ok(None),
        };
        ItemTools::new(project, feed, wiring, task, listener).map(Some)
    }

    pub(super) fn tips(&self, task: &Task) -> Result<Tips, Stop> {
        if let Some(trial) = &task.trial {
            return Ok(Tips { own: self.revision(task, &trial.setting.base)?, target: None });
        }
        let (project, item) = (self.shop.project, task.item());
        let fetch = |name: &str| self.hub()?.remote.fetch(project, name).map_err(|it| unavailable(FORGE, it));
        let branch = |name: &str| self.hub()?.remote.fetch_branch(project, name).map_err(|it| unavailable(FORGE, it));
        let mut target = None;
        if let Some(head) = item.and_then(|item| item.head.as_ref()) {
            fetch(&head.fetch)?;
            target = Some(branch(&head.target)?);
        }
        if task.publish() == Publish::Pr {
            branch(short(&self.target))?;
            if item.and_then(|item| item.round.as_ref()).is_some_and(|round| round.from.is_some()) {
                fetch(&format!("refs/heads/{}", branch_for(&self.file.key, &task.id)))?;
            }
        }
        let own = match item.and_then(|item| item.base.as_ref()) {
            Some(base) => self.revision(task, base)?,
            None => project.tip(&self.target)?,
        };
        Ok(Tips { own, target })
    }

    /// A revision that an item names. One that was pushed over is missing, and then the item has changed.
    pub(super) fn revision(&self, task: &Task, name: &str) -> Result<Oid, Stop> {
        self.shop.project.repo.resolve(name).ok_or_else(|| match self.live.as_ref().map(|it| it.feed.currency(task)) {
            Some(Ok(Currency::Changed | Currency::Gone)) => Stop::Stale,
            _ => {
                let message = format!(
                    "The item builds on `{}`, which is no commit here.\nFetch it, then retry.",
                    headline(name, 100)
                );
                Failure::of_plan(Reason::Setup, message).into()
            }
        })
    }
}

impl Attempt<'_, '_> {
    /// Asks the source afresh. An outage is waited out here, as giving up would run the gates again.
    fn currency(&self) -> Result<Currency, Stop> {
        let Some(live) = &self.ladder.live else {
            // A worker has no source to ask, so it takes its conductor's word.
            return Ok(if self.reins.drain.is_cancelled() { Currency::Changed } else { Currency::Current });
        };
        let deadline = Instant::now() + self.task.policy.timeout;
        loop {
            let trouble = match live.feed.currency(self.task) {
                Ok(currency) => return Ok(currency),
                Err(trouble) => trouble,
            };
            self.must_not_be_aborted()?;
            let again = Instant::now() + live.feed.respite();
            if again > deadline {
                return Err(unavailable(SOURCE, trouble));
            }
            while Instant::now() < again && !self.reins.abort.is_cancelled() {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    }

    pub(super) fn must_be_current(&self) -> Result<(), Stop> {
        let has_written = || self.tools.as_ref().is_some_and(|tools| !tools.writes().is_empty());
        match self.currency()? {
            Currency::Current => Ok(()),
            Currency::Gone if self.task.gates.item_oracle == Some(ItemOracle::Gone) || has_written() => Ok(()),
            _ => Err(Stop::Stale),
        }
    }

    /// Whether an earlier attempt has already made the one call that is asked for.
    pub(super) fn is_already_done(&self) -> bool {
        let was_called = |name| self.tools.as_ref().is_some_and(|tools| tools.was_called(name));
        matches!(&self.task.gates.item_oracle, Some(ItemOracle::Tool(name)) if was_called(name))
    }

    pub(super) fn item_oracle(&self) -> Result<(), Stop> {
        let why = match &self.task.gates.item_oracle {
            None => return Ok(()),
            Some(ItemOracle::Tool(_)) if self.is_already_done() => return Ok(()),
            Some(ItemOracle::Tool(name)) => format!("the tool `{name}` was not called with success"),
            Some(ItemOracle::Gone) if self.currency()? == Currency::Gone => return Ok(()),
            Some(ItemOracle::Gone) => "the source still reports the item".to_owned(),
        };
        self.must_be_current()?;
        Err(self.with_last_words(Failure::of_work(Reason::Oracle, format!("The oracle fails: {why}."))))
    }

    pub(super) fn answers_the_feedback(&self, kept: &Kept) -> Result<(), Stop> {
        let has_feedback = self.task.item().is_some_and(|item| item.text("feedback").is_some());
        if has_feedback && self.pull_head()?.is_some() && self.first_tree()?.tree == kept.tree {
            let message = "The work changed nothing in answer to the feedback on its pull request.";
            return Err(self.with_last_words(Failure::of_work(Reason::NoChange, message)));
        }
        Ok(())
    }

    pub(super) fn deliver(&mut self, proof: &Arc<Proof>) -> Result<Delivery, Stop> {
        let delivered = match self.task.publish() {
            _ if proof.receipt.is_codeless => Ok(Delivery::Nowhere),
            Publish::None => Ok(Delivery::Nowhere),
            Publish::Branch => Ok(Delivery::Branch),
            Publish::Pr => self.open_pull_request(proof),
            Publish::Land => {
                let (shop, target) = (&self.ladder.shop, &self.ladder.target);
                let landed = land_one(shop, target, self.task, proof, &self.reins.abort, &|| self.must_be_current());
                landed.map(|()| Delivery::Landed)
            }
        };
        if matches!(&delivered, Err(Stop::Failed(Failure { cause: Cause::Work, .. }))) {
            self.withdraw(proof)?;
        }
        delivered
    }

    fn withdraw(&self, proof: &Proof) -> Result<(), Stop> {
        lock(self.ladder.groundwork).withdraw(self.task);
        Ok(Receipts::withdraw(&self.ladder.shop.project.repo, proof)?)
    }

    fn open_pull_request(&self, proof: &Arc<Proof>) -> Result<Delivery, Stop> {
        let project = self.ladder.shop.project;
        // The judged tree goes on top of whatever the pull request holds, so that no commit is lost.
        let mut parents: Vec<_> = self.pull_head()?.into_iter().collect();
        if parents.first().map_or(Ok(None), |head| project.repo.merge_base(*head, proof.base))? != Some(proof.base) {
            parents.push(proof.base);
        }
        let message = message::of(&Step { members: vec![proof.clone()], patch: proof.change });
        let branch = branch_for(&self.ladder.file.key, &self.task.id);
        let proposal = Proposal {
            branch: &branch,
            target: short(&self.ladder.target),
            commit: project.repo.write_commit(proof.change.to, &parents, &message, When::Now)?,
            title: &subject(self.task),
            proofs: std::slice::from_ref(proof),
        };
        match self.ladder.hub()?.propose(project, &proposal) {
            Ok(pull) => Ok(Delivery::Pull { url: pull.url }),
            Err(Hitch::Trouble(trouble)) => Err(unavailable(FORGE, trouble)),
            Err(Hitch::Occupied) => {
                // Without this receipt the item is a new version, which starts from the new head.
                self.withdraw(proof)?;
                self.must_be_current()?;
                let message = format!(
                    "The forge's branch {branch} holds commits that this work lacks.\nOpen a pull request for it or delete it, then retry."
                );
                Err(Failure::new(Cause::Operator, Reason::Publish, message).into())
            }
        }
    }

    /// The head of our open pull request, if this version continues from one.
    pub(super) fn pull_head(&self) -> Result<Option<Oid>, Stop> {
        let from = self.task.item().and_then(|item| item.round.as_ref()?.from.as_ref());
        from.map(|head| self.ladder.revision(self.task, head)).transpose()
    }
}
