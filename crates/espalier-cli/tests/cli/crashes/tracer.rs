//! Kills a program just before one of its durable writes. `strace` cannot, as it counts for each thread apart.

#![expect(unsafe_code, reason = "ptrace has no safe wrapper")]

use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{c_long, pid_t};

/// The calls that give a file its name, take it away, write a database or a journal, or flush.
const DURABLE: &[c_long] = &[
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_unlinkat,
    libc::SYS_pwrite64,
    libc::SYS_ftruncate,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_renameat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

/// Traces the program's threads, but not its children. False if it ended before write `number`.
pub fn kill_at_write(command: &mut Command, number: usize) -> bool {
    let be_traced =
        || if request(libc::PTRACE_TRACEME as _, 0, 0) { Ok(()) } else { Err(std::io::Error::last_os_error()) };
    // SAFETY: the closure makes one system call.
    let program = unsafe { command.pre_exec(be_traced) }.spawn().unwrap().id() as pid_t;
    next_stop();
    let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
    assert!(request(libc::PTRACE_SETOPTIONS as _, program, options));
    request(libc::PTRACE_SYSCALL as _, program, 0);
    let mut writes = 0;
    loop {
        let (thread, status) = next_stop();
        if !libc::WIFSTOPPED(status) {
            if thread == program {
                return writes > number;
            }
            continue;
        }
        let signal = libc::WSTOPSIG(status);
        let is_call = signal == libc::SIGTRAP | 0x80;
        if is_call && call_entered(thread).is_some_and(|call| DURABLE.contains(&call)) {
            writes += 1;
            if writes > number {
                // SAFETY: the process is our child and has not been reaped.
                unsafe { libc::kill(program, libc::SIGKILL) };
            }
        }
        let is_ours = is_call || [libc::SIGTRAP, libc::SIGSTOP].contains(&signal);
        request(libc::PTRACE_SYSCALL as _, thread, if is_ours { 0 } else { signal });
    }
}

fn request(request: u32, thread: pid_t, data: i32) -> bool {
    // SAFETY: none of the requests made here reads or writes memory.
    unsafe { libc::ptrace(request as _, thread, 0_usize, data as usize) == 0 }
}

fn next_stop() -> (pid_t, i32) {
    let mut status = 0;
    // SAFETY: `status` outlives the call. The children of other tests' threads are left alone.
    let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
    assert!(thread > 0, "{}", std::io::Error::last_os_error());
    (thread, status)
}

fn call_entered(thread: pid_t) -> Option<c_long> {
    // SAFETY: all zeroes is a valid value, the kernel writes no more than its size, and `op` names the union's field.
    unsafe {
        let mut info: libc::ptrace_syscall_info = std::mem::zeroed();
        libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread, size_of_val(&info), &raw mut info);
        (info.op == libc::PTRACE_SYSCALL_INFO_ENTRY).then_some(info.u.entry.nr as c_long)
    }
}
