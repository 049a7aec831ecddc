//! `install`, `uninstall` and `skill build`. The installer's own promises are tested in its crate.

mod real;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

/// A folder that holds only `programs`, to stand for PATH.
fn only(w: &World, programs: &[&str]) -> PathBuf {
    let folder = w.root.join(format!("bin-{}", programs.join("-")));
    fs::create_dir_all(&folder).unwrap();
    for program in programs {
        let found = || Output::of(w.command("sh").args(["-c", &format!("command -v {program}")])).out;
        let real = if *program == "espalier" { ESPALIER.to_owned() } else { found() };
        _ = symlink(real.trim(), folder.join(program));
    }
    folder
}

#[test]
fn a_teammate_with_crlf_checkouts_undoes_a_committed_install() {
    let w = World::with(&[("AGENTS.md", "Mine.\n"), ("src/main.rs", ""), (".claude/settings.json", "{}\n")]);
    let install = ["-C", "src", "install", "--agent", "claude,codex"];
    w.espalier(&[&install[..], &["--dry-run"]].concat()).exits(0).says("+<!-- espalier:begin -->");
    assert_eq!(w.git(&["status", "--porcelain"]), "");
    w.espalier(&install).exits(0).says("create  .espalier/rules/rust.md").says("every turn's context").says("`/hooks`");
    w.commit(&[]);

    w.git(&["clone", "-q", "-c", "core.autocrlf=true", ".", "../clone"]);
    let report = w.espalier(&["-C", "../clone", "install", "--json"]).exits(0).json();
    assert_eq!((&report["agents"], &report["changes"]), (&json!(["claude", "codex"]), &json!([])));
    w.espalier(&["-C", "../clone", "uninstall"]).exits(0).says("The kit is removed");
    w.git(&["-C", "../clone", "add", "-A"]);
    assert_eq!(w.git(&["-C", "../clone", "write-tree"]), w.git(&["rev-parse", "HEAD~^{tree}"]));
    w.espalier(&["-C", "../clone", "uninstall"]).exits(0).says("is not installed");
}

#[test]
fn it_needs_no_other_program_and_finds_the_agents_in_use() {
    let mut w = World::with(&[("GEMINI.md", "Mine.\n")]);
    w.env.insert("PATH".into(), only(&w, &[]).into());
    let report = w.espalier(&["install", "--json"]).exits(0).says("not on PATH").json();
    assert_eq!(report["agents"], json!(["gemini"]));
}

#[test]
fn the_hook_holds_an_open_proof_and_bothers_nobody_without_espalier() {
    let w = World::new();
    w.espalier(&["install", "--agent", "claude"]).exits(0);
    w.espalier(&["proof", "start", "--oracle", "false", "--misfire", "None."]).exits(0);
    let settings: Value = serde_json::from_slice(&fs::read(w.repo.join(".claude/settings.json")).unwrap()).unwrap();
    let command = settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap();
    let hook = |path: PathBuf| {
        let answer = Output::of(w.command("sh").env("PATH", path).args(["-c", &format!("echo {{}} | {command}")]));
        assert_eq!(answer.err, "");
        answer.exits(0).json()
    };
    assert_eq!(hook(only(&w, &["sh", "cat", "git", "espalier"]))["decision"], "block");
    let without = only(&w, &["sh", "cat"]);
    assert_eq!(hook(without.clone()), json!({}));
    write(&without, &[("espalier", "#!/bin/sh\necho 'unknown command' >&2; exit 2\n")]);
    assert_eq!(hook(without), json!({}));
}

#[test]
fn a_user_install_follows_moved_homes_and_dotfiles() {
    let mut w = World::new();
    write(&w.root, &[("dotfiles/claude.md", "Mine.\n"), ("home/.claude/history", "")]);
    symlink("../../dotfiles/claude.md", w.home.join(".claude/CLAUDE.md")).unwrap();
    w.env.insert("CODEX_HOME".into(), w.root.join("codex").into());
    w.env.insert("GEMINI_CLI_HOME".into(), w.root.join("gemini").into());
    let listing = || Output::of(w.command("ls").arg("-AR").arg(&w.root)).out;
    let before = listing();

    w.espalier(&["install", "--user", "--agent", "claude,codex,gemini"]).exits(0);
    for file in ["dotfiles/claude.md", "codex/AGENTS.md", "gemini/.gemini/GEMINI.md"] {
        assert!(fs::read_to_string(w.root.join(file)).unwrap().contains("`~/.espalier/rules/tests.md`"));
    }
    for folder in ["home/.claude", "home/.agents", "gemini/.agents"] {
        assert!(w.root.join(folder).join("skills/espalier-proof/SKILL.md").exists());
    }
    assert_eq!(w.git(&["status", "--porcelain"]), "");
    w.espalier(&["uninstall", "--user"]).exits(0);
    assert_eq!(listing(), before);
    assert_eq!(fs::read_to_string(w.home.join(".claude/CLAUDE.md")).unwrap(), "Mine.\n");
}

#[test]
fn a_refusal_names_its_cause_and_the_next_step() {
    let w = World::with(&[(".claude/settings.json", "{\n  \"model\": opus\n}")]);
    let error = w.espalier(&["install", "--json"]).exits(2).says(".claude/settings.json is not JSON").says("line 2");
    assert!(error.json()["error"]["next"].as_str().unwrap().contains("nothing was changed"));
    w.espalier(&["install", "--agent", "cursor"]).exits(2).says("claude, codex, gemini");
    w.espalier(&["-C", "../home", "install"]).exits(2).says("--user");
    w.git(&["init", "-q", "../home"]);
    w.espalier(&["-C", "../home", "install"]).exits(2).says("is your home folder");
}

#[test]
fn skill_build_warns_and_its_check_fails() {
    let manifest = json!({"name": "review", "description": "Review a diff.", "steps": ["steps/one.md"]}).to_string();
    let w = World::with(&[("s/skill.json", &manifest), ("s/steps/one.md", "Read the diff.\n")]);
    let check = ["skill", "build", "s", "--check"];
    w.espalier(&check).exits(1).says("out of date");
    assert_eq!(w.espalier(&["skill", "build", "s", "--json"]).exits(0).json()["path"], "s/SKILL.md");
    w.espalier(&check).exits(0);
    write(&w.repo, &[("s/steps/forgotten.md", "Never listed.\n")]);
    w.espalier(&["-C", "s", "skill", "build", "."]).exits(0).says("nothing references steps/forgotten.md");
    w.espalier(&check).exits(1);
    w.espalier(&["skill", "build", "elsewhere"]).exits(2).says("there is no elsewhere/skill.json");
}

#[test]
fn the_plan_that_the_skill_shows_is_valid() {
    let w = World::new();
    w.espalier(&["install", "--agent", "claude"]).exits(0);
    let skill = fs::read_to_string(w.repo.join(".claude/skills/espalier-plan/SKILL.md")).unwrap();
    let plan = skill.split("```").find_map(|block| block.strip_prefix("yaml\n")).unwrap();
    w.commit(&[("plan.yaml", plan), ("tests/quoting.txt", ">>> quote('a,b')\n")]);
    w.espalier(&["check", "plan.yaml"]).exits(0).says("export");
}
