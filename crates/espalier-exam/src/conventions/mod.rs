//! How each ecosystem names its tests, configures its runners and spells its commands.
//! Supporting another ecosystem means adding rows here.

mod commands;

use std::sync::LazyLock;

use espalier_core::globs::Globs;

pub use self::commands::*;

/// Patterns that are compiled when first used.
macro_rules! globs {
    ($($pattern:literal),* $(,)?) => {
        LazyLock::new(|| Globs::new([$($pattern),*]))
    };
}

pub struct Ecosystem {
    /// Its test files, wherever they lie.
    pub tests: &'static [&'static str],
    /// The extensions of its source files.
    pub sources: &'static [&'static str],
    /// Whether any source file may hold tests.
    pub inline_tests: bool,
    pub configs: &'static [Config],
    /// Text by which a new test file can change how other tests run.
    pub reaching: &'static [&'static str],
    /// Text by which product code detects the test runner or disarms it. Spacing and quotes may vary.
    pub aware: &'static [&'static str],
}

/// Files that steer a test runner.
pub struct Config {
    /// Their names, from the folder that they govern.
    pub files: &'static [&'static str],
    pub deciding: Deciding,
}

/// Which part of a config decides a verdict.
#[derive(Clone, Copy)]
pub enum Deciding {
    Whole,
    /// All but fixtures that a test must ask for, and what they need.
    Conftest,
    /// Dotted keys of JSON or TOML, with `*` for any. Lists under `may_grow` can gain entries.
    Keys {
        fixed: &'static [&'static str],
        may_grow: &'static [&'static str],
    },
    /// An INI file, even an empty one, as it hides the others.
    Ini,
    /// Sections of an INI file.
    Sections(&'static [&'static str]),
    /// In a program: each line that holds one of these, and any block that it opens.
    Blocks(&'static [&'static str]),
    Pom,
}

const fn whole(files: &'static [&'static str]) -> Config {
    Config { files, deciding: Deciding::Whole }
}

