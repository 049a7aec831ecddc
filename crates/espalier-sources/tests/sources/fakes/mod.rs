//! One small tracker, which can speak as any of the services.

mod gitlab;
mod hub;
mod jira;
mod linear;
mod server;

use std::sync::{Arc, MutexGuard};

use espalier_engine::Source;
use serde_json::{Value, json};
pub use server::{Call, Reply, Server};

pub const ALL: [&str; 5] = ["github", "gitlab", "gitea", "linear", "jira"];
pub const FORGES: [&str; 3] = ["github", "gitlab", "gitea"];
pub const TOKEN: &str = "lin_api_made-up-token";

/// The token is that of the first. The last has no write access.
const PEOPLE: [&str; 3] = ["robot", "maintainer", "stranger"];
const LABELS: [&str; 5] = ["agent", "espalier", "done", "P1", "a/b&c?"];

/// What each pull request does to the file `price`.
const PATCH: &str = "@@ -1,2 +1,2 @@\n same\n-old\n+new\n";

#[derive(Default)]
pub struct Desk {
    pub tickets: Vec<Ticket>,
    /// The checks of every head: a name, and `pending`, `failure`, `success` or, on GitLab, `manual`.
    pub checks: Vec<(&'static str, &'static str)>,
    pub page_size: usize,
    /// Whether each line comment is refused, even on a line of the diff.
    pub refuses_anchors: bool,
    pub log: Vec<(Call, Reply)>,
    url: String,
    clock: u64,
}

#[derive(Clone, Default)]
pub struct Ticket {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub author: &'static str,
    pub labels: Vec<String>,
    pub closed: bool,
    pub blockers: Vec<u64>,
    pub code: Option<Code>,
    pub comments: Vec<Comment>,
    pub reviews: Vec<Review>,
    /// Who, when and what.
    events: Vec<(&'static str, u64, Event)>,
    updated: u64,
}

#[derive(Clone, Default)]
pub struct Code {
    pub branch: String,
    pub head: String,
    pub from_fork: bool,
    pub merged: bool,
    pub draft: bool,
}

#[derive(Clone, PartialEq)]
pub enum Event {
    Label(&'static str),
    Title,
    Body,
    /// On GitLab, a change to the body that also ticks a box in it.
    Tick,
    Push,
}

#[derive(Clone, Default)]
pub struct Comment {
    pub id: u64,
    pub by: &'static str,
    pub body: String,
    /// What Linear and Jira keep in place of a marker.
    pub key: Value,
    /// On GitLab, the line of `price` that its thread is on.
    pub line: Option<u64>,
    /// On GitLab, whether only members can read it.
    pub internal: bool,
}

#[derive(Clone)]
pub struct Review {
    id: u64,
    by: &'static str,
    /// As GitHub names it.
    pub state: &'static str,
    pub body: String,
    pub commit: String,
    pub remarks: Vec<(u64, String)>,
}

/// The clock moves a minute with each change, from a day long past.
fn time(tick: u64) -> String {
    jiff::Timestamp::from_second(1_700_000_000 + 60 * tick as i64).unwrap().to_string()
}

fn id_of(names: &[&str], name: &str) -> usize {
    names.iter().position(|other| *other == name).unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Desk {
    pub fn ticket(&mut self, number: u64) -> &mut Ticket {
        &mut self.tickets[number as usize - 1]
    }

    /// The ticket that a path or an id such as `ENG-3` names.
    fn named(&mut self, name: &str) -> &mut Ticket {
        self.ticket(name.trim_start_matches("ENG-").trim_end_matches(".diff").parse().unwrap())
    }

    fn touch(&mut self, number: u64) -> u64 {
        self.clock += 1;
        self.ticket(number).updated = self.clock;
        self.clock
    }

    /// Opens an issue that its author labels `agent`, as a template can.
    pub fn issue(&mut self, author: &'static str) -> u64 {
        let number = self.tickets.len() as u64 + 1;
        self.tickets.push(Ticket { number, title: format!("Issue {number}"), author, ..Ticket::default() });
        self.happen(number, author, Event::Label("agent"));
        number
    }

    pub fn pull(&mut self, author: &'static str, branch: &str, from_fork: bool) -> u64 {
        let number = self.issue(author);
        self.ticket(number).code = Some(Code { branch: branch.to_owned(), from_fork, ..Code::default() });
        self.happen(number, author, Event::Push);
        number
    }

    pub fn happen(&mut self, number: u64, by: &'static str, event: Event) {
        let now = self.touch(number);
        let ticket = self.ticket(number);
        match event {
            Event::Label(label) => ticket.relabel(&[label.to_owned()], &[]),
            Event::Title => ticket.title = format!("Title {now}"),
            Event::Body | Event::Tick => ticket.body = Some(format!("Body {now}")),
            Event::Push => ticket.code.as_mut().unwrap().head = format!("{now:040x}"),
        }
        ticket.events.push((by, now, event));
    }

    pub fn comment(&mut self, number: u64, comment: Comment) -> Comment {
        let comment = Comment { id: self.touch(number), ..comment };
        self.ticket(number).comments.push(comment.clone());
        comment
    }

    fn say(&mut self, number: u64, body: &Value, key: Value, line: Option<u64>) -> Comment {
        self.comment(number, Comment { id: 0, by: "robot", body: text(body), key, line, internal: false })
    }

    pub fn review(&mut self, number: u64, by: &'static str, state: &'static str, remark: &str) -> u64 {
        let (id, remarks) = (self.touch(number), vec![(2, remark.to_owned())]);
        self.ticket(number).reviews.push(Review { id, by, state, body: String::new(), commit: String::new(), remarks });
        id
    }

    fn open(&self, pulls: bool) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter().filter(move |ticket| !ticket.closed && ticket.code.is_some() == pulls)
    }

    /// Opens our own pull request, unless its branch has one.
    fn propose(&mut self, branch: &Value, body: &Value) -> Option<Ticket> {
        let is_taken = |code: &Code| code.branch == *branch && !code.from_fork;
        if self.open(true).any(|ticket| ticket.code.as_ref().is_some_and(is_taken)) {
            return None;
        }
        let number = self.pull("robot", &text(branch), false);
        self.ticket(number).body = Some(text(body));
        Some(self.ticket(number).clone())
    }

    /// The rows from `start` that fit a page, and where the next page starts.
    fn cut(&self, rows: Vec<Value>, start: usize) -> (Vec<Value>, Option<usize>) {
        let next = Some(start + self.page_size).filter(|next| *next < rows.len());
        (rows.into_iter().skip(start).take(self.page_size).collect(), next)
    }

    fn paged(&self, call: &Call, rows: impl IntoIterator<Item = Value>) -> Reply {
        let page = call.query("page").map_or(1, |page| page.parse().unwrap());
        let (rows, next) = self.cut(rows.into_iter().collect(), (page - 1) * self.page_size);
        let base = format!("{}{}", self.url, call.url.split("&page=").next().unwrap());
        let link = format!("<{base}&page=1>; rel=\"first\", <{base}&page={}>; rel=\"next\"", page + 1);
        if next.is_some() { Reply::ok(rows.into()).with("link", &link) } else { Reply::ok(rows.into()) }
    }
}

impl Ticket {
    fn relabel(&mut self, add: &[String], remove: &[String]) {
        self.labels.retain(|label| !add.contains(label) && !remove.contains(label));
        self.labels.extend_from_slice(add);
    }

