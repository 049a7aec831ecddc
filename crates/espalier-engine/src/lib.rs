//! The conductor as a library: it runs plans, judges and publishes their work, and lands it.
//!
//! Open a [`Project`], load a [`PlanFile`] or build a [`PlanDraft`], then call [`run_plan`] and [`land()`].
//! [`watch`] follows a workflow. The project takes your own [`Agent`](agent::Agent), [`Source`] and [`Tool`],
//! and a [sink](Project::with_sink) for results. All calls block, and none needs an async runtime.
//!
//! ```no_run
#![doc = include_str!("../examples/run_a_plan.rs")]
//! ```

mod archive;
mod away;
mod base;
mod check;
mod clean;
mod conductor;
mod desk;
mod details;
mod doctor;
mod draft;
mod error;
mod eval;
mod follow;
mod forge;
mod gates;
mod git_tree;
pub mod history;
mod init;
mod known;
mod ladder;
mod land;
mod landed;
mod ledger;
mod live;
mod loose;
mod operate;
mod plans;
mod project;
mod proof;
mod recorder;
mod report;
mod shop;
mod source;
mod stats;
mod stop;
mod survey;
mod terminals;
mod trim;
mod verify;
mod worker;

pub use away::{Cluster, Executor, Ticket};
pub use check::{Baseline, Checked, CheckedTask, check};
pub use clean::{Cleaning, Removal, clean};
pub use conductor::{Run, RunOptions, WatchOptions, run_plan, watch};
pub use desk::{AttemptTools, Toolbox};
pub use details::{Details, show};
pub use doctor::{Finding, Health, doctor};
pub use draft::{PlanDraft, TaskDraft};
pub use error::{Error, Result};
pub use espalier_core::event::{Event, Kind as EventKind};
pub use espalier_core::item::Item;
pub use espalier_core::outcome::{Cause, Reason};
pub use espalier_core::progress::{Entry, State};
pub use espalier_core::reconciler::Order;
pub use espalier_core::tool::{Effect, ToolSpec};
pub use espalier_process::{Cancel, Heap, ignores_hangup, raise_open_file_limit};
pub use eval::{EvalOptions, Experiment, Outlook};
pub use follow::{events, transcript};
pub use init::{Initialised, init};
pub use known::{plan_with, status};
pub use land::{LandOptions, land};
pub use live::{Preview, preview};
pub use operate::{attach, operate, stop};
pub use plans::PlanFile;
pub use project::Project;
pub use proof::{end_of_turn, proof_tools};
pub use report::{PlanReport, Report};
pub use source::{Forge, Service, Source, Tool, Trouble};
pub use stats::stats;
pub use verify::{Verification, verify};
pub use worker::Worker;

/// What it takes to write an agent.
pub mod agent {
    pub use espalier_agents::{Agent, End, Env, Footprint, Login, Note, Reply, Role, Turn};
    pub use espalier_core::outcome::{Conversation, Outage};
    pub use espalier_core::usage::{Budget, Usage};
    pub use espalier_process::{Command, Ending, Stream};
}

/// Hears of every event, in order, on the thread that called the engine.
pub type Sink<'a> = &'a mut dyn FnMut(&espalier_core::event::Event);

/// A panic in one attempt leaves the shared caches and maps valid for the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn oid(hex: &str) -> Result<espalier_git::Oid> {
    espalier_git::Oid::from_hex(hex.as_bytes()).map_err(|_| Error::System(format!("cannot read `{hex}` as a git id")))
}
