//! Sends a worker's words, transcript and trees to the conductor, as commits.

use std::fs::File;
use std::io::Read;
use std::sync::Mutex;

use espalier_core::event::Kind;
use espalier_git::{Context, Oid};

use crate::archive::Trees;
use crate::away::Word;
use crate::away::post::{self, Mailbox};
use crate::{Error, Result, lock};

/// What an attempt has said since the last report.
#[derive(Default)]
pub struct Words(Mutex<Vec<Word>>);

impl Words {
    pub fn say(&self, word: Word) {
        let mut words = lock(&self.0);
        // These come many times a second, and only the latest of each kind is worth showing.
        let fleeting = |word: &Word| match word {
            Word::Event(kind @ (Kind::Activity { .. } | Kind::Spending { .. })) => Some(std::mem::discriminant(kind)),
            _ => None,
        };
        let latest = words.iter().rev().map_while(fleeting).position(|kind| Some(kind) == fleeting(&word));
        if let Some(from_the_end) = latest {
            let at = words.len() - 1 - from_the_end;
            words.remove(at);
        }
        words.push(word);
    }
}

pub struct Reporter<'a> {
    mailbox: &'a Mailbox<'a>,
    trees: &'a Trees,
    task: &'a str,
    words: &'a Words,
    log: File,
    /// Reports that were written, of which the remote may or may not have the last.
    unsent: Vec<Oid>,
    /// The last report that the remote is known to have.
    pub last: Oid,
    /// How many of the task's trees have been reported.
    kept: usize,
}

impl<'a> Reporter<'a> {
    /// `order` is the commit that the reports follow, and `log` reads the transcript.
    pub fn new(
        mailbox: &'a Mailbox<'a>,
        order: Oid,
        trees: &'a Trees,
        task: &'a str,
        words: &'a Words,
        log: File,
    ) -> Self {
        Self { mailbox, trees, task, words, log, unsent: Vec::new(), last: order, kept: trees.commits(task).len() }
    }

    pub fn report(&mut self) -> Result<()> {
        let repo = &self.mailbox.project.repo;
        let new: Vec<_> = self.trees.commits(self.task).into_iter().rev().skip(self.kept).collect();
        let mut words: Vec<_> = new.iter().map(|commit| Word::Kept(commit.to_string())).collect();
        words.append(&mut lock(&self.words.0));
        let mut transcript = Vec::new();
        self.log.read_to_end(&mut transcript).doing(|| "read the transcript")?;
        if !words.is_empty() || !transcript.is_empty() {
            let parents = [&[self.unsent.last().copied().unwrap_or(self.last)], &new[..]].concat();
            self.unsent.push(post::write(repo, &words, &transcript, &parents)?);
            self.kept += new.len();
        }
        let Some(newest) = self.unsent.last().copied() else { return Ok(()) };
        if let Err(trouble) = self.mailbox.post(Some(self.last), newest, &[]) {
            // An earlier push may have arrived although its answer did not.
            self.last =
                self.mailbox.fetch().ok().flatten().filter(|tip| self.unsent.contains(tip)).unwrap_or(self.last);
            return Err(Error::System(format!("cannot push its report: {trouble}")));
        }
        (self.last, self.unsent) = (newest, Vec::new());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_agent_is_doing_outlasts_the_figures_that_follow_it() {
        let words = Words::default();
        let doing = |text: &str| Kind::Activity { text: text.to_owned() };
        let spending = || Kind::Spending { usage: Default::default() };
        for kind in [doing("reading"), spending(), doing("editing"), spending(), spending()] {
            words.say(Word::Event(kind));
        }
        let said = lock(&words.0);
        assert!(
            matches!(&said[..], [Word::Event(Kind::Activity { text }), Word::Event(Kind::Spending { .. })] if text == "editing")
        );
    }
}
