//! `do`, which is a keyword in Rust.

use espalier_core::progress::State;
use espalier_core::version::digest;
use espalier_engine::{PlanDraft, Result, TaskDraft};

use super::run::run_plan;
use super::{Exit, Session, is_landed};

#[derive(clap::Args)]
pub struct Args {
    /// What the agent is to do
    prompt: String,
    /// A command that fails now, and passes when the task is done
    #[arg(long, value_name = "CMD")]
    oracle: String,
    /// The regression command
    #[arg(long, value_name = "CMD")]
    smoke: Option<String>,
    /// NAME or NAME:MODEL; repeat it to escalate
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// An agent of another vendor, which can veto
    #[arg(long, value_name = "NAME")]
    audit: Option<String>,
    /// The task's id [default: the prompt's first words]
    #[arg(long)]
    id: Option<String>,
    /// Land it on the current branch if it passes
    #[arg(long)]
    land: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let project = super::project()?;
    let id = args.id.unwrap_or_else(|| id_from(&args.prompt));
    let agent = Some(&args.agent).filter(|agents| !agents.is_empty());
    let task = TaskDraft::prompt(&args.prompt).oracle(&args.oracle);
    let task = task.set("smoke", args.smoke).set("agent", agent.cloned()).set("audit", args.audit);
    // Another prompt that starts with the same words is another plan.
    let name = format!("{id}-{}", &digest(&args.prompt)[..6]);
    let file = PlanDraft::new(&name).task(&id, task).build(&project)?;
    let report = run_plan(&project, &file, Vec::new(), None, args.land)?;
    Ok(session.conclude(&report, if args.land { is_landed } else { State::is_done }))
}

fn id_from(prompt: &str) -> String {
    let words = prompt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(4);
    let id: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(40).collect();
    if id.is_empty() { "task".to_owned() } else { id }
}
