//! Readers for the kinds of value that keys take. Each reports its own fault and returns `None`.

use std::path::PathBuf;
use std::time::Duration;

use super::fault::{Faults, Place};
use super::yaml::{Node, Pair, Value};
use super::{File, Host};
use crate::globs::Globs;
use crate::text::{did_you_mean, headline};
use crate::usage::Budget;

/// Linux refuses one argument of 128 KiB, and a command is the argument of `sh -c`.
const LONGEST_COMMAND: usize = 120_000;
const LONGEST_TIME: Duration = Duration::from_hours(24 * 30);

pub struct Reader<'a> {
    pub faults: Faults,
    pub files: &'a [&'a File],
    pub host: &'a Host<'a>,
}

/// A name, and where it was written.
#[derive(Clone, Debug)]
pub struct Placed {
    pub text: String,
    pub place: Place,
}

/// The known keys of one map.
pub struct Keys<'n>(Vec<&'n Pair>);

impl<'n> Keys<'n> {
    pub fn of(pairs: &'n [Pair]) -> Self {
        Self(pairs.iter().collect())
    }

    pub fn get(&self, key: &str) -> Option<&'n Node> {
        self.0.iter().find(|pair| pair.key == key).map(|pair| &pair.value)
    }

    pub fn pairs(&self) -> impl Iterator<Item = &'n Pair> {
        self.0.iter().copied()
    }
}

impl Reader<'_> {
    pub fn report(&mut self, place: Place, message: impl Into<String>, fix: impl Into<String>) {
        self.faults.add(place, message, fix);
    }

    /// Reports a fault, and gives up on the value.
    pub fn fault<T>(&mut self, place: Place, message: impl Into<String>, fix: impl Into<String>) -> Option<T> {
        self.faults.give_up(place, message, fix)
    }

    /// A fault that someone else found, given as "why; what to do".
    pub fn refusal(&mut self, place: Place, refusal: &str) {
        let (why, fix) = refusal.rsplit_once("; ").unwrap_or((refusal, "correct it"));
        self.report(place, why, fix);
    }

    pub fn word<T: Copy + ToString>(&mut self, node: &Node, key: &str, words: &[T]) -> Option<T> {
        let text = self.text(node, key)?;
        words.iter().copied().find(|word| word.to_string() == text).or_else(|| {
            let words: Vec<_> = words.iter().map(T::to_string).collect();
            self.fault(node.place, format!("`{key}` cannot be `{text}`"), format!("use one of: {}", words.join(", ")))
        })
    }

    pub fn map<'n>(&mut self, node: &'n Node, what: &str) -> Option<&'n [Pair]> {
        match &*node.value {
            Value::Map(pairs) => Some(pairs),
            _ => self.fault(node.place, format!("{what} must be a map"), "write it as indented `name: value` lines"),
        }
    }

    /// The pairs of a map whose keys must all be `known`.
    pub fn keys<'n>(&mut self, node: &'n Node, what: &str, known: &[&str]) -> Option<Keys<'n>> {
        let (good, unknown): (Vec<_>, Vec<_>) =
            self.map(node, what)?.iter().partition(|pair| known.contains(&&*pair.key));
        for pair in unknown {
            if !self.faults.is_full() {
                self.report(pair.place, format!("unknown key `{}` in {what}", pair.key), fix_for_key(&pair.key, known));
            }
        }
        Some(Keys(good))
    }

    pub fn required<'n>(&mut self, keys: &Keys<'n>, key: &str, parent: &Node, example: &str) -> Option<&'n Node> {
        keys.get(key)
            .or_else(|| self.fault(parent.place, format!("`{key}` is missing here"), format!("write it as {example}")))
    }

    /// Text that may be empty.
    pub fn scalar(&mut self, node: &Node, key: &str) -> Option<String> {
        match &*node.value {
            _ if node.is_null() => {
                self.fault(node.place, format!("`{key}` has no value"), "give it one, or remove the key")
            }
            Value::Scalar { text, .. } if text.contains('\0') => {
                self.fault(node.place, format!("`{key}` holds a NUL character"), "remove that character")
            }
            Value::Scalar { text, .. } => Some(text.clone()),
            _ => self.fault(
                node.place,
                format!("`{key}` must be text, not a list or a map"),
                "put it in quotes if it starts with `[` or `{`, or holds `: `",
            ),
        }
    }

    pub fn text(&mut self, node: &Node, key: &str) -> Option<String> {
        let text = self.scalar(node, key)?;
        if text.trim().is_empty() {
            return self.fault(node.place, format!("`{key}` is empty"), "give it a value, or remove the key");
        }
        Some(text)
    }

    pub fn command(&mut self, node: &Node, key: &str) -> Option<String> {
        let command = self.text(node, key)?;
        if command.len() > LONGEST_COMMAND {
            return self.fault(
                node.place,
                format!("`{key}` is longer than {LONGEST_COMMAND} bytes"),
                "move it into a script",
            );
        }
        Some(command.trim_end_matches('\n').to_owned())
    }

    /// A list of texts, or one text that stands for a list of one.
    pub fn list(&mut self, node: &Node, key: &str) -> Vec<Placed> {
        let items = match &*node.value {
            Value::List(items) => items.as_slice(),
            _ => std::slice::from_ref(node),
        };
        items.iter().filter_map(|item| Some(Placed { text: self.text(item, key)?, place: item.place })).collect()
    }

    pub fn globs(&mut self, node: &Node, key: &str) -> Globs {
        let patterns = self.list(node, key);
        for Placed { text, place } in &patterns {
            let unusable = |why: &str| format!("`{}` is not a usable pattern: {why}", headline(text, 100));
            if let Some((why, fix)) = slip_in(text) {
                self.report(*place, unusable(why), fix);
            } else if let Some(why) = Globs::fault(text) {
                self.report(*place, unusable(&why), "write a path from the repository's root, such as `src/**`");
            }
        }
        Globs::new(patterns.into_iter().map(|pattern| pattern.text))
    }

    /// A path in the repository, from its root.
    pub fn inner_path(&mut self, path: &Placed) -> Option<String> {
        let parts: Vec<_> = path.text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if path.text.starts_with(['/', '~'])
            || parts.is_empty()
            || parts.iter().any(|part| matches!(*part, ".." | ".git"))
        {
            let message = format!("`{}` is not a file of the checkout", path.text);
            return self.fault(path.place, message, "write a path from the repository's root, such as `.env`");
        }
        Some(parts.join("/"))
    }

    /// A path that is absolute, under `~`, or relative to the file that names it.
    pub fn outer_path(&mut self, path: &Placed) -> PathBuf {
        let whole = match (path.text.strip_prefix('~'), &self.host.home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
                home.join(rest.trim_start_matches('/'))
            }
            _ => self.files[path.place.file].folder.join(&path.text),
        };
        // Versions and receipts are JSON, which could not hold it.
        if whole.to_str().is_none() {
            self.report(path.place, format!("{} is not UTF-8", whole.display()), "rename that folder");
        }
        whole
    }

    pub fn number(&mut self, node: &Node, key: &str) -> Option<f64> {
        let text = self.text(node, key)?;
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        number.or_else(|| {
            self.fault(node.place, format!("`{key}` must be a number, not `{text}`"), "write digits only, as in 2.5")
        })
    }

    pub fn whole(&mut self, node: &Node, key: &str, most: u64) -> Option<u64> {
        let number = self.number(node, key)?;
        if number.fract() != 0.0 || number < 1.0 || number > most as f64 {
            return self.fault(
                node.place,
                format!("`{key}` cannot be {number}"),
                format!("write a whole number from 1 to {most}"),
            );
        }
        Some(number as u64)
    }

    pub fn duration(&mut self, node: &Node, key: &str) -> Option<Duration> {
        let text = self.text(node, key)?;
        let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|time| Duration::try_from(time).ok());
        parsed.filter(|time| !time.is_zero() && *time <= LONGEST_TIME).or_else(|| {
            self.fault(
                node.place,
                format!("`{text}` is not a time for `{key}`"),
                "write it with a unit, as in 90s, 30m or 2h, up to 720h",
            )
        })
    }

    /// Dollars, or `{usd, tokens}`.
    pub fn budget(&mut self, node: &Node, default: Budget) -> Option<Budget> {
        let (usd, tokens) = match &*node.value {
            Value::Map(_) => {
                self.keys(node, "`budget`", &["usd", "tokens"]).map(|keys| (keys.get("usd"), keys.get("tokens")))?
            }
            _ => (Some(node), None),
        };
        let tokens = tokens.and_then(|tokens| self.whole(tokens, "tokens", 1_000_000_000_000));
        let usd = usd.map_or(Some(default.usd), |usd| self.number(usd, "budget"))?;
        if usd <= 0.0 {
            return self.fault(node.place, "`budget` must be above zero", "write US dollars, as in 2.5");
        }
        let budget = Budget::of_dollars(usd);
        Some(Budget { tokens: tokens.unwrap_or(budget.tokens), ..budget })
    }
}

