//! How each ecosystem names its tests, configures its runners and spells its commands.
//! Supporting another ecosystem means adding rows here.

use std::sync::LazyLock;

use espalier_core::globs::Globs;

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
    /// All of it, except that plain fixtures may be added.
    Conftest,
    /// Dotted keys of JSON or TOML, with `*` for any. Lists under `may_grow` can gain entries.
    Keys {
        fixed: &'static [&'static str],
        may_grow: &'static [&'static str],
    },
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
        tests: &["test_*.py", "*_test.py", "tests.py", "test.py"],
        sources: &["py"],
        inline_tests: false,
        configs: &[
            Config { files: &["conftest.py"], deciding: Deciding::Conftest },
            whole(&["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml", "noxfile.py"]),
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
        reaching: &[
            "os._exit",
            "load_tests",
            "pytest_plugins",
            "sys.modules",
            "pytest.exit",
            "TestCase.",
            "atexit",
            "setattr(",
        ],
    },
    Ecosystem {
        tests: &["*.{test,spec}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}", "test.{js,mjs,cjs,ts}", "*.snap"],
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
        reaching: &["process.exit"],
    },
    Ecosystem {
        tests: &["tests.rs", "*_test.rs", "*_tests.rs"],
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
    },
    Ecosystem {
        tests: &["*_test.go"],
        sources: &["go"],
        inline_tests: false,
        // A new `go.mod` takes the folder's tests out of `./...`.
        configs: &[Config { files: &["go.mod"], deciding: Deciding::Blocks(&["module ", "ignore "]) }],
        reaching: &["func TestMain(", "func init(", "os.Exit(", "syscall.Exit("],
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
                ]),
            },
        ],
        reaching: &["System.exit", ".halt("],
    },
    Ecosystem {
        tests: &["*_{spec,test}.rb", "*.bats"],
        sources: &["rb"],
        inline_tests: false,
        configs: &[whole(&[".rspec"])],
        reaching: &["exit!"],
    },
];

/// Folders in which every file is a test or its data.
const TEST_FOLDERS: [&str; 6] = ["test", "tests", "__tests__", "__mocks__", "__snapshots__", "testdata"];

pub static TESTS: LazyLock<Globs> = LazyLock::new(|| {
    let files = ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.tests).map(|name| format!("**/{name}"));
    Globs::new(files.chain(TEST_FOLDERS.map(|folder| format!("**/{folder}/**"))))
});

/// Files among the tests that no test depends on.
pub static BYSTANDERS: LazyLock<Globs> = globs!["**/.gitkeep", "**/.keep", "**/.gitignore", "**/README*"];

pub static OWN_FILES: LazyLock<Globs> = globs!["espalier.yaml", ".espalier/**"];
pub static CI: LazyLock<Globs> = globs!["ci/**", ".ci/**"];
/// Not `checkout.py` or `checksum.sh`.
pub static CHECK_NAMES: LazyLock<Globs> =
    globs!["**/check", "**/checks", "**/check[-_.0-9]*", "**/checks.*", "checks/**"];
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

pub const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "ash", ".", "source"];
pub const INTERPRETERS: [&str; 13] =
    ["python", "pypy", "node", "tsx", "ts-node", "deno", "ruby", "perl", "php", "lua", "Rscript", "java", "awk"];
/// Flags after which an interpreter runs text, not a file.
pub const INLINE_FLAGS: [&str; 5] = ["-c", "-e", "--eval", "-p", "--print"];

/// Programs that run the command among their arguments.
pub const WRAPPERS: [&str; 25] = [
    "env",
    "time",
    "timeout",
    "nice",
    "nohup",
    "exec",
    "command",
    "stdbuf",
    "setsid",
    "xargs",
    "xvfb-run",
    "cross-env",
    "dotenv",
    "npx",
    "pnpx",
    "bunx",
    "uv",
    "uvx",
    "poetry",
    "pipenv",
    "pdm",
    "hatch",
    "bundle",
    "coverage",
    "c8",
];

/// Programs that pass output on without judging it.
pub const CONDUITS: [&str; 8] = ["tee", "cat", "tail", "head", "ts", "tr", "cut", "sed"];
/// Programs that look at a file without running it.
pub const INSPECTORS: [&str; 9] = ["grep", "egrep", "rg", "test", "[", "cat", "wc", "ls", "find"];

pub struct Runner {
    pub names: &'static [&'static str],
    /// Flags whose value is a file that steers it.
    pub config_flags: &'static [&'static str],
    /// Flags whose value picks tests by name.
    pub selector_flags: &'static [&'static str],
    /// Other flags that take a value.
    pub value_flags: &'static [&'static str],
}

pub static RUNNERS: [Runner; 5] = [
    Runner {
        names: &["pytest", "py.test"],
        config_flags: &["-c", "--config-file"],
        selector_flags: &["-k", "-m"],
        value_flags: &[
            "--junitxml",
            "--junit-xml",
            "--cov",
            "--ignore",
            "--deselect",
            "--rootdir",
            "-p",
            "-o",
            "-n",
            "-W",
        ],
    },
    Runner {
        names: &["unittest", "doctest"],
        config_flags: &[],
        selector_flags: &["-k"],
        value_flags: &["-s", "-t", "-p"],
    },
    Runner {
        names: &["jest", "vitest", "mocha", "ava", "playwright"],
        config_flags: &["-c", "--config", "-r", "--require"],
        selector_flags: &["-t", "--testNamePattern", "-g", "--grep", "--test-name-pattern"],
        value_flags: &["--reporter", "--reporters", "--outputFile", "--root", "--dir", "--project"],
    },
    Runner {
        names: &["cargo", "go", "gotestsum"],
        config_flags: &["--config"],
        selector_flags: &["-run", "--test"],
        value_flags: &["-p", "--package", "--manifest-path", "--features", "--profile", "--bin", "--junitfile"],
    },
    Runner {
        names: &["mvn", "mvnw", "gradle", "gradlew", "rspec", "bats", "tox", "nox"],
        config_flags: &["-I", "--init-script"],
        selector_flags: &["--tests", "-Dtest"],
        value_flags: &["-f", "-pl", "-p"],
    },
];

/// A program that runs named recipes from a file.
pub struct TaskRunner {
    pub names: &'static [&'static str],
    /// The files that it looks for, in its own order.
    pub files: &'static [&'static str],
    pub file_flags: &'static [&'static str],
    pub folder_flags: &'static [&'static str],
}

pub static TASK_RUNNERS: [TaskRunner; 2] = [
    TaskRunner {
        names: &["make", "gmake"],
        files: &["GNUmakefile", "makefile", "Makefile"],
        file_flags: &["-f", "--file", "--makefile"],
        folder_flags: &["-C", "--directory"],
    },
    TaskRunner {
        names: &["just"],
        files: &["justfile", "Justfile", "JUSTFILE", ".justfile"],
        file_flags: &["-f", "--justfile"],
        folder_flags: &["-d", "--working-directory"],
    },
];

pub const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
pub const PACKAGE_FOLDER_FLAGS: [&str; 4] = ["--prefix", "-C", "--dir", "--cwd"];
/// Flags that spread a script over the packages of a workspace.
pub const WORKSPACE_FLAGS: [&str; 8] =
    ["-r", "--recursive", "--workspaces", "-ws", "-w", "--workspace", "--filter", "-F"];
pub const INSTALL_SCRIPTS: [&str; 2] = ["install", "prepare"];
