//! Work that cannot land is taken back, together with all that was built on it.

use std::collections::{BTreeMap, HashMap};

use crate::outcome::{Delivery, Failure};
use crate::progress::{Progress, State};
use crate::task::Task;

/// The places among `tasks` of those whose versions are `rejected` and of all that build on them, each with why.
/// `tasks` come each after its needs. The answer has dependents first, so that taking them back in its order never
/// leaves one verified on a need that is not.
pub fn fallout<'a>(
    tasks: impl Iterator<Item = (&'a Task, &'a Progress)>,
    rejected: &BTreeMap<String, Failure>,
) -> Vec<(usize, Failure)> {
    let (mut fallen, mut by_id) = (Vec::new(), HashMap::<&String, Failure>::new());
    for (at, (task, progress)) in tasks.enumerate() {
        if progress.state == State::Landed || progress.delivery == Delivery::Nowhere {
            continue;
        }
        let inherited = || {
            let (need, failure) = task.needs.iter().find_map(|need| by_id.get_key_value(need))?;
            Some(builds_on(need, failure))
        };
        if let Some(failure) = rejected.get(task.version()).cloned().or_else(inherited) {
            by_id.insert(&task.id, failure.clone());
            fallen.push((at, failure));
        }
    }
    fallen.reverse();
    fallen
}

/// Why a task cannot land, when its `need` cannot.
pub fn builds_on(need: &str, failure: &Failure) -> Failure {
    Failure::new(failure.cause, failure.reason, format!("It builds on `{need}`, which did not land."))
}
