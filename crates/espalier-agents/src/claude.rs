//! Claude Code, run as `claude -p --output-format stream-json`.

use std::io;

use espalier_core::outcome::{Outage, Reason};
use espalier_core::usage::Usage;
use espalier_process::{Command, Ending, Stream};
use jiff::Timestamp;
use serde_json::Value;

use crate::stream::{self, Dialect, Heard, refusal};
use crate::{Agent, End, Env, Footprint, Login, Note, Reply, Role, Turn, on_path, pass_through, user_id, variable};

const SIGN_IN: &str = "Run `claude auth login`, or set ANTHROPIC_API_KEY, then run the plan again.";

/// Left alone, the CLI retries for minutes while other tasks keep calling the same provider.
const MOST_RETRIES: u64 = 3;

pub struct Claude;

impl Agent for Claude {
    fn find(&self, operator: &Env) -> Result<(), String> {
        on_path("claude", "@anthropic-ai/claude-code", operator)
    }

    fn footprint(&self, operator: &Env) -> Footprint {
        let mut prefixes =
            vec!["ANTHROPIC_", "CLAUDE_CONFIG_DIR", "API_TIMEOUT_MS", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING"];
        prefixes.extend([
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_USE_",
            "CLAUDE_CODE_SKIP_",
            "CLAUDE_CODE_MAX_",
            "CLAUDE_CODE_DISABLE_",
        ]);
        if variable(operator, "CLAUDE_CODE_USE_BEDROCK").is_some() {
            prefixes.push("AWS_");
        }
        if variable(operator, "CLAUDE_CODE_USE_VERTEX").is_some() {
            prefixes.extend([
                "CLOUD_ML_REGION",
                "GOOGLE_APPLICATION_CREDENTIALS",
                "GOOGLE_CLOUD_PROJECT",
                "VERTEX_REGION_",
            ]);
        }
        let mut env = pass_through(operator, &prefixes);
        // Its own program is not writable in the sandbox.
        env.insert("DISABLE_AUTOUPDATER".into(), "1".into());
        let in_home = || {
            variable(operator, "HOME")
                .iter()
                .flat_map(|home| [home.join(".claude"), home.join(".claude.json")])
                .collect()
        };
        let state = variable(operator, "CLAUDE_CONFIG_DIR").map_or_else(in_home, |folder| vec![folder]);
        Footprint { env, state, scratch: vec![format!("/tmp/claude-{}", user_id()).into()] }
    }

    fn login(&self, launch: Command) -> Login {
        let mut printed = Vec::new();
        let ask = Command { argv: ["claude", "auth", "status"].map(Into::into).into(), ..launch };
        let exit =
            ask.run(b"", &mut |stream, bytes: &[u8]| printed.extend(bytes.iter().filter(|_| stream == Stream::Out)));
        match (
            exit.map(|exit| exit.ending),
            serde_json::from_slice::<Value>(&printed).unwrap_or_default()["loggedIn"].as_bool(),
        ) {
            (Ok(Ending::Exited(0)), Some(true)) => Login::SignedIn,
            (Ok(Ending::Exited(1)), Some(false)) => Login::SignedOut(format!("`claude` is not signed in. {SIGN_IN}")),
            _ => Login::Unknown,
        }
    }

    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        stream::take_turn::<Events>("claude", &turn, listener)
    }
}

#[derive(Default)]
struct Events {
    has_id: bool,
    resets_at: Option<Timestamp>,
    /// A message comes as one event for each of its blocks, and all carry its usage.
    last_message: Value,
    /// The CLI's own word for the error in its last message.
    error: Value,
}

impl Dialect for Events {
    fn arguments(turn: &Turn, resume: Option<&str>) -> Vec<String> {
        let fixed = ["-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits"];
        let mut arguments: Vec<_> = fixed.map(str::to_owned).into();
        let mut flag = |name: &str, value: &str| arguments.extend([name.to_owned(), value.to_owned()]);
        flag("--allowedTools", "Bash,Read,WebFetch,WebSearch");
        flag("--max-budget-usd", &format!("{:.4}", turn.budget.usd.max(0.0001)));
        variable(&turn.launch.env, "TMPDIR").inspect(|tmp| flag("--add-dir", &tmp.to_string_lossy()));
        turn.model.inspect(|model| flag("--model", model));
        resume.inspect(|id| flag("--resume", id));
        if turn.role == Role::Audit {
            flag("--setting-sources", "user");
            arguments.push("--strict-mcp-config".to_owned());
        }
        arguments
    }

