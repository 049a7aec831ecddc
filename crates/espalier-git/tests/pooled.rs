//! A pooled workspace against real git: after any history, a checkout writes what git would, and a
//! seal takes what `git add -A` would. `ESPALIER_TEST_SEEDS` runs more histories.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use espalier_git::{Checkout, Fixtures, Kind, Leaf, Lease, Oid, Pool, Repo, When, Workspace, remove_all};
use fastrand::Rng;
use tempfile::TempDir;

/// Few, so that files, links and folders keep taking each other's places.
const NAMES: [&[u8]; 6] = [b"a", b"a.txt", b"a b", b"line\nbreak", b"caf\xe9", b"out"];
const CONTENTS: [&str; 6] = ["", "one\n", "two\n", "one\r\n", "one\r\ntwo\n", "\0\r\n"];
const ATTRIBUTES: [&str; 3] = ["", "* text=auto\n", "*.txt text=auto eol=crlf\n"];
const IGNORES: [&str; 4] = ["", "out\n", "/a/*\n!/a/a.txt\n", "a/\n*.txt\n"];

#[test]
fn checkouts_and_seals_agree_with_git() {
    for seed in 0..std::env::var("ESPALIER_TEST_SEEDS").map_or(6, |count| count.parse().unwrap()) {
        history(seed);
    }
}

fn history(seed: u64) {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let model = folder.path().join("model");
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", folder.path().join(".git")).env("GIT_WORK_TREE", &model).current_dir(&model);
        let done = git.args(["-c", "core.safecrlf=false"]).args(args).output().unwrap();
        assert!(done.status.success(), "seed {seed}: {done:?}");
        String::from_utf8(done.stdout).unwrap()
    };
    let repo = Repo::init(folder.path()).unwrap();
    let pool = Pool::new(&repo, folder.path().join("pool"));
    let mut trees = vec![repo.empty_tree()];
    for round in 0..20 {
        let rules = [(".gitattributes", &ATTRIBUTES[..]), (".gitignore", &IGNORES[..])].map(|(name, texts)| {
            let id = repo.write_blob(random.choice(texts).unwrap().as_bytes()).unwrap();
            (name.into(), Some(Leaf { kind: Kind::Blob, id }))
        });
        // Staying on the last tree is what lets a workspace keep its files.
        let mut tree = trees[trees.len() - 1];
        if random.bool() {
            tree = repo.edit(*random.choice(&trees).unwrap(), rules).unwrap();
        }
        let head = repo.write_commit(tree, &[], "Start\n", When::Fixed(0)).unwrap();
        let mut lease = pool.lease("build", "test").unwrap();
        if seed.is_multiple_of(2) {
            lease.watch();
        }
        // A folder counts as unchanged only once a scan has found it so.
        for _ in 0..random.usize(1..=3) {
            lease.enter();
            check_out(&mut lease, head, tree);
        }
        remove_all(&model).unwrap();
        fs::create_dir(&model).unwrap();
        git(&["read-tree", &tree.to_string()]);
        git(&["checkout-index", "--all"]);
        let root = lease.enter().to_owned();
        assert_eq!(listing(&root), listing(&model), "checkout, seed {seed}, round {round}");
        let indexed = Command::new("git").current_dir(&root).args(["ls-files", "--stage"]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&indexed.stdout), git(&["ls-files", "--stage"]), "seed {seed}");

        for _ in 0..random.usize(..12) {
            let choices = random.u64(..);
            assert_eq!(mutate(&root, choices).is_ok(), mutate(&model, choices).is_ok());
        }
        // A conductor that dies saves no record, and leaves an old one.
        if random.u8(..4) == 0 {
            lease.claim(b"work").unwrap();
            drop(lease);
            lease = pool.abandoned(|_| true).unwrap().remove(0).0;
            lease.unclaim().unwrap();
        }
        if random.u8(..4) > 0 {
            let sealed = lease.seal(tree, tree, &Fixtures::default(), &|_| false).unwrap();
            git(&["add", "--all"]);
            let expected = Oid::from_hex(git(&["write-tree"]).trim().as_bytes()).unwrap();
            assert_eq!(repo.diff(expected, sealed.tree).unwrap(), [], "seal, seed {seed}, round {round}");
            assert_eq!(expected, sealed.tree);
            trees.push(sealed.tree);
        }
        drop(lease);
        if random.u8(..4) == 0 {
            pool.release();
        }
    }
}

