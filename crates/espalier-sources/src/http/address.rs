//! Where a server is.

use std::fmt;
use std::net::IpAddr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Uri;

/// `text` as one segment of a path, or one value of a query.
pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let dots_only = text.chars().all(|c| c == '.');
    utf8_percent_encode(text, if dots_only { NON_ALPHANUMERIC } else { RESERVED }).to_string()
}

/// An HTTP URL with no credentials, query or final slash.
#[derive(Clone)]
pub struct Address {
    origin: String,
    host: String,
    path: String,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let text = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        let uri: Uri = text.parse().ok().filter(|_| !text.contains(['?', '#']))?;
        let (host, path) = (uri.host()?.to_ascii_lowercase(), uri.path().trim_end_matches('/').to_owned());
        Some(Self { origin: origin_of(&uri)?, host, path })
    }

    pub fn https(host: &str) -> Self {
        Self { origin: format!("https://{host}"), host: host.to_owned(), path: String::new() }
    }

    pub fn join(&self, path: &str) -> Self {
        Self { path: format!("{}{path}", self.path), ..self.clone() }
    }

    /// This address without `ending`, for those who name a server by its API.
    pub fn without(mut self, ending: &str) -> Self {
        self.path = self.path.trim_end_matches(ending).to_owned();
        self
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The host, with its port if that is not the usual one.
    pub fn authority(&self) -> &str {
        self.origin.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub fn shares_origin_with(&self, url: &str) -> bool {
        url.parse().ok().and_then(|uri| origin_of(&uri)).is_some_and(|origin| origin == self.origin)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.origin, self.path)
    }
}

fn origin_of(uri: &Uri) -> Option<String> {
    let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str().to_ascii_lowercase());
    let usual_port = match scheme {
        "https" => ":443",
        "http" => ":80",
        _ => return None,
    };
    let authority = authority.strip_suffix(usual_port).unwrap_or(&authority);
    (!authority.contains('@')).then(|| format!("{scheme}://{authority}"))
}

/// The host and the repository's path in a git remote's URL, in either of git's spellings.
pub fn remote_parts(remote: &str) -> Option<(String, String)> {
    let (authority, path) = match remote.trim().split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => remote.trim().split_once(':').filter(|(host, _)| !host.contains('/'))?,
    };
    let host = authority.rsplit('@').next()?.split(':').next()?.to_ascii_lowercase();
    let path = path.trim_matches('/');
    Some((host, path.strip_suffix(".git").unwrap_or(path).to_owned()))
}
