//! Runs other people's programs so that they cannot outlive, flood or escape the conductor.
//!
//! Every command is started by a *keeper*, a small helper process that applies the sandbox and ends
//! all of the command's descendants, even if the conductor is killed. Platform code lives here.

mod heap;
mod keeper;
mod log;
mod platform;
mod sandbox;
mod supervisor;
mod wire;

pub use heap::Heap;
pub use log::{Log, Redactor, Tail};
pub use platform::{ignores_hangup, machine, open_terminal, raise_open_file_limit};
pub use sandbox::{Sandbox, sandbox_on_offer};
pub use supervisor::{Cancel, Command, Ending, Exit, Stream, Watcher};