/// What to do about a `key` that is not among the `known` ones.
pub fn fix_for_key(key: &str, known: &[&str]) -> String {
    let is_invisible = |c: char| !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'));
    if let Some(blank) = key.chars().find(|c| is_invisible(*c)) {
        format!("it holds the invisible character U+{:04X}, so type the line afresh", u32::from(blank))
    } else if super::schema::task_keys().contains(&key) && known.contains(&"defaults") {
        "this is a task key: move it under `defaults` or into a task".to_owned()
    } else if let Some(fix) = did_you_mean(key, known.iter().copied()) {
        fix
    } else if key.starts_with("x-") || key.starts_with(['.', '_']) {
        "if it is there to hold an anchor, put the anchor on the first value that uses it".to_owned()
    } else {
        format!("remove it, or use one of: {}", known.join(", "))
    }
}

/// A slip that leaves a pattern valid but matching nothing, and so would quietly remove a guard.
fn slip_in(pattern: &str) -> Option<(&'static str, &'static str)> {
    let is_windows_path = pattern.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric))
        || pattern.contains("\\**")
        || pattern.contains("\\*.");
    if pattern.contains('\n') || pattern.contains(", ") {
        Some(("it looks like several", "write them as a list, such as [src/**, docs/**]"))
    } else if is_windows_path {
        Some(("a backslash does not separate folders", "write `/` instead"))
    } else {
        None
    }
}
