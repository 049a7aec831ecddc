//! Output that is bounded in size and free of known secrets.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

const MASK: &[u8] = b"[redacted]";

/// How much of the start and of the end of one section is kept.
const HEAD: usize = 8 << 20;
const TAIL: usize = 128 << 10;
/// How much of its end the caller gets.
const RECENT: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Redactor {
    search: Option<AhoCorasick>,
    secrets: Arc<[String]>,
}

impl Redactor {
    pub fn new<S: AsRef<str>>(secrets: impl IntoIterator<Item = S>) -> Self {
        // Agents print JSON, in which a secret may be spelt with escapes.
        let spellings = |secret: S| {
            let quoted = serde_json::Value::from(secret.as_ref()).to_string();
            [secret.as_ref().to_owned(), quoted[1..quoted.len() - 1].to_owned()]
        };
        let secrets: Vec<_> = secrets.into_iter().flat_map(spellings).filter(|secret| !secret.is_empty()).collect();
        let search = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets).ok();
        Self { search: if secrets.is_empty() { None } else { search() }, secrets: secrets.into() }
    }

    pub fn text(&self, text: &str) -> String {
        let mut clean = Vec::with_capacity(text.len());
        self.pass(text.as_bytes(), text.len(), |part| clean.extend_from_slice(part));
        String::from_utf8_lossy(&clean).into_owned()
    }

    /// How many of the last `bytes` could be the start of a secret without being all of it.
    fn undecided(&self, bytes: &[u8]) -> usize {
        let begun = |secret: &String| (1..secret.len()).rfind(|length| bytes.ends_with(&secret.as_bytes()[..*length]));
        self.secrets.iter().filter_map(begun).max().unwrap_or(0)
    }

    /// Emits `bytes` up to `limit`, or past it to the end of a secret. Returns how far it went.
    fn pass(&self, bytes: &[u8], limit: usize, mut emit: impl FnMut(&[u8])) -> usize {
        let mut done = 0;
        for found in
            self.search.iter().flat_map(|search| search.find_iter(bytes)).take_while(|found| found.start() < limit)
        {
            emit(&bytes[done..found.start()]);
            emit(MASK);
            done = found.end();
        }
        emit(&bytes[done..limit.max(done)]);
        limit.max(done)
    }
}

/// The last bytes of a stream.
pub struct Tail {
    bytes: VecDeque<u8>,
    most: usize,
    dropped: u64,
}

impl Tail {
    pub fn new(most: usize) -> Self {
        Self { bytes: VecDeque::new(), most, dropped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let excess = (self.bytes.len() + bytes.len()).saturating_sub(self.most);
        let old = excess.min(self.bytes.len());
        self.bytes.drain(..old);
        // Growing step by step would leave each of hundreds of agents with as much again in freed buffers.
        if self.bytes.len() + bytes.len() > 4 << 10 {
            self.bytes.reserve_exact(self.most - self.bytes.len());
        }
        self.bytes.extend(&bytes[excess - old..]);
        self.dropped += excess as u64;
    }

    pub fn text(&self) -> String {
        let (front, back) = self.bytes.as_slices();
        String::from_utf8_lossy(&[front, back].concat()).into_owned()
    }
}

/// A transcript in sections, one for each command. A long section keeps its start and its end.
/// A log that cannot be written never fails the work that it describes.
pub struct Log {
    file: Box<dyn Write + Send>,
    redactor: Redactor,
    /// Held back because a secret may go on in the next write.
    pending: Vec<u8>,
    written: usize,
    overflow: Tail,
    recent: Tail,
}

impl Log {
    pub fn new(file: impl Write + Send + 'static, redactor: Redactor) -> Self {
        Self {
            file: Box::new(file),
            redactor,
            pending: Vec::new(),
            written: 0,
            overflow: Tail::new(TAIL),
            recent: Tail::new(RECENT),
        }
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Writes one line of Espalier's own, between sections.
    pub fn heading(&mut self, text: &str) {
        self.end_section();
        _ = self.file.write_all(format!("── {}\n", self.redactor.text(text)).as_bytes());
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        self.release(self.redactor.undecided(&self.pending));
    }

    /// Ends the section, and returns the last of what was written in it.
    pub fn end_section(&mut self) -> String {
        self.release(0);
        let overflow = std::mem::replace(&mut self.overflow, Tail::new(TAIL));
        if overflow.dropped > 0 {
            _ = writeln!(self.file, "\n[{} bytes left out]", overflow.dropped);
        }
        _ = self.file.write_all(overflow.text().as_bytes());
        let recent = std::mem::replace(&mut self.recent, Tail::new(RECENT)).text();
        if !recent.is_empty() && !recent.ends_with('\n') {
            _ = self.file.write_all(b"\n");
        }
        self.written = 0;
        recent
    }

    fn release(&mut self, hold_back: usize) {
        let done = self.redactor.pass(&self.pending, self.pending.len().saturating_sub(hold_back), |part| {
            let (head, rest) = part.split_at(part.len().min(HEAD - self.written));
            _ = self.file.write_all(head);
            self.written += head.len();
            self.overflow.push(rest);
            self.recent.push(part);
        });
        self.pending.drain(..done);
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.end_section();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_keeps_the_last_bytes_however_they_come() {
        for writes in [&["ab", "cde", "", "fg"][..], &["a", "bcdefg"], &["abcdefg"]] {
            let mut tail = Tail::new(3);
            writes.iter().for_each(|bytes| tail.push(bytes.as_bytes()));
            assert_eq!((&*tail.text(), tail.dropped), ("efg", 4));
        }
    }

    /// What a reader of the file sees after each write.
    fn seen(secrets: &[&str], writes: &[&[u8]]) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut log = Log::new(file.reopen().unwrap(), Redactor::new(secrets));
        let write = |bytes: &&[u8]| {
            log.write(bytes);
            std::fs::read_to_string(file.path()).unwrap()
        };
        writes.iter().map(write).collect()
    }

    #[test]
    fn only_what_may_be_a_secret_is_held_back() {
        let seen = seen(&["key-0123456789"], &[b"one\n", b"a key-01", b"23456789 or key", b"s\n"]);
        assert_eq!(seen, ["one\n", "one\na ", "one\na [redacted] or ", "one\na [redacted] or keys\n"]);
    }

    #[test]
    fn secrets_are_masked_wherever_the_writes_are_cut() {
        let (secrets, text) = (["abab", "ababc-long", "c-lone"], "ababab ababc-long ababc-lone.");
        for size in 1..text.len() {
            let writes: Vec<_> = text.as_bytes().chunks(size).collect();
            assert_eq!(seen(&secrets, &writes).pop().unwrap(), "[redacted]ab [redacted] [redacted][redacted].");
        }
    }
}
