//! Codex, run as `codex exec --json`. It reports tokens but no cost, and its errors only as prose.

use std::io;
use std::path::{Path, PathBuf};

use espalier_core::usage::{Budget, Usage};
use espalier_process::{Command, Ending, Stream, Tail};
use jiff::fmt::strtime;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use serde_json::Value;

use crate::heard::Heard;
use crate::home::Layout;
use crate::record::{Record, newest_first};
use crate::refusal::{refusal, stated_status, usage_limit};
use crate::stream::{self, Dialect, Start};
use crate::surroundings::{on_path, pass_through, variable};
use crate::{Agent, End, Env, Footprint, Login, Note, Reply, Role, Turn};

const SIGN_IN: &str = "run `codex login`, or set CODEX_API_KEY or its provider's key";

/// Left alone, the CLI waits for a network for ever.
const MOST_RETRIES: usize = 8;

pub const LAYOUT: Layout = Layout {
    variable: "CODEX_HOME",
    usual: ".codex",
    is_nested: false,
    settings: &[".env", "hooks.json", "agents", "hooks", "prompts", "rules", "skills"],
    login: "auth.json",
    lock: Some("auth.lock"),
    renewed: &["tokens", "last_refresh"],
    refresh_token: "/tokens/refresh_token",
};

pub struct Codex;

fn settings(env: &Env) -> Value {
    let text = LAYOUT.folder(env).and_then(|home| std::fs::read_to_string(home.join("config.toml")).ok());
    toml::from_str(&text.unwrap_or_default()).unwrap_or_default()
}

/// What the user's settings say of the login, given that Codex has none of its own.
fn login_by_key(env: &Env) -> Login {
    let settings = settings(env);
    let has_file = |name: &str| LAYOUT.folder(env).is_some_and(|home| home.join(name).exists());
    let provider = settings["model_provider"].as_str().unwrap_or("openai");
    let is_set = |name: &str| variable(env, name).is_some();
    let has_other_sources = has_file(".env") || settings["profile"].is_string() || Path::new("/etc/codex").exists();
    let has_other_key = ["CODEX_ACCESS_TOKEN", "OPENAI_API_KEY", "OPENAI_BASE_URL"].into_iter().any(is_set)
        || settings["openai_base_url"].is_string();
    match settings["model_providers"][provider]["env_key"].as_str() {
        Some(key) if is_set(key) => Login::SignedIn,
        _ if has_other_sources => Login::Unknown,
        Some(key) => Login::SignedOut(format!("`codex` has no key for its provider `{provider}`; set {key}")),
        None if provider != "openai" => Login::Unknown,
        None if is_set("CODEX_API_KEY") => Login::SignedIn,
        None if has_other_key => Login::Unknown,
        None => Login::SignedOut(format!("`codex` is not signed in; {SIGN_IN}")),
    }
}

/// The variables from which the providers in the user's settings take their keys.
fn provider_variables(env: &Env) -> Vec<String> {
    let settings = settings(env);
    let providers = settings["model_providers"].as_object().into_iter().flat_map(|providers| providers.values());
    let names = providers.flat_map(|it| {
        it["env_http_headers"].as_object().into_iter().flat_map(|it| it.values()).chain([&it["env_key"]])
    });
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}

impl Agent for Codex {
    fn find(&self, operator: &Env) -> Result<(), String> {
        on_path("codex", "@openai/codex", operator)
    }

    fn footprint(&self, operator: &Env) -> Footprint {
        let mut env = pass_through(
            operator,
            &["OPENAI_", "CODEX_HOME", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE"],
        );
        env.extend(
            provider_variables(operator)
                .iter()
                .filter_map(|name| Some((name.into(), variable(operator, name)?.into()))),
        );
        LAYOUT.footprint(operator, env)
    }

    /// `codex login status` also fails where a provider's key would work.
    fn login(&self, launch: Command) -> Login {
        let mut printed = Tail::new(1 << 10);
        let ask = Command { argv: ["codex", "login", "status"].map(Into::into).into(), ..launch };
        match ask.run(b"", &mut |_: Stream, bytes: &[u8]| printed.push(bytes)).map(|exit| exit.ending) {
            Ok(Ending::Exited(0)) => Login::SignedIn,
            Ok(Ending::Exited(1)) if printed.text().contains("Not logged in") => login_by_key(&ask.env),
            _ => Login::Unknown,
        }
    }

    fn is_a_model(&self) -> bool {
        true
    }

    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        stream::take_turn("codex", Events::default, &turn, listener)
    }
}

#[derive(Default)]
struct Events {
    answer: String,
    errors_in_a_row: usize,
    home: PathBuf,
    thread: Option<String>,
    rollout: Option<Record>,
    budget: Option<Budget>,
}

