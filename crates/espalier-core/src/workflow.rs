//! A workflow: one task, written as a template, for each item of a live source.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::item::Item;
use crate::outcome::words;
use crate::plan::graph::sorted;
use crate::secrets;
use crate::task::{Task, Work};
use crate::template::Template;
use crate::tool::ToolSpec;
use crate::version::Identity;

pub const MOST_ITEMS: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub source: Binding,
    pub poll: Duration,
    pub publish: Publish,
    /// How many versions of one item may start in a day, before it waits for an operator.
    pub runs: u32,
    pub tools: Vec<ToolUse>,
    /// What each item's task starts as. Its prompt is the template's text.
    pub task: Task,
}

/// A kind of tracker or forge, and the settings that only it can read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub service: String,
    pub settings: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolUse {
    Command {
        spec: ToolSpec,
        command: String,
    },
    /// One that the source or the embedding program supplies.
    Named(String),
}

words! {
    /// What becomes of verified work.
    #[derive(Default)]
    Publish {
        #[default]
        Branch = "branch",
        Land = "land",
        Pr = "pr",
        None = "none",
    }
}

/// What ties a task to its item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// The workflow's key, so that no two workflows share a result.
    pub workflow: String,
    pub item: Item,
    pub publish: Publish,
    pub runs: u32,
    /// Why no work can be done on it, whatever an operator says.
    #[serde(skip)]
    pub flaw: Option<String>,
}

impl Default for Workflow {
    fn default() -> Self {
        let (source, publish, tools, task) = Default::default();
        Self { source, poll: Duration::from_secs(30), publish, runs: 10, tools, task }
    }
}

impl Workflow {
    /// The commands that run as the operator.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        let of_tools = self.tools.iter().filter_map(|tool| match tool {
            ToolUse::Command { command, .. } => Some(command.as_str()),
            ToolUse::Named(_) => None,
        });
        self.source.settings.as_str().into_iter().chain(of_tools)
    }
}

impl ToolUse {
    pub fn name(&self) -> &str {
        match self {
            Self::Command { spec, .. } => &spec.name,
            Self::Named(name) => name,
        }
    }
}

/// Turns observations into tasks. An item that has not changed keeps the task that it had.
pub struct Assigner {
    key: String,
    workflow: Workflow,
    template: Option<Result<Template, String>>,
    tasks: Vec<Arc<Task>>,
    /// For each item of the last observation, in the source's order, where its task is.
    places: Vec<usize>,
    index: HashMap<String, usize>,
}

impl Assigner {
    pub fn new(key: &str, workflow: &Workflow) -> Self {
        let template = match &workflow.task.work {
            Work::Prompt(text) => Some(Template::parse(text).map_err(|flaw| flaw.message)),
            _ => None,
        };
        let (tasks, places, index) = Default::default();
        Self { key: key.to_owned(), workflow: workflow.clone(), template, tasks, places, index }
    }

    /// The tasks of the last observation, each after its needs.
    pub fn tasks(&self) -> &[Arc<Task>] {
        &self.tasks
    }

    pub fn task(&self, id: &str) -> Option<&Arc<Task>> {
        self.index.get(id).map(|at| &self.tasks[*at])
    }

    /// Takes in an observation whose ids are distinct. Returns whether anything changed.
    pub fn observe(&mut self, items: Vec<Item>) -> bool {
        let last = self.places.iter().map(|at| self.tasks[*at].item());
        if last.eq(items.iter().map(Some)) {
            return false;
        }
        let position: HashMap<&str, usize> = items.iter().enumerate().map(|(at, item)| (&*item.id, at)).collect();
        let reported = |item: &Item| item.needs.iter().filter_map(|need| position.get(&**need).copied()).collect();
        let mut order = sorted(&items.iter().map(reported).collect::<Vec<_>>());
        let mut places = vec![None; items.len()];
        order.iter().enumerate().for_each(|(place, at)| places[*at] = Some(place));
        let free = order.len();
        order.extend((0..items.len()).filter(|at| places[*at].is_none()));
        order.iter().enumerate().skip(free).for_each(|(place, at)| places[*at] = Some(place));

        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        let in_order = order.iter().filter_map(|at| items[*at].take());
        self.tasks = in_order.enumerate().map(|(place, item)| self.task_for(item, place >= free)).collect();
        self.places = places.into_iter().flatten().collect();
        self.index = self.tasks.iter().enumerate().map(|(at, task)| (task.id.clone(), at)).collect();
        true
    }

    fn task_for(&self, mut item: Item, is_in_a_cycle: bool) -> Arc<Task> {
        if is_in_a_cycle {
            item.hold = Some("Its needs form a cycle. Remove one of them at the source.".to_owned());
            item.needs.clear();
        }
        match self.task(&item.id).filter(|task| task.item() == Some(&item)) {
            Some(same) => same.clone(),
            None => Arc::new(self.assign(item)),
        }
    }

    pub fn assign(&self, item: Item) -> Task {
        let mut task = self.workflow.task.clone();
        let mut flaw = None;
        if let Some(template) = &self.template {
            let prompt = template.as_ref().map_err(String::clone).and_then(|template| template.render(&item));
            flaw = prompt.as_ref().err().map(|why| format!("Its prompt cannot be rendered: {why}"));
            task.work = Work::Prompt(prompt.unwrap_or_default());
        }
        if item.is_from_fork() {
            task.surroundings.copy.clear();
            task.surroundings
                .env
                .retain(|name, value| value.as_ref().is_some_and(|value| secrets::in_variable(name, value).is_none()));
        }
        (task.id, task.needs) = (item.id.clone(), item.needs.clone());
        task.identity = Identity::of_item(&self.key, &item, &self.workflow.task.identity);
        let Workflow { publish, runs, .. } = self.workflow;
        task.assignment = Some(Arc::new(Assignment { workflow: self.key.clone(), item, publish, runs, flaw }));
        task
    }
}
