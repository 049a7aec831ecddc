//! Drives the real reconciler through random plans and sources, with failures, outages, restarts and
//! orders, and checks the design's invariants at every step. `SCHEDULES=1000000` makes it a long run.

mod referee;
mod world;

use std::collections::BTreeSet;

use espalier_core::outcome::Reason;
use espalier_core::progress::State;
use world::World;

#[test]
fn no_schedule_breaks_an_invariant() {
    let schedules: u64 = std::env::var("SCHEDULES").map_or(1500, |count| count.parse().unwrap());
    let (mut reached, mut reasons) = (BTreeSet::new(), BTreeSet::new());
    for seed in 0..schedules {
        let mut world = World::new(seed);
        let played = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.play()));
        assert!(played.is_ok(), "seed {seed}, after:\n{}", world.history.join("\n"));
        reached.append(&mut world.referee.reached);
        reasons.append(&mut world.referee.reasons);
    }
    use State::*;
    let all = [Waiting, Ready, Running, Draining, Verified, Quarantined, Blocked, Skipped, Cancelled];
    assert_eq!(reached, all.into(), "the schedules no longer reach every state");
    for reason in [Reason::Budget, Reason::TooManyRuns, Reason::WorkerLost, Reason::SignedOut, Reason::UsageLimit] {
        assert!(reasons.contains(&reason), "the schedules no longer block a task for {reason}");
    }
}
