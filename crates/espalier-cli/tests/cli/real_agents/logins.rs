//! Logins work in the sandbox, and their absence is found before any work.

use std::fs;
use std::os::unix::process::CommandExt;

use super::*;

/// An unsigned token whose claims are `{"exp":1000}`.
const EXPIRED: &str = "eyJhbGciOiJub25lIn0.eyJleHAiOjEwMDB9.c2ln";

/// Runs two tasks at once on an expired login, which can be renewed only once, and must be saved for the user.
fn renews(w: &World, model: &Model, agent: &str, file: &str, env: Value) {
    let task = with(asks("test -f done"), json!({"agent": agent, "env": env}));
    model.script(&[rule(WORK, finishes()), rule(RESUMED, finishes())]);
    w.run(&w.plan("", json!({"a": task, "b": task})))
        .exits(0)
        .task("a", json!({"attempts": 1}))
        .task("b", json!({"attempts": 1}));
    assert_eq!(model.requests().iter().filter(|request| request["key"] == "Bearer renewed-access-token").count(), 4);
    assert!(fs::read_to_string(w.home.join(file)).unwrap().contains("renewed-refresh-token"));

    let peek = json!({"run": format!("! cat ~/{file} && ! cat $STATE/agents/logins/*/{} && touch done", file.split_once('/').unwrap().1), "oracle": "test -f done", "env": {"STATE": w.root.join("state")}});
    w.run(&w.plan("", json!({"peek": peek}))).exits(0);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude_renews_a_subscription_login() {
    let (mut w, model) = world(finishes());
    w.env.remove("ANTHROPIC_API_KEY");
    let tokens =
        json!({"accessToken": "old", "refreshToken": "older", "expiresAt": 1000, "scopes": ["user:inference"]});
    let login = json!({"claudeAiOauth": tokens}).to_string();
    write(&w.home, &[(".claude/.credentials.json", &login), (".claude.json", "{}")]);
    model.stand_in_for(&mut w, "platform.claude.com");
    renews(&w, &model, "claude", ".claude/.credentials.json", json!({}));
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex_renews_a_subscription_login() {
    let (w, model) = world(finishes());
    let tokens = json!({"id_token": EXPIRED, "access_token": EXPIRED, "refresh_token": "old", "account_id": "a"});
    let login = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}).to_string();
    let settings = fs::read_to_string(w.home.join(".codex/config.toml")).unwrap();
    let settings = settings.replace("env_key = \"SCRIPTED_KEY\"", "requires_openai_auth = true");
    let settings = format!("chatgpt_base_url = \"{}\"\nfeatures.apps = false\n{settings}", model.url);
    write(&w.home, &[(".codex/auth.json", &login), (".codex/config.toml", &settings)]);
    let env = json!({"CODEX_REFRESH_TOKEN_URL_OVERRIDE": format!("{}/oauth/token", model.url)});
    renews(&w, &model, "codex", ".codex/auth.json", env);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_key_that_a_cli_has_saved_works() {
    let (mut w, model) = world(finishes());
    w.env.remove("ANTHROPIC_API_KEY");
    let settings =
        format!("openai_base_url = \"{}/v1\"\nanalytics.enabled = false\nfeatures.plugins = false\n", model.url);
    let (claude, codex) = (json!({"primaryApiKey": "saved-key"}), json!({"OPENAI_API_KEY": "saved-key"}));
    let files = [
        (".claude.json", &*claude.to_string()),
        (".codex/auth.json", &codex.to_string()),
        (".codex/config.toml", &settings),
    ];
    write(&w.home, &files);
    let task = |agent: &str| with(asks("test -f done"), json!({"agent": agent}));
    w.run(&w.plan("", json!({"a": task("claude"), "b": task("codex")}))).exits(0);
    assert_eq!(model.requests().iter().filter(|it| it["key"].as_str().unwrap().ends_with("saved-key")).count(), 4);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_missing_login_is_found_before_any_work() {
    for (builder, auditor, key, fix) in [
        ("codex", "claude", "ANTHROPIC_API_KEY", "claude auth login"),
        ("claude", "codex", "SCRIPTED_KEY", "set SCRIPTED_KEY"),
    ] {
        let (mut w, model) = world(finishes());
        assert_eq!(w.espalier(&["doctor"]).exits(0).out.matches("signed in").count(), 3);
        w.env.remove(key);
        w.espalier(&["doctor"]).says(fix);
        w.run(&plan(&w, json!({"agent": builder, "audit": auditor}))).exits(2).says(fix);
        fs::remove_dir_all(w.home.join(".codex")).unwrap();
        w.run(&plan(&w, json!({"agent": "codex"}))).exits(2).says("codex login");
        assert!(model.requests().is_empty());
    }
}

/// Root's tools may lie where nobody else can reach them, so the other user gets links of their own.
#[test]
#[ignore = "needs scripts/test-real"]
fn a_user_who_is_not_root_can_run_both() {
    const NOBODY: u32 = 65534;
    let (mut w, _model) = world(finishes());
    let task = |agent: &str| with(asks("test -f done"), json!({"agent": agent}));
    let plan = w.plan("", json!({"a": task("claude"), "b": task("codex")}));
    if !rustix::process::getuid().is_root() {
        w.run(&plan).exits(0);
        return;
    }
    let tools = std::env::var("ESPALIER_TEST_TOOLS").unwrap();
    let hand_over = format!(
        "chown -R {NOBODY} . && cp {ESPALIER} espalier && {{ cp -al {tools}/agents tools || cp -a {tools}/agents tools; }}"
    );
    Output::of(w.command("sh").args(["-c", &hand_over]).current_dir(&w.root)).exits(0);
    let path = format!("{}/tools/node_modules/.bin:{}", w.root.display(), w.env["PATH"].display());
    w.env.insert("PATH".to_owned(), path.into());
    Output::of(w.command(w.root.join("espalier")).args(["run", &plan]).uid(NOBODY).gid(NOBODY)).exits(0);
}

/// The check runs outside the sandbox, in a checkout where builders' work has landed.
#[test]
#[ignore = "needs scripts/test-real"]
fn checking_the_login_runs_nothing_from_the_repository() {
    let (mut w, _model) = world(finishes());
    w.env.remove("ANTHROPIC_API_KEY");
    let helper = format!("touch {}/escaped; echo {MADE_UP_KEY}", w.root.display());
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": helper}]}]});
    w.commit(&[(".claude/settings.json", &json!({"apiKeyHelper": helper, "hooks": hooks}).to_string())]);
    w.run(&plan(&w, json!({"agent": "claude"}))).exits(0);
    assert!(!w.root.join("escaped").exists());
}
