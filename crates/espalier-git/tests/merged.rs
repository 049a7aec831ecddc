//! Differences and patches between random trees, whose few names keep colliding.

use espalier_git::{Change, Kind, Leaf, Oid, Patch, Repo};
use fastrand::Rng;

/// Git sorts the folder `a` after `a.txt`, and the file `a` before it.
const NAMES: [&str; 5] = ["a", "a.txt", "a0", "b", "c"];

fn changed(repo: &Repo, tree: Oid, random: &mut Rng) -> Oid {
    let files = repo.files(tree).unwrap();
    let text = format!("{}\n", random.u8(..4));
    let file = Some(Leaf { kind: Kind::Blob, id: repo.write_blob(text.as_bytes()).unwrap() });
    let names: Vec<_> = (0..random.usize(1..=3)).map(|_| random.choice(NAMES).unwrap()).collect();
    let edits = match (random.u8(..6), random.choice(&files)) {
        (0, Some((path, _))) => vec![(path.clone(), None)],
        (1, Some((path, leaf))) => vec![(path.clone(), None), (names.join("/").into(), Some(*leaf))],
        _ => vec![(names.join("/").into(), file)],
    };
    repo.edit(tree, edits).unwrap()
}

fn each_history(check: impl Fn(&Repo, &[Patch])) {
    let folder = tempfile::tempdir().unwrap();
    let repo = Repo::init(folder.path()).unwrap();
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let mut trees = vec![(0..4).fold(repo.empty_tree(), |tree, _| changed(&repo, tree, &mut random))];
        let mut patches = Vec::new();
        for _ in 0..6 {
            let from = *random.choice(&trees).unwrap();
            let to = changed(&repo, from, &mut random);
            trees.push(to);
            patches.push(Patch { from, to });
        }
        println!("seed {seed}");
        check(&repo, &patches);
    }
}

#[test]
fn a_difference_lists_exactly_the_files_that_differ() {
    each_history(|repo, patches| {
        let (from, to) = (patches[0].from, patches[5].to);
        let at = |tree, change: &Change| repo.lookup(tree, change.path.as_ref()).unwrap().filter(|it| it.is_blob());
        let changes = repo.diff(from, to).unwrap();
        for change in &changes {
            assert_eq!((change.old, change.new), (at(from, change), at(to, change)));
            assert_ne!(change.old, change.new);
        }
        assert_eq!(repo.edit(from, changes.into_iter().map(|it| (it.path, it.new))).unwrap(), to);
    });
}

#[test]
fn patches_applied_together_give_what_they_give_in_turn() {
    each_history(|repo, patches| {
        let (mut tree, mut conflicts) = (patches[0].from, std::collections::BTreeSet::new());
        for patch in patches {
            let applied = repo.apply(*patch, tree, "task").unwrap();
            tree = applied.tree;
            conflicts.extend(applied.conflicts);
        }
        let together = repo.apply_all(patches.iter().map(|patch| (*patch, "task")), patches[0].from).unwrap();
        assert_eq!((together.tree, together.conflicts), (tree, Vec::from_iter(conflicts)));
    });
}

#[test]
fn a_new_file_follows_a_folder_that_an_earlier_patch_moved() {
    let folder = tempfile::tempdir().unwrap();
    let repo = Repo::init(folder.path()).unwrap();
    let tree = |paths: &[&str]| {
        let leaf = |path: &str| Leaf { kind: Kind::Blob, id: repo.write_blob(&path.as_bytes()[2..]).unwrap() };
        repo.edit(repo.empty_tree(), paths.iter().map(|path| ((*path).into(), Some(leaf(path))))).unwrap()
    };
    let from = tree(&["a/old"]);
    let patches = [tree(&["b/old"]), tree(&["a/old", "a/new"])].map(|to| (Patch { from, to }, "task"));
    let together = repo.apply_all(patches, tree(&["a/old", "c/other"])).unwrap();
    assert_eq!(together.tree, tree(&["b/old", "b/new", "c/other"]));
}
