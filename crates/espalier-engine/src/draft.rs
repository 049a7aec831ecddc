//! Plans built in code. They take the same keys as a file, and are checked by the same rules.

use serde_json::{Map, Value};

use crate::{PlanFile, Project, Result};

#[derive(Clone, Debug)]
pub struct PlanDraft {
    name: String,
    keys: Map<String, Value>,
    tasks: Vec<(String, TaskDraft)>,
}

#[derive(Clone, Debug, Default)]
pub struct TaskDraft(Map<String, Value>);

impl PlanDraft {
    /// Running a plan of the same `name` again continues it.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), keys: Map::new(), tasks: Vec::new() }
    }

    pub fn task(mut self, id: &str, task: TaskDraft) -> Self {
        self.tasks.push((id.to_owned(), task));
        self
    }

    /// Sets any top-level key, such as `goal`, `jobs` or `defaults`. Paths in it must be absolute.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.to_owned(), value.into());
        self
    }

    /// Reads it over the repository's `espalier.yaml`, as a file would be.
    pub fn build(self, project: &Project) -> Result<PlanFile> {
        // Written out by hand, since a JSON map would sort the tasks and hide one that is given twice.
        let pair = |key: &str, value: &Value| format!("{}: {value:#},\n", Value::from(key));
        let keys: String = self.keys.iter().map(|(key, value)| pair(key, value)).collect();
        let tasks: String = self.tasks.into_iter().map(|(id, task)| pair(&id, &task.0.into())).collect();
        PlanFile::from_text(project, &format!("{}.yaml", self.name), &format!("{{{keys}\"tasks\": {{\n{tasks}}}}}\n"))
    }
}

impl TaskDraft {
    /// Work for an agent.
    pub fn prompt(text: &str) -> Self {
        Self::default().set("prompt", text)
    }

    /// Work for a shell command.
    pub fn run(command: &str) -> Self {
        Self::default().set("run", command)
    }

    /// A command that fails before the work and passes after it.
    pub fn oracle(self, command: &str) -> Self {
        self.set("oracle", command)
    }

    pub fn needs<'a>(self, ids: impl IntoIterator<Item = &'a str>) -> Self {
        self.set("needs", Value::from_iter(ids))
    }

    /// Sets any task key. A null value leaves it out.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self.0.retain(|_, value| !value.is_null());
        self
    }
}
