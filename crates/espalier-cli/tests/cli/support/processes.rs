//! Shell commands, signals, and whether a process is still there.

use rustix::process::{Pid, Signal, kill_process};

use super::{Background, Output, World, eventually};

impl World {
    /// Runs shell text in the checkout. Every command in it must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Output::of(self.command("sh").args(["-ec", script])).exits(0).out.trim().to_owned()
    }

    /// Waits until every process whose id is in the probe file `pids` has ended.
    #[track_caller]
    pub fn await_no_survivors(&self) {
        let is_alive =
            |pid: &str| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
        eventually("the agent's processes to end", || !self.probed("pids").split_whitespace().any(is_alive));
    }
}

impl Background {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Waits for its exit code.
    #[track_caller]
    pub fn code(&mut self) -> Option<i32> {
        eventually("the process to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}
