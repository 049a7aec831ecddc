//! Finds a service's credentials, when they are first needed.

use std::process::{Command, Stdio};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Variables;
use crate::memo::lock;

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// How a token is put in the `Authorization` header.
#[derive(Clone, Copy)]
pub enum Scheme {
    Bearer,
    /// Bare if it has this prefix, and as a bearer otherwise.
    BareIf(&'static str),
    /// As the password of the user whom this variable names.
    BasicAs(&'static str),
}

pub struct Token {
    variables: Variables,
    /// Variables that may hold it, best first.
    pub names: Vec<String>,
    scheme: Scheme,
    /// The host to ask `gh` about if none does.
    gh_host: Option<String>,
    from_gh: Mutex<Option<String>>,
}

impl Token {
    /// `chosen` is the workflow's own choice of variable, which replaces all other places.
    pub fn new(variables: &Variables, chosen: Option<String>, usual: &[&str], scheme: Scheme) -> Self {
        let names = chosen.map_or_else(|| usual.iter().map(|name| name.to_string()).collect(), |name| vec![name]);
        Self { variables: variables.clone(), names, scheme, gh_host: None, from_gh: Mutex::default() }
    }

    pub fn or_from_gh(self, gh_host: Option<String>) -> Self {
        Self { gh_host, ..self }
    }

    pub fn secret(&self) -> Result<String, String> {
        let Some(secret) = self.in_variables().or_else(|| self.ask_gh()) else {
            let login = self.gh_host.as_ref().map(|host| format!(", or run `gh auth login --hostname {host}`"));
            return Err(format!("there is no token; set {}{}", self.names.join(" or "), login.unwrap_or_default()));
        };
        if !secret.chars().all(|c| c.is_ascii_graphic()) {
            return Err(format!("the token has a character that no token has; check {}", self.place()));
        }
        Ok(secret)
    }

    pub(super) fn header(&self) -> Result<String, String> {
        let secret = self.secret()?;
        Ok(match self.scheme {
            Scheme::BareIf(prefix) if secret.starts_with(prefix) => secret,
            Scheme::Bearer | Scheme::BareIf(_) => format!("Bearer {secret}"),
            Scheme::BasicAs(name) => {
                let missing = || format!("{name} is not set; set it to the account that the token belongs to");
                basic(&self.variable(name).ok_or_else(missing)?, &secret)
            }
        })
    }

    /// Lets go of a token that was refused, and says where it came from.
    pub(super) fn forget(&self) -> String {
        *lock(&self.from_gh) = None;
        self.place()
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let Some(secret) = self.in_variables().or_else(|| lock(&self.from_gh).clone()) else { return text.to_owned() };
        let header = self.header().unwrap_or_else(|_| secret.clone());
        text.replace(header.rsplit(' ').next().unwrap_or(&secret), "[token]").replace(&secret, "[token]")
    }

    fn place(&self) -> String {
        let name = self.names.iter().find(|name| self.variable(name).is_some());
        name.map_or("`gh auth status`".to_owned(), |name| format!("the token in {name}"))
    }

    fn variable(&self, name: &str) -> Option<String> {
        (self.variables)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn in_variables(&self) -> Option<String> {
        self.names.iter().find_map(|name| self.variable(name))
    }

    fn ask_gh(&self) -> Option<String> {
        let mut known = lock(&self.from_gh);
        if known.is_none() {
            let mut gh = Command::new("gh");
            gh.args(["auth", "token", "--hostname", self.gh_host.as_ref()?]).env("PATH", self.variable("PATH")?);
            let output = gh.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
            *known = Some(String::from_utf8_lossy(&output.stdout).trim().to_owned()).filter(|it| !it.is_empty());
        }
        known.clone()
    }
}
