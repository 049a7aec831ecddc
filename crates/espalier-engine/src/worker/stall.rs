//! A worker's own repository in `ESPALIER_HOME`. Each worker that runs at once has another.

use std::fs::{self, File};
use std::path::Path;

use espalier_core::version::digest_bytes;
use espalier_git::{Context, Repo, remove_all};

use crate::archive::Trees;
use crate::ladder::recover;
use crate::project::{espalier_home, paths_in};
use crate::{Project, Result};

/// Stands for the plan in a worker's claims and refs.
pub const KEY: &str = "cluster";
const FOLDER: &str = "workers";

pub struct Stall {
    pub project: Project,
    _lock: File,
}

impl Stall {
    /// The first that is free, of those for the git remote `via`.
    pub fn take(via: &str) -> Result<Self> {
        let (folder, mut number) = (espalier_home()?.join(FOLDER), 0);
        loop {
            let root = folder.join(format!("{}-{number}", &digest_bytes(via.as_bytes())[..8]));
            let create = fs::create_dir_all(&root).and_then(|()| File::open(&root));
            let lock = create.doing(|| format!("create {}", root.display()))?;
            match lock.try_lock() {
                Ok(()) => {
                    Repo::init(&root)?;
                    return Ok(Self { project: Project::open(&root)?, _lock: lock });
                }
                Err(fs::TryLockError::WouldBlock) => number += 1,
                Err(fs::TryLockError::Error(error)) => {
                    return Ok(Err(error).doing(|| format!("lock {}", root.display()))?);
                }
            }
        }
    }

    /// All that no worker is using.
    pub fn vacant(home: &Path) -> impl Iterator<Item = Self> {
        paths_in(&home.join(FOLDER)).into_iter().filter_map(|root| {
            let lock = File::open(&root).ok().filter(|lock| lock.try_lock().is_ok())?;
            // A folder that is no repository could pass for one that lies around it.
            let project = Project::open(&root).ok().filter(|project| project.checkout() == root)?;
            Some(Self { project, _lock: lock })
        })
    }

    /// Seals what a killed worker left in its workspaces.
    pub fn recover(&self) -> Result<()> {
        recover(&self.project, KEY, &Trees::open(&self.project.repo, KEY)?).map(drop)
    }

    pub fn has_unsent_work(&self) -> Result<bool> {
        Ok(!self.project.repo.refs_in(Trees::ROOT)?.is_empty())
    }

    pub fn remove(self) -> Result<()> {
        let project = &self.project;
        project.pool.release();
        for folder in [project.pool.root(), &project.conversations(), project.checkout()] {
            remove_all(folder)?;
        }
        Ok(())
    }
}
