//! The steps of the proof loop, as tools. They are the same under the conductor and in a person's
//! own checkout; only the [`Workplace`] differs.

mod checkout;
mod hook;
mod specs;

use espalier_core::proof::{Citation, Claim, End, MOST_CITATIONS, MOST_CRITERIA, Purpose};
use espalier_core::receipt::{Cache, Conditions, Evidence, NO_SANDBOX, Rung};
use espalier_core::text::{ending, headline, shell_word, some_of};
use espalier_core::tool::ToolSpec;
use espalier_process::{Command, Ending, Redactor, Stream, Tail};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::checkout::proof_tools;
pub use self::hook::end_of_turn;
use crate::desk::Toolbox;

const LONGEST_TEXT: usize = 4000;

/// Where a proof is kept and its commands run. An error is a message for the agent.
pub(crate) trait Workplace: Sync {
    /// Reads and changes the claim, with no other step in between.
    fn with_claim<T>(&self, change: impl FnOnce(&mut Option<Claim>) -> Result<T, String>) -> Result<T, String>;

    fn tree(&self) -> Result<String, String>;

    /// The files that differ from how they were at the last call of `tree`.
    fn changes(&self) -> Result<Vec<String>, String>;

    fn launch(&self) -> Result<Command, String>;

    fn redactor(&self) -> &Redactor;

    /// Under the conductor, the tree that the work began with. The plan then names the oracle, and a gate runs it.
    fn first_tree(&self) -> Option<&str>;
}

pub(crate) struct Prover<W>(pub W);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Input {
    oracle: Option<String>,
    misfire: Option<String>,
    criteria: Vec<String>,
    criterion: usize,
    command: Option<String>,
    folder: Option<String>,
    conditions: Option<String>,
    unchecked: Option<String>,
    reason: Option<String>,
    retract: Option<String>,
    /// Asks for the status as data. Agents are not told of it, as the text costs them less.
    json: bool,
}

fn required(text: Option<String>, what: &str) -> Result<String, String> {
    match text.as_deref().map(str::trim) {
        None | Some("") => Err(format!("Say {what}.")),
        Some(long) if long.len() > LONGEST_TEXT => Err(format!("Say {what}, in at most {LONGEST_TEXT} bytes.")),
        Some(text) => Ok(text.to_owned()),
    }
}

/// `command` as it runs from the root, for someone who gave it in `folder`.
fn from_root(command: String, folder: Option<&str>) -> String {
    match folder {
        None | Some("") => command,
        Some(folder) => format!("cd ./{} && {command}", shell_word(folder)),
    }
}

/// An oracle with a slip in it fails too, so its author must see why it does.
fn how_it_fails(end: Ending, output: &str) -> Result<Option<String>, String> {
    let advice = "If that is not for lack of the work, abandon this proof and start another.";
    match end {
        Ending::Cancelled => Err("The oracle was interrupted, so no proof is open.".to_owned()),
        Ending::Exited(0) => Ok(None),
        _ => Ok(Some(format!("{}\nThe oracle {end}. {advice}", ending(output, 1500)).trim_start().to_owned())),
    }
}

fn open(claim: &mut Option<Claim>) -> Result<&mut Claim, String> {
    let open = claim.as_mut().filter(|claim| !matches!(claim.end, Some(End::Abandoned { .. })));
    open.ok_or_else(|| "No proof is open. Begin with `espalier proof start --oracle CMD --misfire TEXT`.".to_owned())
}

impl<W: Workplace> Toolbox for Prover<W> {
    fn list(&self) -> Result<Vec<ToolSpec>, String> {
        Ok(specs::all(self.0.first_tree().is_some()))
    }

    fn call(&self, name: &str, input: &Value) -> Result<String, String> {
        let input = Input::deserialize(input).map_err(|error| format!("The input is wrong: {error}."))?;
        let answer = match name {
            "proof_start" => self.start(input),
            "proof_run" => self.cite(Purpose::Run, input),
            "proof_break" => self.cite(Purpose::Break, input),
            "proof_verdict" => self.verdict(input),
            "proof_abandon" => self.abandon(input),
            "proof_status" => self.status(input.json),
            _ => Err(format!("There is no tool `{}`.", headline(name, 60))),
        };
        answer.map(|text| self.0.redactor().text(&text)).map_err(|text| self.0.redactor().text(&text))
    }
}

impl<W: Workplace> Prover<W> {
    /// What is said here is stored and published, so it holds no secret.
    fn said(&self, text: Option<String>, what: &str) -> Result<String, String> {
        required(text, what).map(|text| self.0.redactor().text(&text))
    }

