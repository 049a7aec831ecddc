//! Repositories as people really have them, from `run` through to `land`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::support::*;

/// Runs and lands one task, and checks that the checkout and the repository are left sound.
#[track_caller]
pub fn lands(w: &World, work: &str, oracle: &str) {
    let plan = w.plan("", json!({"t": {"run": format!("set -e; {work}"), "oracle": oracle, "attempts": 1}}));
    w.espalier(&["run", &plan, "--land", "--json"]).exits(0).task("t", json!({"state": "landed"}));
    assert_eq!(w.git(&["status", "--porcelain"]), "");
    w.git(&["fsck", "--strict"]);
}

/// Two tasks that edit the two ends of `lines`, and one that needs them merged.
fn lands_a_merge(w: &World) {
    let edit = |from: &str, to: &str| json!({"run": format!("sed s/{from}/{to}/ lines > new; mv new lines"), "oracle": format!("grep {to} lines")});
    let both = json!({"needs": ["a", "b"], "run": "cp lines both", "oracle": "grep one both && grep nine both"});
    let plan = w.plan("", json!({"a": edit("1", "one"), "b": edit("9", "nine"), "both": both}));
    w.espalier(&["run", &plan, "--land"]).exits(0);
    assert_eq!(fs::read_to_string(w.repo.join("both")).unwrap(), "one\n2\n3\n4\n5\n6\n7\n8\nnine\n");
    assert_eq!(w.git(&["status", "--porcelain"]), "");
    w.git(&["fsck", "--strict"]);
}

const LINES: (&str, &str) = ("lines", "1\n2\n3\n4\n5\n6\n7\n8\n9\n");

fn clone(w: &mut World, option: &str) {
    w.git(&["config", "uploadpack.allowFilter", "true"]);
    w.git(&["clone", "-q", option, &format!("file://{}", w.repo.display()), "../clone"]);
    w.repo = w.root.join("clone");
}

#[test]
fn links_modes_and_swapped_files_and_folders_land() {
    let w = World::with(&[("was-file", "1"), ("was-folder/in", "2"), ("script", "3"), ("tool", "#!/bin/sh\n")]);
    w.sh("ln -s script was-link; ln -s /nowhere dangling; mkdir to-link; echo 4 > to-link/in");
    w.commit(&[]);
    let work = "test -L dangling; ./tool; chmod +x script; chmod -x tool
        rm -r was-file was-folder was-link to-link
        mkdir was-file was-link; echo 5 > was-file/in; echo 6 > was-link/in; echo 7 > was-folder; ln -s was-file to-link";
    let oracle = "test -x script -a ! -x tool -a -f was-folder -a -L to-link -a -f to-link/in -a ! -L was-link";
    lands(&w, work, oracle);
    w.sh(oracle);
}

#[test]
fn odd_names_land() {
    let w = World::with(&[("a b/\"quoted\"", "1"), ("line\nbreak", "2"), ("-rf", "3"), (":(glob)*", "4")]);
    fs::write(w.repo.join(OsStr::from_bytes(b"latin\xe9")), "5").unwrap();
    w.commit(&[]);
    let work = r#"for f in ./*; do test -d "$f" || echo more >> "$f"; done
        mkdir "$(printf 'new\377')"; echo 6 > "$(printf 'new\377/back\\slash\033[2J')""#;
    lands(&w, work, "grep more line* && grep more latin* && grep 6 new*/back*");
    assert_eq!(fs::read(w.repo.join(OsStr::from_bytes(b"latin\xe9"))).unwrap(), b"5more\n");
    assert!(w.repo.join(OsStr::from_bytes(b"new\xff/back\\slash\x1b[2J")).exists());
}

#[test]
fn what_the_work_locks_is_sealed_and_does_not_hinder_the_next_task() {
    let w = World::with(&[(".gitignore", "junk\n"), ("src/a", "a\n"), ("src/b", "a\n"), ("kept", "1\n")]);
    let work = "mkdir -p junk/mod new/deep; touch junk/mod/x; echo 1 > new/deep/f; echo 2 > kept; ln -f src/a src/b
        chmod 000 new/deep/f new/deep; chmod -R a-w junk kept src .git; chmod a-w .";
    lands(&w, work, "test -s new/deep/f");
    let work = "test ! -e junk; ls -l kept | grep '^-rw'; echo 3 > kept; echo more >> src/a; git status";
    lands(&w, work, "grep 3 kept");
    assert_eq!(w.git(&["show", "main:src/b"]), "a");
    w.espalier(&["clean"]).exits(0).says("Removed workspace");
}

