//! The event stream as it happens: a live view on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use console::Style;
use espalier_core::event::{Event, Kind};
use espalier_core::outcome::{Cause, Reason};
use espalier_core::progress::{Entry, State};
use espalier_core::text::{count, duration, headline, shell_word};
use espalier_engine::{Report, Result, Run};
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::board::Board;
use super::{WORD, blame, colour, hint};

pub struct Display {
    /// Present on a terminal.
    live: Option<(ProgressBar, Arc<Mutex<Board>>)>,
    started: HashMap<String, Timestamp>,
}

impl Display {
    pub fn new() -> Self {
        let (screen, board) =
            (ProgressBar::no_length().with_finish(ProgressFinish::AndClear), Arc::<Mutex<Board>>::default());
        let seen = board.clone();
        let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            let (height, width) = console::Term::stderr().size();
            let frame = seen.lock().map(|board| board.frame(Timestamp::now(), (height.into(), width.into())));
            _ = out.write_str(&frame.unwrap_or_default().join("\n"));
        };
        let live = ProgressStyle::with_template("{board}").ok().filter(|_| !screen.is_hidden()).map(|style| {
            screen.set_style(style.with_key("board", draw));
            screen.enable_steady_tick(Duration::from_millis(200));
            (screen, board)
        });
        Self { live, started: HashMap::new() }
    }

    pub fn follow(&mut self, run: Run) -> Result<Report> {
        run.events().for_each(|event| self.show(&event));
        run.wait()
    }

    pub fn show(&mut self, event: &Event) {
        if let Some(mut board) = self.live.as_ref().and_then(|(_, board)| board.lock().ok()) {
            board.take(event);
        }
        let task = event.task.as_deref().unwrap_or_default();
        let plain = Style::new().bold();
        match &event.kind {
            Kind::RunStarted { tasks, settled, jobs } if settled < tasks => {
                self.line(
                    "running",
                    &plain,
                    &format!("{} of {}, up to {jobs} at once", count(tasks - settled, "task"), event.plan),
                );
            }
            Kind::State { entry } => self.state(entry, event.time),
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
            Kind::Waiting { why: Some(why) } => {
                let text = format!("{task}, for a person: {why}\nnext: espalier attach {}", shell_word(task));
                self.line("waiting", &plain.yellow(), &text);
            }
            Kind::Notice { message } => self.line("note", &plain, message),
            Kind::Warning { message } => self.line("warning", &plain.yellow(), message),
            _ => {}
        }
    }

    fn state(&mut self, entry: &Entry, time: Timestamp) {
        let id = &entry.id;
        if entry.state == State::Running {
            self.started.insert(id.clone(), time);
            if self.live.is_none() {
                self.line("started", &Style::new(), id);
            }
            return;
        }
        if entry.state == State::Draining {
            return self.line("draining", &colour(entry.state), &format!("{id}, which has changed or gone"));
        }
        let took = self.started.remove(id).map(|start| time.duration_since(start).unsigned_abs());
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
            State::Ready | State::Waiting if entry.cause == Some(Cause::Work) && took.is_some() => self.line(
                "failed",
                &Style::new().yellow().bold(),
                &format!("{id}, attempt {}: {why}", entry.attempts.max(1)),
            ),
            State::Ready if entry.reason == Some(Reason::WorkerLost) => {
                self.line("lost", &Style::new().yellow().bold(), &format!("{id}: {why}"))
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
            Some((screen, _)) => screen.suspend(|| hint(&line)),
            None => hint(&line),
        }
    }
}
