//! A workspace's private git directory. It borrows the user's objects and shares nothing else.

use std::fmt::Write;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use bstr::{BStr, ByteSlice};
use rustix::fs::CWD;

use super::disk::Disk;
use super::record::{Folder, Stamp, Time};
use super::scan::look;
use crate::{Context, Kind, Oid, Repo, Result, When};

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

/// What was last written, so that an untouched git directory can be reused.
#[derive(Default)]
pub struct GitDir {
    stamps: Vec<(&'static str, Stamp)>,
    head: Option<Oid>,
    indexed: Option<Oid>,
}

impl GitDir {
    /// Leaves the directory with HEAD detached at `head`, an index of `files`, and nothing else.
    pub fn reset(&mut self, repo: &Repo, disk: &Disk, head: Oid, files: &Folder, fence: Time) -> Result<()> {
        let template = repo.0.template.get_or_init(|| Template::of(repo));
        let stamp =
            |name: &str| look(CWD.as_fd(), disk.root.join(name).as_os_str().as_bytes().as_bstr()).ok().flatten();
        let stamps = std::mem::take(&mut self.stamps);
        // A folder's stamp changes when anything is added to it.
        if stamps.is_empty() || stamps.iter().any(|(name, was)| stamp(name) != Some(*was) || was.changed >= fence) {
            *self = Self::default();
            disk.remove(".git".into())?;
            FOLDERS
                .iter()
                .try_for_each(|folder| std::fs::create_dir(disk.root.join(folder)))
                .doing(|| format!("write in {}", disk.root.display()))?;
            template.0.iter().try_for_each(|(name, bytes)| disk.create((*name).into(), Kind::Blob, bytes).map(drop))?;
        }
        let replace = |name: &str, bytes: &[u8]| {
            _ = std::fs::remove_file(disk.root.join(name));
            disk.create(name.into(), Kind::Blob, bytes)
        };
        if self.head != Some(head) {
            replace(".git/HEAD", format!("{head}\n").as_bytes())?;
        }
        let tree = files.tree.map(|tree| tree.0);
        if self.indexed != tree {
            replace(".git/index", &super::index::encode(files, repo.0.hash))?;
        }
        let names =
            FOLDERS.into_iter().chain(template.0.iter().map(|(name, _)| *name)).chain([".git/HEAD", ".git/index"]);
        *self = Self {
            stamps: names.filter_map(|name| Some((name, stamp(name)?))).collect(),
            head: Some(head),
            indexed: tree,
        };
        Ok(())
    }
}
