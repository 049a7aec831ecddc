//! Hands each finished task's entry to the `notify` command, at least once and off the critical path.

use std::sync::mpsc::{self, Sender};
use std::thread::Scope;
use std::time::Duration;

use espalier_core::event::Kind;
use espalier_core::progress::Entry;
use espalier_core::text::headline;
use espalier_core::version::digest;
use espalier_process::{Cancel, Command, Ending, Stream, Tail};

use super::podium::Message;
use crate::Project;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The same for two entries if the second is no news. Landing is no news of a verified task.
pub fn mark(entry: &Entry) -> String {
    digest(&(
        &entry.version,
        (!entry.state.is_proven()).then_some((entry.state, entry.reason)),
        entry.attempts,
        &entry.commit,
    ))
}

/// Takes each entry with the command that it is for.
pub(super) fn start<'scope>(
    scope: &'scope Scope<'scope, '_>,
    project: &Project,
    outbox: Sender<Message>,
    cancel: Cancel,
) -> Sender<(String, Entry)> {
    let launch = Command { cancel, ..Command::as_operator(project.checkout().to_owned(), TIME_LIMIT) };
    let (sender, entries) = mpsc::channel::<(String, Entry)>();
    scope.spawn(move || {
        for (command, entry) in entries {
            let (json, mut said) = (format!("{}\n", serde_json::json!(entry)), Tail::new(400));
            let how = match launch
                .clone()
                .shell(&command)
                .run(json.as_bytes(), &mut |_: Stream, bytes: &[u8]| said.push(bytes))
                .map(|exit| exit.ending)
            {
                Ok(Ending::Exited(0)) => {
                    _ = outbox.send(Message::Notified { mark: mark(&entry), id: entry.id });
                    continue;
                }
                Ok(Ending::Cancelled) => return,
                Ok(ending) => format!("{ending} ({})", headline(&said.text(), 200)),
                Err(error) => format!("cannot start ({error})"),
            };
            let message = format!("`notify` {how}. The next run sends this task's entry again.");
            _ = outbox.send(Message::Event(Some(entry.id), Kind::Warning { message }));
        }
    });
    sender
}
