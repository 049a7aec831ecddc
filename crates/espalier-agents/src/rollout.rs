//! Follows the file in which Codex records a conversation. Its events give tokens only after a turn
//! that succeeds, which is too late to stop at a budget and misses those that fail.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::home::entries;
use crate::lines::Lines;
use crate::open_plain;

/// How much is read at one look.
const PORTION: u64 = 16 << 20;

pub struct Rollout {
    file: File,
    lines: Lines,
}

impl Rollout {
    /// Looks in `home/sessions/YEAR/MONTH/DAY`, from the newest day back.
    pub fn find(home: &Path, thread: &str) -> Option<Self> {
        let ending = format!("-{thread}.jsonl");
        let mut files =
            newest_first(home.join("sessions")).flat_map(newest_first).flat_map(newest_first).flat_map(newest_first);
        let file = open_plain(&files.find(|path| path.to_string_lossy().ends_with(&ending))?)?;
        Some(Self { file, lines: Lines::default() })
    }

    /// The conversation's total of tokens, if a new one has been recorded.
    pub fn new_total(&mut self) -> Option<Value> {
        let (mut bytes, mut total) = (Vec::new(), None);
        (&self.file).take(PORTION).read_to_end(&mut bytes).ok()?;
        self.lines.feed(&bytes, |record| {
            let payload = &record.unwrap_or_default()["payload"];
            let totals = [&payload["thread_token_usage"], &payload["info"]["total_token_usage"]];
            total = totals.into_iter().find(|it| it.is_object()).cloned().or(total.take());
        });
        total
    }
}

fn newest_first(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let mut paths: Vec<_> = entries(&folder).map(|entry| entry.path()).collect();
    paths.sort();
    paths.into_iter().rev()
}
