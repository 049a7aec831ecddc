//! Reads what may still be growing: a task's transcripts, and the events.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use espalier_git::Context;

use crate::known::Known;
use crate::ledger::Ledger;
use crate::{PlanFile, Project, Result};

fn files_in(folder: &Path) -> Vec<(u32, PathBuf)> {
    crate::history::log_files(folder).into_iter().map(|file| (file.number, folder.join(file.name))).collect()
}

/// Gives `each` an attempt's number and some whole lines of it, until it returns false. With
/// `follow`, that goes on until the task is settled or its run ends.
pub fn transcript(
    project: &Project,
    file: Option<&PlanFile>,
    id: &str,
    follow: bool,
    each: &mut dyn FnMut(u32, &str) -> bool,
) -> Result<()> {
    let ledger = Ledger::open(project)?;
    let key = Known::with_task_or_trial(project, &ledger, file, id)?.file.key;
    let mut offsets: HashMap<PathBuf, u64> = HashMap::new();
    loop {
        let is_open = || Ok::<_, crate::Error>(ledger.progress_of(&key, id)?.is_none_or(|it| !it.state.is_settled()));
        let may_grow = follow && project.is_running(&key) && is_open()?;
        for (attempt, path) in files_in(&project.logs_of(&key, id)) {
            let offset = offsets.entry(path.clone()).or_default();
            if !read_on(&path, offset, may_grow, &mut |lines| each(attempt, lines))
                .doing(|| format!("read {}", path.display()))?
            {
                return Ok(());
            }
        }
        if !may_grow {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn read_on(path: &Path, offset: &mut u64, may_grow: bool, each: &mut dyn FnMut(&str) -> bool) -> std::io::Result<bool> {
    let mut file = BufReader::new(File::open(path)?);
    file.seek(SeekFrom::Start(*offset))?;
    loop {
        let mut lines = Vec::new();
        while lines.len() < 64 << 10 && file.read_until(b'\n', &mut lines)? > 0 {}
        if may_grow {
            lines.truncate(lines.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        }
        *offset += lines.len() as u64;
        if lines.is_empty() || !each(&String::from_utf8_lossy(&lines)) {
            return Ok(lines.is_empty());
        }
        file.seek(SeekFrom::Start(*offset))?;
    }
}

/// Gives `each` every event as a line of JSON, until it returns false. With `follow`, that goes on
/// for as long as any plan is running.
pub fn events(project: &Project, task: Option<&str>, follow: bool, each: &mut dyn FnMut(&str) -> bool) -> Result<()> {
    let ledger = Ledger::open(project)?;
    let mut last = 0;
    loop {
        let is_live =
            follow && ledger.plans()?.iter().chain(&ledger.experiments()?).any(|plan| project.is_running(&plan.key));
        let batch = ledger.events(last, task)?;
        if !batch.iter().all(|(_, json)| each(json)) || batch.is_empty() && !is_live {
            return Ok(());
        }
        match batch.last() {
            Some((number, _)) => last = *number,
            None => std::thread::sleep(std::time::Duration::from_millis(100)),
        }
    }
}
