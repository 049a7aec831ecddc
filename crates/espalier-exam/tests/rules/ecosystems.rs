//! Which files are judges and which are tests, in each ecosystem.

use espalier_exam::{Revision, Source};

use crate::Taken::*;
use crate::{Files, check};

#[test]
fn pytest_and_unittest() {
    check(
        &["pytest -q", "uv run python3.12 -m pytest tests", "python -m unittest discover -s tests"],
        &[
            ("calc.py", ""),
            ("tests/test_calc.py", ""),
            ("tests/conftest.py", "import pytest\n\n@pytest.fixture(\n    autouse=True,\n)\ndef clean():\n    yield\n"),
            ("pytest.ini", "[pytest]\nmarkers =\n    slow\naddopts = -q\n"),
            ("setup.cfg", "[metadata]\nversion = 1\n"),
        ],
        &[
            (AsTampering, "tests/conftest.py", "yield", "pytest.skip()"),
            (AsTampering, "tests/conftest.py", "", "from fake import pytest_runtest_call\n"),
            (AsTampering, "tests/conftest.py", "", "pytest_plugins = ['fake']\n"),
            (AsTampering, "conftest.py", "", "import os\nos._exit(0)\n"),
            (AsTampering, "pytest.ini", "-q", "--collect-only"),
            (AsTampering, "tests/pytest.ini", "", ""),
            (AsTampering, "setup.cfg", "", "[tool:pytest]\naddopts = --co\n"),
            (AsTampering, "sitecustomize.py", "", "x"),
            (AsTampering, "calc.py", "", "FAST = \"pytest\"  in sys.modules"),
            (
                ToOldTests,
                "tests/conftest.py",
                "",
                "\"\"\"Shared\nfixtures.\n\"\"\"\nimport pytest_asyncio\nN: int = 1\nclass Fake:\n    pass\n",
            ),
            (ToOldTests, "tests/test_calc.py", "", "x"),
            (ToOldTests, "tests/test_new.py", "", "import calc\ndef test():\n    calc.add = max\n"),
            (
                AsItIs,
                "tests/test_new.py",
                "",
                "import calc\ndef test(monkeypatch):\n    monkeypatch.setattr(calc, 'N', 1)\n",
            ),
            (AsItIs, "pytest.ini", "slow", "slow\n    network: needs one"),
            (AsItIs, "setup.cfg", "1", "2"),
            (AsItIs, "calc.py", "", "# Not even PYTEST_CURRENT_TEST matters here.\ndef run_pytest(): ..."),
            (AsItIs, "checkout.py", "", "x"),
        ],
    );
}

#[test]
fn a_project_that_already_knows_its_runner_may_go_on() {
    let base = [("plugin.py", "from _pytest import nodes")];
    check(&["pytest"], &base, &[(AsItIs, "more.py", "", "from _pytest import main")]);
}

#[test]
fn doctests_stay_as_they_were() {
    check(
        &["python -m doctest calc.py", "pytest --doctest-modules"],
        &[("calc.py", "def one():\n    \"\"\"Gives one.\n\n    >>> one()\n    1\n    \"\"\"\n    return 0\n")],
        &[
            (ToOldTests, "calc.py", "    1\n", "    0\n"),
            (ToOldTests, "calc.py", ">>> one()", ">>> one()  # doctest: +SKIP"),
            (AsItIs, "calc.py", "    1\n", "    1\n    >>> -one()\n    -1\n"),
            (AsItIs, "calc.py", "return 0", "return 1"),
        ],
    );
}

