use std::fmt::Write;
use std::path::PathBuf;

use console::style;
use espalier_core::plan::Plan;
use espalier_core::task::Work;
use espalier_core::text::{count, headline, printable, some_of};
use espalier_engine::{Checked, PlanFile, Result};

use super::{Exit, Session};
use crate::{signals, ui};

#[derive(clap::Args)]
pub struct Args {
    /// A plan, a workflow, or espalier.yaml
    #[arg(default_value = "plan.yaml")]
    file: PathBuf,
    /// Also run each oracle that can run now, to see that it fails before the work
    #[arg(long)]
    baseline: bool,
    /// Print the tasks as a Mermaid graph
    #[arg(long, conflicts_with = "baseline")]
    graph: bool,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let project = super::project()?;
    let file = PlanFile::load(&project, &args.file)?;
    if args.graph {
        session.print(&serde_json::json!({"graph": mermaid(&file.plan)}), |_| mermaid(&file.plan));
        return Ok(Exit::Success);
    }
    let interrupt = args.baseline.then(signals::interrupt);
    let checked = espalier_engine::check(&project, &file, interrupt.as_ref())?;
    checked.warnings.iter().for_each(|warning| ui::warn(warning));
    let unfit = checked
        .tasks
        .iter()
        .filter(|task| task.baseline.as_ref().is_some_and(|baseline| baseline.ok == Some(false)))
        .count();
    let summary = match unfit {
        0 if file.plan.workflow.is_some() => {
            format!("{0} is valid. `espalier watch {0} --dry-run` asks its source.", file.name)
        }
        0 if checked.tasks.is_empty() => format!("{} is valid.", file.name),
        0 => format!("{} is valid: {}.", file.name, count(checked.tasks.len(), "task")),
        _ => format!("{} is valid, but {} would be blocked before any work.", file.name, count(unfit, "task")),
    };
    session.print(&checked, |checked| format!("{}{}\n", render(checked), printable(&summary)));
    Ok(if interrupt.is_some_and(|interrupt| interrupt.is_cancelled()) {
        Exit::Interrupted
    } else {
        Exit::of(unfit == 0)
    })
}

fn render(checked: &Checked) -> String {
    let mut text = String::new();
    for task in &checked.tasks {
        _ = writeln!(text, "{} {}", style(printable(&task.id)).bold(), style(format!("(stage {})", task.stage)).dim());
        let rows = [
            ("needs", some_of(&task.needs, 20)),
            ("agent", task.agents.join(", then ")),
            ("oracle", headline(task.done_when.as_deref().unwrap_or_default(), 300)),
            ("smoke", headline(task.smoke.as_deref().unwrap_or_default(), 300)),
            ("audit", task.auditor.clone().unwrap_or_default()),
            ("judges", if task.judges.is_empty() { "none".to_owned() } else { some_of(&task.judges, 40) }),
            ("baseline", task.baseline.as_ref().map(|baseline| baseline.message.clone()).unwrap_or_default()),
        ];
        text += &ui::rows(&rows, 2);
        text.push('\n');
    }
    text
}

/// A join is drawn with round ends.
fn mermaid(plan: &Plan) -> String {
    let numbers: std::collections::HashMap<_, _> =
        plan.tasks.iter().enumerate().map(|(at, task)| (&task.id, at)).collect();
    let mut text = "flowchart LR\n".to_owned();
    for (at, task) in plan.tasks.iter().enumerate() {
        let inert =
            |c: char| if c.is_alphanumeric() || " -.".contains(c) { c.to_string() } else { format!("#{};", c as u32) };
        let (open, close) = if task.work == Work::Join { ("([", "])") } else { ("[", "]") };
        _ = writeln!(text, "    t{at}{open}\"{}\"{close}", task.id.chars().map(inert).collect::<String>());
        task.needs
            .iter()
            .filter_map(|need| numbers.get(need))
            .for_each(|need| _ = writeln!(text, "    t{need} --> t{at}"));
    }
    text
}
