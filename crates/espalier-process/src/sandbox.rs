//! Limits what a command may read and write. On Linux, Landlock enforces it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// All paths are absolute, with no symbolic link in them. Whatever is not hidden can be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    /// Readable and writable, wherever they lie.
    pub own: Vec<PathBuf>,
    /// Writable, except for what is protected or hidden.
    pub writable: Vec<PathBuf>,
    /// Writable only if nothing protected or hidden lies inside: the rest of `/tmp` is not ours to open up.
    pub shared: Vec<PathBuf>,
    pub protected: Vec<PathBuf>,
    /// Files here can be neither read nor written. Their names can still be listed.
    pub hidden: Vec<PathBuf>,
    /// Readable, even within what is hidden.
    pub readable: Vec<PathBuf>,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
impl Sandbox {
    fn readable(&self, listed: &mut Vec<PathBuf>) -> Vec<PathBuf> {
        let mut paths = [&self.own[..], &self.readable].concat();
        carve(Path::new("/"), &self.hidden.iter().collect::<Vec<_>>(), &mut paths, listed);
        paths
    }

    fn writable(&self, listed: &mut Vec<PathBuf>) -> Vec<PathBuf> {
        let closed: Vec<_> = self.protected.iter().chain(&self.hidden).collect();
        let mut paths = self.own.clone();
        self.writable.iter().for_each(|path| carve(path, &closed, &mut paths, listed));
        let is_clear = |path: &&PathBuf| !closed.iter().any(|it| it.starts_with(path) || path.starts_with(it));
        paths.extend(self.shared.iter().filter(is_clear).cloned());
        paths
    }
}

