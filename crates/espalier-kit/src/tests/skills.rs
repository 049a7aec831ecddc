//! The skill compiler, and the skills that it builds for the kit.

use serde_json::json;

use super::*;
use crate::skill::{Built, build};

pub fn build_own(name: &str) -> Built {
    build(&Path::new(env!("CARGO_MANIFEST_DIR")).join("skills").join(name), true).unwrap()
}

fn skill(changes: Value) -> Repo {
    let mut manifest = json!({"name": "review", "description": "Review a diff.", "steps": ["steps/one.md"]});
    manifest.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Repo::with(&[("skill.json", &manifest.to_string()), ("steps/one.md", "Read the diff.\n")])
}

#[test]
fn our_own_skills_are_built_from_their_sources() {
    for (name, _) in Contents::CURRENT.skills {
        let built = build_own(name);
        assert!(!built.was_stale, "run `espalier skill build crates/espalier-kit/skills/{name}`");
        assert_eq!((built.name.as_str(), built.warnings), (*name, vec![]));
    }
}

#[test]
fn steps_come_in_the_manifests_order_however_they_are_saved() {
    let repo = skill(json!({"name": "404", "description": "Use: \"now\"\n# é", "steps": ["two.md", "steps/one.md"]}));
    repo.write("two.md", "\u{feff}\r\nFirst.\r\nSecond.");
    assert!(build(&repo.scope.root, true).unwrap().was_stale && !repo.path("SKILL.md").exists());
    build(&repo.scope.root, false).unwrap();
    let text = repo.read("SKILL.md");
    assert!(text.starts_with("---\nname: \"404\"\ndescription: \"Use: \\\"now\\\"\\n# é\"\n---\n"), "{text}");
    assert!(text.ends_with("<!-- two.md -->\nFirst.\nSecond.\n\n<!-- steps/one.md -->\nRead the diff.\n"), "{text}");
    repo.write("SKILL.md", text.replace('\n', "\r\n"));
    assert!(!build(&repo.scope.root, true).unwrap().was_stale);
}

#[test]
fn a_faulty_manifest_fails_the_build() {
    let faults = [
        (json!({"description": "x".repeat(1025)}), "1025 characters, and the limit is 1024"),
        (json!({"description": " "}), "needs a description"),
        (json!({"name": "My Skill"}), "needs a name"),
        (json!({"name": "x".repeat(65)}), "needs a name"),
        (json!({"steps": []}), "lists 0 steps"),
        (json!({"steps": ["steps/gone.md"]}), "steps/gone.md, which does not exist"),
        (json!({"steps": ["steps/one.md", "./steps/one.md"]}), "twice"),
        (json!({"steps": ["../secret.md"]}), "not a source in the skill's folder"),
        (json!({"steps": ["SKILL.md"]}), "not a source in the skill's folder"),
        (json!({"step": []}), "unknown field `step`"),
    ];
    for (changes, words) in faults {
        let repo = skill(changes);
        let error = build(&repo.scope.root, false).unwrap_err().to_string();
        assert!(error.contains(words) && !repo.path("SKILL.md").exists(), "{error}");
    }
    build(&skill(json!({"description": "é".repeat(1024)})).scope.root, false).unwrap();
}

#[test]
fn only_a_step_that_nothing_references_is_flagged() {
    let repo = skill(json!({}));
    repo.write("steps/one.md", "For SQL, read [this](./steps/sql.md) and steps/more.md.\n");
    for name in ["steps/sql.md", "steps/more.md", "steps/deep/one.md", "steps/.#lock.md", "README.md"] {
        repo.write(name, "Text.\n");
    }
    let warnings = build(&repo.scope.root, false).unwrap().warnings;
    assert!(matches!(&warnings[..], [only] if only.contains("steps/deep/one.md")), "{warnings:?}");
}

#[test]
fn a_skill_written_by_hand_is_not_overwritten() {
    let repo = skill(json!({}));
    repo.write("SKILL.md", "Mine.\n");
    assert!(build(&repo.scope.root, false).unwrap_err().to_string().contains("written by hand"));
    assert_eq!(repo.read("SKILL.md"), "Mine.\n");
}
