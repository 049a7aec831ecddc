use std::path::Path;

use espalier_core::text::{printable, shell_word};
use espalier_engine::{Error, Result};
use serde_json::{Value, json};

use super::{Exit, Session};
use crate::{signals, ui};

#[derive(clap::Subcommand)]
pub enum Step {
    /// Name the oracle and the misfire, before any edit
    Start {
        /// A command that fails now and passes when the work is done; it is criterion 0
        #[arg(long, value_name = "CMD")]
        oracle: Option<String>,
        /// How the work could pass and still be wrong
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        misfire: Option<String>,
        /// One more claim to prove; they are numbered from 1
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        criterion: Vec<String>,
    },
    /// Run a command as evidence; with none, the oracle
    Run(Citation),
    /// Try to make a criterion fail; the command exits 0 if the work holds
    Break {
        #[command(flatten)]
        citation: Citation,
        /// Set aside an earlier attempt that failed through its own fault; the report shows it with this reason
        #[arg(long, value_name = "REASON", allow_hyphen_values = true)]
        retract: Option<String>,
    },
    /// Say what was not checked; exits 0 only if every step holds
    Verdict {
        /// What the evidence does not cover
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        unchecked: String,
    },
    /// Show the proof and its missing steps
    Status,
    /// Give up on the proof
    Abandon {
        /// Why it cannot be finished
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: String,
    },
    /// The end-of-turn hook that `espalier install` sets up
    Hook,
}

#[derive(clap::Args)]
pub struct Citation {
    /// The criterion that this is about
    #[arg(long = "for", value_name = "N", default_value_t = 0)]
    criterion: usize,
    /// What this run covers: inputs, state, platform
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    conditions: String,
    /// A program and its arguments, or one argument of shell text
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(session: &Session, step: Step) -> Result<Exit> {
    let (name, input) = match step {
        Step::Hook => return Ok(hook()),
        Step::Start { oracle, misfire, criterion } => {
            let is_blank = |text: &Option<String>| text.as_deref().is_none_or(|text| text.trim().is_empty());
            if (is_blank(&oracle) || is_blank(&misfire)) && espalier_engine::AttemptTools::here().is_none() {
                return Err(Error::usage(
                    "a proof starts with an oracle and a misfire",
                    "give `--oracle CMD --misfire TEXT`",
                ));
            }
            ("proof_start", json!({"oracle": oracle, "misfire": misfire, "criteria": criterion, "folder": folder()}))
        }
        Step::Run(citation) => ("proof_run", citation.to_json()),
        Step::Break { citation, retract } => {
            let mut input = citation.to_json();
            input["retract"] = json!(retract);
            ("proof_break", input)
        }
        Step::Verdict { unchecked } => ("proof_verdict", json!({"unchecked": unchecked})),
        Step::Status => ("proof_status", json!({"json": session.json})),
        Step::Abandon { reason } => ("proof_abandon", json!({"reason": reason})),
    };
    let interrupt = signals::interrupt();
    let result = espalier_engine::proof_tools(Path::new("."), &interrupt)?.call(name, &input);
    let (Ok(message) | Err(message)) = &result;
    let text = printable(&console::strip_ansi_codes(message.trim_end())).into_owned();
    let status = serde_json::from_str(message).ok().filter(|it: &Value| name == "proof_status" && it.is_object());
    let mut answer = status.unwrap_or_else(|| json!({"message": message}));
    answer["ok"] = result.is_ok().into();
    session.print(&answer, |_| text + "\n");
    Ok(if interrupt.is_cancelled() { Exit::Interrupted } else { Exit::of(result.is_ok()) })
}

impl Citation {
    fn to_json(&self) -> Value {
        let command = match &self.command[..] {
            [] => None,
            [text] => Some(text.clone()),
            words => Some(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")),
        };
        json!({"criterion": self.criterion, "conditions": self.conditions, "command": command, "folder": folder()})
    }
}

/// The current folder, from the root of its checkout.
fn folder() -> Option<String> {
    let here = std::env::current_dir().ok()?;
    let root = here.ancestors().find(|above| above.join(".git").exists())?;
    Some(here.strip_prefix(root).ok()?.to_string_lossy().into_owned())
}

fn hook() -> Exit {
    let event = serde_json::from_reader(std::io::stdin().lock()).unwrap_or_default();
    let answer =
        espalier_engine::end_of_turn(&event).map_or(json!({}), |why| json!({"decision": "block", "reason": why}));
    ui::print(&format!("{answer}\n"));
    Exit::Success
}
