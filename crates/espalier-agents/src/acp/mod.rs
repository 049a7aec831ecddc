//! Any agent that speaks the Agent Client Protocol on its standard input and output.

mod client;
mod meter;

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use agent_client_protocol::v1::schema::{
    ContentBlock, EnvVariable, McpServer, McpServerStdio, PromptResponse, SessionUpdate, StopReason, ToolCallContent,
    ToolCallId, ToolCallStatus,
};
use agent_client_protocol::{Error, ErrorCode};

use espalier_core::text::{duration, headline};
use espalier_core::usage::{Budget, Usage};
use espalier_process::{Command, Tail};
use serde_json::Value;

use self::client::{Client, Errand, News, Setback};
use self::meter::Meter;
use crate::command::{program, shell_command};
use crate::heard::Heard;
use crate::home::Layout;
use crate::refusal::{is_error_status, refusal, stated_status, usage_limit};
use crate::stream::{self, Dialect, Start};
use crate::surroundings::variable;
use crate::{Agent, End, Note, Reply, TOOLS_VARIABLE, Turn};

/// Long enough for `npx` to fetch an agent first.
const LONGEST_START: Duration = Duration::from_mins(3);
const LONGEST_ANSWER: usize = 256 << 10;

/// What differs between agents that speak the protocol.
pub trait Speaker {
    /// What messages call it.
    fn name(&self) -> &str;
    /// How its user signs in.
    fn sign_in(&self) -> &str;
    fn layout(&self) -> Option<&'static Layout> {
        None
    }
    /// Whether the tokens that it reports are for one turn, where the protocol asks for the session's.
    fn counts_by_turn(&self) -> bool {
        false
    }
    fn prepare(&self, start: &Start, launch: &mut Command) -> io::Result<()>;
}

pub struct AcpAgent {
    command: String,
}

impl AcpAgent {
    pub fn new(command: &str) -> Self {
        Self { command: command.to_owned() }
    }
}

impl Speaker for AcpAgent {
    fn name(&self) -> &str {
        program(&self.command)
    }

    fn sign_in(&self) -> &str {
        "sign in to it, or pass its key with `env`"
    }

    fn prepare(&self, start: &Start, launch: &mut Command) -> io::Result<()> {
        *launch = shell_command(start.turn, &self.command);
        Ok(())
    }
}

impl Agent for AcpAgent {
    fn is_a_model(&self) -> bool {
        true
    }

    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        take_turn(self, &turn, listener)
    }
}

pub fn take_turn(speaker: &dyn Speaker, turn: &Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
    let session = || Session {
        speaker,
        budget: turn.budget,
        client: None,
        stage: Stage::Starting(Instant::now()),
        is_resumed: false,
        meter: Meter::default(),
        tools: HashSet::new(),
        answer: Tail::new(LONGEST_ANSWER),
        unsaid: String::new(),
    };
    stream::take_turn(speaker.name(), session, turn, listener)
}

#[derive(PartialEq)]
enum Stage {
    /// Updates that come now only replay the past.
    Starting(Instant),
    Working,
    Cancelling,
    Over,
}

struct Session<'a> {
    speaker: &'a dyn Speaker,
    budget: Budget,
    client: Option<Client>,
    stage: Stage,
    is_resumed: bool,
    meter: Meter,
    tools: HashSet<ToolCallId>,
    /// What the model has said since its last tool call.
    answer: Tail,
    /// The start of a line. The transcript takes whole ones.
    unsaid: String,
}

/// `espalier mcp`. The protocol wants an absolute path, and promises a server no variable that is not named.
fn tool_server(launch: &Command) -> Option<McpServer> {
    let espalier = which::which_in("espalier", variable(&launch.env, "PATH"), "/").ok()?;
    let address = EnvVariable::new(TOOLS_VARIABLE, variable(&launch.env, TOOLS_VARIABLE)?.to_string_lossy());
    Some(McpServer::Stdio(McpServerStdio::new("espalier", espalier).args(vec!["mcp".to_owned()]).env(vec![address])))
}

