//! The conductor's side of a running command: its input, its output and its time limit.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;

use crate::wire::{self, Launch, Reply, Request};
use crate::{Sandbox, keeper, platform};

/// How often a quiet command is checked against its limits.
const HEARTBEAT: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// How long a watcher may take to get a command ready to be stopped.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// Keepers wait here between commands, because starting one costs more than most commands.
static IDLE_KEEPERS: Mutex<Vec<Keeper>> = Mutex::new(Vec::new());

#[derive(Clone, Debug)]
pub struct Command {
    pub argv: Vec<OsString>,
    pub dir: PathBuf,
    /// The whole environment: nothing is inherited.
    pub env: BTreeMap<OsString, OsString>,
    pub sandbox: Option<Sandbox>,
    pub timeout: Duration,
    pub cancel: Cancel,
    /// A locked file that stays locked until every descendant has gone, even if the conductor dies.
    pub lock: Option<Arc<File>>,
}

#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

pub trait Watcher {
    fn output(&mut self, stream: Stream, bytes: &[u8]);

    /// Asked after all output, and now and then in between.
    fn has_seen_enough(&mut self) -> bool {
        false
    }

    /// More for standard input, asked whenever all so far is written. It may be empty; `None` closes the input.
    fn more_input(&mut self) -> Option<Vec<u8>> {
        None
    }

    /// Asked once the command is to be cut short. False puts that off, by two seconds at most.
    fn is_ready_to_stop(&mut self) -> bool {
        true
    }
}

impl<F: FnMut(Stream, &[u8])> Watcher for F {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        self(stream, bytes);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Cancelled,
    /// Its watcher had seen enough.
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Exit {
    pub ending: Ending,
    pub duration: Duration,
    /// The sandbox that was really enforced.
    pub sandbox: Option<String>,
}

impl Ending {
    pub fn code(self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(code) } else { None }
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited {code}"),
            Self::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => write!(f, "ran out of time"),
            Self::Cancelled | Self::Stopped => write!(f, "was stopped"),
        }
    }
}

impl Command {
    /// A command with this process's environment and no sandbox: for what the operator runs as themselves.
    pub fn as_operator(dir: PathBuf, timeout: Duration) -> Self {
        let env = std::env::vars_os().collect();
        Self { argv: Vec::new(), dir, env, sandbox: None, timeout, cancel: Cancel::default(), lock: None }
    }

    pub fn shell(self, text: &str) -> Self {
        Self { argv: ["/bin/sh", "-c", "--", text].map(OsString::from).into(), ..self }
    }

