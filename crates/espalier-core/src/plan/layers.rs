//! Lays a plan or a workflow over `espalier.yaml`, and each task over the `defaults` of both.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::agents::read_agent;
use super::draft::Draft;
use super::fault::{Faults, Place};
use super::values::{Keys, Reader};
use super::yaml::{self, Node};
use super::{AgentSpec, Fault, File, Host, MOST_TASKS, Plan, front, graph, pleach, schema};
use crate::names::{LONGEST_ID, is_usable_id};
use crate::task::Task;
use crate::usage::Budget;
use crate::version::Identity;

/// Reads `file`, a plan or a workflow, over the repository's `settings`.
pub fn read(file: &File, settings: Option<&File>, host: &Host) -> Result<Plan, Vec<Fault>> {
    let files: Vec<&File> = settings.into_iter().chain([file]).collect();
    let mut reader = Reader { faults: Faults::default(), files: &files, host };
    let settings = settings.and_then(|settings| yaml::parse(0, settings.body(), &mut reader.faults));
    let settings = settings.as_ref().and_then(|root| settings_keys(&mut reader, root));
    let read = if file.is_workflow() { read_workflow } else { read_plan };
    let plan = read(&mut reader, files.len() - 1, settings.as_ref());
    reader.faults.or(&files, plan)
}

/// Reads `espalier.yaml` by itself, as a plan with no tasks.
pub fn read_settings(settings: &File, host: &Host) -> Result<Plan, Vec<Fault>> {
    let files = [settings];
    let mut reader = Reader { faults: Faults::default(), files: &files, host };
    let root = yaml::parse(0, settings.body(), &mut reader.faults);
    let keys = root.as_ref().and_then(|root| settings_keys(&mut reader, root));
    let (plan, _) = read_layers(&mut reader, [keys.as_ref(), None]);
    reader.faults.or(&files, plan)
}

fn settings_keys<'n>(reader: &mut Reader, root: &'n Node) -> Option<Keys<'n>> {
    reader.keys(root, "espalier.yaml", &schema::settings_keys())
}

fn read_workflow(reader: &mut Reader, file: usize, settings: Option<&Keys>) -> Plan {
    let root = front::parse(reader, file);
    let keys = root.as_ref().and_then(|root| reader.keys(root, "the workflow", &schema::workflow_keys()));
    let (mut plan, defaults) = read_layers(reader, [settings, keys.as_ref()]);
    if let (Some(root), Some(keys)) = (&root, &keys) {
        plan.workflow = Some(front::read(reader, keys, root, defaults, &plan));
    }
    plan
}

fn read_plan(reader: &mut Reader, file: usize, settings: Option<&Keys>) -> Plan {
    let root = yaml::parse(file, reader.files[file].body(), &mut reader.faults);
    let (for_pleach, own) = match &root {
        Some(root) if pleach::is_pleach(root) => (Some(root), None),
        root => (None, root.as_ref()),
    };
    let keys = own.and_then(|root| reader.keys(root, "the plan", &schema::plan_keys()));
    let (mut plan, defaults) = read_layers(reader, [settings, keys.as_ref()]);
    let drafts = match (for_pleach, keys.and_then(|keys| keys.get("tasks"))) {
        (Some(root), _) => pleach::read(reader, root, &defaults, &mut plan),
        (None, Some(tasks)) => read_tasks(reader, &plan, &defaults, tasks),
        (None, None) if reader.faults.is_empty() => no_tasks(reader, Place::start_of(file)),
        (None, None) => None,
    };
    let tasks = graph::link(drafts.unwrap_or_default(), &mut reader.faults);
    if reader.faults.is_empty() {
        plan.tasks = with_identities(tasks, &plan.agents);
    }
    plan
}

/// The top-level keys and the defaults, where the later layer wins. Either may name the other's agents.
fn read_layers(reader: &mut Reader, layers: [Option<&Keys>; 2]) -> (Plan, Draft) {
    let (mut plan, mut defaults) = (Plan::default(), Draft::default());
    for layer in layers.into_iter().flatten() {
        read_top_level(reader, layer, &mut plan);
    }
    for node in layers.into_iter().flatten().filter_map(|layer| layer.get("defaults")) {
        if node.is_false() {
            defaults = Draft::default();
        } else if !node.is_null() {
            defaults.overlay(reader, &plan.agents, node, "`defaults`");
        }
    }
    (plan, defaults)
}

