//! A source and a tool of your own: a queue in memory, and a way to close its items.

use std::sync::{Arc, Mutex};

use espalier_engine::agent::{Agent, End, Note, Reply, Turn};
use espalier_engine::{
    AttemptTools, Item, PlanFile, Project, Source, Tool, ToolSpec, Toolbox, Trouble, WatchOptions, watch,
};
use serde_json::{Value, json};

#[derive(Clone)]
struct Queue(Arc<Mutex<Vec<Item>>>);

impl Source for Queue {
    fn observe(&self) -> Result<Vec<Item>, Trouble> {
        Ok(self.0.lock().unwrap().clone())
    }
}

impl Tool for Queue {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: "close".into(), description: "Close this item".into(), ..ToolSpec::default() }
    }

    fn call(&self, item: &Item, input: &Value, _key: &str) -> Result<String, Trouble> {
        println!("closing {} with {}", item.id, input["answer"]);
        self.0.lock().unwrap().retain(|open| open.id != item.id);
        Ok("Closed.".into())
    }
}

struct Echo;

impl Agent for Echo {
    fn take_turn(&self, turn: Turn, _: &mut dyn FnMut(Note)) -> std::io::Result<Reply> {
        let answer = json!({"answer": turn.prompt.lines().next()});
        let called = AttemptTools::of(&turn).ok_or("has no tools".into()).and_then(|it| it.call("close", &answer));
        Ok(called.map_or_else(End::Failed, End::Finished).into())
    }
}

const WORKFLOW: &str = "---
{source: {queue: {}}, agent: echo, tools: [close], oracle: {gone: true}, publish: none}
---
Hello, {{ item.name }}.";

pub fn main() -> Result<(), espalier_engine::Error> {
    let queue = Queue(Arc::new(Mutex::new(vec![Item::new("first", "1").with("name", "world")])));
    let project = Project::open(".".as_ref())?.with_source("queue", queue.clone()).with_tool(queue);
    let project = project.with_agent("echo", "example", Echo);
    let workflow = PlanFile::from_text(&project, "queue.md", WORKFLOW)?;
    let report = watch(&project, &workflow, WatchOptions { once: true, ..WatchOptions::default() }).wait()?;
    report.tasks().for_each(|task| println!("{} is {}", task.id, task.state));
    Ok(())
}
