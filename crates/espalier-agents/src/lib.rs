//! The coding agents that Espalier can drive. Each is one file behind [`Agent`], and none knows
//! anything of git or gates.

mod acp;
mod claude;
mod codex;
mod command;
mod gemini;
mod heard;
mod home;
mod lines;
mod login;
mod record;
mod refusal;
mod stream;
mod surroundings;
mod tmux;

use std::collections::BTreeMap;
use std::ffi::OsString;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use espalier_core::outcome::{Conversation, Outage, Reason};
use espalier_core::plan::{AgentKind, AgentSpec};
use espalier_core::usage::{Budget, Usage};
use espalier_process::Command;

use acp::AcpAgent;
use claude::Claude;
use codex::Codex;
use command::CommandAgent;
use gemini::Gemini;
pub use tmux::Terminal;
use tmux::TmuxAgent;

pub type Env = BTreeMap<OsString, OsString>;

pub const TOOLS_VARIABLE: &str = "ESPALIER_SOCKET";

/// Something that works on the files in a folder when it is given a prompt.
///
/// Only [`take_turn`](Self::take_turn) is needed. Turns of many tasks run at once, each on a thread of its own.
/// Retries, pauses, sealing and judging are the conductor's business.
pub trait Agent: Send + Sync {
    /// Whether it can be started at all. An error says what is missing and how to get it.
    fn find(&self, _operator: &Env) -> Result<(), String> {
        Ok(())
    }

    /// What it needs from the operator beyond what all work gets.
    fn footprint(&self, _operator: &Env) -> Footprint {
        Footprint::default()
    }

    /// Whether it is signed in, where that can be told for free. `launch` has its environment.
    fn login(&self, _launch: Command) -> Login {
        Login::Unknown
    }

    /// Whether a model is behind it, which can follow instructions such as the proof loop.
    fn is_a_model(&self) -> bool {
        false
    }

    /// Runs one turn to its end. An error is the system's fault, never the agent's.
    ///
    /// Run programs through `turn.launch`, which confines them, keeps to the time limit and leaves none alive.
    /// Work that is done in this process has no sandbox, and must itself heed `turn.launch.cancel` and `timeout`.
    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply>;
}

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Its vendor's key, endpoint and proxy variables.
    pub env: Env,
    /// Its files and folders in the user's home, which no work may write.
    pub state: Vec<PathBuf>,
    /// The file among them that holds its login, which other work may not read.
    pub login: Option<PathBuf>,
    /// Any others that may hold a key, and are hidden likewise.
    pub keys: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Login {
    SignedIn,
    /// What is wrong, and after a semicolon what to do about it.
    SignedOut(String),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Build,
    /// Must load no instructions, hooks or servers from the workspace.
    Audit,
}

pub struct Turn<'a> {
    pub role: Role,
    pub prompt: &'a str,
    pub model: Option<&'a str>,
    /// A conversation to take up again. If that cannot be done, `prompt` starts a new one.
    pub resume: Option<&'a Conversation>,
    /// What a resumed conversation is told.
    pub follow_up: &'a str,
    pub budget: Budget,
    /// How long the model may leave the agent waiting.
    pub silence: Duration,
    /// The plan wants a sandbox and the system offers none, so the agent should use its own.
    pub confine_itself: bool,
    /// Whether to attach the MCP server `espalier mcp`, which finds its conductor in [`TOOLS_VARIABLE`].
    pub has_tools: bool,
    /// Where a sandboxed CLI's conversations are kept. Each is a folder, whose name and a `/` start its id.
    pub conversations: &'a Path,
    /// Where its copy of the login is kept.
    pub logins: &'a Path,
    /// The variables that are for the CLI alone, and not for the commands that its model runs.
    pub withheld: &'a [String],
    /// The folder, environment, sandbox and time limit. The agent supplies the arguments.
    pub launch: Command,
}

/// What an agent reports while it works.
#[derive(Debug, PartialEq)]
pub enum Note<'a> {
    /// Text for the transcript.
    Output(&'a [u8]),
    /// What it is doing now, in a few words.
    Activity(&'a str),
    /// What this turn has used so far.
    Usage(Usage),
    /// The id by which this conversation can be resumed.
    Conversation(&'a str),
    /// Where a person can join it, until the turn ends.
    Terminal(&'a Terminal),
    /// Why it waits for a person there, or `None` once it goes on.
    Waiting(Option<&'a str>),
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub end: End,
    /// What this turn used.
    pub usage: Usage,
    /// What the CLI says the whole conversation has used.
    pub reported: Usage,
}

#[derive(Debug, PartialEq)]
pub enum End {
    /// It ended its turn, with this last answer. That is no evidence of anything.
    Finished(String),
    /// It gave up or broke down.
    Failed(String),
    Unavailable(Outage),
    /// The plan asks for something that the CLI or its provider rejects, such as an unknown model.
    Misconfigured(String),
    OverBudget,
    /// Its time ran out while it waited for a person, for this reason.
    Unattended(String),
    TimedOut,
    Cancelled,
}

impl End {
    /// The provider's trouble, with no word on when it ends.
    fn outage(reason: Reason, message: String) -> Self {
        Self::Unavailable(Outage { reason, message, resets_at: None })
    }
}

impl From<End> for Reply {
    fn from(end: End) -> Self {
        Self { end, usage: Usage::default(), reported: Usage::default() }
    }
}

/// The built-in agents, and over them those that a plan defines.
pub fn roster(defined: &BTreeMap<String, AgentSpec>) -> BTreeMap<String, Arc<dyn Agent>> {
    let built_in: [(&str, Arc<dyn Agent>); 3] =
        [("claude", Arc::new(Claude)), ("codex", Arc::new(Codex)), ("gemini", Arc::new(Gemini))];
    let make = |spec: &AgentSpec| -> Arc<dyn Agent> {
        match spec.kind {
            AgentKind::Command => Arc::new(CommandAgent::new(&spec.command)),
            AgentKind::Acp => Arc::new(AcpAgent::new(&spec.command)),
            AgentKind::Tmux => Arc::new(TmuxAgent::new(&spec.command)),
        }
    };
    let own = defined.iter().map(|(name, spec)| (name.as_str(), make(spec)));
    built_in.into_iter().chain(own).map(|(name, agent)| (name.to_owned(), agent)).collect()
}
