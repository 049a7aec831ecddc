//! How commands are spelt: which programs run others, and which run tests.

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

/// Commands that judge the text of source files, tests among them, and run none.
pub const LINTERS: [&str; 19] = [
    "ruff",
    "flake8",
    "pyflakes",
    "pylint",
    "black",
    "isort",
    "mypy",
    "pyright",
    "eslint",
    "prettier",
    "biome",
    "tsc",
    "gofmt",
    "golangci-lint",
    "go vet",
    "rustfmt",
    "cargo fmt",
    "cargo clippy",
    "shellcheck",
];

pub struct Runner {
    pub names: &'static [&'static str],
    /// Flags whose value is a file that steers it.
    pub config_flags: &'static [&'static str],
    /// Flags whose value picks tests by name.
    pub selector_flags: &'static [&'static str],
    /// Other flags that take a value.
    pub value_flags: &'static [&'static str],
}

/// Its flags serve for `node --test` and `bun test` too.
pub const JAVASCRIPT_RUNNER: Runner = Runner {
    names: &["jest", "vitest", "mocha", "ava", "playwright"],
    config_flags: &["-c", "--config", "-r", "--require"],
    selector_flags: &["-t", "--testNamePattern", "-g", "--grep", "--test-name-pattern"],
    value_flags: &["--reporter", "--reporters", "--outputFile", "--root", "--dir", "--project"],
};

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
    JAVASCRIPT_RUNNER,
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
