//! The event stream as it happens: a live view on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::time::Duration;

use console::Style;
use espalier_core::event::{Event, Kind};
use espalier_core::outcome::Cause;
use espalier_core::progress::{Entry, State};
use espalier_core::text::{count, duration, headline, printable};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{blame, colour, hint};

const WORD: usize = 11;

pub struct Display {
    live: Option<Live>,
    started: HashMap<String, Timestamp>,
}

/// A line for each running task, above one for the whole run.
struct Live {
    lines: MultiProgress,
    tasks: HashMap<String, ProgressBar>,
    total: ProgressBar,
}

fn look(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")
}

impl Display {
    pub fn new() -> Self {
        let lines = MultiProgress::new();
        let live = (!lines.is_hidden()).then(|| Live { lines, tasks: HashMap::new(), total: ProgressBar::hidden() });
        Self { live, started: HashMap::new() }
    }

    pub fn show(&mut self, event: &Event) {
        let task = event.task.as_deref().unwrap_or_default();
        let plain = Style::new().bold();
        match &event.kind {
            Kind::RunStarted { tasks, settled, jobs } if settled < tasks => {
                self.line(
                    "running",
                    &plain,
                    &format!("{} of {}, up to {jobs} at once", count(tasks - settled, "task"), event.plan),
                );
                self.live.iter_mut().for_each(|live| live.begin(*tasks - *settled));
            }
            Kind::RunStarted { .. } => {}
            Kind::RunEnded { .. } => self.live.iter_mut().for_each(Live::clear),
            Kind::State { entry } => self.state(entry, event.time),
            Kind::Rung { rung, attempt } => {
                let again = if *attempt > 1 { format!(" (attempt {attempt})") } else { String::new() };
                let name = event.task.as_deref().unwrap_or("landing");
                self.live.iter_mut().filter_map(|live| live.task(name)).for_each(|line| {
                    line.set_prefix(format!("{rung:>WORD$}"));
                    line.set_message(format!("{}{again}", printable(name)));
                });
            }
            Kind::Activity { text } => {
                self.live
                    .iter_mut()
                    .filter_map(|live| live.task(task))
                    .for_each(|line| line.set_message(format!("{}: {}", printable(task), printable(text))));
            }
            Kind::Evidence { .. } | Kind::Attempt { .. } => {}
            Kind::Observed { trouble: Some(trouble), .. } => self.line("warning", &plain.yellow(), trouble),
            Kind::Observed { items, .. } => self.line("observed", &plain, &count(*items, "item")),
            Kind::Tool { name, error: Some(why), .. } => {
                self.line("tool", &plain.yellow(), &format!("{task}: {name}: {why}"))
            }
            Kind::Tool { name, repeated, .. } => {
                let how = if *repeated { ", answered from the record" } else { "" };
                self.line("tool", &plain, &format!("{task}: {name}{how}"));
            }
            Kind::Paused { vendor, until, message, .. } => {
                let time = until.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S").to_string();
                self.line("paused", &plain.yellow(), &format!("{vendor} until {time}. {message}"));
            }
            Kind::Notice { message } => self.line("note", &plain, message),
            Kind::Warning { message } => self.line("warning", &plain.yellow(), message),
        }
    }

    fn state(&mut self, entry: &Entry, time: Timestamp) {
        let id = &entry.id;
        if entry.state == State::Running {
            self.started.insert(id.clone(), time);
            return match &mut self.live {
                Some(live) => _ = live.task(id),
                None => self.line("started", &Style::new(), &format!("{id}, attempt {}", entry.attempts + 1)),
            };
        }
        if entry.state == State::Draining {
            return self.line("draining", &colour(entry.state), &format!("{id}, which has changed or gone"));
        }
        let took = self.started.remove(id).map(|start| time.duration_since(start).unsigned_abs());
        if let Some(live) = &mut self.live {
            live.tasks.remove(id).inspect(|line| live.lines.remove(line));
            live.total.inc(u64::from(entry.state.is_settled() && entry.state != State::Landed));
        }
        let why = headline(entry.message.as_deref().unwrap_or_default(), 200);
        match entry.state {
            State::Verified if took.is_some() => {
                let url = entry.pull_request.as_ref().map(|url| format!(": {url}")).unwrap_or_default();
                self.line(
                    "verified",
                    &colour(entry.state),
                    &format!("{id} in {}{url}", duration(took.unwrap_or_default())),
                )
            }
            State::Ready | State::Waiting if entry.cause == Some(Cause::Work) => {
                self.line("failed", &Style::new().yellow().bold(), &format!("{id}: {why}"))
            }
            State::Quarantined | State::Blocked => {
                self.line(
                    &entry.state.to_string(),
                    &colour(entry.state),
                    &format!("{id} ({}): {why}", blame(entry).unwrap_or_default()),
                );
            }
            State::Landed | State::Skipped | State::Cancelled => {
                self.line(&entry.state.to_string(), &colour(entry.state), id)
            }
            _ => {}
        }
    }

    fn line(&self, word: &str, style: &Style, text: &str) {
        let line = format!(
            "{} {}",
            style.clone().for_stderr().apply_to(format!("{word:>WORD$}")),
            super::hanging(text, WORD + 1)
        );
        match &self.live {
            Some(live) => live.lines.suspend(|| hint(&line)),
            None => hint(&line),
        }
    }
}

impl Live {
    fn begin(&mut self, tasks: usize) {
        self.total = self
            .lines
            .add(ProgressBar::new(tasks as u64).with_style(look("{elapsed:>11.dim} [{bar:24}] {pos} of {len}")));
        self.total.enable_steady_tick(Duration::from_millis(250));
    }

    /// The task's line, if the window has room for it.
    fn task(&mut self, id: &str) -> Option<&ProgressBar> {
        let room = usize::from(console::Term::stderr().size().0).saturating_sub(3).min(30);
        if !self.tasks.contains_key(id) && self.tasks.len() < room {
            let line = ProgressBar::new_spinner().with_style(look("{prefix:.cyan.bold} {wide_msg} {elapsed:>4.dim}"));
            let line = self.lines.insert(
                self.tasks.len(),
                line.with_prefix(format!("{:>WORD$}", "base")).with_message(printable(id).into_owned()),
            );
            line.enable_steady_tick(Duration::from_millis(250));
            self.tasks.insert(id.to_owned(), line);
        }
        self.tasks.get(id)
    }

    fn clear(&mut self) {
        self.tasks.drain().map(|(_, line)| line).chain([self.total.clone()]).for_each(|line| line.finish_and_clear());
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.clear();
    }
}