fn read_top_level(reader: &mut Reader, layer: &Keys, plan: &mut Plan) {
    for pair in layer.pairs() {
        let (key, value) = (pair.key.as_str(), Some(&pair.value).filter(|value| !value.is_false()));
        match key {
            "goal" => plan.goal = value.and_then(|value| reader.text(value, key)),
            "jobs" => {
                plan.jobs =
                    value.and_then(|value| reader.whole(value, key, schema::MOST_JOBS.into())).map(|jobs| jobs as usize)
            }
            "budget" => plan.budget = value.and_then(|value| reader.budget(value, Budget::RUN)),
            "notify" => plan.notify = value.and_then(|value| reader.command(value, key)),
            "forge" => {
                plan.forge = value.and_then(|value| front::binding(reader, value, key));
                if let Some(Err(refusal)) = plan.forge.as_ref().map(&reader.host.inspect_forge) {
                    reader.refusal(pair.value.place, &refusal);
                }
            }
            "agents" => {
                for agent in value.and_then(|value| reader.map(value, "`agents`")).unwrap_or_default() {
                    if agent.key.contains(':') {
                        reader.report(
                            agent.place,
                            "an agent's name cannot hold `:`",
                            "rename it; `:` introduces a model",
                        );
                    }
                    plan.agents.insert(agent.key.clone(), read_agent(reader, &agent.key, &agent.value));
                }
            }
            _ => {}
        }
    }
}

fn read_tasks(reader: &mut Reader, plan: &Plan, defaults: &Draft, node: &Node) -> Option<Vec<Draft>> {
    let pairs = if node.is_null() { &[] } else { reader.map(node, "`tasks`")? };
    if pairs.is_empty() {
        return no_tasks(reader, node.place);
    }
    if pairs.len() > MOST_TASKS {
        return reader.fault(
            node.place,
            format!("a plan may have at most {MOST_TASKS} tasks"),
            "split it into several plans",
        );
    }
    defaults.fits(reader, pairs.len(), node.place)?;
    let read = |pair: &yaml::Pair| {
        let id = &pair.key;
        if !is_usable_id(id) {
            let fix = format!("use one line of up to {LONGEST_ID} bytes, such as `export-csv`");
            reader.report(pair.place, "this cannot be a task's id", fix);
        }
        let mut draft = defaults.clone();
        draft.place = pair.place;
        draft.task.id = id.clone();
        // `defaults: {needs: [first]}` cannot mean `first` itself.
        draft.needs.retain(|need| need.text != *id);
        if !pair.value.is_null() {
            draft.overlay(reader, &plan.agents, &pair.value, &format!("task `{id}`"));
        }
        draft.finish(reader, &plan.agents, &format!("task `{id}`"));
        if let Some(place) = draft.place_of("oracle").filter(|_| draft.task.gates.item_oracle.is_some()) {
            reader.report(place, "`tool` and `gone` oracles are for workflows", "use a command as the oracle");
        }
        draft
    };
    Some(pairs.iter().map(read).collect())
}

fn no_tasks(reader: &mut Reader, place: Place) -> Option<Vec<Draft>> {
    reader.fault(place, "the plan has no tasks", "add `tasks:`, and under it an id with a `prompt` and an `oracle`")
}

fn with_identities(tasks: Vec<Task>, agents: &BTreeMap<String, AgentSpec>) -> Vec<Arc<Task>> {
    let mut versions: HashMap<String, String> = HashMap::with_capacity(tasks.len());
    let identify = |mut task: Task| {
        let needs: Vec<_> = task.needs.iter().filter_map(|need| versions.get(need)).map(String::as_str).collect();
        let definitions: Vec<_> = task.agents().map(|choice| agents.get(&choice.name)).collect();
        task.identity = Identity::of(&task, &needs, &definitions);
        versions.insert(task.id.clone(), task.identity.version.clone());
        Arc::new(task)
    };
    tasks.into_iter().map(identify).collect()
}
