//! Why a command could not do its job. A task that fails is no error: it is in the report.

use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::plan::Fault;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A plan or `espalier.yaml` is invalid, and nothing ran.
    #[error("{}", .0.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Fault>),
    /// The request cannot be met as it stands, and nothing ran.
    #[error("{why}")]
    Usage { why: String, fix: String },
    #[error("{plan} is already running")]
    AlreadyRunning { plan: String },
    #[error("{0}")]
    System(String),
}

impl Error {
    pub fn usage(why: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Usage { why: why.into(), fix: fix.into() }
    }

    /// From a refusal that says why, then `; ` and the fix.
    pub(crate) fn refusal(refusal: &str) -> Self {
        let (why, fix) = refusal.rsplit_once("; ").unwrap_or((refusal, "see `espalier status`"));
        Self::usage(why, fix)
    }

    pub fn next_step(&self) -> &str {
        match self {
            Self::Invalid(_) => "correct the file, then check it with `espalier check`",
            Self::Usage { fix, .. } => fix,
            Self::AlreadyRunning { .. } => "follow it with `espalier status`, or end it with `espalier stop`",
            Self::System(why)
                if ["No space left", "quota exceeded", "disk is full"].iter().any(|words| why.contains(words)) =>
            {
                "free some disk space (`espalier clean` removes idle workspaces), then run it again"
            }
            Self::System(why) if why.contains("disk image is malformed") => {
                "run a plan, which puts the ledger aside and starts a new one; verified work is safe in git"
            }
            Self::System(why) if why.contains(".lock") => {
                "if no git process is running, remove that lock file, then run it again"
            }
            Self::System(_) => "put that right, then run it again; `espalier doctor` checks this machine",
        }
    }
}

impl From<espalier_git::Error> for Error {
    fn from(error: espalier_git::Error) -> Self {
        match error {
            espalier_git::Error::Unusable { why, fix } => Self::Usage { why, fix },
            failed => Self::System(failed.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite calls this a mere I/O error.
        let cannot_grow =
            error.sqlite_error().is_some_and(|it| it.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHMSIZE);
        Self::System(format!(
            "cannot use the ledger: {error}{}",
            if cannot_grow { ", as the disk is full" } else { "" }
        ))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Cause::System, Reason::Io, format!("Espalier {error}.\nNext: {}.", error.next_step()))
    }
}
