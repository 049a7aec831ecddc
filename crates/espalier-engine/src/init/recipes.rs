//! How each kind of project is set up and tested, told from the files at its root.

use serde_json::Value;

pub struct Surroundings<'a> {
    pub read: &'a dyn Fn(&str) -> Option<String>,
    pub exists: &'a dyn Fn(&str) -> bool,
    pub has_program: &'a dyn Fn(&str) -> bool,
}

#[derive(Default)]
pub struct Recipe {
    pub kind: Option<&'static str>,
    pub setup: Option<String>,
    pub smoke: Option<String>,
    pub junit: Option<&'static str>,
    pub cache: &'static [&'static str],
    pub notes: Vec<String>,
}

const REPORT: &str = "junit.xml";

pub fn recognise(here: &Surroundings) -> Recipe {
    let mut found: Vec<_> = [cargo, go, python, node].into_iter().filter_map(|kind| kind(here)).collect();
    found.sort_by_key(|recipe| recipe.smoke.is_none());
    let mut found = found.into_iter();
    let mut recipe = found.next().unwrap_or_default();
    let others = found.filter_map(|other| Some((other.kind?, other.smoke?)));
    recipe.notes.extend(
        others.map(|(kind, smoke)| format!("This is a {kind} project too. To cover that, add `{smoke}` to the smoke.")),
    );
    recipe.notes.extend(
        recipe.smoke.is_none().then(|| "No test command was recognised. Set `smoke` in espalier.yaml.".to_owned()),
    );
    recipe
}

fn without_a_report(helper: &str) -> Vec<String> {
    vec![format!("The smoke is judged by its exit status. With {helper} installed, `init` has it judged test by test.")]
}

fn cargo(here: &Surroundings) -> Option<Recipe> {
    (here.exists)("Cargo.toml").then_some(())?;
    let plain = Recipe { kind: Some("cargo"), cache: &["target"], ..Recipe::default() };
    if !(here.has_program)("cargo-nextest") {
        let smoke = Some("cargo test --workspace --no-fail-fast".to_owned());
        return Some(Recipe { smoke, notes: without_a_report("cargo-nextest"), ..plain });
    }
    // nextest runs no doc tests, and only a file can ask it for a report.
    let doc_tests = if (here.exists)("src/lib.rs") { "cargo test --workspace --doc && " } else { "" };
    let smoke = format!(
        r#"{doc_tests}echo 'profile.default.junit.path = "{REPORT}"' > "$TMPDIR/junit.toml" && cargo nextest run --workspace --no-fail-fast --no-tests=pass --tool-config-file "espalier:$TMPDIR/junit.toml""#
    );
    Some(Recipe { smoke: Some(smoke), junit: Some("target/nextest/default"), ..plain })
}

fn go(here: &Surroundings) -> Option<Recipe> {
    (here.exists)("go.mod").then_some(())?;
    let plain = Recipe { kind: Some("Go"), ..Recipe::default() };
    Some(match (here.has_program)("gotestsum") {
        true => Recipe { smoke: Some(format!("gotestsum --junitfile {REPORT} ./...")), junit: Some(REPORT), ..plain },
        false => Recipe { smoke: Some("go test ./...".to_owned()), notes: without_a_report("gotestsum"), ..plain },
    })
}

