//! The one HTTP client. It talks to a single origin, which alone ever sees the token.

mod address;
mod limits;
mod paging;
mod token;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

pub use address::{Address, encode, remote_parts};
use espalier_core::text::headline;
use espalier_engine::Trouble;
pub use paging::{Pages, check_page_count};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use token::{Scheme, Token, basic};
use ureq::http::{HeaderMap, Request};
use ureq::tls::{RootCerts, TlsConfig};

use crate::memo::Memo;

const MOST_BYTES: u64 = 64 << 20;
const MOST_REDIRECTS: usize = 5;

#[derive(Debug)]
pub struct Failure {
    /// The HTTP status, if the service itself refused. A rate limit has none.
    pub status: Option<u16>,
    pub trouble: Trouble,
}

pub type Answer<T> = Result<T, Failure>;

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { status: None, trouble: message.into() }
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        failure.trouble
    }
}

/// `None` if the service refused with one of `statuses`.
pub fn unless<T>(statuses: &[u16], answer: Answer<T>) -> Answer<Option<T>> {
    match answer {
        Err(Failure { status: Some(status), .. }) if statuses.contains(&status) => Ok(None),
        other => other.map(Some),
    }
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The headers of a 304 replace those that were stored. They can link an unchanged page to a new one.
    fn with_headers(&self, newer: HeaderMap) -> Self {
        let mut headers = self.headers.clone();
        headers.extend(newer);
        Self { status: self.status, headers, body: self.body.clone() }
    }
}

pub struct Client {
    service: &'static str,
    /// Paths are relative to this.
    api: Address,
    pub token: Token,
    agent: ureq::Agent,
    /// Replies with an `ETag`, by URL.
    tagged: Memo<String, Arc<Reply>>,
}

impl Client {
    pub fn new(service: &'static str, api: Address, token: Token) -> Self {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let mut config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("espalier/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(Duration::from_mins(1)));
        if api.is_loopback() {
            config = config.proxy(None);
        }
        Self { service, api, token, agent: config.build().into(), tagged: Memo::new(Duration::from_hours(1)) }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Answer<T> {
        self.read(&self.json(&*self.fetch(path)?)?)
    }

    pub fn get_text(&self, path: &str) -> Answer<String> {
        Ok(self.fetch(path)?.body.clone())
    }

    /// Sends `body`, or nothing if it is null. It is never sent twice.
    pub fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: &Value) -> Answer<T> {
        self.read(&self.json(&self.exchange(method, path, body, None)?)?)
    }

    /// The `data` of an answer without errors. Partial data is a failure.
    pub fn graphql(&self, path: &str, query: &str, variables: Value) -> Answer<Value> {
        let reply = self.exchange("POST", path, &json!({"query": query, "variables": variables}), None)?;
        let mut answer = self.json(&reply)?;
        if answer["errors"].as_array().is_some_and(|errors| !errors.is_empty()) || !answer["data"].is_object() {
            return Err(self.refusal("POST", path, &reply));
        }
        Ok(answer["data"].take())
    }

    pub fn read<T: DeserializeOwned>(&self, value: &Value) -> Answer<T> {
        T::deserialize(value).map_err(|error| self.unreadable(&error))
    }