    /// Runs the command to its end. When this returns, no process that it started is alive.
    pub fn run(&self, input: &[u8], watcher: &mut dyn Watcher) -> io::Result<Exit> {
        let started = Instant::now();
        if self.cancel.is_cancelled() {
            return Ok(Exit { ending: Ending::Cancelled, duration: Duration::ZERO, sandbox: None });
        }
        let ((stdin, feed), (out, stdout), (err, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let keeper = self.hand_over([stdin.into(), stdout.into(), stderr.into()])?;
        [feed.as_fd(), out.as_fd(), err.as_fd()].iter().try_for_each(|pipe| ioctl_fionbio(pipe, true))?;
        let mut feed = Some(Feed { pipe: feed, bytes: input.into(), written: 0 });
        let mut outputs = vec![(Stream::Out, out), (Stream::Err, err)];
        let mut buffer = vec![0; 16 << 10];
        let (mut cut_short, mut stop_by) = (None, None);
        loop {
            feed = feed.and_then(|feed| feed.advance(watcher));
            let mut sources = vec![PollFd::new(&keeper.socket, PollFlags::IN)];
            sources.extend(outputs.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
            sources.extend(
                feed.iter().filter(|feed| !feed.is_drained()).map(|feed| PollFd::new(&feed.pipe, PollFlags::OUT)),
            );
            _ = poll(&mut sources, Some(&HEARTBEAT));
            if !sources[0].revents().is_empty() {
                break;
            }
            outputs.retain(|(stream, pipe)| forward(*stream, pipe, &mut buffer, watcher) != Flow::Closed);
            if cut_short.is_none() {
                cut_short = self.reason_to_stop(started, watcher);
                stop_by = cut_short.map(|_| Instant::now() + WIND_DOWN);
            }
            if stop_by.take_if(|deadline| watcher.is_ready_to_stop() || Instant::now() >= *deadline).is_some() {
                wire::send(&keeper.socket, &Request::Stop, &[])?;
            }
        }
        let reply = wire::receive(&keeper.socket);
        for (stream, pipe) in &outputs {
            // Bounded, as a writer may survive where the keeper did not.
            (0..256).take_while(|_| forward(*stream, pipe, &mut buffer, watcher) == Flow::More).for_each(drop);
        }
        match reply.map_err(|_| io::Error::other("the process that supervised the command was killed"))?.0 {
            Reply::Ended { code, signal, sandbox } => {
                IDLE_KEEPERS.lock().unwrap_or_else(PoisonError::into_inner).push(keeper);
                let own = code.map_or(Ending::Signalled(signal.unwrap_or_default()), Ending::Exited);
                Ok(Exit { ending: cut_short.unwrap_or(own), duration: started.elapsed(), sandbox })
            }
            Reply::Failed { errno: Some(errno), .. } => Err(io::Error::from_raw_os_error(errno)),
            Reply::Failed { errno: None, message } => Err(io::Error::other(message)),
        }
    }

    fn hand_over(&self, streams: [OwnedFd; 3]) -> io::Result<Keeper> {
        let env = self.env.clone().into_iter().collect();
        let launch =
            Launch { argv: self.argv.clone(), dir: self.dir.clone().into(), env, sandbox: self.sandbox.clone() };
        let request = Request::Run(Box::new(launch));
        let files: Vec<_> = streams.iter().map(AsFd::as_fd).chain(self.lock.iter().map(AsFd::as_fd)).collect();
        let idle = IDLE_KEEPERS.lock().unwrap_or_else(PoisonError::into_inner).pop();
        if let Some(keeper) = idle.filter(|keeper| wire::send(&keeper.socket, &request, &files).is_ok()) {
            return Ok(keeper);
        }
        let keeper = Keeper::start()?;
        wire::send(&keeper.socket, &request, &files)?;
        Ok(keeper)
    }

    fn reason_to_stop(&self, started: Instant, watcher: &mut dyn Watcher) -> Option<Ending> {
        if self.cancel.is_cancelled() {
            Some(Ending::Cancelled)
        } else if started.elapsed() >= self.timeout {
            Some(Ending::TimedOut)
        } else {
            watcher.has_seen_enough().then_some(Ending::Stopped)
        }
    }
}

/// A command's standard input, while it is open.
struct Feed<'a> {
    pipe: PipeWriter,
    bytes: Cow<'a, [u8]>,
    written: usize,
}

impl Feed<'_> {
    fn is_drained(&self) -> bool {
        self.written == self.bytes.len()
    }

    /// Writes what the pipe will take. `None` once there is no more, or the command does not want it.
    fn advance(mut self, watcher: &mut dyn Watcher) -> Option<Self> {
        loop {
            if self.is_drained() {
                (self.bytes, self.written) = (watcher.more_input()?.into(), 0);
            }
            match self.pipe.write(&self.bytes[self.written..]) {
                Ok(0) => return Some(self),
                Ok(written) => self.written += written,
                Err(error) => return is_transient(&error).then_some(self),
            }
        }
    }
}

#[derive(PartialEq)]
enum Flow {
    More,
    Empty,
    Closed,
}

fn forward(stream: Stream, mut pipe: &PipeReader, buffer: &mut [u8], watcher: &mut dyn Watcher) -> Flow {
    match pipe.read(buffer) {
        Ok(read @ 1..) => {
            watcher.output(stream, &buffer[..read]);
            Flow::More
        }
        Err(error) if is_transient(&error) => Flow::Empty,
        _ => Flow::Closed,
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

struct Keeper {
    socket: UnixStream,
    process: Child,
}

impl Keeper {
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = std::process::Command::new(platform::own_program()?);
        // The loader may need its variables to start this program at all.
        let loader = std::env::vars_os().filter(|(name, _)| name.to_string_lossy().ends_with("LD_LIBRARY_PATH"));
        // Without "espalier" in its name it outlives `pkill -9 -f espalier`, and can end its command.
        command.arg0("agent-keeper").env_clear().envs(loader).env(keeper::MARK, "1").current_dir("/");
        let process = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { socket, process })
    }
}

impl Drop for Keeper {
    /// A keeper whose socket closes ends its command, and then itself.
    fn drop(&mut self) {
        _ = self.socket.shutdown(std::net::Shutdown::Both);
        _ = self.process.wait();
    }
}
