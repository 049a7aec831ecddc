//! Splits a stream into JSON Lines, in bounded memory.

use serde_json::Value;

/// Room for a request to edit a large file, which holds it as it was and as it will be.
const LONGEST_LINE: usize = 32 << 20;

#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// Calls `each` for every line that `bytes` completes, with `None` if it is not JSON or is too long.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Option<Value>)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.0.extend_from_slice(&piece[..piece.len().min(LONGEST_LINE - self.0.len())]);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.0);
                if !line.trim_ascii().is_empty() {
                    each(serde_json::from_slice(&line).ok());
                }
            }
        }
    }
}
