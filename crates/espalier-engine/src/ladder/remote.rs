//! Rungs 2 to 5 on a worker. The base before them and the publishing after them stay with the conductor.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;
use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Failure, Reason, Verdict};
use espalier_core::receipt::Receipt;
use espalier_core::task::Task;
use espalier_git::Context;

use super::{Attempt, Ladder, Setting, Voice};
use crate::archive::Trees;
use crate::away::{Dispatcher, Ending, Order, Word};
use crate::base::Prerequisite;
use crate::stop::Reins;
use crate::stop::Stop;
use crate::{Error, Result, lock};

/// Why the commands of `task` cannot run on another machine, if they cannot.
pub fn ties(task: &Task) -> Option<&'static str> {
    let has_a_pull = |item: &espalier_core::item::Item| {
        item.head.is_some() || item.round.as_ref().is_some_and(|it| it.from.is_some())
    };
    let reasons = [
        (task.gates.holdout.is_some(), "its holdout is here"),
        (!task.surroundings.copy.is_empty(), "its `copy` files are here"),
        (task.without_secrets().surroundings.env != task.surroundings.env, "its `env` sets a secret"),
        (task.gates.item_oracle.is_some(), "its oracle asks the source"),
        (task.item().is_some_and(has_a_pull), "it works on a pull request"),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
}

impl Ladder<'_> {
    /// What a worker does with an order.
    pub fn climb_for_another(&self, order: &Order, transcript: File, reins: &Reins, voice: &Voice) -> Result<Ending> {
        let base = order.base(&self.shop.project.repo)?;
        let setting = Setting { needs: order.needs.clone(), base, transcript, tools: None, meant_for: None };
        let (outcome, receipt) = self.attempt(&order.job, setting, reins, voice, |attempt| attempt.prove());
        Ok(Ending {
            verdict: outcome.verdict,
            commit: outcome.commit,
            usage: outcome.usage,
            evidence: outcome.evidence,
            receipt,
        })
    }
}

impl Attempt<'_, '_> {
    /// Proves the task on a worker if it can leave this machine, and here if not.
    pub(super) fn prove_anywhere(&mut self, transcript: &Path) -> Result<Receipt, Stop> {
        let Some(dispatcher) = self.ladder.dispatcher else { return self.prove() };
        let Some(why) = self.reason_to_stay()? else { return self.prove_on_a_worker(dispatcher, transcript) };
        let message = format!("`{}` runs on this machine, as {why}.", self.task.id);
        self.bench.log.heading(&message);
        if lock(&dispatcher.announced).insert(self.task.id.clone()) {
            (self.voice.event)(Kind::Notice { message });
        }
        let _seat = dispatcher.seat(&self.reins.abort).ok_or(Stop::Interrupted)?;
        self.prove()
    }

