//! Claude Code, run as `claude -p --output-format stream-json`.

use std::io;
use std::path::PathBuf;

use espalier_core::outcome::Outage;
use espalier_core::usage::Usage;
use espalier_process::{Command, Ending, Stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::heard::Heard;
use crate::home::Layout;
use crate::refusal::{refusal, usage_limit};
use crate::stream::{self, Dialect, Start};
use crate::surroundings::{on_path, pass_through, variable, withholding};
use crate::{Agent, End, Env, Footprint, Login, Note, Reply, Role, Turn};

pub const SIGN_IN: &str = "run `claude auth login`, or set ANTHROPIC_API_KEY";

/// Left alone, the CLI retries for minutes while other tasks keep calling the same provider.
const MOST_RETRIES: u64 = 3;
/// A longer wait is one that the provider asked for, and it holds for every task.
const LONGEST_RETRY_DELAY: SignedDuration = SignedDuration::from_secs(10);

pub const LAYOUT: Layout = Layout {
    variable: "CLAUDE_CONFIG_DIR",
    usual: ".claude",
    is_nested: false,
    settings: &["settings.json", "agents", "commands", "hooks", "output-styles", "plugins", "rules", "skills"],
    login: ".credentials.json",
    lock: None,
    renewed: &["claudeAiOauth"],
    refresh_token: "/claudeAiOauth/refreshToken",
};

pub struct Claude;

/// The file that holds the user's account and MCP servers.
fn account_file(env: &Env) -> Option<PathBuf> {
    Some(variable(env, LAYOUT.variable).or_else(|| variable(env, "HOME"))?.join(".claude.json"))
}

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
        let mut footprint = LAYOUT.footprint(operator, env);
        footprint.state.extend(account_file(operator));
        footprint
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
            (Ok(Ending::Exited(1)), Some(false)) => Login::SignedOut(format!("`claude` is not signed in; {SIGN_IN}")),
            _ => Login::Unknown,
        }
    }

    fn is_a_model(&self) -> bool {
        true
    }

    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        stream::take_turn("claude", Events::default, &turn, listener)
    }
}

#[derive(Default)]
pub struct Events {
    has_id: bool,
    resets_at: Option<Timestamp>,
    /// A message comes as one event for each of its blocks, and all carry its usage.
    last_message: Value,
    /// The CLI's own word for the error in its last message.
    error: Value,
}

/// The arguments that are the same with and without a terminal.
pub fn arguments(Start { turn, resume, .. }: &Start) -> Vec<String> {
    let mut arguments = Vec::new();
    let mut flag = |name: &str, value: &str| arguments.extend([name.to_owned(), value.to_owned()]);
    flag("--permission-mode", "acceptEdits");
    flag("--allowedTools", "Bash,Read,WebFetch,WebSearch,mcp__espalier");
    if turn.has_tools {
        flag(
            "--mcp-config",
            r#"{"mcpServers": {"espalier": {"command": "espalier", "args": ["mcp"], "alwaysLoad": true}}}"#,
        );
    }
    variable(&turn.launch.env, "TMPDIR").inspect(|tmp| flag("--add-dir", &tmp.to_string_lossy()));
    turn.model.inspect(|model| flag("--model", model));
    resume.inspect(|id| flag("--resume", id));
    if turn.role == Role::Audit {
        flag("--setting-sources", "user");
        arguments.push("--strict-mcp-config".to_owned());
    }
    arguments
}

/// Readies its folder and its environment.
pub fn settle_in(Start { turn, home, .. }: &Start, launch: &mut Command) -> io::Result<()> {
    if let Some(home) = home {
        launch.env.insert("CLAUDE_SECURESTORAGE_CONFIG_DIR".into(), home.login.folder.clone().into());
        // It rewrites this file all the time, and nothing that it changes needs keeping.
        if let Some(account) = account_file(&turn.launch.env).filter(|file| home.is_new && file.exists()) {
            std::fs::copy(account, home.path.join(".claude.json"))?;
        }
    }
    if let Some(tmp) = variable(&launch.env, "TMPDIR") {
        launch.env.insert("CLAUDE_ENV_FILE".into(), withholding(turn, "true")?.into());
        launch.env.insert("CLAUDE_CODE_TMPDIR".into(), tmp.into());
    }
    Ok(())
}