/// The arguments that are the same with and without a terminal.
pub fn arguments(turn: &Turn) -> Vec<String> {
    let folder = turn.launch.dir.to_string_lossy();
    let mut arguments = Vec::new();
    let mut flag = |name: &str, value: &str| arguments.extend([name.to_owned(), value.to_owned()]);
    // A resumed conversation would otherwise go on in the workspace where it began.
    flag("--cd", &folder);
    flag("-c", "approval_policy=never");
    flag("-c", "shell_environment_policy.inherit=all");
    // A login shell may reset PATH, and the model would then run other programs than the gates do.
    flag("-c", "allow_login_shell=false");
    if !turn.withheld.is_empty() {
        let settings = settings(&turn.launch.env);
        let mut excluded = settings["shell_environment_policy"]["exclude"].as_array().cloned().unwrap_or_default();
        excluded.extend(turn.withheld.iter().map(|name| Value::from(&**name)));
        flag("-c", &format!("shell_environment_policy.exclude={}", Value::from(excluded)));
    }
    if turn.has_tools {
        let server = format!(
            r#"mcp_servers.espalier={{command="espalier", args=["mcp"], env_vars=["{}"], required=true, default_tools_approval_mode="approve", tool_timeout_sec={}}}"#,
            crate::TOOLS_VARIABLE,
            turn.launch.timeout.as_secs().max(1)
        );
        flag("-c", &server);
    }
    if turn.confine_itself {
        flag("--sandbox", "workspace-write");
        flag("-c", "sandbox_workspace_write.network_access=true");
        flag("--add-dir", &format!("{folder}/.git"));
    } else {
        // Its own sandbox needs to mount file systems, which it cannot do inside Espalier's.
        flag("--sandbox", "danger-full-access");
    }
    turn.model.inspect(|model| flag("--model", model));
    if turn.role == Role::Audit {
        flag("-c", "project_doc_max_bytes=0");
        flag("-c", &trust(&turn.launch.dir, "untrusted"));
        flag("--disable", "hooks");
    }
    arguments
}

/// The setting that decides whether it loads the settings in `folder`.
pub fn trust(folder: &Path, level: &str) -> String {
    format!("projects={{{}={{trust_level=\"{level}\"}}}}", Value::from(folder.to_string_lossy()))
}

impl Dialect for Events {
    fn layout(&self) -> Option<&'static Layout> {
        Some(&LAYOUT)
    }

    fn prepare(&mut self, Start { turn, resume, .. }: &Start, launch: &mut Command) -> io::Result<()> {
        launch.argv = ["codex", "exec", "--json", "--skip-git-repo-check"].map(Into::into).into();
        launch.argv.extend(arguments(turn).into_iter().map(Into::into));
        launch.argv.extend((turn.role == Role::Audit).then(|| "--ignore-rules".into()));
        launch.argv.extend(resume.iter().flat_map(|id| ["resume", id]).chain(["-"]).map(Into::into));
        self.home = LAYOUT.folder(&launch.env).unwrap_or_default();
        self.budget = Some(turn.budget);
        Ok(())
    }

    fn look(&mut self, heard: &mut Heard) {
        if self.rollout.is_none() {
            self.rollout = self.thread.as_ref().and_then(|thread| find_rollout(&self.home, thread));
        }
        self.rollout.iter_mut().for_each(|rollout| rollout.read(|entry| count_entry(entry, heard)));
        self.budget.inspect(|budget| heard.keep_within(*budget));
    }

    fn event(&mut self, event: &Value, heard: &mut Heard) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match event["type"].as_str().unwrap_or_default() {
            "thread.started" => heard.conversation(self.thread.insert(text(&event["thread_id"]))),
            kind @ ("item.started" | "item.completed") => self.item(&event["item"], kind == "item.completed", heard),
            "error" => {
                let said = text(&event["message"]);
                heard.act(&said);
                self.errors_in_a_row += 1;
                if let End::Unavailable(outage) = failure(&said, &ZonedDateTime::now()) {
                    heard.trouble = Some(outage);
                    heard.hopeless = self.errors_in_a_row >= MOST_RETRIES;
                }
            }
            "turn.failed" => heard.end = Some(failure(&text(&event["error"]["message"]), &ZonedDateTime::now())),
            "turn.completed" => {
                count(&event["usage"], heard);
                heard.end = Some(End::Finished(std::mem::take(&mut self.answer)));
            }
            _ => {}
        }
    }
}

/// The files in which it records conversations: `home/sessions/YEAR/MONTH/DAY/*`, from the newest back.
pub fn rollouts(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    newest_first(home.join("sessions")).flat_map(newest_first).flat_map(newest_first).flat_map(newest_first)
}

/// Events give tokens only after a turn that succeeds, which is too late to stop at a budget.
fn find_rollout(home: &Path, thread: &str) -> Option<Record> {
    let ending = format!("-{thread}.jsonl");
    Record::open(home, &rollouts(home).find(|path| path.to_string_lossy().ends_with(&ending))?)
}

