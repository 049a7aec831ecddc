//! Attempts on other machines, with Temporal as the engine. Each attempt is one short workflow with
//! one activity. Temporal finds a worker, watches its pulse and cancels it, and decides nothing else.
#![cfg(feature = "temporal")]

mod attempt;
mod conductor;
mod connection;
mod worker;

pub use conductor::Temporal;
pub use connection::Settings;
pub use worker::serve;
