//! The text between our markers in an instructions file. It works on bytes, so that all else stays as it is.

use std::ops::Range;

use bstr::ByteSlice;
use pulldown_cmark::{Event, Parser, Tag};
use serde::{Deserialize, Serialize};

use crate::text;

pub const BEGIN: &str = "<!-- espalier:begin -->";
pub const END: &str = "<!-- espalier:end -->";

/// How a block came to be in its file, and so how to take it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// It was added at the end, after this many line breaks.
    Appended(u8),
    /// The markers were there, around this text.
    Found { text: String, crlf: bool },
}

pub struct Block<'a> {
    file: &'a [u8],
    /// From the start of the first marker's line to the end of the second's.
    whole: Range<usize>,
    body: Range<usize>,
}

/// Faults continue a sentence that starts with the file's name.
pub fn find(file: &[u8]) -> Result<Option<Block<'_>>, String> {
    if file.contains(&0) {
        return Err("is not UTF-8 text".into());
    }
    let markers: Vec<_> =
        prose_lines(file).filter(|(_, line)| [BEGIN, END].map(str::as_bytes).contains(line)).collect();
    let at = |line: &Range<usize>| text::line_number(file, line.start);
    let misplaced = markers.iter().zip([BEGIN, END]).find(|((_, found), due)| *found != due.as_bytes());
    match (misplaced.map(|(marker, _)| marker).or(markers.get(2)), &markers[..]) {
        (Some((line, marker)), _) => Err(format!("has a stray `{}` on line {}", marker.as_bstr(), at(line))),
        (None, [(begin, _)]) => Err(format!("has `{BEGIN}` on line {}, and no `{END}` after it", at(begin))),
        (None, [(begin, _), (end, _)]) => {
            Ok(Some(Block { file, whole: begin.start..end.end, body: begin.end..end.start }))
        }
        _ => Ok(None),
    }
}

/// The lines outside code blocks: where each is, and what it says.
pub fn prose_lines(file: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> {
    let (bom, rest) = text::split_bom(file);
    // Only ASCII gives Markdown its structure. Blotting out the rest keeps the offsets, in any encoding.
    let outline: String = rest.iter().map(|&byte| if byte.is_ascii() { byte as char } else { 'x' }).collect();
    let events = Parser::new(&outline).into_offset_iter();
    let code: Vec<_> =
        events.filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_)))).map(|it| it.1).collect();
    let mut end = 0;
    rest.lines_with_terminator().filter_map(move |line| {
        let start = end;
        end += line.len();
        let next_code = code.get(code.partition_point(|code| code.end <= start));
        next_code.is_none_or(|code| code.start >= end).then(|| (bom.len() + start..bom.len() + end, line.trim_ascii()))
    })
}

/// Formatters pad tables and add blank lines, which is no edit.
pub fn fingerprint(body: &[u8]) -> String {
    let is_rule = |word: &[u8]| word.iter().all(|byte| b"-:".contains(byte));
    let words: Vec<_> =
        body.split(|byte| byte.is_ascii_whitespace() || *byte == b'|').filter(|it| !is_rule(it)).collect();
    text::sha256(&words.join(&b' '))
}

pub fn append(file: &[u8], body: &str, line_break: &str) -> Result<(Vec<u8>, Origin), String> {
    let padding = match text::split_bom(file).1.last() {
        None => 0,
        Some(b'\n') => 1,
        Some(_) => 2,
    };
    let addition = format!("{}{BEGIN}\n{body}{END}\n", "\n".repeat(padding.into())).replace('\n', line_break);
    let longer = [file, addition.as_bytes()].concat();
    match find(&longer)? {
        Some(_) => Ok((longer, Origin::Appended(padding))),
        None => Err("ends inside a code fence that is never closed".into()),
    }
}

impl Block<'_> {
    pub fn body(&self) -> &[u8] {
        &self.file[self.body.clone()]
    }

    pub fn end(&self) -> usize {
        self.whole.end
    }

    fn line_break(&self) -> &'static str {
        text::line_break(&self.file[self.whole.start..])
    }

    /// What to remember of a block that we did not add.
    pub fn as_found(&self) -> Result<Origin, String> {
        let text = self.body().to_str().map_err(|_| "has text between Espalier's markers that is not UTF-8")?;
        Ok(Origin::Found { text: text.to_owned(), crlf: self.line_break() != "\n" })
    }

    /// The file with `body` in this block.
    pub fn filled(&self, body: &str) -> Vec<u8> {
        self.around(&body.replace("\r\n", "\n").replace('\n', self.line_break()))
    }

    fn around(&self, body: &str) -> Vec<u8> {
        [&self.file[..self.body.start], body.as_bytes(), &self.file[self.body.end..]].concat()
    }

    /// The file without what we put in it.
    pub fn undone(&self, origin: &Origin) -> Vec<u8> {
        match origin {
            Origin::Found { text, crlf } if *crlf == (self.line_break() != "\n") => self.around(text),
            Origin::Found { text, .. } => self.filled(text),
            Origin::Appended(padding) => self.cut(*padding),
        }
    }

    fn cut(&self, padding: u8) -> Vec<u8> {
        let (mut before, after) = (&self.file[..self.whole.start], &self.file[self.whole.end..]);
        let line_break = self.line_break().as_bytes();
        let without_blank_line = before.strip_suffix(line_break).filter(|rest| rest.ends_with(b"\n"));
        if let Some(rest) = without_blank_line.filter(|_| padding > 0) {
            before = rest;
            // The last line needs its break if the user has written more below.
            if padding > 1 && after.is_empty() {
                before = before.strip_suffix(line_break).unwrap_or(before);
            }
        }
        [before, after].concat()
    }
}
