//! The proof loop: name an oracle, name the misfire, cite evidence, try to break each criterion, and
//! say what was not checked. This is its record, and the rules that judge it.

use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::receipt::Evidence;
use crate::text::{duration, headline};

pub const FORMAT: u32 = 1;
pub const MOST_CRITERIA: usize = 50;
pub const MOST_CITATIONS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    /// The command that means done. It is criterion 0.
    pub oracle: String,
    pub misfire: Option<String>,
    /// Numbered from 1.
    pub criteria: Vec<String>,
    pub citations: Vec<Citation>,
    /// What Espalier itself noticed to be weak.
    pub caveats: Vec<String>,
    pub end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub criterion: usize,
    pub purpose: Purpose,
    pub evidence: Evidence,
    /// Why this attempt to break failed through a fault of its own, and not of the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retracted: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// To show that the criterion holds.
    Run,
    /// To make it fail. Exit 0 means that it held.
    Break,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Proven { tree: String, unchecked: String },
    Abandoned { reason: String },
}

impl Citation {
    pub fn passed(&self) -> bool {
        self.evidence.exit_status == Some(0)
    }

    fn line(&self) -> String {
        let conditions = headline(self.evidence.conditions.stated.as_deref().unwrap_or_default(), 200);
        format!("`{}` ({conditions})", headline(&self.evidence.command, 200))
    }
}

impl Claim {
    pub fn proven_tree(&self) -> Option<&str> {
        if let Some(End::Proven { tree, .. }) = &self.end { Some(tree) } else { None }
    }

    pub fn is_proven_on(&self, tree: &str) -> bool {
        self.proven_tree() == Some(tree)
    }

    pub fn name_of(&self, criterion: usize) -> String {
        match criterion.checked_sub(1).and_then(|at| self.criteria.get(at)) {
            Some(text) => format!("criterion {criterion} ({})", headline(text, 120)),
            None => "criterion 0 (the oracle)".to_owned(),
        }
    }

    fn cited(&self, criterion: usize, purpose: Purpose) -> impl DoubleEndedIterator<Item = &Citation> {
        let standing = self.citations.iter().filter(|it| it.retracted.is_none());
        standing.filter(move |it| it.criterion == criterion && it.purpose == purpose)
    }

    /// Sets aside what broke `criterion` on `tree`. Without this, a slip in a command could be undone only by a
    /// needless edit. The report keeps both the command and the reason.
    pub fn retract(&mut self, criterion: usize, tree: &str, reason: &str) {
        let broke = |it: &&mut Citation| it.criterion == criterion && it.purpose == Purpose::Break && !it.passed();
        for attempt in self.citations.iter_mut().filter(broke).filter(|it| it.evidence.tree == tree) {
            attempt.retracted.get_or_insert_with(|| reason.to_owned());
        }
    }

    /// Each step short of the verdict that does not hold for `tree`, with the command that takes it.
    pub fn gaps(&self, tree: &str) -> Vec<String> {
        let no_misfire = "No misfire is named: `espalier proof start --misfire TEXT`.";
        let mut gaps: Vec<_> = self.misfire.is_none().then(|| no_misfire.to_owned()).into_iter().collect();
        for criterion in 0..=self.criteria.len() {
            gaps.extend([Purpose::Run, Purpose::Break].into_iter().filter_map(|it| self.gap(criterion, it, tree)));
        }
        gaps
    }

    fn gap(&self, criterion: usize, purpose: Purpose, tree: &str) -> Option<String> {
        let name = self.name_of(criterion).replacen('c', "C", 1);
        let (fresh, stale): (Vec<_>, Vec<_>) = self.cited(criterion, purpose).partition(|it| it.evidence.tree == tree);
        let (verb, lack) = match purpose {
            Purpose::Run => ("run", "cites no evidence"),
            Purpose::Break => ("break", "has had no attempt to break it"),
        };
        let flag = if criterion == 0 { String::new() } else { format!(" --for {criterion}") };
        let step = format!("`espalier proof {verb}{flag} --conditions TEXT -- CMD`");
        // Where a command both passed and failed on these files, the later run counts; a break never heals.
        let stands =
            |at: usize| fresh[at + 1..].iter().all(|later| later.evidence.command != fresh[at].evidence.command);
        let holds = (0..fresh.len()).any(|at| fresh[at].passed() && stands(at));
        match (fresh.iter().rfind(|it| !it.passed()), stale.last()) {
            (Some(broke), _) if purpose == Purpose::Break => Some(format!(
                "{name} was broken by {}. Mend the work, then run that again: {step}. \
                     If the command itself was wrong, correct it and add `--retract REASON`.",
                broke.line()
            )),
            _ if holds => None,
            (Some(failed), _) => {
                Some(format!("{name} has no passing evidence: {} failed. Mend the work, then: {step}.", failed.line()))
            }
            (None, Some(old)) => {
                Some(format!("{name}: {} is stale, as files have changed since. Repeat it: {step}.", old.line()))
            }
            (None, None) => Some(format!("{name} {lack}: {step}.")),
        }
    }

