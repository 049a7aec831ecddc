//! The hook among the user's settings.

use serde_json::json;

use super::*;

fn handler() -> Value {
    Contents::CURRENT.handler(Claude)
}

#[test]
fn the_hook_is_laid_out_like_its_neighbours() {
    let repo = Repo::with(&[(SETTINGS, "{\r\n\t\"model\": \"opus\" // why\r\n}")]);
    repo.install(&[Claude]);
    let text = repo.read(SETTINGS);
    assert!(text.starts_with("{\r\n\t\"model\": \"opus\", // why\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n"), "{text}");
    assert!(text.ends_with("\r\n\t\t]\r\n\t}\r\n}"), "{text}");
}

#[test]
fn only_a_hook_is_added_and_never_a_permission() {
    let repo = Repo::with(&[]);
    repo.install(&Agent::ALL);
    for (file, event, timeout) in
        [(SETTINGS, "Stop", 60), (".codex/hooks.json", "Stop", 60), (".gemini/settings.json", "AfterAgent", 60_000)]
    {
        let handler = json!({"type": "command", "command": Contents::CURRENT.hook_command, "timeout": timeout});
        assert_eq!(repo.json(file), json!({"hooks": {event: [{"hooks": [handler]}]}}));
    }
}

#[test]
fn a_key_that_the_user_set_is_reported() {
    let own_hook = r#"{"hooks": {"Stop": [{"hooks": [{"command": "/opt/espalier proof hook"}]}]}}"#;
    let repo = Repo::with(&[
        (SETTINGS, r#"{"disableAllHooks": true}"#),
        (".codex/hooks.json", own_hook),
        (".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#),
    ]);
    let whys: Vec<_> = repo.install(&Agent::ALL).kept.into_iter().map(|kept| kept.why).collect();
    assert!(whys[0].contains("`disableAllHooks` to true") && whys[2].contains("`hooksConfig.enabled` to false"));
    assert!(whys[1].contains("hook of yours"));
    assert_eq!(repo.json(SETTINGS)["disableAllHooks"], true);
    repo.uninstall();
    assert_eq!(repo.read(".codex/hooks.json"), own_hook);
}

#[test]
fn what_the_user_adds_beside_the_hook_stays() {
    let (ours, mine) = (handler(), json!({"type": "command", "command": "say done"}));
    let cases = [
        (json!({"hooks": {"Stop": [{"hooks": [ours]}]}, "model": "opus"}), json!({"model": "opus"})),
        (json!({"hooks": {"Start": [], "Stop": [{"hooks": [ours]}]}}), json!({"hooks": {"Start": []}})),
        (
            json!({"hooks": {"Stop": [{"hooks": [ours]}, {"hooks": [mine]}]}}),
            json!({"hooks": {"Stop": [{"hooks": [mine]}]}}),
        ),
        (json!({"hooks": {"Stop": [{"hooks": [mine, ours]}]}}), json!({"hooks": {"Stop": [{"hooks": [mine]}]}})),
        (
            json!({"hooks": {"Stop": [{"hooks": [ours], "matcher": ""}]}}),
            json!({"hooks": {"Stop": [{"hooks": [], "matcher": ""}]}}),
        ),
    ];
    for (edited, left) in cases {
        // A CLI writes the whole file anew when it changes one setting.
        for edited in [format!("{edited}"), format!("{edited:#}")] {
            let repo = Repo::with(&[]);
            repo.install(&[Claude]);
            repo.write(SETTINGS, &edited);
            assert!(repo.install(&[]).changes.is_empty());
            repo.uninstall();
            assert_eq!(serde_json::from_str::<Value>(&repo.read(SETTINGS)).unwrap(), left);
        }
    }
}

#[test]
fn a_comment_survives_wherever_the_user_puts_it() {
    let compact = json!({"a": 1, "hooks": {"Stop": [{"hooks": [handler()]}]}, "z": 2}).to_string();
    let command = compact.find("sh -c").unwrap()..compact.find("\"timeout").unwrap() - 1;
    let places =
        compact.match_indices(['{', '}', '[', ']', ',', ':']).map(|(at, _)| at).filter(|at| !command.contains(at));
    for at in places.flat_map(|at| [at, at + 1]) {
        let repo = Repo::with(&[(SETTINGS, r#"{"a":1}"#)]);
        repo.install(&[Claude]);
        repo.write(SETTINGS, format!("{}// note\n{}", &compact[..at], &compact[at..]));
        let is_kept = !repo.uninstall().kept.is_empty();
        let (text, value) = (repo.read(SETTINGS), repo.json(SETTINGS));
        assert!(text.contains("// note\n") && value["a"] == 1 && value["z"] == 2, "{text}");
        assert_eq!(text.contains("espalier"), is_kept, "{text}");
    }
}