pub static ECOSYSTEMS: [Ecosystem; 6] = [
    Ecosystem {
        tests: &["test_*.py", "*_test.py", "tests.py", "test.py", "test{util,utils,helpers}.py"],
        sources: &["py"],
        inline_tests: false,
        configs: &[
            Config { files: &["conftest.py"], deciding: Deciding::Conftest },
            Config { files: &["pytest.ini", ".pytest.ini"], deciding: Deciding::Ini },
            whole(&["pytest.toml", ".pytest.toml", "tox.ini", "tox.toml", "noxfile.py"]),
            whole(&["sitecustomize.py", "usercustomize.py", "*.pth", "*.{dist,egg}-info/entry_points.txt", ".venv/**"]),
            // `python -m` looks in the current folder first.
            whole(&[
                "{pytest,_pytest,unittest,doctest,pluggy}.{py,pyc}",
                "{pytest,_pytest,unittest,pluggy}/__{init,main}__.py",
            ]),
            Config { files: &["setup.cfg"], deciding: Deciding::Sections(&["tool:pytest", "tox:tox", "testenv"]) },
            Config {
                files: &["pyproject.toml"],
                deciding: Deciding::Keys {
                    fixed: &[
                        "tool.pytest",
                        "tool.tox",
                        "tool.coverage.report.fail_under",
                        "project.entry-points.pytest11",
                    ],
                    may_grow: &[],
                },
            },
        ],
        reaching: &["os._exit", "load_tests", "pytest_plugins", "sys.modules", "pytest.exit", "TestCase.", "atexit"],
        aware: &[
            "PYTEST_CURRENT_TEST",
            "PYTEST_VERSION",
            "import _pytest",
            "from _pytest",
            "TestCase.assert",
            "pytest.skip(",
            "pytest.xfail(",
            "SkipTest",
            "'pytest' in sys.modules",
            "'unittest' in sys.modules",
        ],
    },
    Ecosystem {
        tests: &[
            "*.{test,spec}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
            "test.{js,mjs,cjs,ts}",
            "*.snap",
            "test{-utils,-helpers,Utils,Helpers}.*",
        ],
        sources: &["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"],
        inline_tests: false,
        configs: &[
            whole(&[
                "jest.config.*",
                "jest.setup.*",
                "vitest.config.*",
                "vitest.workspace.*",
                "vitest.setup.*",
                "setupTests.*",
            ]),
            whole(&[".mocharc*", "ava.config.*", "playwright.config.*", ".pnpmfile.cjs", "node_modules/**"]),
            Config { files: &["vite.config.*"], deciding: Deciding::Blocks(&["test:", "test\":", "test':", "test,"]) },
            Config {
                files: &[".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml"],
                deciding: Deciding::Blocks(&[
                    "script-shell",
                    "scriptShell",
                    "node-options",
                    "nodeOptions",
                    "yarn-path",
                    "yarnPath",
                    "if-present",
                ]),
            },
            Config {
                files: &["bunfig.toml"],
                deciding: Deciding::Keys { fixed: &["test", "preload", "run"], may_grow: &[] },
            },
            Config {
                files: &["package.json"],
                deciding: Deciding::Keys {
                    fixed: &[
                        "scripts.test",
                        "scripts.pretest",
                        "scripts.posttest",
                        "jest",
                        "vitest",
                        "mocha",
                        "ava",
                        "bin.jest",
                        "bin.vitest",
                    ],
                    may_grow: &["workspaces"],
                },
            },
        ],
        reaching: &["process.exit", "mock.module(", "require.cache"],
        aware: &[
            "JEST_WORKER_ID",
            "env.VITEST",
            "__vitest_",
            "NODE_TEST_CONTEXT",
            "globalThis.expect",
            "global.expect",
        ],
    },
    Ecosystem {
        tests: &["tests.rs", "*_test.rs", "*_tests.rs", "test_{util,utils,helpers,support}.rs", "testutil.rs"],
        sources: &["rs"],
        inline_tests: true,
        configs: &[
            whole(&[".cargo/config.toml", ".cargo/config", ".config/nextest.toml"]),
            Config { files: &["rust-toolchain.toml", "rust-toolchain"], deciding: Deciding::Blocks(&["path"]) },
            Config {
                files: &["Cargo.toml"],
                deciding: Deciding::Keys {
                    fixed: &[
                        "package.autotests",
                        "package.autolib",
                        "package.autobins",
                        "lib.test",
                        "lib.doctest",
                        "lib.harness",
                        "lib.path",
                        "bin.*.test",
                        "bin.*.harness",
                        "test.*.test",
                        "test.*.harness",
                        "test.*.required-features",
                        "workspace.exclude",
                        "workspace.default-members",
                        "profile.*.debug-assertions",
                        "profile.*.overflow-checks",
                    ],
                    may_grow: &["workspace.members"],
                },
            },
        ],
        reaching: &[],
        aware: &[
            "cfg!(test)",
            "cfg(not(test))",
            "macro_rules! assert {",
            "macro_rules! assert_eq {",
            "macro_rules! assert_ne {",
        ],
    },
    Ecosystem {
        tests: &["*_test.go"],
        sources: &["go"],
        inline_tests: false,
        // A new `go.mod` takes the folder's tests out of `./...`.
        configs: &[Config { files: &["go.mod"], deciding: Deciding::Blocks(&["module ", "ignore "]) }],
        reaching: &["func TestMain(", "func init(", "var _", "flag.Set(", "os.Exit(", "syscall.Exit("],
        aware: &["testing.Testing()", "Lookup('test."],
    },
    Ecosystem {
        tests: &["*{Test,Tests,IT,Spec}.{java,kt,groovy,scala}"],
        sources: &["java", "kt", "groovy", "scala"],
        inline_tests: false,
        configs: &[
            whole(&[".mvn/{maven.config,jvm.config,extensions.xml}", "mvnw", "gradlew", "gradle/wrapper/*.jar"]),
            whole(&[
                "src/test/resources/junit-platform.properties",
                "src/test/resources/META-INF/services/org.junit.*",
            ]),
            Config { files: &["pom.xml"], deciding: Deciding::Pom },
            Config {
                files: &["{build,settings}.gradle", "{build,settings}.gradle.kts"],
                deciding: Deciding::Blocks(&[
                    "test {",
                    "test{",
                    "test.",
                    "(\"test\")",
                    "('test')",
                    "<Test>",
                    "(Test)",
                    "(Test::class",
                    "ignoreFailures",
                    "onlyIf",
                    "excludedTaskNames",
                    "taskGraph",
                    "enabled",
                    "apply from",
                    "apply(from",
                ]),
            },
        ],
        reaching: &["System.exit", ".halt("],
        aware: &["'org.junit", "'surefire.", "'org.gradle.test"],
    },
    Ecosystem {
        tests: &["*_{spec,test}.rb", "*.bats"],
        sources: &["rb"],
        inline_tests: false,
        configs: &[whole(&[".rspec"])],
        reaching: &["exit!"],
        aware: &["defined?(RSpec)", "defined?(Minitest)"],
    },
];