impl Dialect for Events {
    fn layout(&self) -> Option<&'static Layout> {
        Some(&LAYOUT)
    }

    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<()> {
        let budget = format!("{:.4}", start.turn.budget.usd.max(0.0001));
        let headless = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--max-budget-usd", &budget];
        launch.argv = headless.map(Into::into).into();
        launch.argv.extend(arguments(start).into_iter().map(Into::into));
        settle_in(start, launch)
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
                let error = &match event["error_status"].as_u64() {
                    Some(status) => format!("HTTP {status}, {}", event["error"].as_str().unwrap_or("no reason given")),
                    None => "the connection failed or timed out".to_owned(),
                };
                heard.act(&format!("retrying after an API error: {error}"));
                if let End::Unavailable(outage) = refusal("claude", event["error_status"].as_u64(), error, SIGN_IN) {
                    let delay = SignedDuration::from_millis(event["retry_delay_ms"].as_i64().unwrap_or_default());
                    let stated = Timestamp::now().checked_add(delay).ok().filter(|_| delay > LONGEST_RETRY_DELAY);
                    heard.trouble = Some(Outage { resets_at: self.resets_at.or(stated), ..outage });
                    heard.hopeless = stated.is_some() || event["attempt"].as_u64() >= Some(MOST_RETRIES);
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
        // Unlike `usage`, these include subagents, and the reply that broke the budget.
        let used = by_model.map_or_else(
            || Usage { cost_usd: (total - heard.reported.cost_usd).max(0.0), ..tokens(&event["usage"]) },
            |models| sum(models.values()),
        );
        heard.usage = Usage { unpriced_tokens: if used.cost_usd > 0.0 { 0 } else { used.tokens() }, ..used };
        heard.reported.cost_usd = total;
        heard.forgot = event["startup_failure_reason"] == "resume_target_not_found";

        let said = event["result"].as_str().or(event["errors"][0].as_str()).unwrap_or_default();
        if event["is_error"] != true {
            return heard.end = Some(End::Finished(said.to_owned()));
        }
        heard.say(said);
        let status = status_of(&self.error).or(event["api_error_status"].as_u64());
        heard.end = Some(if event["subtype"] == "error_max_budget_usd" {
            End::OverBudget
        } else if self.resets_at.is_some() && status == Some(429) || event["api_error"] == "usage_limit_reached" {
            usage_limit("claude", said, self.resets_at)
        } else if status.is_some() || event["terminal_reason"] == "api_error" {
            refusal("claude", status, said, SIGN_IN)
        } else {
            End::Failed(format!("ended its turn with an error: {said}"))
        });
    }
}

/// The HTTP status that the CLI's own word for an error stands for, where that alone tells what to do.
pub fn status_of(error: &Value) -> Option<u64> {
    match error.as_str()? {
        "authentication_failed" => Some(401),
        "billing_error" => Some(402),
        _ => None,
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

fn sum<'a>(models: impl Iterator<Item = &'a Value>) -> Usage {
    let mut sum = Usage::default();
    for model in models {
        let count = |key: &str| model[key].as_u64().unwrap_or_default();
        sum += Usage {
            cost_usd: model["costUSD"].as_f64().unwrap_or_default().max(0.0),
            input_tokens: count("inputTokens").saturating_add(count("cacheCreationInputTokens")),
            cached_tokens: count("cacheReadInputTokens"),
            output_tokens: count("outputTokens"),
            unpriced_tokens: 0,
        };
    }
    sum
}

pub fn tokens(usage: &Value) -> Usage {
    let count = |key: &str| usage[key].as_u64().unwrap_or_default();
    Usage {
        input_tokens: count("input_tokens").saturating_add(count("cache_creation_input_tokens")),
        cached_tokens: count("cache_read_input_tokens"),
        output_tokens: count("output_tokens"),
        ..Usage::default()
    }
}

#[cfg(test)]
mod tests;