/// Landlock can only grant, so "all of `path` but `holes`" is spelt out as the siblings of each hole.
/// The folders whose entries that depends on go into `listed`.
fn carve(path: &Path, holes: &[&PathBuf], granted: &mut Vec<PathBuf>, listed: &mut Vec<PathBuf>) {
    if holes.iter().any(|hole| path.starts_with(hole)) {
        return;
    }
    let inside: Vec<_> = holes.iter().copied().filter(|hole| hole.starts_with(path)).collect();
    if inside.is_empty() {
        return granted.push(path.to_owned());
    }
    listed.push(path.to_owned());
    for entry in path.read_dir().into_iter().flatten().flatten() {
        // A link is judged by where it leads, and that may be into a hole.
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            carve(&entry.path(), &inside, granted, listed);
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::Metadata;
    use std::io;
    use std::os::unix::fs::MetadataExt;
    use std::sync::LazyLock;
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    use landlock::{
        ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, RulesetStatus, Scope,
    };
    use rustix::fs::{Mode, OFlags};

    use super::*;

    /// What each version adds that matters here: moves between folders, truncation, and signals.
    /// The first version forbids every move between folders, which breaks most build tools.
    const VERSIONS: [(ABI, &str); 3] = [(ABI::V6, "landlock v6"), (ABI::V3, "landlock v3"), (ABI::V2, "landlock v2")];

    const DEVICES: [&str; 8] =
        ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];

    static OFFERED: LazyLock<Option<(ABI, &str)>> =
        LazyLock::new(|| VERSIONS.into_iter().find(|(abi, _)| create(*abi).is_ok()));

    /// The sandbox that this system can enforce, if any.
    pub fn sandbox_on_offer() -> Option<&'static str> {
        OFFERED.map(|(_, name)| name)
    }

    fn handled(abi: ABI) -> BitFlags<AccessFs> {
        AccessFs::from_all(abi) & !(AccessFs::ReadDir | AccessFs::Execute | AccessFs::IoctlDev)
    }

    fn create(abi: ABI) -> Result<RulesetCreated, landlock::RulesetError> {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled(abi))?;
        if abi >= ABI::V6 { ruleset.scope(Scope::Signal)?.create() } else { ruleset.create() }
    }

    pub struct Rules(RulesetCreated);

    /// Building rules takes longer than many a command, so they are kept while the disk looks the same.
    #[derive(Default)]
    pub struct RuleBook(Vec<Page>);

    struct Page {
        sandbox: Sandbox,
        rules: Rules,
        /// What the paths that the sandbox names were, and the folders that were listed.
        inodes: Vec<Option<u64>>,
        listed: Vec<PathBuf>,
        since: SystemTime,
    }

    fn inodes(sandbox: &Sandbox, listed: &[PathBuf]) -> Vec<Option<u64>> {
        let paths = [&sandbox.own[..], &sandbox.writable, &sandbox.shared, &sandbox.readable, listed];
        paths.into_iter().flatten().map(|path| Some(path.symlink_metadata().ok()?.ino())).collect()
    }

    impl Page {
        fn is_current(&self) -> bool {
            // Not the mtime, which `tar` and `rsync` set back.
            let changed =
                |found: Metadata| UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
            let is_older = |folder: &PathBuf| folder.metadata().is_ok_and(|found| changed(found) < self.since);
            self.listed.iter().all(is_older) && inodes(&self.sandbox, &self.listed) == self.inodes
        }
    }

    impl RuleBook {
        const MOST_PAGES: usize = 16;
        /// File times lag behind the clock by up to this much.
        const TICK: Duration = Duration::from_millis(20);

        pub fn rules(&mut self, sandbox: &Sandbox) -> io::Result<Option<Rules>> {
            let Some((abi, _)) = *OFFERED else { return Ok(None) };
            let known = self.0.iter().position(|page| page.sandbox == *sandbox).map(|at| self.0.remove(at));
            let page = match known.filter(Page::is_current) {
                Some(page) => page,
                None => {
                    let (since, mut listed) = (SystemTime::now() - Self::TICK, Vec::new());
                    let rules = Rules::build(abi, sandbox, &mut listed)?;
                    Page { sandbox: sandbox.clone(), rules, inodes: inodes(sandbox, &listed), listed, since }
                }
            };
            let rules = Rules(page.rules.0.try_clone()?);
            self.0.insert(0, page);
            self.0.truncate(Self::MOST_PAGES);
            Ok(Some(rules))
        }
    }

    impl Rules {
        fn build(abi: ABI, sandbox: &Sandbox, listed: &mut Vec<PathBuf>) -> io::Result<Self> {
            let mut ruleset = create(abi).map_err(io::Error::other)?;
            let write = handled(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
            let grants = [
                (sandbox.readable(listed), AccessFs::ReadFile.into()),
                (sandbox.writable(listed), write),
                (DEVICES.map(PathBuf::from).into(), AccessFs::WriteFile | AccessFs::ReadFile),
            ];
            for (paths, access) in grants {
                for path in paths {
                    // A path that is not there needs no rule.
                    let Ok(file) =
                        rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW, Mode::empty())
                    else {
                        continue;
                    };
                    let rule = PathBeneath::new(file, access).set_compatibility(CompatLevel::BestEffort);
                    ruleset =
                        ruleset.set_compatibility(CompatLevel::BestEffort).add_rule(rule).map_err(io::Error::other)?;
                }
            }
            Ok(Self(ruleset))
        }

        /// Confines this process and all that it starts.
        pub fn enforce(self) -> io::Result<()> {
            match self.0.restrict_self().map_err(io::Error::other)?.ruleset {
                RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
                RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn sandbox_on_offer() -> Option<&'static str> {
        None
    }

    pub enum Rules {}

    #[derive(Default)]
    pub struct RuleBook {}

    impl RuleBook {
        pub fn rules(&mut self, _: &super::Sandbox) -> std::io::Result<Option<Rules>> {
            Ok(None)
        }
    }

    impl Rules {
        pub fn enforce(self) -> std::io::Result<()> {
            match self {}
        }
    }
}

pub use system::sandbox_on_offer;
pub(crate) use system::{RuleBook, Rules};
