//! Checks the references between tasks, and puts needs before their dependents.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};

use super::draft::Draft;
use super::fault::Faults;
use super::values::Placed;
use crate::task::Task;
use crate::text::{did_you_mean, some_of};

/// Each suggestion takes a comparison with every id.
const MOST_HINTS: usize = 10;

/// The tasks in the order written, except that each follows its needs.
pub fn link(mut drafts: Vec<Draft>, faults: &mut Faults) -> Vec<Task> {
    let index: HashMap<&str, usize> = drafts.iter().enumerate().map(|(at, draft)| (&*draft.task.id, at)).collect();
    let mut hints = 0..MOST_HINTS;
    let mut resolve = |names: &[Placed]| -> Vec<usize> {
        let mut found = BTreeSet::new();
        for Placed { text, place } in names {
            if let Some(at) = index.get(&**text) {
                found.insert(*at);
                continue;
            }
            let hint = hints.next().and_then(|_| did_you_mean(text, drafts.iter().map(|draft| &*draft.task.id)));
            let fix = hint.unwrap_or_else(|| "add that task, or write several as a list: [one, two]".to_owned());
            faults.add(*place, format!("there is no task `{text}`"), fix);
        }
        found.into_iter().collect()
    };
    let needs: Vec<_> = drafts.iter().map(|draft| resolve(&draft.needs)).collect();
    let mut replaces: Vec<_> = drafts.iter().map(|draft| resolve(&draft.replaces)).collect();
    let order = sorted(&needs);
    report_cycles(&drafts, &needs, &order, faults);
    for (at, draft) in drafts.iter().enumerate().filter(|(at, _)| replaces[*at].contains(at)) {
        let place = draft.place_of("replaces").unwrap_or(drafts[at].place);
        faults.add(
            place,
            format!("task `{}` cannot replace itself", draft.task.id),
            "name the tasks whose oracles it makes false",
        );
    }
    inherit_replacements(&needs, &order, &mut replaces);

    let ids: Vec<_> = drafts.iter().map(|draft| draft.task.id.clone()).collect();
    let named =
        |indices: &[usize]| indices.iter().map(|at| ids[*at].clone()).collect::<BTreeSet<_>>().into_iter().collect();
    let finish = |at: usize| {
        let mut task = std::mem::take(&mut drafts[at].task);
        task.needs = named(&needs[at]);
        task.gates.replaces = named(&replaces[at]);
        task
    };
    order.into_iter().map(finish).collect()
}

/// For each task, those whose list in `links` names it.
fn reversed(links: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut reversed = vec![Vec::new(); links.len()];
    for (from, targets) in links.iter().enumerate() {
        targets.iter().for_each(|target| reversed[*target].push(from));
    }
    reversed
}

/// Leaves out the tasks that are in a cycle or below one.
pub fn sorted(needs: &[Vec<usize>]) -> Vec<usize> {
    let dependents = reversed(needs);
    let mut unmet: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut free: BinaryHeap<_> = (0..needs.len()).filter(|at| unmet[*at] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(needs.len());
    while let Some(Reverse(at)) = free.pop() {
        order.push(at);
        for dependent in &dependents[at] {
            unmet[*dependent] -= 1;
            free.extend((unmet[*dependent] == 0).then_some(Reverse(*dependent)));
        }
    }
    order
}

fn report_cycles(drafts: &[Draft], needs: &[Vec<usize>], order: &[usize], faults: &mut Faults) {
    let mut stuck = vec![true; drafts.len()];
    order.iter().for_each(|at| stuck[*at] = false);
    let mut seen = vec![false; drafts.len()];
    for start in (0..drafts.len()).filter(|at| stuck[*at]) {
        // Every stuck task has a stuck need, so this walk ends on a task that some walk has seen.
        let (mut path, mut at) = (Vec::new(), start);
        while !std::mem::replace(&mut seen[at], true) {
            path.push(at);
            at = needs[at].iter().copied().find(|need| stuck[*need]).unwrap_or(at);
        }
        if let Some(entry) = path.iter().position(|step| *step == at) {
            let names: Vec<_> = path[entry..].iter().chain([&at]).map(|step| &drafts[*step].task.id).collect();
            let message =
                format!("these tasks need each other in a cycle: {}", some_of(&names, 12).replace(", ", " → "));
            faults.add(drafts[at].place_of("needs").unwrap_or(drafts[at].place), message, "remove one of these needs");
        }
    }
}

/// If `b` replaces `a`, a task that needs both cannot be held to `a`'s oracle either.
fn inherit_replacements(needs: &[Vec<usize>], order: &[usize], replaces: &mut [Vec<usize>]) {
    let dependents = reversed(needs);
    let mut position = vec![0; needs.len()];
    order.iter().enumerate().for_each(|(place, at)| position[*at] = place);
    for (target, replacers) in reversed(replaces).into_iter().enumerate().filter(|(_, by)| !by.is_empty()) {
        // Walk down from the replacers, only as far as there is a task that is still held to the oracle.
        let mut seen: HashSet<_> = replacers.iter().copied().collect();
        let mut held: HashSet<_> = dependents[target].iter().copied().filter(|at| !seen.contains(at)).collect();
        let last = held.iter().map(|at| position[*at]).max().unwrap_or_default();
        let mut todo = VecDeque::from(replacers);
        while let Some(at) = todo.pop_front().filter(|_| !held.is_empty()) {
            for &below in dependents[at].iter().filter(|below| position[**below] <= last && seen.insert(**below)) {
                todo.push_back(below);
                if held.remove(&below) {
                    replaces[below].push(target);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_reaches_exactly_the_tasks_that_need_its_target_and_build_on_it() {
        fn builds_on_a_replacer(at: usize, target: usize, needs: &[Vec<usize>], written: &[Vec<usize>]) -> bool {
            written[at].contains(&target)
                || needs[at].iter().any(|it| builds_on_a_replacer(*it, target, needs, written))
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut links =
                |odds| Vec::from_iter((0..8).map(|at| (0..at).filter(|_| random.u8(..odds) == 0).collect()));
            let (needs, written): (Vec<Vec<usize>>, Vec<Vec<usize>>) = (links(3), links(8));
            let mut replaces = written.clone();
            inherit_replacements(&needs, &sorted(&needs), &mut replaces);
            for (at, target) in (0..8).flat_map(|at| (0..8).map(move |target| (at, target))) {
                let inherits = needs[at].contains(&target) && builds_on_a_replacer(at, target, &needs, &written);
                assert_eq!(replaces[at].contains(&target), inherits || written[at].contains(&target));
            }
        }
    }
}
