//! Where commands run. A [`Shop`] serves one plan; a [`Bench`] serves one attempt, landing or check.

mod bench;
mod blinkers;
mod confinement;
mod editables;
mod ports;
mod reports;
mod site;
mod supplies;
mod turns;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use espalier_agents::{Agent, Env, Footprint};
use espalier_core::plan::Plan;
use espalier_core::task::AgentChoice;

pub use self::bench::{Bench, Run, Trial, is_full};
use self::confinement::Confinement;
use self::editables::Editables;
pub use self::site::{Group, Site, Spot};
pub use self::supplies::base_env;
pub use self::turns::Call;
use crate::Project;
use crate::stop::Stop;

pub struct Shop<'a> {
    pub project: &'a Project,
    roster: BTreeMap<String, (Arc<dyn Agent>, Footprint)>,
    env: Env,
    confinement: Confinement,
    editables: OnceLock<Editables>,
    machine: String,
    /// Runs on a base, which tasks on that base share. A slot is locked while its run is under way.
    baselines: Mutex<HashMap<String, Arc<Mutex<Option<Run>>>>>,
}

impl<'a> Shop<'a> {
    /// `plan_path` is kept from being written, like the checkout.
    pub fn new(project: &'a Project, plan: &Plan, plan_path: Option<&std::path::Path>) -> Self {
        let with_footprint =
            |(name, agent): (String, Arc<dyn Agent>)| (name, (agent.clone(), agent.footprint(&project.env)));
        Self {
            project,
            roster: project.roster(plan).into_iter().map(with_footprint).collect(),
            env: supplies::work_env(project),
            confinement: Confinement::new(project, plan, plan_path),
            editables: OnceLock::new(),
            machine: espalier_process::machine(),
            baselines: Mutex::default(),
        }
    }

    fn footprint(&self, choice: &AgentChoice) -> Option<&Footprint> {
        self.roster.get(&choice.name).map(|(_, footprint)| footprint)
    }

    /// Whether `choice` can be asked for the proof loop, which it reaches through the `espalier` program.
    pub fn can_prove(&self, choice: &AgentChoice) -> bool {
        let has_program = || which::which_in("espalier", self.env.get(std::ffi::OsStr::new("PATH")), "/").is_ok();
        self.roster.get(&choice.name).is_some_and(|(agent, _)| agent.is_a_model()) && has_program()
    }

    /// What is missing for `choice` to start, if anything.
    pub fn lack(&self, choice: &AgentChoice) -> Option<String> {
        self.roster.get(&choice.name)?.0.find(&self.project.env).err()
    }
}
