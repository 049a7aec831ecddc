//! Files from outside git that are laid into a workspace: holdouts, and what `copy` names.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use espalier_core::plan::Inspection;
use espalier_core::version::digest_bytes;
use espalier_git::Repo;

/// Holdouts and `copy` files are held in memory.
const MOST_LOOSE_BYTES: u64 = 256 << 20;

pub fn inspect_holdout(repo: &Repo, dir: &Path) -> Inspection {
    let fault = |why: String, fix: &str| (format!("the holdout folder {} {why}", dir.display()), fix.to_owned());
    let real = dir.canonicalize().ok().filter(|real| real.is_dir());
    let real =
        real.ok_or_else(|| fault("does not exist".into(), "give a path that is absolute, or relative to this file"))?;
    let head = repo.resolve("HEAD").and_then(|head| repo.commit(head).ok());
    let inside = real.strip_prefix(repo.checkout()).ok().map(|inside| inside.as_os_str().as_encoded_bytes());
    let is_tracked =
        inside.zip(head).is_some_and(|(inside, head)| matches!(repo.lookup(head.tree, inside.into()), Ok(Some(_))));
    if is_tracked || repo.checkout().starts_with(&real) {
        return Err(fault("is tracked in git, where any builder can read it".into(), "move it outside the repository"));
    }
    let files = loose_files(&real, "").map_err(|error| fault(format!("cannot be read: {error}"), "put that right"))?;
    if files.is_empty() {
        return Err(fault("is empty".into(), "put the hidden tests in it"));
    }
    let digests: String = files.iter().flat_map(|file| [digest_bytes(&file.path), digest_bytes(&file.bytes)]).collect();
    Ok((real, digest_bytes(digests.as_bytes())))
}

/// A file from outside git that is laid into a workspace.
pub struct LooseFile {
    pub path: BString,
    pub bytes: Vec<u8>,
    pub executable: bool,
}

/// The file or folder at `source`, to be laid at `destination`. Links are followed.
pub fn loose_files(source: &Path, destination: &str) -> std::io::Result<Vec<LooseFile>> {
    let (mut files, mut total) = (Vec::new(), 0);
    let mut todo = vec![(source.to_owned(), PathBuf::from(destination))];
    while let Some((source, path)) = todo.pop() {
        let found = source.metadata()?;
        total += found.len().max(1024);
        if total > MOST_LOOSE_BYTES {
            return Err(std::io::Error::other(format!("it holds more than {} MB", MOST_LOOSE_BYTES >> 20)));
        } else if found.is_dir() {
            for entry in source.read_dir()? {
                let name = entry?.file_name();
                todo.extend((name != ".git" && name != "__pycache__").then(|| (source.join(&name), path.join(&name))));
            }
        } else if found.is_file() {
            let path = path.into_os_string().into_encoded_bytes().into();
            files.push(LooseFile {
                path,
                bytes: fs::read(&source)?,
                executable: found.permissions().mode() & 0o100 != 0,
            });
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
