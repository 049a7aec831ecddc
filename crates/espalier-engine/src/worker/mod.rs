//! A cluster's worker: it climbs the same ladder in a repository of its own, and reports as it goes.

use std::fs::{self, File};
use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use espalier_core::event::Kind;
use espalier_core::plan::Plan;
use espalier_core::version::digest_bytes;
use espalier_git::{Context, Expect, Oid, Repo};
use espalier_process::Cancel;

use crate::archive::Trees;
use crate::away::post::{self, Mailbox, ROOT};
use crate::away::{Order, Ticket, Word};
use crate::ladder::{Ladder, Voice, recover};
use crate::project::espalier_home;
use crate::stop::Reins;
use crate::{Error, PlanFile, Project, Result, lock, oid};

/// Stands for the plan in a worker's claims and refs.
const KEY: &str = "cluster";
const FIRST_REPORT: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(5);

/// Takes attempts for the repository behind one git remote.
pub struct Worker {
    project: Project,
    via: String,
    _folder: File,
}

impl Worker {
    /// Its repository and warm workspaces are kept in `ESPALIER_HOME`, one set for each worker that runs at once.
    pub fn open(via: &str) -> Result<Self> {
        let folder = espalier_home()?.join("workers");
        let take = |number: usize| {
            let root = folder.join(format!("{}-{number}", &digest_bytes(via.as_bytes())[..8]));
            let held = fs::create_dir_all(&root)
                .and_then(|()| File::open(&root))
                .doing(|| format!("create {}", root.display()));
            held.map(|held| held.try_lock().ok().map(|()| (root, held))).transpose()
        };
        let (root, held) =
            (0..).find_map(take).ok_or_else(|| Error::System("cannot find a free folder".to_owned()))??;
        Repo::init(&root)?;
        let project = Project::open(&root)?;
        Mailbox::new(&project, via, format!("{ROOT}probe")).fetch().map_err(|trouble| {
            Error::usage(format!("cannot read the git remote: {trouble}"), "give `--via` a URL that git can push to")
        })?;
        recover(&project, KEY, &Trees::open(&project.repo, KEY)?)?;
        Ok(Self { project, via: via.to_owned(), _folder: held })
    }

    /// Runs one attempt, and returns the id of its last report. Cancelling `cancel` seals its work and ends it.
    /// `tell` hears when it starts and ends.
    pub fn perform(&self, ticket: &Ticket, cancel: &Cancel, tell: &dyn Fn(String)) -> Result<String> {
        if ticket.reference != format!("{ROOT}attempts/{}", oid(&ticket.id)?) {
            return Err(Error::System("cannot use a ticket that names another ref".to_owned()));
        }
        let mailbox = Mailbox::new(&self.project, &self.via, ticket.reference.clone());
        let transcript = self.project.repo.own_dir().join(format!("{}.log", ticket.id));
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
        let (project, id) = (&self.project, oid(&ticket.id)?);
        if mailbox.fetch().map_err(|trouble| Error::System(format!("cannot fetch its order: {trouble}")))? != Some(id) {
            return Err(Error::System(
                "cannot find its order; give the conductor and the workers the same `--via`".to_owned(),
            ));
        }
        let (order, _): (Order, _) = post::read(&project.repo, id)?;
        if order.release != Order::RELEASE {
            return Err(Error::System(format!(
                "cannot take an order from release {}, being {}",
                order.release,
                Order::RELEASE
            )));
        }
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
        let (groundwork, words) = (Mutex::default(), Mutex::new(Vec::new()));
        let ladder = Ladder { is_a_workers: true, ..Ladder::new(project, file, "HEAD", &trees, &groundwork, None) };

        let writing = || format!("write {}", transcript.display());
        let (log, reading) = (File::create(transcript).doing(writing)?, File::open(transcript).doing(writing)?);
        let mut reporter = Reporter {
            mailbox,
            trees: &trees,
            task: &task.id,
            words: &words,
            log: reading,
            unsent: Vec::new(),
            last: id,
            kept: trees.commits(&task.id).len(),
        };
        let reins = Reins { abort: cancel.clone(), drain: Cancel::default() };
        let say = |word| lock(&words).push(word);
        let event = |kind: Kind| {
            let mut words = lock(&words);
            // Only the latest of these is worth showing.
            words.pop_if(|last| {
                matches!(
                    (last, &kind),
                    (Word::Event(Kind::Activity { .. } | Kind::Spending { .. }), Kind::Spending { .. })
                )
            });
            words.push(Word::Event(kind));
        };
        let voice = Voice {
            event: &event,
            conversing: &|it| say(Word::Conversing(it)),
            claiming: &|it| say(Word::Claiming(it.into())),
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
        say(Word::Ended(ending.into()));
        // Unless the conductor has it, the work stays here under its refs.
        reporter.report().or_else(|_| reporter.report())?;
        crate::trim::trim_pools(project);
        let refs = project.repo.refs_in(&format!("{}{shelf}/", Trees::ROOT))?;
        project.repo.delete_refs(&refs.iter().map(|(name, _)| &**name).collect::<Vec<_>>(), Expect::Anything)?;
        Ok(reporter.last.to_string())
    }
}

struct Reporter<'a> {
    mailbox: &'a Mailbox<'a>,
    trees: &'a Trees,
    task: &'a str,
    words: &'a Mutex<Vec<Word>>,
    log: File,
    /// Reports that were written, of which the remote may or may not have the last.
    unsent: Vec<Oid>,
    /// The last report that the remote is known to have.
    last: Oid,
    /// How many of the task's trees have been reported.
    kept: usize,
}

impl Reporter<'_> {
    fn report(&mut self) -> Result<()> {
        let repo = &self.mailbox.project.repo;
        let new: Vec<_> = self.trees.commits(self.task).into_iter().rev().skip(self.kept).collect();
        let mut words: Vec<_> = new.iter().map(|commit| Word::Kept(commit.to_string())).collect();
        words.append(&mut lock(self.words));
        let mut transcript = Vec::new();
        self.log.read_to_end(&mut transcript).doing(|| "read the transcript")?;
        if !words.is_empty() || !transcript.is_empty() {
            let parents = [&[self.unsent.last().copied().unwrap_or(self.last)], &new[..]].concat();
            self.unsent.push(post::write(repo, &words, &transcript, &parents)?);
            self.kept += new.len();
        }
        let Some(newest) = self.unsent.last().copied() else { return Ok(()) };
        if let Err(trouble) = self.mailbox.post(Some(self.last), newest, &[]) {
            // An earlier push may have arrived although its answer did not.
            self.last =
                self.mailbox.fetch().ok().flatten().filter(|tip| self.unsent.contains(tip)).unwrap_or(self.last);
            return Err(Error::System(format!("cannot push its report: {trouble}")));
        }
        (self.last, self.unsent) = (newest, Vec::new());
        Ok(())
    }
}
