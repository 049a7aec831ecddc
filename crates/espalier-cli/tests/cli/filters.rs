//! Files that differ from their blobs: line endings, Git LFS and other filters.

use serde_json::json;

use crate::repositories::lands;
use crate::support::*;

#[test]
fn line_endings_follow_the_attributes_of_the_base() {
    // This one was committed before there was a rule for it.
    let w = World::with(&[("old.txt", "as\r\nit was\r\n")]);
    w.sh(r"printf '*.bat eol=crlf\n*.txt text=auto\n' > .gitattributes; printf 'a\r\n' > run.bat");
    w.commit(&[]);
    let work = r"printf 'a\r\n' | cmp - run.bat; printf 'b\r\n' | tee -a run.bat new.txt; printf 'c\n' > new.bat";
    lands(&w, work, r"printf 'c\r\n' | cmp - new.bat && printf 'b\n' | cmp - new.txt");
    assert_eq!(w.git(&["show", "main:run.bat"]), "a\nb");
    assert_eq!(w.git(&["show", "main:old.txt"]), "as\r\nit was");
    lands(&w, r"printf 'c\r\n' | cmp - new.bat; touch next", "test -f next");
}

const ROT13: &str = "#!/bin/sh\ntr a-z n-za-m\n";

fn filter_with(w: &World, command: &str) {
    for (key, value) in [("clean", command), ("smudge", command), ("required", "true")] {
        w.git(&["config", &format!("filter.hide.{key}"), value]);
    }
}

#[test]
fn a_relative_filter_is_the_checkouts_and_never_the_builders() {
    let mut w = World::with(&[("tools/rot", ROT13), (".gitattributes", "*.hid filter=hide\n")]);
    filter_with(&w, "tools/rot");
    w.commit(&[("a.hid", "abc\n")]);
    w.repo.push("tools");
    let work = format!("grep abc a.hid; echo def >> a.hid; echo 'touch {}/escaped' >> tools/rot", w.root.display());
    let plan = w.plan("", json!({"t": {"run": work, "oracle": "grep abc a.hid && grep def a.hid"}}));
    w.run(&plan).exits(0);
    assert_eq!(w.git(&["show", "node/t:a.hid"]), "nop\nqrs");
    assert!(!w.root.join("escaped").exists());
}

#[test]
fn a_filter_that_is_set_up_later_reaches_pooled_workspaces() {
    let w = World::with(&[("rot", ROT13), (".gitattributes", "*.hid filter=hide\n"), ("a.hid", "nop\n")]);
    lands(&w, "cp a.hid locked", "grep nop locked");
    filter_with(&w, "./rot");
    w.sh("rm a.hid; git checkout a.hid");
    lands(&w, "cp a.hid unlocked", "grep abc unlocked && grep abc a.hid");
}

#[test]
fn a_file_that_its_filter_rejects_fails_the_attempt_and_is_kept_aside() {
    let w = World::with(&[(".gitattributes", "*.hid filter=hide\n")]);
    filter_with(&w, "grep valid");
    let script = "if [ -f other ]; then echo valid > a.hid; else echo broken > a.hid; touch other; fi";
    w.run(&w.plan(script, json!({"t": asks("test -f a.hid")}))).exits(0).task("t", json!({"attempts": 2}));
    let aside = w.git(&["for-each-ref", "--format=%(refname)", "refs/espalier/edits"]);
    assert_eq!(w.git(&["show", &format!("{aside}:a.hid")]), "broken");
    assert!(w.probed("fake.prompt").contains(&aside));
    w.espalier(&["clean", "--unlanded"]).exits(0);
    assert_eq!(w.git(&["for-each-ref", "refs/espalier/edits"]), "");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn git_lfs_files_are_whole_in_workspaces_and_pointers_in_commits() {
    let w = World::new();
    w.sh("git lfs install --skip-repo; git lfs track '*.bin'; echo small > grows.bin; seq 9000 > shrinks.bin");
    w.commit(&[]);
    w.sh("rm -r .git/hooks");
    let work = "seq 9000 | cmp - shrinks.bin; seq 50000 | tee grows.bin > new.bin; echo 1 > shrinks.bin
        git stash -q; grep small grows.bin; git stash pop";
    let oracle = "seq 50000 | cmp - grows.bin && cmp grows.bin new.bin && echo 1 | cmp - shrinks.bin";
    let plan = w.plan("", json!({"t": {"run": format!("set -e; {work}"), "oracle": oracle}}));
    w.espalier(&["run", &plan, "--land"]).exits(0);
    assert!(!w.repo.join(".git/hooks").exists(), "Git LFS installed its hooks");
    w.sh(oracle);
    assert!(w.git(&["show", "main:new.bin"]).contains("oid sha256:"));
    assert_eq!(w.git(&["status", "--porcelain"]), "");
    w.git(&["lfs", "fsck"]);
}
