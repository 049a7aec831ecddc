//! The live view: a line for each active task, above one for the whole run.

use std::time::Duration;

use console::{Alignment, pad_str, style, truncate_str};
use espalier_core::event::{Event, Kind};
use espalier_core::progress::State;
use espalier_core::text::{duration, headline};
use espalier_core::usage::Usage;
use jiff::Timestamp;

use super::WORD;

#[derive(Default)]
pub struct Board {
    began: Option<Timestamp>,
    /// How many tasks there are to do. A watch has no such number.
    total: usize,
    done: usize,
    failed: usize,
    /// By attempts that have ended.
    usage: Usage,
    active: Vec<Active>,
}

struct Active {
    id: String,
    began: Timestamp,
    rung: String,
    attempt: u32,
    usage: Usage,
    doing: String,
}

impl Board {
    pub fn take(&mut self, event: &Event) {
        let id = event.task.as_deref().unwrap_or("landing");
        match &event.kind {
            Kind::RunStarted { tasks, settled, .. } => {
                *self = Self { began: Some(event.time), total: tasks - settled, ..Self::default() }
            }
            Kind::RunEnded { .. } => *self = Self::default(),
            Kind::State { entry } if entry.state == State::Running => {
                self.task(id, event.time).attempt = entry.attempts + 1
            }
            Kind::State { entry } if entry.state != State::Draining => {
                let was_active = self.active.extract_if(.., |task| task.id == id).count() > 0;
                self.done += usize::from(was_active && entry.state.is_done());
                self.failed += usize::from(entry.state.is_failed());
            }
            Kind::Rung { rung, .. } => {
                let task = self.task(id, event.time);
                (task.rung, task.doing) = (rung.to_string(), String::new());
            }
            Kind::Activity { text } => self.task(id, event.time).doing.clone_from(text),
            Kind::Waiting { why } => {
                self.task(id, event.time).doing = why.iter().map(|why| format!("waits for a person: {why}")).collect();
            }
            Kind::Spending { usage } => self.task(id, event.time).usage = *usage,
            Kind::Attempt { attempt } => {
                self.usage += attempt.usage;
                self.task(id, event.time).usage = Usage::default();
            }
            _ => {}
        }
    }

    fn task(&mut self, id: &str, now: Timestamp) -> &mut Active {
        let at = self.active.iter().position(|task| task.id == id).unwrap_or_else(|| {
            let (id, rung, usage, doing) = (id.to_owned(), "base".to_owned(), Usage::default(), String::new());
            self.active.push(Active { id, began: now, rung, attempt: 1, usage, doing });
            self.active.len() - 1
        });
        &mut self.active[at]
    }

    /// No line is wider than the window, and they leave half of its height free.
    pub fn frame(&self, now: Timestamp, (height, width): (usize, usize)) -> Vec<String> {
        let shown = &self.active[..self.active.len().min((height / 2).saturating_sub(1).max(1))];
        let name = |task: &Active| {
            headline(&task.id, 200) + &if task.attempt > 1 { format!(" #{}", task.attempt) } else { String::new() }
        };
        let widest =
            shown.iter().map(|task| console::measure_text_width(&name(task))).max().unwrap_or(0).min(width / 3);
        let costs = shown.iter().map(|task| cost(task.usage).len()).max().unwrap_or(0);
        let row = |task: &Active| {
            format!(
                "{} {} {} {}",
                style(format!("{:>WORD$}", task.rung)).for_stderr().cyan().bold(),
                pad_str(&name(task), widest, Alignment::Left, Some("…")),
                style(format!("{:>7} {:>costs$}", since(task.began, now), cost(task.usage))).for_stderr().dim(),
                headline(&task.doing, width),
            )
        };
        let lines = shown.iter().map(row).chain(self.summary(now, width));
        lines.map(|line| truncate_str(line.trim_end(), width.saturating_sub(1), "…").into_owned()).collect()
    }

    fn summary(&self, now: Timestamp, width: usize) -> Option<String> {
        let time = style(format!("{:>WORD$}", since(self.began?, now))).for_stderr().dim();
        let cells = (width / 5).min(24);
        let filled = ((self.done + self.failed) * cells).checked_div(self.total).map(|filled| filled.min(cells));
        let bar = filled.filter(|_| width >= 60).map(|filled| format!("[{:<cells$}] ", "=".repeat(filled)));
        let parts = [
            Some(if self.total > 0 {
                format!("{} of {} done", self.done, self.total)
            } else {
                format!("{} done", self.done)
            }),
            (self.failed > 0).then(|| style(format!("{} failed", self.failed)).for_stderr().red().to_string()),
            Some(format!("{} running", self.active.len())),
            Some(cost(self.active.iter().map(|task| task.usage).chain([self.usage]).sum())).filter(|it| !it.is_empty()),
        ];
        Some(format!(
            "{time} {}{}",
            bar.unwrap_or_default(),
            parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        ))
    }
}

fn since(began: Timestamp, now: Timestamp) -> String {
    match now.duration_since(began).as_secs() {
        ..1 => "0s".to_owned(),
        seconds => duration(Duration::from_secs(seconds as u64)),
    }
}

/// Dollars only where the agent reported them.
fn cost(usage: Usage) -> String {
    let dollars = (usage.cost_usd > 0.0).then(|| format!("${:.2}", usage.cost_usd));
    let tokens = (usage.unpriced_tokens > 0).then(|| format!("{}k tokens", usage.unpriced_tokens.div_ceil(1000)));
    dollars.into_iter().chain(tokens).collect::<Vec<_>>().join(" + ")
}

#[cfg(test)]
mod tests {
    use espalier_core::receipt::Rung;

    use super::*;

    #[test]
    fn a_frame_fits_any_window() {
        console::set_colors_enabled_stderr(false);
        let (mut board, time) = (Board::default(), Timestamp::UNIX_EPOCH);
        let mut tell =
            |task: &str, kind| board.take(&Event { time, plan: String::new(), task: Some(task.into()), kind });
        tell("", Kind::RunStarted { tasks: 5, settled: 1, jobs: 4 });
        for id in ["export", "выгрузка-報告"] {
            tell(id, Kind::Rung { rung: Rung::Work, attempt: 1, reached: jiff::Timestamp::now() });
        }
        tell("export", Kind::Activity { text: "Bash make\x1b[2J".into() });
        tell("export", Kind::Spending { usage: Usage { cost_usd: 0.5, ..Usage::default() } });
        let later = Timestamp::from_second(125).unwrap();
        assert_eq!(
            board.frame(later, (24, 80)),
            [
                r"       work export          2m 5s $0.50 Bash make\u{1b}[2J",
                "       work выгрузка-報告   2m 5s",
                "      2m 5s [                ] 0 of 4 done, 2 running, $0.50",
            ]
        );
        for width in 2..80 {
            let frame = board.frame(later, (4, width));
            assert!(
                frame.len() == 2 && frame.iter().all(|line| console::measure_text_width(line) < width),
                "{frame:?}"
            );
        }
    }
}
