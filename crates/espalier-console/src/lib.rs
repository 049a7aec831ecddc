//! The web console: a page, embedded here, and the JSON that it reads. It knows only the engine's public API,
//! so it works the same beside a conductor and in a process of its own.

mod actions;
mod api;
mod guard;
mod page;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::Router;
use espalier_engine::{Error, Project, Result};
use tokio::sync::oneshot;

use crate::actions::Actions;
use crate::guard::Keys;

/// Opens the repository. Each action gets a `Project` of its own, as a command would.
pub type OpenProject = fn() -> Result<Project>;

/// A console that serves until it is dropped. Dropping it interrupts the actions that it began, and waits until
/// their work is sealed.
pub struct Console {
    url: String,
    shared: Arc<Shared>,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    project: Project,
    keys: Keys,
    actions: Actions,
}

impl Console {
    /// Listens on the loopback interface, and serves from a thread of its own.
    pub fn start(open: OpenProject, port: Option<u16>) -> Result<Self> {
        let broken = |error: std::io::Error| Error::System(format!("cannot start the console: {error}"));
        let project = open()?;
        let listener = listen(&project, port)?;
        let keys = Keys::new().map_err(broken)?;
        let url = format!("http://{}/?token={}", listener.local_addr().map_err(broken)?, keys.token);
        let shared = Arc::new(Shared { project, keys, actions: Actions::new(open) });
        let routes = Router::new()
            .nest("/api", api::routes())
            .fallback(page::serve)
            .layer(axum::middleware::from_fn_with_state(shared.clone(), guard::admit))
            .with_state(shared.clone());
        let server = Some(serve(listener, routes).map_err(broken)?);
        Ok(Self { url, shared, server })
    }

    /// Its address, with the token.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            _ = thread.join();
        }
        self.shared.actions.end();
    }
}

fn listen(project: &Project, port: Option<u16>) -> Result<TcpListener> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let bound = match port {
        Some(port) => bind(port),
        None => bind(usual_port(project)).or_else(|_| bind(0)),
    };
    bound.map_err(|error| {
        let port = port.map_or("any port".to_owned(), |port| format!("port {port}"));
        Error::usage(format!("the console cannot listen on {port}: {error}"), "choose another with `--port`")
    })
}

/// The same for a checkout each time, so that bookmarks last. Browsers block none of these ports.
fn usual_port(project: &Project) -> u16 {
    let mut hasher = DefaultHasher::new();
    project.checkout().hash(&mut hasher);
    7100 + (hasher.finish() % 800) as u16
}

/// Serves until the sender is dropped.
fn serve(listener: TcpListener, routes: Router) -> std::io::Result<(oneshot::Sender<()>, JoinHandle<()>)> {
    // Reports are read on the blocking threads, and few of them leave the cores to the work.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    runtime.spawn(axum::serve(listener, routes).into_future());
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::Builder::new().name("console".to_owned()).spawn(move || _ = runtime.block_on(stopped))?;
    Ok((stop, thread))
}
