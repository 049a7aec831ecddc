//! Reads a plan that was written for pleach, as ordinary tasks.

use std::collections::HashSet;
use std::time::Duration;

use super::draft::{Draft, choice};
use super::fault::Place;
use super::values::{Keys, Placed, Reader};
use super::yaml::{Node, Pair, Value};
use super::{MOST_TASKS, Plan, schema};
use crate::globs::Globs;
use crate::task::{AgentChoice, Audit, Oracle, Work};
use crate::text::{did_you_mean, shell_word};

const OPERATORS: [&str; 10] = ["&&", "||", "|", ";", ">", ">>", "<", "&", "2>", "2>&1"];
const MOST_WARNINGS: usize = 100;
const SCRATCH: [&str; 2] = [".loop-scratch/", ".plotplot/friction/"];

pub fn is_pleach(root: &Node) -> bool {
    root.get("nodes").is_some() && root.get("tasks").is_none()
}

pub fn read(reader: &mut Reader, root: &Node, defaults: &Draft, plan: &mut Plan) -> Option<Vec<Draft>> {
    let mut adapter = Adapter { reader, plan };
    let top = adapter.keys(root, "the plan", &["goal", "source", "maxConcurrency", "nodes", "$schema"])?;
    adapter.plan.goal = top.get("goal").and_then(|goal| adapter.reader.scalar(goal, "goal"));
    let jobs = top
        .get("maxConcurrency")
        .and_then(|jobs| adapter.reader.whole(jobs, "maxConcurrency", schema::MOST_JOBS.into()));
    let usual = adapter.reader.host.cores.saturating_sub(2).max(1);
    adapter.plan.jobs = Some(jobs.map(|jobs| jobs as usize).or(adapter.plan.jobs).unwrap_or(usual));
    let list = top.get("nodes")?;
    let nodes = match &*list.value {
        Value::List(nodes) if (1..=MOST_TASKS).contains(&nodes.len()) => nodes,
        _ => {
            return adapter.reader.fault(
                list.place,
                format!("`nodes` must list from 1 to {MOST_TASKS} nodes"),
                "correct it",
            );
        }
    };
    defaults.fits(adapter.reader, nodes.len(), list.place)?;
    let mut drafts: Vec<_> = nodes.iter().filter_map(|node| adapter.node(node, defaults)).collect();
    let mut ids = HashSet::new();
    for twin in drafts.extract_if(.., |draft| !ids.insert(draft.task.id.clone())) {
        adapter.reader.report(twin.place, format!("two nodes are called `{}`", twin.task.id), "rename one of them");
    }
    Some(drafts)
}

struct Adapter<'r, 'a> {
    reader: &'r mut Reader<'a>,
    plan: &'r mut Plan,
}