    fn last(&self, event: &Event) -> Option<(&'static str, String)> {
        self.events.iter().rfind(|(_, _, other)| other == event).map(|(by, at, _)| (*by, time(*at)))
    }
}

pub struct Fake {
    pub name: &'static str,
    pub server: Server,
}

impl Fake {
    pub fn start(name: &'static str) -> Self {
        // Shown when a test fails.
        println!("as {name}");
        let server = Server::start(match name {
            "github" => hub::github,
            "gitea" => hub::gitea,
            "gitlab" => gitlab::serve,
            "linear" => linear::serve,
            _ => jira::serve,
        });
        Self { name, server }
    }

    pub fn desk(&self) -> MutexGuard<'_, Desk> {
        self.server.desk()
    }

    /// The item's id for a ticket.
    pub fn id(&self, number: u64) -> String {
        if FORGES.contains(&self.name) { number.to_string() } else { format!("ENG-{number}") }
    }

    pub fn settings(&self, more: Value) -> Value {
        let mut settings = match self.name {
            "linear" => json!({"team": "ENG"}),
            "jira" => json!({"project": "ENG"}),
            _ => json!({"repo": "acme/shop"}),
        };
        settings["url"] = self.desk().url.clone().into();
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        settings
    }

    pub fn source(&self, more: Value) -> Arc<dyn Source> {
        let names = ["GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN", "LINEAR_API_KEY", "JIRA_API_TOKEN"];
        let variables = [&names.map(|name| (name, TOKEN))[..], &[("JIRA_EMAIL", "robot@example.invalid")]].concat();
        crate::service(self.name, &variables).source(&self.settings(more)).unwrap()
    }

    pub fn issues(&self) -> Arc<dyn Source> {
        self.source(json!({"issues": {"labels": ["agent"]}}))
    }

    pub fn pulls(&self) -> Arc<dyn Source> {
        self.source(json!({"pulls": {}}))
    }

    /// Does each write, and then hangs up on the first that holds `part`.
    pub fn lose_answer_to(&self, part: &'static str) {
        let mut is_lost = false;
        self.server.intercept(move |call, desk, serve| {
            let reply = serve(call, desk);
            let loses = !is_lost && reply.status < 300 && call.body.to_string().contains(part);
            is_lost |= loses;
            if loses { Reply::none() } else { reply }
        });
    }
}
