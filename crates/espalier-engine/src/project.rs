//! One repository on this machine: where its files are, and who is running what in it.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use espalier_agents::{Agent, Env};
use espalier_core::names;
use espalier_core::plan::Plan;
use espalier_core::progress::Entry;
use espalier_core::version::digest_bytes;
use espalier_core::workflow::Binding;
use espalier_git::{Context, Listing, Oid, Pool, Repo, When};
use etcetera::BaseStrategy;

use crate::archive::ReadReceipts;
use crate::landed::Recent;
use crate::{Cluster, Error, Forge, Result, Service, Source, Tool, lock};

/// A repository, with all that an embedding program adds to it. Clones share its workspaces.
#[derive(Clone)]
pub struct Project {
    pub(crate) repo: Repo,
    pub(crate) pool: Arc<Pool>,
    pub(crate) receipts: ReadReceipts,
    pub(crate) recent: Arc<Recent>,
    /// Present in a view that lists each folder of refs only once.
    pub(crate) listings: Option<Arc<Listings>>,
    /// `ESPALIER_HOME`.
    pub(crate) home: PathBuf,
    /// The operator's environment.
    pub(crate) env: Env,
    pub(crate) services: BTreeMap<String, Arc<dyn Service>>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    /// Each with its vendor.
    pub(crate) agents: BTreeMap<String, (String, Arc<dyn Agent>)>,
    pub(crate) sinks: Vec<ResultSink>,
    pub(crate) cluster: Option<Cluster>,
}

type Listings = Mutex<HashMap<String, Arc<Listing>>>;
type ResultSink = Arc<dyn Fn(&Entry) -> Result<(), String> + Send + Sync>;

/// A source that has no settings.
struct Fixed(Arc<dyn Source>);

impl Service for Fixed {
    fn source(&self, _: &serde_json::Value) -> Result<Arc<dyn Source>, String> {
        Ok(self.0.clone())
    }
}

/// Proof that this process alone is running a plan, or landing.
pub(crate) struct Exclusive(pub File);

