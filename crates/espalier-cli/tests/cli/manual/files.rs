//! The files that the manual shows, whole or in part, and those in `examples/`.

use serde_json::Value;

use super::*;

/// Those of a YAML text's lines that start a top-level key, as that key.
fn top_keys(yaml: &str) -> Vec<&str> {
    let starts = yaml.lines().filter(|line| line.starts_with(char::is_alphabetic));
    starts.filter_map(|line| Some(line.split_once(':')?.0)).collect()
}

fn check(name: &str, text: &str) {
    let w = World::new();
    write(&w.root, &[("hidden/export/test_hidden.py", "")]);
    write(&w.repo, &[(name, text)]);
    w.espalier(&["check", name]).exits(0);
}

#[test]
fn yaml_is_a_valid_plan_or_valid_keys() {
    let settings = World::empty().espalier(&["schema", "--settings"]).json()["properties"].take();
    each_block("yaml", |yaml| {
        let keys = top_keys(yaml);
        // One key on each line shows its alternatives.
        let are_alternatives = keys.len() > 1 && keys.iter().all(|key| *key == keys[0]);
        for yaml in if are_alternatives { yaml.lines().collect() } else { vec![yaml] } {
            if keys.contains(&"tasks") {
                check("plan.yaml", yaml);
            } else if keys.iter().all(|key| settings.get(key).is_some()) {
                check("espalier.yaml", yaml);
            } else {
                // A workflow takes task keys too.
                let required = [("source", "source: {command: 'true'}\n"), ("oracle", "oracle: 'false'\n")];
                let missing = String::from_iter(required.iter().filter(|it| !keys.contains(&it.0)).map(|it| it.1));
                check("WORKFLOW.md", &format!("---\n{missing}{yaml}\n---\nWork.\n"));
            }
        }
    });
}

#[test]
fn markdown_is_a_valid_workflow_or_rule() {
    each_block("markdown", |text| match text.lines().find_map(|line| line.strip_prefix("when: ")) {
        Some(when) => {
            let w = World::with(&[(".espalier/rules/shown.md", text)]);
            w.espalier(&["install", "--agent", "codex"]).exits(0);
            assert!(fs::read_to_string(w.repo.join("AGENTS.md")).unwrap().contains(when));
        }
        None => check("WORKFLOW.md", text),
    });
}

#[test]
fn json_is_accepted_or_is_what_the_binary_prints() {
    each_block("json", |text| {
        let (w, shown) = (World::new(), serde_json::from_str::<Value>(text).unwrap());
        if let Some(id) = shown["items"][0]["id"].as_str() {
            let workflow = "---\nsource: {command: cat items.json}\noracle: 'false'\n---\nWork.\n";
            write(&w.repo, &[("items.json", text), ("WORKFLOW.md", workflow)]);
            w.espalier(&["watch", "WORKFLOW.md", "--dry-run"]).exits(0).says(id);
        } else if let Some(steps) = shown["steps"].as_array() {
            let skill = w.repo.join(shown["name"].as_str().unwrap());
            write(&skill, &[("skill.json", text)]);
            steps.iter().for_each(|step| write(&skill, &[(step.as_str().unwrap(), "A step.\n")]));
            w.espalier(&["skill", "build", skill.to_str().unwrap()]).exits(0);
        } else {
            assert!(shown.get("variants").is_some(), "no test checks this kind of JSON");
            let w = copy_of("compare-prompts");
            let eval = "eval plan.yaml --variant careful.yaml plain.yaml --task 12x13 --trials 1 --json";
            assert_has_keys(&w.espalier(&Vec::from_iter(eval.split(' '))).exits(0).json(), &shown);
        }
    });
}

/// Checks the keys of `shown`, and those of the first entry in each of its lists.
fn assert_has_keys(real: &Value, shown: &Value) {
    for (key, value) in shown.as_object().into_iter().flatten() {
        let found = real.get(key).unwrap_or_else(|| panic!("`{key}` is not in {real:#}"));
        assert_has_keys(&found[0], &value[0]);
    }
}

fn copy_of(example: &str) -> World {
    let w = World::empty();
    Output::of(w.command("cp").arg("-R").arg(root().join("examples").join(example).join(".")).arg(".")).exits(0);
    w.commit(&[]);
    w
}

#[test]
fn the_examples_and_our_own_settings_are_valid() {
    check("espalier.yaml", &fs::read_to_string(root().join("espalier.yaml")).unwrap());
    for folder in entries("examples") {
        let w = copy_of(folder.file_name().unwrap().to_str().unwrap());
        for name in w.files("HEAD") {
            if name == "WORKFLOW.md" || name == "plan.yaml" {
                w.espalier(&["check", &name]).exits(0);
            } else if name.ends_with(".yaml") {
                write(&w.repo, &[("unchanged.yaml", "")]);
                w.espalier(&["eval", "plan.yaml", "--dry-run", "--variant", "unchanged.yaml", &name]).exits(0);
            }
        }
    }
}
