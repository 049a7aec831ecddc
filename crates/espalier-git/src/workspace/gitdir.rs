//! A workspace's private git directory. It borrows the user's objects and shares nothing else.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use bstr::{BStr, BString, ByteSlice};

use super::disk::{Disk, make_folder, remove_all};
use super::record::{Folder, Stamp, Time};
use crate::{Kind, Oid, Repo, Result, When};

const FOLDERS: [&str; 4] = [".git", ".git/refs", ".git/objects", ".git/objects/info"];

/// The files that are the same in every workspace of a repository.
pub struct Template(Vec<(&'static str, Vec<u8>)>);

impl Template {
    fn of(repo: &Repo) -> Self {
        let objects = [repo.common_dir().join("objects").as_os_str().as_bytes(), b"\n"].concat();
        let mut files = vec![(".git/config", config(repo).into_bytes()), (".git/objects/info/alternates", objects)];
        files.extend(std::fs::read(repo.common_dir().join("shallow")).map(|commits| (".git/shallow", commits)));
        // Builds ask `git describe` for their version.
        let tags: String =
            repo.refs_in("refs/tags/").unwrap_or_default().iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        files.extend((!tags.is_empty()).then(|| (".git/packed-refs", tags.into_bytes())));
        Self(files)
    }
}

fn config(repo: &Repo) -> String {
    let user = repo.signature(When::Now);
    let is_sha1 = repo.0.hash == gix::hash::Kind::Sha1;
    let mut text = format!("[core]\nrepositoryformatversion = {}\nbare = false\n", u8::from(!is_sha1));
    // The user's global hooks, signing and daemons would prompt, or be stopped by the sandbox.
    text += "hooksPath = .git/hooks\nfsmonitor = false\nsparseCheckout = false\ncheckStat = minimal\n";
    text += "[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
    let mut set = |section: &str, key: &str, value: &BStr| {
        let quoted = value.to_str_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        _ = writeln!(text, "[{section}]\n{key} = \"{quoted}\"");
    };
    if !is_sha1 {
        set("extensions", "objectFormat", repo.0.hash.to_string().as_str().into());
    }
    set("user", "name", user.name.as_ref());
    set("user", "email", user.email.as_ref());
    let gix = repo.gix();
    let settings = gix.config_snapshot();
    for key in ["autocrlf", "eol"] {
        settings.string(format!("core.{key}").as_str()).inspect(|value| set("core", key, value.as_ref()));
    }
    for filter in settings.plumbing().sections_by_name("filter").into_iter().flatten() {
        let section = format!("filter {:?}", filter.header().subsection_name().unwrap_or_default());
        for key in ["clean", "smudge", "process"] {
            filter.value(key).inspect(|value| set(&section, key, value.as_ref()));
        }
    }
    text
}

/// What was last written, so that files that are untouched can stay.
#[derive(Default)]
pub struct GitDir {
    stamps: HashMap<BString, Stamp>,
    head: Option<Oid>,
    indexed: Option<Oid>,
}

impl GitDir {
    /// To git's plumbing, a file that was written after the index is modified.
    pub fn forget_index(&mut self) {
        self.indexed = None;
    }

    /// Leaves the directory with HEAD detached at `head`, an index of `files`, and nothing else.
    pub fn reset(&mut self, repo: &Repo, disk: &Disk, head: Oid, files: &Folder, fence: Time) -> Result<()> {
        let (mut before, tree) = (std::mem::take(self), files.tree.map(|tree| tree.0));
        before.stamps.retain(|path, was| match path.as_bytes() {
            _ if was.changed >= fence => false,
            b".git/HEAD" => before.head == Some(head),
            b".git/index" => before.indexed == tree,
            _ => true,
        });
        let mut stamps = HashMap::new();
        for folder in FOLDERS {
            make_folder(&disk.root.join(folder))?;
            for (path, found) in disk.list(folder.into())? {
                if before.stamps.get(&path) == Some(&found) {
                    stamps.insert(path, found);
                } else if !FOLDERS.iter().any(|folder| path == *folder) {
                    remove_all(&disk.path(path.as_ref()))?;
                }
            }
        }
        let mut supply = |path: &str, contents: &dyn Fn() -> Vec<u8>| -> Result<()> {
            if let Entry::Vacant(missing) = stamps.entry(path.into()) {
                missing.insert(disk.create(path.into(), Kind::Blob, &contents())?);
            }
            Ok(())
        };
        for (path, bytes) in &repo.0.template.get_or_init(|| Template::of(repo)).0 {
            supply(path, &|| bytes.clone())?;
        }
        supply(".git/HEAD", &|| format!("{head}\n").into_bytes())?;
        supply(".git/index", &|| super::index::encode(files, repo.0.hash))?;
        *self = Self { stamps, head: Some(head), indexed: tree };
        Ok(())
    }
}
