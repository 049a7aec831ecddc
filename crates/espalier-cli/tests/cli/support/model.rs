//! The scripted model on loopback, with a world's real agent CLIs pointed at it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{Background, Output, World, write};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/scripted-model");

/// The key that every CLI is given.
pub const MADE_UP_KEY: &str = "made-up-key-0123456789";

pub struct Model {
    /// As in `http://127.0.0.1:PORT`.
    pub url: String,
    folder: PathBuf,
    _server: Background,
}

impl Model {
    /// Starts the server with `rules`, and signs the world's CLIs in to it.
    /// `scripts/scripted-model --help` gives the format of a rule; [`rule`] makes one.
    pub fn start(world: &mut World, rules: &[Value]) -> Self {
        let folder = world.root.join("model");
        write(&folder, &[("script.json", &json!({"rules": rules}).to_string())]);
        let mut command = world.command(SERVER);
        command.arg(folder.join("script.json")).arg("--log").arg(folder.join("requests.jsonl"));
        command.arg("--certificate").arg(folder.join("host.pem"));
        let mut server = Background(command.stdout(Stdio::piped()).spawn().unwrap());
        let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().expect("a port").unwrap();
        let model = Self { url: format!("http://127.0.0.1:{port}"), folder, _server: server };
        model.serve(world);
        model
    }

    fn serve(&self, world: &mut World) {
        let url = self.url.as_str();
        let variables = [
            ("ANTHROPIC_BASE_URL", url),
            ("ANTHROPIC_API_KEY", MADE_UP_KEY),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("SCRIPTED_KEY", MADE_UP_KEY),
            ("GOOGLE_GEMINI_BASE_URL", url),
            ("GEMINI_API_KEY", MADE_UP_KEY),
            // As a proxy the server forwards nothing, so nothing else that a CLI tries leaves the machine.
            ("HTTP_PROXY", url),
            ("HTTPS_PROXY", url),
            ("NO_PROXY", "127.0.0.1"),
        ];
        world.env.extend(variables.map(|(name, value)| (name.to_owned(), value.into())));
        let codex = format!(
            r#"model_provider = "scripted"
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
request_max_retries = 0
stream_max_retries = 0
"#
        );
        let gemini = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": false},
            "general": {"maxAttempts": 1},
        });
        write(&world.home, &[(".codex/config.toml", &codex), (".gemini/settings.json", &gemini.to_string())]);
    }

    /// Has the server answer Claude Code's HTTPS requests for `host`.
    pub fn stand_in_for(&self, world: &mut World, host: &str) {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=scripted \
             -addext subjectAltName=DNS:{host} -keyout host.pem -out host.pem"
        );
        Output::of(world.command("openssl").args(request.split(' ')).current_dir(&self.folder)).exits(0);
        world.env.insert("NODE_EXTRA_CA_CERTS".to_owned(), self.folder.join("host.pem").into());
    }

    /// Replaces the rules, from the next request on.
    pub fn script(&self, rules: &[Value]) {
        write(&self.folder, &[("next.json", &json!({"rules": rules}).to_string())]);
        fs::rename(self.folder.join("next.json"), self.folder.join("script.json")).unwrap();
    }

    /// Each request for a reply so far, with its `time`, `path`, `key`, `body` and the `step` that answered it.
    pub fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.folder.join("requests.jsonl")).unwrap_or_default();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry.get("body").is_some()).collect()
    }

    /// The bodies of the requests that hold `part`, as JSON text.
    pub fn heard(&self, part: &str) -> Vec<String> {
        self.requests().iter().map(|request| request["body"].to_string()).filter(|body| body.contains(part)).collect()
    }
}

/// Answers a prompt that holds `part` with `steps`, such as `[{"shell": "touch done"}, {"say": "Done."}]`.
pub fn rule(part: &str, steps: Value) -> Value {
    json!({"match": part, "steps": steps})
}
