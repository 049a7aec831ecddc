//! Joins a person's terminal to an agent's tmux server.
//!
//! The agent controls that server, and a tmux client obeys its server: it hands over its environment and
//! its terminal, and runs commands when told to. So the client is work like any other. It runs under the
//! supervisor, can write nowhere, and has a terminal of its own, to and from which bytes are relayed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use espalier_core::text::headline;
use espalier_process::{Cancel, Command, Ending, Sandbox, Stream, Tail, open_terminal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio, read, write};
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize, ttyname};
use serde::{Deserialize, Serialize};

use crate::Env;
use crate::surroundings::open_plain;

/// How soon a change in the window's size is passed on.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Leaves the alternate screen, shows the cursor, and ends reports of the mouse, focus and pastes.
const RESET: &str = "\x1b[?1049l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[m";

/// Where a person can join an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    folder: PathBuf,
    /// The client's: it hides what the agent's does, and grants nothing.
    sandbox: Option<Sandbox>,
}

impl Terminal {
    pub(super) fn new(folder: PathBuf, agents: Option<&Sandbox>) -> Self {
        Self { folder, sandbox: agents.map(|it| Sandbox { hidden: it.hidden.clone(), ..Sandbox::default() }) }
    }

    pub(super) fn visitors(&self) -> PathBuf {
        self.folder.join("visitors")
    }

    /// Relays this process's terminal until the person detaches (true) or the turn is over (false).
    pub fn attach(&self, operator: &Env, is_open: &dyn Fn() -> bool) -> io::Result<bool> {
        let (outer, inner) = open_terminal()?;
        tcsetwinsize(&outer, tcgetwinsize(io::stdout())?)?;
        ioctl_fionbio(&outer, true)?;
        let is_needed =
            |name: &OsStr| ["PATH", "HOME", "TERM", "TERMINFO", "COLORTERM", "LANG"].iter().any(|it| name == *it);
        let mut client = Command {
            argv: Vec::new(),
            dir: self.folder.clone(),
            env: operator.clone().into_iter().filter(|(name, _)| is_needed(name)).collect(),
            sandbox: self.sandbox.clone(),
            timeout: Duration::MAX,
            cancel: Cancel::default(),
            lock: None,
        }
        .shell(r#"exec tmux -u -N -S socket attach-session <>"$0" >&0"#);
        client.argv.push(OsStr::from_bytes(ttyname(&inner, Vec::new())?.as_bytes()).into());

        let usual = tcgetattr(io::stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let mut errors = Tail::new(1 << 10);
        let (relayed, exit) = std::thread::scope(|scope| {
            let running = scope.spawn(|| client.run(b"", &mut |_: Stream, bytes: &[u8]| errors.push(bytes)));
            let relayed = self.relay(&outer, &|| !running.is_finished() && is_open());
            client.cancel.cancel();
            (relayed, running.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
        });
        tcsetattr(io::stdin(), OptionalActions::Flush, &usual)?;
        let ending = relayed.and(exit)?.ending;
        if ending != Ending::Exited(0) {
            io::stdout().write_all(RESET.as_bytes()).and_then(|()| io::stdout().flush())?;
        }
        match errors.text() {
            said if said.trim().is_empty() || !is_open() => Ok(ending == Ending::Exited(0)),
            said => Err(io::Error::other(format!("tmux said: {}", headline(&said, 200)))),
        }
    }

    fn relay(&self, client: &File, goes_on: &dyn Fn() -> bool) -> io::Result<()> {
        let (keyboard, mut screen) = (io::stdin(), io::stdout());
        let (mut buffer, mut typed, mut visit) = ([0; 16 << 10], Vec::new(), None);
        loop {
            // What the client printed last is still shown.
            let is_last = !goes_on();
            tcsetwinsize(client, tcgetwinsize(&screen)?)?;
            let wanted = if typed.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT };
            let mut sources = [PollFd::new(&keyboard, PollFlags::IN), PollFd::new(client, wanted)];
            _ = poll(&mut sources, Some(&TICK));
            match read(client, &mut buffer) {
                Err(Errno::AGAIN) => {}
                printed => screen.write_all(&buffer[..printed?]).and_then(|()| screen.flush())?,
            }
            if is_last {
                return Ok(());
            }
            if !sources[0].revents().is_empty() {
                let count @ 1.. = read(&keyboard, &mut buffer)? else { return Ok(()) };
                typed.extend_from_slice(&buffer[..count]);
                // Other input may be only the terminal's answers to tmux, or scrolling.
                if visit.is_none() && typed.contains(&b'\r') {
                    visit = open_plain(&self.visitors()).filter(|file| file.try_lock_shared().is_ok());
                }
            }
            typed.drain(..write(client, &typed).unwrap_or_default());
        }
    }
}
