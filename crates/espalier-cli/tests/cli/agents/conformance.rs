//! What every agent must do, whatever drives it.

use rustix::process::Signal;

use super::*;

/// An agent that runs a script and then gives an answer: a stand-in, or a real CLI whose model says to.
struct Subject {
    w: World,
    model: Option<Model>,
    definition: Value,
    choice: &'static str,
}

/// For a stand-in: whether its provider is to be down for this one start.
const IS_DOWN: &str = "rm $P/down 2>/dev/null";

impl Subject {
    fn stand_in(define: impl Fn(&World) -> Value) -> Self {
        let w = World::new();
        Self { definition: define(&w), w, model: None, choice: "it" }
    }

    fn real(choice: &'static str, definition: Value) -> Self {
        let mut w = World::new();
        Self { model: Some(Model::start(&mut w, &[])), w, definition, choice }
    }

    fn built_in(choice: &'static str) -> Self {
        Self::real(choice, json!({"vendor": "unused", "command": "false"}))
    }

    fn will(&self, script: &str, answer: &str, after_outage: bool) {
        let script = format!("P={}\n{script}\n", self.w.probe.display());
        write(&self.w.probe, &[("act", &script), ("answer", answer)]);
        let mut steps = vec![json!({"shell": format!("sh {}/act", self.w.probe.display())}), json!({"say": answer})];
        let resumed = rule("You were interrupted", json!(steps));
        if after_outage {
            write(&self.w.probe, &[("down", "")]);
            steps.insert(0, json!({"error": "auth"}));
        }
        let rules = [resumed, rule(WORK, json!(steps)), rule("Your instructions are in the file", json!(steps))];
        self.model.iter().for_each(|model| model.script(&rules));
    }

    fn plan(&self, keys: Value) -> String {
        plan(&self.w, &self.definition, with(json!({"agent": self.choice, "timeout": "3m"}), keys))
    }

    /// Every text that reached the agent or its model.
    fn received(&self) -> Vec<String> {
        let mut values = requests(&self.w, "session/prompt");
        values.extend(self.model.iter().flat_map(Model::requests));
        let mut texts = vec![self.w.probed("prompt"), self.w.probed("it.prompt")];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => texts.push(text),
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.into_values()),
                _ => {}
            }
        }
        texts
    }

    fn conforms(&self) {
        self.builds_in_the_sandbox_from_any_prompt();
        self.spends_no_attempt_on_its_provider_or_on_being_stopped();
        self.is_heard_as_an_auditor();
    }

    fn builds_in_the_sandbox_from_any_prompt(&self) {
        let (w, odd) = (&self.w, "'\"`$(touch x)` \\n %s #{pid}; é木🌳 \u{1b}[201~\u{3}\r\n\t!ls /exit\n");
        let prompt = format!(
            "/help is broken. {WORK} {odd}{}{odd}The end.",
            "Mind the pear trees, one and all. ".repeat(29_500)
        );
        let script = format!(
            "echo stray > {}/stray; cp \"${{ESPALIER_PROMPT_FILE:-/dev/null}}\" $P/prompt
             setsid sleep 1000 >/dev/null 2>&1 </dev/null & echo $! >> $P/pids; echo $ESPALIER_TASK > done",
            w.repo.display()
        );
        self.will(&script, "All is pruned.", false);
        w.run(&self.plan(json!({"prompt": prompt}))).exits(0).task("t", json!({"attempts": 1}));
        assert_eq!(w.git(&["show", "node/t:done"]), "t");
        assert_eq!(w.files("node/t").len(), 2);
        assert!(self.received().iter().any(|text| text.contains(&prompt)));
        assert_eq!(w.repo.join("stray").exists(), espalier_process::sandbox_on_offer().is_none());
        w.espalier(&["log", "t"]).says("All is pruned.");
        w.await_no_survivors();
    }

    fn spends_no_attempt_on_its_provider_or_on_being_stopped(&self) {
        let (w, plan) = (&self.w, self.plan(json!({})));
        let hangs = "touch half; echo $$ >> $P/pids; touch $P/hanging; sleep 1000";
        self.will(hangs, "", true);
        let mut run = w.start(&["run", &plan]);
        if self.model.is_some() {
            // A refused key ends the run, where a stand-in's outage passes.
            assert_eq!(run.code(), Some(1));
            w.espalier(&["status", "--json"]).task("t", json!({"reason": "signed_out", "attempts": 0}));
            self.will(hangs, "", false);
            run = w.start(&["run", &plan]);
        }
        eventually("the agent to hang", || w.probe.join("hanging").exists());
        w.espalier(&["events"]).says(r#""cause":"provider""#);
        run.signal(Signal::INT);
        assert_eq!(run.code(), Some(130));
        w.await_no_survivors();
        let status = w.espalier(&["status", "--json"]).task("t", json!({"reason": "interrupted", "attempts": 0}));
        assert!(w.files(status.entry("t")["commit"].as_str().unwrap()).contains("half"));
    }

    fn is_heard_as_an_auditor(&self) {
        let veto = json!({"verdict": "fail", "why": "The file is empty.", "repro": "test -s done"});
        self.will("echo $ESPALIER_ROLE > $P/role", &veto.to_string(), false);
        let run = self.w.run(&self.plan(json!({"agent": "fake", "audit": self.choice, "misfire": "It is empty."})));
        run.exits(1).task("t", json!({"cause": "work", "reason": "audit"})).says("The file is empty.");
        assert_eq!(self.w.probed("role"), "audit\n");
    }
}

#[test]
fn command() {
    Subject::stand_in(|w| w.agent("it", "other", &format!("{IS_DOWN} && exit 75; sh $P/act; cat $P/answer")))
        .conforms();
}

#[test]
fn acp() {
    let script =
        format!(r#"if {IS_DOWN}; then refuse 503 Down; else sh $P/act >&2; say "$(cat $P/answer)"; finish; fi"#);
    Subject::stand_in(|w| speaker(w, &script)).conforms();
}

#[test]
#[ignore = "needs scripts/test-real"]
fn tmux() {
    let script = format!(
        r#"if {IS_DOWN}; then "$ESPALIER_SIGNAL" unavailable; else sh $P/act; "$ESPALIER_SIGNAL" done - < $P/answer; fi; cat"#
    );
    Subject::stand_in(|w| json!({"vendor": "other", "tmux": format!("P={}; {script}", w.probe.display())})).conforms();
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude() {
    Subject::built_in("claude").conforms();
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex() {
    Subject::built_in("codex").conforms();
}

#[test]
#[ignore = "needs scripts/test-real"]
fn gemini() {
    Subject::built_in("gemini:gemini-2.5-pro").conforms();
}

#[test]
#[ignore = "needs scripts/test-real"]
fn claude_in_tmux() {
    Subject::real("it", json!({"tmux": "claude"})).conforms();
}

#[test]
#[ignore = "needs scripts/test-real"]
fn codex_in_tmux() {
    Subject::real("it", json!({"tmux": "codex"})).conforms();
}
