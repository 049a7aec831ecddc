//! Stores of objects that hold one commit's history and nothing later, for work that must not see ahead.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::program::{git, stdout};
use crate::repo::lock;
use crate::{Context, Oid, Repo, Result, remove_all};

/// All that can be reached from one commit.
pub struct Past {
    /// A folder of objects, fit to be a git directory's alternate.
    pub objects: PathBuf,
    /// The tags on its commits, as a `packed-refs` file.
    pub(crate) tags: Vec<u8>,
}

impl Repo {
    /// The past of `commit`, which is made in `folder` unless it is there. Pasts in one folder share their packs.
    pub fn past(&self, commit: Oid, folder: &Path) -> Result<Past> {
        static MAKING: Mutex<()> = Mutex::new(());
        let (_making, objects) = (lock(&MAKING), folder.join(commit.to_string()));
        if !objects.exists() {
            self.make_past(commit, folder, &objects)?;
        }
        let tags = fs::read(objects.join("tags")).doing(|| format!("read {}", objects.display()))?;
        Ok(Past { objects, tags })
    }

    fn make_past(&self, commit: Oid, folder: &Path, objects: &Path) -> Result<()> {
        let writing = || format!("write in {}", folder.display());
        let draft = folder.join("draft");
        remove_all(&draft)?;
        fs::create_dir_all(draft.join("pack")).doing(writing)?;
        let earlier = self.latest_past_below(commit, folder);
        if let Some(earlier) = earlier {
            for entry in folder.join(earlier.to_string()).join("pack").read_dir().doing(writing)? {
                let entry = entry.doing(writing)?;
                let copy = draft.join("pack").join(entry.file_name());
                fs::hard_link(entry.path(), &copy)
                    .or_else(|_| fs::copy(entry.path(), &copy).map(drop))
                    .doing(writing)?;
            }
        }
        let mut list = git(self.checkout());
        list.args(["for-each-ref", "--format=%(objectname) %(refname)", &format!("--merged={commit}"), "refs/tags"]);
        let tags = stdout(&mut list)?;
        let tagged = tags.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').next());
        let wanted: Vec<_> = tagged.filter_map(|hex| Oid::from_hex(hex).ok()).chain([commit]).collect();
        self.pack(&wanted, earlier, &draft)?;
        fs::write(draft.join("tags"), tags).and_then(|()| fs::rename(&draft, objects)).doing(writing)
    }

    fn latest_past_below(&self, commit: Oid, folder: &Path) -> Option<Oid> {
        let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
        let mut made: Vec<_> =
            names.filter_map(|name| self.commit(Oid::from_hex(name.as_encoded_bytes()).ok()?).ok()).collect();
        made.sort_by_key(|it| it.time);
        made.iter().rev().map(|it| it.id).find(|id| self.merge_base(*id, commit).is_ok_and(|it| it == Some(*id)))
    }

    /// Writes a pack into the folder `objects`, of what `wanted` reach and `known` does not.
    pub(crate) fn pack(&self, wanted: &[Oid], known: Option<Oid>, objects: &Path) -> Result<()> {
        let writing = || format!("write in {}", objects.display());
        let lines = wanted.iter().map(|id| format!("{id}\n")).chain(known.map(|id| format!("^{id}\n")));
        let (list, packs) = (objects.join("wanted"), objects.join("pack"));
        fs::create_dir_all(&packs)
            .and_then(|()| fs::File::create(&list)?.write_all(lines.collect::<String>().as_bytes()))
            .doing(writing)?;
        // By way of standard output, as git would draft the pack among the user's own and rename it from there.
        let pack = packs.join(format!("pack-{}.pack", wanted[wanted.len() - 1]));
        let mut write = git(self.checkout());
        write.args(["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"]);
        stdout(write.stdin(fs::File::open(&list).doing(writing)?).stdout(fs::File::create(&pack).doing(writing)?))?;
        stdout(git(self.checkout()).arg("index-pack").arg(&pack))?;
        fs::remove_file(list).doing(writing)
    }
}
