//! Writes the first `espalier.yaml` and plan of a repository.

mod recipes;

use std::fmt::Write as _;
use std::io::Write as _;

use espalier_core::plan::{BUILT_IN_AGENTS, schema};
use espalier_git::Context;
use serde::Serialize;

use self::recipes::{Recipe, Surroundings};
use crate::{Project, Result};

/// What package managers need to reach a registry from behind a proxy or a mirror.
const NETWORK: [&str; 13] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
    "GOPRIVATE",
];

#[derive(Debug, Default, Serialize)]
pub struct Initialised {
    /// The kind of project that was recognised.
    pub project: Option<&'static str>,
    pub written: Vec<&'static str>,
    /// Files that were already there, and were left as they are.
    pub kept: Vec<&'static str>,
    pub notes: Vec<String>,
}

pub fn init(project: &Project) -> Result<Initialised> {
    let (root, path) = (project.checkout(), project.env.get(std::ffi::OsStr::new("PATH")));
    let recipe = recipes::recognise(&Surroundings {
        read: &|name| Some(String::from_utf8_lossy(&std::fs::read(root.join(name)).ok()?).into_owned()),
        exists: &|name| root.join(name).exists(),
        has_program: &|name| which::which_in(name, path, "/").is_ok(),
    });
    let roster = espalier_agents::roster(&Default::default());
    let agents: Vec<_> =
        BUILT_IN_AGENTS.iter().map(|(name, _)| *name).filter(|name| roster[*name].find(&project.env).is_ok()).collect();
    let network: Vec<_> =
        NETWORK.into_iter().filter(|name| project.env.contains_key(std::ffi::OsStr::new(name))).collect();

    let mut done = Initialised { project: recipe.kind, notes: recipe.notes.clone(), ..Initialised::default() };
    done.notes.extend(agents.is_empty().then(|| {
        "No agent CLI is on PATH. Install `claude`, `codex` or `gemini`, or define one under `agents`.".to_owned()
    }));
    for (name, text) in [("espalier.yaml", settings(&recipe, &agents, &network)), ("plan.yaml", starter(&recipe))] {
        match std::fs::File::create_new(root.join(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => done.kept.push(name),
            file => {
                file.and_then(|mut file| file.write_all(text.as_bytes())).doing(|| format!("write {name}"))?;
                done.written.push(name);
            }
        }
    }
    std::fs::create_dir_all(root.join(".espalier")).doing(|| "create .espalier")?;
    for (name, schema) in
        [(".espalier/plan.schema.json", schema::plan()), (".espalier/settings.schema.json", schema::settings())]
    {
        std::fs::write(root.join(name), format!("{schema}\n")).doing(|| format!("write {name}"))?;
        done.written.push(name);
    }
    Ok(done)
}

/// `text` as a YAML value, with quotes only where it needs them.
fn scalar(text: &str) -> String {
    let is_plain =
        text.starts_with(|c: char| c.is_alphanumeric() || c == '.') && !text.contains(": ") && !text.contains(" #");
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "''")) }
}

fn settings(recipe: &Recipe, agents: &[&str], network: &[&str]) -> String {
    let mut text = "# yaml-language-server: $schema=.espalier/settings.schema.json\n\
                    # What every task of every plan starts from.\ndefaults:\n"
        .to_owned();
    let list = |items: &[&str]| Some(format!("[{}]", items.join(", "))).filter(|_| !items.is_empty());
    let keys = [
        ("agent", agents.first().map(|name| name.to_string()), "Who builds."),
        ("audit", agents.get(1).map(|name| name.to_string()), "Another vendor's agent tries to break each result."),
        ("setup", recipe.setup.as_deref().map(scalar), "Readies a workspace for its commit."),
        ("smoke", recipe.smoke.as_deref().map(scalar), "Must keep passing."),
        ("junit", recipe.junit.map(scalar), "The smoke's report, so that it is judged test by test."),
        ("cache", list(recipe.cache), "Kept warm between tasks."),
        ("env", list(network), "Passed through from your environment."),
    ];
    for (key, value, why) in keys {
        match value {
            Some(value) => _ = write!(text, "  # {why}\n  {key}: {value}\n"),
            None if key == "smoke" => _ = write!(text, "  # {why}\n  # smoke: make test\n"),
            None => {}
        }
    }
    text
}

fn starter(recipe: &Recipe) -> String {
    let task = match &recipe.smoke {
        Some(smoke) => format!(
            "  first-fix:
    prompt: Find one input that this project mishandles. Add a test that shows it, and fix it.
    # An oracle is a command that fails before the work and passes after it. With `new_tests` the agent
    # writes the tests, and they must fail without the rest of its change.
    oracle:
      new_tests: {}
    misfire: The test passes because of a special case, not a real fix.\n",
            scalar(smoke)
        ),
        None => "  notes:
    prompt: Write NOTES.md, which tells a newcomer how to build and test this project.
    # An oracle is a command that fails before the work and passes after it.
    oracle: test -s NOTES.md
    misfire: The commands in it were never tried.\n"
            .to_owned(),
    };
    format!(
        "# yaml-language-server: $schema=.espalier/plan.schema.json\ngoal: Try Espalier on this project\ntasks:\n{task}"
    )
}
