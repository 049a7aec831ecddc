//! Plans and `espalier.yaml`, read strictly: every fault is reported in one pass.

mod agents;
mod draft;
mod fault;
mod front;
pub(crate) mod graph;
mod pleach;
pub mod schema;
mod values;
mod variant;
mod yaml;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::agents::read_agent;
pub use self::agents::{AgentKind, AgentSpec, BUILT_IN_AGENTS};
use self::draft::Draft;
pub use self::fault::Fault;
use self::fault::{Faults, Place};
pub use self::front::split as split_front_matter;
use self::values::{Keys, Reader};
pub use self::variant::read_variant;
use self::yaml::Node;
use crate::names::{LONGEST_ID, is_usable_id};
use crate::task::Task;
use crate::usage::Budget;
use crate::version::Identity;
use crate::workflow::{Binding, Workflow};

pub const LARGEST_FILE: u64 = 64 << 20;
pub const MOST_TASKS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub goal: Option<String>,
    /// Each task follows its needs.
    pub tasks: Vec<Arc<Task>>,
    pub agents: BTreeMap<String, AgentSpec>,
    pub jobs: Option<usize>,
    pub budget: Option<Budget>,
    pub notify: Option<String>,
    pub forge: Option<Binding>,
    /// If present, the tasks come from its source.
    pub workflow: Option<Workflow>,
    /// The holdouts of the plan that an experiment was made from, which its trials must not read either.
    #[serde(skip)]
    pub other_holdouts: Vec<PathBuf>,
    /// What is doubtful in the file, but no fault.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Plan {
    /// Its tasks, and the one that a workflow's tasks are made from.
    pub fn patterns(&self) -> impl Iterator<Item = &Task> {
        self.workflow.iter().map(|workflow| &workflow.task).chain(self.tasks.iter().map(|task| &**task))
    }

    pub fn holdouts(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.patterns().filter_map(|task| Some(task.gates.holdout.as_ref()?.dir.clone()));
        own.chain(self.other_holdouts.iter().cloned())
    }

    /// This plan as it may be stored. A workflow's items are stored one by one.
    pub fn without_secrets(&self) -> Self {
        let tasks = self.tasks.iter().filter(|_| self.workflow.is_none()).map(|task| Arc::new(task.without_secrets()));
        let workflow = self.workflow.clone().map(|it| Workflow { task: it.task.without_secrets(), ..it });
        Self { tasks: tasks.collect(), workflow, ..self.clone() }
    }
}

pub struct File {
    /// How faults name the file.
    pub name: String,
    /// What its relative paths start from.
    pub folder: PathBuf,
    pub text: String,
}

impl File {
    fn body(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }

    fn is_workflow(&self) -> bool {
        match Path::new(&self.name.to_lowercase()).extension().and_then(|extension| extension.to_str()) {
            Some("md" | "markdown") => true,
            Some("yaml" | "yml" | "json") => false,
            _ => front::split(self.body()).is_some(),
        }
    }
}

/// A holdout folder's real path and digest, or a fault and its fix.
pub type Inspection = Result<(PathBuf, String), (String, String)>;

/// What a source gives a workflow.
#[derive(Default)]
pub struct Offer {
    pub tools: Vec<String>,
    pub secret_variables: Vec<String>,
}

/// A check that only the engine can make. An error says what is wrong, then `; ` and the fix.
pub type Inspect<'a, Subject, Finding = ()> = Box<dyn Fn(&Subject) -> Result<Finding, String> + 'a>;

/// What reading a plan needs to know of the machine.
pub struct Host<'a> {
    pub home: Option<PathBuf>,
    pub cores: usize,
    pub default_agent: String,
    /// The agents that an embedding program supplies, each with its vendor.
    pub agents: BTreeMap<String, String>,
    /// What `source` and `forge` may name.
    pub services: Vec<String>,
    pub inspect_holdout: Box<dyn Fn(&Path) -> Inspection + 'a>,
    pub inspect_source: Inspect<'a, Binding, Offer>,
    pub inspect_forge: Inspect<'a, Binding>,
    pub inspect_schema: Inspect<'a, serde_json::Value>,
}

/// Reads `plan`, which may be a workflow, over the repository's `settings`.
pub fn read(plan: &File, settings: Option<&File>, host: &Host) -> Result<Plan, Vec<Fault>> {
    read_files(Some(plan), settings, host)
}

