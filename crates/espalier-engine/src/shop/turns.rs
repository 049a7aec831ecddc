//! An agent's turn at a bench.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use espalier_agents::{End, Note, Reply, Role, Turn};
use espalier_core::event::Kind;
use espalier_core::outcome::{Conversation, Failure, Reason};
use espalier_core::task::{AgentChoice, Sandbox, Task};
use espalier_core::text::{duration, ending, headline};
use espalier_core::usage::{Budget, Usage};
use espalier_git::Context;
use espalier_process::{Cancel, Command, sandbox_on_offer};

use super::{Bench, Group, Site, Stop};
use crate::lock;
use crate::terminals::Notice;

/// What an agent is asked.
#[derive(Clone, Copy)]
pub struct Call<'c> {
    pub choice: &'c AgentChoice,
    pub prompt: &'c str,
    /// A conversation to take up, and what it is told instead of `prompt`.
    pub resume: Option<(&'c Conversation, &'c str)>,
    pub budget: Budget,
}

impl<'a> Bench<'a> {
    /// Gives an agent a turn in the group's workspace. `conversing` hears the conversation's id.
    pub fn converse(
        &mut self,
        group: Group,
        task: &Task,
        call: Call,
        conversing: &mut dyn FnMut(&str),
    ) -> Result<Reply, Stop> {
        let launch = self.launch(group, task, Some(call.choice))?;
        self.converse_in(launch, group, task, call, conversing)
    }

    /// The same, but `borrower` holds the workspace meanwhile, with a way to run commands in it.
    pub fn converse_lending(
        &mut self,
        task: &Task,
        call: Call,
        conversing: &mut dyn FnMut(&str),
        borrower: &Mutex<Option<(Site<'a>, Command)>>,
    ) -> Result<Reply, Stop> {
        let (launch, turn_is_over) = (self.launch(Group::Build, task, Some(call.choice))?, Cancel::default());
        let mut plain = Command { cancel: turn_is_over.clone(), ..self.launch(Group::Build, task, None)? };
        plain.env.remove(std::ffi::OsStr::new(crate::desk::VARIABLE));
        *lock(borrower) = self.sites.remove(&Group::Build).map(|site| (site, plain));
        let reply = self.converse_in(launch, Group::Build, task, call, conversing);
        turn_is_over.cancel();
        self.sites.extend(lock(borrower).take().map(|(site, _)| (Group::Build, site)));
        reply
    }

    fn converse_in(
        &mut self,
        launch: Command,
        group: Group,
        task: &Task,
        call: Call,
        conversing: &mut dyn FnMut(&str),
    ) -> Result<Reply, Stop> {
        let Call { choice, prompt, resume, budget } = call;
        let missing = || Failure::of_plan(Reason::AgentMisconfigured, format!("There is no agent `{}`.", choice.name));
        let agent = self.shop.roster.get(&choice.name).ok_or_else(missing)?.0.clone();
        let turn = Turn {
            role: if group == Group::Audit || self.trusted.is_some() { Role::Audit } else { Role::Build },
            prompt,
            model: choice.model.as_deref(),
            resume: resume.map(|(conversation, _)| conversation),
            follow_up: resume.map_or("", |(_, follow_up)| follow_up),
            budget,
            silence: task.policy.silence,
            confine_itself: task.surroundings.sandbox != Sandbox::Off && sandbox_on_offer().is_none(),
            conversations: &self.shop.project.conversations(),
            logins: &self.shop.project.agent_store().join("logins"),
            withheld: &self.shop.withheld(task, choice),
            has_tools: self.desk.is_some(),
            launch,
        };
        self.log.heading(&format!("{} by {choice}{}", group.name(), if resume.is_some() { ", resumed" } else { "" }));
        let (started, mut last_shown) = (Instant::now(), None::<Instant>);
        let mut notice = Notice::new(self.shop.project, task);
        let reply = agent.take_turn(turn, &mut |note| match note {
            Note::Output(bytes) => self.log.write(bytes),
            Note::Conversation(id) => conversing(id),
            Note::Usage(usage) => (self.listener)(Kind::Spending { usage: [self.usage, usage].into_iter().sum() }),
            Note::Terminal(terminal) => {
                if let Err(error) = notice.post(terminal) {
                    (self.listener)(Kind::Warning { message: format!("Nobody can attach to `{}`: {error}.", task.id) });
                }
            }
            Note::Waiting(why) => {
                let why = why.map(|why| headline(&self.log.redactor().text(why), 160));
                // The event says so too.
                _ = notice.wait(why.clone());
                (self.listener)(Kind::Waiting { why });
            }
            // An agent that acts faster than anyone can read must not flood the listener.
            Note::Activity(_) if last_shown.is_some_and(|shown| shown.elapsed() < Duration::from_millis(50)) => {}
            Note::Activity(text) => {
                last_shown = Some(Instant::now());
                (self.listener)(Kind::Activity { text: headline(&self.log.redactor().text(text), 160) });
            }
        });
        drop(notice);
        let (mut reply, output) = (reply.doing(|| format!("run the agent {choice}"))?, self.log.end_section());
        self.usage += reply.usage;
        (self.listener)(Kind::Spending { usage: self.usage });
        let used = if reply.usage == Usage::default() {
            String::new()
        } else if reply.usage.measured_cost().is_none() {
            format!(", {}", reply.usage)
        } else {
            format!(", {} tokens, {}", reply.usage.tokens(), reply.usage)
        };
        self.log.heading(&format!("{choice} ended after {}{used}", duration(started.elapsed())));
        let redact = |text: &str| self.log.redactor().text(text);
        reply.end = match reply.end {
            End::Unavailable(mut outage) => {
                outage.message = redact(&outage.message);
                End::Unavailable(outage)
            }
            End::Finished(answer) => End::Finished(redact(&answer)),
            End::Failed(how) => {
                End::Failed(format!("{}.\n{}", redact(how.trim_end_matches('.')), ending(&output, 2000)))
            }
            End::Misconfigured(why) => End::Misconfigured(redact(&why)),
            End::Unattended(why) => End::Unattended(headline(&redact(&why), 160)),
            other => other,
        };
        Ok(reply)
    }
}
