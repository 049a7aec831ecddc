//! The tables of `eval` and `stats`.

use std::fmt::Write;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style};
use espalier_core::eval::compare::{Comparison, Conclusion, fewest_cases};
use espalier_core::eval::figures::{Figures, Score};
use espalier_core::eval::report::{Evaluation, LeftOut};
use espalier_core::outcome::Cause;
use espalier_core::text::{count, duration, headline, printable, shell_word, some_of};
use espalier_core::usage::Usage;
use espalier_engine::Outlook;

pub fn outlook(it: &Outlook) -> String {
    let (cases, variants) = (count(it.cases.len(), "case"), count(it.variants.len(), "variant"));
    let mut text = format!("{} of {cases} under {variants}", count(it.trials, "trial"));
    it.tip.iter().for_each(|tip| _ = write!(text, ", on {}", &tip[..12]));
    _ = match it.to_run {
        0 => writeln!(text, ". All have been run; `--fresh` runs them anew."),
        to_run => writeln!(
            text,
            ". {to_run} to run, which may spend at most ${:.2}, or {} tokens where no cost is reported.",
            it.most_spent.usd, it.most_spent.tokens
        ),
    };
    if it.branch_has_moved {
        text += "The branch has moved since the experiment began; `--fresh` starts again from its tip.\n";
    }
    let fewest = fewest_cases(it.variants.len() * it.variants.len().saturating_sub(1) / 2);
    if it.cases.len() < fewest {
        _ = writeln!(text, "With fewer than {fewest} cases there can be no winner, however many trials they get.");
    }
    text
}

pub fn evaluation(it: &Evaluation) -> String {
    let mut text = format!("\n{}{}", table("variant", &it.variants), left_out(&it.left_out));
    if it.open == 0 && it.cases > 0 && !it.comparisons.is_empty() {
        text += "\n";
        it.comparisons.iter().for_each(|pair| _ = writeln!(text, "{}", printable(&comparison(pair))));
    }
    _ = writeln!(text, "\n{}", style(printable(&it.summary)).bold());
    let stuck =
        it.trials.iter().find(|trial| trial.score == Score::Open && trial.cause.is_some_and(|it| it != Cause::Work));
    if let Some((trial, why)) = stuck.and_then(|trial| Some((trial, trial.message.as_ref()?))) {
        _ = writeln!(text, "{}: {why}", printable(&trial.id));
    }
    let next = style("next:").cyan().bold();
    if it.open > 0 {
        _ = writeln!(text, "{next} run the same command again to continue");
    } else if let Some(failed) =
        it.trials.iter().find(|trial| trial.score == Score::Failed && !trial.id.starts_with('-'))
    {
        _ = writeln!(
            text,
            "{next} read a trial that failed, as with espalier log {}",
            printable(&shell_word(&failed.id))
        );
    }
    text
}

fn comparison(it: &Comparison) -> String {
    let Comparison { ahead, behind, difference, won, lost, tied, p, conclusion } = it;
    let verdict = match conclusion {
        Conclusion::Better => "better",
        _ => "cannot tell",
    };
    let p = if *p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {p:.3}") };
    let points = (difference * 100.0).round();
    format!("{ahead} against {behind}: {verdict} ({points:+.0} points; cases won {won}, lost {lost}, tied {tied}; {p})")
}

pub fn left_out(cases: &[LeftOut]) -> String {
    let mut text = String::new();
    let mut sorted: Vec<_> = cases.iter().collect();
    sorted.sort_by_key(|it| &it.why);
    for alike in sorted.chunk_by(|a, b| a.why == b.why) {
        let names: Vec<_> = alike.iter().map(|it| &it.case).collect();
        _ = write!(text, "\nLeft out {}: {}", some_of(&names, 5), headline(&alike[0].why, 300));
    }
    if text.is_empty() { text } else { text + "\n" }
}

pub fn stats(agents: &[Figures]) -> String {
    match agents.len() {
        0 => "No agent has worked here yet. Start with `espalier run PLAN`.\n".to_owned(),
        1 => table("agent", agents),
        _ => {
            table("agent", agents)
                + "\nAgents had different tasks, so this is no ranking; `espalier eval` compares fairly.\n"
        }
    }
}

fn table(what: &str, all: &[Figures]) -> String {
    let heads = [what, "passed", "rate", "95% interval", "first try", "cost/verified", "time/verified"];
    let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(all.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let mut text = String::new();
    for (at, row) in rows.iter().enumerate() {
        let side = |column| if column == 0 { Alignment::Left } else { Alignment::Right };
        let cells = row.iter().enumerate().map(|(column, cell)| pad_str(cell, width(column), side(column), None));
        let line = cells.collect::<Vec<_>>().join("  ");
        _ = writeln!(text, "{}", if at == 0 { style(line).dim() } else { style(line) });
    }
    let failures: String = all.iter().filter(|it| !it.failures.is_empty()).map(|it| failures(it, width(0))).collect();
    if !failures.is_empty() {
        _ = write!(
            text,
            "\n{}\n{failures}",
            style("Attempts that failed, by cause. Only work counts against a rate.").dim()
        );
    }
    let usage: Usage = all.iter().map(|it| it.usage).sum();
    if usage != Usage::default() {
        _ = writeln!(text, "\nAgents used {usage}.");
    }
    text
}

fn row(it: &Figures) -> [String; 7] {
    let or_none = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let [low, high] = it.interval.map(|end| (end * 100.0).round());
    let cost = it.cost_usd_per_verified.map(|cost_usd| Usage { cost_usd, ..Usage::default() }.to_string());
    [
        headline(&it.name, 60),
        format!("{}/{}", it.passed, it.trials),
        or_none(
            (it.trials > 0).then(|| format!("{:.0}%", (f64::from(it.passed) * 100.0 / f64::from(it.trials)).round())),
        ),
        or_none((it.trials > 0).then(|| format!("{low:.0}% to {high:.0}%"))),
        it.first_attempt.to_string(),
        or_none(cost.or(it.tokens_per_verified.map(|tokens| format!("{tokens} tokens")))),
        or_none(it.seconds_per_verified.map(|seconds| duration(Duration::from_secs_f64(seconds)))),
    ]
}

fn failures(it: &Figures, width: usize) -> String {
    let mut parts = Vec::new();
    for (cause, reasons) in &it.failures {
        let reasons: Vec<_> = reasons.iter().map(|(reason, times)| format!("{reason} {times}")).collect();
        parts.push(format!("{cause}: {}", reasons.join(", ")));
    }
    if it.withdrawn > 0 {
        parts.push(format!("withdrew from {}", count(it.withdrawn as usize, "trial")));
    }
    format!("{}  {}\n", pad_str(&headline(&it.name, 60), width, Alignment::Left, None), parts.join("; "))
}
