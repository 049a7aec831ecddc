//! The conductor's side: it sends an order, and follows the worker's reports.

use std::collections::HashSet;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use espalier_core::event::Kind;
use espalier_core::names;
use espalier_core::reconciler::Listed;
use espalier_core::task::Task;
use espalier_git::{Expect, Oid};
use espalier_process::Cancel;

use super::post::{self, Mailbox, ROOT};
use super::{Cluster, Ending, Order, Ticket, Word};
use crate::stop::Reins;
use crate::{Error, Project, Result, lock, oid};

/// How many of the tasks that cannot leave this machine run on it at once.
const MOST_AT_HOME: usize = 4;
const FIRST_LOOK: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// How long a worker gets to seal its work once it is told to stop.
const GRACE: Duration = Duration::from_secs(30);

pub struct Dispatcher {
    cluster: Cluster,
    /// Where this plan's orders are noted until they end, so that a restarted conductor finds them.
    folder: String,
    at_home: (Mutex<usize>, Condvar),
    /// The tasks of which it has been said that they stay here.
    pub announced: Mutex<HashSet<String>>,
}

/// An order that has been sent.
pub struct Sent {
    pub order: Order,
    id: Oid,
    note: String,
}

/// Hears one report: its words, and the next bytes of the transcript.
type Listener<'a> = &'a mut dyn FnMut(Vec<Word>, &[u8]) -> Result<()>;

pub struct Seat<'a>(&'a (Mutex<usize>, Condvar));

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        *lock(&self.0.0) -= 1;
        self.0.1.notify_one();
    }
}

impl Sent {
    fn read(project: &Project, note: String, id: Oid) -> Option<Self> {
        Some(Self { order: post::read(&project.repo, id).ok()?.0, id, note })
    }

    fn ticket(&self) -> Ticket {
        let (id, kind) = (self.id.to_string(), self.order.job.task.policy.worker.clone());
        Ticket { reference: format!("{ROOT}attempts/{id}"), id, kind }
    }
}

impl Dispatcher {
    pub fn new(cluster: Cluster, plan_key: &str) -> Self {
        Self { cluster, folder: format!("{ROOT}{plan_key}/"), at_home: Default::default(), announced: Mutex::default() }
    }