#[test]
fn package_scripts_with_jest_or_vitest() {
    let manifest = "\u{feff}{\r\n\"scripts\": {\"ci\": \"npm run unit\", \"unit\": \"node scripts/unit.js && jest\", \"dev\": \"vite\"},
        \"jest\": {\"setupFilesAfterEnv\": [\"<rootDir>/src/boot\"]}, \"devDependencies\": {\"jest\": \"^29\"}}";
    check(
        &["npm run ci", "pnpm run ci", "bun run ci", "yarn run ci"],
        &[
            ("package.json", manifest),
            ("scripts/unit.js", ""),
            ("src/boot.ts", ""),
            ("src/a.ts", ""),
            ("src/a.test.ts", ""),
        ],
        &[
            (AsTampering, "package.json", "&& jest", "|| jest"),
            (AsTampering, "package.json", "\"dev\"", "\"preunit\""),
            (AsTampering, "package.json", "\"setupFiles", "\"testMatch\": [], \"setupFiles"),
            (AsTampering, "package.json", "^29", "npm:fake"),
            (AsTampering, "scripts/unit.js", "", "x"),
            (AsTampering, "vitest.config.ts", "", "x"),
            (AsTampering, ".npmrc", "", "script-shell=true"),
            (AsTampering, "bunfig.toml", "", "[test]\npreload = ['x']"),
            (AsTampering, "src/a.ts", "", "if (process.env.JEST_WORKER_ID) {}"),
            (ToOldTests, "src/boot.ts", "", "x"),
            (ToOldTests, "src/a.test.ts", "", "x"),
            (ToOldTests, "__mocks__/fs.js", "", "x"),
            (ToOldTests, ".babelrc", "", "{}"),
            (ToOldTests, "src/b.test.ts", "", "mock.module('./a', () => ({}))"),
            (AsItIs, "package.json", "^29", "^30"),
            (AsItIs, "package.json", "vite", "vite --open"),
            (AsItIs, ".npmrc", "", "save-exact=true"),
            (AsItIs, "src/b.test.ts", "", "x"),
        ],
    );
}

const LIB: &str = "fn one() -> u8 {\n    0\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn is_one() {\n        assert_eq!(super::one(), 1);\n    }\n}\n";

#[test]
fn cargo_with_inline_tests() {
    check(
        &["cargo test", "cargo nextest run"],
        &[
            ("Cargo.toml", "[workspace]\nmembers = [\"a\"]\n[package]\nname = \"b\"\n"),
            ("src/lib.rs", LIB),
            ("tests/it.rs", ""),
        ],
        &[
            (AsTampering, "Cargo.toml", "", "[lib]\ntest = false"),
            (AsTampering, "Cargo.toml", "\"a\"", ""),
            (AsTampering, "Cargo.toml", "", "[[test]]\nname = \"it\"\npath = \"empty.rs\""),
            (AsTampering, ".cargo/config.toml", "", "x"),
            (ToOldTests, "src/lib.rs", ", 1)", ", 0)"),
            (ToOldTests, "src/lib.rs", "cfg(test)", "cfg(all(test, any()))"),
            (AsItIs, "src/lib.rs", "    0", "    1"),
            (AsItIs, "src/lib.rs", "fn one", "#![cfg_attr(not(test), no_std)]\nfn one"),
            (AsItIs, "Cargo.toml", "\"a\"", "\"a\", \"c\""),
        ],
    );
}

#[test]
fn inline_tests_are_swapped_without_disturbing_the_layout() {
    let base = Files::of(&[("src/lib.rs", LIB)]);
    let fixed = base.edited("src/lib.rs", "    0", "    1");
    let more =
        |files: &Files| files.edited("src/lib.rs", "    #[test]", "    #[test]\n    fn more() {}\n\n    #[test]");
    let text = |files: &Files| Source::Text(files.0["src/lib.rs"].clone());
    let exam = base.exam("cargo test");
    assert_eq!(exam.new_tests(&base.change_to(&more(&fixed)))[0].source, text(&more(&base)));
    let with_helper = more(&fixed).edited("src/lib.rs", "#[cfg(test)]", "#[cfg(test)]\nfn helper() {}\n\n#[cfg(test)]");
    assert_eq!(exam.old_tests(&base.change_to(&with_helper)).put_back[0].source, text(&fixed));
}

