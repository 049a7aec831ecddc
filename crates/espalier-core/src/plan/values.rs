//! Readers for the kinds of value that keys take. Each reports its own fault and returns `None`.

use std::path::PathBuf;
use std::time::Duration;

use super::fault::{Faults, Place};
use super::yaml::{Node, Pair, Value};
use super::{File, Host};
use crate::globs::Globs;
use crate::text::nearest;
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
    pub fn fault<T>(&mut self, place: Place, message: impl Into<String>, fix: impl Into<String>) -> Option<T> {
        self.faults.add(place, message, fix)
    }

    /// A fault that someone else found, given as "why; what to do".
    pub fn refusal<T>(&mut self, place: Place, refusal: &str) -> Option<T> {
        let (why, fix) = refusal.rsplit_once("; ").unwrap_or((refusal, "correct it"));
        self.fault(place, why, fix)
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
            let fix = match nearest(&pair.key, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if super::schema::task_keys().contains(&&*pair.key) && known.contains(&"defaults") => {
                    "this is a task key: move it under `defaults` or into a task".to_owned()
                }
                None => format!("remove it, or use one of: {}", known.join(", ")),
            };
            self.fault::<()>(pair.place, format!("unknown key `{}` in {what}", pair.key), fix);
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
        for pattern in &patterns {
            if let Some(why) = Globs::fault(&pattern.text) {
                let message = format!("`{}` is not a usable pattern: {why}", pattern.text);
                self.fault::<()>(pattern.place, message, "write a path from the repository's root, such as `src/**`");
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
        match (path.text.strip_prefix('~'), &self.host.home) {
            (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
                home.join(rest.trim_start_matches('/'))
            }
            _ => self.files[path.place.file].folder.join(&path.text),
        }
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
