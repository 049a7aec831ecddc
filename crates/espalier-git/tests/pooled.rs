//! A pooled workspace against real git: after any history, a checkout writes what git would, and a
//! seal takes what `git add -A` would. `ESPALIER_TEST_SEEDS` runs more histories.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use espalier_git::{Checkout, Fixtures, Kind, Leaf, Oid, Pool, Repo, When, Workspace, remove_all};
use fastrand::Rng;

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
    ];
    for script in scripts {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::init(folder.path()).unwrap();
        let file = |text: &str| Some(Leaf { kind: Kind::Blob, id: repo.write_blob(text.as_bytes()).unwrap() });
        let files = ["a/b/file", "a/c/file"].map(|path| (path.into(), file("one\n")));
        let tree = repo.edit(repo.empty_tree(), files).unwrap();
        let head = repo.write_commit(tree, &[], "Start\n", When::Fixed(0)).unwrap();
        let pool = Pool::new(&repo, folder.path().join("pool"));
        let mut lease = pool.lease("build", "test").unwrap();
        lease.watch();
        for _ in 0..3 {
            check_out(&mut lease, head, tree);
            let fsck = Command::new("git").arg("fsck").current_dir(lease.enter()).output().unwrap();
            assert!(fsck.status.success(), "{fsck:?}");
        }
        assert!(Command::new("sh").args(["-ec", script]).current_dir(lease.enter()).status().unwrap().success());
        let sealed = lease.seal(tree, tree, &Fixtures::default(), &|_| false).unwrap();
        assert_eq!(sealed.tree, repo.edit(tree, [("a/b/file".into(), file("two\n"))]).unwrap(), "{script}");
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
