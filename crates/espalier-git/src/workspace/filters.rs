//! Converts between blobs and files as git would: line endings, LFS and other filters.
//! The attributes come from a tree that the caller trusts, and the programs from the user's settings.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice, ByteVec};
use gix::filter::plumbing::Driver;
use gix::filter::plumbing::driver::apply::Delay;
use gix::filter::plumbing::pipeline::CrlfRoundTripCheck;
use gix::filter::plumbing::pipeline::convert::{ToGitOutcome, to_worktree};
use gix::index::entry::{Flags, Mode};
use gix::worktree::stack::state::attributes::Source;

use super::disk::Disk;
use super::record::Stamp;
use crate::{Context, Error, Kind, Leaf, Oid, Repo, Result};

/// What the user's own settings say about files, whatever the tree.
pub struct Habits {
    /// Empty if they ask for no conversion.
    conversions: Vec<u8>,
    /// The commands of their filters.
    programs: Vec<u8>,
    pub ignores: gix::ignore::Search,
}

impl Repo {
    pub(crate) fn habits(&self) -> &Habits {
        self.0.habits.get_or_init(|| {
            let gix = self.gix();
            let config = gix.config_snapshot();
            let files = gix
                .attribute_global_paths()
                .unwrap_or_default()
                .into_iter()
                .chain([self.common_dir().join("info/attributes")]);
            let mut conversions: Vec<u8> = files.flat_map(std::fs::read).flatten().collect();
            conversions
                .extend(["core.autocrlf", "core.eol"].iter().filter_map(|key| config.string(*key)).flat_map(Vec::from));
            let usual = || gix::path::env::xdg_config("ignore", &mut |name| std::env::var_os(name));
            let excludes = config.trusted_path("core.excludesFile").ok().flatten().or_else(usual);
            let ignores =
                gix::ignore::Search::from_git_dir(self.common_dir(), excludes, &mut Vec::new(), Default::default());
            let filters = config.plumbing().sections_by_name("filter").into_iter().flatten();
            let programs = filters.flat_map(|filter| Vec::from(filter.to_bstring())).collect();
            Habits { conversions, programs, ignores: ignores.unwrap_or_default() }
        })
    }
}

#[derive(Clone)]
pub struct Filters {
    repo: Repo,
    attributes: Arc<[(BString, Oid)]>,
}

/// One thread's converter. It keeps filter processes running from one file to the next.
pub struct Converter<'a> {
    repo: &'a Repo,
    pipeline: Option<(gix::filter::plumbing::Pipeline, gix::worktree::Stack)>,
}

impl Filters {
    pub fn of(repo: &Repo, tree: Oid) -> Result<Self> {
        Ok(Self { repo: repo.clone(), attributes: repo.attribute_files(tree, 0)? })
    }

    /// Differs whenever the same blob might become a different file.
    pub fn fingerprint(&self) -> Vec<u8> {
        let files = self.attributes.iter().flat_map(|(path, id)| path.iter().chain(id.as_bytes()));
        let habits = self.repo.habits();
        files.chain(&habits.conversions).chain(&habits.programs).copied().collect()
    }

    pub fn converter(&self) -> Result<Converter<'_>> {
        let repo = &self.repo;
        if self.attributes.is_empty() && repo.habits().conversions.is_empty() {
            return Ok(Converter { repo, pipeline: None });
        }
        let mut index = gix::index::State::new(repo.0.hash);
        for (path, id) in self.attributes.iter() {
            index.dangerously_push_entry(Default::default(), *id, Flags::empty(), Mode::FILE, path.as_ref());
        }
        index.sort_entries();
        let gix = repo.gix();
        let stack = gix.attributes_only(&index, Source::IdMapping).doing(|| "read .gitattributes")?.detach();
        let (mut pipeline, stack) =
            gix::filter::Pipeline::new(&gix, stack).doing(|| "read git's filter settings")?.into_parts();
        // `core.safecrlf` asks git to refuse a file, and saving work is never refused.
        pipeline.options_mut().crlf_roundtrip_check = CrlfRoundTripCheck::Skip;
        pipeline.options_mut().drivers.iter_mut().for_each(make_unattended);
        Ok(Converter { repo, pipeline: Some((pipeline, stack)) })
    }
}

