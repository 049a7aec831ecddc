//! Puts in and takes out the three kinds of part. One rule holds for all: change only what matches the record.

use std::path::Path;

use super::Installer;
use crate::hook::{self, Settings};
use crate::hosts::{Host, IMPORT};
use crate::record::{Entry, Part};
use crate::{Agent, Error, Result, block, text};

const EDITED_FILE: &str = "you edited it";
const EDITED_INDEX: &str = "you edited the index between its markers";
const EDITED_HOOK: &str = "you edited Espalier's hook";

impl Installer<'_> {
    /// The file's name and its old entry, unless we may not change it or have dealt with it under another name.
    fn claim(&mut self, path: &Path) -> Result<Option<(String, Option<Entry>)>> {
        let name = self.name(path)?.filter(|name| self.claimed.insert(name.clone()));
        Ok(name.map(|name| {
            let entry = self.unclaimed.remove(&name);
            (name, entry)
        }))
    }

    /// The entry stays, so that the part is ours again if the user undoes the edit.
    fn keep_edited(&mut self, name: String, entry: Entry, why: &str) {
        self.keep(&name, why);
        self.new.files.insert(name, entry);
    }

    pub(super) fn put_whole(&mut self, path: &Path, content: &str) -> Result<()> {
        let Some((name, old)) = self.claim(path)? else { return Ok(()) };
        let (file, wanted) = (self.stage.file(&name)?, text::sha256(content.as_bytes()));
        match (file.after.as_deref().map(text::sha256), old) {
            (Some(_), None) => self.keep(&name, "it was there before, so it is yours"),
            (Some(found), Some(old)) if found != wanted && !old.matches(&found) => {
                self.keep_edited(name, old, EDITED_FILE);
            }
            _ => {
                file.set_text(content);
                self.new.files.insert(name, Entry::new(Part::Whole, wanted, true));
            }
        }
        Ok(())
    }

    /// A starter rule is an offer: once the user has deleted it, it stays away.
    pub(super) fn put_starter(&mut self, path: &Path, content: &str) -> Result<()> {
        if let Some(name) = self.scope.name(path)?
            && self.stage.file(&name)?.after.is_none()
            && self.unclaimed.get(&name).is_some_and(|entry| entry.in_flux.is_empty())
        {
            self.new.files.extend(self.unclaimed.remove_entry(&name));
            return Ok(());
        }
        self.put_whole(path, content)
    }

    /// Gives the offset at which the index ends.
    pub(super) fn put_index(&mut self, host: &Host, index: &str) -> Result<usize> {
        if !host.needs_index && !host.needs_import {
            return Ok(0);
        }
        let Some((name, old)) = self.claim(&host.path)? else { return Ok(0) };
        let faulty = |fault| Error::in_file(&name, fault);
        let (file, wanted) = (self.stage.file(&name)?, block::fingerprint(index.as_bytes()));
        let created = file.after.is_none() || old.as_ref().is_some_and(|old| old.created);
        if host.needs_import {
            file.set_text(&format!("{IMPORT}\n"));
        }
        let content = file.content().to_vec();
        let (changed, origin) = match block::find(&content).map_err(faulty)? {
            None if !host.needs_index => (content.clone(), block::Origin::Appended(1)),
            None => block::append(&content, index, file.line_break()).map_err(faulty)?,
            Some(block) => {
                let found = block::fingerprint(block.body());
                let origin = match old {
                    Some(old) if found != wanted && !old.matches(&found) && !block.body().trim_ascii().is_empty() => {
                        self.keep_edited(name, old, EDITED_INDEX);
                        return Ok(block.end());
                    }
                    Some(Entry { part: Part::Index(origin), .. }) => origin,
                    _ => block.as_found().map_err(faulty)?,
                };
                (if found == wanted { content.clone() } else { block.filled(index) }, origin)
            }
        };
        let end = block::find(&changed).map_err(faulty)?.map_or(0, |block| block.end());
        // A formatter may have been over a file that we made afresh, which is no reason to write it.
        let is_as_before = |before: &&Vec<u8>| created && block::fingerprint(before) == block::fingerprint(&changed);
        file.after = Some(file.before.as_ref().filter(is_as_before).cloned().unwrap_or(changed));
        self.new.files.insert(name, Entry::new(Part::Index(origin), wanted, created));
        Ok(end)
    }

    pub(super) fn put_hook(&mut self, agent: Agent) -> Result<()> {
        let Some((name, old)) = self.claim(&agent.settings(self.scope))? else { return Ok(()) };
        let faulty = |fault| Error::in_file(&name, fault);
        let handler = self.contents.handler(agent);
        let wanted = hook::fingerprint(&handler);
        let settings = Settings::parse(self.stage.file(&name)?.content()).map_err(faulty)?;
        let found = settings.fingerprints(agent.event());
        if let Some((key, off)) = agent.hooks_off()
            && settings.value().pointer(key).is_some_and(|value| *value == off)
        {
            self.keep(&name, &format!("you set `{}` to {off}, so no hook runs", key[1..].replace('/', ".")));
        }

        match &old {
            _ if found.is_empty() => {}
            None => {
                self.keep(&name, "it already has a hook of yours that calls Espalier");
                return Ok(());
            }
            Some(old) if found.contains(&wanted) => {
                self.new.files.insert(name, Entry::new(old.part.clone(), wanted, old.created));
                return Ok(());
            }
            Some(old) if found.iter().any(|found| old.matches(found)) => self.take_out(&name, old)?,
            Some(old) => {
                self.keep_edited(name, old.clone(), EDITED_HOOK);
                return Ok(());
            }
        }
        let file = self.stage.file(&name)?;
        let created = file.after.is_none() || old.is_some_and(|old| old.created);
        let settings = Settings::parse(file.content()).map_err(faulty)?;
        let (changed, origin) = settings.with(agent.event(), &handler, file.line_break()).map_err(faulty)?;
        file.after = Some(changed);
        self.new.files.insert(name, Entry::new(Part::Hook(origin), wanted, created));
        self.report.notes.extend(agent.consent(self.scope).map(str::to_owned));
        Ok(())
    }

    /// Where the index belongs depends on which files the user has, and these are not the user's.
    pub(super) fn drop_hosts_that_hold_only_ours(&mut self) -> Result<()> {
        for (name, entry) in self.unclaimed.clone() {
            if entry.created && matches!(entry.part, Part::Index(_)) {
                let content = self.stage.file(&name)?.after.clone();
                self.remove_part(&name, &entry)?;
                match &mut self.stage.file(&name)?.after {
                    None => _ = self.unclaimed.remove(&name),
                    after => *after = content,
                }
            }
        }
        Ok(())
    }

    pub(super) fn take_out_unclaimed(&mut self, is_due: impl Fn(&Entry) -> bool) -> Result<()> {
        let due: Vec<_> = self.unclaimed.extract_if(.., |_, entry| is_due(entry)).collect();
        due.iter().try_for_each(|(name, entry)| self.take_out(name, entry))
    }

    fn take_out(&mut self, name: &str, entry: &Entry) -> Result<()> {
        if let Some(why) = self.remove_part(name, entry)? {
            self.keep(name, why);
        }
        Ok(())
    }

    /// Gives the reason if the part stays.
    fn remove_part(&mut self, name: &str, entry: &Entry) -> Result<Option<&'static str>> {
        let faulty = |fault| Error::in_file(name, fault);
        let file = self.stage.file(name)?;
        let Some(content) = file.after.clone() else { return Ok(None) };
        match &entry.part {
            Part::Whole if entry.matches(&text::sha256(&content)) => file.after = None,
            Part::Whole => return Ok(Some(EDITED_FILE)),
            Part::Index(origin) => match block::find(&content).map_err(faulty)? {
                Some(block) if entry.matches(&block::fingerprint(block.body())) => {
                    file.after = Some(block.undone(origin))
                }
                Some(_) => return Ok(Some(EDITED_INDEX)),
                None => {}
            },
            Part::Hook(origin) => {
                let settings = Settings::parse(&content).map_err(faulty)?;
                match settings.without(origin, |found| entry.matches(found)) {
                    Some(rest) => file.after = Some(rest),
                    None if settings.fingerprints(origin.event()).is_empty() => {}
                    None => return Ok(Some(EDITED_HOOK)),
                }
            }
        }
        if entry.created && file.is_bare() {
            file.after = None;
        }
        Ok(None)
    }
}
