//! Any program as an agent: the prompt on standard input, the verdict in its exit status.

use std::io;

use espalier_core::outcome::Reason;
use espalier_core::text::headline;
use espalier_process::{Command, Ending, Stream, Tail};

use crate::{Agent, End, Note, Reply, Turn};

/// `EX_TEMPFAIL` of sysexits.h.
pub const PROVIDER_UNAVAILABLE: i32 = 75;
pub const NOT_EXECUTABLE: i32 = 126;
pub const NOT_FOUND: i32 = 127;

pub struct CommandAgent {
    command: String,
}

impl CommandAgent {
    pub fn new(command: &str) -> Self {
        Self { command: command.to_owned() }
    }
}

/// A plan's own command for `turn`, told of the model that the plan names.
pub fn shell_command(turn: &Turn, text: &str) -> Command {
    let mut launch = turn.launch.clone().shell(text);
    launch.env.extend(turn.model.map(|model| ("ESPALIER_MODEL".into(), model.into())));
    launch
}

/// What messages call a command.
pub fn program(command: &str) -> &str {
    command.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default()
}

pub fn unavailable(how: &str) -> End {
    let message = format!("The agent said that its provider is unavailable ({}).", headline(how, 400));
    End::outage(Reason::Unavailable, message)
}

impl Agent for CommandAgent {
    fn take_turn(&self, turn: Turn, listener: &mut dyn FnMut(Note)) -> io::Result<Reply> {
        let launch = shell_command(&turn, &self.command);
        let (mut answer, mut errors) = (Tail::new(64 << 10), Tail::new(1 << 10));
        let exit = launch.run(turn.prompt.as_bytes(), &mut |stream, bytes: &[u8]| {
            if stream == Stream::Out { &mut answer } else { &mut errors }.push(bytes);
            listener(Note::Output(bytes));
        })?;
        let program = program(&self.command);
        let end = match exit.ending {
            Ending::Exited(0) => End::Finished(answer.text()),
            Ending::Exited(PROVIDER_UNAVAILABLE) => unavailable(&format!("exit {PROVIDER_UNAVAILABLE}")),
            // The shell could not start the agent itself, as opposed to something that the agent ran.
            Ending::Exited(NOT_EXECUTABLE | NOT_FOUND)
                if errors.text().starts_with("/bin/sh: ") && errors.text().contains(&format!(" {program}: ")) =>
            {
                End::Misconfigured(format!("{}. Correct the agent's `command`.", headline(&errors.text(), 200)))
            }
            Ending::TimedOut => End::TimedOut,
            Ending::Cancelled => End::Cancelled,
            ending => End::Failed(ending.to_string()),
        };
        Ok(end.into())
    }
}
