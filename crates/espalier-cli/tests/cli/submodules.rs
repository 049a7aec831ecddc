//! Submodules are checked out from the user's own copies, with no network.

use serde_json::json;

use crate::repositories::lands;
use crate::support::*;

/// `vendor/lib` is pinned one commit behind its `main`, and has a submodule of its own.
fn with_submodules() -> World {
    let w = World::new();
    w.sh("git config --global protocol.file.allow always
        start() { git init -q -b main ../$1; cd ../$1; echo 1 > $1; git add .; git commit -qm 1; }
        start inner; start lib; git submodule -q add ../inner; git commit -qm inner; echo 2 > lib; git commit -qam 2
        cd ../repo; git submodule -q add \"$PWD/../lib\" vendor/lib; git -C vendor/lib checkout -q HEAD~
        git commit -qam lib; git submodule -q update --init --recursive");
    w
}

#[test]
fn nested_submodules_are_there_and_are_not_written_again() {
    let w = with_submodules();
    let notes_age = |name: &str| {
        format!("git status; git submodule update --init; ls -il --full-time vendor/lib/inner/inner > {name}")
    };
    lands(&w, &notes_age("first"), "test -s first && grep 1 vendor/lib/lib vendor/lib/inner/inner");
    lands(&w, &notes_age("second"), "test -s second");
    assert_eq!(w.sh("cat first"), w.sh("cat second"));
    assert_eq!(w.git(&["diff", "--name-only", "main~2", "main"]), "first\nsecond");
}

#[test]
fn a_submodule_can_be_moved_to_another_commit_or_removed() {
    let w = with_submodules();
    let next = w.git(&["-C", "vendor/lib", "rev-parse", "origin/main"]);
    let bump = json!({"run": format!("git -C vendor/lib checkout {next}"), "oracle": "grep 2 vendor/lib/lib"});
    w.espalier(&["run", &w.plan("", json!({"bump": bump})), "--land"]).exits(0);
    assert_eq!(w.git(&["rev-parse", "main:vendor/lib"]), next);
    let remove = json!({"run": "rm -r vendor .gitmodules", "oracle": "test ! -e vendor"});
    w.run(&w.plan("", json!({"remove": remove}))).exits(0);
    assert_eq!(Vec::from_iter(w.files("node/remove")), ["README.md"]);
}

#[test]
fn edits_inside_a_submodule_fail_and_are_kept_in_its_repository() {
    let w = with_submodules();
    let edit = json!({"run": "echo 3 > vendor/lib/lib", "oracle": "grep 3 vendor/lib/lib", "attempts": 1});
    w.run(&w.plan("", json!({"t": edit}))).exits(1).task("t", json!({"reason": "unsealable"}));
    assert_eq!(
        w.sh("cd vendor/lib; cat lib; git show $(git for-each-ref --format='%(refname)' refs/espalier):lib"),
        "1\n3"
    );
    lands(&w, "cp vendor/lib/lib seen", "grep 1 seen");
}

#[test]
fn a_submodule_that_was_never_fetched_is_empty_unless_setup_fetches_it() {
    let w = with_submodules();
    w.git(&["submodule", "-q", "deinit", "--all"]);
    lands(&w, "ls -A vendor/lib > listing", "test -f listing -a ! -s listing");
    let oracle = "git status && cmp seen vendor/lib/lib";
    let task = json!({"setup": "git submodule update --init", "run": "cp vendor/lib/lib seen", "oracle": oracle});
    w.espalier(&["run", &w.plan("", json!({"fetches": task})), "--land"]).exits(0);
    assert_eq!(w.git(&["diff", "--name-only", "main~", "main"]), "seen");
}
