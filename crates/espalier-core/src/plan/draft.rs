//! Reads the keys of one task, or of `defaults`, over what it inherits.

use std::collections::BTreeMap;

use super::fault::Place;
use super::values::{Placed, Reader};
use super::yaml::{Node, Pair, Value};
use super::{AgentSpec, BUILT_IN_AGENTS, schema};
use crate::globs::Globs;
use crate::task::{AgentChoice, Audit, Holdout, ItemOracle, Measure, Oracle, Policy, Sandbox, Task, Work};
use crate::text::did_you_mean;

const MOST_INHERITED: usize = 1 << 30;

/// A task whose references to other tasks are not yet checked.
#[derive(Clone, Default)]
pub struct Draft {
    pub task: Task,
    pub place: Place,
    pub needs: Vec<Placed>,
    pub replaces: Vec<Placed>,
    /// Where each key was last set, even if its value was faulty.
    pub places: BTreeMap<&'static str, Place>,
}

pub type Agents = BTreeMap<String, AgentSpec>;

impl Draft {
    pub fn place_of(&self, key: &str) -> Option<Place> {
        self.places.get(key).copied()
    }

    /// Refuses defaults that are too large for each of `tasks` to have its own copy.
    pub fn fits(&self, reader: &mut Reader, tasks: usize, place: Place) -> Option<()> {
        let names: usize = self.needs.iter().chain(&self.replaces).map(|it| size_of_val(it) + it.text.len()).sum();
        let size = serde_json::to_vec(&self.task).unwrap_or_default().len() + names;
        if size.saturating_mul(tasks) > MOST_INHERITED {
            let message =
                format!("with `defaults` written out in each, these tasks exceed {} GB", MOST_INHERITED >> 30);
            return reader.fault(place, message, "move long text into a file, and name that in the prompt");
        }
        Some(())
    }

    /// Lays the keys of `node` over this draft.
    pub fn overlay(&mut self, reader: &mut Reader, agents: &Agents, node: &Node, what: &str) {
        if let Some(keys) = reader.keys(node, what, schema::task_keys()) {
            self.overlay_pairs(reader, agents, keys.pairs().collect(), what);
        }
    }

    pub fn overlay_pairs(&mut self, reader: &mut Reader, agents: &Agents, pairs: Vec<&Pair>, what: &str) {
        let set = |key: &str| pairs.iter().find(|pair| pair.key == key && !pair.value.is_false());
        if let (Some(_), Some(run)) = (set("prompt"), set("run")) {
            reader.report(
                run.place,
                format!("{what} has both `prompt` and `run`"),
                "keep one, or split the task in two",
            );
        }
        let asked_for_report = self.smoke_asks_for_report() && set("junit").is_none();
        for pair in pairs {
            if pair.value.is_false() {
                self.places.remove(&*pair.key);
                self.switch_off(&pair.key);
            } else {
                if let Some(key) = schema::task_keys().iter().find(|key| **key == pair.key) {
                    self.places.insert(key, pair.place);
                }
                self.set(reader, agents, pair);
            }
        }
        // The report went with the smoke that has been replaced.
        if asked_for_report && !self.smoke_asks_for_report() {
            self.switch_off("junit");
        }
    }

    fn smoke_asks_for_report(&self) -> bool {
        let (smoke, reports) = (self.task.gates.smoke.as_deref().unwrap_or_default(), self.task.gates.junit.patterns());
        !reports.is_empty() && (smoke.contains("junit") || reports.iter().any(|path| smoke.contains(path)))
    }

