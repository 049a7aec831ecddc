//! Builds a plan in code, runs it in the repository here, and lands it.

use espalier_engine::{EventKind, LandOptions, PlanDraft, Project, RunOptions, TaskDraft, land, run_plan};

pub fn main() -> Result<(), espalier_engine::Error> {
    let project = Project::open(".".as_ref())?.with_sink(|entry| {
        println!("git has the result of {}: {}", entry.id, entry.state);
        Ok(())
    });
    let plan = PlanDraft::new("greetings")
        .set("goal", "Greet the world, loudly")
        .task("greet", TaskDraft::run("echo hello > greeting").oracle("grep -q hello greeting"))
        .task("shout", TaskDraft::run("tr a-z A-Z < greeting > loud").oracle("grep -q HELLO loud").needs(["greet"]))
        .build(&project)?;

    let run = run_plan(&project, &plan, RunOptions::default());
    let cancel = run.cancel_handle();
    for event in run.events() {
        match event.kind {
            EventKind::Rung { rung, .. } => println!("{}: {rung}", event.task.unwrap_or_default()),
            EventKind::State { entry } if entry.state.is_failed() => cancel.cancel(),
            _ => {}
        }
    }
    if run.wait()?.tasks().all(|task| task.state.is_done()) {
        let report = land(&project, Some(&plan), &LandOptions::default(), &mut |_| {})?;
        report.tasks().for_each(|task| println!("{} is {}", task.id, task.state));
    }
    Ok(())
}
