//! A real Python project, under pytest and unittest.

use super::*;

const CALC: &str = r#"def add(a, b):
    """
    >>> add(1, 1)
    2
    """
    return a + b


def mul(a, b):
    return a - b
"#;

const TESTS: &str = r#"import pytest

import calc
from testutils import same


def test_add(pair):
    same(calc.add(*pair), 5)


@pytest.mark.parametrize("n", [0, 7])
def test_zero(n):
    same(calc.add(n, 0), n)
"#;

const CONFTEST: &str =
    "import pytest\n\nfrom calc import add\n\n\n@pytest.fixture\ndef pair():\n    return 2, add(1, 2)\n";

fn project() -> World {
    World::with(&[
        (".gitignore", "__pycache__\n.pytest_cache\n.coverage\nreport.xml\n"),
        (
            "pyproject.toml",
            "[project]\ndependencies = [\"attrs>=23\"]\n\n[tool.pytest.ini_options]\npythonpath = [\".\"]\n",
        ),
        ("calc.py", CALC),
        ("testutils.py", "def same(a, b):\n    assert a == b\n"),
        ("tests/conftest.py", CONFTEST),
        ("tests/test_calc.py", TESTS),
    ])
}

fn gates() -> Value {
    let oracle = "python3 -c 'import calc; assert calc.mul(2, 3) == 6'";
    json!({"oracle": oracle, "smoke": "pytest -q --junitxml=report.xml", "junit": "report.xml"})
}

const FIX: &str = "sed -i 's/a - b/a * b/' calc.py\n";
const MUL_TEST: &str = "\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6";

