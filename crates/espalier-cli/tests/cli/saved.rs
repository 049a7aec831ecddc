//! Each kind of file that people write gives one result however it was saved, or a message that names the cause.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// `text` as other editors and systems save it.
fn saved(text: &str) -> [String; 3] {
    [format!("\u{feff}{}", text.replace('\n', "\r\n")), format!("\n\n{text}\n\n"), text.trim_end().to_owned()]
}

/// Checks that `read` gives the same for each way of saving `clean`, and for the other `spellings`. Returns that.
#[track_caller]
fn alike(w: &World, name: &str, clean: &str, spellings: &[&str], read: impl Fn() -> Value) -> Value {
    write(&w.repo, &[(name, clean)]);
    let expected = read();
    for text in saved(clean).iter().map(String::as_str).chain(spellings.iter().copied()) {
        write(&w.repo, &[(name, text)]);
        assert_eq!(read(), expected, "{text:?}");
    }
    expected
}

fn checked(w: &World, file: &str) -> Value {
    w.espalier(&["check", file, "--json"]).exits(0).json()["tasks"].take()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

const PLAN: &str = "tasks:
  '007':
    run: |
      echo 表 > a
      echo 🌳 >> a
    oracle: test -f a
  '1.10': {needs: ['007'], run: touch b, oracle: test -f b}
  выгрузка: {needs: ['1.10'], run: touch c, oracle: test -f b}
";

const FRONT: &str = "---
source: {command: cat items.json}
agents: {echo: {vendor: acme, command: grep Задача > out}}
agent: echo
oracle: test -f out
---
";

#[test]
fn plans() {
    let w = World::new();
    let merged = PLAN
        .replace("'1.10': {", "'1.10': &second {")
        .replace("run: touch c, oracle: test -f b", "<<: *second, run: touch c");
    let tasks = alike(&w, "plan.yaml", PLAN, &[&PLAN.replace('\'', ""), &merged], || checked(&w, "plan.yaml"));
    assert_eq!(each(&tasks, "id"), json!(["007", "1.10", "выгрузка"]));

    write(&w.repo, &[("plan.yaml", &saved(PLAN)[0])]);
    w.espalier(&["run", "plan.yaml", "007"]).exits(0);
    assert_eq!(w.git(&["show", "node/007:a"]), "表\n🌳");
}

#[test]
fn settings() {
    let w = World::with(&[("plan.yaml", PLAN)]);
    let without = checked(&w, "plan.yaml");
    let clean = "defaults:\n  setup: echo é\n  smoke: echo é\n  env: {LEVEL: '1.10', MODE: 'no'}\n";
    let merged = "defaults:\n  <<: {env: {MODE: no, LEVEL: 1.10}}\n  smoke: &say echo é\n  setup: *say\n";
    assert_ne!(alike(&w, "espalier.yaml", clean, &[merged], || checked(&w, "plan.yaml")), without);
}

#[test]
fn plans_for_pleach() {
    let w = World::new();
    let clean = r#"{"goal": "表", "source": "", "nodes": [
        {"id": "1", "work": {"command": "touch é"}},
        {"id": "2", "needs": ["1"], "work": {"command": "true"}}]}
"#;
    let escaped = clean.replace("\"1\"", "1").replace('é', r"\u00e9").replace("    ", "\t");
    let tasks = alike(&w, "plan.json", clean, &[&escaped], || checked(&w, "plan.json"));
    assert_eq!(each(&tasks, "id"), json!(["1", "2"]));
}

#[test]
fn workflows_and_what_their_sources_print() {
    let workflow = format!("{FRONT}Задача {{{{ item.id }}}}: {{{{ item.title }}}}\n");
    let merged = workflow.replace("agent: echo", "<<: {agent: &name echo}\nlocks: *name");
    let items = "{\"items\": [\n{\"id\": \"7\", \"version\": \"1.10\", \"title\": \"表\"}\n]}\n";
    let numbers = items.replace("\"7\"", "7").replace("\"1.10\"", "1.10");
    let workflows = [workflow.clone(), merged].into_iter().chain(saved(&workflow));
    for (workflow, items) in workflows.zip([items.to_owned(), numbers].into_iter().chain(saved(items))) {
        let w = World::with(&[("flow.md", &workflow), ("items.json", &items)]);
        w.espalier(&["watch", "flow.md", "--once", "--json"]).exits(0).task("7", json!({"version": "1.10"}));
        assert_eq!(w.git(&["show", "node/7:out"]), "Задача 7: 表");
    }
}

#[test]
fn variants() {
    let w = World::new();
    let plan = w.plan("touch done", json!({"a": asks("test -f done")}));
    write(&w.repo, &[("plain.yaml", "")]);
    let clean = "attempts: 1\nbefore: |-\n  Сначала\n  думай.\nafter: |-\n  Сначала\n  думай.\n";
    let merged = "<<: {attempts: '1'}\nbefore: &think \"Сначала\\nдумай.\"\nafter: *think\n";
    alike(&w, "careful.yaml", clean, &[merged], || {
        let args = ["eval", &plan, "--variant", "plain.yaml", "careful.yaml", "--trials", "1", "--json"];
        w.espalier(&args).exits(0).json()["trials"].take()
    });
    assert_eq!(w.starts(), 2, "each spelling is the same variant, so no trial ran again");
}

