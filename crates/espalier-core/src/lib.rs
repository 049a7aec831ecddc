//! What Espalier decides, apart from how it acts: tasks, plans, the reconciler, outcomes, receipts
//! and events. Nothing here reads a disk, a clock or a source of randomness.

pub mod eval;
pub mod event;
pub mod globs;
pub mod item;
pub mod names;
pub mod outcome;
pub mod plan;
pub mod progress;
pub mod proof;
pub mod pull;
pub mod receipt;
pub mod reconciler;
pub mod secrets;
pub mod task;
pub mod template;
pub mod text;
pub mod tool;
pub mod usage;
pub mod version;
pub mod workflow;

/// Fields at their default are left out of stored JSON, so a new field changes no existing hash.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How deep a user's data may nest. It is stored inside other records, and those must read back.
pub(crate) const DEEPEST: usize = 32;
