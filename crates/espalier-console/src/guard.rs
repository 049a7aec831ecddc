//! Who may ask for what.
//!
//! A browser sends its cookies to every port of a host, and so to any server that an agent starts on loopback.
//! The cookie therefore holds a pass that opens only the page's own files. Data and actions need the token, which
//! the page keeps in storage that belongs to this port alone.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::Shared;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

/// They die with this process, so whoever takes the port next learns nothing from an old tab.
pub struct Keys {
    pub token: String,
    pass: String,
}

impl Keys {
    pub fn new() -> std::io::Result<Self> {
        let secret = || {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes).map(|()| hex::encode(bytes)).map_err(std::io::Error::other)
        };
        Ok(Self { token: secret()?, pass: secret()? })
    }

    /// Returns the cookie to set, if the request is let in and has earned one.
    fn judge(&self, uri: &Uri, headers: &HeaderMap) -> Result<Option<String>, (StatusCode, &'static str)> {
        let values = |name| headers.get_all(name).iter().map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let foreign = (StatusCode::FORBIDDEN, "The console answers only its own page, at 127.0.0.1 or localhost.\n");
        let [host] = values(header::HOST).collect::<Vec<_>>()[..] else { return Err(foreign) };
        let port = loopback_port(host).ok_or(foreign)?;
        if values(header::ORIGIN).any(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err(foreign);
        }

        let is = |secret: &str, given: &str| bool::from(secret.as_bytes().ct_eq(given.as_bytes()));
        let in_query = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.strip_prefix("token="));
        let in_header = values(header::AUTHORIZATION).filter_map(|value| value.strip_prefix("Bearer "));
        let has_token = in_query.chain(in_header).any(|given| is(&self.token, given));
        // Named for the port, so that two consoles do not put each other out.
        let name = format!("espalier-{port}=");
        let mut cookies = values(header::COOKIE).flat_map(|cookies| cookies.split(';'));
        let has_pass =
            cookies.any(|cookie| cookie.trim().strip_prefix(&name).is_some_and(|given| is(&self.pass, given)));
        match (has_token, uri.path().starts_with("/api")) {
            (true, true) => Ok(None),
            (true, false) => Ok(Some(format!("{name}{}; Path=/; Max-Age=2592000; HttpOnly; SameSite=Lax", self.pass))),
            (false, false) if has_pass => Ok(None),
            (false, _) => Err((
                StatusCode::UNAUTHORIZED,
                "This console needs its token. Open the link that `espalier console` printed, then come back here.\n",
            )),
        }
    }
}

/// Any port will do, as `ssh -L` may forward from another.
fn loopback_port(host: &str) -> Option<u16> {
    let rest = ["127.0.0.1", "localhost", "[::1]"].iter().find_map(|name| host.strip_prefix(name))?;
    if rest.is_empty() { Some(80) } else { rest.strip_prefix(':')?.parse().ok() }
}

pub async fn admit(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let mut response = match shared.keys.judge(request.uri(), request.headers()) {
        Ok(cookie) => (cookie.map(|cookie| [(header::SET_COOKIE, cookie)]), next.run(request).await).into_response(),
        Err(refusal) => refusal.into_response(),
    };
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