    fn reason_to_stay(&self) -> Result<Option<&'static str>> {
        let (repo, base) = (&self.ladder.shop.project.repo, &self.bench.base);
        let has_filters = repo.attribute_texts(base.tree)?.iter().any(|text| text.contains_str("filter="));
        let of_needs =
            self.case.needs.iter().any(|(need, _)| need.surroundings != self.task.surroundings && ties(need).is_some());
        let reasons = [
            (self.ladder.live.as_ref().is_some_and(|live| !live.wiring.tools.is_empty()), "its tools are here"),
            (self.job.progress.proposal.is_some(), "an operator's proposal is judged here"),
            (of_needs, "the oracle of a task that it needs is tied to this machine"),
            (repo.lookup(base.tree, ".gitmodules".into())?.is_some(), "the repository has submodules"),
            (has_filters, "the repository uses git filters"),
            (base.commit.as_bytes().len() != 20, "the repository uses SHA-256"),
        ];
        Ok(ties(self.task).or(reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)))
    }

    fn prove_on_a_worker(&mut self, dispatcher: &Dispatcher, transcript: &Path) -> Result<Receipt, Stop> {
        let (project, trees, task, voice) = (self.ladder.shop.project, self.ladder.trees, self.task, self.voice);
        let sent = match dispatcher.adopt(project, task, self.job.progress.attempts)? {
            Some(sent) => {
                // Its reports are read again from the start.
                _ = std::fs::remove_file(transcript.with_file_name(&sent.order.transcript));
                self.bench.base = sent.order.base(&project.repo)?;
                sent
            }
            None => dispatcher.send(project, self.order(transcript))?,
        };
        let mut log =
            File::options().append(true).open(transcript).doing(|| format!("write {}", transcript.display()))?;
        // A conductor that was killed had counted part of the attempt that this one takes up.
        let counted = self.job.progress.usage.since(sent.order.job.progress.usage);
        let mut spent = Default::default();
        let ended = dispatcher.follow(project, &sent, self.reins, &mut |words, lines| {
            _ = log.write_all(lines);
            for word in words {
                match word {
                    Word::Event(Kind::Spending { usage }) => {
                        spent = usage.since(counted);
                        (voice.event)(Kind::Spending { usage: spent });
                    }
                    Word::Event(kind) => (voice.event)(kind),
                    Word::Conversing(conversation) => (voice.conversing)(conversation),
                    Word::Claiming(claim) => (voice.claiming)(*claim),
                    Word::Kept(commit) => {
                        let kept = read_tree(project, &commit).filter(|kept| kept.label.task == task.id);
                        kept.iter().try_for_each(|kept| trees.hold(&task.id, kept.commit))?;
                        self.kept = kept.or(self.kept.take());
                    }
                    Word::Ended(_) => {}
                }
            }
            Ok(())
        });
        self.bench.usage = spent;
        let lost = |how: &str| {
            let message = format!("The attempt was lost: {how}. The work that had arrived is kept.");
            Stop::Lost(Failure::new(Cause::System, Reason::WorkerLost, message))
        };
        let ending = ended?.map_err(|how| self.must_not_be_aborted().err().unwrap_or_else(|| lost(&how)))?;
        (self.bench.usage, self.bench.evidence) = (ending.usage.since(counted), ending.evidence);
        self.kept = ending.commit.and_then(|commit| read_tree(project, &commit)).or(self.kept.take());
        Err(match (ending.verdict, ending.receipt) {
            (Verdict::Verified, Some(receipt)) if self.is_what_was_ordered(&receipt) => return Ok(receipt),
            (Verdict::Verified, _) => {
                Error::System("cannot accept a worker's receipt for other work than it was given".into()).into()
            }
            (Verdict::Failed(failure), _) => Stop::Failed(failure),
            (Verdict::FailedAgain(failure), _) => {
                self.is_new_work = false;
                Stop::Failed(failure)
            }
            (Verdict::Unavailable { vendor, outage }, _) => Stop::Unavailable { vendor, outage },
            (Verdict::Stale, _) => Stop::Stale,
            (Verdict::Interrupted | Verdict::Lost(_), _) => {
                self.must_not_be_aborted().err().unwrap_or_else(|| lost("its worker was stopped"))
            }
        })
    }

    fn is_what_was_ordered(&self, receipt: &Receipt) -> bool {
        let (base, task) = (&self.bench.base, &receipt.task);
        (task.version(), &task.gates) == (self.task.version(), &self.task.gates)
            && base.commit == *receipt.base
            && base.tip == *receipt.tip
    }

    fn order(&self, transcript: &Path) -> Order {
        let (file, base) = (&self.ladder.file, &self.bench.base);
        let is_used = |name: &String| self.task.agents().any(|choice| choice.name == *name);
        let without_secrets = |need: &Prerequisite| Prerequisite { task: need.task.without_secrets().into(), ..*need };
        Order {
            release: Order::RELEASE.to_owned(),
            job: self.job.clone(),
            needs: self.needs.iter().map(without_secrets).collect(),
            base: base.commit.to_string(),
            tip: base.tip.to_string(),
            conflicts: base.conflicts.clone(),
            earlier: self.ladder.trees.latest(self.task).map(|kept| kept.commit.to_string()),
            goal: file.plan.goal.clone(),
            plan: file.inner_path().map(str::to_owned),
            agents: file.plan.agents.clone().into_iter().filter(|(name, _)| is_used(name)).collect(),
            transcript: transcript.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }
}

fn read_tree(project: &crate::Project, commit: &str) -> Option<crate::archive::Kept> {
    Trees::read(&project.repo, crate::oid(commit).ok()?)
}