/// Takes in any total in an entry of a rollout.
pub fn count_entry(entry: &Value, heard: &mut Heard) {
    let totals = [&entry["payload"]["thread_token_usage"], &entry["payload"]["info"]["total_token_usage"]];
    totals.into_iter().find(|it| it.is_object()).inspect(|total| count(total, heard));
}

/// Takes in the conversation's total so far. It has two sources, and one may lag behind the other.
fn count(total: &Value, heard: &mut Heard) {
    let number = |key: &str| total[key].as_u64().unwrap_or_default();
    let cached_tokens = number("cached_input_tokens");
    let total = Usage {
        input_tokens: number("input_tokens").saturating_sub(cached_tokens),
        cached_tokens,
        output_tokens: number("output_tokens"),
        ..Usage::default()
    };
    let more = Usage { unpriced_tokens: total.tokens(), ..total }.since(heard.reported);
    heard.usage += more;
    heard.reported += more;
}

impl Events {
    fn item(&mut self, item: &Value, is_complete: bool, heard: &mut Heard) {
        let text = |key: &str| item[key].as_str().unwrap_or_default();
        let is_tool = matches!(text("type"), "command_execution" | "mcp_tool_call");
        match (text("type"), is_complete) {
            // A warning from the CLI itself, not from the model.
            ("error", _) => return heard.say(text("message")),
            ("agent_message", true) => {
                heard.say(text("text"));
                self.answer = text("text").to_owned();
            }
            ("command_execution", false) => heard.act(without_shell(text("command"))),
            ("command_execution", true) => heard.tool_output(text("aggregated_output")),
            ("mcp_tool_call", false) => heard.act(&format!("{} {}", text("server"), text("tool"))),
            ("file_change", true) => {
                for change in item["changes"].as_array().into_iter().flatten() {
                    heard.act(&format!(
                        "{} {}",
                        change["kind"].as_str().unwrap_or("edit"),
                        change["path"].as_str().unwrap_or_default()
                    ));
                }
            }
            _ => {}
        }
        heard.tools_running =
            heard.tools_running.saturating_add_signed(isize::from(is_tool) * if is_complete { -1 } else { 1 });
        heard.progress();
        self.errors_in_a_row = 0;
    }
}

/// `make test` for `/bin/bash -c 'make test'`, unless it takes a shell to read the quotes.
fn without_shell(command: &str) -> &str {
    let quoted = command.split_once(" -c '").filter(|(shell, _)| shell.ends_with("sh") && !shell.contains(' '));
    quoted.and_then(|(_, rest)| rest.strip_suffix('\'')).filter(|inner| !inner.contains('\'')).unwrap_or(command)
}

/// What one of the CLI's own error messages means.
pub fn failure(said: &str, now: &ZonedDateTime) -> End {
    const MEANINGS: [(&str, Option<u64>); 12] = [
        ("Missing environment variable", Some(401)),
        ("log out and sign in again", Some(401)),
        ("Quota exceeded", Some(402)),
        ("at capacity", Some(503)),
        ("high demand", Some(503)),
        ("Rate limit", Some(429)),
        ("context window", Some(400)),
        ("invalid_request_error", Some(400)),
        ("not supported", Some(400)),
        ("waiting for network", None),
        ("stream disconnected", None),
        ("error sending request", None),
    ];
    if said.contains("hit your usage limit") {
        return usage_limit("codex", said, reset_time(said, now));
    }
    match stated_status(said)
        .map(Some)
        .or_else(|| MEANINGS.iter().find(|(words, _)| said.contains(words)).map(|(_, status)| *status))
    {
        Some(status) => refusal("codex", status, said, SIGN_IN),
        None if said.starts_with("Reconnecting") => refusal("codex", None, said, SIGN_IN),
        None => End::Failed(format!("ended its turn with an error: {said}")),
    }
}

/// Reads "try again at 6:05 AM" or "try again at Jan 3rd, 2027 6:05 AM", in local time.
fn reset_time(said: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let when = said.split_once("ry again at ")?.1.trim_end_matches('.');
    let when = ["st,", "nd,", "rd,", "th,"].iter().fold(when.to_owned(), |text, ordinal| text.replace(ordinal, ","));
    let today = || Some(now.date().to_datetime(strtime::parse("%I:%M %p", &when).ok()?.to_time().ok()?));
    let time =
        strtime::parse("%b %d, %Y %I:%M %p", &when).ok().and_then(|parsed| parsed.to_datetime().ok()).or_else(today)?;
    // The seconds are cut off, so the limit may last until the next minute.
    time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().checked_add(1.minute()).ok()
}

#[cfg(test)]
mod tests;