/// Filters run at the root of the user's checkout, so a relative command is never the builder's.
fn make_unattended(driver: &mut Driver) {
    // Ctrl-C starts a seal, and must not kill one. Git LFS would install hooks, and ask for passwords.
    const PREAMBLE: &str = r#"trap '' INT HUP
        export GIT_TERMINAL_PROMPT=0 GIT_CONFIG_PARAMETERS="'core.hooksPath=/dev/null'"
    "#;
    // Git LFS cuts its input short if a small file of that name is in its folder, as the old version may be.
    const IN_AN_EMPTY_FOLDER: &str = r#"mkdir -p "$GIT_DIR/espalier/empty" && cd "$GIT_DIR/espalier/empty" && "#;
    let commands = [&mut driver.clean, &mut driver.smudge, &mut driver.process];
    for command in commands.into_iter().flatten().filter(|command| !command.is_empty()) {
        let place = if driver.name == "lfs" { IN_AN_EMPTY_FOLDER } else { "" };
        command.insert_str(0, format!("{PREAMBLE}{place}"));
    }
}

pub enum Stored {
    Blob(Oid),
    /// A filter failed, so the file was stored as it is.
    Unfiltered {
        raw: Oid,
        why: Error,
    },
}

impl Converter<'_> {
    /// What `leaf` is on the disk at `path`.
    pub fn render(&mut self, path: &BStr, leaf: Leaf) -> Result<Vec<u8>> {
        let blob = self.repo.blob(leaf.id)?;
        let Some((pipeline, stack)) = self.pipeline.as_mut().filter(|_| leaf.kind != Kind::Link) else {
            return Ok(blob);
        };
        let filtering = || format!("run git's filters on {path}");
        let entry = stack.at_entry(path, None, &self.repo.gix().objects).doing(filtering)?;
        let options = to_worktree::Options { can_delay: Delay::Forbid, ..Default::default() };
        let mut outcome = pipeline
            .convert_to_worktree(&blob, path, &mut |_, found| _ = entry.matching_attributes(found), options)
            .doing(filtering)?;
        let mut bytes = Vec::new();
        outcome.read_to_end(&mut bytes).doing(filtering)?;
        Ok(bytes)
    }

    /// Stores the file at `path`. `before` is its last blob, which decides how git treats CRLF.
    pub fn store(&mut self, disk: &Disk, path: &BStr, found: Stamp, before: Option<Oid>) -> Result<Stored> {
        let reading = || format!("read {}", disk.path(path).display());
        if found.kind() == Some(Kind::Link) {
            return self.repo.write_blob(&disk.contents(path, found).doing(reading)?).map(Stored::Blob);
        }
        let file = disk.open(path, found).doing(reading)?;
        Ok(match self.clean(&file, path, before) {
            Ok(Some(bytes)) => Stored::Blob(self.repo.write_blob(&bytes)?),
            Ok(None) => Stored::Blob(self.repo.write_file(&file, found.size)?),
            Err(why) => Stored::Unfiltered { raw: self.repo.write_file(&file, found.size)?, why },
        })
    }

    /// What git would store for `file`, unless no conversion applies to it.
    fn clean(&mut self, file: &File, path: &BStr, before: Option<Oid>) -> Result<Option<Vec<u8>>> {
        let Some((pipeline, stack)) = &mut self.pipeline else { return Ok(None) };
        let filtering = || format!("run git's filters on {path}");
        let entry = stack.at_entry(path, None, &self.repo.gix().objects).doing(filtering)?;
        let mut last_blob =
            |into: &mut Vec<u8>| Ok(before.and_then(|id| self.repo.blob(id).ok()).map(|blob| *into = blob));
        let name = Path::new(std::ffi::OsStr::from_bytes(path.as_bytes()));
        match pipeline
            .convert_to_git(file, name, &mut |_, found| _ = entry.matching_attributes(found), &mut last_blob)
            .doing(filtering)?
        {
            ToGitOutcome::Unchanged(_) => Ok(None),
            mut converted => {
                let mut bytes = Vec::new();
                converted.read_to_end(&mut bytes).doing(filtering)?;
                Ok(Some(bytes))
            }
        }
    }
}
