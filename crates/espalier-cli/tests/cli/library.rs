//! The engine's examples, which `cargo test --workspace` builds beside the binary.

use std::path::Path;

use crate::support::*;

fn example(w: &World, name: &str) -> Output {
    Output::of(&mut w.command(Path::new(ESPALIER).with_file_name("examples").join(name))).exits(0)
}

#[test]
fn a_plan_built_in_code_runs_lands_and_tells_its_sink_once() {
    let w = World::new();
    example(&w, "run_a_plan")
        .says("greet: oracle")
        .says("git has the result of shout: verified")
        .says("shout is landed");
    assert_eq!(w.git(&["show", "main:loud"]), "HELLO");
    assert_eq!(example(&w, "run_a_plan").out, "greet is landed\nshout is landed\n");
}

#[test]
fn a_custom_agent_is_judged_like_any_other() {
    example(&World::new(), "custom_agent").says("answer is verified after 2 attempts");
}

#[test]
fn a_custom_source_and_tool_drive_a_workflow() {
    assert_eq!(
        example(&World::new(), "custom_source").out,
        "closing first with \"Hello, world.\"\nfirst is verified\n"
    );
}
