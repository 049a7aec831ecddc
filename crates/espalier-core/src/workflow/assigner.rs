//! Makes a task of each item that a workflow's source reports.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Assignment, Workflow};
use crate::item::Item;
use crate::plan::graph::sorted;
use crate::secrets;
use crate::task::{Task, Work};
use crate::template::Template;
use crate::version::Identity;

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
        let outside_cycles = order.len();
        let mut is_left = vec![true; items.len()];
        order.iter().for_each(|at| is_left[*at] = false);
        order.extend((0..items.len()).filter(|at| is_left[*at]));

        let mut items: Vec<_> = items.into_iter().map(Some).collect();
        let in_order = order.iter().filter_map(|at| items[*at].take());
        self.tasks = in_order.enumerate().map(|(place, item)| self.task_for(item, place >= outside_cycles)).collect();
        self.places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, at)| self.places[*at] = place);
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
