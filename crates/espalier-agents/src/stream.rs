//! Drives a CLI that reports in JSON Lines. Its events decide how the turn ended, never its exit status.

use std::io;
use std::time::{Duration, Instant};

use espalier_core::outcome::{Conversation, Reason};
use espalier_core::text::{duration, ending, headline};
#[cfg(test)]
use espalier_core::usage::Usage;
use espalier_process::{Command, Ending, Stream, Tail, Watcher, sandbox_on_offer};
use serde_json::Value;

use crate::heard::Heard;
use crate::home::{Home, Layout};
use crate::lines::Lines;
use crate::{End, Note, Reply, Role, Turn};

/// How often the CLI's files are looked at while it works.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// One CLI's arguments and events.
pub trait Dialect {
    /// Whether it reads its message from standard input, and can work in the user's own folder.
    /// Any other is told by other means, and needs settings that only a folder of its own can hold.
    const IS_HEADLESS: bool = true;

    fn layout(&self) -> Option<&'static Layout>;
    /// Sets the arguments, and readies what they cannot.
    fn prepare(&mut self, start: &Start, launch: &mut Command) -> io::Result<()>;
    fn event(&mut self, event: &Value, heard: &mut Heard);
    /// Called now and then, and last of all, to learn what no event tells.
    fn look(&mut self, _heard: &mut Heard) {}
    /// As [`Watcher::more_input`].
    fn more_input(&mut self, _heard: &mut Heard) -> Option<Vec<u8>> {
        None
    }
    /// As [`Watcher::is_ready_to_stop`].
    fn is_ready_to_stop(&mut self, _heard: &mut Heard) -> bool {
        true
    }
    /// What the transcript gets of its standard error, given how it said that the turn ended.
    fn remarks(&self, errors: String, _end: Option<&End>) -> String {
        errors
    }
}

/// One start of a CLI.
pub struct Start<'a> {
    pub turn: &'a Turn<'a>,
    /// The folder that it gets in place of the user's.
    pub home: Option<&'a Home>,
    /// Its own id for the conversation to take up.
    pub resume: Option<&'a str>,
    /// The prompt, or the follow-up.
    pub message: &'a str,
}

struct Reader<'a, D> {
    dialect: D,
    heard: Heard<'a>,
    home: Option<&'a Home>,
    lines: Lines,
    errors: Tail,
    silence: Duration,
    last_look: Instant,
}

impl<D: Dialect> Watcher for Reader<'_, D> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Err {
            return self.errors.push(bytes);
        }
        self.lines.feed(bytes, |event| match event {
            Some(event) => self.dialect.event(&event, &mut self.heard),
            None => self.heard.say("[a line that is not JSON, or is too long, was left out]"),
        });
    }

    fn has_seen_enough(&mut self) -> bool {
        if self.last_look.elapsed() >= LOOK_EVERY {
            self.last_look = Instant::now();
            self.dialect.look(&mut self.heard);
            self.heard.note(Note::Usage(self.heard.usage));
            // A failure that lasts is reported when the turn ends.
            _ = self.home.map(|home| home.login.keep_in_step());
        }
        self.heard.is_enough(self.silence)
    }

    fn more_input(&mut self) -> Option<Vec<u8>> {
        self.dialect.more_input(&mut self.heard)
    }

    fn is_ready_to_stop(&mut self) -> bool {
        self.dialect.is_ready_to_stop(&mut self.heard)
    }
}

/// `dialect` makes one for each start: a second is needed if the CLI has forgotten the conversation.
pub fn take_turn<D: Dialect>(
    program: &str,
    dialect: impl Fn() -> D,
    turn: &Turn,
    listener: &mut dyn FnMut(Note),
) -> io::Result<Reply> {
    if let Some(conversation) = turn.resume
        && let (reply, false) = run_at_home(program, dialect(), turn, Some(conversation), listener)?
    {
        return Ok(reply);
    }
    Ok(run_at_home(program, dialect(), turn, None, listener)?.0)
}

/// Gives a sandboxed CLI a folder of its own, whose name becomes part of the conversation's id.
fn run_at_home<D: Dialect>(
    program: &str,
    dialect: D,
    turn: &Turn,
    resume: Option<&Conversation>,
    listener: &mut dyn FnMut(Note),
) -> io::Result<(Reply, bool)> {
    let is_sandboxed = turn.launch.sandbox.is_some() && sandbox_on_offer().is_some();
    let layout = dialect.layout().filter(|_| is_sandboxed || !D::IS_HEADLESS);
    let Some((layout, users)) = layout.and_then(|layout| Some((layout, layout.folder(&turn.launch.env)?))) else {
        return run(program, dialect, turn, None, resume, listener);
    };
    let (name, id) = resume.and_then(|it| it.id.split_once('/')).unzip();
    let home = Home::open(layout, &users, turn.conversations, turn.logins, name)?;
    let resume =
        resume.zip(id).filter(|_| !home.is_new).map(|(it, id)| Conversation { id: id.to_owned(), ..it.clone() });
    let mut ran = run(program, dialect, turn, Some(&home), resume.as_ref(), &mut |note| match note {
        Note::Conversation(id) => listener(Note::Conversation(&format!("{}/{id}", home.name))),
        other => listener(other),
    });
    if let Err(error) = home.login.keep_in_step() {
        let warning = format!("[the login in {} could not be kept up to date: {error}]\n", users.display());
        listener(Note::Output(warning.as_bytes()));
    }
    // Of two processes that renew a login at once, one is refused, and needs only to start again.
    if let Ok((Reply { end: End::Unavailable(outage), .. }, _)) = &mut ran
        && outage.reason == Reason::SignedOut
        && home.login.was_renewed()
    {
        outage.reason = Reason::Unavailable;
        outage.message = format!("`{program}`'s login was renewed while it worked.");
    }
    if turn.role == Role::Audit {
        _ = std::fs::remove_dir_all(&home.path);
    }
    ran
}

