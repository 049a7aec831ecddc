//! Gemini CLI, run as `gemini --acp`.

use std::path::Path;
use std::{fs, io};

use espalier_core::text::without_bom;
use espalier_process::Command;
use serde_json::{Value, json};

use crate::acp::{self, Speaker};
use crate::home::Layout;
use crate::stream::Start;
use crate::surroundings::{on_path, pass_through, variable, withholding};
use crate::{Agent, Env, Footprint, Login, Note, Reply, Role, Turn};

const SIGN_IN: &str = "run `gemini` and sign in, or set GEMINI_API_KEY";

/// Left alone, the CLI retries for minutes, and says nothing of it.
const MOST_TRIES: u64 = 3;

/// Where it saves a key that was typed in, on a system with no keyring.
const SAVED_KEY: &str = "gemini-credentials.json";

const LAYOUT: Layout = Layout {
    variable: "GEMINI_CLI_HOME",
    usual: ".gemini",
    is_nested: true,
    settings: &[SAVED_KEY, "agents", "commands", "extensions", "hooks", "policies", "skills"],
    login: "oauth_creds.json",
    lock: None,
    // Google's refresh tokens can be used again, so a renewal need not reach the user.
    renewed: &[],
    refresh_token: "/refresh_token",
};

const VARIABLES: [&str; 10] = [
    "GEMINI_API_",
    "GEMINI_MODEL",
    "GEMINI_CLI_HOME",
    "GEMINI_CLI_CUSTOM_HEADERS",
    "GEMINI_CLI_USE_COMPUTE_ADC",
    "GOOGLE_API_KEY",
    "GOOGLE_GEMINI_",
    "GOOGLE_GENAI_",
    "GOOGLE_VERTEX_",
    "GOOGLE_CLOUD_",
];

pub struct Gemini;

fn settings(env: &Env) -> Value {
    let text = LAYOUT.folder(env).and_then(|folder| fs::read_to_string(folder.join("settings.json")).ok());
    let text = text.unwrap_or_default();
    jsonc_parser::parse_to_serde_value(without_bom(&text), &Default::default()).unwrap_or_default()
}

/// The way of signing in that the user chose, or else the one that their variables or files imply.
fn login_kind(env: &Env) -> Option<String> {
    let is_set = |name| variable(env, name).is_some();
    let is_true = |name| variable(env, name).is_some_and(|value| value == Path::new("true"));
    let implied = [
        (is_true("GOOGLE_GENAI_USE_GCA"), "oauth-personal"),
        (is_true("GOOGLE_GENAI_USE_VERTEXAI"), "vertex-ai"),
        (is_set("GEMINI_API_KEY"), "gemini-api-key"),
        (is_set("GOOGLE_GEMINI_BASE_URL"), "gateway"),
        (is_true("GEMINI_CLI_USE_COMPUTE_ADC"), "compute-default-credentials"),
    ];
    let implied = implied.into_iter().find(|(holds, _)| *holds).map(|(_, kind)| kind);
    settings(env)["security"]["auth"]["selectedType"].as_str().or(implied).map(str::to_owned)
}

/// The variables in the user's own `.env`, which the CLI would not find from a workspace.
fn saved_variables(operator: &Env) -> Env {
    let files = LAYOUT.folder(operator).into_iter().flat_map(|it| [it.join(".env"), it.with_file_name(".env")]);
    let text = files.into_iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default();
    let pairs = dotenvy::from_read_iter(without_bom(&text).as_bytes()).flatten();
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

/// Sets a dotted key, whatever was in its way.
fn set(settings: &mut Value, key: &str, value: Value) {
    let place = key.split('.').fold(settings, |parent, name| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[name]
    });
    *place = value;
}

