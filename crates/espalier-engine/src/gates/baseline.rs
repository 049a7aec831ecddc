//! Before any money is spent: can the oracle tell done from not done?

use espalier_core::outcome::{Failure, Reason};
use espalier_core::task::{Oracle, Task, Work};
use espalier_process::Ending;

use super::verdicts::oracle_holds;
use crate::shop::{Bench, Run};
use crate::stop::Stop;

/// Returns what the receipt must say of the baseline.
pub fn baseline(bench: &mut Bench, task: &Task) -> Result<Vec<String>, Stop> {
    let Some(oracle) = task.gates.oracle.as_ref().filter(|_| task.work != Work::Join) else { return Ok(Vec::new()) };
    let must_hold = match oracle {
        // The knockout gate shows that these can fail.
        Oracle::NewTests(_) => return Ok(Vec::new()),
        Oracle::Keeps(_) => true,
        Oracle::Command(_) | Oracle::Measure(_) | Oracle::Passes(_) => false,
    };
    let may_hold = matches!(oracle, Oracle::Passes(_));
    let has_conflicts = !bench.base.conflicts.is_empty();
    let note = |text: &str| Ok(vec![text.to_owned()]);
    let conflicted = "The base had conflicts, so the oracle may have failed there for that reason alone.";
    let run = match bench
        .on_base(task, oracle.command(), |run: &Run| may_hold || oracle_holds(oracle, run).is_ok() == must_hold)
    {
        Err(Stop::Failed(failure)) if has_conflicts && failure.reason == Reason::Setup => return note(conflicted),
        run => run?,
    };
    if let Some(program) = missing_program(task, &run) {
        let what = format!(
            "The oracle cannot start, as there is no program `{program}`.\nCorrect the command, or add a `setup` that installs it."
        );
        return Err(Failure::of_plan(Reason::Oracle, run.explain(&what)).into());
    }
    match (oracle_holds(oracle, &run), must_hold) {
        (Ok(()), true) => Ok(Vec::new()),
        (Ok(()), false) if may_hold => note("Its oracle passes on the base too, so it was never shown to fail."),
        (Ok(()), false) => {
            let measured = run.evidence.result.as_ref().filter(|_| matches!(oracle, Oracle::Measure(_)));
            let message = format!(
                "The oracle already holds before any work: {}{}.\nIt cannot tell done from not done. Write one that \
                 fails now, use `{{keeps: …}}` for a refactor, or skip the task if it is done.",
                run.summary(),
                measured.map(|value| format!(" and measures {value}")).unwrap_or_default(),
            );
            Err(Failure::of_plan(Reason::OracleHolds, run.explain(&message)).into())
        }
        (Err(_), _) if has_conflicts => note(conflicted),
        (Err(why), true) => {
            let what = format!(
                "A `keeps` oracle must pass before the work, but {why}.\nMend the base first, or make it a plain oracle."
            );
            Err(Failure::of_plan(Reason::Oracle, run.explain(&what)).into())
        }
        (Err(_), false) if run.ending == Ending::TimedOut => {
            note("On the base the oracle ran out of time; it was not seen to fail by itself.")
        }
        (Err(_), false) if matches!(oracle, Oracle::Measure(_)) && run.evidence.result.is_none() => {
            note("The measure gave no number on the base, so no improvement was shown.")
        }
        (Err(_), false) => Ok(Vec::new()),
    }
}

/// The program that the command starts with, if it is not on PATH and no work can put it there.
fn missing_program<'a>(task: &Task, run: &'a Run) -> Option<&'a str> {
    let (command, surroundings) = (&run.evidence.command, &task.surroundings);
    let program = command.split_whitespace().next().filter(|word| !word.contains('/'))?;
    let is_missing =
        [": not found", ": command not found"].iter().any(|it| run.output.contains(&format!(" {program}{it}")));
    let may_be_mended =
        surroundings.setup.is_some() || surroundings.env.contains_key("PATH") || command.contains([';', '|', '\n']);
    (run.ending == Ending::Exited(127) && is_missing && !may_be_mended).then_some(program)
}
