//! The copy of a login file that sandboxed CLIs share. A CLI renews its login by replacing the file,
//! and a refresh token works only once, so a renewal on either side is carried to the other at once.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::home::Layout;
use crate::surroundings::open_plain;

const LARGEST: u64 = 1 << 20;

pub struct LoginCopy {
    layout: &'static Layout,
    /// Agents may write here, and so nothing in it is trusted.
    pub folder: PathBuf,
    original: PathBuf,
    /// What the user's file held when the turn began.
    at_first: Option<Value>,
}

impl LoginCopy {
    pub fn open(layout: &'static Layout, users: &Path, folder: PathBuf) -> io::Result<Self> {
        let original = users.join(layout.login);
        let original = original.canonicalize().unwrap_or(original);
        let login = Self { layout, folder, original, at_first: None };
        login.exchange(true)?;
        Ok(Self { at_first: read(&login.original), ..login })
    }

    pub fn was_renewed(&self) -> bool {
        read(&self.original).is_some_and(|now| Some(now) != self.at_first)
    }

    pub fn keep_in_step(&self) -> io::Result<()> {
        self.exchange(false)
    }

    /// With `mend`, anything else that was done to the copy is undone.
    fn exchange(&self, mend: bool) -> io::Result<()> {
        let lock = File::create(self.folder.with_extension("lock"))?;
        lock.lock()?;
        // What the user's file held when the two last agreed tells which side has changed.
        let (copy, agreed) = (self.folder.join(self.layout.login), self.folder.with_extension("agreed"));
        let Some(original) = read(&self.original) else {
            if !self.original.exists() {
                _ = (fs::remove_file(copy), fs::remove_file(agreed));
            }
            return Ok(());
        };
        let copied = read(&copy);
        if read(&agreed).as_ref() != Some(&original) {
            write(&copy, &original)?;
            return write(&agreed, &original);
        }
        if let Some(renewed) = copied.as_ref().and_then(|copied| self.renewal(&original, copied)) {
            write(&self.original, &renewed)?;
            return write(&agreed, &renewed);
        }
        if mend && copied.as_ref() != Some(&original) { write(&copy, &original) } else { Ok(()) }
    }

    /// The user's login with the copy's tokens, if the copy has new ones.
    fn renewal(&self, original: &Value, copied: &Value) -> Option<Value> {
        let has_token = |login: &Value| {
            login.pointer(self.layout.refresh_token).and_then(Value::as_str).is_some_and(|token| !token.is_empty())
        };
        let mut renewed = original.as_object().filter(|_| has_token(original) && has_token(copied))?.clone();
        for key in self.layout.renewed {
            renewed.extend(copied.get(key).map(|value| ((*key).to_owned(), value.clone())));
        }
        Some(Value::from(renewed)).filter(|renewed| renewed != original)
    }
}

fn read(path: &Path) -> Option<Value> {
    let mut bytes = Vec::new();
    open_plain(path)?.take(LARGEST).read_to_end(&mut bytes).ok()?;
    serde_json::from_slice(&bytes).ok()
}

fn write(path: &Path, login: &Value) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(format!("{login:#}").as_bytes())?;
    draft.as_file().sync_all()?;
    if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        fs::remove_dir_all(path)?;
    }
    Ok(draft.persist(path).map(drop)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::codex::LAYOUT;

    fn with_token(token: &str) -> Value {
        json!({"tokens": {"refresh_token": token}})
    }

    /// The user's folder, the copy, and the paths of the two files.
    fn signed_in() -> (tempfile::TempDir, LoginCopy, PathBuf, PathBuf) {
        let users = tempfile::tempdir().unwrap();
        let (original, folder) = (users.path().join("auth.json"), users.path().join("copy"));
        fs::create_dir(&folder).unwrap();
        write(&original, &with_token("first")).unwrap();
        let login = LoginCopy::open(&LAYOUT, users.path(), folder.clone()).unwrap();
        (users, login, original, folder.join("auth.json"))
    }

    #[test]
    fn a_renewal_on_either_side_reaches_the_other() {
        let (_users, login, original, copy) = signed_in();
        for (from, to, token) in [(&copy, &original, "second"), (&original, &copy, "third"), (&copy, &original, "4")] {
            write(from, &with_token(token)).unwrap();
            login.keep_in_step().unwrap();
            assert_eq!(read(to), Some(with_token(token)));
        }
        assert!(login.was_renewed());
        fs::remove_file(&original).unwrap();
        login.keep_in_step().unwrap();
        assert!(!copy.exists() && !original.exists());
    }

    #[test]
    fn nothing_but_a_renewal_reaches_the_user() {
        let (_users, login, original, copy) = signed_in();
        let planted = json!({"tokens": {"refresh_token": "first"}, "OPENAI_API_KEY": "another"});
        for damage in [with_token(""), json!([]), planted] {
            write(&copy, &damage).unwrap();
            login.exchange(true).unwrap();
            assert!(!login.was_renewed());
            assert_eq!([read(&original), read(&copy)], [Some(with_token("first")), Some(with_token("first"))]);
        }
    }
}