#[test]
fn skills_and_rules() {
    let w = World::with(&[("skill/steps/один.md", "\u{feff}Один.\r\n")]);
    let text_of = |name: &str| Value::from(fs::read_to_string(w.repo.join(name)).unwrap());
    let manifest = "{\"name\": \"404\",\n\"description\": \"表\",\n\"steps\": [\"steps/один.md\"]}\n";
    let skill = alike(&w, "skill/skill.json", manifest, &[&manifest.replace('表', r"\u8868")], || {
        w.espalier(&["skill", "build", "skill"]).exits(0);
        text_of("skill/SKILL.md")
    });
    assert!(skill.as_str().unwrap().ends_with("-->\nОдин.\n"), "{skill}");

    let merged = "---\nshared: &shared {when: меняя схему}\n<<: *shared\n---\n";
    let spellings = [merged, "---\nwhen: >\n  меняя\n  схему\n---\n", "---\nwhen: 'меняя схему' # SQL\n---\n"];
    let index =
        alike(&w, ".espalier/rules/db.md", "---\nwhen: меняя схему\n---\nText.\n", &spellings, || {
            w.espalier(&["install", "--agent", "codex"]).exits(0);
            text_of("AGENTS.md")
        });
    assert!(index.as_str().unwrap().contains("db.md` | меняя схему |"), "{index}");
}

const REPORT: &str = "<?xml version=\"1.0\"?>\n<testsuite>\n<testcase classname=\"表\" name=\"é\"/>\n</testsuite>\n";

/// Runs a task whose smoke writes `REPORT` on the base, and `report` on the result.
fn smoke_writing(report: &[u8]) -> Output {
    let w = World::with(&[("before.xml", REPORT)]);
    fs::write(w.repo.join("after.xml"), report).unwrap();
    w.commit(&[]);
    let smoke = "if test -f a; then cp after.xml report.xml; else cp before.xml report.xml; fi";
    w.run(&w.plan("", json!({"a": with(makes("a"), json!({"smoke": smoke, "junit": "report.xml", "attempts": 1}))})))
}

#[test]
fn junit_reports() {
    for report in [&saved(REPORT)[0], &REPORT.replace('é', "&#233;").replace('"', "'")] {
        smoke_writing(report.as_bytes()).exits(0);
    }
    smoke_writing(REPORT.replace('é', "e").replace("/>", "><failure/></testcase>").as_bytes()).exits(1).says("表::");
    smoke_writing(&utf16(REPORT)).exits(1).says("report.xml cannot be read: it is not UTF-8");
}

#[test]
fn a_file_in_another_encoding_is_named() {
    let w = World::with(&[("plan.yaml", PLAN), ("flow.md", &format!("{FRONT}Work.\n")), (".espalier/rules/.keep", "")]);
    let readers: [(&str, &[&str]); 6] = [
        ("other.yaml", &["check", "other.yaml"]),
        ("other.yaml", &["eval", "plan.yaml", "--variant", "other.yaml"]),
        ("espalier.yaml", &["check", "plan.yaml"]),
        ("items.json", &["watch", "flow.md", "--once"]),
        ("skill.json", &["skill", "build", "."]),
        (".espalier/rules/db.md", &["install"]),
    ];
    for (name, args) in readers {
        for bytes in [utf16("---\nwhen: café\n---\n"), b"---\nwhen: caf\xe9\n---\n".to_vec()] {
            fs::write(w.repo.join(name), bytes).unwrap();
            assert_ne!(w.espalier(args).says("not UTF-8").code, Some(0));
        }
        fs::remove_file(w.repo.join(name)).unwrap();
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let w = World::new();
    let chain =
        |link: fn(usize) -> String| (1..400).map(|n| format!("k{n}: &k{n} {}\n", link(n - 1))).collect::<String>();
    let tower = chain(|n| format!("{}*k{n}{}", "[".repeat(25), "]".repeat(25)));
    let bomb = chain(|n| format!("[*k{n}, *k{n}, *k{n}, *k{n}]"));
    for (workflow, why) in [
        (format!("---\nk0: &k0 x\n{tower}---\n"), "nested more than 32 deep"),
        (format!("---\nk0: &k0 x\n{bomb}---\n"), "exceeds 5000000 values"),
        (format!("{FRONT}{}", "{% if item.id %}".repeat(400)), "more than 300 tags"),
        (format!("{FRONT}{{{{ {}0{} }}}}", "item[".repeat(20_000), "]".repeat(20_000)), "more than 100 indexes"),
        (format!("{FRONT}{{% if item.id {}%}}{{% endif %}}", "and item.id ".repeat(50_000)), "and conditions"),
        (FRONT.replace('\n', "\r"), "CR alone"),
    ] {
        write(&w.repo, &[("flow.md", &workflow)]);
        w.espalier(&["check", "flow.md"]).exits(2).says(why);
    }

    let deep = format!(r#"{{"items": [{{"id": 1, "version": 1, "title": {}{}}}]}}"#, "[".repeat(124), "]".repeat(124));
    write(&w.repo, &[("flow.md", &format!("{FRONT}Work.\n")), ("items.json", &deep)]);
    w.espalier(&["watch", "flow.md", "--once"]).says("`title` is nested more than 32 deep");

    for (name, size, args, why) in [
        ("plan.yaml", 65 << 20, &["check", "plan.yaml"][..], "larger than 64 MB"),
        ("skill.json", 17 << 20, &["skill", "build", "."], "larger than 16 MiB"),
    ] {
        fs::File::create(w.repo.join(name)).unwrap().set_len(size).unwrap();
        w.espalier(args).exits(2).says(why);
    }
}
