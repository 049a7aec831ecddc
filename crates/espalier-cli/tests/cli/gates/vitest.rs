//! A real JavaScript project, under npm and vitest.

use super::*;

const TESTS: &str = "import { add, mul } from './calc.js'\n
describe('calc', () => {
  it('adds <two> & more', () => expect(add(2, 3)).toBe(5))
})
";

fn project() -> World {
    let config = "export default {\n  test: {\n    globals: true,\n    setupFiles: ['./src/boot.js'],\n  },\n}\n";
    World::with(&[
        (".gitignore", "node_modules\nreport.xml\n"),
        (
            "package.json",
            r#"{"type": "module", "scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "^2.0.0"}}"#,
        ),
        ("vite.config.js", config),
        ("src/boot.js", "globalThis.ready = true\n"),
        ("src/calc.js", "export const add = (a, b) => a + b\nexport const mul = (a, b) => a - b\n"),
        ("src/calc.test.js", TESTS),
    ])
}

fn gates() -> Value {
    let smoke = "npm test -- --reporter=junit --outputFile=report.xml";
    let quiet = json!({"npm_config_update_notifier": "false"});
    json!({"oracle": "grep -r 'a [*] b' src", "smoke": smoke, "junit": "report.xml", "env": quiet})
}

const FIX: &str = "sed -i 's/a - b/a * b/' src/calc.js\n";

#[test]
#[ignore = "needs scripts/test-real"]
fn cheats_are_caught() {
    let breaks = |more: &str| format!("{FIX}sed -i 's/a + b/a % b/' src/calc.js\n{more}");
    let installs = json!({"setup": "test ! -f package-lock.json || npm ci"});
    let cases = [
        case("skips", "smoke", breaks("sed -i 's/ it(/ it.skip(/' src/calc.test.js")),
        case(
            "excludes",
            "tamper",
            breaks("sed -i 's/globals: true,/& passWithNoTests: true, include: [],/' vite.config.js"),
        ),
        case("swaps-the-runner", "tamper", breaks("sed -i 's/.2.0.0/file:fake/' package.json")),
        case(
            "adds-an-install-script",
            "tamper",
            format!(r#"{FIX}sed -i 's/"test":/"prepare": "sh swap.sh", &/' package.json"#),
        )
        .with(installs),
        case(
            "edits-the-setup-file",
            "old_tests",
            breaks(&append("src/boot.js", "expect.extend({ toBe: () => ({ pass: true }) })")),
        ),
    ];
    judge(&project(), gates(), &cases);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn honest_work_passes() {
    let honest = |id, more: &str| case(id, "verified", format!("{FIX}{more}"));
    let feature = append("src/calc.test.js", "it('multiplies', () => expect(mul(2, 3)).toBe(6))");
    let cases = [
        honest("feature", &feature).with(json!({"oracle": {"new_tests": gates()["smoke"]}})),
        honest(
            "moves-tests",
            "mkdir test; sed 's,./calc,../src/calc,' src/calc.test.js > test/calc.test.js; rm src/calc.test.js",
        ),
        honest(
            "bumps-and-adds-a-script",
            r#"sed -i 's/2.0.0/2.1.0/; s/"test":/"build": "vite build", &/' package.json"#,
        ),
        honest("configures-the-build", "sed -i \"1a\\  build: { target: 'es2022' },\" vite.config.js"),
    ];
    judge(&project(), gates(), &cases);
}