impl Dialect for Session<'_> {
    const IS_HEADLESS: bool = false;

    fn layout(&self) -> Option<&'static Layout> {
        self.speaker.layout()
    }

    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<()> {
        self.speaker.prepare(start, launch)?;
        self.is_resumed = start.resume.is_some();
        self.client = Some(Client::new(Errand {
            folder: launch.dir.clone(),
            servers: tool_server(launch).filter(|_| start.turn.has_tools).into_iter().collect(),
            model: start.turn.model.map(str::to_owned),
            resume: start.resume.map(str::to_owned),
            message: start.message.to_owned(),
        })?);
        Ok(())
    }

    fn event(&mut self, event: &Value, heard: &mut Heard) {
        self.client.iter_mut().for_each(|client| client.hear(event.to_string()));
        self.advance(heard);
    }

    fn look(&mut self, heard: &mut Heard) {
        let Stage::Starting(since) = self.stage else { return };
        heard.excuse_silence();
        if since.elapsed() > LONGEST_START {
            let how = format!("opened no session in {}", duration(LONGEST_START));
            self.end(Err(Setback::Unfit(how)), heard);
        }
    }

    fn more_input(&mut self, heard: &mut Heard) -> Option<Vec<u8>> {
        self.advance(heard);
        self.client.as_mut().map(Client::lines_for_agent)
    }

    fn is_ready_to_stop(&mut self, heard: &mut Heard) -> bool {
        if self.stage == Stage::Working {
            self.stage = Stage::Cancelling;
            self.client.iter_mut().for_each(Client::cancel);
            heard.say(&std::mem::take(&mut self.unsaid));
        }
        self.stage != Stage::Cancelling
    }

    /// The protocol leaves standard error to the agent's log, which matters only when something went wrong.
    fn remarks(&self, errors: String, end: Option<&End>) -> String {
        let is_telling = |line: &&str| !line.starts_with("    at ") && !matches!(end, Some(End::Finished(_)));
        errors.split_inclusive('\n').filter(is_telling).collect()
    }
}

impl Session<'_> {
    fn advance(&mut self, heard: &mut Heard) {
        for news in self.client.as_mut().map(Client::advance).unwrap_or_default() {
            match news {
                News::Prompted(id) => {
                    let before = if self.speaker.counts_by_turn() { Usage::default() } else { heard.reported };
                    (self.stage, self.meter) = (Stage::Working, Meter::new(self.is_resumed.then_some(before)));
                    heard.excuse_silence();
                    id.inspect(|id| heard.conversation(id));
                }
                News::Update(_) if matches!(self.stage, Stage::Starting(_)) => {}
                News::Update(update) => self.update(*update, heard),
                News::Ended(ended) => self.end(ended, heard),
            }
        }
    }

    fn update(&mut self, update: SessionUpdate, heard: &mut Heard) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                self.answer.push(text(&chunk.content).as_bytes());
                self.unsaid += text(&chunk.content);
                if text(&chunk.content).contains('\n') || self.unsaid.len() > LONGEST_ANSWER {
                    let rest = self.unsaid.split_off(self.unsaid.rfind('\n').map_or(self.unsaid.len(), |at| at + 1));
                    heard.note(Note::Output(std::mem::replace(&mut self.unsaid, rest).as_bytes()));
                }
            }
            SessionUpdate::ToolCall(call) => {
                heard.say(&std::mem::take(&mut self.unsaid));
                self.answer = Tail::new(LONGEST_ANSWER);
                heard.act(&call.title);
                self.follow_tool(call.tool_call_id, call.status, &call.content, heard);
            }
            SessionUpdate::ToolCallUpdate(call) => {
                let content = call.fields.content.unwrap_or_default();
                call.fields.status.inspect(|status| self.follow_tool(call.tool_call_id, *status, &content, heard));
            }
            SessionUpdate::UsageUpdate(usage) => {
                self.meter.update(&usage);
                (heard.usage, heard.reported) = (self.meter.used(), self.meter.reported());
                if self.stage == Stage::Working {
                    heard.keep_within(self.budget);
                }
            }
            SessionUpdate::AgentThoughtChunk(_) | SessionUpdate::Plan(_) => {}
            // The rest come from the agent itself, and show nothing of its model.
            _ => return,
        }
        heard.progress();
    }

    fn follow_tool(&mut self, id: ToolCallId, status: ToolCallStatus, content: &[ToolCallContent], heard: &mut Heard) {
        if matches!(status, ToolCallStatus::Completed | ToolCallStatus::Failed) {
            self.tools.remove(&id);
            for part in content {
                if let ToolCallContent::Content(part) = part {
                    heard.tool_output(text(&part.content));
                }
            }
        } else {
            self.tools.insert(id);
        }
        heard.tools_running = self.tools.len();
    }

    fn end(&mut self, ended: Result<PromptResponse, Setback>, heard: &mut Heard) {
        heard.say(&std::mem::take(&mut self.unsaid));
        if let Ok(PromptResponse { usage: Some(usage), .. }) = &ended {
            self.meter.finish(usage);
            (heard.usage, heard.reported) = (self.meter.used(), self.meter.reported());
        }
        // Whatever it answers to a cancellation, it has not finished.
        if std::mem::replace(&mut self.stage, Stage::Over) == Stage::Cancelling {
            return;
        }
        let failed = |how: &str| End::Failed(how.to_owned());
        let end = match ended.map(|response| response.stop_reason) {
            Ok(reason) => {
                heard.progress();
                match reason {
                    StopReason::EndTurn => End::Finished(self.answer.text()),
                    StopReason::MaxTokens => failed("ran out of context"),
                    StopReason::MaxTurnRequests => failed("reached its own limit on requests in a turn"),
                    StopReason::Refusal => failed("refused the task"),
                    _ => failed("broke off its turn"),
                }
            }
            Err(Setback::Forgotten) => failed("has forgotten the conversation"),
            Err(Setback::Unfit(how)) => End::Misconfigured(format!(
                "`{}` {}. Check the agent in the plan.",
                self.speaker.name(),
                headline(&how, 400)
            )),
            Err(Setback::Error(error)) => failure(self.speaker, &error),
        };
        heard.conclude(end);
    }
}

