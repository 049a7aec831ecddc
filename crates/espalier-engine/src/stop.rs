//! How an attempt is told to end early, and why one goes no further.

use espalier_agents::End;
use espalier_core::outcome::{Cause, Failure, Outage, Reason, Verdict};
use espalier_core::task::AgentChoice;
use espalier_process::Cancel;

use crate::Error;

/// How the conductor steers one attempt.
#[derive(Clone, Default)]
pub struct Reins {
    /// Seal the work and end now.
    pub abort: Cancel,
    /// The item has changed or gone. Finish the turn, and ask before going on.
    pub drain: Cancel,
}

/// Why an attempt goes no further.
#[derive(Debug)]
pub enum Stop {
    Failed(Failure),
    Unavailable {
        vendor: String,
        outage: Outage,
    },
    Interrupted,
    /// Its item has changed or gone.
    Stale,
    /// Its worker is gone.
    Lost(Failure),
}

impl From<Stop> for Verdict {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Failed(failure) => Self::Failed(failure),
            Stop::Unavailable { vendor, outage } => Self::Unavailable { vendor, outage },
            Stop::Interrupted => Self::Interrupted,
            Stop::Stale => Self::Stale,
            Stop::Lost(failure) => Self::Lost(failure),
        }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<espalier_git::Error> for Stop {
    fn from(error: espalier_git::Error) -> Self {
        Error::from(error).into()
    }
}

/// The ends of a turn for which the work is not to blame.
pub fn not_the_work(choice: &AgentChoice, end: End) -> Stop {
    match end {
        End::Unavailable(outage) => Stop::Unavailable { vendor: choice.vendor.clone(), outage },
        End::Misconfigured(why) => Failure::of_plan(Reason::AgentMisconfigured, why).into(),
        End::OverBudget => Failure::of_plan(
            Reason::Budget,
            format!("{choice} stopped at the end of its budget. Raise `budget`, or retry the task; the work is kept."),
        )
        .into(),
        End::Unattended(why) => {
            let message =
                format!("The agent {choice} waited for a person until its `timeout`: {why}\nThe work is kept.");
            Failure::new(Cause::Operator, Reason::NeedsPerson, message).into()
        }
        _ => Stop::Interrupted,
    }
}