fn check_out(workspace: &mut Workspace, head: Oid, tree: Oid) {
    workspace.check_out(Checkout { head, tree, attributes: tree, cache: &|_| false, keep: &|_| false }).unwrap();
}

/// A repository of two files, and its pool.
struct Yard {
    folder: TempDir,
    repo: Repo,
    pool: Pool,
    head: Oid,
    tree: Oid,
}

impl Yard {
    fn new() -> Self {
        Self::within(tempfile::tempdir().unwrap())
    }

    fn within(folder: TempDir) -> Self {
        let repo = Repo::init(folder.path()).unwrap();
        let files = ["a/b/file", "a/c/file"].map(|path| (path.into(), file(&repo, "one\n")));
        let tree = repo.edit(repo.empty_tree(), files).unwrap();
        let head = repo.write_commit(tree, &[], "Start\n", When::Fixed(0)).unwrap();
        Self { pool: Pool::new(&repo, folder.path().join("pool")), folder, repo, head, tree }
    }

    /// A workspace in which scans have found nothing, so that the next may take every short cut.
    fn settled(&self, is_watched: bool) -> Lease<'_> {
        let mut lease = self.pool.lease("build", "test").unwrap();
        if is_watched {
            lease.watch();
        }
        for _ in 0..3 {
            self.check_out(&mut lease);
            shell(lease.enter(), "git fsck");
        }
        self.check_out(&mut lease);
        lease
    }

    fn check_out(&self, workspace: &mut Workspace) {
        check_out(workspace, self.head, self.tree);
    }

    /// Whether a seal finds that `a/b/file`, and nothing else, now says "two".
    fn seals_the_edit(&self, workspace: &mut Workspace) -> bool {
        let sealed = workspace.seal(self.tree, self.tree, &Fixtures::default(), &|_| false).unwrap();
        sealed.tree == self.repo.edit(self.tree, [("a/b/file".into(), file(&self.repo, "two\n"))]).unwrap()
    }
}

fn file(repo: &Repo, text: &str) -> Option<Leaf> {
    Some(Leaf { kind: Kind::Blob, id: repo.write_blob(text.as_bytes()).unwrap() })
}