/// The user's settings, with what an unattended turn needs over them.
fn settings_for(turn: &Turn) -> Value {
    let mut settings = settings(&turn.launch.env);
    let tries = settings["general"]["maxAttempts"].as_u64().map_or(MOST_TRIES, |tries| tries.min(MOST_TRIES));
    set(&mut settings, "general.maxAttempts", tries.into());
    set(&mut settings, "general.enableAutoUpdate", false.into());
    // A workspace's `.env` could send the user's key to another server.
    set(&mut settings, "advanced.ignoreLocalEnv", true.into());
    // Its own sandbox cannot start inside Espalier's.
    if !turn.confine_itself {
        set(&mut settings, "tools.sandbox", false.into());
    }
    login_kind(&turn.launch.env).inspect(|kind| set(&mut settings, "security.auth.selectedType", json!(kind)));
    if turn.role == Role::Audit {
        set(&mut settings, "context.fileFiltering.respectGeminiIgnore", false.into());
    }
    settings
}

impl Agent for Gemini {
    fn find(&self, operator: &Env) -> Result<(), String> {
        on_path("gemini", "@google/gemini-cli", operator)
    }

    fn footprint(&self, operator: &Env) -> Footprint {
        let all: Env = saved_variables(operator).into_iter().chain(operator.clone()).collect();
        let mut env = pass_through(&all, &VARIABLES);
        if login_kind(&all).is_some_and(|kind| kind == "vertex-ai") {
            env.extend(pass_through(&all, &["GOOGLE_APPLICATION_CREDENTIALS"]));
        }
        let mut footprint = LAYOUT.footprint(operator, env);
        footprint.keys.extend(LAYOUT.folder(operator).map(|folder| folder.join(SAVED_KEY)));
        footprint
    }

    /// It has no command that tells, so its files must.
    fn login(&self, Command { env, .. }: Command) -> Login {
        let has_file = |name: &str| LAYOUT.folder(&env).is_some_and(|folder| folder.join(name).exists());
        match login_kind(&env).as_deref() {
            Some("gemini-api-key") if variable(&env, "GEMINI_API_KEY").is_some() => Login::SignedIn,
            Some("oauth-personal") if has_file(LAYOUT.login) => Login::SignedIn,
            None if !has_file(SAVED_KEY) && !Path::new("/etc/gemini-cli").exists() => {
                Login::SignedOut(format!("`gemini` is not signed in; {SIGN_IN}"))
            }
            _ => Login::Unknown,
        }
    }

    fn is_a_model(&self) -> bool {
        true
    }

    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        acp::take_turn(self, &turn, listener)
    }
}

impl Speaker for Gemini {
    fn name(&self) -> &str {
        "gemini"
    }

    fn sign_in(&self) -> &str {
        SIGN_IN
    }

    fn layout(&self) -> Option<&'static Layout> {
        Some(&LAYOUT)
    }

    fn counts_by_turn(&self) -> bool {
        true
    }

    fn prepare(&self, Start { turn, home, .. }: &Start, launch: &mut Command) -> io::Result<()> {
        if let Some(home) = home.filter(|home| home.is_new) {
            fs::write(LAYOUT.folder_in(home.path.clone()).join("settings.json"), settings_for(turn).to_string())?;
        }
        let model = turn.model.into_iter().flat_map(|model| ["--model", model]);
        launch.argv = ["gemini", "--acp"].into_iter().chain(model).map(Into::into).collect();
        let variables = [
            // From a folder that it does not trust it loads no settings, instructions, skills, hooks or servers.
            ("GEMINI_CLI_TRUST_WORKSPACE", if turn.role == Role::Audit { "false" } else { "true" }),
            // It would start a second copy of itself, only to get more memory.
            ("GEMINI_CLI_NO_RELAUNCH", "true"),
            ("NO_BROWSER", "true"),
        ];
        launch.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        // It marks the shells that it starts. One that starts the CLI itself must keep the keys.
        launch.env.insert("BASH_ENV".into(), withholding(turn, r#"[ -n "${GEMINI_CLI-}" ]"#)?.into());
        Ok(())
    }
}
