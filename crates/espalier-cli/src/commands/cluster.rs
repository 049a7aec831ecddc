//! `worker`, and the flags by which `run` and `watch` use workers.

use espalier_engine::{Cluster, Error, Result};

use super::Exit;
use super::run::Jobs;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Flags {
    /// A Temporal server, as HOST:PORT
    #[arg(long, value_name = "ADDRESS", requires = "via")]
    cluster: Option<String>,
    /// A git remote that the conductor and all workers can push to
    #[arg(long, value_name = "GIT_URL", requires = "cluster")]
    via: Option<String>,
    /// Temporal's namespace [default: TEMPORAL_NAMESPACE, the profile's, or `default`]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    namespace: Option<String>,
    /// Temporal's task queue
    #[arg(long, value_name = "NAME", env = "TEMPORAL_TASK_QUEUE", default_value = "espalier")]
    task_queue: String,
}

#[derive(clap::Args)]
#[command(mut_arg("cluster", |it| it.required(true)), mut_arg("jobs", |it| it.help("How many attempts run at once [default: 1]")))]
pub struct Args {
    /// Take only the tasks that say `worker: KIND`
    #[arg(long)]
    kind: Option<String>,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    flags: Flags,
}

#[cfg(feature = "cluster")]
impl Flags {
    fn settings(&self) -> Option<(espalier_cluster::Settings, String)> {
        let (namespace, task_queue) = (self.namespace.clone(), self.task_queue.clone());
        Some((espalier_cluster::Settings { address: self.cluster.clone()?, namespace, task_queue }, self.via.clone()?))
    }

    pub fn connect(&self) -> Result<Option<Cluster>> {
        let connect = |(settings, via)| {
            Ok(Cluster { executor: std::sync::Arc::new(espalier_cluster::Temporal::connect(settings)?), via })
        };
        self.settings().map(connect).transpose()
    }
}

#[cfg(feature = "cluster")]
pub fn run(args: Args) -> Result<Exit> {
    let (settings, via) = args
        .flags
        .settings()
        .ok_or_else(|| Error::usage("a worker needs a cluster", "give `--cluster` and `--via`"))?;
    let (worker, jobs) = (espalier_engine::Worker::open(&via)?, args.jobs.get().unwrap_or(1));
    let tell = |line: String| crate::ui::hint(&espalier_core::text::printable(&line));
    espalier_cluster::serve(&settings, worker, args.kind.as_deref(), jobs, crate::signals::interrupt(), tell)?;
    Ok(Exit::Interrupted)
}

#[cfg(not(feature = "cluster"))]
impl Flags {
    pub fn connect(&self) -> Result<Option<Cluster>> {
        self.cluster.as_ref().map_or(Ok(None), |_| Err(not_built()))
    }
}

#[cfg(not(feature = "cluster"))]
pub fn run(_: Args) -> Result<Exit> {
    Err(not_built())
}

#[cfg(not(feature = "cluster"))]
fn not_built() -> Error {
    Error::usage("this build has no cluster support", "install it again with `--features cluster`")
}
