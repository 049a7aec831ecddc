//! Reads JUnit reports as real runners write them, and judges a smoke test by test.

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;
use espalier_core::text::{count, some_of, without_bom};
use quick_xml::events::{BytesStart, Event};

use crate::output::words;

pub const LARGEST_REPORT: u64 = 256 << 20;

/// A test's class and name.
pub type TestId = (String, String);

/// Runners may give several tests one name, so each result is a count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report(BTreeMap<TestId, Tally>);

pub(crate) fn text_of(bytes: &(impl AsRef<[u8]> + ?Sized)) -> String {
    bytes.as_ref().to_str_lossy().into_owned()
}

/// A test's name without its suites or parameters, as it stands in its file.
pub fn bare_name(name: &str) -> &str {
    let last = name.rsplit(" > ").next().and_then(|name| name.rsplit("::").next()).unwrap_or(name);
    last.split(['[', '(', '/']).next().filter(|bare| !bare.is_empty()).unwrap_or(last).trim()
}

pub fn describe((class, name): &TestId) -> String {
    if class.is_empty() || class == name { name.clone() } else { format!("{class}::{name}") }
}

impl Report {
    /// Adds the test cases of one XML file.
    pub fn read(&mut self, xml: &[u8]) -> Result<(), String> {
        if xml.iter().take(4).any(|byte| *byte == 0) {
            return Err("it is not UTF-8 text; have the runner write UTF-8".to_owned());
        }
        let xml = xml.to_str_lossy();
        if !xml.contains('<') || without_bom(&xml).trim_start().starts_with('{') {
            return Err("it is not XML; have the runner write its JUnit report there, and nothing else".to_owned());
        }
        let mut reader = quick_xml::Reader::from_str(&xml);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Option<(TestId, Tally)> = None;
        let mut depth = 0_usize;
        let line_at = |offset: u64| xml.bytes().take(offset as usize).filter(|byte| *byte == b'\n').count() + 1;
        loop {
            match reader
                .read_event()
                .map_err(|error| format!("{error}, on line {}", line_at(reader.error_position())))?
            {
                Event::Start(tag) => {
                    depth += 1;
                    match (&*text_of(tag.local_name().as_ref()), &mut open) {
                        ("testcase", _) => {
                            // GoogleTest and CTest may say only here that a test did not run.
                            let ran = !matches!(&*attribute(&tag, "status"), "notrun" | "disabled" | "skipped");
                            let tally = Tally { passed: usize::from(ran), skipped: usize::from(!ran), failed: 0 };
                            open = Some(((attribute(&tag, "classname"), attribute(&tag, "name")), tally));
                        }
                        ("failure" | "error", Some((_, tally))) => *tally = Tally { failed: 1, ..Tally::default() },
                        ("skipped", Some((_, tally))) if tally.failed == 0 => {
                            *tally = Tally { skipped: 1, ..Tally::default() }
                        }
                        _ => {}
                    }
                }
                Event::End(tag) => {
                    depth = depth.saturating_sub(1);
                    if let Some((id, one)) = open.take_if(|_| text_of(tag.local_name().as_ref()) == "testcase") {
                        let all = self.0.entry(id).or_default();
                        *all = Tally {
                            passed: all.passed + one.passed,
                            failed: all.failed + one.failed,
                            skipped: all.skipped + one.skipped,
                        };
                    }
                }
                Event::Eof if depth > 0 => return Err("it ends in the middle".to_owned()),
                Event::Eof => return Ok(()),
                _ => {}
            }
        }
    }

    pub fn has_passes(&self) -> bool {
        self.0.values().any(|tally| tally.passed > 0)
    }

    pub fn has_failures(&self) -> bool {
        self.0.values().any(|tally| tally.failed > 0)
    }

    /// The tests that fail here and did not in `before`.
    pub fn new_failures<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a TestId> {
        self.0.iter().filter(|(id, now)| now.failed > before.0.get(*id).map_or(0, |was| was.failed)).map(|(id, _)| id)
    }

    /// Compares this report of a result with that of its base. `own_words` are those that the
    /// builder brought to the tests.
    pub fn against(&self, base: &Self, own_words: &HashSet<String>) -> Comparison {
        // A file that could not be loaded on the base may hold other tasks' red tests.
        let is_own = |(class, name): &&TestId| {
            !base.has_failures() || words(class).chain(words(name)).any(|word| own_words.contains(word))
        };
        let failing =
            self.new_failures(base).filter(|id| base.0.get(*id).map_or_else(|| is_own(id), |was| was.passed > 0));
        let is_missing = |id: &&TestId| {
            let (was, now) = (base.0[*id], self.0.get(*id).copied().unwrap_or_default());
            let ran = now.passed + now.failed;
            // Skipping a red test would pass for mending it.
            ran < was.passed || now.skipped > was.skipped && ran < was.passed + was.failed
        };
        let (skipped, gone) =
            base.0.keys().filter(is_missing).cloned().partition(|id| self.0.get(id).is_some_and(|now| now.skipped > 0));
        let added: Vec<_> = self
            .0
            .iter()
            .filter(|(id, now)| now.passed > 0 && !base.0.contains_key(*id))
            .map(|((_, name), _)| bare_name(name))
            .collect();
        let mut comparison =
            Comparison { failing: failing.cloned().collect(), skipped, gone, moved: Vec::new(), added: added.len() };
        let arrivals: HashSet<_> = added.into_iter().collect();
        comparison.moved = comparison.gone.extract_if(.., |(_, name)| arrivals.contains(bare_name(name))).collect();
        comparison
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let total = |part: fn(&Tally) -> usize| self.0.values().map(part).sum::<usize>();
        write!(
            f,
            "{} passed, {} failed, {} skipped",
            total(|it| it.passed),
            total(|it| it.failed),
            total(|it| it.skipped)
        )
    }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let raw = tag.try_get_attribute(name).ok().flatten().map(|found| text_of(&*found.value)).unwrap_or_default();
    quick_xml::escape::unescape(&raw).map_or_else(|_| raw.clone(), |text| text.into_owned())
}

#[derive(Debug, Default, PartialEq)]
pub struct Comparison {
    /// Tests that passed on the base, or are the builder's own, and fail.
    pub failing: Vec<TestId>,
    /// Tests that ran on the base and are now skipped, and those that passed and are not there at all.
    pub skipped: Vec<TestId>,
    pub gone: Vec<TestId>,
    /// Tests that pass under the same name in another place, or with other parameters.
    pub moved: Vec<TestId>,
    /// How many passing tests are new, the moved ones among them.
    pub added: usize,
}

impl Comparison {
    /// Takes out the missing tests that may go, and returns them.
    pub fn retire(&mut self, may_go: impl Fn(&TestId) -> bool) -> Vec<TestId> {
        self.gone.extract_if(.., |id| may_go(id)).chain(self.skipped.extract_if(.., |id| may_go(id))).collect()
    }

    pub fn fault(&self) -> Option<String> {
        let kinds = [
            (&self.failing, ["fails", "fail"]),
            (&self.gone, ["is gone", "are gone"]),
            (&self.skipped, ["is now skipped", "are now skipped"]),
        ];
        let (tests, verb) = kinds.into_iter().find(|(tests, _)| !tests.is_empty())?;
        let names: Vec<_> = tests.iter().map(describe).collect();
        Some(format!("{} {}: {}", count(names.len(), "test"), verb[usize::from(names.len() > 1)], some_of(&names, 10)))
    }
}