    fn start(&self, input: Input) -> Result<String, String> {
        let criteria = input.criteria.into_iter().map(|it| self.said(Some(it), "what each criterion claims"));
        let criteria = criteria.collect::<Result<Vec<_>, _>>()?;
        let misfire = self.said(input.misfire, "how the work could pass its oracle and still be wrong, as `misfire`");
        let oracle = required(input.oracle, "which command means done, as `oracle`")
            .map(|oracle| from_root(oracle, input.folder.as_deref()));
        let current = self.0.with_claim(|claim| Ok(claim.clone()))?;
        let mut baseline = None;
        let fresh = match (self.0.first_tree(), current) {
            (Some(first), Some(claim)) => {
                let is_late = claim.misfire.is_none() && self.0.tree()? != first;
                let late = is_late.then(|| "The misfire was named only after the work had begun.".to_owned());
                let misfire = claim.misfire.clone().map_or(misfire, Ok)?;
                Claim { misfire: Some(misfire), caveats: claim.caveats.iter().cloned().chain(late).collect(), ..claim }
            }
            (_, Some(claim @ Claim { end: None, .. })) if oracle.as_ref() == Ok(&claim.oracle) => claim,
            (_, Some(Claim { end: None, oracle, .. })) => {
                return Err(format!(
                    "The proof of `{}` is still open. Finish it, or give it up with `espalier proof abandon --reason TEXT`.",
                    headline(&oracle, 200)
                ));
            }
            _ => {
                let (misfire, oracle) = (misfire?, oracle?);
                let (ending, output, _) = self.execute(&oracle, "before the work")?;
                baseline = how_it_fails(ending, &output)?;
                let holds = "The oracle passed before the work too, so it does not show that anything was done.";
                let caveats = (ending == Ending::Exited(0)).then(|| holds.to_owned()).into_iter().collect();
                Claim { oracle, misfire: Some(misfire), caveats, ..Claim::default() }
            }
        };
        self.0.with_claim(|claim| {
            let mut fresh = Claim { end: None, ..fresh };
            criteria.into_iter().for_each(|it| fresh.criteria.extend((!fresh.criteria.contains(&it)).then_some(it)));
            if fresh.criteria.len() > MOST_CRITERIA {
                return Err(format!("A proof has at most {MOST_CRITERIA} criteria. Split the work."));
            }
            let mut lines = Vec::from_iter(baseline);
            lines.extend(["The proof is open.".to_owned(), format!("0. `{}` passes", fresh.oracle)]);
            lines.extend(fresh.criteria.iter().enumerate().map(|(at, text)| format!("{}. {text}", at + 1)));
            lines.extend(fresh.caveats.iter().cloned());
            lines.push(
                "Do the work. Then, for each criterion: `espalier proof run` and `espalier proof break`.".to_owned(),
            );
            *claim = Some(fresh);
            Ok(lines.join("\n"))
        })
    }

    fn cite(&self, purpose: Purpose, input: Input) -> Result<String, String> {
        let criterion = input.criterion;
        let oracle = self.0.with_claim(|claim| match open(claim)? {
            claim if criterion > claim.criteria.len() => {
                Err(format!("There is no criterion {criterion}; they run from 0 to {}.", claim.criteria.len()))
            }
            claim => Ok(claim.oracle.clone()),
        })?;
        let conditions = self.said(input.conditions, "under which conditions this runs, as `conditions`")?;
        let retract =
            input.retract.map(|it| self.said(Some(it), "what was wrong with the earlier command")).transpose()?;
        let command = match input.command {
            None if purpose == Purpose::Run && criterion == 0 && !oracle.is_empty() => oracle,
            command => from_root(required(command, "which command to run")?, input.folder.as_deref()),
        };
        let (ending, output, evidence) = self.execute(&command, &conditions)?;
        if matches!(ending, Ending::Exited(126 | 127) | Ending::Cancelled) {
            return Err(format!("{output}\nThe command {ending} before it could show anything, so it does not count."));
        }
        let changes = self.0.changes()?;
        let tree = evidence.tree.clone();
        if let Some(reason) = retract.filter(|_| purpose == Purpose::Break) {
            self.0.with_claim(|claim| open(claim).map(|claim| claim.retract(criterion, &tree, &reason)))?;
        }
        let citation = Citation { criterion, purpose, evidence, retracted: None };
        let passed = citation.passed();
        let (name, next) = self.record(citation, |claim| (claim.name_of(criterion), claim.missing(&tree)))?;
        let what = match (purpose, passed) {
            (Purpose::Run, true) => format!("It passed, and is evidence for {name}."),
            (Purpose::Break, true) => format!("It exited 0, so {name} held."),
            (Purpose::Run, false) => format!("It {ending}, so it is no evidence for {name}."),
            (Purpose::Break, false) => format!("It {ending}, so it broke {name}. A break exits 0 if the work holds."),
        };
        let next = match changes.is_empty() {
            true => format!("Next: {}", next.first().map_or("", String::as_str)),
            false => format!(
                "But {} changed while it ran, so it is stale already. Have git ignore what it writes, or write that elsewhere.",
                some_of(&changes, 5)
            ),
        };
        let answer = format!("{output}\n{what}\n{next}").trim_start().to_owned();
        if passed { Ok(answer) } else { Err(answer) }
    }

