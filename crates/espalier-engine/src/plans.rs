//! Loads plans from their files, and gives each a name that lasts.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use espalier_core::eval::Variant;
use espalier_core::names;
use espalier_core::plan::{self, BUILT_IN_AGENTS, File, Host, LARGEST_FILE, Plan};
use espalier_core::text::nearest;
use espalier_core::version::digest_bytes;
use espalier_core::workflow::Assigner;
use espalier_git::Context;

use crate::ledger::{Ledger, PlanRecord, Write, json};
use crate::loose::inspect_holdout;
use crate::{Error, Project, Result, live};

const SETTINGS: &str = "espalier.yaml";

#[derive(Clone, Debug)]
pub struct PlanFile {
    /// From the checkout's root if it is inside, so that it is the same in every worktree.
    pub(crate) path: PathBuf,
    /// Names the plan in refs, locks and the ledger.
    pub(crate) key: String,
    /// The path as the user would type it.
    pub name: String,
    pub plan: Plan,
    /// The items among a workflow's tasks that its source no longer reports.
    pub(crate) gone: HashSet<String>,
}

impl PlanFile {
    pub fn load(project: &Project, path: &Path) -> Result<Self> {
        let (file, real) = read(path)?;
        let settings = project.checkout().join(SETTINGS);
        let settings = settings.exists().then(|| read(&settings)).transpose()?;
        let read = match &settings {
            Some((settings, place)) if *place == real => plan::read_settings(settings, &host(project)),
            _ => plan::read(&file, settings.as_ref().map(|(file, _)| file), &host(project)),
        };
        // A pipe has no name that lasts, so it is known by its text.
        let path = if real.is_file() {
            real
        } else {
            store(project, &format!("piped-{}.yaml", &digest_bytes(file.text.as_bytes())[..6]), &file.text)?
        };
        let path = path.strip_prefix(project.checkout()).unwrap_or(&path).to_owned();
        let mut loaded = Self::new(project, path, read.map_err(Error::Invalid)?);
        loaded.protect_operators_scripts(project);
        Ok(loaded)
    }

    /// A variant of this plan, named after its file.
    pub(crate) fn load_variant(&self, project: &Project, path: &Path) -> Result<Variant> {
        if !path.is_file() {
            let fix = "a variant is a small YAML file, such as `agent: claude:opus`; an empty one is the plan as it is";
            return Err(Error::usage(format!("there is no file {}", as_typed(path)), fix));
        }
        let name = espalier_core::text::headline(&path.file_stem().unwrap_or_default().to_string_lossy(), 200);
        plan::read_variant(&name, &read(path)?.0, &self.plan, &host(project)).map_err(Error::Invalid)
    }

    /// A workflow's commands run as the operator, so no agent may land an edit of their scripts.
    fn protect_operators_scripts(&mut self, project: &Project) {
        let folder = self.folder(project);
        let Some(workflow) = &mut self.plan.workflow else { return };
        let inner = |word: &str| {
            let real = folder.join(word).canonicalize().ok().filter(|real| real.is_file())?;
            Some(real.strip_prefix(project.checkout()).ok()?.to_str()?.to_owned())
        };
        let words = workflow
            .commands()
            .flat_map(|command| command.split(|c: char| c.is_whitespace() || "'\";|&<>()".contains(c)));
        let scripts: Vec<_> = words.filter_map(inner).collect();
        workflow.task.gates.protect = workflow.task.gates.protect.with(&scripts);
    }

    /// A workflow with the items that the ledger remembers as its tasks. A plan stays as it is.
    pub(crate) fn with_items(mut self, ledger: &Ledger) -> Result<Self> {
        if let Some(workflow) = &self.plan.workflow {
            let items = ledger.items(&self.key)?;
            self.gone = items.iter().filter(|(_, is_gone)| *is_gone).map(|(item, _)| item.id.clone()).collect();
            let mut assigner = Assigner::new(&self.key, workflow);
            assigner.observe(items.into_iter().map(|(item, _)| item).collect());
            self.plan.tasks = assigner.tasks().to_vec();
        }
        Ok(self)
    }

    pub(crate) fn folder(&self, project: &Project) -> PathBuf {
        project.checkout().join(&self.path).parent().map(Path::to_owned).unwrap_or_default()
    }

    /// The bytes that it would be loaded from now.
    pub(crate) fn texts(&self, project: &Project) -> [Vec<u8>; 2] {
        [&self.path, Path::new(SETTINGS)].map(|path| fs::read(project.checkout().join(path)).unwrap_or_default())
    }

    pub(crate) fn load_again(&self, project: &Project) -> Result<Self> {
        Self::load(project, &project.checkout().join(&self.path))
    }

    /// Keeps `text` in the git directory as the file `name`, and loads it. A workflow's name ends in `.md`.
    pub fn from_text(project: &Project, name: &str, text: &str) -> Result<Self> {
        Self::load(project, &store(project, name, text)?)
    }

    /// A worker's view of a plan whose file is on the conductor's machine.
    pub(crate) fn elsewhere(key: &str, inner_path: Option<&str>, plan: Plan) -> Self {
        let path = PathBuf::from(inner_path.unwrap_or(".git"));
        Self { path, key: key.to_owned(), name: String::new(), plan, gone: HashSet::new() }
    }

