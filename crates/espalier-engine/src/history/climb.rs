//! One attempt as a series of timed steps, and whose time each was.

use espalier_core::event::{Attempt, Kind};
use espalier_core::outcome::{Cause, Reason};
use espalier_core::receipt::Rung;
use espalier_core::usage::Usage;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::transcript::LogFile;

/// When a rung was reached, and how long the setup and the gates' commands ran on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark(pub Rung, pub Timestamp, pub u64);

/// Adds what an event says of an attempt under way.
pub(super) fn mark(marks: &mut Vec<Mark>, kind: &Kind) {
    match (kind, marks.last_mut()) {
        (Kind::Rung { rung, reached, .. }, _) => marks.push(Mark(*rung, *reached, 0)),
        // The work, and the proof that it gives of itself, are the builder's time.
        (Kind::Evidence { evidence }, Some(last)) if !matches!(evidence.gate, Rung::Work | Rung::Proof) => {
            last.2 += evidence.duration_ms;
        }
        _ => {}
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Agent,
    Gates,
    Espalier,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub rung: Rung,
    pub party: Party,
    pub started: Timestamp,
    /// `None` while it goes on.
    pub ms: Option<u64>,
    /// The attempt failed here.
    pub failed: bool,
    #[serde(skip)]
    commands_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Climb {
    pub number: u32,
    pub agent: Option<String>,
    pub started: Timestamp,
    /// `None` while it goes on.
    pub ended: Option<Timestamp>,
    pub verified: bool,
    /// A climb that ended with neither this nor `verified` left a transcript and no record.
    pub cause: Option<Cause>,
    pub reason: Option<Reason>,
    pub usage: Usage,
    pub steps: Vec<Step>,
    pub transcript: Option<String>,
}

/// Milliseconds, by whom they were spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Split {
    pub agent: u64,
    pub gates: u64,
    pub espalier: u64,
}

pub(super) fn ms_between(from: Timestamp, to: Timestamp) -> u64 {
    (to.as_millisecond() - from.as_millisecond()).max(0) as u64
}

impl Climb {
    pub(super) fn under_way(number: u32, marks: &[Mark]) -> Self {
        let started = marks.first().map(|mark| mark.1).unwrap_or_default();
        Self { number, started, steps: steps(started, marks, None), ..Self::default() }
    }

    pub(super) fn finished(attempt: Attempt, marks: &[Mark]) -> Self {
        let Attempt { number, agent, started, ended, usage, verified, cause, reason, .. } = attempt;
        let mut steps = steps(started, marks, Some(ended));
        if let Some(at) = reason.and_then(|reason| failing_step(&steps, reason)) {
            steps[at].failed = true;
        }
        Self { number, agent, started, ended: Some(ended), verified, cause, reason, usage, steps, transcript: None }
    }

    pub(super) fn add_time_to(&self, split: &mut Split, now: Timestamp) {
        for step in &self.steps {
            let ms = step.ms.unwrap_or_else(|| ms_between(step.started, now));
            // An auditor's turn is no command, and a command that still runs has no duration yet.
            let is_all_gate = step.party == Party::Gates && (step.rung == Rung::Audit || step.ms.is_none());
            let gates = if is_all_gate { ms } else { step.commands_ms.min(ms) };
            split.gates += gates;
            *(if step.party == Party::Agent { &mut split.agent } else { &mut split.espalier }) += ms - gates;
        }
    }
}

fn steps(started: Timestamp, marks: &[Mark], ended: Option<Timestamp>) -> Vec<Step> {
    let base = Mark(Rung::Base, started, 0);
    let marks: Vec<_> = [&base].into_iter().chain(marks.iter().filter(|mark| mark.0 != Rung::Base)).collect();
    // The clock may have been set meanwhile.
    let within = |time: Timestamp| time.min(ended.unwrap_or(time)).max(started);
    let mut steps = Vec::with_capacity(marks.len());
    for (at, Mark(rung, time, commands_ms)) in marks.iter().copied().enumerate() {
        let (started, end) = (within(*time), marks.get(at + 1).map(|next| within(next.1)).or(ended));
        let party = match rung {
            Rung::Work => Party::Agent,
            Rung::Base | Rung::Seal | Rung::Publish => Party::Espalier,
            _ => Party::Gates,
        };
        let ms = end.map(|end| ms_between(started, end));
        steps.push(Step { rung: *rung, party, started, ms, failed: false, commands_ms: *commands_ms });
    }
    steps
}

fn failing_step(steps: &[Step], reason: Reason) -> Option<usize> {
    match reason {
        // These gates run no command, and so have no rung.
        Reason::Markers | Reason::Scope | Reason::Tamper | Reason::Proof | Reason::NoChange => None,
        Reason::Unsealable => steps.len().checked_sub(1),
        // Work is sealed however it ends.
        _ => steps.iter().rposition(|step| step.rung != Rung::Seal),
    }
}

/// Gives each climb the transcript that was begun during it. A transcript that is left over, as after a crash,
/// becomes a climb of its own.
pub(super) fn with_transcripts(mut climbs: Vec<Climb>, files: Vec<LogFile>) -> Vec<Climb> {
    for LogFile { name, number, begun, written } in files {
        let spans = |climb: &&mut Climb| climb.started <= begun && climb.ended.is_none_or(|ended| begun <= ended);
        match climbs.iter_mut().filter(|climb| climb.transcript.is_none()).find(spans) {
            Some(climb) => climb.transcript = Some(name),
            None => {
                let (ended, transcript) = (Some(written.max(begun)), Some(name));
                climbs.push(Climb { number, started: begun, ended, transcript, ..Climb::default() });
            }
        }
    }
    climbs.sort_by_key(|climb| climb.started);
    climbs
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn at(ms: i64) -> Timestamp {
        Timestamp::from_millisecond(ms).unwrap()
    }

    pub fn climb(span: (i64, i64), reason: Option<Reason>, marks: &[(Rung, i64, u64)]) -> Climb {
        let attempt = Attempt {
            version: String::new(),
            number: 1,
            agent: None,
            started: at(span.0),
            ended: at(span.1),
            usage: Usage::default(),
            verified: reason.is_none(),
            counted: true,
            cause: reason.map(|_| Cause::Work),
            reason,
        };
        Climb::finished(attempt, &marks.iter().map(|(rung, ms, ran)| Mark(*rung, at(*ms), *ran)).collect::<Vec<_>>())
    }

    #[test]
    fn every_millisecond_goes_to_one_party() {
        let marks = [
            (Rung::Baseline, 10, 80),
            (Rung::Work, 100, 50),
            (Rung::Seal, 1100, 0),
            (Rung::Oracle, 1120, 200),
            (Rung::Audit, 1400, 5),
            (Rung::Publish, 2010, 0),
        ];
        let mut split = Split::default();
        climb((0, 2000), None, &marks).add_time_to(&mut split, at(9000));
        assert_eq!(split, Split { agent: 950, gates: 80 + 50 + 200 + 600, espalier: 10 + 10 + 20 + 80 });
    }

    #[test]
    fn the_step_at_fault_is_marked() {
        let marks = [(Rung::Work, 1, 0), (Rung::Seal, 2, 0), (Rung::Oracle, 3, 0)];
        let failed = |reason, reached: usize| {
            let steps = climb((0, 9), reason, &marks[..reached]).steps;
            steps.iter().filter(|step| step.failed).map(|step| step.rung).collect::<Vec<_>>()
        };
        assert_eq!(failed(Some(Reason::Oracle), 3), [Rung::Oracle]);
        assert_eq!(failed(Some(Reason::Timeout), 2), [Rung::Work]);
        assert_eq!(failed(Some(Reason::Conflict), 0), [Rung::Base]);
        assert_eq!(failed(Some(Reason::Tamper), 2), []);
        assert_eq!(failed(None, 3), []);
    }

    #[test]
    fn transcripts_find_their_attempts_and_none_is_lost() {
        let file = |name: &str, ms| LogFile { name: name.to_owned(), number: 1, begun: at(ms), written: at(ms + 5) };
        let live = Climb::under_way(2, &[Mark(Rung::Base, at(300), 0)]);
        let climbs = vec![climb((0, 50), None, &[]), climb((60, 70), None, &[]), live];
        let climbs = with_transcripts(climbs, vec![file("first", 1), file("cut off", 100), file("live", 301)]);
        let names: Vec<_> = climbs.iter().map(|climb| climb.transcript.as_deref()).collect();
        assert_eq!(names, [Some("first"), None, Some("cut off"), Some("live")]);
    }
}
