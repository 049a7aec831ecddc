//! Keeps `ESPALIER_HOME` within its bounds, unasked.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime};

use espalier_agents::Env;
use espalier_git::Idle;

use crate::{Project, Result};

/// The bounds on idle workspaces, over all repositories.
const USUAL_LIMIT_GB: f64 = 20.0;
const LONGEST_IDLE: Duration = Duration::from_hours(14 * 24);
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

/// Removes the idle workspaces that are old, and then the least recently used until the rest fit.
/// It is housekeeping, so a workspace that cannot be removed is left for next time.
pub fn trim_pools(project: &Project) {
    let chosen = chosen_limit(&project.env).unwrap_or_default();
    let (stamp, limit) = (project.home.join("trimmed"), chosen.unwrap_or(USUAL_LIMIT_GB).to_string());
    let age = |time: SystemTime| time.elapsed().unwrap_or_default();
    let last = stamp
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .filter(|_| std::fs::read_to_string(&stamp).is_ok_and(|was| was == limit));
    if last.is_some_and(|last| age(last) < TRIM_EVERY) && chosen != Some(0.0) || std::fs::write(&stamp, limit).is_err()
    {
        return;
    }
    let pools = project.home.join("pools").read_dir().into_iter().flatten().flatten();
    let mut idle: Vec<_> = pools.flat_map(|pool| Idle::in_pool(&pool.path())).collect();
    idle.sort_by_key(|idle| age(idle.last_used));
    let mut room = (chosen.unwrap_or(USUAL_LIMIT_GB) * 1e9) as u64;
    for idle in idle {
        match room.checked_sub(idle.bytes()).filter(|_| age(idle.last_used) < LONGEST_IDLE) {
            Some(left) => room = left,
            None => _ = idle.remove(),
        }
    }
}
