//! A scratch repository with its own home folder, and the `espalier` binary.

mod model;
mod output;
mod processes;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use model::{MADE_UP_KEY, Model, rule};
pub use output::Output;
use serde_json::{Value, json};

pub const ESPALIER: &str = env!("CARGO_BIN_EXE_espalier");

pub struct World {
    pub root: PathBuf,
    pub repo: PathBuf,
    pub home: PathBuf,
    /// Where agents leave traces. Their scripts know it as `$P`.
    pub probe: PathBuf,
    /// The whole environment of every command.
    pub env: BTreeMap<String, OsString>,
    _folder: tempfile::TempDir,
}

impl World {
    /// A repository with no commit yet.
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("espalier-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let [repo, home, probe] = ["repo", "home", "probe"].map(|name| root.join(name));
        [&repo, &home, &probe].iter().for_each(|path| fs::create_dir(path).unwrap());
        write(&home, &[(".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")]);
        let env = [
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", home.clone().into()),
            ("ESPALIER_HOME", root.join("state").into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("LANG", "C.UTF-8".into()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let world = Self { root, repo, home, probe, env, _folder: folder };
        world.git(&["init", "-q", "-b", "main"]);
        world
    }

    /// A repository with one commit.
    pub fn new() -> Self {
        Self::with(&[("README.md", "A scratch project.\n")])
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let world = Self::empty();
        world.commit(files);
        world
    }

    pub fn put_on_path(&mut self, folder: PathBuf) {
        let path = format!("{}:{}", folder.display(), self.env["PATH"].display());
        self.env.insert("PATH".into(), path.into());
    }

    /// A command in the checkout, with only this world's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.repo).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Output::of(self.command("git").args(args)).exits(0).out.trim().to_owned()
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        write(&self.repo, files);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
    }

    pub fn branches(&self) -> BTreeSet<String> {
        self.git(&["for-each-ref", "--format=%(refname:short)", "refs/heads"]).lines().map(str::to_owned).collect()
    }

    pub fn files(&self, revision: &str) -> BTreeSet<String> {
        self.git(&["ls-tree", "-rz", "--name-only", revision]).split_terminator('\0').map(str::to_owned).collect()
    }

    /// Defines a command agent. It notes each start in the probe file `name`, and its prompt in `name.prompt`.
    pub fn agent(&self, name: &str, vendor: &str, script: &str) -> Value {
        let (probe, file) = (self.probe.display(), format!("{name}.sh"));
        let text =
            format!("P={probe}\ncat > \"$P/{name}.prompt\"\necho \"$ESPALIER_TASK\" >> \"$P/{name}\"\n{script}\n");
        write(&self.root, &[(&file, &text)]);
        json!({"vendor": vendor, "command": format!("sh {}", self.root.join(file).display())})
    }

    /// Writes a plan whose prompts go to the agent `fake`, which runs `script`.
    pub fn plan(&self, script: &str, tasks: Value) -> String {
        self.plan_file("plan.yaml", script, json!({"tasks": tasks}))
    }

    /// The same, with any top-level keys. The file is outside the checkout.
    pub fn plan_file(&self, name: &str, script: &str, mut plan: Value) -> String {
        plan["agents"]["fake"] = self.agent("fake", "acme", script);
        for (key, usual) in
            [("agent", json!("fake")), ("proof", json!(false)), ("sandbox", json!({"write": [self.probe]}))]
        {
            if plan["defaults"].get(key).is_none() {
                plan["defaults"][key] = usual;
            }
        }
        write(&self.root, &[(name, &format!("{plan:#}"))]);
        self.root.join(name).display().to_string()
    }

    pub fn espalier(&self, args: &[&str]) -> Output {
        Output::of(self.command(ESPALIER).args(args))
    }

    pub fn run(&self, plan: &str) -> Output {
        self.espalier(&["run", plan, "--json"])
    }

    /// Starts the binary and leaves it running.
    pub fn start(&self, args: &[&str]) -> Background {
        Background(self.command(ESPALIER).args(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// A probe file's text, which is empty if there is no such file.
    pub fn probed(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.probe.join(name)).unwrap_or_default()).into_owned()
    }

    /// How often the agent `fake` has been started.
    pub fn starts(&self) -> usize {
        self.probed("fake").lines().count()
    }
}

/// A process that is killed when the test ends.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Files that start with `#!` are made executable.
pub fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}

/// Waits until `condition` holds. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(3);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Shell text that waits until the test creates the probe file `go`.
pub const UNTIL_GO: &str = "until [ -f $P/go ]; do sleep 0.05; done";

/// A task whose command makes one file.
pub fn makes(name: &str) -> Value {
    json!({"run": format!("echo {name} > {name}"), "oracle": format!("test -f {name}")})
}

/// A task for the plan's agent.
pub fn asks(oracle: impl Into<Value>) -> Value {
    json!({"prompt": "Do the work.", "oracle": oracle.into()})
}

/// The object `base`, with the keys of `more` over it.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
