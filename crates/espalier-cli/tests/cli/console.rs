//! The console over HTTP. Its page is tested in a browser, by the files in crates/espalier-console/browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

struct Console {
    process: Background,
    host: String,
    token: String,
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

impl Console {
    fn start(w: &World, args: &[&str]) -> Self {
        let mut command = w.command(ESPALIER);
        let mut child =
            command.args(args).args(["--port", "0"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stream: Box<dyn Read> = match args.contains(&"--json") {
            true => Box::new(child.stderr.take().unwrap()),
            false => Box::new(child.stdout.take().unwrap()),
        };
        let (process, url) = (Background(child), BufReader::new(stream).lines().next().unwrap().unwrap());
        let (host, token) = url.strip_prefix("http://").and_then(|rest| rest.split_once("/?token=")).expect(&url);
        Self { process, host: host.to_owned(), token: token.to_owned() }
    }

    /// A request with a body is a POST.
    fn send(&self, path: &str, headers: &[&str], body: &str) -> Reply {
        let method = if body.is_empty() { "GET" } else { "POST" };
        let host = format!("Host: {}", self.host);
        let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then_some(&*host);
        let headers: String = headers.iter().copied().chain(host).map(|header| format!("{header}\r\n")).collect();
        let request = format!("{method} {path} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    fn get(&self, report: &str) -> Value {
        serde_json::from_str(&self.send(&format!("/api/{report}"), &[&self.bearer()], "").body).unwrap()
    }

    /// The key of the latest plan, once there is one.
    fn plan(&self) -> String {
        eventually("a plan", || self.get("pulse")["plans"][0].is_object());
        self.get("pulse")["plans"][0]["key"].as_str().unwrap().to_owned()
    }

    fn begin(&self, action: Value) {
        let body = with(action, json!({"plan": self.plan()})).to_string();
        let reply = self.send("/api/actions", &[&self.bearer(), JSON], &body);
        assert_eq!(reply.status, 200, "{}", reply.body);
    }

    /// Returns the action's outcome.
    fn act(&self, action: Value) -> Value {
        self.begin(action);
        let outcome = || self.get("pulse")["actions"].as_array().unwrap().last().unwrap()["outcome"].clone();
        eventually("the action to end", || outcome().is_object());
        outcome()
    }
}

const JSON: &str = "Content-Type: application/json";

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap_or_else(|| panic!("{rows}")).iter().map(|row| &row[key]).collect()
}

#[test]
fn every_request_needs_the_token_and_the_cookie_opens_only_the_page() {
    let w = World::new();
    let (console, other) = (Console::start(&w, &["console"]), Console::start(&w, &["console", "--json"]));
    assert!(console.host.starts_with("127.0.0.1:"));
    let first = console.send(&format!("/?token={}", console.token), &[], "");
    assert!(first.status == 200 && first.head.contains("default-src 'none'"), "{}", first.head);
    let cookie_of = |reply: &Reply| {
        let line = reply.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
        assert!(line.contains("HttpOnly"));
        format!("Cookie: {}", line.split(';').next().unwrap())
    };
    let (cookie, others) = (cookie_of(&first), cookie_of(&other.send(&format!("/?token={}", other.token), &[], "")));
    assert_ne!(cookie.split('=').next(), others.split('=').next());
    let pass = format!("Authorization: Bearer {}", cookie.split('=').nth(1).unwrap());

    for path in ["/", "/main.js", "/missing", "/api/pulse", "/?token=", &format!("/?token={}", other.token)] {
        for header in ["Accept: */*", "Authorization: Bearer ", &other.bearer(), &others, &pass] {
            assert_eq!(console.send(path, &[header], "").status, 401, "{path} with {header}");
        }
    }
    assert_eq!(console.send("/main.js", &[&cookie], "").status, 200);
    assert_eq!(console.send("/api/pulse", &[&cookie], "").status, 401);
    assert_eq!(console.send("/api/actions", &[&cookie, JSON], "{}").status, 401);
    assert_eq!(console.send("/../Cargo.toml", &[&cookie], "").status, 404);
    assert_eq!(console.get("pulse")["plans"], json!([]));
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let w = World::new();
    let console = Console::start(&w, &["console"]);
    let status = |header: &str| console.send("/api/pulse", &[&console.bearer(), header], "").status;
    for header in [
        "Host: example.invalid",
        "Host: 127.0.0.1.example.invalid",
        "Host: localhost:80@example.invalid",
        "Host: ",
        "Origin: http://example.invalid",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ] {
        assert_eq!(status(header), 403, "{header}");
    }
    assert_eq!(status(&format!("Origin: http://{}", console.host)), 200);
    assert_eq!(status("Host: localhost:9000"), 200, "a forwarded port");

    let taken = console.host.split(':').nth(1).unwrap();
    w.espalier(&["console", "--port", taken]).exits(2).says("choose another with `--port`");
}

#[test]
fn a_live_run_is_reported_as_it_goes_and_kept_afterwards() {
    let mut w = World::new();
    w.env.insert("LONG_TOKEN".into(), "made-up-".repeat(20).into());
    let script = format!("[ $ESPALIER_ATTEMPT = 1 ] && touch wrong && exit; echo thinking; {UNTIL_GO}; touch done");
    let slow = with(asks("test -f done"), json!({"needs": ["first"], "env": ["LONG_TOKEN"]}));
    let plan = w.plan(&script, json!({"first": makes("first"), "slow": slow}));
    let mut beside = Console::start(&w, &["run", &plan, "--console", "--json"]);
    let key = beside.plan();
    let task = format!("plan={key}&task=slow");
    let live = || beside.get(&format!("task?{task}"))["climbs"][1].clone();
    let text = || beside.get(&format!("transcript?{task}&transcript={}", live()["transcript"].as_str().unwrap_or("")));
    eventually("the agent's words", || text()["text"].as_str().is_some_and(|text| text.ends_with("\nthinking\n")));
    eventually("its rung", || beside.get(&format!("board?plan={key}"))["cards"][1]["rung"] == "work");
    assert_eq!(beside.get(&format!("run?plan={key}&run=1"))["running"], true);
    write(&w.probe, &[("go", "")]);
    assert_eq!(beside.process.code(), Some(0));

    w.run(&plan).exits(0);
    let console = Console::start(&w, &["console"]);
    assert_eq!(column(&console.get(&format!("runs?plan={key}"))["runs"], "attempts"), [3], "the second did nothing");
    let run = console.get(&format!("run?plan={key}&run=1"));
    assert_eq!(column(&run["lanes"], "is_critical"), [true, true]);
    assert_eq!(column(&run["by_agent"], "attempts"), [2]);
    let climbs = &console.get(&format!("task?{task}"))["climbs"];
    assert_eq!(column(climbs, "verified"), [false, true]);
    assert_eq!(column(&climbs[0]["steps"], "rung"), ["base", "baseline", "work", "seal", "oracle"]);
    assert_eq!(column(&climbs[0]["steps"], "failed"), [false, false, false, false, true]);
    for unknown in
        ["board?plan=..", &format!("task?{task}x"), &format!("transcript?{task}&transcript=../../../../HEAD")]
    {
        assert!(console.get(unknown)["next"].is_string(), "{unknown}");
    }
}

#[test]
fn actions_report_what_came_of_them() {
    let w = World::new();
    let plan = w
        .plan("touch wrong", json!({"good": makes("good"), "bad": with(asks("test -f done"), json!({"attempts": 1}))}));
    w.run(&plan).exits(1);
    let console = Console::start(&w, &["console"]);
    let outcome = console.act(json!({"action": "retry", "task": "bad", "note": "Try harder."}));
    assert!(outcome["is_good"] == false && w.probed("fake.prompt").contains("Try harder."), "{outcome}");
    assert_eq!(console.act(json!({"action": "skip", "task": "bda"}))["next"], "did you mean `bad`?");

    write(&w.repo, &[("good", "The user's own.\n")]);
    let held = console.act(json!({"action": "land"}));
    assert!(held["is_good"] == false && held["message"].as_str().unwrap().contains("`good` did not land"), "{held}");
    w.sh("rm good; git switch -qc elsewhere");
    assert_eq!(console.act(json!({"action": "land"}))["message"], "Landed 1 task on `main`.");
    assert!(w.files("main").contains("good") && !w.files("elsewhere").contains("good"));
}

#[test]
fn closing_the_console_seals_the_work_of_a_retry_that_it_began() {
    let w = World::new();
    let script =
        format!("touch try-$ESPALIER_ATTEMPT; [ $ESPALIER_ATTEMPT = 1 ] && exit; echo $$ > $P/pids; {UNTIL_GO}");
    let plan = w.plan(&script, json!({"a": with(asks("test -f done"), json!({"attempts": 1}))}));
    w.run(&plan).exits(1);
    let mut console = Console::start(&w, &["console"]);
    console.begin(json!({"action": "retry", "task": "a"}));
    eventually("the agent", || !w.probed("pids").is_empty());
    console.process.signal(Signal::INT);
    assert_eq!(console.process.code(), Some(130));
    w.await_no_survivors();
    w.espalier(&["show", "a", "--diff"]).says("try-2");
}

fn in_a_browser(file: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../espalier-console/browser").join(file);
    Output::of(Command::new("node").args(["--test", "--test-reporter=spec"]).arg(file).env("ESPALIER_BIN", ESPALIER))
        .exits(0);
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_page_works() {
    in_a_browser("page.test.js");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_page_draws_an_experiment() {
    in_a_browser("eval.test.js");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_page_is_accessible() {
    in_a_browser("accessibility.test.js");
}

#[test]
#[ignore = "needs scripts/test-real"]
fn the_page_lays_out_graphs_and_reads_patches() {
    in_a_browser("logic.test.js");
}
