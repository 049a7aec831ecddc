//! Just enough of an HTTP server: one request a connection, with `ETag`s, and a way to hang up.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Desk;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// The path and the query.
    pub url: String,
    pub authorization: String,
    pub body: Value,
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Call {
    pub fn segments(&self) -> Vec<String> {
        self.url.split('?').next().unwrap().split('/').skip(1).map(decode).collect()
    }

    pub fn parameters(&self) -> Vec<(String, String)> {
        let pairs = self.url.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), decode(value))).collect()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        self.parameters().into_iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    pub fn is_for_a_later_page(&self) -> bool {
        let by_cursor = self.body["variables"]["after"].is_string() && self.body.to_string().contains("query Issues");
        let by_number = self.query("page").is_some_and(|page| page != "1") && !self.url.contains("/labels?");
        by_number || by_cursor || self.query("nextPageToken").is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Text is sent as it is, and null as nothing.
    pub body: Value,
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self::new(status, json!({"message": message}))
    }

    pub fn none() -> Self {
        Self::new(0, Value::Null)
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }
}

type Serve = fn(&Call, &mut Desk) -> Reply;
type Interceptor = Box<dyn FnMut(&Call, &mut Desk, Serve) -> Reply + Send>;

struct Shared {
    desk: Mutex<Desk>,
    interceptor: Mutex<Interceptor>,
}

pub struct Server(Arc<Shared>);

impl Server {
    pub fn start(serve: Serve) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let desk = Desk { url: format!("http://{}", listener.local_addr().unwrap()), page_size: 3, ..Desk::default() };
        let interceptor: Interceptor = Box::new(|call, desk, serve| serve(call, desk));
        let shared = Arc::new(Shared { desk: desk.into(), interceptor: interceptor.into() });
        let server = Self(shared.clone());
        std::thread::spawn(move || listener.incoming().for_each(|stream| answer(&stream.unwrap(), &shared, serve)));
        server
    }

    pub fn desk(&self) -> MutexGuard<'_, Desk> {
        self.0.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn url(&self) -> String {
        self.desk().url.clone()
    }

    pub fn intercept(&self, interceptor: impl FnMut(&Call, &mut Desk, Serve) -> Reply + Send + 'static) {
        *self.0.interceptor.lock().unwrap() = Box::new(interceptor);
    }

    pub fn always(&self, reply: Reply) {
        self.intercept(move |_, _, _| reply.clone());
    }

    pub fn mend(&self) {
        self.intercept(|call, desk, serve| serve(call, desk));
    }
}

fn answer(mut stream: &TcpStream, shared: &Shared, serve: Serve) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let mut words = head[0].split(' ').map(str::to_owned);
    let (method, url) = (words.next().unwrap(), words.next().unwrap());
    let authorization = header("authorization").unwrap_or_default().to_owned();
    let call = Call { method, url, authorization, body: serde_json::from_slice(&body).unwrap_or_default() };

    let mut desk = shared.desk.lock().unwrap();
    let mut reply = shared.interceptor.lock().unwrap()(&call, &mut desk, serve);
    let mut text = match &reply.body {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        json => json.to_string(),
    };
    if call.method == "GET" && reply.status == 200 {
        // A real tag covers only the body, but no real server cuts a page shorter than it was asked to.
        let links = (desk.page_size < 100).then_some(&reply.headers);
        let etag = format!("W/\"{}\"", espalier_core::version::digest(&(&text, links)));
        if header("if-none-match") == Some(&etag) {
            // GitLab keeps the headers.
            reply.headers.retain(|_| call.url.starts_with("/api/v4/"));
            (reply.status, reply.body, text) = (304, Value::Null, String::new());
        }
        reply = reply.with("etag", &etag);
    }
    desk.log.push((call, reply.clone()));
    if reply.status != 0 {
        let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (status, length) = (reply.status, text.len());
        let whole =
            format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{text}");
        _ = stream.write_all(whole.as_bytes());
    }
}
