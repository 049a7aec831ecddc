//! The example workflows and `land --pr`, against a real Gitea.

mod issues;
mod landing;
mod reviewer;
#[path = "../../../../espalier-sources/tests/sources/real_gitea/server.rs"]
mod server;

use std::process::Stdio;

use serde_json::{Value, json};
use server::{Gitea, SHOP, next_second};

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// A clone of acme/shop, in which only the token gives access.
struct Shop {
    w: World,
    gitea: Gitea,
}

impl Shop {
    fn open() -> Self {
        let mut w = World::with(&[
            ("Makefile", "test:\n\tfor test in tests/*.sh; do sh $$test || exit 1; done\n"),
            ("tests/test_readme.sh", "test -f README.md\n"),
            ("README.md", "A shop.\n"),
            (".gitignore", ".env\n"),
        ]);
        let gitea = Gitea::start();
        w.git(&["push", "-q", &gitea.remote("maintainer", "acme/shop"), "main"]);
        w.git(&["remote", "add", "origin", &format!("{}/acme/shop.git", gitea.url)]);
        w.env.insert("GITEA_TOKEN".to_owned(), gitea.token.clone().into());
        let shop = Self { w, gitea };
        shop.sees_branch("acme/shop", "main");
        shop
    }

    /// The example's own file, with this server and an agent that runs `script`.
    fn example(&self, name: &str, script: &str) -> String {
        let mut text = std::fs::read_to_string(format!("{EXAMPLES}/{name}/WORKFLOW.md")).unwrap();
        let (agent, probe) = (self.w.agent("fake", "acme", script), json!(self.w.probe));
        for (real, ours) in [
            ("  github:\n", format!("  gitea:\n    url: {}\n", self.gitea.url)),
            ("agent: claude\n", format!("agent: fake\nagents: {{fake: {agent}}}\nsandbox: {{write: [{probe}]}}\n")),
        ] {
            assert!(text.contains(real), "{text}");
            text = text.replace(real, &ours);
        }
        write(&self.w.root, &[("WORKFLOW.md", &text)]);
        self.w.root.join("WORKFLOW.md").display().to_string()
    }

    fn once(&self, workflow: &str) -> Output {
        let output = self.w.espalier(&["watch", workflow, "--once", "--json"]);
        assert!(!format!("{output}").contains(&self.gitea.token));
        output
    }

    fn pulls(&self) -> Vec<Value> {
        self.gitea.list("pulls?state=all&sort=oldest")
    }

    /// The commit that the server has at `name`.
    fn fetch(&self, name: &str) -> String {
        self.w.git(&["fetch", "-q", "origin", name]);
        self.w.git(&["rev-parse", "FETCH_HEAD"])
    }

    /// Has `user` push a commit that adds `files` to `parent`, and gives that commit.
    fn push(&self, user: &str, (repo, branch): (&str, &str), parent: &str, files: &[(&str, &str)]) -> String {
        let w = &self.w;
        w.git(&["switch", "-q", "--detach", parent]);
        w.commit(files);
        let commit = w.git(&["rev-parse", "HEAD"]);
        w.git(&["push", "-q", &self.gitea.remote(user, repo), &format!("HEAD:refs/heads/{branch}")]);
        w.git(&["switch", "-q", "main"]);
        self.sees_branch(repo, branch);
        commit
    }

    fn sees_branch(&self, repo: &str, branch: &str) {
        let path = format!("/repos/{repo}/branches/{branch}");
        eventually("Gitea to take in a push", || self.gitea.try_as("owner", "GET", &path, Value::Null).is_ok());
    }

    /// Gitea moves a pull request's ref, and notes the push, a moment after the push itself.
    fn sees_head(&self, number: &str, commit: &str) {
        eventually("Gitea to move the pull request", || {
            let events = self.gitea.list(&format!("issues/{number}/timeline"));
            events.iter().any(|event| event["type"] == "pull_push" && event["body"].to_string().contains(commit))
                && self.fetch(&format!("refs/pull/{number}/head")) == commit
        });
    }

    fn merge(&self, number: &str, how: &str) {
        let (path, merge) =
            (format!("{SHOP}/pulls/{number}/merge"), json!({"Do": how, "delete_branch_after_merge": true}));
        eventually("Gitea to allow the merge", || {
            self.gitea.try_as("maintainer", "POST", &path, merge.clone()).is_ok()
        });
    }
}

/// Starts a watch whose standard error is in the probe file `watch`.
fn watch(w: &World, workflow: &str) -> Background {
    let log = std::fs::File::create(w.probe.join("watch")).unwrap();
    Background(w.command(ESPALIER).args(["watch", workflow]).stdout(Stdio::null()).stderr(log).spawn().unwrap())
}
