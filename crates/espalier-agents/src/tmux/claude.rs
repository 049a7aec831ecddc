//! Claude Code in a terminal. Hooks say when it stops or asks, and its record says what it did.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use espalier_core::text::shell_word;
use espalier_core::usage::Usage;
use espalier_process::Command;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Cli, State, is_old, words};
use crate::claude::{Events, LAYOUT, SIGN_IN, arguments, settle_in, status_of, tokens};
use crate::heard::Heard;
use crate::home::Layout;
use crate::record::{Record, newest_first};
use crate::refusal::{refusal, usage_limit};
use crate::stream::{Dialect, Start};
use crate::surroundings::{open_plain, scratch, variable};
use crate::{End, Env};

/// After its `Stop` hook, another hook may send it back to work. Its record is given this long to tell.
const LONGEST_STOP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Interactive {
    home: PathBuf,
    began: Timestamp,
    records: BTreeMap<PathBuf, Option<Record>>,
    events: Events,
    session: String,
    /// By message, since each of a message's blocks repeats its usage.
    counted: HashMap<String, Usage>,
    used: Usage,
    answer: String,
    stopping: Option<(Instant, End)>,
    /// Its record ends with something other than a last answer.
    is_midway: bool,
    /// It has stopped only until subagents in the background report to it.
    is_delegating: bool,
}

fn settings() -> Value {
    let hook = |matcher: &str, signal: &str| json!([{"matcher": matcher, "hooks": [{"type": "command", "command": format!("\"$ESPALIER_SIGNAL\" {signal}")}]}]);
    let hooks = json!({
        "Stop": hook("", "done -"),
        "Notification": hook("permission_prompt|elicitation_dialog|idle_prompt", "waiting -"),
    });
    json!({"hooks": hooks, "disableAllHooks": false, "enableAllProjectMcpServers": true})
}

/// Answers the dialogs that `claude -p` never shows, in this conversation's copy of the account file.
fn answer_dialogs(home: &Path, folders: [&Path; 2], env: &Env) -> io::Result<()> {
    let path = home.join(".claude.json");
    let account = open_plain(&path).and_then(|file| serde_json::from_reader(io::BufReader::new(file)).ok());
    let mut account = Value::Object(account.unwrap_or_default());
    account["hasCompletedOnboarding"] = true.into();
    let answers = json!({"hasTrustDialogAccepted": true, "hasClaudeMdExternalIncludesWarningShown": true});
    account["projects"] = folders.iter().map(|folder| (folder.to_string_lossy(), answers.clone())).collect();
    if let Some(key) = variable(env, "ANTHROPIC_API_KEY").as_deref().and_then(Path::to_str).map(str::trim) {
        // It knows a key by its last twenty characters.
        account["customApiKeyResponses"] = json!({"approved": [key.get(key.len().saturating_sub(20)..)]});
    }
    // Replaced, not written to, as an earlier turn may have left a link there.
    let draft = tempfile::NamedTempFile::new_in(home)?;
    fs::write(&draft, account.to_string())?;
    Ok(draft.persist(path).map(drop)?)
}

impl Cli for Interactive {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<String> {
        settle_in(start, launch)?;
        (self.home, self.began) = (LAYOUT.folder(&launch.env).unwrap_or_default(), Timestamp::now());
        let tmp = scratch(start.turn);
        start.home.map_or(Ok(()), |home| answer_dialogs(&home.path, [&launch.dir, &tmp], &launch.env))?;
        let input = tempfile::NamedTempFile::new_in(tmp)?.keep()?.1;
        fs::write(&input, start.message)?;
        let mut arguments = arguments(start);
        // With no name it would send the whole prompt to a model, to have one made up.
        arguments.extend(["--name", "Espalier", "--settings", &settings().to_string()].map(str::to_owned));
        // It takes a first message of any length on standard input, and then turns to the terminal.
        Ok(format!("{} < {}", words(&arguments), shell_word(&input.to_string_lossy())))
    }