    /// What the ledger keeps of it, once it has run on `target`.
    pub(crate) fn record(&self, target: &str) -> Write {
        let record = PlanRecord { key: self.key.clone(), path: self.path.clone(), target: target.to_owned() };
        Write::Plan { record, json: json(&self.plan.without_secrets()) }
    }

    /// The plan as it was last run.
    pub(crate) fn as_recorded(project: &Project, ledger: &Ledger, record: &PlanRecord) -> Result<Self> {
        let file = Self::new(project, record.path.clone(), ledger.plan(&record.key)?);
        Self { key: record.key.clone(), ..file }.with_items(ledger)
    }

    /// The plan as its file has it now or, if that has gone, as it was last run.
    pub(crate) fn reload(self, project: &Project) -> Result<Self> {
        if project.checkout().join(&self.path).is_file() { self.load_again(project) } else { Ok(self) }
    }

    pub(crate) fn new(project: &Project, path: PathBuf, plan: Plan) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace('.', "-");
        let key = format!("{}-{}", names::slug(&stem), &digest_bytes(path.as_os_str().as_encoded_bytes())[..10]);
        Self { key, name: as_typed(&project.checkout().join(&path)), path, plan, gone: HashSet::new() }
    }

    /// Its path, if that could be a file of the repository.
    pub(crate) fn inner_path(&self) -> Option<&str> {
        self.path.to_str().filter(|_| self.path.is_relative() && !self.path.starts_with(".git"))
    }

    /// For each task, whether it is one of `ids` or something that they build on.
    pub(crate) fn select(&self, ids: &[String]) -> Result<Vec<bool>> {
        let tasks = &self.plan.tasks;
        let mut wanted: HashSet<_> = ids.iter().collect();
        let mut chosen = vec![ids.is_empty(); tasks.len()];
        for (task, chosen) in tasks.iter().zip(&mut chosen).rev().filter(|_| !ids.is_empty()) {
            *chosen = wanted.remove(&task.id);
            wanted.extend(task.needs.iter().filter(|_| *chosen));
        }
        wanted
            .into_iter()
            .min()
            .map_or(Ok(chosen), |unknown| Err(no_such_task(unknown, &self.name, tasks.iter().map(|task| &*task.id))))
    }
}

pub(crate) fn no_such_task<'a>(id: &str, place: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let usual = "list the tasks with `espalier status`, or name a plan that has not run yet with `--plan FILE`";
    Error::usage(
        format!("there is no task `{id}` in {place}"),
        nearest(id, known).map_or(usual.to_owned(), |near| format!("did you mean `{near}`?")),
    )
}

fn store(project: &Project, name: &str, text: &str) -> Result<PathBuf> {
    let folder = project.repo.own_dir().join("plans");
    let path = folder.join(names::slug(name));
    if !fs::read(&path).is_ok_and(|stored| stored == text.as_bytes()) {
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&path, text))
            .doing(|| format!("write {}", path.display()))?;
    }
    Ok(path)
}

pub(crate) fn as_typed(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).to_string_lossy().into_owned()
}

/// The file, and its real path.
fn read(path: &Path) -> Result<(File, PathBuf)> {
    let name = as_typed(path);
    let mut bytes = Vec::new();
    let unreadable = |error| {
        Error::usage(
            format!("cannot read {name}: {error}"),
            "name a plan file; `espalier init` writes one to start from",
        )
    };
    fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(Error::usage(
            format!("{name} is larger than {} MB", LARGEST_FILE >> 20),
            "split it into several plans",
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let line =
            error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
        Error::usage(format!("{name}:{line}: this is not UTF-8 text"), "save the file as UTF-8")
    })?;
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = real
        .parent()
        .filter(|_| real.is_file())
        .map_or_else(|| std::env::current_dir().unwrap_or_default(), Path::to_owned);
    Ok((File { name, folder, text }, real))
}

fn host(project: &Project) -> Host<'_> {
    let roster = espalier_agents::roster(&Default::default());
    let installed = BUILT_IN_AGENTS.iter().find(|(name, _)| roster[*name].find(&project.env).is_ok());
    let (repo, seen) = (project.repo.clone(), std::cell::RefCell::new(std::collections::HashMap::new()));
    Host {
        home: project.user_home(),
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        agents: project.agents.iter().map(|(name, (vendor, _))| (name.clone(), vendor.clone())).collect(),
        default_agent: installed.unwrap_or(&BUILT_IN_AGENTS[0]).0.to_owned(),
        services: project.services.keys().cloned().chain([live::COMMAND.to_owned()]).collect(),
        inspect_source: Box::new(|binding| live::offer(project, binding)),
        inspect_forge: Box::new(|binding| project.forge(binding).map(drop)),
        inspect_schema: Box::new(|schema| live::validator(schema).map(drop)),
        inspect_holdout: Box::new(move |dir| {
            seen.borrow_mut().entry(dir.to_owned()).or_insert_with(|| inspect_holdout(&repo, dir)).clone()
        }),
    }
}
