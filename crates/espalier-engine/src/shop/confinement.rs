//! Decides what each command may write, and what is hidden from it.

use std::ffi::OsStr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use espalier_agents::Footprint;
use espalier_core::plan::{BUILT_IN_AGENTS, Plan};
use espalier_process::Sandbox;

use crate::Project;
use crate::project::paths_in;

/// Package download caches: the program that uses one, the variable that moves its parent, that
/// parent's usual place in the home folder, and its paths in there. Those with no `/` are files.
const CACHES: [(&str, &str, &str, &[&str]); 17] = [
    (
        "cargo",
        "CARGO_HOME",
        ".cargo",
        &["registry/", "git/", ".package-cache", ".package-cache-mutate", ".global-cache"],
    ),
    ("npm", "", ".npm", &["_cacache/", "_logs/", "_npx/"]),
    ("node", "XDG_CACHE_HOME", ".cache", &["node/", "node-gyp/"]),
    ("pnpm", "XDG_CACHE_HOME", ".cache", &["pnpm/"]),
    ("pnpm", "XDG_DATA_HOME", ".local/share", &["pnpm/store/"]),
    ("yarn", "XDG_CACHE_HOME", ".cache", &["yarn/"]),
    ("yarn", "", ".yarn", &["berry/"]),
    ("bun", "BUN_INSTALL", ".bun", &["install/cache/"]),
    ("python3", "XDG_CACHE_HOME", ".cache", &["pip/"]),
    ("uv", "XDG_CACHE_HOME", ".cache", &["uv/"]),
    ("poetry", "XDG_CACHE_HOME", ".cache", &["pypoetry/"]),
    ("go", "XDG_CACHE_HOME", ".cache", &["go-build/"]),
    ("go", "GOPATH", "go", &["pkg/"]),
    ("java", "", ".m2", &["repository/", "wrapper/"]),
    (
        "java",
        "GRADLE_USER_HOME",
        ".gradle",
        &["caches/", "wrapper/", "daemon/", "native/", "notifications/", "workers/", ".tmp/"],
    ),
    ("deno", "XDG_CACHE_HOME", ".cache", &["deno/"]),
    ("ccache", "XDG_CACHE_HOME", ".cache", &["ccache/"]),
];

/// Settings and programs in the home folder that would run outside the sandbox later.
const TOOLS: [&str; 13] = [
    ".gitconfig",
    ".config/git",
    ".ssh",
    ".cargo/bin",
    ".cargo/config.toml",
    ".cargo/config",
    ".rustup",
    ".npmrc",
    ".local/bin",
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".zshrc",
];

/// Where the tools of forges keep their tokens, within the folder of settings.
const FORGE_LOGINS: [&str; 5] = ["gh", "glab-cli", "tea", "hub", "git/credentials"];

/// Where browsers keep their profiles, and in them the console's token: in the home folder, and among settings.
const BROWSERS_AT_HOME: [&str; 3] = [".mozilla", "snap/firefox/common", "snap/chromium/common"];
const BROWSERS_IN_SETTINGS: [&str; 6] =
    ["mozilla", "google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi"];

const SHARED_TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub struct Confinement {
    common: Sandbox,
    /// The files that the commands of the plan's agents name.
    pub named: Vec<PathBuf>,
    /// What each vendor's CLI keeps in the user's home.
    footprints: Vec<(&'static str, Footprint)>,
}

/// `path` without links, as far as it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        path.parent().zip(path.file_name()).map_or_else(|| path.to_owned(), |(parent, name)| real(parent).join(name))
    })
}

/// The sandbox can only grant what exists.
fn existing(path: &Path, is_folder: bool) -> PathBuf {
    if is_folder {
        _ = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    }
    real(path)
}

fn is_built_with_java(checkout: &Path) -> bool {
    let signs = ["pom.xml", "gradlew", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];
    paths_in(checkout)
        .into_iter()
        .chain([checkout.to_owned()])
        .any(|folder| signs.iter().any(|sign| folder.join(sign).exists()))
}

