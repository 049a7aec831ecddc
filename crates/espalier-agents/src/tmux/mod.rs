//! An interactive CLI in a tmux server of its own, inside the sandbox. The CLI says when its turn is
//! over, by a hook or in its record of the conversation. The screen is for people, and decides nothing.

mod claude;
mod codex;
mod terminal;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use espalier_core::text::{headline, shell_word};
use espalier_core::usage::Budget;
use espalier_process::Command;
use jiff::Timestamp;
use serde_json::Value;

pub use self::terminal::Terminal;
use crate::command::{NOT_EXECUTABLE, NOT_FOUND, PROVIDER_UNAVAILABLE, program, unavailable};
use crate::heard::Heard;
use crate::home::Layout;
use crate::stream::{self, Dialect, Start};
use crate::surroundings::{scratch, variable};
use crate::{Agent, Claude, Codex, End, Env, Footprint, Login, Note, Reply, Role, Turn};

/// Linux takes 128 KB in one argument or variable.
const LONGEST_ARGUMENT: usize = 100_000;
/// A CLI that has not taken up its prompt by now is likely to be showing a dialog.
const USUAL_START: Duration = Duration::from_secs(30);

pub struct TmuxAgent {
    command: String,
}

impl TmuxAgent {
    pub fn new(command: &str) -> Self {
        Self { command: command.trim().to_owned() }
    }

    /// The built-in agent whose CLI the command starts, and how to run that in a terminal.
    fn known(&self) -> Option<(&'static dyn Agent, Box<dyn Cli>)> {
        match self.command.split_whitespace().next()? {
            "claude" => Some((&Claude, Box::<claude::Interactive>::default())),
            "codex" => Some((&Codex, Box::<codex::Interactive>::default())),
            _ => None,
        }
    }
}

impl Agent for TmuxAgent {
    fn find(&self, operator: &Env) -> Result<(), String> {
        which::which_in("tmux", variable(operator, "PATH"), "/")
            .or(Err("`tmux` is not on PATH; install version 3.2 or later, or choose another `agent`"))?;
        self.known().map_or(Ok(()), |(agent, _)| agent.find(operator))
    }

    fn footprint(&self, operator: &Env) -> Footprint {
        self.known().map(|(agent, _)| agent.footprint(operator)).unwrap_or_default()
    }

    fn login(&self, launch: Command) -> Login {
        self.known().map_or(Login::Unknown, |(agent, _)| agent.login(launch))
    }

    fn is_a_model(&self) -> bool {
        true
    }

    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        // In a terminal Codex asks before it opens a folder that it may not trust, and no setting answers.
        let has_settings = turn.launch.dir.join(".codex").symlink_metadata().is_ok();
        if program(&self.command) == "codex" && turn.role == Role::Audit && has_settings {
            return Codex.take_turn(turn, listener);
        }
        let pane = || Pane {
            command: &self.command,
            cli: self.known().map(|(_, cli)| cli),
            budget: turn.budget,
            opened: None,
            started: Instant::now(),
            state: State::Starting,
            shown: None,
            is_announced: false,
        };
        stream::take_turn(program(&self.command), pane, &turn, listener)
    }
}

/// A CLI that Espalier has settings for.
trait Cli {
    fn layout(&self) -> &'static Layout;
    /// Readies it, and returns the shell text that follows its name.
    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<String>;
    /// Reads what is new in its record of the conversation.
    fn follow(&mut self, state: &mut State, heard: &mut Heard);
    /// What a signal from one of its hooks means.
    fn signalled(&mut self, said: State, state: &mut State) {
        *state = said;
    }
}

#[derive(Debug, PartialEq)]
enum State {
    Starting,
    Working,
    Waiting(String),
    /// It has ended its turn, but a person could give it another.
    Resting(End),
}

struct Pane<'a> {
    command: &'a str,
    cli: Option<Box<dyn Cli>>,
    budget: Budget,
    opened: Option<Opened>,
    started: Instant,
    state: State,
    /// Why it was last said to be waiting.
    shown: Option<String>,
    /// A quick agent can signal before its terminal is announced, and a wait is posted with the terminal.
    is_announced: bool,
}