    fn follow(&mut self, state: &mut State, heard: &mut Heard) {
        let sessions = newest_first(self.home.join("projects")).flat_map(newest_first);
        let files = sessions.flat_map(|path| newest_first(path.join("subagents")).chain([path]));
        let mut records = std::mem::take(&mut self.records);
        for path in files.filter(|path| path.extension().is_some_and(|it| it == "jsonl")) {
            let record = records.entry(path).or_insert_with_key(|path| Record::open(&self.home, path));
            record.iter_mut().for_each(|record| record.read(|entry| self.entry(entry, state, heard)));
        }
        self.records = records;
        heard.usage = Usage { unpriced_tokens: self.used.tokens(), ..self.used };
        if let Some((_, end)) = self.stopping.take_if(|(since, _)| since.elapsed() > LONGEST_STOP)
            && !(self.is_midway || self.is_delegating)
        {
            *state = State::Resting(end);
        }
        if self.is_delegating {
            heard.excuse_silence();
        }
    }

    fn signalled(&mut self, said: State, state: &mut State) {
        match said {
            _ if matches!(state, State::Resting(_)) => {}
            State::Resting(end) => self.stopping = Some((Instant::now(), end)),
            said => *state = said,
        }
    }
}

impl Interactive {
    fn entry(&mut self, entry: &Value, state: &mut State, heard: &mut Heard) {
        if is_old(entry, self.began) {
            return;
        }
        let message = &entry["message"];
        if let Some(id) = message["id"].as_str() {
            let usage = tokens(&message["usage"]);
            self.used += usage.since(self.counted.insert(id.to_owned(), usage).unwrap_or_default());
        }
        if entry["isSidechain"] == true {
            return heard.progress();
        }
        if let Some(id) = entry["sessionId"].as_str().filter(|id| *id != self.session) {
            self.session = id.to_owned();
            heard.conversation(id);
        }
        let text = message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap_or_default();
        *state = match (entry["type"].as_str(), entry["subtype"].as_str()) {
            (Some("assistant"), _) if entry["isApiErrorMessage"] == true => {
                heard.say(text);
                State::Resting(failure(entry, text))
            }
            (Some("user"), _) if text.starts_with("[Request interrupted by user") => {
                State::Waiting("it was interrupted".to_owned())
            }
            (Some(kind @ ("assistant" | "user")), _) => {
                (self.is_midway, self.is_delegating) = (message["stop_reason"] != "end_turn", false);
                if kind == "assistant" {
                    self.answer = text.to_owned();
                } else if !text.is_empty() {
                    // A new message, from a person or a hook, puts off the end.
                    self.stopping = None;
                    heard.excuse_silence();
                }
                self.events.event(entry, heard);
                State::Working
            }
            (Some("system"), Some("turn_duration")) if has_work_pending(entry) => {
                self.is_delegating = true;
                State::Working
            }
            (Some("system"), Some("turn_duration")) if !matches!(state, State::Resting(_)) => {
                self.stopping = None;
                State::Resting(End::Finished(std::mem::take(&mut self.answer)))
            }
            _ => return,
        };
    }
}

/// As in `"pendingBackgroundAgentCount": 1`.
fn has_work_pending(entry: &Value) -> bool {
    entry.as_object().into_iter().flatten().any(|(key, count)| key.starts_with("pending") && count.as_u64() > Some(0))
}

fn failure(entry: &Value, said: &str) -> End {
    let invalid = (entry["error"] == "invalid_request").then_some(400);
    let status = status_of(&entry["error"]).or(invalid).or(entry["apiErrorStatus"].as_u64());
    if entry["apiError"] == "usage_limit_reached" || said.contains("hit your") {
        let resets_at = entry["quotaLimits"]["resetsAt"].as_i64().and_then(|it| Timestamp::from_second(it).ok());
        return usage_limit("claude", said, resets_at);
    }
    refusal("claude", status, said, SIGN_IN)
}
