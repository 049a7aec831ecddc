//! The few facts and calls that differ between Linux and other Unix systems.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::path::PathBuf;
use std::ptr::null_mut;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Resource, getrlimit, setrlimit};

/// The kind of machine this is, for a receipt. It names no host or user.
pub fn machine() -> String {
    let system = rustix::system::uname();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let [name, release, processor] =
        [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    format!("{name} {release} {processor}, {cores} cores")
}

/// Each running task holds about ten files open, and the usual soft limit is 1024.
pub fn raise_open_file_limit() {
    const ENOUGH: u64 = 16_384;
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < ENOUGH) {
        limit.current = Some(limit.maximum.map_or(ENOUGH, |most| most.min(ENOUGH)));
        _ = setrlimit(Resource::Nofile, limit);
    }
}

/// Whether this process was started to outlive its terminal, as by `nohup`.
#[expect(unsafe_code, reason = "no safe call reads a signal's disposition")]
pub fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// A new pseudo-terminal: the end that plays the person, and the end for a program.
#[expect(unsafe_code, reason = "the standard library opens no terminal")]
pub fn open_terminal() -> io::Result<(File, File)> {
    let (mut outer, mut inner) = (0, 0);
    // SAFETY: the name, settings and size may be null, and on success both descriptors are new and ours.
    let ends = unsafe {
        if libc::openpty(&mut outer, &mut inner, null_mut(), null_mut(), null_mut()) != 0 {
            return Err(io::Error::last_os_error());
        }
        (File::from_raw_fd(outer), File::from_raw_fd(inner))
    };
    [&ends.0, &ends.1].iter().try_for_each(|end| fcntl_setfd(end, FdFlags::CLOEXEC))?;
    Ok(ends)
}

#[cfg(target_os = "linux")]
mod system {
    use super::*;
    use rustix::process::{Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

    /// This path works even after an upgrade has replaced the file.
    pub fn own_program() -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    /// Makes this process the parent of every descendant that loses its own.
    pub fn adopt_orphans() -> io::Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    /// The last defence, for when the keeper itself is killed.
    pub fn die_with_parent() -> io::Result<()> {
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }

    pub fn children() -> Vec<Pid> {
        let me = getpid().as_raw_nonzero().to_string();
        let child = |entry: io::Result<std::fs::DirEntry>| {
            let entry = entry.ok()?;
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            // The name in parentheses may hold anything; the parent is the second field after it.
            let stat = std::fs::read(entry.path().join("stat")).ok()?;
            let parent = stat.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').nth(2)?;
            (parent == me.as_bytes()).then_some(pid)
        };
        std::fs::read_dir("/proc").into_iter().flatten().filter_map(child).collect()
    }
}

/// Without a subreaper, only a command's own process group can be ended.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn own_program() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn die_with_parent() -> io::Result<()> {
        Ok(())
    }

    pub fn children() -> Vec<Pid> {
        Vec::new()
    }
}

pub(crate) use system::*;