#[test]
fn work_that_removes_its_whole_workspace_is_sealed_like_any_other() {
    let w = World::new();
    let wreck = json!({"run": "rm -r \"$PWD\"", "oracle": "test -f done", "sandbox": false, "attempts": 1});
    w.run(&w.plan("", json!({"t": wreck}))).exits(1).task("t", json!({"state": "quarantined", "reason": "oracle"}));
    lands(&w, "echo 1 > done", "test -f done -a -f README.md");
}

#[test]
fn a_scaffolded_repository_lands_as_plain_files() {
    let w = World::new();
    let work = "git init -q app; echo 1 > app/main; git init -q lib; cd lib; echo 2 > f; git add f; git commit -qm f";
    lands(&w, work, "test -f app/main -a -f lib/f -a ! -e lib/.git");
    assert_eq!(Vec::from_iter(w.files("main")), ["README.md", "app/main", "lib/f"]);
}

#[test]
fn tracked_files_count_even_if_they_are_ignored() {
    let w = World::with(&[("build/kept", "1\n"), ("build/gone", "2\n"), ("a.log", "3\n")]);
    w.commit(&[(".gitignore", "build/\n*.log\n")]);
    let work = "echo more | tee -a build/kept a.log build/new b.log; rm build/gone";
    lands(&w, work, "grep more build/kept && grep more a.log && test ! -e build/gone");
    assert_eq!(Vec::from_iter(w.files("main")), [".gitignore", "a.log", "build/kept"]);
}

#[test]
fn a_shallow_clone_works() {
    let mut w = World::new();
    w.commit(&[LINES]);
    clone(&mut w, "--depth=1");
    lands_a_merge(&w);
    lands(&w, "git log --oneline > history", "test -s history");
    assert_eq!(w.git(&["rev-list", "--count", "main"]), "5");
}

#[test]
fn a_sparse_checkout_gets_whole_workspaces_and_stays_sparse() {
    let w = World::with(&[LINES, ("in/a", "1\n"), ("out/b", "2\n")]);
    w.git(&["sparse-checkout", "set", "--sparse-index", "in"]);
    lands_a_merge(&w);
    lands(&w, "echo more >> out/b", "grep more out/b");
    assert_eq!(w.git(&["show", "main:out/b"]), "2\nmore");
    assert!(!w.repo.join("out").exists());
}

#[test]
fn sha_256_works() {
    let w = World::empty();
    w.sh("rm -r .git; git init -q -b main --object-format=sha256");
    w.commit(&[LINES]);
    lands_a_merge(&w);
    lands(&w, "git status; git rev-parse HEAD > head", "test $(wc -c < head) = 65");
}

#[test]
fn a_partial_clone_and_a_reftable_are_refused_with_the_fix() {
    let mut w = World::new();
    let plan = w.plan("", json!({"a": makes("a")}));
    let original = w.repo.clone();
    clone(&mut w, "--filter=blob:none");
    w.run(&plan).exits(2).says("partial clone").says("--filter");
    w.repo = original;
    // Only git 2.45 and later can make a real one.
    if !w.command("git").args(["refs", "migrate", "--ref-format=reftable"]).output().unwrap().status.success() {
        w.sh("git config core.repositoryFormatVersion 1; git config extensions.refStorage reftable");
    }
    w.run(&plan).exits(2).says("git refs migrate");
}

#[test]
fn another_users_repository_is_refused_until_git_trusts_it() {
    // Only root can give a folder away.
    if rustix::process::geteuid().is_root() {
        let w = World::new();
        w.sh("chown -R 12345 .");
        w.run(&w.plan("", json!({"a": makes("a")}))).exits(2).says("safe.directory");
        w.sh("git config --global --add safe.directory \"$PWD\"");
        lands(&w, "touch a", "test -f a");
    }
}

#[test]
fn a_linked_worktree_lands_on_its_own_branch() {
    let mut w = World::with(&[LINES]);
    w.git(&["worktree", "add", "-q", "-b", "side", "../linked"]);
    let first = std::mem::replace(&mut w.repo, w.root.join("linked"));
    lands_a_merge(&w);
    assert_eq!(w.files("main").len(), 1);
    w.espalier(&["land", "--onto", "main"]).exits(0);
    assert!(first.join("both").exists());
}

#[test]
fn a_worktree_of_a_bare_repository_works() {
    let mut w = World::with(&[LINES]);
    clone(&mut w, "--bare");
    w.git(&["worktree", "add", "-q", "../linked", "main"]);
    w.repo = w.root.join("linked");
    lands_a_merge(&w);
}

#[test]
fn from_a_subfolder_commands_still_run_at_the_root() {
    let mut w = World::with(&[("deep/er/file", "1")]);
    w.repo.push("deep/er");
    lands(&w, "cp deep/er/file top", "test -f top");
    assert!(w.root.join("repo/top").exists());
}