struct Opened {
    terminal: Terminal,
    /// A person who has stepped in holds a lock on this.
    visitors: File,
}

/// `message` without the characters that terminal programs drop or act on. `file` has it as it was.
fn typable(message: &str, file: &Path) -> String {
    let text = message.replace(|it: char| it.is_control() && !matches!(it, '\n' | '\t'), "");
    if text == message {
        return text;
    }
    format!("{text}\n\nThis message has lost its control characters. The file {} has them.", file.display())
}

/// What stands in for a message that is too long to be an argument.
fn pointer(file: &Path) -> String {
    format!("Your instructions are in the file {}. Read all of it, to its end, and follow them.", file.display())
}

fn words(arguments: &[String]) -> String {
    arguments.iter().map(|argument| shell_word(argument)).collect::<Vec<_>>().join(" ")
}

/// Whether an entry in a CLI's record is from before this start of it.
fn is_old(entry: &Value, began: Timestamp) -> bool {
    entry["timestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok()).is_none_or(|time| time < began)
}

/// A signal's text. Hooks pass on JSON, which holds it under one of `keys`.
fn text_of(signal: &Value, keys: &[&str]) -> String {
    let bytes = hex::decode(signal["hex"].as_str().unwrap_or_default()).unwrap_or_default();
    let payload: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let inner = keys.iter().find_map(|key| payload[key].as_str());
    inner.map_or_else(|| String::from_utf8_lossy(&bytes).into_owned(), str::to_owned)
}

impl Dialect for Pane<'_> {
    const IS_HEADLESS: bool = false;

    fn layout(&self) -> Option<&'static Layout> {
        self.cli.as_ref().map(|cli| cli.layout())
    }

    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<()> {
        let folder = tempfile::Builder::new().prefix("tmux-").tempdir_in(scratch(start.turn))?.keep();
        let [prompt, signal] = ["prompt.md", "signal"].map(|name| folder.join(name));
        launch.env.insert("ESPALIER_PROMPT_FILE".into(), prompt.clone().into());
        launch.env.insert("ESPALIER_SIGNAL".into(), signal.clone().into());
        launch.env.extend(start.turn.model.map(|model| ("ESPALIER_MODEL".into(), model.into())));
        let message = &typable(start.message, &prompt);
        let opening = if message.len() <= LONGEST_ARGUMENT { message.clone() } else { pointer(&prompt) };
        // Claude Code and Codex get it from the shell alone, and their commands do not inherit it.
        let (export, command) = match &mut self.cli {
            Some(cli) => ("", format!("{} {}", self.command, cli.prepare(&Start { message, ..*start }, launch)?)),
            None => ("export ", self.command.to_owned()),
        };
        let pane = format!(
            "{export}ESPALIER_PROMPT={}\ntrap : INT\n(eval {})\n\"$ESPALIER_SIGNAL\" exited $?\n",
            shell_word(&opening),
            shell_word(&command)
        );
        fs::write(folder.join("pane"), pane)?;
        fs::write(&prompt, start.message)?;
        fs::write(folder.join("tmux.conf"), include_str!("tmux.conf"))?;
        fs::write(&signal, include_str!("signal.sh"))?;
        fs::set_permissions(&signal, fs::Permissions::from_mode(0o700))?;

        let workspace = std::mem::replace(&mut launch.dir, folder.clone()).to_string_lossy().replace('#', "##");
        launch.argv = ["/bin/sh", "-c", include_str!("serve.sh"), "tmux", &workspace].map(Into::into).into();
        let terminal = Terminal::new(folder, launch.sandbox.as_ref());
        self.opened = Some(Opened { visitors: File::create(terminal.visitors())?, terminal });
        Ok(())
    }

    fn event(&mut self, signal: &Value, heard: &mut Heard) {
        let text = text_of(signal, &["last_assistant_message", "last-assistant-message", "prompt_response", "message"]);
        let said = match signal["signal"].as_str().unwrap_or_default() {
            "open" => {
                self.is_announced = true;
                self.opened.iter().for_each(|opened| heard.note(Note::Terminal(&opened.terminal)));
                return self.look(heard);
            }
            "exited" => return self.exited(text.parse().unwrap_or(1), heard),
            "working" => State::Working,
            "waiting" if text.trim().is_empty() => State::Waiting("it did not say why".to_owned()),
            "waiting" => State::Waiting(headline(&text, 400)),
            "done" => State::Resting(End::Finished(text)),
            "failed" => State::Resting(End::Failed(format!("said that it failed: {text}"))),
            "unavailable" => State::Resting(unavailable(&text)),
            _ => return,
        };
        match &mut self.cli {
            Some(cli) => {
                cli.follow(&mut self.state, heard);
                cli.signalled(said, &mut self.state);
            }
            None => self.state = said,
        }
        self.look(heard);
    }

    fn look(&mut self, heard: &mut Heard) {
        match &mut self.cli {
            Some(cli) => cli.follow(&mut self.state, heard),
            // Nothing tells whether its model is silent.
            None => heard.progress(),
        }
        if heard.end.is_some() {
            return;
        }
        let has_visitor = self.opened.as_ref().is_some_and(Opened::has_visitor);
        let waiting = match &self.state {
            State::Resting(_) if !has_visitor => return self.rest(heard),
            State::Resting(_) => Some("it has ended its turn, and goes on when you detach".to_owned()),
            State::Waiting(why) => Some(why.clone()),
            State::Starting if self.cli.is_some() && self.started.elapsed() > USUAL_START => {
                Some("it has not taken up its prompt, and may be showing a dialog".to_owned())
            }
            State::Starting | State::Working => None,
        };
        if has_visitor || self.state != State::Working {
            heard.excuse_silence();
        }
        if self.state == State::Working {
            heard.keep_within(self.budget);
        }
        if self.is_announced && waiting != self.shown {
            waiting.iter().for_each(|why| heard.say(&format!("[waits for a person: {why}]")));
            heard.note(Note::Waiting(waiting.as_deref()));
            self.shown = waiting;
        }
    }

    fn is_ready_to_stop(&mut self, heard: &mut Heard) -> bool {
        self.rest(heard);
        self.shown.iter().for_each(|why| heard.conclude(End::Unattended(why.clone())));
        true
    }

    /// A CLI's record says more than its last screen, unless the turn ended for no reason that it gives.
    fn remarks(&self, screen: String, end: Option<&End>) -> String {
        let is_explained = !matches!(end, None | Some(End::Failed(_) | End::Unattended(_)));
        if self.cli.is_some() && is_explained { String::new() } else { screen }
    }
}

impl Opened {
    fn has_visitor(&self) -> bool {
        self.visitors.try_lock().map(|()| self.visitors.unlock()).is_err()
    }
}

impl Pane<'_> {
    /// Concludes the turn, if the CLI has ended it.
    fn rest(&mut self, heard: &mut Heard) {
        let State::Resting(end) = std::mem::replace(&mut self.state, State::Working) else { return };
        if let (End::Finished(answer), None) = (&end, &self.cli) {
            heard.say(answer);
        }
        heard.conclude(end);
    }

    fn exited(&mut self, status: i32, heard: &mut Heard) {
        self.cli.iter_mut().for_each(|cli| cli.follow(&mut self.state, heard));
        self.rest(heard);
        heard.conclude(match status {
            0 => End::Finished(String::new()),
            PROVIDER_UNAVAILABLE => unavailable(&format!("exit {status}")),
            NOT_EXECUTABLE | NOT_FOUND => End::Misconfigured(format!(
                "`{}` cannot be started (exit {status}). Correct the agent's `tmux`.",
                program(self.command)
            )),
            _ => End::Failed(format!("exited {status}")),
        });
    }
}
