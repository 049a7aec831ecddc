//! What is happening and what has happened, in the detail that a display needs: boards, runs and transcripts.

mod climb;
mod run;
mod store;
mod transcript;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use espalier_core::eval::report::Evaluation;
use espalier_core::outcome::Delivery;
use espalier_core::progress::{Entry, State};
use espalier_core::receipt::Rung;
use espalier_core::task::Task;
use jiff::Timestamp;
use serde::Serialize;

pub use self::climb::{Climb, Party, Split, Step};
pub use self::run::{Cost, Lane, Run, RunReport};
pub(crate) use self::store::index;
pub(crate) use self::transcript::log_files;
pub use self::transcript::{Found, Page, Transcript};
use crate::eval::Store;
use crate::known::Known;
use crate::ledger::{EXPERIMENT, Ledger, PlanRecord, Search};
use crate::plans::no_such_task;
use crate::project::short;
use crate::survey::Standing;
use crate::{Details, Error, PlanFile, PlanReport, Project, Result};

/// A watch has no end, so a report on one run or task covers only this many of its latest attempts.
const MOST_OF_A_RUN: u32 = 5_000;
const MOST_OF_A_TASK: u32 = 100;

/// A plan that has been run here.
#[derive(Debug, Serialize)]
pub struct Listing {
    /// What the other functions of this module call it.
    pub key: String,
    pub name: String,
    pub running: bool,
    /// Changes whenever a report on the plan may have.
    pub revision: String,
}

/// The plans that have been run, latest first. It is cheap enough to ask several times a second.
pub fn plans(project: &Project) -> Result<Vec<Listing>> {
    let ledger = Ledger::open_searching(project, Search::Nothing)?;
    listings(project, &ledger, ledger.plans()?)
}

/// The same for experiments, each named after its variants.
pub fn experiments(project: &Project) -> Result<Vec<Listing>> {
    let ledger = Ledger::open_searching(project, Search::Nothing)?;
    let mut listings = listings(project, &ledger, ledger.experiments()?)?;
    for Listing { name, key, .. } in &mut listings {
        *name = key.trim_start_matches(EXPERIMENT).to_owned();
    }
    Ok(listings)
}

pub fn experiment(project: &Project, key: &str) -> Result<Evaluation> {
    let ledger = Ledger::open(project)?;
    if ledger.experiments()?.iter().all(|record| record.key != key) {
        return Err(Error::usage(
            format!("there is no experiment `{key}`; it may have been cleaned"),
            "choose another",
        ));
    }
    Store::new(project, key).evaluate(&ledger, &ledger.plan(key)?.tasks)
}

fn listings(project: &Project, ledger: &Ledger, records: Vec<PlanRecord>) -> Result<Vec<Listing>> {
    let (last_event, pauses) = (store::last_event(ledger)?, ledger.pauses(Timestamp::now())?.len());
    let mut listings = Vec::new();
    for record in records {
        let tip = project.repo.read_ref(&record.target).ok().flatten().map(|tip| tip.to_string()).unwrap_or_default();
        let running = project.is_running(&record.key);
        listings.push(Listing {
            revision: format!("{last_event}-{pauses}-{running}-{tip}"),
            name: crate::plans::as_typed(&project.checkout().join(&record.path)),
            key: record.key,
            running,
        });
    }
    Ok(listings)
}

fn known(project: &Project, ledger: &Ledger, key: &str) -> Result<Known> {
    let unknown = || Error::usage(format!("no plan `{key}` has been run in this repository"), "choose another plan");
    let record = ledger.plans()?.into_iter().find(|record| record.key == key).ok_or_else(unknown)?;
    Known::of_record(project, ledger, &record)
}

/// The plan to give to `operate`, `stop` or `land`, and the branch that it builds on.
pub fn plan_to_act_on(project: &Project, key: &str) -> Result<(PlanFile, String)> {
    let ledger = Ledger::open(project)?;
    let Known { file, target } = known(project, &ledger, key)?;
    let file = match file.clone().reload(project) {
        // A conductor can be given orders while its file is half edited.
        Err(_) if project.is_running(key) => file,
        reloaded => reloaded?,
    };
    Ok((file, short(&target).to_owned()))
}

/// Every task of a plan, each after its needs.
#[derive(Debug, Serialize)]
pub struct Board {
    #[serde(flatten)]
    pub report: PlanReport,
    pub cards: Vec<Card>,
}