    fn event(&mut self, event: &Value, heard: &mut Heard) {
        if let Some(id) = event["session_id"].as_str().filter(|_| !self.has_id && event["type"] != "result") {
            self.has_id = true;
            heard.conversation(id);
        }
        let blocks = event["message"]["content"].as_array().into_iter().flatten();
        match (event["type"].as_str(), event["subtype"].as_str()) {
            (Some("assistant"), _) if event["error"].is_string() => self.error = event["error"].clone(),
            (Some("assistant"), _) => {
                heard.progress();
                if std::mem::replace(&mut self.last_message, event["message"]["id"].clone()) != self.last_message {
                    // Stands in until the result prices it, which a killed turn never does.
                    let usage = tokens(&event["message"]["usage"]);
                    heard.usage += Usage { unpriced_tokens: usage.tokens(), ..usage };
                }
                blocks.for_each(|block| show(block, heard));
            }
            (Some("user"), _) => {
                for block in blocks.filter(|block| block["type"] == "tool_result") {
                    heard.progress();
                    heard.tools_running = heard.tools_running.saturating_sub(1);
                    let parts =
                        block["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
                    block["content"].as_str().into_iter().chain(parts).for_each(|text| heard.tool_output(text));
                }
            }
            (Some("rate_limit_event"), _) if event["rate_limit_info"]["status"] == "rejected" => {
                self.resets_at = event["rate_limit_info"]["resetsAt"]
                    .as_i64()
                    .and_then(|seconds| Timestamp::from_second(seconds).ok());
            }
            (Some("system"), Some("api_retry")) => {
                let error = event["error"].as_str().unwrap_or("no answer");
                heard.act(&format!("retrying after an API error: {error}"));
                if let End::Unavailable(outage) = refusal("claude", event["error_status"].as_u64(), error, SIGN_IN) {
                    heard.trouble = Some(Outage { resets_at: self.resets_at, ..outage });
                    heard.hopeless = event["attempt"].as_u64() >= Some(MOST_RETRIES);
                }
            }
            (Some("result"), _) => self.result(event, heard),
            _ => {}
        }
    }
}

impl Events {
    fn result(&self, event: &Value, heard: &mut Heard) {
        let total = event["total_cost_usd"].as_f64().unwrap_or_default();
        let by_model = event["model_usage_since_last_result"].as_object();
        let own = by_model.map(|models| {
            models.values().filter_map(|model| model["costUSD"].as_f64()).fold(0.0, |sum, cost| sum + cost)
        });
        let cost_usd = own.unwrap_or(total - heard.reported.cost_usd).max(0.0);
        let used = tokens(&event["usage"]);
        heard.usage = Usage { cost_usd, unpriced_tokens: if cost_usd > 0.0 { 0 } else { used.tokens() }, ..used };
        heard.reported.cost_usd = total;
        heard.forgot = event["startup_failure_reason"] == "resume_target_not_found";

        let said = event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or_default();
        if event["is_error"] != true {
            return heard.end = Some(End::Finished(said.to_owned()));
        }
        heard.say(said);
        let status = match self.error.as_str() {
            Some("authentication_failed") => Some(401),
            Some("billing_error") => Some(402),
            _ => event["api_error_status"].as_u64(),
        };
        heard.end = Some(if event["subtype"] == "error_max_budget_usd" {
            End::OverBudget
        } else if self.resets_at.is_some() && status == Some(429) || event["api_error"] == "usage_limit_reached" {
            let message = format!("`claude` has reached its usage limit: {said}.");
            End::Unavailable(Outage { reason: Reason::UsageLimit, message, resets_at: self.resets_at })
        } else if status.is_some() || event["terminal_reason"] == "api_error" {
            refusal("claude", status, said, SIGN_IN)
        } else {
            End::Failed(format!("ended its turn with an error: {said}"))
        });
    }
}

fn show(block: &Value, heard: &mut Heard) {
    if let Some(text) = block["text"].as_str() {
        heard.say(text);
    } else if block["type"] == "tool_use" {
        heard.tools_running += 1;
        let subject = ["command", "file_path", "pattern", "url", "query", "description"]
            .iter()
            .find_map(|key| block["input"][key].as_str());
        heard.act(&format!("{} {}", block["name"].as_str().unwrap_or("tool"), subject.unwrap_or_default()));
    }
}

fn tokens(usage: &Value) -> Usage {
    let count = |key: &str| usage[key].as_u64().unwrap_or_default();
    Usage {
        input_tokens: count("input_tokens").saturating_add(count("cache_creation_input_tokens")),
        cached_tokens: count("cache_read_input_tokens"),
        output_tokens: count("output_tokens"),
        ..Usage::default()
    }
}
