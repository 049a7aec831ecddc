//! One run of a conductor: its timeline, its critical path, and where its time and money went.

use std::collections::{BTreeMap, HashMap};

use espalier_core::event::Kind;
use espalier_core::progress::State;
use espalier_core::usage::Usage;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::climb::{Climb, Split, ms_between};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub number: i64,
    pub started: Timestamp,
    /// `None` if it is running, or was cut off.
    pub ended: Option<Timestamp>,
    /// When its last attempt ended.
    pub last_heard: Timestamp,
    pub running: bool,
    pub interrupted: bool,
    pub jobs: usize,
    pub attempts: u64,
    pub verified: u64,
    /// How often a task was quarantined or blocked.
    pub failed: u64,
    pub usage: Usage,
}

impl Run {
    pub(super) fn hear(&mut self, time: Timestamp, kind: &Kind) {
        self.last_heard = time;
        match kind {
            Kind::RunStarted { jobs, .. } => (self.started, self.jobs) = (time, *jobs),
            Kind::RunEnded { interrupted } => (self.ended, self.interrupted) = (Some(time), *interrupted),
            Kind::State { entry } if is_a_failure(entry.state) => self.failed += 1,
            Kind::Attempt { attempt } => {
                self.attempts += 1;
                self.verified += u64::from(attempt.verified);
                self.usage += attempt.usage;
            }
            _ => {}
        }
    }
}

pub(super) fn is_a_failure(state: State) -> bool {
    matches!(state, State::Quarantined | State::Blocked)
}

/// One task's attempts in a run.
#[derive(Debug, Serialize)]
pub struct Lane {
    pub id: String,
    pub climbs: Vec<Climb>,
    pub is_critical: bool,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Cost {
    pub name: String,
    pub attempts: u64,
    pub ms: u64,
    pub usage: Usage,
}

#[derive(Debug, Serialize)]
pub struct RunReport {
    #[serde(flatten)]
    pub run: Run,
    /// In the order in which they began.
    pub lanes: Vec<Lane>,
    /// How many of its earliest attempts the lanes and the sums below leave out.
    pub left_out: u64,
    /// The time that attempts on the critical path took. For the rest of the run, that path was waiting.
    pub critical_ms: u64,
    pub split: Split,
    /// Dearest first.
    pub by_task: Vec<Cost>,
    pub by_agent: Vec<Cost>,
    /// The latest events about providers, the source and the conductor itself.
    pub notes: Vec<serde_json::Value>,
}

type Needs<'a, 'n> = &'a dyn Fn(&str) -> &'n [String];

impl RunReport {
    pub(super) fn new(
        run: Run,
        mut climbs: Vec<(String, Climb)>,
        needs: Needs,
        notes: Vec<serde_json::Value>,
        now: Timestamp,
    ) -> Self {
        climbs.sort_by_key(|(_, climb)| climb.started);
        let by_task = costs(climbs.iter().map(|(id, climb)| (id, climb)), now);
        let by_agent = costs(climbs.iter().filter_map(|(_, climb)| Some((climb.agent.as_ref()?, climb))), now);
        let left_out = run.attempts.saturating_sub(climbs.iter().filter(|(_, it)| it.ended.is_some()).count() as u64);
        let (mut lanes, mut places, mut split) = (Vec::new(), HashMap::new(), Split::default());
        for (id, climb) in climbs {
            climb.add_time_to(&mut split, now);
            let place = *places.entry(id.clone()).or_insert(lanes.len());
            if place == lanes.len() {
                lanes.push(Lane { id, climbs: Vec::new(), is_critical: false });
            }
            lanes[place].climbs.push(climb);
        }
        let mut critical_ms = 0;
        for (place, at) in critical_path(&lanes, &places, needs, now) {
            lanes[place].is_critical = true;
            critical_ms += length(&lanes[place].climbs[at], now);
        }
        Self { run, lanes, left_out, critical_ms, split, by_task, by_agent, notes }
    }
}

fn length(climb: &Climb, now: Timestamp) -> u64 {
    ms_between(climb.started, climb.ended.unwrap_or(now))
}

fn costs<'a>(climbs: impl Iterator<Item = (&'a String, &'a Climb)>, now: Timestamp) -> Vec<Cost> {
    let mut costs = BTreeMap::new();
    for (name, climb) in climbs {
        let blank = || Cost { name: name.clone(), attempts: 0, ms: 0, usage: Usage::default() };
        let cost = costs.entry(name).or_insert_with(blank);
        cost.attempts += 1;
        cost.ms += length(climb, now);
        cost.usage += climb.usage;
    }
    let mut costs: Vec<_> = costs.into_values().collect();
    let rest = |cost: &Cost| (cost.usage.tokens(), cost.ms);
    costs.sort_by(|a, b| b.usage.cost_usd.total_cmp(&a.usage.cost_usd).then(rest(b).cmp(&rest(a))));
    costs
}

