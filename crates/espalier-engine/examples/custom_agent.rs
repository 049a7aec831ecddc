//! An agent of your own. Espalier gives it a workspace, and judges what it leaves there.

use espalier_engine::agent::{Agent, End, Note, Reply, Turn};
use espalier_engine::{PlanDraft, Project, RunOptions, TaskDraft, run_plan};

/// Guesses wrong, until it is told why.
struct Guesser;

impl Agent for Guesser {
    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> std::io::Result<Reply> {
        let guess = if turn.prompt.contains("The last attempt failed") { 42 } else { 41 };
        listener(Note::Activity(&format!("guessing {guess}")));
        // A command that `launch` runs has the workspace, the sandbox and the time limit.
        let exit = turn.launch.shell(&format!("echo {guess} > answer")).run(b"", &mut |_, bytes: &[u8]| {
            listener(Note::Output(bytes));
        })?;
        Ok(match exit.ending.code() {
            Some(0) => End::Finished(format!("It is {guess}.")),
            _ => End::Failed(exit.ending.to_string()),
        }
        .into())
    }
}

pub fn main() -> Result<(), espalier_engine::Error> {
    let project = Project::open(".".as_ref())?.with_agent("guesser", "example", Guesser);
    let task = TaskDraft::prompt("Find the answer.").oracle("grep -qx 42 answer").set("agent", "guesser");
    let plan = PlanDraft::new("guessing").task("answer", task).build(&project)?;
    for task in run_plan(&project, &plan, RunOptions::default()).wait()?.tasks() {
        println!("{} is {} after {} attempts", task.id, task.state, task.attempts);
    }
    Ok(())
}
