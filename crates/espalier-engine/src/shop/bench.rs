//! Runs the commands and agents of one attempt, and keeps its transcript and evidence.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Write;

use espalier_core::event::Kind;
use espalier_core::globs::Globs;
use espalier_core::outcome::{Cause, Failure, Reason};
use espalier_core::receipt::{Cache, Conditions, Evidence, NO_SANDBOX, Rung};
use espalier_core::task::{AgentChoice, Oracle, Sandbox, Task};
use espalier_core::text::{duration, ending, headline, without_passes};
use espalier_core::usage::Usage;
use espalier_core::version::digest;
use espalier_exam::Reach;
use espalier_exam::junit::Report;
use espalier_git::{Context, Lease, Oid};
use espalier_process::{Cancel, Command, Ending, Log, Redactor, Stream, Tail, sandbox_on_offer};

use super::blinkers::Blinkers;
use super::editables::Editables;
use super::reports::{read_reports, reports};
use super::site::{Group, Site, Spot};
use super::{Shop, Stop};
use crate::base::Base;
use crate::git_tree::GitTree;
use crate::loose::LooseFile;
use crate::{Result, lock};

/// Baselines are shared between tasks that start close together, so few need remembering.
const MOST_BASELINES: usize = 256;

pub struct Bench<'a> {
    pub shop: &'a Shop<'a>,
    pub base: Base,
    pub attempt: u32,
    pub cancel: Cancel,
    pub log: Log,
    pub evidence: Vec<Evidence>,
    pub usage: Usage,
    /// The group in which gates run.
    pub gates: Group,
    /// Where the work reaches its tools, while it runs.
    pub desk: Option<String>,
    /// If the base is a stranger's code, the commit from which `setup` is taken instead.
    pub trusted: Option<Oid>,
    pub(super) listener: &'a dyn Fn(Kind),
    rung: Option<Rung>,
    pub(super) sites: HashMap<Group, Site<'a>>,
}

/// One command, on one tree, in the surroundings of one task.
#[derive(Clone, Copy)]
pub struct Trial<'t> {
    pub gate: Rung,
    pub task: &'t Task,
    pub command: &'t str,
    pub spot: Spot,
}

#[derive(Clone)]
pub struct Run {
    pub ending: Ending,
    /// The end of its output, redacted, and of its standard output alone.
    pub output: String,
    pub stdout: String,
    /// The JUnit report that it wrote, or why there is none.
    pub report: Result<std::sync::Arc<Report>, String>,
    pub evidence: Evidence,
}

impl Run {
    pub fn passed(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// `what` happened, and then the end of the output.
    pub fn explain(&self, what: &str) -> String {
        format!("{what}\n{}", ending(&without_passes(&self.output), 4000)).trim_end().to_owned()
    }

    /// As in "`make test` exited 2".
    pub fn summary(&self) -> String {
        format!("`{}` {}", headline(&self.evidence.command, 100), self.ending)
    }
}

impl<'a> Bench<'a> {
    /// The secrets of all `tasks` are kept out of `transcript`.
    pub fn new(
        shop: &'a Shop<'a>,
        base: Base,
        tasks: &[&Task],
        transcript: impl Write + Send + 'static,
        listener: &'a dyn Fn(Kind),
    ) -> Self {
        let mut distinct: Vec<&Task> = tasks.to_vec();
        distinct.dedup_by(|a, b| a.surroundings == b.surroundings && a.agents().eq(b.agents()));
        let redactor = Redactor::new(distinct.iter().flat_map(|task| shop.secrets(task)).map(|secret| secret.value));
        Self {
            shop,
            base,
            attempt: 1,
            cancel: Cancel::default(),
            log: Log::new(transcript, redactor),
            evidence: Vec::new(),
            usage: Usage::default(),
            gates: Group::Gate,
            desk: None,
            trusted: None,
            listener,
            rung: None,
            sites: HashMap::new(),
        }
    }

    pub fn reach(&mut self, rung: Rung) {
        if self.rung.replace(rung) != Some(rung) {
            (self.listener)(Kind::Rung { rung, attempt: self.attempt, reached: jiff::Timestamp::now() });
        }
    }

