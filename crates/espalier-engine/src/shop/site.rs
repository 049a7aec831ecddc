//! A workspace in use: moved to a tree, given its copies, and set up.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use bstr::{BStr, BString};
use espalier_core::receipt::Cache;
use espalier_core::task::Surroundings;
use espalier_git::{Checkout, Context, Lease, Oid};

use super::blinkers::Blinkers;
use super::ports::Ports;
use crate::{Project, Result};

/// Groups never share a workspace, so what one leaves in a cache cannot sway another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    Build,
    Gate,
    /// Its caches may hold compiled holdouts.
    Holdout,
    Audit,
    /// Only verified code has run here.
    Land,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Build => "build",
            Self::Gate => "gate",
            Self::Holdout => "holdout",
            Self::Audit => "audit",
            Self::Land => "land",
        }
    }

    /// Whether it runs work that is still to be judged, to judge it.
    fn judges(self) -> bool {
        matches!(self, Self::Gate | Self::Holdout | Self::Audit)
    }

    /// `ESPALIER_ROLE`.
    pub fn role(self) -> &'static str {
        if matches!(self, Self::Build | Self::Audit) { self.name() } else { "gate" }
    }
}

/// What a workspace shows: the files of `tree`, with HEAD at `head`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    pub head: Oid,
    pub tree: Oid,
}

pub struct Site<'a> {
    group: Group,
    pub lease: Lease<'a>,
    pub ports: Ports,
    pub tmp: PathBuf,
    pub cache: Cache,
    /// Present for the builder of a trial.
    pub blinkers: Option<Blinkers>,
    /// What another builder left in its caches must go, as it may hold a solution.
    must_start_cold: bool,
    ready: Option<Ready>,
}

/// What the workspace was last set up for, and what that added to it.
struct Ready {
    spot: Spot,
    surroundings: Surroundings,
    added: BTreeSet<BString>,
}

impl<'a> Site<'a> {
    /// A stranger's code gets workspaces whose caches nothing else uses.
    pub fn new(
        project: &'a Project,
        group: Group,
        user: &str,
        is_strangers: bool,
        blinkers: Option<Blinkers>,
    ) -> Result<Self> {
        let pool = match (is_strangers, &blinkers) {
            (true, _) => format!("fork{}", group.name()),
            (_, Some(_)) => "trial".to_owned(),
            _ => group.name().to_owned(),
        };
        let mut lease = project.pool.lease(&pool, user)?;
        lease.cleanse()?;
        Ok(Self {
            group,
            lease,
            ports: Ports::reserve()?,
            tmp: PathBuf::new(),
            cache: Cache::Cold,
            must_start_cold: blinkers.is_some(),
            blinkers,
            ready: None,
        })
    }

    /// Writes the item afresh, and never through a link that an earlier command left.
    pub fn write_item(&self, item: &serde_json::Value) -> Result<PathBuf> {
        let path = self.tmp.join("item.json");
        espalier_git::remove_all(&path)?;
        let written = std::fs::File::create_new(&path).and_then(|mut file| writeln!(file, "{item}"));
        written.doing(|| format!("write {}", path.display()))?;
        Ok(path)
    }

    fn check_out(
        &mut self,
        spot: Spot,
        attributes: Oid,
        surroundings: &Surroundings,
        keep: &(dyn Fn(&BStr) -> bool + Sync),
    ) -> Result<BTreeSet<BString>> {
        let is_cold = std::mem::take(&mut self.must_start_cold);
        let cache = |path: &str| {
            !is_cold && (surroundings.cache().matches(path) || surroundings.cache().matches(&format!("{path}/.")))
        };
        let kept =
            self.lease.check_out(Checkout { head: spot.head, tree: spot.tree, attributes, cache: &cache, keep })?;
        if let Some(blinkers) = &self.blinkers {
            self.lease.keep_to(&blinkers.past, spot.head, spot.tree)?;
        }
        Ok(kept)
    }

    /// Keeps work that may yet fail from leaving anything in the caches for the base, or for other work.
    pub fn guard_caches(&mut self, is_on_base: bool) -> Result<()> {
        if !self.group.judges() {
            return Ok(());
        }
        if !is_on_base {
            self.lease.taint()?;
        } else if self.lease.cleanse()? {
            self.ready = None;
        }
        Ok(())
    }

    /// Undoes whatever the last command did. Returns whether the workspace is still set up.
    pub fn reset(&mut self, spot: Spot, attributes: Oid, surroundings: &Surroundings) -> Result<bool> {
        let ready = self.ready.take().filter(|ready| ready.spot == spot && ready.surroundings == *surroundings);
        if let Some(ready) = ready {
            let kept = self.check_out(spot, attributes, surroundings, &|path| ready.added.contains(path))?;
            self.cache = if kept.iter().any(|path| surroundings.cache().matches(&path.to_string())) {
                Cache::Warm
            } else {
                Cache::Cold
            };
            if kept.is_superset(&ready.added) {
                self.ready = Some(ready);
                return Ok(true);
            }
        }
        self.tmp = self.lease.fresh_tmp()?;
        self.cache = if self.check_out(spot, attributes, surroundings, &|_| false)?.is_empty() {
            Cache::Cold
        } else {
            Cache::Warm
        };
        Ok(false)
    }

    /// Accepts the files that `copy` and `setup` added, and undoes any change to tracked ones.
    pub fn settle(&mut self, spot: Spot, attributes: Oid, surroundings: &Surroundings) -> Result<()> {
        let has_additions = surroundings.setup.is_some() || !surroundings.copy.is_empty();
        let added =
            if has_additions { self.check_out(spot, attributes, surroundings, &|_| true)? } else { BTreeSet::new() };
        self.ready = Some(Ready { spot, surroundings: surroundings.clone(), added });
        Ok(())
    }
}