    fn set(&mut self, reader: &mut Reader, agents: &Agents, Pair { key, value, .. }: &Pair) -> Option<()> {
        let Task { work, gates, surroundings, policy, .. } = &mut self.task;
        match key.as_str() {
            "prompt" => *work = Work::Prompt(reader.text(value, key).unwrap_or_default()),
            "run" => *work = Work::Run(reader.command(value, key).unwrap_or_default()),
            "needs" => self.needs = reader.list(value, key),
            "replaces" => self.replaces = reader.list(value, key),
            "oracle" if is_about_an_item(value) => {
                (gates.oracle, gates.item_oracle) = (None, item_oracle(reader, value))
            }
            "oracle" => (gates.oracle, gates.item_oracle) = (oracle(reader, value), None),
            "smoke" => gates.smoke = reader.command(value, key),
            "junit" => {
                gates.junit = Globs::new(reader.list(value, key).iter().filter_map(|path| reader.inner_path(path)))
            }
            "misfire" => gates.misfire = reader.text(value, key),
            "audit" => gates.audit = audit(reader, agents, value),
            "holdout" => gates.holdout = holdout(reader, value),
            "scope" => {
                gates.scope = reader.globs(value, key);
                if matches!(&*value.value, Value::List(items) if items.is_empty()) {
                    return reader.fault(
                        value.place,
                        "an empty `scope` lets nothing change",
                        "list paths, or write `scope: false`",
                    );
                }
            }
            "protect" => gates.protect = reader.globs(value, key),
            "allow" => gates.allow = reader.globs(value, key),
            "tests" => gates.tests = Some(reader.globs(value, key)),
            "setup" => surroundings.setup = reader.command(value, key),
            "cache" => surroundings.cache = Some(reader.globs(value, key)),
            "copy" => {
                surroundings.copy = reader.list(value, key).iter().filter_map(|path| reader.inner_path(path)).collect()
            }
            "env" => surroundings.env = env(reader, value),
            "sandbox" => surroundings.sandbox = sandbox(reader, value)?,
            "agent" => {
                policy.agents = reader.list(value, key).iter().filter_map(|name| choice(reader, agents, name)).collect()
            }
            "proof" if value.is_true() => policy.proof = Some(true),
            "proof" => return reader.fault(value.place, "`proof` cannot be this", "write `true` or `false`"),
            "worker" => policy.worker = reader.text(value, key),
            "locks" => policy.locks = reader.list(value, key).into_iter().map(|lock| lock.text).collect(),
            "attempts" => policy.attempts = reader.whole(value, key, 100)? as u32,
            "timeout" => policy.timeout = reader.duration(value, key)?,
            "silence" => policy.silence = reader.duration(value, key)?,
            "budget" => policy.budget = reader.budget(value, policy.budget)?,
            _ => {}
        }
        Some(())
    }

    /// Limits cannot be off, so they go back to their built-in values.
    fn switch_off(&mut self, key: &str) {
        let Task { work, gates, surroundings, policy, .. } = &mut self.task;
        match key {
            "prompt" if matches!(work, Work::Prompt(_)) => *work = Work::Join,
            "run" if matches!(work, Work::Run(_)) => *work = Work::Join,
            "needs" => self.needs.clear(),
            "replaces" => self.replaces.clear(),
            "oracle" => (gates.oracle, gates.item_oracle) = (None, None),
            "smoke" => {
                gates.smoke = None;
                gates.junit = Globs::default();
            }
            "junit" => gates.junit = Globs::default(),
            "misfire" => gates.misfire = None,
            "audit" => gates.audit = None,
            "holdout" => gates.holdout = None,
            "scope" => gates.scope = Globs::default(),
            "protect" => gates.protect = Globs::default(),
            "allow" => gates.allow = Globs::default(),
            "tests" => gates.tests = Some(Globs::default()),
            "setup" => surroundings.setup = None,
            "cache" => surroundings.cache = Some(Globs::default()),
            "copy" => surroundings.copy.clear(),
            "env" => surroundings.env.clear(),
            "sandbox" => surroundings.sandbox = Sandbox::Off,
            "agent" => policy.agents.clear(),
            "proof" => policy.proof = Some(false),
            "worker" => policy.worker = None,
            "locks" => policy.locks.clear(),
            "attempts" => policy.attempts = Policy::default().attempts,
            "timeout" => policy.timeout = Policy::default().timeout,
            "silence" => policy.silence = Policy::default().silence,
            "budget" => policy.budget = Policy::default().budget,
            _ => {}
        }
    }

