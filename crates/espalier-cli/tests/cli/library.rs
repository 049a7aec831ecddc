//! The engine's examples. They are part of this test program, so they are never missing or stale.

#[path = "../../../espalier-engine/examples/custom_agent.rs"]
mod custom_agent;
#[path = "../../../espalier-engine/examples/custom_source.rs"]
mod custom_source;
#[path = "../../../espalier-engine/examples/run_a_plan.rs"]
mod run_a_plan;

use crate::support::*;

/// An example needs a folder and an environment of its own, so this starts the calling `test` again in
/// a new process. There, it runs `main` and exits.
fn example(test: &str, main: fn() -> espalier_engine::Result<()>) -> impl Fn(&World) -> Output {
    const BEGINS: &str = "The example begins.\n";
    if std::env::var_os("AS_EXAMPLE").is_some() {
        print!("{BEGINS}");
        main().unwrap();
        std::process::exit(0);
    }
    move |w| {
        let mut again = w.command(std::env::current_exe().unwrap());
        again.env("AS_EXAMPLE", "1").args(["--exact", "--nocapture", &format!("library::{test}")]);
        let output = Output::of(&mut again).exits(0).says(BEGINS);
        Output { out: output.out.split_once(BEGINS).unwrap().1.to_owned(), ..output }
    }
}

#[test]
fn a_plan_built_in_code_runs_lands_and_tells_its_sink_once() {
    let run = example("a_plan_built_in_code_runs_lands_and_tells_its_sink_once", run_a_plan::main);
    let w = World::new();
    run(&w).says("greet: oracle").says("git has the result of shout: verified").says("shout is landed");
    assert_eq!(w.git(&["show", "main:loud"]), "HELLO");
    assert_eq!(run(&w).out, "greet is landed\nshout is landed\n");
}

#[test]
fn a_custom_agent_is_judged_like_any_other() {
    let run = example("a_custom_agent_is_judged_like_any_other", custom_agent::main);
    run(&World::new()).says("answer is verified after 2 attempts");
}

#[test]
fn a_custom_source_and_tool_drive_a_workflow() {
    let run = example("a_custom_source_and_tool_drive_a_workflow", custom_source::main);
    assert_eq!(run(&World::new()).out, "closing first with \"Hello, world.\"\nfirst is verified\n");
}
