//! Checks the references between tasks, and puts needs before their dependents.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use super::draft::Draft;
use super::fault::Faults;
use super::values::Placed;
use crate::task::Task;
use crate::text::{nearest, some_of};

/// The tasks in the order written, except that each follows its needs.
pub fn link(mut drafts: Vec<Draft>, faults: &mut Faults) -> Vec<Task> {
    let index: HashMap<&str, usize> = drafts.iter().enumerate().map(|(at, draft)| (&*draft.task.id, at)).collect();
    let mut resolve = |names: &[Placed]| -> Vec<usize> {
        let found = names.iter().filter_map(|name| match index.get(&*name.text) {
            Some(at) => Some(*at),
            None if faults.is_full() => None,
            None => {
                let fix = match nearest(&name.text, drafts.iter().map(|draft| &*draft.task.id)) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "add that task, or write several as a list: [one, two]".to_owned(),
                };
                faults.add(name.place, format!("there is no task `{}`", name.text), fix)
            }
        });
        found.collect::<BTreeSet<_>>().into_iter().collect()
    };
    let needs: Vec<_> = drafts.iter().map(|draft| resolve(&draft.needs)).collect();
    let mut replaces: Vec<_> = drafts.iter().map(|draft| resolve(&draft.replaces)).collect();
    let order = sorted(&needs);
    report_cycles(&drafts, &needs, &order, faults);
    for (at, draft) in drafts.iter().enumerate().filter(|(at, _)| replaces[*at].contains(at)) {
        let place = draft.place_of("replaces").unwrap_or(drafts[at].place);
        faults.add::<()>(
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

/// Leaves out the tasks that are in a cycle or below one.
pub fn sorted(needs: &[Vec<usize>]) -> Vec<usize> {
    let mut dependents = vec![Vec::new(); needs.len()];
    for (at, its_needs) in needs.iter().enumerate() {
        its_needs.iter().for_each(|need| dependents[*need].push(at));
    }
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
            faults.add::<()>(
                drafts[at].place_of("needs").unwrap_or(drafts[at].place),
                message,
                "remove one of these needs",
            );
        }
    }
}

/// If `b` replaces `a`, a task that needs both cannot be held to `a`'s oracle either.
fn inherit_replacements(needs: &[Vec<usize>], order: &[usize], replaces: &mut [Vec<usize>]) {
    let replaced: BTreeSet<usize> = replaces.iter().flatten().copied().collect();
    for target in replaced {
        let mut falsified = vec![false; needs.len()];
        for at in order {
            let inherited = needs[*at].iter().any(|need| falsified[*need]);
            falsified[*at] = inherited || replaces[*at].contains(&target);
            if inherited && needs[*at].contains(&target) {
                replaces[*at].push(target);
            }
        }
    }
}