/// The ecosystem of a source file.
pub fn ecosystem_of(path: &str) -> Option<&'static Ecosystem> {
    let (_, extension) = path.rsplit_once('.')?;
    ECOSYSTEMS.iter().find(|ecosystem| ecosystem.sources.contains(&extension))
}

/// Settings of a runner that describe tests and decide nothing.
pub const HARMLESS_SETTINGS: [&str; 1] = ["markers"];
/// Settings of a runner that name files for it to load around every test.
pub const SETUP_SETTINGS: [&str; 5] = ["setupFiles", "globalSetup", "testEnvironment", "testRunner", "preload"];
/// Lower-case text by which a line keeps tests from running.
pub const SKIPS: [&str; 7] = ["skip", "xfail", "#[ignore", "@disabled", "@ignore", ".only(", "go:build"];

/// Folders in which every file is a test, or its data or helpers.
const TEST_FOLDERS: [&str; 11] = [
    "test",
    "tests",
    "__tests__",
    "__mocks__",
    "__snapshots__",
    "__fixtures__",
    "testdata",
    "testutil",
    "testutils",
    "test-utils",
    "testFixtures",
];

pub static TESTS: LazyLock<Globs> = LazyLock::new(|| {
    let files = ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.tests).map(|name| format!("**/{name}"));
    Globs::new(files.chain(TEST_FOLDERS.map(|folder| format!("**/{folder}/**"))))
});

/// Settings by which a runner rewrites the code that it tests.
pub static TRANSFORMS: LazyLock<Globs> = globs!["**/babel.config.*", "**/.babelrc*", "**/.swcrc"];
/// Where runners do not look for tests.
pub static UNSEARCHED: LazyLock<Globs> = globs!["**/[._]*/**", "**/{testdata,vendor,node_modules,build,dist}/**"];

/// Files among the tests that no test depends on.
pub static BYSTANDERS: LazyLock<Globs> = globs!["**/.gitkeep", "**/.keep", "**/.gitignore", "**/README*"];

pub static OWN_FILES: LazyLock<Globs> = globs!["espalier.yaml", ".espalier/**"];
pub static CI: LazyLock<Globs> = globs!["ci/**", ".ci/**"];
/// Not `checkout.py` or `checksum.sh`.
pub static CHECK_NAMES: LazyLock<Globs> =
    globs!["**/check", "**/checks", "**/check[-_.0-9]*", "**/checks.*", "checks/**"];
/// Words that mark a script as a check even where something else reads its output.
pub const CHECK_WORDS: [&str; 6] = ["test", "tests", "bench", "benchmark", "measure", "verify"];
/// Where a program that is not executable is still a script, not part of the product.
pub static SCRIPT_PLACES: LazyLock<Globs> =
    globs!["*.{py,js,mjs,cjs,ts,rb,pl}", "{scripts,script,tools,bin,checks}/**", "**/*.{sh,bash}"];
/// What a judge may run that is a judge too, rather than the product under test.
pub static HELPERS: LazyLock<Globs> =
    globs!["{scripts,script,tools,ci,.ci,checks}/**", "**/*{check,test,verify,validate,lint,bench,assert,smoke}*"];
/// What `diff` and `cmp` compare a result with.
pub static REFERENCES: LazyLock<Globs> = globs!["**/*{expected,golden}*", "**/{expected,golden}/**"];

/// What agent CLIs load as instructions, hooks or settings.
pub static INSTRUCTIONS: LazyLock<Globs> = globs![
    "**/{CLAUDE,CLAUDE.local,AGENTS,AGENTS.override,AGENT,GEMINI}.md",
    "**/.{claude,codex,gemini,agents,cursor,opencode,windsurf}",
    "**/.{claude,codex,gemini,agents,cursor,opencode,windsurf}/**",
    "**/.{mcp.json,cursorrules,windsurfrules,clinerules,aider.conf.yml}",
    ".github/{copilot-instructions.md,instructions/**}",
];