    fn record<T>(&self, citation: Citation, read: impl FnOnce(&Claim) -> T) -> Result<T, String> {
        self.0.with_claim(|claim| {
            let claim = open(claim)?;
            if claim.citations.len() >= MOST_CITATIONS {
                claim.citations.retain(|it| it.evidence.tree == citation.evidence.tree);
            }
            if claim.citations.len() >= MOST_CITATIONS {
                return Err(format!("A proof cites at most {MOST_CITATIONS} runs. Give its verdict."));
            }
            claim.citations.push(citation);
            claim.end = None;
            Ok(read(claim))
        })
    }

    fn execute(&self, command: &str, conditions: &str) -> Result<(Ending, String, Evidence), String> {
        let (tree, mut output) = (self.0.tree()?, Tail::new(32 << 10));
        let exit = self.0.launch()?.shell(command).run(b"", &mut |_: Stream, bytes: &[u8]| output.push(bytes));
        let exit = exit.map_err(|error| format!("The command cannot be started: {error}."))?;
        let evidence = Evidence {
            gate: Rung::Proof,
            command: self.0.redactor().text(command),
            exit_status: exit.ending.code(),
            duration_ms: exit.duration.as_millis() as u64,
            tree,
            conditions: Conditions {
                machine: espalier_process::machine(),
                // The author's own folder has whatever the work left in it.
                cache: Cache::Warm,
                sandbox: exit.sandbox.unwrap_or_else(|| NO_SANDBOX.to_owned()),
                stated: Some(conditions.to_owned()),
            },
            result: None,
        };
        Ok((exit.ending, ending(&self.0.redactor().text(&output.text()), 8 << 10), evidence))
    }

    fn verdict(&self, input: Input) -> Result<String, String> {
        let unchecked = self.said(input.unchecked, "what you did not check, as `unchecked`")?;
        let (claim, tree) = (self.0.with_claim(|claim| open(claim).cloned())?, self.0.tree()?);
        let last_run =
            claim.citations.iter().rfind(|it| it.evidence.tree == tree && it.evidence.command == claim.oracle);
        // Evidence for the oracle may be any command, so the oracle itself has the last word.
        if self.0.first_tree().is_none() && claim.gaps(&tree).is_empty() && !last_run.is_some_and(Citation::passed) {
            let (ending, output, evidence) = self.execute(&claim.oracle, "run by Espalier for the verdict")?;
            self.record(Citation { criterion: 0, purpose: Purpose::Run, evidence, retracted: None }, |_| ())?;
            if ending != Ending::Exited(0) {
                return Err(format!("{output}\nNot proven: the oracle `{}` {ending}.", claim.oracle)
                    .trim_start()
                    .to_owned());
            }
        }
        self.0.with_claim(|claim| {
            let claim = open(claim)?;
            let holds = claim.gaps(&tree).is_empty();
            claim.end = holds.then(|| End::Proven { tree: tree.clone(), unchecked });
            Ok(if holds { Ok(claim.report(&tree)) } else { Err(claim.report(&tree)) })
        })?
    }

    fn abandon(&self, input: Input) -> Result<String, String> {
        let reason = self.said(input.reason, "why the work cannot be proven, as `reason`")?;
        self.0.with_claim(|claim| {
            open(claim)?.end = Some(End::Abandoned { reason });
            Ok("The proof is given up. Say plainly that the work is not proven, and why.".to_owned())
        })
    }

    fn status(&self, as_json: bool) -> Result<String, String> {
        let Some(mut claim) = self.0.with_claim(|claim| Ok(claim.clone()))? else {
            let message = "No proof is open.";
            return Ok(if as_json { json!({"state": "none", "message": message}).to_string() } else { message.into() });
        };
        // A secret would not be recognised once JSON has escaped it.
        claim.oracle = self.0.redactor().text(&claim.oracle);
        let tree = self.0.tree()?;
        Ok(if as_json { as_data(&claim, &tree).to_string() } else { claim.report(&tree) })
    }
}

fn as_data(claim: &Claim, tree: &str) -> Value {
    let (state, unchecked) = match &claim.end {
        Some(End::Abandoned { .. }) => ("abandoned", None),
        Some(End::Proven { unchecked, .. }) if claim.is_proven_on(tree) => ("proven", Some(unchecked)),
        _ => ("open", None),
    };
    let texts = [format!("`{}` passes", claim.oracle)].into_iter().chain(claim.criteria.iter().cloned());
    let criterion = |(number, text): (usize, String)| {
        let fresh = claim.citations.iter().filter(|it| it.criterion == number && it.evidence.tree == tree);
        json!({"number": number, "text": text, "citations": fresh.collect::<Vec<_>>()})
    };
    json!({
        "state": state,
        "tree": tree,
        "oracle": claim.oracle,
        "misfire": claim.misfire,
        "criteria": texts.enumerate().map(criterion).collect::<Vec<_>>(),
        "missing": claim.missing(tree),
        "unchecked": unchecked.cloned().into_iter().chain(claim.doubts(tree)).collect::<Vec<_>>(),
        "message": claim.report(tree),
    })
}