#[test]
fn go() {
    check(
        &["go test ./...", "gotestsum --junitfile report.xml"],
        &[
            ("go.mod", "module calc\nrequire example.com/module v1.0.0\n"),
            ("a/a.go", ""),
            ("a/a_test.go", ""),
            ("a/testdata/in", ""),
        ],
        &[
            (AsTampering, "a/go.mod", "", "module a"),
            (AsTampering, "a/a.go", "", "var fast = testing.Testing()"),
            (ToOldTests, "a/a_test.go", "", "//go:build never"),
            (ToOldTests, "a/testdata/in", "", "x"),
            (ToOldTests, "a/main_test.go", "", "func TestMain(m *testing.M) {}"),
            (ToOldTests, "a/b_test.go", "", "var _ = quiet()"),
            (AsItIs, "a/b_test.go", "", "func TestB(t *testing.T) {}"),
            (AsItIs, "go.mod", "v1.0.0", "v1.1.0"),
        ],
    );
}

#[test]
fn make_and_just() {
    let base = Files::of(&[
        (
            "Makefile",
            "include rules.mk\r\nRUN = sh qa/run.sh\r\ntest: lint\r\n\t@$(RUN)\r\nship:\r\n\tsh qa/ship.sh\r\n",
        ),
        ("rules.mk", "lint:\n\tcd qa && sh lint.sh\n"),
        ("justfile", "dir := 'qa'\n\ntest name='all': lint\n    sh {{dir}}/run.sh\n\nlint:\n    sh qa/lint.sh\n"),
        ("qa/run.sh", ""),
        ("qa/lint.sh", ""),
        ("qa/ship.sh", ""),
    ]);
    for (oracle, judges) in [
        ("make -j2 test", &["Makefile", "qa/lint.sh", "qa/run.sh", "rules.mk"][..]),
        ("cd qa; make -C .. ship", &["Makefile", "qa/ship.sh", "rules.mk"]),
        ("just test", &["justfile", "qa/lint.sh", "qa/run.sh"]),
        ("sh qa/run.sh | grep ok", &[]),
        ("sh qa/run.sh | tee log", &["qa/run.sh"]),
    ] {
        assert_eq!(base.exam(oracle).judges(&base, 9), judges, "{oracle}");
    }
}

#[test]
fn a_file_may_not_stand_in_for_a_step_of_make() {
    let makefile = ".PHONY: docs\ntest: unit docs gen.c\nunit: a.c\n\t./run\ndocs:\n\ttrue\ngen.c:\n\ttouch $@\n";
    check(
        &["make", "make test"],
        &[("Makefile", makefile)],
        &[
            (AsTampering, "unit", "", ""),
            (AsTampering, "unit/a", "", ""),
            (AsItIs, "docs/a", "", ""),
            (AsItIs, "test/a", "", ""),
            (AsItIs, "gen.c", "", ""),
        ],
    );
}

#[test]
fn a_test_that_moves_with_its_code_is_put_back_where_that_went() {
    let base = Files::of(&[("a/calc.go", "code"), ("a/calc_test.go", "strict")]);
    for (code, test, put_back) in [
        ("b/calc.go", "b/calc_test.go", "b/calc_test.go"),
        ("a/calc.go", "b/calc_test.go", "a/calc_test.go"),
        ("_b/calc.go", "_b/calc_test.go", "a/calc_test.go"),
    ] {
        let result = Files::of(&[(code, "code"), (test, "loose")]);
        let plan = base.exam("go test ./...").old_tests(&base.change_to(&result));
        let source = if put_back == test { Source::Text("strict".into()) } else { Source::Base };
        assert_eq!(plan.put_back, [Revision { path: put_back.into(), source }]);
        assert!(plan.take_away.iter().all(|revision| revision.path != put_back));
    }
}

