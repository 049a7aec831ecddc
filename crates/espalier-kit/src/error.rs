use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is at fault, and nothing was changed.
    #[error("{why}")]
    Refused { why: String, fix: String },
    /// A write failed. The same command finishes the job.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn refused(why: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Refused { why: why.into(), fix: fix.into() }
    }

    /// `fault` continues a sentence that starts with the file's name.
    pub(crate) fn in_file(name: &str, fault: impl Display) -> Self {
        Self::refused(format!("{name} {fault}"), "correct that file, then run this again; nothing was changed")
    }
}