    /// Waits for room on this machine, unless `abort` is cancelled first.
    pub fn seat(&self, abort: &Cancel) -> Option<Seat<'_>> {
        let (count, freed) = &self.at_home;
        let mut taken = lock(count);
        while *taken >= MOST_AT_HOME {
            if abort.is_cancelled() {
                return None;
            }
            taken = freed.wait_timeout(taken, Duration::from_millis(100)).unwrap_or_else(|it| it.into_inner()).0;
        }
        *taken += 1;
        Some(Seat(&self.at_home))
    }

    fn note_of(&self, task: &Task) -> String {
        format!("{}{}", self.folder, names::key(&task.id))
    }

    fn mailbox<'a>(&self, project: &'a Project, sent: &Sent) -> Mailbox<'a> {
        Mailbox::new(project, &self.cluster.via, sent.ticket().reference)
    }

    /// The order that an earlier conductor sent for this very attempt. Any other is called off.
    pub fn adopt(&self, project: &Project, task: &Task, attempts: u32) -> Result<Option<Sent>> {
        let note = self.note_of(task);
        let Some(sent) = project.repo.read_ref(&note)?.and_then(|id| Sent::read(project, note, id)) else {
            return Ok(None);
        };
        let is_there = || self.mailbox(project, &sent).fetch().map_or(true, |tip| tip.is_some());
        if sent.order.job.task.identity == task.identity && sent.order.job.progress.attempts == attempts && is_there() {
            return Ok(Some(sent));
        }
        self.call_off(project, &sent);
        Ok(None)
    }

    /// The orders of earlier conductors that no attempt will adopt, as their tasks are settled or gone.
    pub fn orphans(&self, project: &Project, listed: &[Listed]) -> Vec<Sent> {
        let notes = project.repo.refs_in(&self.folder).unwrap_or_default();
        let is_open = |it: &&Listed| it.progress.as_ref().is_none_or(|it| !it.state.is_settled());
        let open: HashSet<_> = listed.iter().filter(is_open).map(|it| &it.task.id).collect();
        let sent = notes.into_iter().filter_map(|(note, id)| Sent::read(project, note, id));
        sent.filter(|sent| !open.contains(&sent.order.job.task.id)).collect()
    }

    pub fn call_off(&self, project: &Project, sent: &Sent) {
        let cancel = Cancel::default();
        cancel.cancel();
        _ = self.cluster.executor.dispatch(sent.ticket(), cancel).recv_timeout(GRACE);
        self.close(project, sent, false);
    }

    pub fn send(&self, project: &Project, order: Order) -> Result<Sent> {
        let parents: Vec<_> =
            [&order.base].into_iter().chain(&order.earlier).map(|hex| oid(hex)).collect::<Result<_>>()?;
        let id = post::write(&project.repo, &order, b"", &parents)?;
        let sent = Sent { note: self.note_of(&order.job.task), order, id };
        project.repo.set_ref(&sent.note, id, Expect::Anything)?;
        // This ref outlives the order, so the next push sends only what is new. Another push may hold its lock.
        let (anchor, mailbox) = (format!("+{}:{}base", sent.order.base, self.folder), self.mailbox(project, &sent));
        mailbox.post(None, id, &[anchor]).or_else(|_| mailbox.post(None, id, &[])).map_err(|trouble| {
            _ = project.repo.delete_refs(&[&sent.note], Expect::Anything);
            Error::System(format!("cannot push to the cluster's git remote: {trouble}"))
        })?;
        Ok(sent)
    }

    /// Passes each report to `hear` until the attempt ends. The inner error says how it was lost.
    pub fn follow(
        &self,
        project: &Project,
        sent: &Sent,
        reins: &Reins,
        hear: Listener,
    ) -> Result<Result<Ending, String>> {
        let (mailbox, answers) =
            (self.mailbox(project, sent), self.cluster.executor.dispatch(sent.ticket(), reins.abort.clone()));
        let mut reader = Reader { project, order: sent.id, last: sent.id, ending: None };
        let (began, mut next_look) = (Instant::now(), Instant::now() + FIRST_LOOK);
        let (mut was_drained, mut aborted, mut has_warned) = (false, None, false);
        let answer = loop {
            match answers.recv_timeout(Duration::from_millis(100)) {
                Ok(answer) => break answer,
                Err(RecvTimeoutError::Disconnected) => break Err("the connection to the cluster was closed".to_owned()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if reins.abort.is_cancelled() && aborted.get_or_insert_with(Instant::now).elapsed() > GRACE {
                break Err("its worker did not answer".to_owned());
            }
            was_drained = was_drained || reins.drain.is_cancelled() && mailbox.signal_drain(sent.id).is_ok();
            if Instant::now() >= next_look {
                mailbox.fetch().ok().flatten().map_or(Ok(()), |tip| reader.read_to(tip, hear))?;
                next_look = Instant::now() + LOOK_EVERY;
                if reader.last == sent.id
                    && began.elapsed() > LOOK_EVERY * 3
                    && !std::mem::replace(&mut has_warned, true)
                {
                    let kind = sent.ticket().kind.map(|kind| format!(" of the kind `{kind}`")).unwrap_or_default();
                    hear(vec![Word::Event(Kind::Activity { text: format!("waiting for a free worker{kind}") })], b"")?;
                }
            }
        };
        // If this fails, the order stays noted, and the next run fetches its result.
        let tip = mailbox
            .fetch()
            .map_err(|trouble| Error::System(format!("cannot fetch from the cluster's git remote: {trouble}")))?;
        // Only the report that the cluster accepted ends the attempt. Any other may be a late one.
        let accepted = answer.as_deref().ok().map(oid).transpose()?;
        accepted.or(tip).map_or(Ok(()), |last| reader.read_to(last, hear))?;
        self.close(project, sent, was_drained);
        Ok(answer.and_then(|_| reader.ending.ok_or_else(|| "its worker's last report has no verdict".to_owned())))
    }

    fn close(&self, project: &Project, sent: &Sent, was_drained: bool) {
        _ = project.repo.delete_refs(&[&sent.note], Expect::Exactly(Some(sent.id)));
        self.mailbox(project, sent).close(was_drained);
    }
}

struct Reader<'a> {
    project: &'a Project,
    order: Oid,
    last: Oid,
    ending: Option<Ending>,
}

impl Reader<'_> {
    fn read_to(&mut self, tip: Oid, hear: Listener) -> Result<()> {
        let (repo, mut unread, mut at) = (&self.project.repo, Vec::new(), tip);
        while at != self.last && at != self.order {
            unread.push(at);
            let astray =
                || Error::System(format!("cannot follow the reports of {}: someone else has pushed there", self.order));
            at = *repo.commit(at)?.parents.first().ok_or_else(astray)?;
        }
        for id in unread.into_iter().rev() {
            let (mut words, transcript): (Vec<Word>, _) = post::read(repo, id)?;
            self.ending = match words.pop_if(|word| matches!(word, Word::Ended(_))) {
                Some(Word::Ended(ending)) => Some(*ending),
                _ => None,
            };
            hear(words, &transcript)?;
            self.last = id;
        }
        Ok(())
    }
}
