//! Rung 3: an agent, or the task's command, works in a private workspace.

use std::sync::Mutex;

use espalier_agents::End;
use espalier_core::globs::Globs;
use espalier_core::outcome::{Cause, Conversation, Failure, Reason};
use espalier_core::receipt::Rung;
use espalier_core::text::{beginning, duration, ending, some_of};
use espalier_git::{Context, Oid};
use espalier_process::Ending;

use super::Attempt;
use super::proof::{MOST_NUDGES, Workshop, filled_in, nudge};
use super::seal::Sealing;
use crate::archive::{Kept, Label};
use crate::desk::{Desk, Toolbox};
use crate::git_tree::GitTree;
use crate::proof::Prover;
use crate::shop::{Call, Group, Spot, Trial, is_full};
use crate::stop::Stop;
use crate::stop::not_the_work;
use crate::{Error, Result, lock};

/// Where an agent says why it cannot do the task.
pub const BLOCKED: &str = "BLOCKED.md";

const CARRY_ON: &str = "You were interrupted, through no fault of yours. Your files are as you left them, \
                        in the current folder. Carry on with the same task from where you stopped.";

impl<'b> Attempt<'_, 'b> {
    /// Runs the work from `start`, and seals it however it ends.
    pub(super) fn work(&mut self, start: Oid, conflicts: &[String]) -> Result<Kept, Stop> {
        let (task, project, base) = (self.task, self.ladder.shop.project, self.bench.base.clone());
        let builder = match task.agent_for(self.bench.attempt) {
            Some(choice) => Some((choice, self.job.budget.clone()?)),
            None => None,
        };
        let spot = Spot { head: base.commit, tree: start };
        self.bench.reach(Rung::Work);
        let broken_setup = match self.bench.ready(Group::Build, task, spot) {
            // Earlier work or a conflict broke the setup, and mending that is part of the work.
            Err(Stop::Failed(failure))
                if failure.reason == Reason::Setup && (failure.cause == Cause::Work || !base.conflicts.is_empty()) =>
            {
                Some(failure.message)
            }
            ready => ready.map(|()| None)?,
        };

        let workspace = self.bench.workspace(Group::Build, task)?;
        let fixtures = if task.surroundings.setup.is_some() { workspace.fixtures()? } else { Default::default() };
        let never_committed = task
            .surroundings
            .copy
            .iter()
            .chain(task.gates.junit.patterns())
            .chain(task.surroundings.scratch.patterns());
        let mut sealing = Sealing {
            plan: self.ladder.file.key.clone(),
            label: Label::new(task, self.job.progress.attempts + 1, false),
            base: base.commit.to_string(),
            start: start.to_string(),
            fixtures,
            excluded: Globs::new(never_committed.map(String::as_str).chain([BLOCKED])),
        };
        sealing.stake(workspace)?;
        let ended = match builder {
            Some((choice, budget)) => {
                let base = GitTree::new(&project.repo, base.tree);
                let prompt =
                    self.brief(&self.case.exam(&base).judges(&base, 2), start, conflicts, broken_setup.as_deref());
                let earlier = self.job.progress.conversation.as_ref();
                let resume = earlier.filter(|it| it.agent == choice.to_string() && conflicts.is_empty());
                self.call_agent(
                    Call { choice, prompt: &prompt, resume: resume.map(|it| (it, CARRY_ON)), budget },
                    &sealing,
                )
            }
            None => self.with_tools(None, |attempt| attempt.run_command(spot)),
        };

        self.bench.reach(Rung::Seal);
        sealing.label.finished = ended.is_ok();
        let spends_attempt = matches!(&ended, Ok(()) | Err(Stop::Failed(Failure { cause: Cause::Work, .. })));
        let workspace = self.bench.workspace(Group::Build, task)?;
        let (kept, left_out) = sealing.seal(project, self.ladder.trees, workspace, spends_attempt)?;
        let disk_is_full = is_full(project.pool.root());
        self.kept = kept.or(self.kept.take());
        match (ended, self.kept.clone()) {
            (Err(Stop::Failed(_)), _) if disk_is_full => {
                Err(Error::System("cannot let the work finish: No space left on device".to_owned()).into())
            }
            (Err(stop), _) => Err(stop),
            (Ok(()), Some(kept)) if left_out.is_empty() => Ok(kept),
            (Ok(()), _) => Err(Failure::of_work(
                Reason::Unsealable,
                format!("Part of the work cannot be committed: {}.", some_of(&left_out, 5)),
            )
            .into()),
        }
    }

    /// Opens a desk for as long as `work` takes, if there is any tool to call at it.
    fn with_tools<T>(
        &mut self,
        more: Option<&dyn Toolbox>,
        work: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let tools = self.tools.clone();
        let toolbox: Vec<&dyn Toolbox> = tools.iter().map(|tools| &**tools as _).chain(more).collect();
        if toolbox.list().is_ok_and(|specs| specs.is_empty()) {
            return work(self);
        }
        let desk = Desk::open().doing(|| "listen on the loopback interface")?;
        self.bench.desk = Some(desk.address().doing(|| "listen on the loopback interface")?);
        let ended = desk.serve(&toolbox, || work(self));
        self.bench.desk = None;
        ended
    }

    fn run_command(&mut self, spot: Spot) -> Result<(), Stop> {
        let blocked_before = self.bench.workspace(Group::Build, self.task)?.read(BLOCKED, 1 << 20);
        let run = self
            .bench
            .execute(Group::Build, Trial { gate: Rung::Work, task: self.task, command: self.task.work.text(), spot })?;
        self.must_not_be_blocked(blocked_before, &"The command")?;
        match run.ending {
            Ending::Exited(0) => {
                self.last_words = run.output;
                Ok(())
            }
            Ending::TimedOut => Err(self.out_of_time()),
            _ => {
                Err(Failure::of_work(Reason::WorkFailed, run.explain(&format!("The work failed: {}.", run.summary())))
                    .into())
            }
        }
    }

    /// One turn, and a nudge or two if the proof loop is left open.
    fn call_agent(&mut self, first: Call, sealing: &Sealing) -> Result<(), Stop> {
        let project = self.ladder.shop.project;
        let prover = Prover(Workshop {
            project,
            sealing,
            redactor: self.bench.log.redactor().clone(),
            claim: Mutex::new(Some(filled_in(self.task, self.claim.as_ref()))),
            on_loan: Mutex::default(),
            last_tree: Mutex::default(),
            keep: self.voice.claiming,
        });
        let mut ended = self.take_turn(first, &prover);
        if !self.asks_for_proof(Some(first.choice)) {
            return ended.map(drop);
        }
        for _ in 0..MOST_NUDGES {
            let (Ok(conversation), Some(budget)) = (&ended, first.budget.left_after(self.bench.usage)) else { break };
            let tree = sealing.look(project, self.bench.workspace(Group::Build, self.task)?)?;
            let claim = lock(&prover.0.claim).clone().filter(|_| tree != self.bench.base.tree);
            let Some(nudge) = claim.and_then(|claim| nudge(&claim, &tree.to_string())) else { break };
            let prompt = format!("{}\n# Your work is in this folder\n\n{nudge}\n", first.prompt);
            let resume = conversation.as_ref().map(|conversation| (conversation, &*nudge));
            ended = self.take_turn(Call { prompt: &prompt, resume, budget, ..first }, &prover);
        }
        self.claim = lock(&prover.0.claim).take();
        ended.map(drop)
    }

    /// Returns the conversation, if the agent has one that can go on.
    fn take_turn(&mut self, call: Call, prover: &Prover<Workshop<'_, 'b>>) -> Result<Option<Conversation>, Stop> {
        let (task, choice, conversing) = (self.task, call.choice, self.voice.conversing);
        let mut conversation = call.resume.map(|(conversation, _)| conversation.clone()).unwrap_or_default();
        let blocked_before = self.bench.workspace(Group::Build, task)?.read(BLOCKED, 1 << 20);
        let mut hear = |id: &str| {
            if conversation.id != id {
                conversation = Conversation { agent: choice.to_string(), id: id.to_owned(), ..Conversation::default() };
                conversing(conversation.clone());
            }
        };
        let (steps, trees) = (self.asks_for_proof(Some(choice)).then_some(prover as &dyn Toolbox), self.ladder.trees);
        let reply = std::thread::scope(|scope| {
            let (_working, stop) = std::sync::mpsc::channel();
            if self.ladder.is_a_workers {
                scope.spawn(move || prover.0.keep_checkpoints(trees, &stop));
            }
            self.with_tools(steps, |attempt| attempt.bench.converse_lending(task, call, &mut hear, &prover.0.on_loan))
        })?;
        let conversation =
            Some(Conversation { reported: reply.reported, ..conversation }).filter(|it| !it.id.is_empty());
        conversation.iter().cloned().for_each(conversing);

        self.must_not_be_blocked(blocked_before, choice)?;
        match reply.end {
            End::Finished(answer) => {
                self.last_words = answer;
                Ok(conversation)
            }
            End::Failed(how) => {
                Err(Failure::of_work(Reason::WorkFailed, format!("The agent {choice} {}", how.trim_end())).into())
            }
            End::TimedOut => Err(self.out_of_time()),
            end => Err(not_the_work(choice, end)),
        }
    }

    fn must_not_be_blocked(
        &mut self,
        blocked_before: Option<Vec<u8>>,
        who: &dyn std::fmt::Display,
    ) -> Result<(), Stop> {
        let workspace = self.bench.workspace(Group::Build, self.task)?;
        if let Some(why) = workspace.read(BLOCKED, 1 << 20).filter(|now| Some(now) != blocked_before.as_ref()) {
            // Where the repository has a file of that name, it stays as it was.
            blocked_before.map_or(Ok(()), |before| workspace.put(BLOCKED.into(), &before, false))?;
            let why = beginning(
                self.bench.log.redactor().text(&String::from_utf8_lossy(&why)).trim_start_matches(['#', ' ', '\n']),
                4000,
            );
            return Err(
                Failure::of_plan(Reason::AgentBlocked, format!("{who} says that it cannot do this: {why}")).into()
            );
        }
        Ok(())
    }

    /// Adds what the work said last to a failure that comes of its having done nothing.
    pub(super) fn with_last_words(&self, mut failure: Failure) -> Stop {
        if !self.last_words.trim().is_empty() {
            failure.told.get_or_insert_with(|| failure.message.clone());
            failure.message += &format!("\nIt ended by saying:\n{}", ending(self.last_words.trim(), 1500));
        }
        failure.into()
    }

    fn out_of_time(&self) -> Stop {
        Failure::of_work(
            Reason::Timeout,
            format!("The work did not finish within its timeout of {}.", duration(self.task.policy.timeout)),
        )
        .into()
    }
}
