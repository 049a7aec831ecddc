//! Connects the names in a workflow to the source, tools and forge that they stand for.

use std::sync::Arc;

use espalier_core::eval::Tools;
use espalier_core::item::Item;
use espalier_core::plan::{Offer, Plan};
use espalier_core::pull::current_round;
use espalier_core::secrets;
use espalier_core::workflow::{Binding, MOST_ITEMS, Publish, ToolUse, Workflow};
use espalier_process::{Cancel, Redactor};

use super::command::{CommandSource, CommandTool};
use crate::archive::Receipts;
use crate::forge::{Hub, branch_for};
use crate::{Error, PlanFile, Project, Result, Source, Tool, Trouble};

/// The one service that is always there.
pub const COMMAND: &str = "command";

pub struct Wiring {
    pub workflow: Workflow,
    pub tools: Vec<Arc<dyn Tool>>,
    /// Why there is none, if there is none.
    pub hub: Result<Hub, String>,
    /// Hides the operator's secrets in what sources and tools say.
    pub redactor: Redactor,
    key: String,
    source: Arc<dyn Source>,
}

/// What the source of `binding` gives a workflow, or why its settings are wrong.
pub fn offer(project: &Project, binding: &Binding) -> Result<Offer, String> {
    let service = project.services.get(&binding.service);
    let source = service.map(|service| service.source(&binding.settings)).transpose()?;
    let tools = source.iter().flat_map(|source| source.tools()).chain(project.tools.clone());
    Ok(Offer {
        tools: tools.map(|tool| tool.spec().name).collect(),
        secret_variables: source.map(|source| source.secret_variables()).unwrap_or_default(),
    })
}

impl Wiring {
    /// Cancelling `cancel` ends any command of the source or a tool.
    pub fn new(project: &Project, file: &PlanFile, cancel: &Cancel) -> Result<Self> {
        let is_a_plan = || Error::refusal(&format!("{} is not a workflow; run a plan with `espalier run`", file.name));
        let workflow = file.plan.workflow.clone().ok_or_else(is_a_plan)?;
        let (folder, Binding { service, settings }) = (file.folder(project), &workflow.source);
        let source = match project.services.get(service) {
            Some(service) => service.source(settings).map_err(|why| Error::refusal(&why))?,
            None => {
                let command = settings.as_str().unwrap_or_default().to_owned();
                Arc::new(CommandSource { folder: folder.clone(), command, cancel: cancel.clone() })
            }
        };
        let on_offer: Vec<_> = source.tools().into_iter().chain(project.tools.clone()).collect();
        let tool = |wanted: &ToolUse| match wanted.clone() {
            ToolUse::Named(name) => on_offer.iter().find(|tool| tool.spec().name == name).cloned(),
            ToolUse::Command { spec, command } => {
                let (folder, private) = (folder.clone(), project.repo.own_dir());
                Some(Arc::new(CommandTool { folder, command, spec, private, cancel: cancel.clone() }) as _)
            }
        };
        let hub = match source.forge() {
            None if workflow.publish != Publish::Pr && file.plan.forge.is_none() => {
                Err("the workflow has no forge; add `forge`".to_owned())
            }
            forge => Hub::find(project, file.plan.forge.as_ref(), forge, cancel),
        };
        if let (Publish::Pr, Err(why)) = (workflow.publish, &hub) {
            return Err(Error::refusal(why));
        }
        let secrets =
            project.env.iter().filter_map(|(name, value)| secrets::in_variable(name.to_str()?, value.to_str()?));
        let redactor = Redactor::new(secrets.map(|secret| secret.value));
        let tools = workflow.tools.iter().filter_map(tool).collect();
        Ok(Self { workflow, tools, hub, redactor, key: file.key.clone(), source })
    }

    /// The tools of a workflow, for a trial of one of its items.
    pub fn for_a_trial(project: &Project, tools: &Tools, cancel: &Cancel) -> Result<Self> {
        let workflow = Workflow { source: tools.source.clone(), tools: tools.uses.clone(), ..Workflow::default() };
        let plan = Plan { workflow: Some(workflow), ..Plan::default() };
        Self::new(project, &PlanFile::new(project, tools.workflow.clone(), plan), cancel)
    }

    /// One whole observation, with what has become of our pull requests.
    pub fn observe(&self, project: &Project) -> Result<Vec<Item>, Trouble> {
        let observed = self.source.observe().and_then(|items| {
            if items.len() > MOST_ITEMS {
                return Err(format!("it reports more than {MOST_ITEMS} items; narrow it").into());
            }
            Item::flaw_in(&items).map_or(Ok(()), Err)?;
            match &self.hub {
                Ok(hub) if self.workflow.publish == Publish::Pr => self.with_rounds(project, hub, items),
                _ => Ok(items),
            }
        });
        observed.map_err(|trouble| Trouble { message: self.redactor.text(&trouble.message), ..trouble })
    }

    fn with_rounds(&self, project: &Project, hub: &Hub, items: Vec<Item>) -> Result<Vec<Item>, Trouble> {
        let receipts = Receipts::open(&project.repo).map_err(|error| error.to_string())?;
        let open = if items.is_empty() { Vec::new() } else { hub.forge.open_pulls()? };
        let round = |item: Item| {
            let branch = branch_for(&self.key, &item.id);
            let is_ours =
                |task: &espalier_core::task::Task| task.assignment.as_ref().is_some_and(|it| it.workflow == self.key);
            let last = receipts.newest_where(&item.id, is_ours).map_err(|error| error.to_string())?;
            let (pull, feedback) = match open.iter().find(|pull| pull.branch == branch) {
                Some(pull) => (Some(pull.clone()), hub.forge.feedback(pull)?),
                None if last.is_some() => (hub.forge.last_pull(&branch)?, Vec::new()),
                None => (None, Vec::new()),
            };
            Ok(current_round(item, pull.as_ref(), &feedback, last.as_ref().and_then(|proof| proof.task().item())))
        };
        items.into_iter().map(round).collect()
    }
}