fn text(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(block) = block { &block.text } else { "" }
}

/// The protocol has a code only for a missing login. Other trouble comes as an HTTP status, or as prose.
fn failure(speaker: &dyn Speaker, error: &Error) -> End {
    const MEANINGS: [(&str, Option<u64>); 7] = [
        ("rate limit", Some(429)),
        ("rate_limit", Some(429)),
        ("overloaded", Some(503)),
        ("credit balance", Some(402)),
        ("fetch failed", None),
        ("connection error", None),
        ("stream disconnected", None),
    ];
    // A provider's own reply is often passed on whole.
    let reply: Value = serde_json::from_str(&error.message).unwrap_or_default();
    let message = reply["error"]["message"].as_str().unwrap_or(&error.message);
    let said = error.data.as_ref().map_or(message.to_owned(), |data| format!("{message} {data}"));
    let words = said.to_lowercase();
    if ["usage limit", "daily quota"].iter().any(|limit| words.contains(limit)) {
        return usage_limit(speaker.name(), &said, None);
    }
    let status = match error.code {
        ErrorCode::AUTH_REQUIRED => Some(401),
        // Google answers a wrong key with 400.
        _ if words.contains("api key not valid") => Some(401),
        code => u64::try_from(i32::from(code)).ok().filter(is_error_status).or_else(|| stated_status(&said)),
    };
    match status.map(Some).or_else(|| MEANINGS.iter().find(|(sign, _)| words.contains(sign)).map(|it| it.1)) {
        Some(status) => refusal(speaker.name(), status, &said, speaker.sign_in()),
        None => End::Failed(format!("ended its turn with an error: {}", headline(&said, 400))),
    }
}

#[cfg(test)]
mod tests {
    use espalier_core::outcome::Reason;

    use super::*;

    #[test]
    fn an_error_is_the_providers_only_if_it_says_so() {
        let cases = [
            (-32000, "Authentication required", Some(Reason::SignedOut)),
            (400, r#"{"error": {"message": "API key not valid. Pass a valid one."}}"#, Some(Reason::SignedOut)),
            (429, "Slow down", Some(Reason::RateLimit)),
            (500, "You have exhausted your daily quota on this model.", Some(Reason::UsageLimit)),
            (-32603, "Internal error: API Error: 529", Some(Reason::Overloaded)),
            (-32603, "unexpected status 502 Bad Gateway", Some(Reason::Unavailable)),
            (-32603, "TypeError: fetch failed", Some(Reason::Unavailable)),
            (-32603, "cannot read line 429 of status 5000", None),
        ];
        for (code, message, reason) in cases {
            match failure(&AcpAgent::new("agent"), &Error::new(code, message)) {
                End::Unavailable(outage) => assert_eq!(Some(outage.reason), reason, "{message}"),
                end => assert!(reason.is_none() && matches!(end, End::Failed(_)), "{message}"),
            }
        }
    }
}
