//! Install and then uninstall restores any starting files exactly. `ESPALIER_KIT_SEEDS` raises the number of cases.

use fastrand::Rng;

use super::*;

const INSTRUCTIONS: [&str; 5] = ["AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", "AGENTS.override.md"];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// With LF, CRLF or both, and perhaps a byte order mark.
fn saved(rng: &mut Rng, text: &[u8]) -> Vec<u8> {
    let crlf_share = pick(rng, &[0.0, 0.0, 1.0, 0.5]);
    let mut bytes = pick(rng, &["", "", "\u{feff}"]).as_bytes().to_vec();
    for &byte in text {
        bytes.extend((byte == b'\n' && rng.f32() < crlf_share).then_some(b'\r'));
        bytes.push(byte);
    }
    bytes
}

fn markdown(rng: &mut Rng) -> Vec<u8> {
    let fenced = format!("```\n{BEGIN}\n```\n~~~\n{END}\n{BEGIN}\n~~~\n");
    let pieces: [&[u8]; 8] = [
        b"# Title\n",
        b"\n",
        b"- item  \n",
        b"caf\xe9\n",
        "é\t\n".as_bytes(),
        b"@AGENTS.md\n",
        b"<!-- c -->\n",
        fenced.as_bytes(),
    ];
    let mut text: Vec<u8> = (0..rng.usize(..5)).flat_map(|_| pick(rng, &pieces)).copied().collect();
    if rng.u8(..5) == 0 {
        text.extend(format!("{BEGIN}\n{}{END}\n", pick(rng, &["", "\n", "Stale.\nText.\n"])).bytes());
    }
    if rng.bool() {
        text.pop();
    } else {
        text.extend(pick(rng, &["", "", "Last", "Last\r", "\n\n", " "]).bytes());
    }
    saved(rng, &text)
}

fn space(rng: &mut Rng) -> &'static str {
    pick(rng, &["", "", "", " ", "\n", "\n  ", "\n\n\t", " /* a, } */ ", " // b ]  \n"])
}

fn container(rng: &mut Rng, brackets: [char; 2], mut members: Vec<String>) -> String {
    members.retain(|_| rng.u8(..3) > 0);
    rng.shuffle(&mut members);
    let members: Vec<_> = members.iter().map(|member| format!("{}{member}{}", space(rng), space(rng))).collect();
    let trailing = if !members.is_empty() && rng.u8(..4) == 0 { "," } else { "" };
    format!("{}{}{trailing}{}{}", brackets[0], members.join(","), space(rng), brackets[1])
}

fn settings(rng: &mut Rng, agent: Agent) -> Vec<u8> {
    let group = r#"{"hooks": [{"type": "command", "command": "say \"é\" // done"}]}"#;
    let groups = container(rng, ['[', ']'], vec![group.into(), "{}".into()]);
    let hooks = container(rng, ['{', '}'], vec![format!("\"{}\": {groups}", agent.event()), "\"Other\":[]".into()]);
    let hooks = format!("\"hooks\"{}:{}{hooks}", space(rng), space(rng));
    let root = container(
        rng,
        ['{', '}'],
        vec![hooks, r#""permissions": {"defaultMode": "plan"}"#.into(), "\"n\": 1.10".into()],
    );
    let text = [space(rng), if rng.u8(..10) == 0 { "" } else { &root }, space(rng)].concat();
    saved(rng, text.as_bytes())
}

fn starting_files(rng: &mut Rng) -> Repo {
    let repo = Repo::with(&[]);
    let links = [
        ("CLAUDE.md", "AGENTS.md"),
        ("GEMINI.md", "CLAUDE.md"),
        ("AGENTS.md", "docs/agents.md"),
        (".claude/skills", "../.agents/skills"),
        (".codex", "config/codex"),
        (".gemini/settings.json", "../gemini.json"),
    ];
    for (name, target) in links.into_iter().filter(|_| rng.u8(..5) == 0) {
        repo.link(name, target);
    }
    let mut files: Vec<(PathBuf, _)> = INSTRUCTIONS.map(|name| (name.into(), markdown(rng))).into();
    files.extend(Agent::ALL.map(|agent| (agent.settings(&repo.scope), settings(rng, agent))));
    let others = ["a.rs", "web/AGENTS.md", ".espalier/rules/tests.md", ".espalier/rules/mine.md", SKILL];
    files.extend(others.map(|name| (name.into(), saved(rng, b"---\nwhen: mine\n---\n"))));
    for (path, content) in files {
        let name = repo.scope.name(&path).unwrap().unwrap();
        let is_settings = path.extension().is_some_and(|it| it == "json");
        if rng.u8(..6) < if is_settings { 4 } else { 2 } {
            repo.write(&name, content);
            let mode = pick(rng, &[0o644, 0o600, 0o664, 0o755]);
            fs::set_permissions(repo.path(&name), fs::Permissions::from_mode(mode)).unwrap();
        }
    }
    for folder in [".claude", ".agents/skills", ".gemini", ".espalier/rules"].into_iter().filter(|_| rng.u8(..5) == 0) {
        fs::create_dir_all(repo.path(folder)).unwrap();
    }
    repo
}

/// Whether `small` is `large` with some bytes left out, space aside.
fn is_within(small: &[u8], large: &[u8]) -> bool {
    let mut rest = large.iter();
    small.iter().filter(|byte| !byte.is_ascii_whitespace()).all(|byte| rest.any(|other| other == byte))
}

#[test]
fn install_then_uninstall_restores_any_starting_files() {
    let seeds = std::env::var("ESPALIER_KIT_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let repo = starting_files(rng);
        let before = repo.snapshot();
        println!("seed {seed}");
        if rng.u8(..3) == 0 {
            repo.install_older(&[pick(rng, &Agent::ALL)]);
        }
        for _ in 0..rng.usize(1..3) {
            let agents = [pick(rng, &Agent::ALL), pick(rng, &Agent::ALL)];
            for agent in repo.install(&agents).agents {
                let settings = repo.json(agent.settings(&repo.scope).to_str().unwrap());
                let last = settings["hooks"][agent.event()].as_array().unwrap().last().unwrap();
                assert_eq!(last["hooks"][0], Contents::CURRENT.handler(agent));
            }
        }
        let installed = repo.snapshot();
        for (path, thing) in &before {
            match (thing, &installed[path]) {
                (Thing::File(old, old_mode), Thing::File(new, mode)) => {
                    assert!(old.to_string().contains("Stale.") || is_within(old, new), "{old:?} became {new:?}");
                    assert_eq!(mode, old_mode);
                }
                (old, new) => assert_eq!(old, new),
            }
        }
        assert!(repo.install(&[]).changes.is_empty());
        if rng.bool() {
            crate::uninstall(&repo.scope, &[pick(rng, &Agent::ALL)], false).unwrap();
        }
        assert_eq!(kept(&repo.uninstall()), [""; 0]);
        let mut after = repo.snapshot();
        for (path, thing) in before {
            assert_eq!(after.remove(&path), Some(thing), "{path:?}");
        }
        assert_eq!(after, BTreeMap::new());
    }
}