impl Adapter<'_, '_> {
    /// pleach drops a key that it does not know, so here that is only a warning.
    fn keys<'n>(&mut self, node: &'n Node, what: &str, known: &[&str]) -> Option<Keys<'n>> {
        let pairs = self.reader.map(node, what)?;
        let room = MOST_WARNINGS.saturating_sub(self.plan.warnings.len());
        for Pair { key, place, .. } in pairs.iter().filter(|pair| !known.contains(&&*pair.key)).take(room) {
            let (file, line) = (&self.reader.files[place.file].name, place.line);
            let fix = did_you_mean(key, known.iter().copied()).map(|fix| format!("; {fix}")).unwrap_or_default();
            self.plan.warnings.push(format!("{file}:{line}: the key `{key}` in {what} is ignored{fix}"));
        }
        Some(Keys::of(pairs))
    }

    fn inner<'n>(&mut self, keys: &Keys<'n>, key: &str, known: &[&str]) -> Keys<'n> {
        keys.get(key).and_then(|node| self.keys(node, &format!("`{key}`"), known)).unwrap_or(Keys::of(&[]))
    }

    fn node(&mut self, node: &Node, defaults: &Draft) -> Option<Draft> {
        let keys =
            self.keys(node, "a node", &["id", "work", "worker", "setup", "needs", "closes", "accept", "policy"])?;
        let id = self.reader.required(&keys, "id", node, r#"`"id": "export"`"#)?;
        let mut draft = Draft { place: id.place, ..defaults.clone() };
        draft.task.id = self.reader.text(id, "id")?;
        if !is_pleach_id(&draft.task.id) {
            self.reader.report(
                id.place,
                "this cannot be a node's id",
                "use up to 200 ASCII letters, digits, `_`, `-` and single dots",
            );
        }
        draft.needs = keys.get("needs").map(|needs| self.reader.list(needs, "needs")).unwrap_or_default();
        let surroundings = &mut draft.task.surroundings;
        surroundings.setup = self.command(&keys, "setup").or(surroundings.setup.take());
        (surroundings.is_staged, surroundings.scratch) = (true, Globs::new(SCRATCH));
        self.policy(&keys, &mut draft);

        let accept = self.inner(&keys, "accept", &["smoke", "audit"]);
        let test = self.work(&keys, node, &mut draft);
        let (smoke, gates) = (self.command(&accept, "smoke"), &mut draft.task.gates);
        (gates.oracle, gates.item_oracle) = (None, None);
        match (test, smoke) {
            (Some(test), Some(smoke)) => {
                (gates.oracle, gates.smoke, gates.junit) = (Some(test), Some(smoke), Globs::default())
            }
            (test, smoke) => gates.oracle = test.or(smoke.map(Oracle::Passes)),
        }
        let worker = self.inner(&keys, "worker", &["provider", "model", "cwd"]);
        let usual = draft.task.policy.agents.first().map_or("claude".to_owned(), |agent| agent.name.clone());
        if worker.get("provider").or(worker.get("model")).is_some() || draft.task.policy.agents.is_empty() {
            draft.task.policy.agents = self.agent(&worker, &usual, id.place).into_iter().collect();
        }
        if let Some(audit) = accept.get("audit") {
            self.audit(audit, &mut draft);
        }

        let task = &mut draft.task;
        if let Some(audit) = &task.gates.audit
            && task.policy.agents.iter().any(|agent| agent.vendor == audit.agent.vendor)
        {
            let place = accept.get("audit").map_or(id.place, |audit| audit.place);
            self.reader.report(
                place,
                format!("node `{}` is audited by its worker's own vendor", task.id),
                "name another `provider`",
            );
        }
        match task.work {
            Work::Prompt(_)
                if task.gates.oracle.is_none() && ["smoke", "audit"].iter().all(|key| accept.get(key).is_none()) =>
            {
                let fix = "give it `accept.smoke`, `accept.audit` or phases, so that something other than the agent says that it is done";
                self.reader.report(id.place, format!("node `{}` has a prompt and no gate", task.id), fix);
            }
            Work::Prompt(_) => {}
            _ => {
                task.policy.agents.clear();
                task.gates.may_change_nothing = true;
            }
        }
        Some(draft)
    }

    fn policy(&mut self, node: &Keys, draft: &mut Draft) {
        let keys = self.inner(node, "policy", &["maxAttempts", "timeoutMs", "onDead", "reauditWhen", "budget"]);
        let usual = if draft.place_of("attempts").is_some() { draft.task.policy.attempts } else { 2 };
        let policy = &mut draft.task.policy;
        let attempts = keys.get("maxAttempts").and_then(|count| self.reader.number(count, "maxAttempts"));
        policy.attempts = attempts.map_or(usual, |count| count.clamp(1.0, 100.0) as u32);
        let timeout = keys.get("timeoutMs").and_then(|time| self.reader.whole(time, "timeoutMs", 30 * 86_400_000));
        policy.timeout = timeout.map_or(policy.timeout, Duration::from_millis);
        policy.proof.get_or_insert(false);
    }

    /// Sets the work, and returns the oracle that its phases make, if it has any.
    fn work(&mut self, node: &Keys, parent: &Node, draft: &mut Draft) -> Option<Oracle> {
        const EXAMPLE: &str = r#"`"work": {"prompt": "…"}`, `{"command": "…"}` or `{"test": "…", "phases": […]}`"#;
        let work = self.reader.required(node, "work", parent, EXAMPLE)?;
        let keys = self.keys(work, "`work`", &["prompt", "test", "phases", "command"])?;
        let phases = keys.get("phases").map(|phases| &*phases.value).filter(|_| keys.get("test").is_some());
        match (keys.get("prompt"), phases, keys.get("command")) {
            (Some(prompt), ..) => draft.task.work = Work::Prompt(self.reader.text(prompt, "prompt")?),
            (None, Some(Value::List(phases)), _) if !phases.is_empty() => {
                let phases: Vec<_> = phases.iter().filter_map(|phase| self.phase(phase)).collect();
                let part = |(at, (name, prompt)): (usize, &(&str, String))| {
                    format!("\n\n# Phase {}: {name}\n\n{}", at + 1, prompt.trim())
                };
                let parts: String = phases.iter().enumerate().map(part).collect();
                draft.task.work =
                    Work::Prompt(format!("Do all of these phases, in order and in this one turn.{parts}"));
                let has_red = phases.iter().any(|(name, _)| *name == "red");
                return self.command(&keys, "test").map(if has_red { Oracle::NewTests } else { Oracle::Passes });
            }
            (None, _, Some(_)) => draft.task.work = Work::Run(self.command(&keys, "command")?),
            _ => {
                return self.reader.fault(
                    work.place,
                    "this `work` has no shape that pleach knows",
                    format!("write it as {EXAMPLE}"),
                );
            }
        }
        None
    }

    fn phase(&mut self, node: &Node) -> Option<(&'static str, String)> {
        let keys = self.keys(node, "a phase", &["phase", "prompt"])?;
        let [name, prompt] = ["phase", "prompt"]
            .map(|key| self.reader.required(&keys, key, node, r#"`{"phase": "red", "prompt": "…"}`"#));
        Some((self.reader.word(name?, "phase", &["red", "impl", "green"])?, self.reader.text(prompt?, "prompt")?))
    }

    fn agent(&mut self, keys: &Keys, usual: &str, otherwise: Place) -> Option<AgentChoice> {
        let [name, model] = ["provider", "model"].map(|key| keys.get(key).and_then(|text| self.reader.text(text, key)));
        let text =
            name.unwrap_or_else(|| usual.to_owned()) + &model.map(|model| format!(":{model}")).unwrap_or_default();
        choice(
            self.reader,
            &self.plan.agents,
            &Placed { text, place: keys.get("provider").map_or(otherwise, |it| it.place) },
        )
    }

    fn audit(&mut self, node: &Node, draft: &mut Draft) -> Option<()> {
        let keys = self.keys(node, "`audit`", &["command", "provider", "model", "selfIntegrity"])?;
        let [command, provider] = ["command", "provider"]
            .map(|key| self.reader.required(&keys, key, node, r#"`{"command": "…", "provider": "codex"}`"#));
        // Unlike the others, this command is for a shell.
        let (command, agent) = (self.reader.command(command?, "command")?, self.agent(&keys, "", provider?.place)?);
        let words =
            split(&command).unwrap_or_default().into_iter().map(|word| word.trim_start_matches("./").to_owned());
        let is_file =
            |word: &String| word.contains(['/', '.']) && !word.starts_with(['/', '-']) && !word.ends_with(['/', '.']);
        let files: Vec<_> = words
            .filter(is_file)
            .filter(|word| !word.contains(['*', '?', ' ']) && Globs::fault(word).is_none())
            .collect();
        let gates = &mut draft.task.gates;
        let list =
            if keys.get("selfIntegrity").is_some_and(Node::is_true) { &mut gates.allow } else { &mut gates.protect };
        *list = list.with(&files);
        gates.audit = Some(Audit { agent, check: Some(command), relays: true }.into());
        Some(())
    }

    /// pleach runs a command with no shell, so each of its words is quoted for ours.
    fn command(&mut self, keys: &Keys, key: &str) -> Option<String> {
        let node = keys.get(key)?;
        let words = match split(&self.reader.command(node, key)?) {
            Some(words) if !words.iter().any(|word| OPERATORS.contains(&&**word)) => words,
            Some(_) => {
                return self.reader.fault(
                    node.place,
                    format!("`{key}` has a shell operator, but runs with no shell"),
                    "write it as bash -lc '…'",
                );
            }
            None => {
                return self.reader.fault(node.place, format!("`{key}` has a quote that is never closed"), "close it");
            }
        };
        let quote = |(at, word): (usize, &String)| match shell_word(word) {
            plain if at == 0 && plain == *word && word.contains('=') => format!("'{word}'"),
            quoted => quoted.into_owned(),
        };
        Some(words.iter().enumerate().map(quote).collect::<Vec<_>>().join(" "))
    }
}

fn is_pleach_id(id: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    crate::names::is_usable_id(id) && id.split('.').all(is_part) && !id.ends_with(".lock")
}

/// pleach's rules, which are not a shell's: outside single quotes a backslash yields any next character.
fn split(command: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut rest = command.chars();
    while let Some(c) = rest.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => word.get_or_insert_default().push(rest.next().unwrap_or(c)),
            (_, Some(open)) if c == open => quote = None,
            ('\'' | '"', None) => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (' ' | '\t' | '\r' | '\n', None) => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn commands_split_by_pleachs_rules() {
        assert_eq!(split("a\t\"b\\n c\"'\\d' \"\" e\\ f\r\n$X *").unwrap(), ["a", "bn c\\d", "", "e f", "$X", "*"]);
        assert_eq!(split("echo 'open"), None);
    }
}
