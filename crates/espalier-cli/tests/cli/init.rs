//! What `init` writes really works, in each kind of project that it knows.

use serde_json::json;

use crate::support::*;

#[test]
fn an_unknown_project_gets_valid_files_and_nothing_is_overwritten() {
    let mut w = World::new();
    write(&w.root, &[("bin/claude", "#!/bin/sh\n"), ("bin/codex", "#!/bin/sh\n")]);
    w.env.insert("PATH".into(), format!("{}/bin:{}", w.root.display(), std::env::var("PATH").unwrap()).into());
    w.espalier(&["init"]).exits(0).says("Set `smoke`");
    w.espalier(&["check", "plan.yaml", "--baseline", "--json"]).exits(0).task("notes", json!({"auditor": "codex"}));
    write(&w.repo, &[("plan.yaml", "mine")]);
    assert_eq!(w.espalier(&["init", "--json"]).exits(0).json()["kept"], json!(["espalier.yaml", "plan.yaml"]));
    assert_eq!(std::fs::read_to_string(w.repo.join("plan.yaml")).unwrap(), "mine");
}

/// Runs the starter plan, with `work` as its agent, through to a landing.
fn starter_lands(kind: &str, files: &[(&str, &str)], prepare: &str, work: &str) {
    let mut w = World::with(files);
    let is_for_tools = |name: &str| name.ends_with("CA_CERTS") || name.contains("CERT") || name.ends_with("CA_BUNDLE");
    w.env.extend(std::env::vars().filter(|(name, _)| is_for_tools(name)).map(|(name, value)| (name, value.into())));
    let rustup = std::env::var("RUSTUP_HOME").unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
    w.env.insert("RUSTUP_HOME".into(), rustup.into());
    Output::of(w.command("sh").args(["-c", prepare])).exits(0);
    assert_eq!(w.espalier(&["init", "--json"]).exits(0).json()["project"], kind);
    let plan = std::fs::read_to_string(w.repo.join("plan.yaml")).unwrap();
    let agent = json!({"vendor": "acme", "command": work});
    w.commit(&[(
        "plan.yaml",
        &format!("{plan}    agent: fake\n    audit: false\n    attempts: 1\nagents: {{fake: {agent}}}\n"),
    )]);
    w.espalier(&["run", "plan.yaml", "--land"]).exits(0);
    assert!(!w.espalier(&["show", "first-fix"]).out.contains("No junit"), "{kind}");
    assert_eq!(w.git(&["diff", "--name-only", "HEAD^"]).lines().count(), 2, "{}", w.git(&["show", "--stat"]));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_cargo_project() {
    let manifest = "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
    let files = [("Cargo.toml", manifest), ("src/lib.rs", "pub const TWO: u8 = 3;\n")];
    let work =
        "sed -i s/3/2/ src/lib.rs; mkdir tests; echo '#[test] fn two() { assert_eq!(calc::TWO, 2) }' > tests/two.rs";
    starter_lands("cargo", &files, "cargo generate-lockfile --offline", work);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_go_project() {
    let files = [("go.mod", "module calc\n\ngo 1.21\n"), ("calc.go", "package calc\n\nconst Two = 3\n")];
    let test = r#"printf 'package calc\nimport "testing"\nfunc TestTwo(t *testing.T) { if Two != 2 { t.Fail() } }\n' > two_test.go"#;
    starter_lands("Go", &files, "true", &format!("sed -i s/3/2/ calc.go; {test}"));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_python_project() {
    let files =
        [("pyproject.toml", "[project]\nname = \"calc\"\nversion = \"1\"\n"), ("src/calc/__init__.py", "TWO = 3\n")];
    let test = r"printf 'import calc\ndef test_two(): assert calc.TWO == 2\n' > tests/test_two.py";
    starter_lands("Python", &files, "true", &format!("sed -i s/3/2/ src/calc/__init__.py; mkdir tests; {test}"));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn javascript_projects() {
    for (manager, script, runner, prepare) in [
        ("npm", "node --test", "node:test", "true"),
        ("pnpm", "vitest", "vitest", "pnpm add --save-dev --lockfile-only vitest@2.1.8"),
        ("bun", "bun test", "bun:test", "bun add --dev --lockfile-only is-number@7.0.0"),
    ] {
        let manifest = json!({"name": "calc", "type": "module", "scripts": {"test": script}}).to_string();
        let test = format!(
            "import {{test}} from '{runner}'; import {{two}} from './calc.js'; test('two', () => {{ if (two != 2) throw 1 }})"
        );
        let work = format!("sed -i s/3/2/ calc.js; echo \"{test}\" > two.test.js");
        starter_lands(manager, &[("package.json", &manifest), ("calc.js", "export const two = 3\n")], prepare, &work);
    }
}
