//! One try at a landing: sift a batch on a tip, then move the branch.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use espalier_core::event::Kind;
use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::task::Task;
use espalier_git::{Advance, Context, Oid};
use espalier_process::Cancel;

use super::batch::{Batch, Rejection};
use crate::archive::Proof;
use crate::base::{Base, steps};
use crate::project::{Exclusive, short};
use crate::shop::{Bench, Group, Shop};
use crate::stop::Stop;
use crate::{Error, landed};

/// How often to start over because the branch moved during the checks.
pub const TRIES: usize = 5;

pub type Rejections = HashMap<String, Rejection>;

pub struct Approach<'a> {
    pub shop: &'a Shop<'a>,
    pub target: &'a str,
    pub exclusive: &'a Exclusive,
    pub cancel: &'a Cancel,
    pub listener: &'a dyn Fn(Kind),
}

impl Approach<'_> {
    /// The commit that holds as many of `proofs` as pass together on `tip`, and why the rest do not.
    pub fn sift(
        &self,
        tip: Option<Oid>,
        tasks: &[&Task],
        proofs: &[Arc<Proof>],
    ) -> Result<(Option<Oid>, Rejections), Stop> {
        let project = self.shop.project;
        let log = project.repo.own_dir().join("landing.log");
        let transcript = File::create(&log).doing(|| format!("write {}", log.display()))?;
        let base = Base::at(&project.repo, tip.map_or_else(|| project.tip(self.target), Ok)?)?;
        let mut bench = Bench::new(self.shop, base, tasks, transcript, self.listener);
        (bench.gates, bench.cancel) = (Group::Land, self.cancel.clone());
        let (head, rejections) =
            Batch::new(&mut bench, tasks, tip, short(self.target)).sift(steps(&project.repo, proofs)?)?;
        Ok((head.filter(|_| head != tip), rejections))
    }

    /// False if the branch is no longer at `tip`.
    pub fn advance(&self, tip: Option<Oid>, head: Oid) -> Result<bool, Stop> {
        match self.shop.project.repo.advance(self.target, tip, head, &self.exclusive.0)? {
            Advance::Done => Ok(true),
            Advance::Overtaken => Ok(false),
            Advance::Refused(said) => {
                let message = format!(
                    "Git would not update the checkout of {}, so nothing landed. Commit or move what is in the way.\n{said}",
                    short(self.target)
                );
                Err(Failure::new(Cause::Operator, Reason::Checkout, message).into())
            }
        }
    }

    pub fn always_overtaken(&self) -> Error {
        Error::System(format!("cannot land, as {} moved during each of {TRIES} tries", short(self.target)))
    }
}

/// Lands one item of a workflow. `last_word` is asked just before the branch moves.
pub fn land_one(
    shop: &Shop,
    target: &str,
    task: &Task,
    proof: &Arc<Proof>,
    cancel: &Cancel,
    last_word: &dyn Fn() -> Result<(), Stop>,
) -> Result<(), Stop> {
    let (repo, proofs, exclusive) = (&shop.project.repo, std::slice::from_ref(proof), shop.project.lock_landing()?);
    let approach = Approach { shop, target, exclusive: &exclusive, cancel, listener: &|_| {} };
    for _ in 0..TRIES {
        let tip = repo.read_ref(target)?;
        if tip.map(|tip| landed::landed(shop.project, tip, proofs)).transpose()?.is_some_and(|found| !found.is_empty())
        {
            return Ok(());
        }
        let (head, mut rejections) = approach.sift(tip, &[task], proofs)?;
        if let Some(Rejection::Redo(failure) | Rejection::Held(failure)) = rejections.remove(&task.id) {
            return Err(failure.into());
        }
        last_word()?;
        if head.map_or(Ok(true), |head| approach.advance(tip, head))? {
            return Ok(());
        }
    }
    Err(approach.always_overtaken().into())
}
