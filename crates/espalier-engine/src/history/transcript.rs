//! Reads a transcript of any size, and one that is still growing, a page at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bstr::ByteSlice;
use espalier_git::Context;
use jiff::Timestamp;
use serde::Serialize;

use crate::Result;

const PAGE: u64 = 32 << 10;
/// How far past its size a page goes to finish a line.
const OVERHANG: usize = 4 << 10;

pub struct LogFile {
    pub name: String,
    pub number: u32,
    pub begun: Timestamp,
    pub written: Timestamp,
}

/// The transcripts in a task's folder, oldest first.
pub fn log_files(folder: &Path) -> Vec<LogFile> {
    let read = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (begun, number) = name.strip_suffix(".log")?.split_once('-')?;
        let (begun, number) = (begun.parse::<i64>().ok()?, number.parse().ok()?);
        // The name drops the nanoseconds, and must not seem earlier than its attempt.
        let begun = Timestamp::from_microsecond(begun.checked_add(1)?).ok()?;
        let written = entry.metadata().ok()?.modified().ok()?.try_into().ok()?;
        Some(LogFile { name, number, begun, written })
    };
    let mut files: Vec<_> = folder.read_dir().into_iter().flatten().flatten().filter_map(read).collect();
    files.sort_by_key(|file| file.begun);
    files
}

/// A transcript, as long as it was when it was opened.
pub struct Transcript {
    file: File,
    size: u64,
}

#[derive(Debug, Serialize)]
pub struct Page {
    /// From 0.
    pub number: u64,
    pub text: String,
    /// No more will be added to this page.
    pub is_full: bool,
    /// How many pages and bytes the transcript has.
    pub pages: u64,
    pub size: u64,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Found {
    pub page: u64,
    pub count: usize,
}

impl Transcript {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let open = || File::open(path).and_then(|file| Ok(Self { size: file.metadata()?.len(), file }));
        Ok(open().doing(|| format!("read {}", path.display()))?)
    }

    fn pages(&self) -> u64 {
        self.size.div_ceil(PAGE).max(1)
    }

    /// The page of that number, or else the last. Together, the pages are the whole text.
    pub fn page(&self, number: u64) -> Result<Page> {
        let number = number.min(self.pages() - 1);
        let (bytes, is_full) = self.bytes_of(number)?;
        Ok(Page { number, text: bytes.to_str_lossy().into_owned(), is_full, pages: self.pages(), size: self.size })
    }

    /// The pages that hold `text`, whatever the case of its ASCII letters.
    pub fn find(&self, text: &str) -> Result<Vec<Found>> {
        let (text, mut found) = (text.to_ascii_lowercase(), Vec::new());
        for page in (0..self.pages()).filter(|_| !text.is_empty()) {
            let count = self.bytes_of(page)?.0.to_ascii_lowercase().find_iter(&text).count();
            found.extend((count > 0).then_some(Found { page, count }));
        }
        Ok(found)
    }

    fn bytes_of(&self, number: u64) -> Result<(Vec<u8>, bool)> {
        let from = number * PAGE;
        let mut bytes = vec![0; (self.size - from).min(PAGE + OVERHANG as u64 + 4) as usize];
        self.file.read_exact_at(&mut bytes, from).doing(|| "read a transcript")?;
        let start = if number == 0 { 0 } else { cut(&bytes).unwrap_or(bytes.len()) };
        let end = bytes.get(PAGE as usize..).and_then(cut).map(|end| PAGE as usize + end);
        Ok((bytes[start..end.unwrap_or(bytes.len())].to_vec(), end.is_some()))
    }
}

/// Where a page ends, among the `bytes` that follow its full size: after a line or, failing that, a character.
/// `None` if that is yet to be written.
fn cut(bytes: &[u8]) -> Option<usize> {
    if let Some(at) = bytes[..bytes.len().min(OVERHANG)].find_byte(b'\n') {
        return Some(at + 1);
    }
    let goes_on = |byte: &&u8| **byte & 0xc0 == 0x80;
    Some(OVERHANG + bytes.get(OVERHANG..OVERHANG + 3)?.iter().take_while(goes_on).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transcript(text: &str) -> Transcript {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), text).unwrap();
        Transcript::open(file.path()).unwrap()
    }

    fn pages(text: &str) -> Vec<Page> {
        let transcript = transcript(text);
        (0..transcript.pages()).map(|number| transcript.page(number).unwrap()).collect()
    }

    #[test]
    fn pages_add_up_to_the_text_and_a_full_one_never_changes() {
        for text in ["a line of é\n".repeat(9000), "語😀".repeat(16_000), "\n".repeat(100_000)] {
            let finished = pages(&text);
            for size in [0, 1, PAGE, PAGE + 1, PAGE + 9, PAGE + OVERHANG as u64 + 2, 2 * PAGE + 5, 1 << 20] {
                let so_far = &text[..text.floor_char_boundary(size as usize)];
                let pages = pages(so_far);
                assert!(pages.iter().map(|page| &*page.text).collect::<String>() == so_far, "at {size}");
                assert!(pages.iter().zip(&finished).all(|(now, later)| !now.is_full || now.text == later.text));
            }
        }
    }

    #[test]
    fn pages_end_with_their_lines_and_are_searched() {
        let text = format!("{}A Needle, a needle\n{}NEEDLE", "hay\n".repeat(8191), "straw\n".repeat(12_000));
        assert!(pages(&text)[0].text.ends_with("a needle\n"));
        let transcript = transcript(&text);
        assert_eq!(transcript.find("neeDle").unwrap(), [Found { page: 0, count: 2 }, Found { page: 3, count: 1 }]);
        assert_eq!(transcript.find("").unwrap(), []);
        assert_eq!(transcript.page(u64::MAX).unwrap().number, 3);
    }
}