impl Project {
    /// Opens the repository that holds `folder`.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::new(Repo::discover(folder)?)
    }

    /// Starts a repository in `folder`, with a first commit of `files`.
    pub fn create(folder: &Path, files: &[(&str, &str)]) -> Result<Self> {
        let repo = Repo::init(folder)?;
        let blob = |(path, text): &(&str, &str)| {
            Ok((
                (*path).into(),
                Some(espalier_git::Leaf { kind: espalier_git::Kind::Blob, id: repo.write_blob(text.as_bytes())? }),
            ))
        };
        let tree = repo.edit(repo.empty_tree(), files.iter().map(blob).collect::<Result<Vec<_>>>()?)?;
        let commit = repo.write_commit(tree, &[], "Start the project\n", When::Now)?;
        let project = Self::new(repo)?;
        match project.repo.advance("refs/heads/main", None, commit, &project.lock_landing()?.0)? {
            espalier_git::Advance::Done => Ok(project),
            refused => Err(Error::System(format!("cannot check out the first commit: {refused:?}"))),
        }
    }

    fn new(repo: Repo) -> Result<Self> {
        let home = &espalier_home()?;
        let unusable = |error| {
            Error::usage(
                format!("cannot keep workspaces in {}: {error}", home.display()),
                "set ESPALIER_HOME to a folder that you can write",
            )
        };
        let home = fs::create_dir_all(home).and_then(|()| home.canonicalize()).map_err(unusable)?;
        // The same from every worktree. Short, as tests put sockets below it and their paths are limited.
        let git_dir = repo.common_dir();
        let name = git_dir
            .parent()
            .and_then(Path::file_name)
            .map(|name| names::slug(&name.to_string_lossy()))
            .unwrap_or_default();
        let folder = format!(
            "{}-{}",
            &name[..name.floor_char_boundary(12)],
            &digest_bytes(git_dir.as_os_str().as_encoded_bytes())[..8]
        );
        Ok(Self {
            pool: Pool::new(&repo, home.join("pools").join(folder)).into(),
            repo,
            receipts: ReadReceipts::default(),
            recent: Arc::default(),
            listings: None,
            home,
            env: std::env::vars_os().collect(),
            services: BTreeMap::new(),
            tools: Vec::new(),
            agents: BTreeMap::new(),
            sinks: Vec::new(),
            cluster: None,
        })
    }

    /// A view for one report on many plans. It does not see refs that are made after it has looked.
    pub(crate) fn at_a_glance(&self) -> Self {
        Self { listings: Some(Arc::default()), ..self.clone() }
    }

    pub(crate) fn listing(&self, folder: &str) -> Result<Arc<Listing>> {
        let Some(listings) = &self.listings else { return Ok(Listing::of(&self.repo, folder)?.into()) };
        let known = lock(listings).get(folder).cloned();
        let listing = known.map_or_else(|| Listing::of(&self.repo, folder).map(Arc::new), Ok)?;
        lock(listings).insert(folder.to_owned(), listing.clone());
        Ok(listing)
    }

    /// Lets `source` and `forge` name this service.
    pub fn with_service(mut self, name: &str, service: Arc<dyn Service>) -> Self {
        self.services.insert(name.to_owned(), service);
        self
    }

    /// Lets any workflow name this tool.
    pub fn with_tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Lets a workflow say `source: {NAME: {}}`.
    pub fn with_source(self, name: &str, source: impl Source + 'static) -> Self {
        self.with_service(name, Arc::new(Fixed(Arc::new(source))))
    }

    /// Lets `agent` and `audit` name this agent. It can audit only the work of another `vendor`.
    pub fn with_agent(mut self, name: &str, vendor: &str, agent: impl Agent + 'static) -> Self {
        self.agents.insert(name.to_owned(), (vendor.to_lowercase(), Arc::new(agent)));
        self
    }

    /// Has `sink` hear of each finished task at least once, after git has its result. If it returns
    /// an error, the next run tells it again.
    pub fn with_sink(mut self, sink: impl Fn(&Entry) -> Result<(), String> + Send + Sync + 'static) -> Self {
        self.sinks.push(Arc::new(sink));
        self
    }

    /// Has attempts run on the cluster's workers, if there is one.
    pub fn with_cluster(self, cluster: Option<Cluster>) -> Self {
        Self { cluster, ..self }
    }

    /// The built-in agents, over them those that were supplied, and over all those that the plan defines.
    pub(crate) fn roster(&self, plan: &Plan) -> BTreeMap<String, Arc<dyn Agent>> {
        let mut roster = espalier_agents::roster(&plan.agents);
        let supplied = self.agents.iter().filter(|(name, _)| !plan.agents.contains_key(*name));
        roster.extend(supplied.map(|(name, (_, agent))| (name.clone(), agent.clone())));
        roster
    }

    pub(crate) fn forge(&self, binding: &Binding) -> Result<Arc<dyn Forge>, String> {
        let service = self.services.get(&binding.service).ok_or("a command cannot be a forge; name a service")?;
        service.forge(&binding.settings)
    }

    /// The root of the user's checkout.
    pub fn checkout(&self) -> &Path {
        self.repo.checkout()
    }

    pub(crate) fn user_home(&self) -> Option<PathBuf> {
        self.env.get(std::ffi::OsStr::new("HOME")).map(PathBuf::from).filter(|home| home.is_absolute())
    }

    /// Where the built-in agents' conversations and logins are kept. Each sees only its own.
    pub(crate) fn agent_store(&self) -> PathBuf {
        self.home.join("agents")
    }

    /// This repository's conversations, among those of all others.
    pub(crate) fn conversations(&self) -> PathBuf {
        self.agent_store().join("conversations").join(self.pool.root().file_name().unwrap_or_default())
    }

    pub(crate) fn logs_of(&self, plan_key: &str, task: &str) -> PathBuf {
        self.repo.own_dir().join("logs").join(plan_key).join(names::key(task))
    }

    /// Where the histories that an experiment's trials may see are kept.
    pub(crate) fn pasts_of(&self, experiment: &str) -> PathBuf {
        self.repo.own_dir().join("pasts").join(experiment)
    }

    /// Where `target` is now. A branch with no commit yet is at an empty commit that is always the same.
    pub(crate) fn tip(&self, target: &str) -> Result<Oid> {
        match self.repo.read_ref(target)? {
            Some(tip) => Ok(tip),
            None if self.repo.current_branch()? == target => Ok(self.repo.write_commit(
                self.repo.empty_tree(),
                &[],
                "Start from nothing\n",
                When::Fixed(946_684_800),
            )?),
            None => Err(Error::System(format!("cannot find the branch {}, which the plan builds on", short(target)))),
        }
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let folder = self.repo.own_dir().join("locks");
        let open = || File::options().read(true).write(true).create(true).truncate(false).open(folder.join(name));
        Ok(fs::create_dir_all(&folder).and_then(|()| open()).doing(|| format!("write in {}", folder.display()))?)
    }

    /// `None` if another process is running the plan.
    pub(crate) fn lock_plan(&self, plan_key: &str) -> Result<Option<Exclusive>> {
        let file = self.lock_file(plan_key)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Exclusive(file))),
                Err(TryLockError::WouldBlock) if self.is_running(plan_key) => return Ok(None),
                // Someone was only looking.
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
                Err(TryLockError::Error(error)) => return Ok(Err(error).doing(|| "lock the plan")?),
            }
        }
    }

    pub(crate) fn is_running(&self, plan_key: &str) -> bool {
        let file = File::open(self.repo.own_dir().join("locks").join(plan_key));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Waits for any other landing to end.
    pub(crate) fn lock_landing(&self) -> Result<Exclusive> {
        let file = self.lock_file("landing")?;
        file.lock().doing(|| "wait for another landing")?;
        Ok(Exclusive(file))
    }
}

pub(crate) fn espalier_home() -> Result<PathBuf> {
    let chosen = std::env::var_os("ESPALIER_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let usual = || Some(etcetera::base_strategy::choose_native_strategy().ok()?.cache_dir().join("espalier"));
    chosen
        .or_else(usual)
        .ok_or_else(|| Error::usage("there is no cache folder to keep workspaces in", "set ESPALIER_HOME or HOME"))
}

/// A branch as people name it.
pub(crate) fn short(branch: &str) -> &str {
    branch.strip_prefix("refs/heads/").or(branch.strip_prefix(&mirror_of(""))).unwrap_or(branch)
}

/// Our copy of a remote's `refs/x` is here, as `x`.
pub(crate) const MIRROR: &str = "refs/espalier/remote/";

/// Our copy of the remote's `branch`.
pub(crate) fn mirror_of(branch: &str) -> String {
    format!("{MIRROR}heads/{branch}")
}

/// The paths of all that is in `folder`, in order. One that cannot be read holds nothing.
pub(crate) fn paths_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