#[derive(Debug, Serialize)]
pub struct Card {
    #[serde(flatten)]
    pub entry: Entry,
    pub needs: Vec<String>,
    pub can_land: bool,
    /// The paths whose edits `retry --allow` would accept.
    pub allow: Vec<String>,
    /// Where the attempt under way has got to.
    pub rung: Option<Rung>,
    /// When its latest attempt began and ended.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

pub fn board(project: &Project, key: &str) -> Result<Board> {
    let ledger = Ledger::open(project)?;
    let known = known(project, &ledger, key)?;
    board_of(project, &ledger, &known, &known.survey(project, &ledger)?)
}

fn board_of(project: &Project, ledger: &Ledger, known: &Known, standings: &[Standing]) -> Result<Board> {
    let key = &known.file.key;
    let mut report = known.status(project, ledger, standings)?;
    let mut under_way: HashMap<_, _> = store::under_way(ledger, key)?.into_iter().collect();
    let mut cards = Vec::with_capacity(standings.len());
    for (entry, standing) in std::mem::take(&mut report.tasks).into_iter().zip(standings) {
        let latest = match entry.state {
            State::Running | State::Draining => under_way.remove(&entry.id),
            state if state.is_settled() => store::of_task(ledger, key, &entry.id, 1)?.pop(),
            _ => None,
        };
        let failure = standing.progress.failure.as_ref().filter(|_| entry.state == State::Quarantined);
        cards.push(Card {
            needs: standing.task.needs.clone(),
            can_land: entry.state == State::Verified && standing.progress.delivery == Delivery::Branch,
            allow: failure.map(|failure| failure.allow.clone()).unwrap_or_default(),
            rung: latest.as_ref().filter(|it| it.ended.is_none()).and_then(|it| it.steps.last()).map(|step| step.rung),
            started: latest.as_ref().map(|climb| climb.started),
            ended: latest.and_then(|climb| climb.ended),
            entry,
        });
    }
    Ok(Board { report, cards })
}

/// One task: how it stands, its neighbours, and its attempts, oldest first.
#[derive(Debug, Serialize)]
pub struct Story {
    pub card: Card,
    pub details: Details,
    pub target: String,
    pub needs: Vec<Entry>,
    pub needed_by: Vec<Entry>,
    pub climbs: Vec<Climb>,
}

pub fn story(project: &Project, key: &str, id: &str) -> Result<Story> {
    let ledger = Ledger::open(project)?;
    let known = known(project, &ledger, key)?;
    let standings = known.survey(project, &ledger)?;
    let Board { report, mut cards } = board_of(project, &ledger, &known, &standings)?;
    let unknown = || no_such_task(id, &known.file.name, cards.iter().map(|card| &*card.entry.id));
    let at = cards.iter().position(|card| card.entry.id == id).ok_or_else(unknown)?;
    let (card, standing) = (cards.remove(at), &standings[at]);

    let mut climbs = store::of_task(&ledger, key, id, MOST_OF_A_TASK)?;
    if card.rung.is_some() {
        let live = store::under_way(&ledger, key)?.into_iter().find(|(task, _)| task == id);
        climbs.extend(live.map(|(_, climb)| with_agent(climb, Some(&standing.task))));
    }
    let mut climbs = climb::with_transcripts(climbs, log_files(&project.logs_of(key, id)));
    climbs.drain(..climbs.len().saturating_sub(MOST_OF_A_TASK as usize));

    let entries =
        |keep: &dyn Fn(&Card) -> bool| cards.iter().filter(|it| keep(it)).map(|it| it.entry.clone()).collect();
    let needs: HashSet<_> = card.needs.iter().collect();
    Ok(Story {
        details: Details::of_standing(project, card.entry.clone(), standing),
        target: report.target,
        needs: entries(&|other| needs.contains(&other.entry.id)),
        needed_by: entries(&|other| other.needs.iter().any(|need| need == id)),
        climbs,
        card,
    })
}

fn with_agent(climb: Climb, task: Option<&Arc<Task>>) -> Climb {
    Climb { agent: task.and_then(|task| task.agent_for(climb.number)).map(ToString::to_string), ..climb }
}

/// The task's latest work as a patch on its base.
pub fn diff(project: &Project, key: &str, id: &str) -> Result<String> {
    let known = known(project, &Ledger::open(project)?, key)?;
    Ok(crate::show(project, Some(&known.file), id, true)?.diff.unwrap_or_default())
}

/// Opens the transcript that a [`Climb`] names.
pub fn transcript(project: &Project, key: &str, id: &str, name: &str) -> Result<Transcript> {
    // Neither name becomes part of a path unless it is one that Espalier made.
    let is_known = Ledger::open_searching(project, Search::Nothing)?.plans()?.iter().any(|record| record.key == key);
    let folder = project.logs_of(key, id);
    if !is_known || !log_files(&folder).iter().any(|file| file.name == name) {
        let why = format!("there is no such transcript of `{id}`; it may have been cleaned");
        return Err(Error::usage(why, "choose another attempt"));
    }
    Transcript::open(&folder.join(name))
}

/// Up to `most` of the plan's runs, latest first, starting below the number `before`.
pub fn runs(project: &Project, key: &str, before: Option<i64>, most: u32) -> Result<Vec<Run>> {
    let ledger = Ledger::open(project)?;
    let mut runs = store::runs(&ledger, key, before.unwrap_or(i64::MAX), most)?;
    if let Some(run) = runs.first_mut().filter(|run| run.ended.is_none() && project.is_running(key)) {
        run.running = store::runs(&ledger, key, i64::MAX, 1)?.first().is_some_and(|last| last.number == run.number);
    }
    Ok(runs)
}

pub fn run(project: &Project, key: &str, number: i64) -> Result<RunReport> {
    let found = runs(project, key, Some(number.saturating_add(1)), 1)?.pop().filter(|run| run.number == number);
    let run = found.ok_or_else(|| Error::usage(format!("this plan has no run {number}"), "choose one of its runs"))?;
    let ledger = Ledger::open(project)?;
    let file = known(project, &ledger, key)?.file;
    let tasks: HashMap<_, _> = file.plan.tasks.iter().map(|task| (&*task.id, task)).collect();
    let mut climbs = store::of_run(&ledger, number, MOST_OF_A_RUN)?;
    if run.running {
        for (id, climb) in store::under_way(&ledger, key)? {
            let climb = with_agent(climb, tasks.get(&*id).copied());
            climbs.push((id, climb));
        }
    }
    let needs = |id: &str| tasks.get(id).map_or(&[][..], |task| &task.needs);
    Ok(RunReport::new(run, climbs, &needs, store::notes(&ledger, number)?, Timestamp::now()))
}
