//! Works out how to get from the files as they are to what a set of agents needs.

mod parts;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::contents::{Contents, SKILL_PREFIX, Survey};
use crate::disk::Step;
use crate::record::{self, Entry, Part, Record};
use crate::stage::Stage;
use crate::{Agent, Error, Kept, Report, Result, Scope, block, hosts, rules};

/// Codex stops reading instructions after this many bytes, unless it is told otherwise.
const CODEX_READS: usize = 32 << 10;

pub struct Installer<'a> {
    scope: &'a Scope,
    contents: &'a Contents,
    stage: Stage<'a>,
    record_name: String,
    old: Record,
    /// The old record's entries that nothing has asked for yet.
    unclaimed: BTreeMap<String, Entry>,
    claimed: BTreeSet<String>,
    new: Record,
    report: Report,
}

impl<'a> Installer<'a> {
    pub fn open(scope: &'a Scope, contents: &'a Contents) -> Result<Self> {
        let outside = || Error::refused(format!("{} leads outside the checkout", record::FILE), "remove that link");
        let record_name = scope.name(record::FILE)?.ok_or_else(outside)?;
        let mut stage = Stage::new(&scope.root);
        let stored = stage.file(&record_name)?.before.as_deref().map(|bytes| Record::parse(bytes, scope));
        let mut installer = Self {
            scope,
            contents,
            stage,
            record_name,
            old: stored.transpose()?.unwrap_or_default(),
            unclaimed: BTreeMap::new(),
            claimed: BTreeSet::new(),
            new: Record::default(),
            report: Report { root: scope.root.display().to_string(), ..Report::default() },
        };
        // Files may have been moved behind links since they were recorded.
        for (path, mut entry) in std::mem::take(&mut installer.old.files) {
            let Some(name) = installer.name(&path)? else { continue };
            if entry.part == Part::Whole && !installer.could_own(&path)? {
                return Err(record::unusable(format!("claims {path}, which is no skill or rule")));
            }
            // A file that we made goes once it is empty, and so must never be an `__init__.py`.
            entry.created &= path.ends_with(".md") || path.ends_with(".json");
            installer.old.files.entry(name).or_insert(entry);
        }
        installer.unclaimed = installer.old.files.clone();
        Ok(installer)
    }

    pub fn installed_agents(&self) -> BTreeSet<Agent> {
        self.old.agents.clone()
    }

    /// Changes nothing: the steps do.
    pub fn prepare(mut self, agents: BTreeSet<Agent>) -> Result<(Report, Vec<Step>)> {
        if !agents.is_empty() {
            self.put_kit(&agents)?;
        }
        self.take_out_unclaimed(|_| true)?;
        self.report.agents.clone_from(&agents);
        self.new.agents = agents;
        self.finish()
    }

    fn put_kit(&mut self, agents: &BTreeSet<Agent>) -> Result<()> {
        let (scope, contents) = (self.scope, self.contents);
        for &agent in agents {
            for (folder, skill) in contents.skills {
                self.put_whole(&agent.skills(scope).join(folder).join("SKILL.md"), skill)?;
            }
            self.put_hook(agent)?;
        }
        let survey = if scope.is_user { Survey::default() } else { Survey::of(&scope.root) };
        for starter in contents.starters.iter().filter(|starter| survey.calls_for(starter)) {
            self.put_starter(&Path::new(rules::FOLDER).join(starter.file), starter.text)?;
        }
        // A starter that is on its way out must not be listed.
        self.take_out_unclaimed(|entry| entry.part == Part::Whole)?;
        let folder = format!("{}{}", if scope.is_user { "~/" } else { "" }, rules::FOLDER);
        let index = rules::index(&folder, &self.rules()?);

        self.drop_hosts_that_hold_only_ours()?;
        for (agent, host) in hosts::choose(scope, &mut self.stage, agents, &survey)? {
            let end = self.put_index(&host, &index)?;
            if agent == Agent::Codex && end > CODEX_READS {
                self.report.notes.push(format!(
                    "Codex reads the first 32 KiB of {}, and the index ends after that. Move it up, with its markers.",
                    host.path.display()
                ));
            }
        }
        self.report.context = Some(self.context_cost(&index));
        if which::which("espalier").is_err() {
            self.report.notes.push("`espalier` is not on PATH. Until it is, the hook does nothing.".into());
        }
        Ok(())
    }

    /// Each rule's `when`, by its file's name.
    fn rules(&mut self) -> Result<BTreeMap<String, String>> {
        let Some(folder) = self.name(rules::FOLDER)? else { return Ok(BTreeMap::new()) };
        let mut files: BTreeSet<_> = self.contents.starters.iter().map(|starter| starter.file.to_owned()).collect();
        match fs::read_dir(self.scope.root.join(folder)) {
            Ok(found) => files.extend(found.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(Error::in_file(rules::FOLDER, format!("cannot be read: {error}"))),
        }
        let mut found = BTreeMap::new();
        for file in files.into_iter().filter(|file| rules::is_rule(file)) {
            let path = format!("{}/{file}", rules::FOLDER);
            if file.contains(|c: char| c.is_control() || c == '`' || c == char::REPLACEMENT_CHARACTER) {
                return Err(Error::in_file(&path, "has a name that a Markdown table cannot show"));
            }
            let Some(name) = self.name(&path)? else { continue };
            let Some(rule) = &self.stage.file(&name)?.after else { continue };
            found.insert(file, rules::when(rule).map_err(|fault| Error::in_file(&path, fault))?);
            if found.len() > rules::MOST_RULES {
                let why = format!("{} has more than {} rules", rules::FOLDER, rules::MOST_RULES);
                return Err(Error::refused(why, "merge some: each is a line in every turn's context"));
            }
        }
        Ok(found)
    }

    /// The index with its markers, and what a CLI lists of each skill.
    fn context_cost(&self, index: &str) -> usize {
        let listed =
            |(_, skill): &(&str, &str)| ["name", "description"].map(|key| rules::front_matter_line(skill, key));
        let listings: String = self.contents.skills.iter().flat_map(listed).flatten().collect();
        format!("{}\n{index}{}\n{listings}", block::BEGIN, block::END).chars().count()
    }

    /// Whether any version of the kit could have written the whole file at `path`.
    fn could_own(&self, path: &str) -> Result<bool> {
        let folder = Path::new(path).parent().unwrap_or(Path::new(""));
        let is_skill = folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SKILL_PREFIX));
        if self.scope.is_user || is_skill && path.ends_with("/SKILL.md") {
            return Ok(true);
        }
        // The user may keep the rules, or one skill, in a folder of any name behind a link.
        let skills =
            |agent: Agent| self.contents.skills.iter().map(move |skill| agent.skills(self.scope).join(skill.0));
        let name = self.scope.name(folder)?;
        for ours in Agent::ALL.into_iter().flat_map(skills).chain([rules::FOLDER.into()]) {
            if self.scope.name(ours)? == name {
                return Ok(true);
            }
        }
        Ok(folder == Path::new(rules::FOLDER))
    }

    /// The name of a file that we may change. The user is told of one that we may not.
    fn name(&mut self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let name = self.scope.name(&path)?;
        if name.is_none() {
            self.keep(&path.as_ref().display().to_string(), "a link leads from there out of the checkout");
        }
        Ok(name)
    }

    fn keep(&mut self, path: &str, why: &str) {
        let kept = Kept { path: path.to_owned(), why: why.to_owned() };
        if !self.report.kept.contains(&kept) {
            self.report.kept.push(kept);
        }
    }
}