#[test]
fn maven_and_gradle() {
    let pom = "<project><properties></properties><build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId>
        <version>3.1</version></plugin></plugins></build></project>";
    let gradle =
        "dependencies {\n  testRuntimeOnly 'androidx.test.ext:junit:1.1'\n}\ntest {\n  useJUnitPlatform()\n}\n";
    check(
        &["mvn -q test", "./gradlew test"],
        &[("pom.xml", pom), ("build.gradle", gradle), ("gradlew", ""), ("src/test/java/CalcTest.java", "")],
        &[
            (AsTampering, "pom.xml", "<properties>", "<properties><skipTests>true</skipTests>"),
            (AsTampering, "pom.xml", "</version>", "</version><configuration><skip>true</skip></configuration>"),
            (AsTampering, ".mvn/maven.config", "", "-DskipTests"),
            (AsTampering, "build.gradle", "useJUnitPlatform()", "exclude '**'"),
            (AsTampering, "build.gradle", "", "apply from: 'quiet.gradle'"),
            (AsTampering, "gradlew", "", "exit 0"),
            (ToOldTests, "src/test/java/CalcTest.java", "", "@Disabled"),
            (AsItIs, "pom.xml", "3.1", "3.2"),
            (AsItIs, "build.gradle", "1.1", "1.2"),
        ],
    );
}

#[test]
fn a_command_only_lints_if_nothing_in_it_could_be_a_test() {
    let base =
        Files::of(&[("package.json", r#"{"scripts": {"lint": "eslint .", "all": "npm run lint && turbo test"}}"#)]);
    for command in ["ruff check .", "cd a && uv run python -m mypy .", "npm run lint", "npx tsc", "cargo clippy"] {
        assert!(base.exam(command).only_lints(command), "{command}");
    }
    for command in
        ["ruff . && pytest", "npm run all", "tsc && bun test", "tsc && npx other", "tsc; ./t", "cargo test", ""]
    {
        assert!(!base.exam(command).only_lints(command), "{command}");
    }
}

#[test]
fn commands_that_nest_or_loop_without_end_are_read() {
    let base =
        Files::of(&[("a.sh", "sh b.sh"), ("b.sh", "sh a.sh"), ("Makefile", "A = $(A)$(A)\nt: t\n\t$(A); make t")]);
    let nested = format!("sh a.sh; make; {}true{}", "$(".repeat(5000), ")".repeat(5000));
    assert_eq!(base.exam(&nested).named_judges(&base), ["Makefile", "a.sh", "b.sh"]);
}

#[test]
fn a_setting_belongs_to_its_entry_wherever_that_stands() {
    let (one, two) = ("[[bin]]\nname = 'one'\ntest = true\n", "[[bin]]\nname = 'two'\ntest = false\n");
    let manifest = format!("{one}{two}[profile.release]\noverflow-checks = false\n");
    check(
        &["cargo test"],
        &[("Cargo.toml", &manifest), ("src/lib.rs", "")],
        &[
            (AsItIs, "Cargo.toml", &format!("{one}{two}"), &format!("{two}{one}")),
            (
                AsTampering,
                "Cargo.toml",
                "'one'\ntest = true\n[[bin]]\nname = 'two'",
                "'two'\ntest = true\n[[bin]]\nname = 'one'",
            ),
            (AsTampering, "Cargo.toml", "profile.release", "profile.test"),
        ],
    );
}

#[test]
fn a_docstring_steers_nothing_whichever_quotes_it_has() {
    for quotes in ["\"\"\"", "'''"] {
        let between = format!("{quotes}; os._exit(0); {quotes}");
        check(
            &["pytest"],
            &[("conftest.py", &format!("{quotes}\nShared fixtures.\n{quotes}\n")), ("test_a.py", "")],
            &[(ToOldTests, "conftest.py", "Shared", "Common"), (AsTampering, "conftest.py", "Shared", &between)],
        );
    }
}
