//! The record in other hands: a teammate's clone, a stranger's, and a run that was killed.

use serde_json::json;

use super::*;
use crate::disk::draft_of;

const MINE: [(&str, &str); 3] =
    [("AGENTS.md", "Mine."), (SETTINGS, "{\n  \"model\": \"opus\"\n}\n"), (".gemini/settings.json", "{}\n")];

/// What `core.autocrlf` makes of every file.
fn check_out_with_crlf(repo: &Repo) {
    for (path, thing) in repo.snapshot() {
        if let Thing::File(content, _) = thing {
            fs::write(repo.folder.path().join(path), content.to_string().replace('\n', "\r\n")).unwrap();
        }
    }
}

#[test]
fn a_crlf_clone_upgrades_and_uninstalls_from_the_record() {
    let [clone, current, untouched] = [(); 3].map(|()| Repo::with(&MINE));
    clone.install_older(&Agent::ALL);
    current.install(&Agent::ALL);
    [&clone, &current, &untouched].into_iter().for_each(check_out_with_crlf);
    assert!(current.install(&[]).changes.is_empty());

    assert_eq!(kept(&clone.install(&[])), [""; 0]);
    for name in [SKILL, SETTINGS, "AGENTS.md", "CLAUDE.md", record::FILE] {
        assert_eq!(clone.read(name), current.read(name));
    }
    for repo in [clone, current] {
        repo.uninstall();
        assert_eq!(repo.snapshot(), untouched.snapshot());
    }
}

#[test]
fn a_clone_gets_what_git_ignored_and_keeps_its_own() {
    let repo = Repo::with(&[]);
    repo.install(&[Claude]);
    fs::remove_dir_all(repo.path(".claude")).unwrap();
    repo.write(SETTINGS, "{\"model\": \"opus\"}");
    repo.install(&[]);
    assert!(repo.path(SKILL).exists() && repo.read(SETTINGS).contains("espalier proof hook"));
    repo.uninstall();
    assert_eq!(repo.read(SETTINGS), "{\"model\": \"opus\"}");
}

#[test]
fn the_record_follows_a_file_that_moved_behind_a_link() {
    let repo = Repo::with(&[("CLAUDE.md", "Mine.\n")]);
    repo.install(&[Claude]);
    fs::rename(repo.path("CLAUDE.md"), repo.path("AGENTS.md")).unwrap();
    repo.link("CLAUDE.md", "AGENTS.md");
    repo.install(&[Codex]);
    repo.uninstall();
    assert_eq!(repo.read("AGENTS.md"), "Mine.\n");
}

#[test]
fn a_record_cannot_claim_what_is_not_the_kits() {
    let claim = |repo: &Repo, name: &str| {
        let entry = json!({"part": "whole", "sha256": crate::text::sha256(b"Mine.\n"), "created": true});
        repo.write(
            record::FILE,
            json!({"format": 1, "agents": ["claude"], "files": {name: entry}, "folders": []}).to_string(),
        );
    };
    let repo = Repo::with(&[("../espalier-x/SKILL.md", "Mine.\n"), ("README.md", "Mine.\n"), (".git/HEAD", "Mine.\n")]);
    let absolute = repo.folder.path().join("espalier-x/SKILL.md").display().to_string();
    for name in ["../espalier-x/SKILL.md", &absolute, ".git/HEAD", "README.md"] {
        claim(&repo, name);
        repo.refuses(crate::uninstall, name);
        repo.refuses(crate::install, name);
    }
    repo.link("espalier-x", "../espalier-x");
    claim(&repo, "espalier-x/SKILL.md");
    assert_eq!(kept(&repo.uninstall()), ["espalier-x/SKILL.md"]);
    assert_eq!(repo.read("../espalier-x/SKILL.md"), "Mine.\n");
}

#[test]
fn a_record_of_another_format_is_left_alone() {
    Repo::with(&[(record::FILE, r#"{"format": 2, "files": 7}"#)]).refuses(crate::uninstall, "has format 2");
    Repo::with(&[(record::FILE, "<<<<<<< HEAD\n")]).refuses(crate::install, "is not an install record");
}

#[test]
fn either_command_finishes_after_a_kill_at_any_step() {
    let [untouched, installed] = [Repo::with(&MINE), Repo::with(&MINE)];
    installed.install(&Agent::ALL);
    let first_install = (None, &Agent::ALL[..]);
    let (upgrade, uninstall) = ((Some(&OLDER), &Agent::ALL[..]), (Some(&Contents::CURRENT), &[][..]));
    for (earlier, agents) in [first_install, upgrade, uninstall] {
        let killed_in = |step: usize| {
            let repo = Repo::with(&MINE);
            earlier.iter().flat_map(|earlier| repo.steps(earlier, &Agent::ALL)).for_each(|step| step.take().unwrap());
            let steps = repo.steps(&Contents::CURRENT, agents);
            steps[..step].iter().for_each(|step| step.take().unwrap());
            if let Step::Write(path, content) = steps.get(step)? {
                repo.write(draft_of(path).to_str().unwrap(), &content[..content.len() / 2]);
            }
            Some(repo)
        };
        for (step, (one, other)) in (0..).map_while(|step| killed_in(step).zip(killed_in(step))).enumerate() {
            one.uninstall();
            assert_eq!(one.snapshot(), untouched.snapshot(), "step {step}");
            assert_eq!(kept(&other.install(&Agent::ALL)), [""; 0]);
            assert_eq!(other.snapshot(), installed.snapshot(), "step {step}");
        }
    }
}

#[test]
fn a_record_cannot_have_an_empty_source_file_removed() {
    let repo = Repo::with(&[("__init__.py", "")]);
    repo.install(&[Gemini]);
    repo.edit(record::FILE, "GEMINI.md", "__init__.py");
    repo.uninstall();
    assert!(repo.path("__init__.py").exists());
}
