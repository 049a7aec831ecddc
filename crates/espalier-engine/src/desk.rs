//! How work reaches its conductor: a loopback socket that belongs to one attempt, and a secret for it.
//! Each connection carries one line of JSON each way.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use espalier_core::text::nearest;
use espalier_core::tool::ToolSpec;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The variable in which work finds its desk.
pub const VARIABLE: &str = espalier_agents::TOOLS_VARIABLE;
const LARGEST_REQUEST: u64 = 4 << 20;
const MOST_CALLERS: usize = 64;

/// The tools that an agent can call. An error is a message for that agent.
pub trait Toolbox: Sync {
    fn list(&self) -> Result<Vec<ToolSpec>, String>;
    fn call(&self, name: &str, input: &Value) -> Result<String, String>;
}

impl Toolbox for Vec<&dyn Toolbox> {
    fn list(&self) -> Result<Vec<ToolSpec>, String> {
        Ok(self.iter().map(|toolbox| toolbox.list()).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn call(&self, name: &str, input: &Value) -> Result<String, String> {
        if !input.is_object() {
            return Err("a tool's input is a JSON object, as in '{\"text\": \"Hello\"}'".to_owned());
        }
        for toolbox in self {
            if toolbox.list()?.iter().any(|spec| spec.name == name) {
                return toolbox.call(name, input);
            }
        }
        let names: Vec<_> = self.list()?.into_iter().map(|spec| spec.name).collect();
        Err(match nearest(name, names.iter().map(String::as_str)) {
            Some(near) => format!("there is no tool `{name}`; did you mean `{near}`?"),
            None => format!("there is no tool `{name}`; use one of: {}", names.join(", ")),
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    List,
    Call { name: String, input: Value },
}

pub(crate) struct Desk {
    listener: TcpListener,
    secret: String,
}

impl Desk {
    pub fn open() -> io::Result<Self> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, secret: hex::encode(secret) })
    }

    /// The value of [`VARIABLE`].
    pub fn address(&self) -> io::Result<String> {
        Ok(format!("{}/{}", self.listener.local_addr()?, self.secret))
    }

    /// Answers calls while `work` runs, and returns once the last call has ended too.
    pub fn serve<T>(&self, toolbox: &dyn Toolbox, work: impl FnOnce() -> T) -> T {
        let (is_closed, callers) = (AtomicBool::new(false), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for stream in self.listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)).flatten() {
                    if callers.load(Ordering::SeqCst) < MOST_CALLERS {
                        callers.fetch_add(1, Ordering::SeqCst);
                        let callers = &callers;
                        _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                            _ = self.answer(&stream, toolbox);
                            callers.fetch_sub(1, Ordering::SeqCst);
                        });
                    }
                }
            });
            let _closing = Closing { desk: self, is_closed: &is_closed };
            work()
        })
    }

    fn answer(&self, mut stream: &TcpStream, toolbox: &dyn Toolbox) -> io::Result<()> {
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.set_write_timeout(Some(Duration::from_secs(5)))?;
        let mut secret = vec![0; self.secret.len()];
        stream.read_exact(&mut secret)?;
        if secret != self.secret.as_bytes() {
            return Ok(());
        }
        let mut line = String::new();
        BufReader::new(stream.take(LARGEST_REQUEST)).read_line(&mut line)?;
        let reply = match serde_json::from_str(&line) {
            Ok(Request::List) => toolbox.list().map(|specs| serde_json::json!(specs)),
            Ok(Request::Call { name, input }) => toolbox.call(&name, &input).map(Value::from),
            Err(error) => Err(format!("the request cannot be read: {error}")),
        };
        stream.write_all(format!("{}\n", serde_json::json!(reply)).as_bytes())
    }
}

/// Wakes the listener so that it can end, even if the work panics.
struct Closing<'a> {
    desk: &'a Desk,
    is_closed: &'a AtomicBool,
}

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        _ = self.desk.listener.local_addr().and_then(TcpStream::connect);
    }
}

/// The other end: the tools of the attempt that this process is part of.
pub struct AttemptTools(String);

impl AttemptTools {
    /// `None` unless this process is the work of an attempt that has tools.
    pub fn here() -> Option<Self> {
        std::env::var(VARIABLE).ok().filter(|address| !address.is_empty()).map(Self)
    }

    /// The tools of a turn, for an agent that runs in this process.
    pub fn of(turn: &espalier_agents::Turn) -> Option<Self> {
        Some(Self(turn.launch.env.get(std::ffi::OsStr::new(VARIABLE))?.to_str()?.to_owned()))
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, String> {
        let (address, secret) = self.0.split_once('/').unwrap_or_default();
        let request = format!("{secret}{}\n", serde_json::json!(request));
        if request.len() as u64 > LARGEST_REQUEST {
            return Err(format!("the input is larger than {} MB; send less", LARGEST_REQUEST >> 20));
        }
        let exchange = || -> io::Result<Result<T, String>> {
            let mut stream = TcpStream::connect(address)?;
            stream.write_all(request.as_bytes())?;
            Ok(serde_json::from_reader(BufReader::new(stream))?)
        };
        exchange().map_err(|error| format!("the conductor does not answer ({error}); this attempt may be over"))?
    }
}

impl Toolbox for AttemptTools {
    fn list(&self) -> Result<Vec<ToolSpec>, String> {
        self.ask(&Request::List)
    }

    fn call(&self, name: &str, input: &Value) -> Result<String, String> {
        self.ask(&Request::Call { name: name.to_owned(), input: input.clone() })
    }
}