#[test]
fn a_detached_head_moves_and_no_branch_does() {
    let w = World::with(&[LINES]);
    w.git(&["checkout", "-q", "--detach"]);
    lands_a_merge(&w);
    assert_eq!(w.git(&["rev-parse", "--symbolic-full-name", "HEAD"]), "HEAD");
    assert_eq!(w.files("main").len(), 1);
}

#[test]
fn a_repository_with_no_commit_gets_its_first() {
    let w = World::empty();
    lands(&w, "git status; echo 1 > first", "test -f first");
    assert_eq!(w.git(&["rev-list", "--count", "main"]), "1");
}

#[test]
fn no_hook_runs_and_nothing_is_signed() {
    let w = World::with(&[LINES]);
    let script = format!("#!/bin/sh\necho \"$0\" >> {}/hooks\nread answer < /dev/tty\nexit 1\n", w.probe.display());
    let hooks = "pre-commit prepare-commit-msg commit-msg post-commit pre-merge-commit post-merge post-checkout \
        reference-transaction post-index-change pre-auto-gc signer";
    for hook in hooks.split_whitespace() {
        write(&w.home, &[(&format!("hooks/{hook}"), &script)]);
    }
    w.sh("cp ~/hooks/* .git/hooks/ 2>/dev/null || cp -r ~/hooks .git/
        git config --global core.hooksPath ~/hooks; git config --global gpg.program ~/hooks/signer
        git config --global commit.gpgSign true; git config --global merge.verifySignatures true");
    let task = json!({"run": "echo 1 > f && git add f && git commit -m mine", "oracle": "test -f f"});
    w.espalier(&["run", &w.plan("", json!({"t": task})), "--land"]).exits(0);
    assert_eq!(w.probed("hooks"), "");
    assert!(!w.git(&["cat-file", "commit", "main"]).contains("gpgsig"));
}

/// Runs and lands `plan`, and has git prune all that it can while the agent works.
fn lands_despite_gc(w: &World, plan: &str) {
    let mut run = w.start(&["run", plan, "--land"]);
    eventually("the agent to start", || w.starts() == 1);
    w.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
    w.git(&["fsck", "--strict"]);
}

#[test]
fn git_gc_during_a_run_spares_a_merged_base() {
    let w = World::new();
    let last = with(asks("test -f done -a -f a -a -f b"), json!({"needs": ["a", "b"]}));
    let tasks = json!({"a": makes("a"), "b": makes("b"), "t": last});
    lands_despite_gc(&w, &w.plan(&format!("{UNTIL_GO}; git log && touch done"), tasks));
}

#[test]
fn a_file_that_git_gc_has_just_pruned_is_stored_again() {
    let w = World::new();
    w.sh("git switch -qc doomed; echo same > done; git add done; git commit -qm doomed; git switch -q main
        git gc -q; git branch -qD doomed");
    lands_despite_gc(&w, &w.plan(&format!("{UNTIL_GO}; echo same > done"), json!({"t": asks("test -f done")})));
}

#[test]
fn git_gc_during_a_landing_spares_its_commits() {
    let w = World::new();
    w.git(&["branch", "side"]);
    let waits = format!("P={}; test -f a -a -f b || exit 0; touch $P/landing; {UNTIL_GO}", w.probe.display());
    let plan = w.plan("", json!({"a": with(makes("a"), json!({"smoke": waits})), "b": makes("b")}));
    w.run(&plan).exits(0);
    let mut land = w.start(&["land", "--onto", "side"]);
    eventually("the landing's checks", || w.probe.join("landing").exists());
    w.git(&["gc", "-q", "--prune=now"]);
    write(&w.probe, &[("go", "")]);
    assert_eq!(land.code(), Some(0));
    w.git(&["fsck", "--strict"]);
    assert_eq!(w.files("side").len(), 3);
}

#[test]
fn uncommitted_changes_are_named_at_run_and_kept_at_land() {
    let w = World::with(&[("mine", "1\n"), ("staged", "1\n")]);
    w.sh("echo 2 > mine; echo 2 > staged; git add staged; echo precious > a");
    let task = json!({"run": "cat mine staged > a", "oracle": "test -f a"});
    let plan = w.plan("", json!({"t": task}));
    w.run(&plan).exits(0).says("Uncommitted changes are not in the base");
    w.espalier(&["land", "--json"]).exits(1).task("t", json!({"state": "verified", "reason": "checkout"}));
    assert_eq!(w.sh("cat a; rm a"), "precious");
    w.espalier(&["land"]).exits(0);
    assert_eq!(w.sh("cat a; git status --porcelain"), "1\n1\n M mine\nM  staged");
}