    /// Settles what depends on several keys at once.
    pub fn finish(&mut self, reader: &mut Reader, agents: &Agents, what: &str) {
        let is_join = self.task.work == Work::Join;
        if is_join && self.needs.is_empty() {
            let fix = match self.task.id.is_empty() {
                true => "write the prompt below the front matter",
                false => "give it a `prompt`, a `run` command, or `needs` to join",
            };
            reader.report(self.place, format!("{what} has nothing to do"), fix);
        }
        if !is_join && self.place_of("oracle").is_none() {
            let fix = "add `oracle:` with a command that fails now and passes when the task is done";
            reader.report(self.place, format!("{what} has no oracle"), fix);
        }
        if let (Some(place), None) = (self.place_of("junit"), self.place_of("smoke"))
            && !self.task.gates.junit.is_empty()
        {
            reader.report(
                place,
                "`junit` names the report of a `smoke`, and there is none",
                "add the `smoke` command that writes it",
            );
        }
        if is_join {
            self.task.gates.audit = None;
        }
        if !matches!(self.task.work, Work::Prompt(_)) {
            self.task.policy.agents.clear();
        } else if self.task.policy.agents.is_empty() {
            let usual = Placed { text: reader.host.default_agent.clone(), place: self.place };
            self.task.policy.agents.extend(choice(reader, agents, &usual));
        }
        if let (Some(audit), Some(place)) = (&self.task.gates.audit, self.place_of("audit"))
            && let Some(twin) = self.task.policy.agents.iter().find(|agent| agent.vendor == audit.agent.vendor)
        {
            let message =
                format!("in {what}, `{}` cannot audit `{twin}`: both are of the vendor {}", audit.agent, twin.vendor);
            reader.report(place, message, "choose an auditor of another vendor, or write `audit: false`");
        }
    }
}

fn is_about_an_item(oracle: &Node) -> bool {
    oracle.get("tool").is_some() || oracle.get("gone").is_some()
}

fn item_oracle(reader: &mut Reader, node: &Node) -> Option<ItemOracle> {
    let keys = reader.keys(node, "this `oracle`", &["tool", "gone"])?;
    match (keys.get("tool"), keys.get("gone")) {
        (Some(name), None) => reader.text(name, "tool").map(ItemOracle::Tool),
        (None, Some(gone)) if gone.is_true() => Some(ItemOracle::Gone),
        _ => reader.fault(node.place, "a task has one oracle, of one kind", "write `{tool: NAME}` or `{gone: true}`"),
    }
}

fn oracle(reader: &mut Reader, node: &Node) -> Option<Oracle> {
    if !matches!(&*node.value, Value::Map(_)) {
        return reader.command(node, "oracle").map(Oracle::Command);
    }
    let keys = reader.keys(node, "`oracle`", &["keeps", "new_tests", "measure", "min", "max", "conditions"])?;
    let (kinds, details): (Vec<_>, Vec<_>) =
        keys.pairs().partition(|pair| ["keeps", "new_tests", "measure"].contains(&&*pair.key));
    let [kind] = kinds[..] else {
        let fix = "write a command, or exactly one of `keeps`, `new_tests` and `measure`";
        return reader.fault(node.place, "a task has one oracle, of one kind", fix);
    };
    let command = reader.command(&kind.value, &kind.key)?;
    if let Some(stray) = details.first().filter(|_| kind.key != "measure") {
        return reader.fault(stray.place, format!("`{}` belongs to a `measure` oracle", stray.key), "remove it");
    }
    match kind.key.as_str() {
        "keeps" => return Some(Oracle::Keeps(command)),
        "new_tests" => return Some(Oracle::NewTests(command)),
        _ if keys.get("min").or(keys.get("max")).is_none() => {
            return reader.fault(kind.place, "this `measure` has no bound", "add `max`, `min` or both");
        }
        _ => {}
    }
    let [min, max] = ["min", "max"].map(|key| keys.get(key).and_then(|bound| reader.number(bound, key)));
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        return reader.fault(kind.place, "`min` is above `max`, so no number fits", "swap or correct them");
    }
    let conditions = keys.get("conditions").and_then(|text| reader.text(text, "conditions"));
    Some(Oracle::Measure(Measure { command, min, max, conditions }.into()))
}

