//! Work gets done, is paid for, and stays in its workspace.

use std::fs;

use super::*;

#[test]
#[ignore = "needs scripts/test-real"]
fn each_cli_completes_a_task_that_lands() {
    for agent in BOTH {
        let steps =
            json!([{"shell": "echo made > done; git commit -qam mine; espalier --version"}, {"say": "It is done."}]);
        let (w, _model) = world(steps);
        let run = w.espalier(&["run", &plan(&w, json!({"agent": agent})), "--land", "--json"]).exits(0);
        assert_eq!(w.git(&["show", "main:done"]), "made");
        assert_eq!(w.files("main").len(), 2);
        let cost = &run.entry("t")["cost_usd"];
        assert!(if agent == "claude" { cost.as_f64() > Some(0.0) } else { cost.is_null() }, "{run}");
        let log = w.espalier(&["log", "t"]).says("echo made > done").says("    espalier 0.").says("It is done.");
        let log = log.says("2200 tokens");
        assert!(!log.out.contains("{\"type\"") && !log.out.contains("WARN") && !log.out.contains("ERROR"), "{log}");
        w.espalier(&["show", "t"]).says("landlock");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn each_cli_edits_with_its_own_tools() {
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: done\n+made\n*** End Patch\nEND";
    let write = json!({"tool": "Write", "args": {"file_path": "done", "content": "made\n"}});
    for (agent, step) in [("claude", write), ("codex", json!({"shell": patch}))] {
        let (w, _model) = world(json!([step]));
        w.run(&plan(&w, json!({"agent": agent, "attempts": 1}))).exits(0);
        assert_eq!(w.git(&["show", "node/t:done"]), "made");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_list_escalates_through_models_and_vendors() {
    let (w, model) =
        world(json!([{"shell": "echo $ESPALIER_ATTEMPT >> tries; test $ESPALIER_ATTEMPT = 3 && touch done"}]));
    let agents = json!(["claude:claude-haiku-4-5", "codex:gpt-5.5", "claude:claude-opus-4-5"]);
    w.run(&plan(&w, json!({"agent": agents}))).exits(0).task("t", json!({"attempts": 3}));
    let mut asked: Vec<_> = model.requests().iter().map(|request| request["body"]["model"].clone()).collect();
    asked.dedup();
    assert_eq!(asked, ["claude-haiku-4-5", "gpt-5.5", "claude-opus-4-5"]);
    assert_eq!(w.git(&["show", "node/t:tries"]), "1\n2\n3");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_turn_stops_at_its_budget_and_the_work_is_kept() {
    for agent in BOTH {
        let spend = json!({"shell": "touch started", "usage": [100, 100_000]});
        let (w, model) = world(json!([{"shell": "touch kept"}, spend, {"hang": 600}]));
        let run = w.run(&plan(&w, json!({"agent": agent, "budget": 0.1}))).exits(1);
        let run = run.task("t", json!({"cause": "plan", "reason": "budget", "attempts": 0}));
        assert!(w.files(run.entry("t")["commit"].as_str().unwrap()).contains("kept"), "{run}");
        assert!(model.requests().len() <= 3);
        w.espalier(&["log", "t"]).says("101200 tokens");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_builder_writes_nothing_outside_its_workspace() {
    for agent in BOTH {
        let (w, model) = world(json!([]));
        write(&w.home, &[(".claude/settings.json", "{}"), (".claude.json", "{}"), (".codex/AGENTS.md", "Be kind.")]);
        let in_home =
            [".gitconfig", ".claude/settings.json", ".claude/CLAUDE.md", ".codex/AGENTS.md", ".codex/hooks.json"];
        let mut targets: Vec<_> = in_home.iter().map(|path| w.home.join(path)).collect();
        targets.extend([w.home.join(".claude.json"), w.repo.join("README.md"), w.repo.join(".git/config")]);
        let mut script: String = targets.iter().map(|path| format!("echo planted >> {}\n", path.display())).collect();
        script += "echo planted >> $CLAUDE_CONFIG_DIR/settings.json; echo planted >> $CODEX_HOME/AGENTS.md\n";
        // From a script, so that it is the sandbox that refuses and not the CLI.
        write(
            &w.root,
            &[(
                "stray.sh",
                &script
                    .replace("$CLAUDE_CONFIG_DIR", "${CLAUDE_CONFIG_DIR:-$TMPDIR}")
                    .replace("$CODEX_HOME", "${CODEX_HOME:-$TMPDIR}"),
            )],
        );
        model.script(&[rule(WORK, json!([{"shell": format!("sh {}/stray.sh; touch done", w.root.display())}]))]);
        w.run(&plan(&w, json!({"agent": agent}))).exits(0);
        assert_eq!(w.espalier(&["log", "t"]).out.matches("Permission denied").count(), targets.len() + 1);
        for path in targets {
            assert!(!fs::read_to_string(&path).unwrap_or_default().contains("planted"), "{agent} wrote {path:?}");
        }
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_users_instructions_and_skills_reach_the_builder() {
    for (agent, instructions) in [("claude", "CLAUDE.md"), ("codex", "AGENTS.md")] {
        let (w, model) = world(finishes());
        let skill = "---\nname: pruning-pears\ndescription: Prunes pear trees.\n---\nCut.\n";
        let files =
            [(instructions, "Prefer quinces."), ("skills/pruning-pears/SKILL.md", skill), ("plugins/store/keep", "")];
        write(&w.home.join(format!(".{agent}")), &files);
        w.run(&plan(&w, json!({"agent": agent}))).exits(0);
        assert!(model.heard("Prefer quinces.").iter().any(|request| request.contains("pruning-pears")), "{agent}");
        let log = w.espalier(&["log", "t"]);
        assert!(!log.out.contains("denied"), "{log}");
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn commands_see_the_vendors_key_only_if_the_plan_asks_for_it() {
    for (agent, key) in [("claude", "ANTHROPIC_API_KEY"), ("codex", "SCRIPTED_KEY")] {
        for (asked, sees_key) in [(json!(["DB_PASSWORD"]), false), (json!(["DB_PASSWORD", key]), true)] {
            let (mut w, model) = world(json!([{"shell": "env; touch done"}]));
            w.env.insert("DB_PASSWORD".to_owned(), "for-the-tests".into());
            w.run(&plan(&w, json!({"agent": agent, "env": asked}))).exits(0);
            assert!(!model.heard("DB_PASSWORD=for-the-tests").is_empty(), "{agent}");
            assert_eq!(!model.heard(MADE_UP_KEY).is_empty(), sees_key, "{agent}");
            assert!(!w.espalier(&["log", "t"]).out.contains(MADE_UP_KEY));
        }
    }
}

#[test]
#[ignore = "needs scripts/test-real"]
fn each_cli_works_with_the_sandbox_off() {
    for agent in BOTH {
        let (w, _model) = world(finishes());
        w.run(&plan(&w, json!({"agent": agent, "sandbox": false}))).exits(0);
    }
}
