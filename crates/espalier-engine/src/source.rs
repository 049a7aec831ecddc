//! Where tasks come from. A plan and a tracker are the same thing to the conductor.

use std::sync::Arc;

use espalier_core::plan::Plan;
use espalier_core::task::Task;

use crate::Result;

pub trait Source {
    /// Every task that exists now, each after its needs. An observation is complete or it is an error.
    fn observe(&self) -> Result<Vec<Arc<Task>>>;
}

impl Source for Plan {
    fn observe(&self) -> Result<Vec<Arc<Task>>> {
        Ok(self.tasks.clone())
    }
}
