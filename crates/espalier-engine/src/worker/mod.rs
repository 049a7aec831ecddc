//! A cluster's worker: it climbs the same ladder in a repository of its own, and reports as it goes.

mod reporter;
mod stall;

use std::fs::{self, File};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use espalier_core::plan::Plan;
use espalier_git::{Context, Expect, Oid};
use espalier_process::Cancel;

use self::reporter::{Reporter, Words};
use self::stall::KEY;
pub(crate) use self::stall::Stall;
use crate::archive::Trees;
use crate::away::post::{self, Mailbox, ROOT};
use crate::away::{Order, Ticket, Word};
use crate::ladder::{Ladder, Voice};
use crate::stop::Reins;
use crate::{Error, PlanFile, Result, oid};

const FIRST_REPORT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(5);

/// Takes attempts for the repository behind one git remote.
pub struct Worker {
    stall: Stall,
    via: String,
}

impl Worker {
    /// Its repository and warm workspaces are kept in `ESPALIER_HOME`, one set for each worker that runs at once.
    pub fn open(via: &str) -> Result<Self> {
        let stall = Stall::take(via)?;
        Mailbox::new(&stall.project, via, format!("{ROOT}probe")).fetch().map_err(|trouble| {
            Error::usage(format!("cannot read the git remote: {trouble}"), "give `--via` a URL that git can push to")
        })?;
        stall.recover()?;
        Ok(Self { stall, via: via.to_owned() })
    }

    /// Runs one attempt, and returns the id of its last report. Cancelling `cancel` seals its work and ends it.
    /// `tell` hears when it starts and ends.
    pub fn perform(&self, ticket: &Ticket, cancel: &Cancel, tell: &dyn Fn(String)) -> Result<String> {
        if ticket.reference != format!("{ROOT}attempts/{}", oid(&ticket.id)?) {
            return Err(Error::System("cannot use a ticket that names another ref".to_owned()));
        }
        let mailbox = Mailbox::new(&self.stall.project, &self.via, ticket.reference.clone());
        let transcript = self.stall.project.repo.own_dir().join(format!("{}.log", ticket.id));
        let performed = self.carry_out(ticket, &mailbox, &transcript, cancel, tell);
        mailbox.forget();
        _ = fs::remove_file(transcript);
        performed
    }

    fn carry_out(
        &self,
        ticket: &Ticket,
        mailbox: &Mailbox,
        transcript: &std::path::Path,
        cancel: &Cancel,
        tell: &dyn Fn(String),
    ) -> Result<String> {
        let (project, id) = (&self.stall.project, oid(&ticket.id)?);
        let order = fetch_order(mailbox, id)?;
        // This keeps the history here, so that the next fetch is small. Another attempt may be setting it too.
        _ = project.repo.set_ref(&format!("{ROOT}base"), oid(&order.base)?, Expect::Anything);
        let (task, shelf) = (&order.job.task, format!("{KEY}-{}", ticket.id));
        tell(format!("Started `{}`, attempt {}.", task.id, order.job.progress.attempts + 1));
        let trees = Trees::open(&project.repo, &shelf)?;
        order.earlier.iter().try_for_each(|earlier| trees.hold(&task.id, oid(earlier)?))?;
        let plan = Plan {
            goal: order.goal.clone(),
            agents: order.agents.clone(),
            tasks: vec![task.clone()],
            ..Plan::default()
        };
        let file = Arc::new(PlanFile::elsewhere(KEY, order.plan.as_deref(), plan));
        let (groundwork, words) = (Mutex::default(), Words::default());
        let ladder = Ladder { is_a_workers: true, ..Ladder::new(project, file, "HEAD", &trees, &groundwork, None) };

        let writing = || format!("write {}", transcript.display());
        let (log, reading) = (File::create(transcript).doing(writing)?, File::open(transcript).doing(writing)?);
        let mut reporter = Reporter::new(mailbox, id, &trees, &task.id, &words, reading);
        let reins = Reins { abort: cancel.clone(), drain: Cancel::default() };
        let voice = Voice {
            event: &|kind| words.say(Word::Event(kind)),
            conversing: &|it| words.say(Word::Conversing(it)),
            claiming: &|it| words.say(Word::Claiming(it.into())),
        };
        let (climbing, stop) = mpsc::channel::<()>();
        let ending = std::thread::scope(|scope| {
            let (reporter, reins) = (&mut reporter, &reins);
            scope.spawn(move || {
                let mut wait = FIRST_REPORT;
                while stop.recv_timeout(std::mem::replace(&mut wait, REPORT_EVERY)) == Err(RecvTimeoutError::Timeout) {
                    if reporter.report().is_err() && mailbox.fetch() == Ok(None) {
                        reins.abort.cancel();
                    } else if task.item().is_some() && mailbox.is_draining() {
                        reins.drain.cancel();
                    }
                }
            });
            let _climbing = climbing;
            ladder.climb_for_another(&order, log, reins, &voice)
        })?;
        tell(format!("Ended `{}`: {}", task.id, ending.verdict));
        words.say(Word::Ended(ending.into()));
        // Unless the conductor has it, the work stays here under its refs.
        reporter.report().or_else(|_| reporter.report())?;
        let refs = project.repo.refs_in(&format!("{}{shelf}/", Trees::ROOT))?;
        project.repo.delete_refs(&refs.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), Expect::Anything)?;
        crate::trim::trim(project);
        // Every order and report passes through this repository, and nobody else looks after it.
        crate::forge::collect_garbage(project);
        Ok(reporter.last.to_string())
    }
}

fn fetch_order(mailbox: &Mailbox, id: Oid) -> Result<Order> {
    if mailbox.fetch().map_err(|trouble| Error::System(format!("cannot fetch its order: {trouble}")))? != Some(id) {
        return Err(Error::System(
            "cannot find its order; give the conductor and the workers the same `--via`".to_owned(),
        ));
    }
    let (order, _): (Order, _) = post::read(&mailbox.project.repo, id)?;
    if order.release != Order::RELEASE {
        return Err(Error::System(format!(
            "cannot take an order from release {}, being {}",
            order.release,
            Order::RELEASE
        )));
    }
    Ok(order)
}
