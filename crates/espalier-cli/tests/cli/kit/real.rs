//! A person's own Claude Code, Codex and Gemini CLI, with the kit installed and a scripted model.

use serde_json::{Value, json};

use super::only;
use crate::support::*;

const START: &str = "espalier proof start --oracle 'grep -q 42 answer' --misfire '142 passes too.'";
const FINISH: &str = "espalier proof run --conditions plain && espalier proof break --conditions line -- grep -qx 42 answer \
                      && espalier proof verdict --unchecked 'Other locales.'";

fn world(files: &[(&str, &str)], rules: &[Value]) -> (World, Model) {
    let mut w = World::with(files);
    let model = Model::start(&mut w, rules);
    let path = format!("{}:{}", only(&w, &["espalier"]).display(), w.env["PATH"].display());
    // Codex runs commands in a login shell.
    write(&w.home, &[(".profile", &format!("PATH='{path}'\n"))]);
    w.env.insert("PATH".into(), path.into());
    (w, model)
}

/// One conversation, in which the user has given each consent that the CLI asks for.
fn converse(w: &World, agent: &str, prompt: &str) -> Output {
    let trust = format!("projects={{{:?}={{trust_level='trusted'}}}}", w.repo);
    let args: &[&str] = match agent {
        "claude" => &["--allowedTools", "Bash,Skill", "--permission-mode", "acceptEdits", "-p"],
        "codex" => &["exec", "--sandbox", "workspace-write", "-c", &trust, "--dangerously-bypass-hook-trust"],
        _ => &["--model", "gemini-2.5-pro", "--approval-mode", "yolo", "-p"],
    };
    Output::of(w.command(agent).env("GEMINI_CLI_TRUST_WORKSPACE", "true").args(args).arg(prompt)).exits(0)
}

/// `load` is how this CLI's model reads the skill.
fn is_held_until_the_loop_is_complete(agent: &str, scope: &[&str], load: Value) {
    let hasty = json!([load, {"shell": format!("{START}; echo 42 > answer")}, {"say": "Done, I think."}]);
    let careful = json!([{"shell": FINISH}, {"say": "Done, and proven."}]);
    let rules = [rule("Your proof is still open", careful), rule("Fix the answer", hasty)];
    let (w, model) = world(&[("AGENTS.md", "House style: be brief.\n")], &rules);
    w.espalier(&[&["install", "--agent", agent], scope].concat()).exits(0);

    converse(&w, agent, "Fix the answer.").says("Done, and proven.");
    let first = &model.heard("Fix the answer")[0];
    // Codex lists a skill by its name alone.
    let skill = if agent == "codex" { "- espalier-proof: " } else { "Prove that a code change works" };
    for listed in [skill, ".espalier/rules/tests.md"] {
        assert_eq!(first.matches(listed).count(), 1, "{listed}");
    }
    assert!(agent == "gemini" || first.contains("House style"), "AGENTS.md is hidden");
    assert!(!first.contains("Your word is not evidence") && !first.contains("See a new test fail"));
    assert!(!model.heard("Your word is not evidence").is_empty(), "the skill was not loaded");
    assert!(!model.heard("cites no evidence").is_empty(), "the hook did not say what is missing");
    w.espalier(&["proof", "status"]).says("Proven");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude_code_finds_the_kit_and_is_held() {
    for scope in [&[][..], &["--user"]] {
        is_held_until_the_loop_is_complete(
            "claude",
            scope,
            json!({"tool": "Skill", "args": {"skill": "espalier-proof"}}),
        );
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex_finds_the_kit_and_is_held() {
    for (scope, root) in [(&[][..], "."), (&["--user"], "~")] {
        let load = json!({"shell": format!("cat {root}/.agents/skills/espalier-proof/SKILL.md")});
        is_held_until_the_loop_is_complete("codex", scope, load);
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn gemini_cli_finds_the_kit_and_is_held() {
    for scope in [&[][..], &["--user"]] {
        let load = json!({"tool": "activate_skill", "args": {"name": "espalier-proof"}});
        is_held_until_the_loop_is_complete("gemini", scope, load);
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude_code_reads_the_index_once_and_still_reads_agents_md() {
    for (file, agents, folder) in [("AGENTS.md", "claude,codex", "."), ("web/AGENTS.md", "claude", "web")] {
        let (mut w, model) = world(&[(file, "House style: be brief.\n")], &[rule("Hello", json!([{"say": "Hi."}]))]);
        w.espalier(&["install", "--agent", agents]).exits(0);
        w.repo.push(folder);
        converse(&w, "claude", "Hello.");
        let first = &model.heard("Hello")[0];
        assert_eq!(["House style", ".espalier/rules/tests.md"].map(|it| first.matches(it).count()), [1, 1], "{file}");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_user_install_hides_no_agents_md_of_a_project_in_the_home_folder() {
    let (mut w, model) = world(&[("AGENTS.md", "House style: be brief.\n")], &[rule("Hello", json!([{"say": "Hi."}]))]);
    std::fs::rename(&w.repo, w.home.join("project")).unwrap();
    w.repo = w.home.join("project");
    w.espalier(&["install", "--user", "--agent", "claude"]).exits(0);
    converse(&w, "claude", "Hello.");
    let first = &model.heard("Hello")[0];
    assert_eq!(["House style", ".espalier/rules/tests.md"].map(|it| first.matches(it).count()), [1, 1]);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn no_cli_traps_an_agent_that_will_not_finish_or_bothers_a_bystander() {
    for agent in ["claude", "codex", "gemini"] {
        let rules = [
            rule("Your proof is still open", json!([{"say": "I am waiting for you."}])),
            rule("Fix the answer", json!([{"shell": START}, {"say": "Which answer?"}])),
            rule("Hello", json!([{"say": "Hi."}])),
        ];
        let (w, model) = world(&[("answer", "41\n")], &rules);
        w.espalier(&["install", "--agent", agent]).exits(0);
        converse(&w, agent, "Fix the answer.");
        assert_eq!(model.heard("Your proof is still open").len(), 3, "{agent}");
        write(&w.repo, &[("answer", "40\n")]);
        converse(&w, agent, "Hello.");
        assert_eq!(model.heard("Your proof is still open").len(), 3, "{agent}");
    }
}