    /// All that must still be done on `tree`, the verdict included.
    pub fn missing(&self, tree: &str) -> Vec<String> {
        let mut missing = self.gaps(tree);
        missing.extend(
            (!self.is_proven_on(tree))
                .then(|| "Last, say what you did not check: `espalier proof verdict --unchecked TEXT`.".to_owned()),
        );
        missing
    }

    /// The attempts to break it that held on `tree`.
    pub fn tried(&self, tree: &str) -> Vec<String> {
        let held =
            self.citations.iter().filter(|it| it.purpose == Purpose::Break && it.evidence.tree == tree && it.passed());
        held.map(|it| format!("{} held against {}.", self.name_of(it.criterion).replacen('c', "C", 1), it.line()))
            .collect()
    }

    /// What weakens the proof of `tree`, beyond what its author admits.
    pub fn doubts(&self, tree: &str) -> Vec<String> {
        let passed = |command: &str, purpose| {
            let mut fresh = self.citations.iter().filter(|it| it.evidence.tree == tree && it.purpose == purpose);
            fresh.any(|it| it.passed() && it.evidence.command == command)
        };
        let mut doubts = self.caveats.clone();
        for attempt in self.citations.iter().filter(|it| it.purpose == Purpose::Break) {
            let (command, name) = (&attempt.evidence.command, self.name_of(attempt.criterion));
            let doubt = if let Some(reason) = &attempt.retracted {
                format!("{} broke {name}, and was retracted: {}", attempt.line(), headline(reason, 400))
            } else if !attempt.passed() && !passed(command, Purpose::Break) {
                format!("{} broke {name} earlier, and was not run again.", attempt.line())
            } else if attempt.evidence.tree == tree && (passed(command, Purpose::Run) || *command == self.oracle) {
                format!("An attempt to break {name} only repeats its evidence.")
            } else {
                continue;
            };
            doubts.extend((!doubts.contains(&doubt)).then_some(doubt));
        }
        doubts
    }

    /// The state of the proof on `tree`, for a person.
    pub fn report(&self, tree: &str) -> String {
        let short = &tree[..tree.floor_char_boundary(8)];
        let mut text = match &self.end {
            Some(End::Abandoned { reason }) => format!("Given up: {reason}\n"),
            _ if self.is_proven_on(tree) => format!("Proven, for the files as they are now (tree {short}).\n"),
            _ => format!("Not proven, for the files as they are now (tree {short}).\n"),
        };
        self.misfire.iter().for_each(|misfire| _ = write!(text, "\nMisfire: {misfire}\n"));
        let oracle = format!("`{}` passes", self.oracle);
        for (criterion, claim) in [&oracle].into_iter().chain(&self.criteria).enumerate() {
            _ = write!(text, "\n{criterion}. {claim}\n");
            for it in self.citations.iter().filter(|it| it.criterion == criterion && it.evidence.tree == tree) {
                let word = match (it.purpose, it.passed()) {
                    (Purpose::Run, true) => "passed",
                    (Purpose::Run, false) => "failed",
                    (Purpose::Break, true) => "held",
                    (Purpose::Break, false) if it.retracted.is_some() => "void",
                    (Purpose::Break, false) => "broke",
                };
                _ = writeln!(
                    text,
                    "   {word:<7}{}, {}",
                    it.line(),
                    duration(Duration::from_millis(it.evidence.duration_ms))
                );
            }
        }
        let (title, lines) = match &self.end {
            Some(End::Abandoned { .. }) => ("Not shown", self.gaps(tree)),
            Some(End::Proven { unchecked, .. }) if self.is_proven_on(tree) => {
                ("Not checked", [vec![unchecked.clone()], self.doubts(tree)].concat())
            }
            _ => ("Still to do", self.missing(tree)),
        };
        if !lines.is_empty() {
            _ = write!(text, "\n{title}:\n");
        }
        lines.iter().for_each(|line| _ = writeln!(text, "- {line}"));
        text
    }
}
