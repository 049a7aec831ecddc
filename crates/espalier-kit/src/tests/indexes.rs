//! The rule index, and the files that hold it.

use super::*;

#[test]
fn starter_rules_follow_the_languages_in_use() {
    let borrowed = [(".gitignore", "/build\n"), ("build/a.go", ""), ("node_modules/a/a.js", "")];
    let repo = Repo::with(&[&borrowed[..], &[("src/deep/main.rs", ""), ("tool.py", "")]].concat());
    let listed = || -> Vec<String> {
        repo.install(&[Claude]);
        let index = repo.read("CLAUDE.md");
        let names: Vec<_> =
            index.split("`.espalier/rules/").skip(1).map(|it| it[..it.find('`').unwrap()].into()).collect();
        assert_eq!(fs::read_dir(repo.path(".espalier/rules")).unwrap().count(), names.len());
        names
    };
    assert_eq!(listed(), ["python.md", "rust.md", "tests.md"]);
    fs::remove_file(repo.path("tool.py")).unwrap();
    assert_eq!(listed(), ["rust.md", "tests.md"]);
    fs::remove_file(repo.path(".espalier/rules/tests.md")).unwrap();
    assert_eq!([listed(), listed()], [["rust.md"]; 2], "a deleted starter stays away");
}

#[test]
fn every_starter_together_costs_under_1500_characters() {
    let repo = Repo::with(&["a.go", "a.ts", "a.py", "a.rs", "a.sh"].map(|name| (name, "")));
    let cost = repo.install(&[Claude]).context.unwrap();
    let index = repo.read("CLAUDE.md");
    assert!(Contents::CURRENT.starters.iter().all(|starter| index.contains(starter.file)));
    let skills = ["espalier-plan", "espalier-proof"].map(|name| skills::build_own(name).context);
    assert_eq!(cost, index.chars().count() + skills.iter().sum::<usize>());
    assert!(cost < 1500, "{cost}");
}

#[test]
fn the_users_rules_join_the_index_however_they_are_saved() {
    let whens = [
        ("\u{feff}---\r\nwhen: changing SQL\r\n---\r\n", "changing SQL"),
        ("\n---\ntitle: x\nwhen: \"it is \\\"late\\\"\"\n---\n", "it is \"late\""),
        ("---\nwhen: 'it''s late'\n---\n", "it's late"),
        ("---\ntitle: &topic миграции\n\"when\": *topic # the same\n---\n", "миграции"),
        ("---\nshared: &shared {when: 404}\n<<: *shared\n---\n", "404"),
        ("---\nwhen: >\n  one\n  two\nother: x\n---\n", "one two"),
        ("---\nwhen: *.sql: a|b @README.md <!--\n---\n", r"*.sql: a\|b \@README.md \<!--"),
    ];
    let repo = Repo::with(&[(".espalier/rules/notes.txt", "No rule.")]);
    for (front, shown) in whens {
        repo.write(".espalier/rules/mine.md", format!("{front}The body."));
        repo.install(&[Gemini]);
        let index = repo.read("GEMINI.md");
        assert!(index.contains(&format!("| `.espalier/rules/mine.md` | {shown} |\n")), "{index}");
        assert!(!index.contains("The body."));
    }
    repo.uninstall();
    assert!(repo.read(".espalier/rules/mine.md").ends_with("The body."));
}

#[test]
fn text_that_the_user_adds_around_the_index_stays() {
    let cases = [
        ("Mine.\n", "Above.\n", "Below.\n", "Mine.\n\nAbove.\nBelow.\n"),
        ("Mine.", "", "Below.\n", "Mine.\nBelow.\n"),
        ("Mine.\r\n", "", "\r\nBelow.", "Mine.\r\n\r\nBelow."),
        ("", "Above.\n\n", "", "Above.\n\n"),
    ];
    for (start, above, below, end) in cases {
        let repo = Repo::with(&[("CLAUDE.md", start)]);
        repo.install_older(&[Claude]);
        repo.edit("CLAUDE.md", BEGIN, &format!("{above}{BEGIN}"));
        repo.append("CLAUDE.md", below);
        repo.install(&[]);
        assert!(repo.read("CLAUDE.md").ends_with(below) && !repo.read("CLAUDE.md").contains("retired"));
        repo.uninstall();
        assert_eq!(repo.read("CLAUDE.md"), end);
    }
}

#[test]
fn markers_choose_the_place_unless_they_are_quoted() {
    let quoted = format!("````md\n```\n{BEGIN}\n```\n````\n\n    {END}\n\nSee `{BEGIN}`.\n");
    let repo = Repo::with(&[("CLAUDE.md", &format!("{quoted}{BEGIN}\n{END}\nLast.\n"))]);
    repo.install(&[Claude]);
    let text = repo.read("CLAUDE.md");
    assert!(text.starts_with(&format!("{quoted}{BEGIN}\nBefore")) && text.ends_with(&format!("|\n\n{END}\nLast.\n")));
}

#[test]
fn a_formatted_index_is_still_ours() {
    let repo = Repo::with(&[]);
    repo.install(&[Claude]);
    repo.edit("CLAUDE.md", "|---|---|", "| ------- | :------ |");
    repo.edit("CLAUDE.md", "-->\n", "-->\n\n");
    assert!(repo.install(&[]).changes.is_empty());
    repo.uninstall();
    assert!(!repo.path("CLAUDE.md").exists());
}

#[test]
fn a_new_claude_md_never_hides_an_agents_md() {
    let repo = Repo::with(&[("AGENTS.md", "Mine.\n")]);
    repo.install(&[Claude]);
    assert!(repo.read("CLAUDE.md").starts_with(&format!("@AGENTS.md\n\n{BEGIN}")));
    repo.install(&[Codex]);
    assert_eq!(repo.read("CLAUDE.md"), "@AGENTS.md\n", "the index is read once");
    repo.append("CLAUDE.md", "More.\n");
    repo.uninstall();
    assert_eq!(repo.read("CLAUDE.md"), "@AGENTS.md\nMore.\n");

    let repo = Repo::with(&[]);
    repo.install(&[Claude]);
    repo.write("AGENTS.md", "Later.\n");
    repo.install(&[]);
    assert!(repo.read("CLAUDE.md").starts_with("@AGENTS.md\n"));

    for elsewhere in ["web/AGENTS.md", "../AGENTS.md"] {
        let repo = Repo::with(&[(elsewhere, "Mine.\n")]);
        repo.install(&[Claude]);
        assert!(!repo.path("CLAUDE.md").exists() && repo.read(".claude/rules/espalier.md").contains(BEGIN));
    }
}

#[test]
fn the_index_goes_where_the_agent_reads() {
    let repo = Repo::with(&[(".claude/CLAUDE.md", "Mine.\n"), ("AGENTS.override.md", &"Long.\n".repeat(6000))]);
    let report = repo.install(&[Claude, Codex]);
    assert!(repo.read(".claude/CLAUDE.md").contains(BEGIN) && repo.read("AGENTS.override.md").contains(BEGIN));
    assert!(!repo.path("CLAUDE.md").exists() && !repo.path("AGENTS.md").exists());
    assert!(report.notes.iter().any(|note| note.contains("first 32 KiB of AGENTS.override.md")));
}
