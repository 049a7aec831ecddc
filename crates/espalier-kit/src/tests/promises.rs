//! What holds for every kind of file.

use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn installing_twice_writes_nothing() {
    let repo = Repo::with(&[("CLAUDE.md", "Mine.\n"), ("main.rs", "")]);
    repo.install(&Agent::ALL);
    assert!(repo.steps(&Contents::CURRENT, &Agent::ALL).is_empty());
    assert!(repo.install(&[]).changes.is_empty());
}

#[test]
fn a_dry_run_shows_the_diff_of_the_real_one() {
    let repo = Repo::with(&[("CLAUDE.md", "Mine.\n")]);
    let before = repo.snapshot();
    let diffs = |report: Report| report.changes.into_iter().map(|change| change.diff).collect::<String>();
    let promised = diffs(crate::install(&repo.scope, &[Claude], true).unwrap());
    assert_eq!(repo.snapshot(), before);
    assert!(promised.contains(&format!(" Mine.\n+\n+{BEGIN}\n")), "{promised}");
    assert_eq!(diffs(repo.install(&[Claude])), promised);
}

#[test]
fn one_faulty_file_stops_everything() {
    let deep = "[".repeat(100_000);
    let faults = [
        (".gemini/settings.json", "{\"a\": 1\n \"b\": 2}", "line 1"),
        (".gemini/settings.json", "[]", "is not a JSON object"),
        (".gemini/settings.json", &deep, "is not JSON"),
        (".gemini/settings.json", r#"{"hooks": null}"#, "sets `hooks` to"),
        (".codex/hooks.json", r#"{"hooks": {"Stop": {}}}"#, "sets `hooks.Stop` to"),
        (".codex/hooks.json/file", "", "is not a file"),
        (".agents", "", "cannot be read"),
        ("GEMINI.md", &format!("Mine.\n{BEGIN}\n"), "on line 2, and no"),
        ("GEMINI.md", &format!("{END}\n{BEGIN}\n"), "stray `<!-- espalier:end -->` on line 1"),
        ("GEMINI.md", &format!("{BEGIN}\n{END}\n{BEGIN}\n{END}\n"), "stray `<!-- espalier:begin -->` on line 3"),
        ("GEMINI.md", "```sh\nmake\n", "code fence that is never closed"),
        ("GEMINI.md", "M\0i\0n\0e\0", "is not UTF-8"),
        (".espalier/rules/mine.md", "No front matter.\n", "mine.md does not say when"),
    ];
    for (file, text, words) in faults {
        Repo::with(&[(file, text)]).refuses(crate::install, words);
    }
    let repo = Repo::with(&[]);
    repo.link("GEMINI.md", "GEMINI.md");
    repo.refuses(crate::install, "loop");

    let repo = Repo::with(&[]);
    repo.install(&Agent::ALL);
    repo.edit("GEMINI.md", END, "");
    repo.refuses(crate::uninstall, "GEMINI.md has");
}

#[test]
fn modes_owners_and_links_survive_an_install() {
    let repo = Repo::with(&[("AGENTS.md", "Mine.\n"), ("config/claude.json", "{}")]);
    repo.link("CLAUDE.md", "AGENTS.md");
    repo.link(SETTINGS, "../config/claude.json");
    repo.link(".claude/skills", "../.agents/skills");
    fs::set_permissions(repo.path("config/claude.json"), fs::Permissions::from_mode(0o640)).unwrap();
    _ = std::os::unix::fs::chown(repo.path("AGENTS.md"), Some(1234), None);
    let owner = repo.path("AGENTS.md").metadata().unwrap().uid();

    assert_eq!(kept(&repo.install(&[Claude, Codex])), [""; 0]);
    assert!(["CLAUDE.md", SETTINGS, ".claude/skills"].iter().all(|name| repo.path(name).is_symlink()));
    assert_eq!(repo.path(SETTINGS).metadata().unwrap().mode() & 0o777, 0o640);
    assert_eq!(repo.path("AGENTS.md").metadata().unwrap().uid(), owner);
    assert_eq!(repo.read("AGENTS.md").matches(BEGIN).count(), 1);
    assert!(repo.read(SETTINGS).contains("espalier proof hook") && repo.read(SKILL).contains("proof start"));
}

#[test]
fn no_link_is_followed_out_of_the_checkout() {
    let repo = Repo::with(&[("../outside/notes.md", "Private.\n"), (".git/config", "[core]\n")]);
    repo.link("CLAUDE.md", "../outside/notes.md");
    repo.link(".claude", "../outside");
    repo.link("GEMINI.md", ".git/config");
    repo.link(".espalier/rules/private.md", "../../../outside/notes.md");
    let report = repo.install(&Agent::ALL);
    for name in ["CLAUDE.md", SETTINGS, SKILL, "GEMINI.md", ".espalier/rules/private.md"] {
        assert!(kept(&report).contains(&name), "{name} is not in {report:?}");
    }
    assert_eq!(fs::read_dir(repo.path("../outside")).unwrap().count(), 1);
    assert_eq!([repo.read("CLAUDE.md"), repo.read(".git/config")], ["Private.\n", "[core]\n"]);

    let repo = Repo::with(&[]);
    repo.link(".espalier", "..");
    repo.refuses(crate::install, "leads outside");
}

#[test]
fn an_upgrade_gives_what_a_first_install_would() {
    let mine = [("CLAUDE.md", "Mine."), (SETTINGS, "{\n\t\"model\": \"opus\"\n}\n")];
    let [upgraded, fresh] = [Repo::with(&mine), Repo::with(&mine)];
    upgraded.install_older(&Agent::ALL);
    upgraded.install(&[]);
    fresh.install(&Agent::ALL);
    assert_eq!(upgraded.snapshot(), fresh.snapshot());
}

#[test]
fn upgrade_and_uninstall_keep_and_name_what_the_user_edited() {
    let repo = Repo::with(&[]);
    repo.install_older(&[Claude]);
    repo.append(SKILL, "My line.\n");
    repo.edit(SETTINGS, "60", "5");
    repo.edit("CLAUDE.md", "testing", "I say so");
    let edited = [SETTINGS, SKILL, "CLAUDE.md"];
    let texts = edited.map(|name| repo.read(name));

    assert_eq!(kept(&repo.install(&[])), edited);
    assert!(!repo.read(".espalier/rules/tests.md").contains("Older."));
    assert_eq!(kept(&repo.uninstall()), edited);
    assert_eq!(edited.map(|name| repo.read(name)), texts);
    assert!(!repo.path(".espalier").exists() && !repo.path(".claude/skills/espalier-plan").exists());
}

#[test]
fn a_file_that_was_there_first_is_never_ours() {
    let repo =
        Repo::with(&[(SKILL, Contents::CURRENT.skills[1].1), (".espalier/rules/tests.md", "---\nwhen: x\n---\n")]);
    let before = repo.snapshot();
    assert_eq!(kept(&repo.install(&[Claude])), [SKILL, ".espalier/rules/tests.md"]);
    repo.uninstall();
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn agents_come_and_go_one_at_a_time() {
    let [gradual, direct] = [Repo::with(&[]), Repo::with(&[])];
    for agent in [Claude, Gemini, Codex] {
        gradual.install(&[agent]);
    }
    direct.install(&Agent::ALL);
    assert_eq!(gradual.snapshot(), direct.snapshot());

    crate::uninstall(&gradual.scope, &[Codex], false).unwrap();
    direct.uninstall();
    direct.install(&[Claude, Gemini]);
    assert_eq!(gradual.snapshot(), direct.snapshot());
}

#[test]
fn installers_that_start_together_take_turns() {
    let [crowded, calm] = [Repo::with(&[]), Repo::with(&[])];
    std::thread::scope(|threads| {
        let crowded = &crowded;
        Agent::ALL.into_iter().for_each(|agent| _ = threads.spawn(move || crowded.install(&[agent])));
    });
    calm.install(&Agent::ALL);
    assert_eq!(crowded.snapshot(), calm.snapshot());
}

#[test]
fn a_folder_that_cannot_be_written_stops_everything() {
    let repo = Repo::with(&[]);
    fs::create_dir(repo.path(".gemini")).unwrap();
    fs::set_permissions(repo.path(".gemini"), fs::Permissions::from_mode(0o555)).unwrap();
    if rustix::process::geteuid().is_root() {
        repo.install(&Agent::ALL);
        assert!(repo.path(".gemini/settings.json").exists());
    } else {
        repo.refuses(crate::install, "cannot change");
    }
}
