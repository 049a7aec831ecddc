//! The conductor as a library: it runs plans, judges and publishes their work, and lands it.
//!
//! Start from a [`Project`], load a [`PlanFile`], then call [`run`] and [`land`].

mod archive;
mod base;
mod check;
mod clean;
mod conductor;
mod desk;
mod doctor;
mod error;
mod forge;
mod gates;
mod init;
mod ladder;
mod land;
mod landed;
mod ledger;
mod live;
mod operate;
mod plans;
mod project;
mod proof;
mod report;
mod shop;
mod source;
mod survey;
mod transcript;
mod trees;
mod verify;

pub use check::{Checked, CheckedTask, check};
pub use clean::{Cleaning, Removal, clean};
pub use conductor::{RunOptions, WatchOptions, run, watch};
pub use desk::{AttemptTools, Toolbox};
pub use doctor::{Finding, Health, doctor};
pub use error::{Error, Result};
pub use espalier_process::{Cancel, ignores_hangup, raise_open_file_limit};
pub use init::{Initialised, init};
pub use land::{LandOptions, land};
pub use live::{Preview, preview};
pub use operate::{operate, stop};
pub use plans::PlanFile;
pub use project::Project;
pub use proof::{end_of_turn, proof_tools};
pub use report::{Details, PlanReport, Report, events, show, status};
pub use source::{Forge, Service, Source, Tool, Trouble};
pub use transcript::{logs, transcript};
pub use verify::{Verification, verify};

/// Hears of every event, in order, on the thread that called the engine.
pub type Sink<'a> = &'a mut dyn FnMut(&espalier_core::event::Event);

/// A panic in one attempt leaves the shared caches and maps valid for the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