fn shell(folder: &Path, script: &str) -> String {
    let done = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{script}: {done:?}");
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn a_watched_workspace_misses_no_change() {
    let scripts = [
        "printf 'two\\n' > a/b/file",
        "ln a/b/file ../link && printf 'two\\n' > ../link && rm ../link",
        "ln a/b/file a/c/link && printf 'two\\n' > a/c/link && rm a/c/link",
        "mv a ../away && printf 'two\\n' > ../away/b/file && mv ../away a",
        "cp -r a/b ../copy && printf 'two\\n' > ../copy/file && mv a/b ../old && mv ../copy a/b",
        "printf 'two\\n' > a/c/file && mv a/b a/d && mv a/c a/b && mv a/d a/c",
        "rm -r a/b && mkdir a/b && printf 'two\\n' > a/b/file",
        "printf 'two\\n' > ../new && mv ../new a/b/file",
        // More than the kernel's queue holds.
        "(cd a/c && seq 17000 | xargs touch && seq 17000 | xargs rm) && printf 'two\\n' > a/b/file",
    ];
    for script in scripts {
        let yard = Yard::new();
        let mut lease = yard.settled(true);
        shell(lease.enter(), script);
        assert!(yard.seals_the_edit(&mut lease), "{script}");
    }
}

#[test]
fn a_write_through_a_mapping_is_sealed_or_undone() {
    for (place, is_watched) in [std::env::temp_dir(), "/dev/shm".into()].iter().flat_map(|it| [(it, false), (it, true)])
    {
        let Ok(folder) = tempfile::tempdir_in(place) else { continue };
        let yard = Yard::within(folder);
        let mut lease = yard.settled(is_watched);
        let path = lease.enter().join("a/b/file");
        edit_through_a_mapping(&path);
        yard.check_out(&mut lease);
        assert_eq!(fs::read(&path).unwrap(), b"one\n", "in {place:?}, watched: {is_watched}");
        drop(lease);

        let mut lease = yard.settled(is_watched);
        edit_through_a_mapping(&lease.enter().join("a/b/file"));
        assert!(yard.seals_the_edit(&mut lease), "in {place:?}, watched: {is_watched}");
    }
}

/// Reads before it writes, as a database does. On tmpfs, the kernel then never sees the write.
#[expect(unsafe_code, reason = "no safe call maps a file")]
fn edit_through_a_mapping(path: &Path) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the file has these four bytes, and nothing else uses it.
    unsafe {
        let text = libc::mmap(std::ptr::null_mut(), 4, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_ne!(text, libc::MAP_FAILED);
        assert_eq!(&text.cast::<[u8; 4]>().read_volatile(), b"one\n");
        text.cast::<[u8; 4]>().write_volatile(*b"two\n");
        libc::munmap(text, 4);
    }
}

#[test]
fn the_index_describes_a_file_that_was_put_back() {
    let yard = Yard::new();
    let mut lease = yard.settled(false);
    shell(lease.enter(), "echo two > a/b/file");
    yard.check_out(&mut lease);
    let found = lease.enter().join("a/b/file").metadata().unwrap();
    let indexed = shell(lease.enter(), "git diff-index --quiet HEAD && git ls-files --debug a/b/file");
    assert!(indexed.contains(&format!("mtime: {}:{}\n", found.mtime(), found.mtime_nsec())), "{indexed}");
}

#[test]
fn a_folder_keeps_its_mode_only_while_that_is_asked_for() {
    for is_watched in [false, true] {
        let yard = Yard::new();
        let mut lease = yard.settled(is_watched);
        let root = lease.enter().to_owned();
        let modes = || [root.clone(), root.join("a/b")].map(|path| path.metadata().unwrap().mode());
        let (usual, Yard { head, tree, .. }) = (modes(), &yard);
        shell(&root, "chmod 711 . a/b");
        let keeping = Checkout { head: *head, tree: *tree, attributes: *tree, cache: &|_| false, keep: &|_| true };
        assert_eq!(lease.check_out(keeping).unwrap(), ["".into(), "a/b".into()].into());
        assert_eq!(modes(), [0o40711; 2]);
        yard.check_out(&mut lease);
        assert_eq!(modes(), usual);
    }
}

#[test]
fn what_is_removed_from_an_idle_workspace_comes_back() {
    for script in ["rm pool/*/work/a/b/file", "rm -r pool/*/work", "rm -r pool/*/", "rm -r pool"] {
        for is_watched in [false, true] {
            let yard = Yard::new();
            drop(yard.settled(is_watched));
            shell(yard.folder.path(), script);
            let mut lease = yard.pool.lease("build", "test").unwrap();
            yard.check_out(&mut lease);
            assert_eq!(shell(lease.enter(), "cat a/*/file"), "one\none\n", "{script}");
            let other = Pool::new(&yard.repo, yard.pool.root().to_owned());
            assert_ne!(other.lease("build", "test").unwrap().enter(), lease.enter(), "{script}");
        }
    }
}

/// Makes one change, which follows from `choices` alone.
fn mutate(root: &Path, choices: u64) -> io::Result<()> {
    let mut random = Rng::with_seed(choices);
    let [path, other] = [(); 2].map(|()| {
        let mut path = root.to_owned();
        for _ in 0..random.usize(1..=3) {
            if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove_all(&path).unwrap();
                fs::create_dir(&path).unwrap();
            }
            path.push(OsStr::from_bytes(random.choice(NAMES).unwrap()));
        }
        path
    });
    let contents = random.choice(CONTENTS).unwrap();
    let file = path.symlink_metadata().ok().filter(|found| found.is_file());
    match (random.u8(..8), file) {
        (0, _) => remove_all(&path).map_err(io::Error::other),
        (1, _) => fs::rename(&path, other),
        (2, None) => symlink(random.choice(["a", "nowhere", ".."]).unwrap(), &path),
        (2 | 3, Some(_)) => {
            fs::set_permissions(&path, Permissions::from_mode(random.choice([0o755, 0o644, 0o444, 0o500]).unwrap()))
        }
        (3, None) => fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o700)),
        (4, Some(_)) => fs::hard_link(&path, other),
        (5 | 6, Some(before)) => {
            fs::write(&path, contents)?;
            File::open(&path)?.set_modified(before.modified()?)
        }
        _ => remove_all(&path).map_err(io::Error::other).and_then(|()| fs::write(&path, contents)),
    }
}

/// Each path below `root`, with all that a program could notice about it.
fn listing(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| !it.ends_with(".git")) {
            let about = path.symlink_metadata().unwrap();
            let bytes = fs::read_link(&path).map(|to| to.into_os_string().into_vec()).or_else(|_| fs::read(&path));
            let text = format!("{:o} {} {}", about.mode(), about.nlink(), bytes.unwrap_or_default().escape_ascii());
            found.insert(path.strip_prefix(root).unwrap().to_owned(), text);
            folders.extend(about.is_dir().then_some(path));
        }
    }
    found
}