/// From the attempt that ended last, back through what each had to wait for: the task's own earlier attempt or a
/// need's, whichever ended later. Each is given as its lane and its place there.
fn critical_path(lanes: &[Lane], places: &HashMap<String, usize>, needs: Needs, now: Timestamp) -> Vec<(usize, usize)> {
    let climb = |(place, at): (usize, usize)| &lanes[place].climbs[at];
    // Of attempts that are still going, the one that has run longest.
    let lateness = |it: &(usize, usize)| (climb(*it).ended.unwrap_or(now), length(climb(*it), now));
    let mut next = lanes.iter().enumerate().map(|(place, lane)| (place, lane.climbs.len() - 1)).max_by_key(lateness);
    let mut path = Vec::new();
    while let Some(current) = next {
        path.push(current);
        let started = climb(current).started;
        let is_earlier = |it: &Climb| it.started < started && it.ended.is_some_and(|ended| ended <= started);
        let awaited = needs(&lanes[current.0].id).iter().filter_map(|need| places.get(need).copied());
        let last_of = |place: usize| Some((place, lanes[place].climbs.partition_point(is_earlier).checked_sub(1)?));
        next = awaited.chain([current.0]).filter_map(last_of).max_by_key(lateness);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::climb::tests::{at, climb};

    fn report(climbs: Vec<(&str, Climb)>, needs: &[(&str, &[&str])]) -> RunReport {
        let needs: HashMap<_, Vec<_>> =
            needs.iter().map(|(id, needs)| (*id, needs.iter().map(|it| it.to_string()).collect())).collect();
        let climbs = climbs.into_iter().map(|(id, climb)| (id.to_owned(), climb)).collect();
        RunReport::new(Run::default(), climbs, &|id| needs.get(id).map_or(&[], |it| it), Vec::new(), at(1000))
    }

    fn critical(report: &RunReport) -> Vec<&str> {
        report.lanes.iter().filter(|lane| lane.is_critical).map(|lane| &*lane.id).collect()
    }

    #[test]
    fn the_critical_path_follows_the_need_that_ended_last_and_its_retries() {
        let spans = [("quick", 0, 30), ("slow", 1, 20), ("aside", 2, 69), ("slow", 25, 60), ("join", 70, 100)];
        let climbs = spans.map(|(id, from, to)| (id, climb((from, to), None, &[]))).into();
        let report = report(climbs, &[("join", &["quick", "slow", "from an earlier run"])]);
        assert_eq!((critical(&report), report.critical_ms), (vec!["slow", "join"], 19 + 35 + 30));
    }

    #[test]
    fn the_critical_path_ends_even_if_no_time_passes() {
        let climbs = ["a", "b", "a"].map(|id| (id, climb((5, 5), None, &[]))).into();
        assert_eq!(critical(&report(climbs, &[("a", &["b"]), ("b", &["a"])])).len(), 1);
        assert!(report(Vec::new(), &[]).lanes.is_empty());
    }

    #[test]
    fn an_attempt_under_way_counts_until_now() {
        let live = Climb { started: at(400), ..Climb::default() };
        let report = report(vec![("first", climb((0, 300), None, &[])), ("live", live)], &[("live", &["first"])]);
        assert_eq!((critical(&report), report.critical_ms), (vec!["first", "live"], 900));
    }

    #[test]
    fn costs_are_summed_and_the_dearest_comes_first() {
        let paid = |agent: Option<&str>, cost_usd| Climb {
            agent: agent.map(str::to_owned),
            usage: Usage { cost_usd, ..Usage::default() },
            ..climb((0, 10), None, &[])
        };
        let climbs = vec![
            ("a", paid(Some("x"), 1.0)),
            ("b", paid(Some("x"), 0.5)),
            ("b", paid(Some("y"), 2.0)),
            ("c", paid(None, 0.0)),
        ];
        let report = report(climbs, &[]);
        let sums = |costs: &[Cost]| -> Vec<_> {
            costs.iter().map(|it| format!("{} {} {}", it.name, it.attempts, it.usage.cost_usd)).collect()
        };
        assert_eq!(sums(&report.by_task), ["b 2 2.5", "a 1 1", "c 1 0"]);
        assert_eq!(sums(&report.by_agent), ["y 1 2", "x 2 1.5"]);
    }
}
