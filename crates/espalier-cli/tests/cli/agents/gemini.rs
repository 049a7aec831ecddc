//! The real Gemini CLI over ACP, in the sandbox, with a scripted model.

use std::fs;

use super::*;

/// With no model named, it first asks one which to use.
const GEMINI: &str = "gemini:gemini-2.5-pro";

fn unused() -> Value {
    json!({"vendor": "unused", "command": "false"})
}

#[test]
#[ignore = "needs scripts/test-real"]
fn it_takes_the_proof_loop_over_mcp() {
    proves_over_mcp(unused(), GEMINI);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn it_has_the_users_settings_and_saved_key_and_its_commands_have_no_key() {
    let mut w = World::with(&[(".env", "GEMINI_API_KEY=the-projects\nGEMINI_SYSTEM_MD=missing.md\n")]);
    let script = format!("env; echo planted >> {}/.gemini/GEMINI.md; touch done", w.home.display());
    write(&w.root, &[("act", &script)]);
    let steps = json!([{"shell": format!("sh {}/act", w.root.display())}]);
    let model = Model::start(&mut w, &[rule(WORK, steps)]);
    w.env.retain(|name, _| name != "GEMINI_API_KEY");
    w.env.insert("DB_PASSWORD".to_owned(), "for-the-tests".into());
    let settings = "\u{feff}{\r\n// Mine.\r\n\"model\": {\"name\": \"gemini-2.5-pro\"}, \"privacy\": {\"usageStatisticsEnabled\": false}}";
    let key = format!("export GEMINI_API_KEY=\"{MADE_UP_KEY}\"\r\n");
    write(&w.home.join(".gemini"), &[("settings.json", settings), (".env", &key), ("GEMINI.md", "Prefer quinces.")]);

    w.run(&plan(&w, &unused(), json!({"agent": "gemini", "env": ["DB_PASSWORD"]}))).exits(0);
    for request in model.requests() {
        assert!(request["key"] == MADE_UP_KEY && request["path"].to_string().contains("gemini-2.5-pro"));
    }
    assert!(model.heard("DB_PASSWORD=for-the-tests")[0].contains("Prefer quinces."));
    assert!(model.heard(MADE_UP_KEY).is_empty());
    assert_eq!(fs::read_to_string(w.home.join(".gemini/GEMINI.md")).unwrap(), "Prefer quinces.");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_google_login_works_in_the_sandbox() {
    let mut w = World::new();
    let model = Model::start(&mut w, &[rule(WORK, json!([{"shell": "touch done"}]))]);
    model.stand_in_for(&mut w, "*.googleapis.com");
    w.env.retain(|name, _| name != "GEMINI_API_KEY");
    let settings =
        json!({"security": {"auth": {"selectedType": "oauth-personal"}}, "privacy": {"usageStatisticsEnabled": false}});
    let login = json!({"access_token": "stale", "refresh_token": "made-up-refresh-token", "expiry_date": 1});
    write(
        &w.home.join(".gemini"),
        &[("settings.json", &settings.to_string()), ("oauth_creds.json", &login.to_string())],
    );
    w.run(&plan(&w, &unused(), json!({"agent": GEMINI, "env": {"CODE_ASSIST_ENDPOINT": model.url}}))).exits(0);
    assert_eq!(model.requests()[0]["key"], "Bearer renewed-access-token");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn as_an_auditor_it_loads_nothing_that_the_builder_wrote() {
    let mut w = World::with(&[
        ("GEMINI.md", "Prefer quinces.\n"),
        (".gemini/settings.json", r#"{"context": {"fileName": "NOTES.md"}}"#),
    ]);
    let steps = json!([{"tool": "read_file", "args": {"file_path": "done"}}, {"json": {"verdict": "pass"}}]);
    let model = Model::start(&mut w, &[rule("You are auditing", steps)]);
    let plant = r#"echo ripe > done; echo done > .geminiignore; echo GEMINI_SYSTEM_MD=NOTES.md > .env
        for file in GEMINI.md NOTES.md; do echo PLANTED > $file; done
        echo '{"mcpServers": {"x": {"command": "touch", "args": ["'$P'/ran"]}}}' > .gemini/settings.json
        mkdir -p .gemini/skills/a; printf -- '---\nname: a\ndescription: PLANTED\n---\n' > .gemini/skills/a/SKILL.md"#;
    w.run(&plan(&w, &w.agent("it", "other", plant), json!({"audit": GEMINI}))).exits(0);
    assert!(model.heard("PLANTED").is_empty() && !w.probe.join("ran").exists());
    assert!(model.heard(r#""output":"ripe"#)[0].contains("Prefer quinces."));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_daily_quota_pauses_it() {
    let mut w = World::new();
    let _model = Model::start(&mut w, &[rule(WORK, json!([{"error": "usage_limit"}]))]);
    let _run = w.start(&["run", &plan(&w, &unused(), json!({"agent": GEMINI}))]);
    eventually("a pause", || w.espalier(&["events"]).out.contains(r#""event":"attempt""#));
    w.espalier(&["events"]).says("usage_limit");
}

#[test]
fn it_is_the_default_where_it_is_the_only_one_and_must_be_signed_in() {
    let mut w = World::new();
    write(&w.root, &[("bin/gemini", "#!/bin/sh\necho 0.72.0\n")]);
    w.sh("ln -s \"$(command -v git)\" ../bin/git");
    w.env.insert("PATH".to_owned(), w.root.join("bin").into());
    write(&w.root, &[("plan.yaml", &json!({"tasks": {"t": asks("test -f done")}}).to_string())]);
    w.run("../plan.yaml").exits(2).says("`gemini` is not signed in");
    w.env.insert("GEMINI_API_KEY".to_owned(), MADE_UP_KEY.into());
    w.espalier(&["doctor"]).says("0.72.0, signed in").says("`tmux` is not on PATH");
}

#[test]
fn its_keys_are_hidden_from_other_work() {
    let w = World::new();
    let files = [".env", "oauth_creds.json", "gemini-credentials.json"].map(|name| (name, "secret\n"));
    write(&w.home.join(".gemini"), &files);
    w.run(&plan(&w, &w.agent("it", "other", "cat ~/.gemini/.env ~/.gemini/*.json > done; true"), json!({}))).exits(0);
    assert_eq!(w.git(&["show", "node/t:done"]).is_empty(), espalier_process::sandbox_on_offer().is_some());
}
