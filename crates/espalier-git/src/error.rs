//! One error type: what was being done, and why it could not be.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The repository is not one that Espalier can work in.
    #[error("{why}")]
    Unusable { why: String, fix: String },
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

impl Error {
    pub(crate) fn failed(action: impl Display, cause: impl Display) -> Self {
        Self::Failed { action: action.to_string(), cause: cause.to_string() }
    }
}

/// Says what was being done when an error came up.
pub trait Context<T> {
    fn doing<A: Display>(self, action: impl FnOnce() -> A) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn doing<A: Display>(self, action: impl FnOnce() -> A) -> Result<T> {
        self.map_err(|error| {
            let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let mut causes: Vec<_> = chain.map(ToString::to_string).collect();
            causes.dedup();
            Error::failed(action(), causes.join(": "))
        })
    }
}