impl Confinement {
    pub fn new(project: &Project, plan: &Plan, plan_path: Option<&Path>) -> Self {
        let variable =
            |name: &str| project.env.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute());
        let (home, search_path) = (project.user_home(), project.env.get(OsStr::new("PATH")));
        let mut writable: Vec<_> =
            ["GOMODCACHE", "GOCACHE"].into_iter().filter_map(variable).map(|path| existing(&path, true)).collect();
        for (program, moved_by, usual, paths) in CACHES {
            let Some(parent) = variable(moved_by).or_else(|| Some(home.as_ref()?.join(usual))) else { continue };
            // Java is on many a machine that builds nothing with it.
            let is_used = || program != "java" || parent.exists() || is_built_with_java(project.checkout());
            if which::which_in(program, search_path, "/").is_ok() && is_used() {
                for path in paths {
                    writable.push(existing(&parent.join(path), path.ends_with('/')));
                    _ = std::fs::File::create_new(parent.join(path));
                }
            }
        }

        let mut protected = project.repo.worktrees();
        protected.extend([project.repo.common_dir().to_owned(), project.home.clone()]);
        protected.extend(plan_path.map(|path| project.checkout().join(path)));
        protected.extend(std::env::current_exe());
        protected.extend(search_path.into_iter().flat_map(std::env::split_paths).filter(|folder| folder.is_absolute()));
        protected.extend(home.iter().flat_map(|home| TOOLS.map(|tool| home.join(tool))));
        let settings = variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
        let mut logins = Vec::from_iter(variable("GH_CONFIG_DIR"));
        if let Some(settings) = settings {
            logins.extend(FORGE_LOGINS.iter().chain(&BROWSERS_IN_SETTINGS).map(|name| settings.join(name)));
        }
        if let Some(home) = &home {
            logins.extend([".git-credentials"].iter().chain(&BROWSERS_AT_HOME).map(|name| home.join(name)));
        }
        logins.retain(|path| path.exists());
        let holdouts = plan.holdouts();
        let hidden: std::collections::BTreeSet<_> = holdouts
            .chain(logins)
            .chain([project.repo.own_dir(), project.home.join("pools"), project.agent_store()])
            .collect();

        let built_in = espalier_agents::roster(&Default::default());
        let footprints = BUILT_IN_AGENTS.map(|(name, vendor)| (vendor, built_in[name].footprint(&project.env))).into();
        let common = Sandbox {
            own: Vec::new(),
            readable: Vec::new(),
            writable,
            shared: SHARED_TEMPORARY.map(|path| real(Path::new(path))).into(),
            protected: protected.iter().map(|path| real(path)).collect(),
            hidden: hidden.iter().map(|path| real(path)).collect(),
        };
        let commands = plan.agents.values().map(|agent| &agent.command);
        let words =
            commands.flat_map(|command| command.split(|c: char| c.is_whitespace() || "'\";|&<>()=".contains(c)));
        let named = words.map(Path::new).filter(|path| path.is_absolute() && path.is_file()).map(real).collect();
        Self { common, named, footprints }
    }

    /// The sandbox for a command that owns `own`, and runs an agent of `vendor` if there is one.
    pub fn sandbox(&self, own: [PathBuf; 2], more: &[PathBuf], vendor: Option<&str>) -> Sandbox {
        let mut sandbox = Sandbox { own: own.into(), ..self.common.clone() };
        sandbox.writable.extend(more.iter().map(|path| existing(path, true)));
        for (owner, Footprint { state, login, keys, .. }) in &self.footprints {
            let is_own = vendor == Some(*owner);
            // A command agent that wraps its vendor's CLI needs that CLI's state, and the plan can grant it.
            let is_granted = |path: &PathBuf| is_own && more.iter().any(|granted| real(granted).starts_with(path));
            sandbox.protected.extend(state.iter().map(|path| real(path)).filter(|path| !is_granted(path)));
            sandbox
                .hidden
                .extend(login.iter().chain(keys).filter(|_| !is_own).filter_map(|path| path.canonicalize().ok()));
        }
        sandbox
    }
}