/// Also returns whether the CLI had forgotten the conversation.
fn run<D: Dialect>(
    program: &str,
    mut dialect: D,
    turn: &Turn,
    home: Option<&Home>,
    resume: Option<&Conversation>,
    listener: &mut dyn FnMut(Note),
) -> io::Result<(Reply, bool)> {
    let (mut launch, message) = (turn.launch.clone(), resume.map_or(turn.prompt, |_| turn.follow_up));
    // A CLI would take a message that starts so for a command to itself.
    let heading = if message.trim_start().starts_with(['/', '!', '$']) { "Your task:\n\n" } else { "" };
    let message = &format!("{heading}{message}");
    if let Some((home, layout)) = home.zip(dialect.layout()) {
        launch.sandbox.iter_mut().for_each(|it| it.own.extend([home.path.clone(), home.login.folder.clone()]));
        launch.env.insert(layout.variable.into(), home.path.clone().into());
    }
    dialect.prepare(&Start { turn, home, resume: resume.map(|it| &*it.id), message }, &mut launch)?;
    let mut reader = Reader {
        dialect,
        heard: Heard::new(listener, resume.map(|it| it.reported).unwrap_or_default()),
        home,
        lines: Lines::default(),
        errors: Tail::new(16 << 10),
        silence: turn.silence,
        last_look: Instant::now(),
    };
    let exit = match launch.run(if D::IS_HEADLESS { message.as_bytes() } else { b"" }, &mut reader) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
            return Ok((
                End::Misconfigured(format!("`{program}` cannot be started: {error}. Run `espalier doctor`.")).into(),
                false,
            ));
        }
        exit => exit?,
    };
    reader.output(Stream::Out, b"\n");
    let Reader { mut dialect, mut heard, errors, .. } = reader;
    dialect.look(&mut heard);
    let errors = dialect.remarks(errors.text(), heard.end.as_ref());
    heard.say(&errors);

    let is_over = heard.is_concluded || matches!(exit.ending, Ending::Exited(_));
    let has_failed = is_over && matches!(heard.end, None | Some(End::Failed(_)));
    let forgot = heard.forgot || resume.is_some() && has_failed && !heard.has_answered && heard.trouble.is_none();
    let end = match (exit.ending, heard.end, heard.trouble) {
        (_, Some(End::Finished(answer)), _) => End::Finished(answer),
        (Ending::Cancelled, ..) => End::Cancelled,
        // The model never had a say, so the work cannot be to blame.
        (_, Some(End::Failed(how)), _) if !heard.has_answered => End::Misconfigured(format!(
            "`{program}` {}. It never heard from {}, so check that model's name and the CLI's settings.",
            headline(&how, 400).trim_end_matches('.'),
            turn.model.unwrap_or("its default model")
        )),
        (how, Some(end), _) if is_over || matches!(how, Ending::Signalled(_)) => end,
        (_, _, Some(trouble)) => End::Unavailable(trouble),
        (Ending::TimedOut, ..) if heard.has_answered => End::TimedOut,
        (Ending::TimedOut | Ending::Stopped, ..) => {
            let wait = duration(turn.silence.min(turn.launch.timeout));
            End::outage(Reason::Stalled, format!("`{program}` heard nothing from its model for {wait}."))
        }
        (how, ..) if heard.has_answered => End::Failed(format!("{how} in the middle of its turn")),
        (how, ..) => End::Misconfigured(format!(
            "`{program}` {how} before its model answered. Run `espalier doctor`.\n{}",
            ending(&errors, 1000)
        )),
    };
    Ok((Reply { end, usage: heard.usage, reported: heard.reported }, forgot))
}

/// Plays `events` to a dialect, and returns what was heard of them and the transcript.
#[cfg(test)]
pub fn replay<D: Dialect + Default>(before: Usage, events: &[Value]) -> (Option<End>, Usage, String) {
    let mut transcript = Vec::new();
    let mut listener = |note: Note| {
        if let Note::Output(bytes) = note {
            transcript.extend_from_slice(bytes);
        }
    };
    let (mut dialect, mut heard) = (D::default(), Heard::new(&mut listener, before));
    events.iter().for_each(|event| dialect.event(event, &mut heard));
    let given_up = heard.trouble.filter(|_| heard.hopeless).map(End::Unavailable);
    (heard.end.or(given_up), heard.usage, String::from_utf8(transcript).unwrap())
}