    fn json(&self, reply: &Reply) -> Answer<Value> {
        if reply.body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&reply.body).map_err(|error| self.unreadable(&error))
    }

    fn unreadable(&self, error: &serde_json::Error) -> Failure {
        let (service, api, error) = (self.service, &self.api, self.quote(&error.to_string()));
        format!("{api} did not answer as {service} does ({error}); check `url`").into()
    }

    /// A GET that asks only for a change, if an earlier reply is at hand.
    fn fetch(&self, path: &str) -> Answer<Arc<Reply>> {
        let url = self.url(path)?;
        let known = self.tagged.get(&url);
        let reply = self.exchange("GET", &url, &Value::Null, known.as_ref().and_then(|known| known.header("etag")))?;
        let reply = Arc::new(match known {
            Some(known) if reply.status == 304 => known.with_headers(reply.headers),
            _ => reply,
        });
        if reply.header("etag").is_some() && !paging::could_gain_a_page(&url, &reply) {
            self.tagged.put(url, reply.clone());
        }
        Ok(reply)
    }

    fn exchange(&self, method: &str, path: &str, body: &Value, etag: Option<&str>) -> Answer<Reply> {
        let mut url = self.url(path)?;
        for _ in 0..=MOST_REDIRECTS {
            let reply = self.once(method, &url, body, etag)?;
            let follows = matches!((reply.status, method), (307 | 308, _) | (301..=303, "GET"));
            match reply.header("location").filter(|_| follows) {
                Some(to) if to.starts_with('/') => url = format!("{}{to}", self.api.origin()),
                Some(to) => url = self.own(to)?,
                None if reply.status / 100 == 2 || (reply.status == 304 && etag.is_some()) => return Ok(reply),
                None => return Err(self.refusal(method, &url, &reply)),
            }
        }
        Err(format!("{} redirects without end; check `url`", self.api).into())
    }

    fn once(&self, method: &str, url: &str, body: &Value, etag: Option<&str>) -> Answer<Reply> {
        let mut request = Request::builder().method(method).uri(url);
        request = request.header("accept", "application/json").header("authorization", self.token.header()?);
        if let Some(etag) = etag {
            request = request.header("if-none-match", etag);
        }
        let sent = if body.is_null() {
            request.body(()).map(|request| self.agent.run(request))
        } else {
            request.header("content-type", "application/json").body(body.to_string()).map(|it| self.agent.run(it))
        };
        let lost = |error: &dyn std::error::Error| {
            let (origin, error) = (self.api.origin(), self.quote(&error.to_string()));
            Failure::from(format!("no whole answer came from {origin} ({error}); check the network and `url`"))
        };
        let (head, body) = sent.map_err(|error| lost(&error))?.map_err(|error| lost(&error))?.into_parts();
        // Counted here, as the library's own limit is on the bytes before they are unpacked.
        let mut bytes = Vec::new();
        if body.into_reader().take(MOST_BYTES).read_to_end(&mut bytes).map_err(|error| lost(&error))? as u64
            == MOST_BYTES
        {
            let message = format!("{} gave an answer of more than {} MB", self.service, MOST_BYTES >> 20);
            return Err(Failure { status: Some(413), trouble: message.into() });
        }
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: String::from_utf8_lossy(&bytes).into() })
    }

    fn url(&self, path: &str) -> Answer<String> {
        if path.starts_with('/') { Ok(format!("{}{path}", self.api)) } else { self.own(path) }
    }

    /// `url`, if the token may go there.
    fn own(&self, url: &str) -> Answer<String> {
        if self.api.shares_origin_with(url) {
            return Ok(url.to_owned());
        }
        let (origin, other) = (self.api.origin(), self.quote(url.split('?').next().unwrap_or_default()));
        Err(format!("{origin} points to {other}, where the token must not go; if it has moved, change `url`").into())
    }

    fn refusal(&self, method: &str, url: &str, reply: &Reply) -> Failure {
        let service = self.service;
        let json = serde_json::from_str(&reply.body).unwrap_or(Value::Null);
        if let Some(until) = limits::limited_until(reply, &json, jiff::Timestamp::now()) {
            let message = format!("{service}'s rate limit is reached, until {until:.0}");
            return Failure { status: None, trouble: Trouble { message, until: Some(until) } };
        }
        let fix = match reply.status {
            401 => format!("; check {}", self.token.forget()),
            403 => "; check what the token is allowed to do".to_owned(),
            404 => "; check the names in the workflow, and that the token can see them".to_owned(),
            _ => String::new(),
        };
        let path = url.split('?').next().unwrap_or_default().trim_start_matches(self.api.origin());
        let (status, path, said) = (reply.status, self.quote(path), self.quote(&complaint(&json, &reply.body)));
        let message = format!("{service} answered {method} {path} with {status}: {said}{fix}");
        Failure { status: Some(status), trouble: message.into() }
    }

    /// A server's words, fit for one line of a message.
    fn quote(&self, text: &str) -> String {
        headline(&self.token.redact(text), 300)
    }
}

/// The messages in an error's body, wherever the service keeps them.
fn complaint(json: &Value, body: &str) -> String {
    let mut said = Vec::new();
    for part in ["message", "error", "errorMessages", "errors"].map(|key| &json[key]) {
        for part in part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice) {
            match part.get("message").unwrap_or(part) {
                Value::String(text) => said.push(text.clone()),
                Value::Object(fields) if !fields.is_empty() => said.push(part.to_string()),
                _ => {}
            }
        }
    }
    match body.trim() {
        _ if !said.is_empty() => said.join(", "),
        text if text.is_empty() || text.starts_with('<') => "no reason given".to_owned(),
        text => text.to_owned(),
    }
}