fn audit(reader: &mut Reader, agents: &Agents, node: &Node) -> Option<Box<Audit>> {
    let (agent, check) = match &*node.value {
        Value::Map(_) => {
            let keys = reader.keys(node, "`audit`", &["agent", "check"])?;
            let check = keys.get("check").and_then(|check| reader.command(check, "check"));
            (reader.required(&keys, "agent", node, "`audit: {agent: codex, check: make test}`")?, check)
        }
        _ => (node, None),
    };
    let name = Placed { text: reader.text(agent, "audit")?, place: agent.place };
    Some(Audit { agent: choice(reader, agents, &name)?, check, relays: false }.into())
}

fn holdout(reader: &mut Reader, node: &Node) -> Option<Box<Holdout>> {
    let keys = reader.keys(node, "`holdout`", &["dir", "run"])?;
    let [dir, run] =
        ["dir", "run"].map(|key| reader.required(&keys, key, node, "`holdout: {dir: ../hidden, run: pytest}`"));
    let run = run.and_then(|run| reader.command(run, "run"));
    let dir = Placed { text: reader.text(dir?, "dir")?, place: dir?.place };
    let path = reader.outer_path(&dir);
    match (reader.host.inspect_holdout)(&path) {
        Ok((dir, digest)) => Some(Holdout { dir, run: run?, digest }.into()),
        Err((message, fix)) => reader.fault(dir.place, message, fix),
    }
}

pub fn choice(reader: &mut Reader, agents: &Agents, written: &Placed) -> Option<AgentChoice> {
    let (name, model) =
        written.text.split_once(':').map_or((&*written.text, None), |(name, model)| (name, Some(model.trim())));
    let built_in = BUILT_IN_AGENTS.iter().find(|(known, _)| *known == name).map(|(_, vendor)| *vendor);
    let host = reader.host;
    let supplied = host.agents.get(name).map(String::as_str);
    let Some(vendor) = agents.get(name).map(|agent| agent.vendor.as_str()).or(supplied).or(built_in) else {
        let mut known = BUILT_IN_AGENTS.map(|(name, _)| name).to_vec();
        known.extend(agents.keys().chain(host.agents.keys()).map(String::as_str));
        let fix = did_you_mean(name, known.iter().copied())
            .unwrap_or_else(|| format!("define it under `agents`, or use one of: {}", known.join(", ")));
        return reader.fault(written.place, format!("there is no agent `{name}`"), fix);
    };
    if model.is_some_and(|model| model.is_empty() || model.starts_with('-')) {
        return reader.fault(
            written.place,
            format!("`{}` names no model", written.text),
            "write `NAME` or `NAME:MODEL`",
        );
    }
    Some(AgentChoice { name: name.to_owned(), vendor: vendor.to_owned(), model: model.map(str::to_owned) })
}

fn env(reader: &mut Reader, node: &Node) -> BTreeMap<String, Option<String>> {
    let entries: Vec<_> = match &*node.value {
        Value::Map(pairs) => {
            let entry = |pair: &Pair| {
                (Placed { text: pair.key.clone(), place: pair.place }, reader.scalar(&pair.value, &pair.key))
            };
            pairs.iter().map(entry).collect()
        }
        _ => reader.list(node, "env").into_iter().map(|name| (name, None)).collect(),
    };
    let checked = entries.into_iter().filter_map(|(name, value)| {
        if name.text.is_empty() || !name.text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            let fix = "list names to pass through, or write a map such as `env: {NAME: value}`";
            return reader.fault(name.place, "this is not the name of a variable", fix);
        }
        Some((name.text, value))
    });
    checked.collect()
}

fn sandbox(reader: &mut Reader, node: &Node) -> Option<Sandbox> {
    if node.is_true() {
        return Some(Sandbox::default());
    }
    if !matches!(&*node.value, Value::Map(_)) {
        return reader.fault(
            node.place,
            "`sandbox` cannot be this",
            "write `false`, `true` or `{write: [more paths]}`",
        );
    }
    let paths = reader.keys(node, "`sandbox`", &["write"])?.get("write").map(|paths| reader.list(paths, "write"));
    Some(Sandbox::On { write: paths.iter().flatten().map(|path| reader.outer_path(path)).collect() })
}
