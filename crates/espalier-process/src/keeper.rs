//! The keeper: a copy of this program that runs one command at a time and leaves nothing of it alive.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group, setsid, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM};

use crate::sandbox::{RuleBook, Rules};
use crate::wire::{self, Launch, Reply, Request};
use crate::{platform, sandbox_on_offer};

/// Its presence in the environment makes this program a keeper.
pub const MARK: &str = "ESPALIER_KEEPER";

/// Between being asked to stop and being killed.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_SWEEP: Duration = Duration::from_secs(20);

/// Runs before `main`, so any program that links this crate can be its own keeper, with no set-up.
#[used]
#[expect(unsafe_code, reason = "a start-up hook can only be placed by naming its section")]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static BEFORE_MAIN: extern "C" fn() = become_keeper_if_marked;

extern "C" fn become_keeper_if_marked() {
    if std::env::var_os(MARK).is_some() {
        // Serving ends only when the supervisor has gone, so there is nobody to tell why.
        _ = Keeper::new().and_then(Keeper::serve);
        std::process::exit(0);
    }
}

struct Keeper {
    socket: UnixStream,
    /// Becomes readable on any signal.
    signals: UnixStream,
    told_to_quit: Arc<AtomicBool>,
}

impl Keeper {
    fn new() -> io::Result<Self> {
        // A session of its own has no terminal, so Ctrl-C reaches the conductor alone.
        setsid()?;
        platform::adopt_orphans()?;
        let (signals, bell) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        let told_to_quit = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGPIPE] {
            signal_hook::flag::register(signal, told_to_quit.clone())?;
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        signal_hook::low_level::pipe::register(SIGCHLD, bell)?;
        Ok(Self { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), signals, told_to_quit })
    }

    fn serve(self) -> io::Result<()> {
        let mut book = RuleBook::default();
        while !self.told_to_quit.load(Ordering::Relaxed) {
            if !self.await_event(true, None) {
                continue;
            }
            // A `Stop` that comes now is for a command that has ended by itself.
            if let (Request::Run(launch), files) = wire::receive(&self.socket)? {
                let reply = self
                    .run(&launch, files, &mut book)
                    .unwrap_or_else(|error| Reply::Failed { errno: error.raw_os_error(), message: error.to_string() });
                // A command that was ended by a signal to the keeper did not fail by itself.
                if !self.told_to_quit.load(Ordering::Relaxed) {
                    wire::send(&self.socket, &reply, &[])?;
                }
            }
        }
        Ok(())
    }

    fn run(&self, launch: &Launch, files: Vec<OwnedFd>, book: &mut RuleBook) -> io::Result<Reply> {
        let mut files = files.into_iter();
        let rules = launch.sandbox.as_ref().map(|sandbox| book.rules(sandbox)).transpose()?.flatten();
        let sandbox = rules.as_ref().and(sandbox_on_offer()).map(str::to_owned);
        let leader = start(launch, rules, &mut files)?;
        let status = self.attend(leader);
        self.sweep(leader)?;
        // The lock is among these, and must outlast every descendant.
        drop(files);
        let signal = status.map_or(Some(Signal::KILL.as_raw()), WaitStatus::terminating_signal);
        Ok(Reply::Ended { code: status.and_then(WaitStatus::exit_status), signal, sandbox })
    }

    /// Waits for the command to end. `None` if it was asked to stop and did not.
    fn attend(&self, leader: Pid) -> Option<WaitStatus> {
        let mut deadline: Option<Instant> = None;
        loop {
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                if pid == leader {
                    return Some(status);
                }
            }
            let time_left = match deadline {
                Some(deadline) => Some(deadline.checked_duration_since(Instant::now())?),
                None => None,
            };
            // The socket stirs either for a `Stop` or because the supervisor has died.
            let stirred = self.await_event(deadline.is_none(), time_left);
            if deadline.is_none() && (stirred || self.told_to_quit.load(Ordering::Relaxed)) {
                _ = kill_process_group(leader, Signal::TERM);
                deadline = Some(Instant::now() + GRACE);
            }
        }
    }

    /// Kills children until there are none. Each death hands its orphans to the keeper.
    fn sweep(&self, leader: Pid) -> io::Result<()> {
        _ = kill_process_group(leader, Signal::KILL);
        let deadline = Instant::now() + LONGEST_SWEEP;
        while Instant::now() < deadline {
            match wait(WaitOptions::NOHANG) {
                Err(Errno::CHILD) => return Ok(()),
                Ok(None) => {
                    for child in platform::children() {
                        let group = rustix::process::getpgid(Some(child)).unwrap_or(child);
                        _ = kill_process(child, Signal::KILL);
                        _ = kill_process_group(group, Signal::KILL);
                    }
                    self.await_event(false, Some(Duration::from_millis(20)));
                }
                _ => {}
            }
        }
        Err(io::Error::other("a process that the command started cannot be killed"))
    }

    /// Sleeps until a signal, the time limit or, if wanted, the socket. True for the socket.
    fn await_event(&self, socket_too: bool, limit: Option<Duration>) -> bool {
        let mut sources = [PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.socket, PollFlags::IN)];
        let limit = limit.and_then(|limit| limit.try_into().ok());
        _ = poll(&mut sources[..1 + usize::from(socket_too)], limit.as_ref());
        _ = (&self.signals).read(&mut [0; 256]);
        !sources[1].revents().is_empty()
    }
}

fn start(launch: &Launch, mut rules: Option<Rules>, files: &mut impl Iterator<Item = OwnedFd>) -> io::Result<Pid> {
    let (program, arguments) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut next = || files.next().map_or_else(Stdio::null, Stdio::from);
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&launch.dir).env_clear().envs(launch.env.iter().cloned());
    command.stdin(next()).stdout(next()).stderr(next());
    let confine = move || {
        setsid()?;
        platform::die_with_parent()?;
        rules.take().map_or(Ok(()), Rules::enforce)
    };
    #[expect(unsafe_code, reason = "the child must be confined before its program starts")]
    // SAFETY: the keeper has one thread, so no lock can be held at the fork.
    let child = unsafe { command.pre_exec(confine) }.spawn()?;
    Ok(Pid::from_child(&child))
}
