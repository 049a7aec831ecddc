//! Codex in a terminal. Its record of the conversation says when a turn ends, so it needs no hook,
//! and no leave to run hooks that the user has not approved.

use std::io;
use std::path::PathBuf;

use espalier_process::Command;
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use super::{Cli, State, is_old, words};
use crate::End;
use crate::codex::{LAYOUT, arguments, count_entry, failure, rollouts, trust};
use crate::heard::Heard;
use crate::home::Layout;
use crate::record::Record;
use crate::stream::Start;

#[derive(Default)]
pub struct Interactive {
    home: PathBuf,
    began: Timestamp,
    rollout: Option<Record>,
}

impl Cli for Interactive {
    fn layout(&self) -> &'static Layout {
        &LAYOUT
    }

    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<String> {
        (self.home, self.began) = (LAYOUT.folder(&launch.env).unwrap_or_default(), Timestamp::now());
        let mut all: Vec<_> = start.resume.iter().flat_map(|id| ["resume", id]).map(str::to_owned).collect();
        all.extend(arguments(start.turn));
        // A shared server would run its commands outside the sandbox. The rest answers its dialogs.
        let trusted = trust(&launch.dir, "trusted");
        let more = ["--no-daemon", "-c", "check_for_update_on_startup=false", "-c", &trusted, "--"];
        all.extend(more.map(str::to_owned));
        Ok(format!("{} \"$ESPALIER_PROMPT\"", words(&all)))
    }

    fn follow(&mut self, state: &mut State, heard: &mut Heard) {
        if self.rollout.is_none() {
            // The folder is this conversation's own, and any later record is a subagent's.
            self.rollout = rollouts(&self.home).last().and_then(|path| Record::open(&self.home, &path));
        }
        let Some(rollout) = &mut self.rollout else { return };
        rollout.read(|entry| {
            if let Some(id) = entry["payload"]["id"].as_str().filter(|_| entry["type"] == "session_meta") {
                heard.conversation(id);
            }
            if !is_old(entry, self.began) {
                count_entry(entry, heard);
                hear(&entry["payload"], state, heard);
            }
        });
    }
}

fn hear(payload: &Value, state: &mut State, heard: &mut Heard) {
    let text = |key: &str| payload[key].as_str().unwrap_or_default();
    let parts = |key: &str| payload[key].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    match text("type") {
        "task_started" => return *state = State::Working,
        "turn_aborted" => return *state = State::Waiting("it was interrupted".to_owned()),
        "task_complete" => {
            return *state = State::Resting(match payload["error"]["message"].as_str() {
                Some(said) => failure(said, &ZonedDateTime::now()),
                None => End::Finished(text("last_agent_message").to_owned()),
            });
        }
        "function_call" | "custom_tool_call" => {
            let input: Value = serde_json::from_str(text("arguments")).unwrap_or_default();
            heard.tools_running += 1;
            heard.act(input["cmd"].as_str().unwrap_or(&format!("{} {}", text("name"), text("input"))));
            if text("name") == "request_user_input" {
                *state = State::Waiting("it has a question".to_owned());
            }
        }
        "function_call_output" | "custom_tool_call_output" => {
            heard.tools_running = heard.tools_running.saturating_sub(1);
            for output in parts("output").chain([text("output")]) {
                heard.tool_output(output.split_once("\nOutput:\n").map_or(output, |(_, printed)| printed));
            }
            *state = State::Working;
        }
        "message" if text("role") == "assistant" => parts("content").for_each(|said| heard.say(said)),
        "reasoning" => {}
        _ => return,
    }
    heard.progress();
}
