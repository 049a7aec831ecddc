//! A source and tools that are commands. They run in the workflow's folder, as the operator.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use espalier_core::item::Item;
use espalier_core::text::{ending, headline};
use espalier_core::tool::ToolSpec;
use espalier_process::{Cancel, Command, Ending, Stream, Tail, Watcher};
use serde_json::Value;

use crate::{Source, Tool, Trouble};

const TIME_LIMIT: Duration = Duration::from_mins(5);
const LARGEST_LISTING: usize = 256 << 20;
const LARGEST_ANSWER: usize = 1 << 20;

pub struct CommandSource {
    pub folder: PathBuf,
    pub command: String,
    pub cancel: Cancel,
}

impl Source for CommandSource {
    fn observe(&self) -> Result<Vec<Item>, Trouble> {
        let launch = Command { cancel: self.cancel.clone(), ..Command::as_operator(self.folder.clone(), TIME_LIMIT) };
        let printed = run(launch, &self.command, b"", LARGEST_LISTING)?;
        let text = String::from_utf8(printed).map_err(|_| "the command printed text that is not UTF-8".to_owned())?;
        Ok(Item::list_from_json(&text).map_err(|why| format!("the command's output is no listing: {why}"))?)
    }
}

pub struct CommandTool {
    pub folder: PathBuf,
    pub command: String,
    pub spec: ToolSpec,
    /// A folder that no work can write.
    pub private: PathBuf,
    pub cancel: Cancel,
}

impl Tool for CommandTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn call(&self, item: &Item, input: &Value, key: &str) -> Result<String, Trouble> {
        // Not the agent's own copy, which it could have pointed at another item.
        let write = || {
            let mut file = tempfile::Builder::new().prefix("item-").suffix(".json").tempfile_in(&self.private)?;
            writeln!(file, "{}", item.to_json()).map(|()| file)
        };
        let file = write().map_err(|error| format!("the item's file cannot be written: {error}"))?;
        let mut launch =
            Command { cancel: self.cancel.clone(), ..Command::as_operator(self.folder.clone(), TIME_LIMIT) };
        launch.env.extend([
            ("ESPALIER_ITEM".into(), file.path().into()),
            ("ESPALIER_TASK".into(), item.id.clone().into()),
            ("ESPALIER_KEY".into(), key.into()),
        ]);
        let answer = run(launch, &self.command, format!("{input}\n").as_bytes(), LARGEST_ANSWER)?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }
}

struct Capture {
    out: Vec<u8>,
    errors: Tail,
    most: usize,
}

impl Watcher for Capture {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        match stream {
            Stream::Out if self.out.len() <= self.most => self.out.extend_from_slice(bytes),
            Stream::Out => {}
            Stream::Err => self.errors.push(bytes),
        }
    }

    fn has_seen_enough(&mut self) -> bool {
        self.out.len() > self.most
    }
}

fn run(launch: Command, command: &str, input: &[u8], most: usize) -> Result<Vec<u8>, String> {
    let mut capture = Capture { out: Vec::new(), errors: Tail::new(4 << 10), most };
    let name = headline(command, 80);
    let exit =
        launch.shell(command).run(input, &mut capture).map_err(|error| format!("`{name}` cannot start: {error}"))?;
    match exit.ending {
        _ if capture.out.len() > most => Err(format!("`{name}` printed more than {} MB", most >> 20)),
        Ending::Exited(0) => Ok(capture.out),
        how => Err(format!("`{name}` {how}\n{}", ending(&capture.errors.text(), 2000)).trim_end().to_owned()),
    }
}