    pub fn base_spot(&self) -> Spot {
        Spot { head: self.base.commit, tree: self.base.tree }
    }

    fn site(&mut self, group: Group, task: &Task) -> Result<&mut Site<'a>> {
        Ok(match self.sites.entry(group) {
            Entry::Occupied(held) => held.into_mut(),
            Entry::Vacant(free) => {
                let (project, named) = (self.shop.project, &self.shop.confinement.named);
                let trial = task.trial.as_ref().filter(|_| group == Group::Build);
                let blinkers = trial.map(|trial| Blinkers::new(project, trial, self.base.commit, named)).transpose()?;
                free.insert(Site::new(project, group, &task.id, self.trusted.is_some(), blinkers)?)
            }
        })
    }

    pub fn workspace(&mut self, group: Group, task: &Task) -> Result<&mut Lease<'a>> {
        Ok(&mut self.site(group, task)?.lease)
    }

    /// The work has passed, so what it added to caches may stay.
    pub fn vouch(&mut self) -> Result<()> {
        Ok(self.sites.values_mut().try_for_each(|site| site.lease.vouch())?)
    }

    /// Hands every workspace back to the pool.
    pub fn release(&mut self) {
        self.sites.clear();
    }

    pub fn release_builder(&mut self) {
        self.sites.remove(&Group::Build);
    }

    /// Leaves the group's workspace holding `spot`, plus only what `copy` and `setup` add.
    pub fn ready(&mut self, group: Group, task: &Task, spot: Spot) -> Result<(), Stop> {
        let spot = if task.surroundings.is_staged { Spot { head: self.base.commit, ..spot } } else { spot };
        let (attributes, surroundings, copies) = (self.base.tree, &task.surroundings, self.shop.copies(task)?);
        for path in &surroundings.copy {
            if self.shop.project.repo.lookup(attributes, path.as_str().into())?.is_some_and(|leaf| leaf.is_blob()) {
                return Err(Failure::of_plan(
                    Reason::Setup,
                    format!("`copy` names {path}, which git tracks.\nTake it out of `copy`."),
                )
                .into());
            }
        }
        let site = self.site(group, task)?;
        site.guard_caches(spot.tree == attributes)?;
        let is_set_up = site.reset(spot, attributes, surroundings)?;
        lay(&mut site.lease, &copies)?;
        if is_set_up {
            return Ok(());
        }
        let set_up = match (&surroundings.setup, self.trusted) {
            (None, _) => None,
            (Some(command), None) => Some(self.execute(group, Trial { gate: Rung::Setup, task, command, spot })?),
            (Some(command), Some(head)) => {
                let spot = Spot { head, tree: self.shop.project.repo.commit(head)?.tree };
                self.site(group, task)?.reset(spot, attributes, surroundings)?;
                Some(self.execute(group, Trial { gate: Rung::Setup, task, command, spot })?)
            }
        };
        self.site(group, task)?.settle(spot, attributes, surroundings)?;
        let Some(failed) = set_up.filter(|run| !run.passed()) else { return Ok(()) };
        let (cause, on) =
            if spot.tree == attributes { (Cause::Plan, "before any work") } else { (Cause::Work, "on the result") };
        Err(Failure::new(cause, Reason::Setup, failed.explain(&format!("The setup fails {on}: {}.", failed.summary())))
            .into())
    }

    /// Runs a gate's command on a clean copy of its tree.
    pub fn run(&mut self, trial: Trial) -> Result<Run, Stop> {
        self.run_with(self.gates, trial, &[])
    }

    /// The same in `group`, with `overlay` laid over the tree.
    pub fn run_with(&mut self, group: Group, trial: Trial, overlay: &[LooseFile]) -> Result<Run, Stop> {
        self.reach(trial.gate);
        self.ready(group, trial.task, trial.spot)?;
        let workspace = self.workspace(group, trial.task)?;
        lay(workspace, overlay)?;
        // A report that was committed, or left by an earlier run, is never read.
        reports(workspace, &trial.task.gates.junit).iter().try_for_each(|path| workspace.remove(path))?;
        self.execute(group, trial)
    }

    /// Runs a command on the base, or takes the result of a task that already has.
    /// A result that is not `expected` may come of a stale cache, so it is checked from cold.
    pub fn on_base(&mut self, task: &Task, command: &str, expected: impl Fn(&Run) -> bool) -> Result<Run, Stop> {
        let trial = Trial { gate: Rung::Baseline, task, command, spot: self.base_spot() };
        let slot = {
            let mut baselines = lock(&self.shop.baselines);
            if baselines.len() > MOST_BASELINES {
                baselines.clear();
            }
            baselines.entry(self.identity(trial)).or_default().clone()
        };
        let mut slot = lock(&slot);
        let mut run = match slot.clone().filter(&expected) {
            Some(shared) => {
                self.evidence.extend((!self.evidence.contains(&shared.evidence)).then(|| shared.evidence.clone()));
                shared
            }
            None => self.run(trial)?,
        };
        if !expected(&run) && run.evidence.conditions.cache == Cache::Warm {
            let mut cold = task.clone();
            cold.surroundings.cache = Some(Globs::default());
            run = self.run(Trial { task: &cold, ..trial })?;
        }
        Ok(slot.insert(run).clone())
    }

    /// `None` if the base cannot even be set up, as may be so when it has conflicts.
    pub fn on_base_if_possible(&mut self, task: &Task, command: &str) -> Result<Option<Run>, Stop> {
        match self.on_base(task, command, |_| true) {
            Err(Stop::Failed(failure)) if failure.reason == Reason::Setup => Ok(None),
            run => run.map(Some),
        }
    }

    /// The same for two trials exactly when one's result can stand for the other's.
    pub fn identity(&self, Trial { task, command, spot, .. }: Trial) -> String {
        let tree = GitTree::new(&self.shop.project.repo, self.base.tree);
        let commands = [Some(command), task.surroundings.setup.as_deref()];
        let is_per_task =
            commands.into_iter().flatten().any(|command| Reach::for_task(task, command, &tree).is_per_task);
        digest(&(
            spot.tree.to_string(),
            command,
            &task.surroundings,
            &task.gates.junit,
            task.policy.timeout,
            is_per_task.then_some(task.id_for_commands()),
            // Any program may read ESPALIER_ITEM.
            task.item().map(|_| task.version()),
        ))
    }

    /// Runs a command in the group's workspace as it stands.
    pub fn execute(&mut self, group: Group, Trial { gate, task, command, spot }: Trial) -> Result<Run, Stop> {
        let launch = self.launch(group, task, None)?.shell(command);
        let on = if spot.tree == self.base.tree && gate != Rung::Work { " on the base" } else { "" };
        self.log.heading(&format!("{gate}{on}: {}", command.replace('\n', "\n   ")));
        let mut stdout = Tail::new(16 << 10);
        let exit = launch.run(b"", &mut |stream, bytes: &[u8]| {
            self.log.write(bytes);
            if stream == Stream::Out {
                stdout.push(bytes);
            }
        });
        let (exit, output) = (exit.doing(|| format!("run `{}`", headline(command, 80)))?, self.log.end_section());
        self.log.heading(&format!("{} after {}", exit.ending, duration(exit.duration)));
        if exit.ending == Ending::Cancelled {
            return Err(Stop::Interrupted);
        }
        let (stdout, machine) = (self.log.redactor().text(&stdout.text()), self.shop.machine.clone());
        let site = self.site(group, task)?;
        // A full disk makes any command fail, and that is nobody's work.
        if exit.ending != Ending::Exited(0) && output.contains("No space left on device") && is_full(&site.tmp) {
            return Err(crate::Error::System(format!(
                "cannot run `{}`: No space left on device",
                headline(command, 80)
            ))
            .into());
        }
        let wants_report = !matches!(gate, Rung::Setup | Rung::Work);
        let report = if wants_report { read_reports(&site.lease, &task.gates.junit) } else { Err(String::new()) };
        let measure = task
            .gates
            .oracle
            .iter()
            .find_map(|oracle| if let Oracle::Measure(it) = oracle { Some(it) } else { None })
            .filter(|it| it.command == command);
        let measured =
            measure.and_then(|_| espalier_exam::output::last_number(&stdout).ok()).map(|number| number.to_string());
        let evidence = Evidence {
            gate,
            command: command.to_owned(),
            exit_status: exit.ending.code(),
            duration_ms: exit.duration.as_millis() as u64,
            tree: spot.tree.to_string(),
            conditions: Conditions {
                machine,
                cache: site.cache,
                sandbox: exit.sandbox.unwrap_or_else(|| NO_SANDBOX.to_owned()),
                stated: measure.and_then(|measure| measure.conditions.clone()),
            },
            result: measured.or_else(|| report.as_ref().ok().map(ToString::to_string)),
        };
        (self.listener)(Kind::Evidence { evidence: Box::new(evidence.clone()) });
        self.evidence.push(evidence.clone());
        Ok(Run { ending: exit.ending, output, stdout, report, evidence })
    }

    /// The sandbox that is enforced on `task`'s commands.
    pub fn sandbox_name(task: &Task) -> &'static str {
        sandbox_on_offer().filter(|_| task.surroundings.sandbox != Sandbox::Off).unwrap_or(NO_SANDBOX)
    }

    pub(super) fn launch(&mut self, group: Group, task: &Task, agent: Option<&AgentChoice>) -> Result<Command> {
        let (shop, attempt, base, cancel) = (self.shop, self.attempt, self.base.commit, self.cancel.clone());
        let agent = agent.and_then(|choice| Some((choice.vendor.as_str(), shop.footprint(choice)?)));
        let desk = self.desk.clone();
        let site = self.site(group, task)?;
        let dir = site.lease.enter().to_owned();
        let mut env = shop.env.clone();
        env.extend(agent.iter().flat_map(|(_, footprint)| footprint.env.clone()));
        env.extend(shop.task_env(task));
        shop.editables.get_or_init(|| Editables::find(shop.project)).redirect(&mut env, &dir);
        let about = [
            ("ESPALIER_TASK", task.id_for_commands().to_owned()),
            ("ESPALIER_ATTEMPT", attempt.to_string()),
            ("ESPALIER_BASE", base.to_string()),
            ("ESPALIER_ROLE", group.role().to_owned()),
            ("ESPALIER_PORT", site.ports.first.to_string()),
        ];
        env.extend(about.map(|(name, value)| (name.into(), value.into())));
        env.extend([("TMPDIR".into(), site.tmp.clone().into()), ("PWD".into(), dir.clone().into())]);
        env.extend(desk.map(|address| (crate::desk::VARIABLE.into(), address.into())));
        if let Some(trial) = task.trial.as_ref().filter(|_| group == Group::Build) {
            env.insert("ESPALIER_TRIAL".into(), trial.number.to_string().into());
        }
        if let Some(item) = task.item() {
            env.insert("ESPALIER_ITEM".into(), site.write_item(&item.to_json())?.into());
        }
        let mut sandbox = match &task.surroundings.sandbox {
            Sandbox::On { write } => {
                Some(shop.confinement.sandbox([dir.clone(), site.tmp.clone()], write, agent.map(|it| it.0)))
            }
            Sandbox::Off => None,
        };
        if let (Some(sandbox), Some(blinkers)) = (&mut sandbox, &site.blinkers) {
            blinkers.narrow(sandbox);
        }
        Ok(Command {
            argv: Vec::new(),
            dir,
            env,
            sandbox,
            timeout: task.policy.timeout,
            cancel,
            lock: Some(site.lease.lock()),
        })
    }
}

fn lay(workspace: &mut Lease, files: &[LooseFile]) -> Result<()> {
    Ok(files.iter().try_for_each(|file| workspace.put(file.path.as_ref(), &file.bytes, file.executable))?)
}

/// Whether the disk that holds `path` has less than 16 MB left.
pub fn is_full(path: &std::path::Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < 16 << 20)
}