fn python(here: &Surroundings) -> Option<Recipe> {
    const REQUIREMENTS: [&str; 6] = [
        "requirements.txt",
        "requirements-dev.txt",
        "requirements-test.txt",
        "dev-requirements.txt",
        "test-requirements.txt",
        "requirements/dev.txt",
    ];
    const FOR_TESTS: [&str; 4] = ["test", "tests", "testing", "dev"];
    let text = (here.read)("pyproject.toml").unwrap_or_default();
    let manifest: Value = toml::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut wanted: Vec<_> =
        REQUIREMENTS.into_iter().filter(|name| (here.exists)(name)).map(|name| format!("-r {name}")).collect();
    if manifest["build-system"].is_object() || manifest["project"].is_object() || (here.exists)("setup.py") {
        let extra = FOR_TESTS.into_iter().find(|name| manifest["project"]["optional-dependencies"][name].is_array());
        wanted.push(extra.map_or_else(|| "-e .".to_owned(), |extra| format!("-e '.[{extra}]'")));
    }
    let group = FOR_TESTS.into_iter().find(|name| manifest["dependency-groups"][name].is_array());
    wanted.extend(group.map(|group| format!("--group {group}")));
    let signs = [
        "pyproject.toml",
        "pytest.ini",
        "tox.ini",
        "setup.cfg",
        "conftest.py",
        "tests/conftest.py",
        "tests/__init__.py",
    ];
    (!wanted.is_empty() || signs.into_iter().any(here.exists)).then_some(())?;

    let wanted = wanted.iter().map(|it| format!(" {it}")).collect::<String>();
    let setup = if (here.exists)("uv.lock") {
        "uv sync -q --frozen --inexact --all-extras && uv pip install -q pytest".to_owned()
    } else if (here.exists)("poetry.lock") {
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -q && .venv/bin/python -m pip install -q pytest".to_owned()
    } else if (here.has_program)("uv") {
        format!("uv venv -q --allow-existing && uv pip install -q pytest{wanted}")
    } else {
        // The pip that comes with Python may be too old for dependency groups.
        let upgrade = if group.is_some() { " && .venv/bin/pip install -q 'pip>=25.1'" } else { "" };
        format!("test -x .venv/bin/pip || python3 -m venv .venv{upgrade} && .venv/bin/pip install -q pytest{wanted}")
    };
    // Without this flag, one test file that cannot be imported yet hides all the others.
    let smoke = format!(".venv/bin/python -m pytest -q --continue-on-collection-errors --junitxml={REPORT}");
    Some(Recipe {
        kind: Some("Python"),
        setup: Some(setup),
        smoke: Some(smoke),
        junit: Some(REPORT),
        cache: &[".venv"],
        notes: Vec::new(),
    })
}

fn node(here: &Surroundings) -> Option<Recipe> {
    let manifest: Value =
        serde_json::from_str((here.read)("package.json")?.trim_start_matches('\u{feff}')).unwrap_or_default();
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    let uses = |name: &str, locks: &[&str]| {
        declared.starts_with(&format!("{name}@")) || locks.iter().any(|lock| (here.exists)(lock))
    };
    // `npm ci` would empty node_modules each time.
    let (manager, setup, dashes) = if uses("pnpm", &["pnpm-lock.yaml"]) {
        ("pnpm", "CI=true pnpm install --prefer-offline", "")
    } else if uses("bun", &["bun.lock", "bun.lockb"]) {
        ("bun", "bun install --frozen-lockfile", "")
    } else if uses("yarn", &["yarn.lock"]) {
        ("yarn", "yarn install --frozen-lockfile", "")
    } else {
        ("npm", "npm install --no-save --no-audit --no-fund --prefer-offline", " --")
    };
    let script = manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
    // Flags that are passed on reach the script's last command.
    let last = script.and_then(|script| script.rsplit(['&', ';', '|']).next()).unwrap_or_default();
    let runs = |program: &str| last.split_whitespace().any(|word| word == program);
    let has = |package: &str| ["dependencies", "devDependencies"].iter().any(|key| manifest[key][package].is_string());
    let test = format!("CI=true {manager} run test");
    let reporting = if runs("vitest") {
        Some(format!("{test}{dashes} --reporter=default --reporter=junit --outputFile.junit={REPORT}"))
    } else if runs("jest") && has("jest-junit") {
        Some(format!("{test}{dashes} --reporters=default --reporters=jest-junit"))
    } else if runs("--test") && !last.contains("--test-reporter") {
        let to = |reporter, place| format!("--test-reporter={reporter} --test-reporter-destination={place}");
        Some(format!("NODE_OPTIONS='{} {}' {test}", to("spec", "stdout"), to("junit", REPORT)))
    } else if manager == "bun" && script.is_none_or(|script| script.trim() == "bun test") {
        Some(format!("bun test --reporter=junit --reporter-outfile={REPORT}"))
    } else {
        None
    };
    let notes = if reporting.is_none() && runs("jest") { without_a_report("jest-junit") } else { Vec::new() };
    let junit = reporting.as_ref().map(|_| REPORT);
    let smoke = reporting.or(script.map(|_| test));
    Some(Recipe {
        kind: Some(manager),
        setup: Some(setup.to_owned()),
        smoke,
        junit,
        cache: &["'**/node_modules'"],
        notes,
    })
}
