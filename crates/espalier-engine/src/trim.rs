//! Keeps `ESPALIER_HOME` within its bounds, unasked.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use espalier_agents::Env;
use espalier_git::{Idle, remove_all};

use crate::project::paths_in;
use crate::{Project, Result};

/// The bounds on idle workspaces, over all repositories.
const USUAL_LIMIT_GB: f64 = 20.0;
const LONGEST_IDLE: Duration = Duration::from_hours(14 * 24);
/// How long a conversation can be resumed. The longest usage limits last a week.
const LONGEST_PAUSE: Duration = Duration::from_hours(8 * 24);
/// Measuring a pool reads every file in it, so it is not done after every run.
const TRIM_EVERY: Duration = Duration::from_mins(30);

/// The bound that the operator has set, in gigabytes, or why it is none.
pub fn chosen_limit(env: &Env) -> Result<Option<f64>, String> {
    let Some(text) = env.get(OsStr::new("ESPALIER_POOL_GB")).map(|text| text.to_string_lossy()) else {
        return Ok(None);
    };
    let limit = text.trim().parse().ok().filter(|limit| *limit >= 0.0);
    limit
        .map(Some)
        .ok_or(format!("ESPALIER_POOL_GB is `{text}`, so {USUAL_LIMIT_GB} is used; set it to a plain number"))
}

/// It is housekeeping, so what cannot be removed is left for next time.
pub fn trim(project: &Project) {
    let limit_gb = chosen_limit(&project.env).unwrap_or_default().unwrap_or(USUAL_LIMIT_GB);
    let (stamp, limit) = (project.home.join("trimmed"), limit_gb.to_string());
    let is_fresh = age(&stamp) < TRIM_EVERY && std::fs::read_to_string(&stamp).is_ok_and(|was| was == limit);
    if is_fresh && limit_gb > 0.0 || std::fs::write(&stamp, limit).is_err() {
        return;
    }
    trim_pools(project, (limit_gb * 1e9) as u64);
    for of_a_repository in paths_in(&project.agent_store().join("conversations")) {
        for old in paths_in(&of_a_repository).iter().filter(|folder| age(folder) > LONGEST_PAUSE) {
            _ = remove_all(old);
        }
    }
}

/// Removes the idle workspaces that are old, and then the least recently used until the rest fit.
fn trim_pools(project: &Project, mut room: u64) {
    let mut idle: Vec<_> = paths_in(&project.home.join("pools")).iter().flat_map(|pool| Idle::in_pool(pool)).collect();
    idle.sort_by_key(|idle| Reverse(idle.last_used));
    for idle in idle {
        let is_recent = idle.last_used.elapsed().unwrap_or_default() < LONGEST_IDLE;
        match room.checked_sub(idle.bytes()).filter(|_| is_recent) {
            Some(left) => room = left,
            None => _ = idle.remove(),
        }
    }
}

fn age(path: &Path) -> Duration {
    let modified = path.metadata().and_then(|found| found.modified());
    modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}
