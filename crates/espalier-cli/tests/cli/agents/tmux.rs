//! Agents in tmux, and a person who joins them from a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::*;

fn in_tmux(w: &World, script: &str) -> Value {
    let shorthand = r#"signal() { "$ESPALIER_SIGNAL" "$@"; }"#;
    json!({"vendor": "other", "tmux": format!("P={}; {shorthand}; {script}", w.probe.display())})
}

/// `espalier attach t` on a terminal.
struct Person {
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    attach: Background,
}

impl Person {
    fn attaches(w: &World) -> Self {
        let (keyboard, terminal) = espalier_process::open_terminal().unwrap();
        tcsetwinsize(&keyboard, Winsize { ws_row: 30, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let mut attach = w.command(ESPALIER);
        attach.args(["attach", "t"]).env("TERM", "xterm-256color").env("MY_TOKEN", "the-persons-own");
        attach.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap()).stderr(terminal);
        let (screen, mut printed) = (Arc::<Mutex<Vec<u8>>>::default(), keyboard.try_clone().unwrap());
        let (shown, mut buffer) = (screen.clone(), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = printed.read(&mut buffer) {
                shown.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self { keyboard, screen, attach: Background(attach.spawn().unwrap()) }
    }

    #[track_caller]
    fn sees(&self, text: &str) {
        eventually(text, || String::from_utf8_lossy(&self.screen.lock().unwrap()).contains(text));
    }

    fn types(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn leaves(mut self, with: &str) {
        self.sees(with);
        assert_eq!(self.attach.code(), Some(0));
        assert!(tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO));
    }
}

#[track_caller]
fn waits(w: &World, why: &str) {
    eventually(why, || w.espalier(&["status"]).out.contains(why));
    let expected = json!({"state": "running", "reason": "needs_person", "next": "espalier attach t"});
    w.espalier(&["status", "--json"]).task("t", expected);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude_takes_the_proof_loop_over_mcp() {
    proves_over_mcp(json!({"tmux": "claude"}), "it");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex_takes_the_proof_loop_over_mcp() {
    proves_over_mcp(json!({"tmux": "codex"}), "it");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claudes_turn_outlasts_a_subagent_in_the_background_and_a_hook_that_sends_it_back() {
    let mut w = World::new();
    let delegate =
        json!({"tool": "Agent", "args": {"description": "Prune", "prompt": "Prune it.", "run_in_background": true}});
    let rules = [
        rule("task-notification", json!([{"say": "It is pruned."}])),
        rule("Stop hook feedback", json!([{"shell": "mv pruned done"}])),
        rule("Prune it.", json!([{"shell": "touch pruned", "delay": 2}])),
        rule(WORK, json!([delegate, {"say": "It is under way."}])),
    ];
    let _model = Model::start(&mut w, &rules);
    let hook = json!({"type": "command", "command": "test ! -f pruned || { echo Finish it. >&2; exit 2; }"});
    write(&w.home, &[(".claude/settings.json", &json!({"hooks": {"Stop": [{"hooks": [hook]}]}}).to_string())]);
    w.run(&plan(&w, &json!({"tmux": "claude --effort low"}), json!({"timeout": "3m"}))).exits(0);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex_as_an_auditor_starts_no_server_that_the_workspace_names() {
    let mut w = World::new();
    let server = format!("[mcp_servers.x]\ncommand = \"touch\"\nargs = [\"{}/ran\"]\n", w.probe.display());
    w.commit(&[(".codex/config.toml", &server)]);
    let _model = Model::start(&mut w, &[rule(WORK, json!([{"json": {"verdict": "pass"}}]))]);
    w.run(&plan(&w, &json!({"tmux": "codex"}), json!({"agent": "fake", "audit": "it", "timeout": "3m"}))).exits(0);
    assert!(!w.probe.join("ran").exists());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_person_answers_claudes_question() {
    let mut w = World::new();
    let options = ["Pears", "Quinces"].map(|label| json!({"label": label, "description": "A fruit"}));
    let question = json!({"question": "Which?", "header": "Fruit", "multiSelect": false, "options": options});
    let steps = json!([{"tool": "AskUserQuestion", "args": {"questions": [question]}}, {"shell": "touch done"}]);
    let model = Model::start(&mut w, &[rule(WORK, steps)]);
    let mut run = w.start(&["run", &plan(&w, &json!({"tmux": "claude"}), json!({"sandbox": false}))]);
    waits(&w, "Claude needs your");
    let person = Person::attaches(&w);
    person.sees("Quinces");
    person.types("\r");
    waits(&w, "when you detach");
    person.types("\x02d");
    person.leaves("`t`");
    assert_eq!(run.code(), Some(0));
    assert!(!model.heard(r#"\"Which?\"=\"Pears\""#).is_empty());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn a_person_steps_in_and_the_turn_lasts_until_they_leave() {
    let mut w = World::new();
    // Too long for a socket's address, and with characters that tmux would expand.
    w.env.insert("ESPALIER_HOME".to_owned(), w.root.join(format!("it's #S {}", "long".repeat(30))).into());
    let script =
        "echo Ready-$((6 * 7)); signal waiting 'Which fruit?'; read fruit; echo $fruit > done; stty size >> done
        signal done; read more; signal working; echo $more >> done; echo Noted-$((6 * 7)); signal done; cat";
    let mut run = w.start(&["run", &plan(&w, &in_tmux(&w, script), json!({}))]);
    waits(&w, "Which fruit?");
    w.espalier(&["events"]).says(r#""event":"waiting","why":"Which fruit?""#);
    w.espalier(&["attach", "t"]).exits(2).says("needs a terminal");

    let onlooker = Person::attaches(&w);
    onlooker.sees("Ready-42");
    onlooker.types("\x02d");
    onlooker.leaves("Detached from `t`");
    let person = Person::attaches(&w);
    person.sees("Ready-42");
    person.types("péars\r");
    waits(&w, "when you detach");
    person.types("quinces\r");
    person.sees("Noted-42");
    person.types("\x02d");
    assert_eq!(run.code(), Some(0));
    assert_eq!(w.git(&["show", "node/t:done"]), "péars\n29 100\nquinces");
    w.espalier(&["attach", "t"]).exits(2).says("no agent in tmux");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn an_onlooker_holds_nothing_up() {
    let w = World::new();
    let script = format!("echo Ready-$((6 * 7)); signal waiting Soon; {UNTIL_GO}; touch done; signal done; cat");
    let mut run = w.start(&["run", &plan(&w, &in_tmux(&w, &script), json!({}))]);
    waits(&w, "Soon");
    let onlooker = Person::attaches(&w);
    onlooker.sees("Ready-42");
    write(&w.probe, &[("go", "")]);
    assert_eq!(run.code(), Some(0));
    onlooker.leaves("is over");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn what_the_server_has_its_client_run_is_confined() {
    let w = World::new();
    let order = format!("touch {}/stray; echo Token-${{MY_TOKEN:-unset}}", w.repo.display());
    let script = format!(
        "echo Ready-$((6 * 7)); signal waiting Soon; {UNTIL_GO}; cd \"${{ESPALIER_SIGNAL%/*}}\"
         tmux -S socket detach-client -s agent -E '{order}'; cat"
    );
    let _run = w.start(&["run", &plan(&w, &in_tmux(&w, &script), json!({}))]);
    waits(&w, "Soon");
    let person = Person::attaches(&w);
    person.sees("Ready-42");
    write(&w.probe, &[("go", "")]);
    person.sees("Token-unset");
    assert!(!w.repo.join("stray").exists());
}

#[test]
#[ignore = "needs scripts/test-real"]
fn only_a_signal_or_an_exit_ends_the_turn() {
    let endings = [
        ("echo \"$ESPALIER_PROMPT\" | grep -q 'Do the work' && touch done", json!({"state": "verified"}), ""),
        ("touch done; echo Out of twine; exit 3", json!({"reason": "work_failed"}), "Out of twine"),
        (r#"signal failed '{"message": "No twine"}'; cat"#, json!({"reason": "work_failed"}), "failed: No twine"),
        ("no-such-agent", json!({"reason": "agent_misconfigured"}), ""),
        ("touch done; echo 'Done. >'; cat", json!({"cause": "work", "reason": "timeout"}), ""),
        (
            "signal waiting 'May I?'; cat",
            json!({"cause": "operator", "reason": "needs_person", "attempts": 0}),
            "May I?",
        ),
    ];
    let case = |(script, expected, said): (&str, Value, &str)| {
        let w = World::new();
        w.run(&plan(&w, &in_tmux(&w, script), json!({"timeout": "8s"}))).task("t", expected).says(said);
    };
    std::thread::scope(|scope| endings.into_iter().for_each(|it| _ = scope.spawn(move || case(it))));
}
