//! Text as editors and checkouts save it.

use bstr::ByteSlice;
use sha2::{Digest, Sha256};

/// The byte order mark, if there is one, and the rest.
pub fn split_bom(bytes: &[u8]) -> (&[u8], &[u8]) {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    bytes.split_at(if bytes.starts_with(BOM) { BOM.len() } else { 0 })
}

/// Without a byte order mark, and with LF for CRLF.
pub fn canonical(bytes: &[u8]) -> Vec<u8> {
    split_bom(bytes).1.replace("\r\n", "\n")
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(canonical(bytes)))
}

/// What ends the first line.
pub fn line_break(bytes: &[u8]) -> &'static str {
    let is_crlf = bytes.lines_with_terminator().next().is_some_and(|line| line.ends_with(b"\r\n"));
    if is_crlf { "\r\n" } else { "\n" }
}

pub fn line_number(bytes: &[u8], offset: usize) -> usize {
    bytes[..offset].find_iter("\n").count() + 1
}
