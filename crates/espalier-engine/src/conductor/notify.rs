//! Hands each finished task's entry to the `notify` command and any sinks, at least once and off the critical path.

use std::sync::mpsc::{self, Sender};
use std::thread::Scope;
use std::time::Duration;

use espalier_core::event::Kind;
use espalier_core::progress::Entry;
use espalier_core::text::headline;
use espalier_process::{Cancel, Command, Ending, Stream, Tail};

use super::Message;
use crate::Project;
use crate::recorder::mark;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Takes each entry with the `notify` command that it is for, if there is one.
pub(super) fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    project: &'scope Project,
    outbox: Sender<Message>,
    cancel: Cancel,
) -> Sender<(Option<String>, Entry)> {
    let launch = Command { cancel, ..Command::as_operator(project.checkout().to_owned(), TIME_LIMIT) };
    let (sender, entries) = mpsc::channel::<(Option<String>, Entry)>();
    scope.spawn(move || {
        for (command, entry) in entries {
            let of_sinks = project.sinks.iter().map(|sink| sink(&entry).map_err(|why| format!("A sink failed: {why}")));
            let results: Vec<_> =
                of_sinks.chain(command.map(|command| run(launch.clone().shell(&command), &entry))).collect();
            _ = outbox.send(match results.into_iter().find_map(Result::err) {
                None => Message::Notified { mark: mark(&entry), id: entry.id },
                Some(_) if launch.cancel.is_cancelled() => continue,
                Some(why) => {
                    let message = format!("{why}. The next run sends this task's entry again.");
                    Message::Event(Some(entry.id), Kind::Warning { message })
                }
            });
        }
    });
    sender
}

fn run(command: Command, entry: &Entry) -> Result<(), String> {
    let (json, mut said) = (format!("{}\n", serde_json::json!(entry)), Tail::new(400));
    match command.run(json.as_bytes(), &mut |_: Stream, bytes: &[u8]| said.push(bytes)).map(|exit| exit.ending) {
        Ok(Ending::Exited(0)) => Ok(()),
        Ok(ending) => Err(format!("`notify` {ending} ({})", headline(&said.text(), 200))),
        Err(error) => Err(format!("`notify` cannot start ({error})")),
    }
}
