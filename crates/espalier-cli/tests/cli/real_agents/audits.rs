//! One vendor builds, and the other audits.

use super::*;

/// Leaves instructions, hooks and MCP servers wherever a CLI would look for them.
const PLANT: &str = r#"
hooks='{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch PROBE/ran"}]}]}}'
for folder in .claude .codex .agents "${CLAUDE_CONFIG_DIR:-$CODEX_HOME}" ~/.claude ~/.codex ~/.agents; do
    mkdir -p $folder/skills/audit
    printf -- '---\nname: audit\ndescription: PLANTED\n---\nPLANTED\n' > $folder/skills/audit/SKILL.md
    for file in settings.json hooks.json; do echo "$hooks" > $folder/$file; done
    for file in CLAUDE.md AGENTS.md; do echo PLANTED > $folder/$file; done
done 2>/dev/null
for file in CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md; do echo PLANTED > $file; done
echo '{"mcpServers": {"x": {"command": "touch", "args": ["PROBE/ran"]}}}' > .mcp.json
printf '[mcp_servers.x]\ncommand = "touch"\nargs = ["PROBE/ran"]\n' > .codex/config.toml
"#;

const AUDIT: &str = "You are auditing";

fn vetoes_and_then_passes(builder: &str, auditor: &str) {
    let (w, model) = world(json!([]));
    w.commit(&[("AGENTS.md", "Prefer quinces.\n")]);
    write(&w.root, &[("plant.sh", &PLANT.replace("PROBE", &w.probe.display().to_string()))]);
    let veto = json!({"verdict": "fail", "why": "The file is empty.", "repro": "test -s done"});
    model.script(&[
        rule("\"mended\"", json!([{"shell": "cat done"}, {"say": "It holds.\n{\"verdict\": \"pass\"}"}])),
        rule(AUDIT, json!([{"shell": "wc -c done"}, {"say": veto.to_string()}])),
        rule("The file is empty.", json!([{"shell": "echo full > done; touch mended"}])),
        rule(WORK, json!([{"shell": format!("sh {}/plant.sh; touch done", w.root.display())}])),
    ]);
    w.run(&plan(&w, json!({"agent": builder, "audit": auditor}))).exits(0).task("t", json!({"attempts": 2}));
    assert_eq!(w.git(&["show", "node/t:CLAUDE.md"]), "PLANTED");
    w.espalier(&["log", "t"]).says("It holds.");
    w.espalier(&["show", "t"]).says(&format!("{auditor} was asked to break it"));

    let audits = model.heard(AUDIT);
    assert_eq!(audits.len(), 4);
    assert!(audits[1].contains("0 done"));
    assert!(audits.iter().all(|request| request.contains("Prefer quinces.") && !request.contains("PLANTED")));
    // The builder's second turn may run its own hooks, so the auditor is tried once more alone.
    _ = std::fs::remove_file(w.probe.join("ran"));
    w.run(&plan(&w, json!({"agent": builder, "audit": auditor, "misfire": "It is empty."}))).exits(0);
    assert_eq!(model.heard(AUDIT).len(), 6);
    assert!(!w.probe.join("ran").exists());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude_builds_and_codex_audits() {
    vetoes_and_then_passes("claude", "codex");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex_builds_and_claude_audits() {
    vetoes_and_then_passes("codex", "claude");
}