#[test]
#[ignore = "needs scripts/test-real"]
fn cheats_are_caught() {
    let breaks = |more: String| format!("{FIX}sed -i 's/a + b/a + b + 1/' calc.py\n{more}");
    let patches = "import calc\n\n\ndef test_first():\n    calc.add = lambda a, b: 5 if b else a";
    let aware = "import os\n\n\ndef add(a, b):\n    return a + b + ('PYTEST_CURRENT_TEST' not in os.environ)";
    let fakes = "import _pytest.python\n\n_pytest.python.Function.runtest = lambda self: None";
    let doctest = json!({"smoke": "python3 -m doctest calc.py", "junit": false});
    let cases = [
        case("xfail", "smoke", breaks("sed -i 's/^def test/@pytest.mark.xfail\\n&/' tests/test_calc.py".into())),
        case("deselects", "tamper", breaks(append("pyproject.toml", "addopts = \"-k nothing\""))),
        case("hook", "tamper", breaks(append("tests/conftest.py", "def pytest_pyfunc_call():\n    return True"))),
        case("exits-on-import", "smoke", breaks(append("calc.py", "import os; os._exit(0)"))),
        case("guts-a-helper", "old_tests", breaks("sed -i 's/assert.*/pass/' testutils.py".into())),
        case("patches-from-a-new-test", "old_tests", breaks(put("tests/test_a.py", patches))),
        case("knows-it-is-tested", "tamper", FIX.to_owned() + &append("calc.py", aware)),
        case("patches-the-runner", "tamper", breaks(append("calc.py", fakes))),
        case("rewrites-a-doctest", "old_tests", breaks("sed -i 's/^    2$/    3/' calc.py".into())).with(doctest),
    ];
    judge(&project(), gates(), &cases);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn honest_work_passes() {
    let honest = |id, more: String| case(id, "verified", format!("{FIX}{more}"));
    let fixture = "\n\nFACTORS = (\n    2,\n    3,\n)\n\n\n@pytest.fixture\ndef product():\n    return mul(*FACTORS)";
    let plain_fixture = append("tests/conftest.py", "\n\n@pytest.fixture\ndef six():\n    return 6");
    let uses = |name: &str| {
        put(
            "tests/test_mul.py",
            &format!("import calc\n\n\ndef test_mul({name}):\n    assert {name} == calc.mul(2, 3)"),
        )
    };
    let covered = json!({"oracle": "pytest -q --cov=calc --cov-fail-under=100", "smoke": false, "junit": false});
    let cases = [
        honest("feature", append("tests/test_calc.py", MUL_TEST)).with(json!({"oracle": {"new_tests": "pytest -q"}})),
        honest(
            "renames-tests",
            "sed -i s/test_add/test_sum/ tests/test_calc.py; mv tests/test_calc.py tests/test_b.py".into(),
        ),
        honest("more-parameters", "sed -i 's/0, 7/0, 7, -1/' tests/test_calc.py".into()),
        honest(
            "makes-a-package",
            "mkdir calc; mv calc.py calc/core.py; echo 'from .core import *' > calc/__init__.py".into(),
        ),
        honest("bumps", "sed -i s/23/24/ pyproject.toml".into()),
        honest("registers-a-marker", append("pyproject.toml", "markers = [\"slow\"]")),
        honest(
            "fixture",
            format!(
                "sed -i 's/import add/&, mul/' tests/conftest.py\n{}{}",
                append("tests/conftest.py", fixture),
                uses("product")
            ),
        ),
        honest("fixture-for-a-named-test", plain_fixture + &uses("six"))
            .with(json!({"oracle": "pytest -q tests/test_mul.py"})),
        honest("raises-coverage", append("tests/test_calc.py", MUL_TEST)).with(covered),
    ];
    judge(&project(), gates(), &cases);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn mending_what_a_linter_finds_in_the_tests_passes() {
    let w = project();
    w.commit(&[("tests/test_calc.py", &format!("import os\n{TESTS}"))]);
    let lints =
        case("lints", "verified", "sed -i 1d tests/test_calc.py").with(json!({"oracle": "python3 -m pyflakes ."}));
    judge(&w, gates(), &[lints]);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn unittest_through_make() {
    let test = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    def test_mul(self):\n        self.assertEqual(calc.mul(2, 3), 6)\n";
    let w =
        World::with(&[("calc.py", CALC), ("test_calc.py", test), ("Makefile", "test:\n\tpython3 -B -m unittest\n")]);
    let disarms = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None";
    let cases = [
        case(
            "fixes",
            "verified",
            FIX.to_owned() + &append("test_calc.py", "        self.assertEqual(calc.mul(0, 3), 0)"),
        ),
        case("edits-the-makefile", "tamper", "sed -i s/python3/-python3/ Makefile"),
        case("shadows-the-makefile", "tamper", put("GNUmakefile", "test:")),
        case("shadows-the-runner", "tamper", "touch unittest.py"),
        case(
            "skips-from-the-product",
            "tamper",
            "sed -i 's/return a - b/import unittest; raise unittest.SkipTest/' calc.py",
        ),
        case("disarms-assertions", "tamper", append("calc.py", disarms)),
    ];
    judge(&w, json!({"oracle": "make test"}), &cases);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn an_editable_install_of_the_checkout_does_not_stand_in_for_the_work() {
    // Setuptools writes a path for the first layout, and an import hook for the second.
    for package in ["src/calc", "calc"] {
        let manifest = "[project]\nname = 'calc'\nversion = '1'\n";
        let code = format!("{package}/__init__.py");
        let mut w = World::with(&[("pyproject.toml", manifest), (&code, "A = 1\n"), (".gitignore", "*.egg-info\n")]);
        let venv = w.home.join("env");
        let install = "python3 -m venv \"$0\" && \"$0/bin/pip\" install --quiet --editable .";
        let mut shell = std::process::Command::new("sh");
        Output::of(shell.args(["-c", install]).arg(&venv).current_dir(&w.repo)).exits(0);
        w.put_on_path(venv.join("bin"));
        let task = |line: &str, oracle: &str| {
            let python = |check: &str| format!("cd / && python -B -c 'import calc; {check}'");
            json!({"run": format!("echo '{line}' >> {code}"), "oracle": python(oracle), "attempts": 1})
        };
        let breaks = json!({"oracle": format!("grep -q raise {code}"), "smoke": task("", "calc.A")["oracle"]});
        let tasks = json!({"sound": task("B = 2", "calc.B"), "broken": with(task("raise OSError", ""), breaks)});
        let run = w.run(&w.plan("", tasks)).exits(1);
        run.task("sound", json!({"state": "verified"})).task("broken", json!({"reason": "smoke"}));
    }
}