/// Reads `espalier.yaml` by itself, as a plan with no tasks.
pub fn read_settings(settings: &File, host: &Host) -> Result<Plan, Vec<Fault>> {
    read_files(None, Some(settings), host)
}

fn read_files(plan_file: Option<&File>, settings: Option<&File>, host: &Host) -> Result<Plan, Vec<Fault>> {
    let files: Vec<&File> = settings.into_iter().chain(plan_file).collect();
    let plan_at = plan_file.map(|_| files.len() - 1);
    let workflow_at = plan_at.filter(|at| files[*at].is_workflow());
    let mut reader = Reader { faults: Faults::default(), files: &files, host };
    let mut parse = |(at, file): (usize, &&File)| match front::split(file.body()) {
        _ if Some(at) != workflow_at => yaml::parse(at, file.body(), &mut reader.faults),
        Some((front, _)) if front.trim() != "---" => yaml::parse(at, front, &mut reader.faults),
        _ => {
            let fix = "start the file with a `---` line, its `source` and `oracle`, and another `---` line";
            reader.fault(Place::start_of(at), "the workflow has no front matter", fix)
        }
    };
    let roots: Vec<_> = files.iter().enumerate().map(&mut parse).collect();
    let for_pleach =
        plan_at.and_then(|at| roots[at].as_ref()).filter(|root| workflow_at.is_none() && pleach::is_pleach(root));
    let mut layers = Vec::new();
    for (at, root) in roots.iter().enumerate() {
        match root {
            Some(root) if Some(at) == workflow_at => {
                layers.extend(reader.keys(root, "the workflow", &schema::workflow_keys()))
            }
            Some(_) if Some(at) == plan_at && for_pleach.is_some() => {}
            Some(root) if Some(at) == plan_at => layers.extend(reader.keys(root, "the plan", &schema::plan_keys())),
            Some(root) => layers.extend(reader.keys(root, "espalier.yaml", &schema::settings_keys())),
            None => {}
        }
    }

    let mut plan = Plan::default();
    layers.iter().for_each(|layer| read_top_level(&mut reader, layer, &mut plan));
    let mut defaults = Draft::default();
    for node in layers.iter().filter_map(|layer| layer.get("defaults")).filter(|node| !node.is_null()) {
        match node.is_false() {
            true => defaults = Draft::default(),
            false => defaults.overlay(&mut reader, &plan.agents, node, "`defaults`"),
        }
    }
    if let Some(at) = workflow_at {
        match (&roots[at], layers.last()) {
            (Some(root), Some(keys)) if matches!(&*root.value, yaml::Value::Map(_)) => {
                plan.workflow = Some(front::read(&mut reader, keys, root, defaults, &plan));
            }
            _ if !reader.faults.is_empty() => {}
            _ => _ = reader.fault::<()>(Place::start_of(at), "the front matter is empty", "add `source` and `oracle`"),
        }
        return if reader.faults.is_empty() { Ok(plan) } else { Err(reader.faults.locate(&files)) };
    }
    let drafts = match (for_pleach, layers.last().and_then(|layer| layer.get("tasks")), plan_at) {
        (Some(root), ..) => pleach::read(&mut reader, root, &defaults, &mut plan).unwrap_or_default(),
        (_, Some(tasks), _) => read_tasks(&mut reader, &plan, &defaults, tasks).unwrap_or_default(),
        (_, None, Some(at)) if reader.faults.is_empty() => {
            no_tasks(&mut reader, Place::start_of(at)).unwrap_or_default()
        }
        _ => Vec::new(),
    };
    let tasks = graph::link(drafts, &mut reader.faults);
    if !reader.faults.is_empty() {
        return Err(reader.faults.locate(&files));
    }
    plan.tasks = with_identities(tasks, &plan.agents);
    Ok(plan)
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
                    reader.refusal::<()>(pair.value.place, &refusal);
                }
            }
            "agents" => {
                for agent in value.and_then(|value| reader.map(value, "`agents`")).unwrap_or_default() {
                    if agent.key.contains(':') {
                        reader.fault::<()>(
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
    let read = |pair: &yaml::Pair| {
        let id = &pair.key;
        if !is_usable_id(id) {
            let fix = format!("use one line of up to {LONGEST_ID} bytes, such as `export-csv`");
            reader.fault::<()>(pair.place, "this cannot be a task's id", fix);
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
            reader.fault::<()>(place, "`tool` and `gone` oracles are for workflows", "use a command as the oracle");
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
