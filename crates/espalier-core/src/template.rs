//! A prompt as a strict Liquid template over `item`.

use crate::item::Item;

/// Blocks nest, and the parser recurses into them.
const MOST_TAGS: usize = 300;
/// Likewise for the indexes and conditions within one tag.
const MOST_OPERATORS: usize = 100;

pub struct Template(liquid::Template);

pub struct Flaw {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        if text.matches("{%").count() > MOST_TAGS {
            return Err(Flaw { line: 1, message: format!("it has more than {MOST_TAGS} tags") });
        }
        if let Some(line) = overgrown_tag(text) {
            let message = format!("this tag has more than {MOST_OPERATORS} indexes and conditions");
            return Err(Flaw { line, message });
        }
        let parsed = liquid::ParserBuilder::with_stdlib().build().and_then(|parser| parser.parse(text));
        parsed.map(Self).map_err(|error| {
            let said = error.to_string();
            let stated = said.split_once("--> ").and_then(|(_, rest)| rest.split(':').next()?.parse().ok());
            let filter = detail(&said, "requested filter=");
            let of_filter = || text.lines().position(|line| filter.is_some_and(|name| line.contains(name)));
            Flaw { line: stated.or_else(|| Some(of_filter()? + 1)).unwrap_or(1), message: summary(&said) }
        })
    }

    pub fn render(&self, item: &Item) -> Result<String, String> {
        let rendered =
            liquid::to_object(&serde_json::json!({"item": item.to_json()})).and_then(|all| self.0.render(&all));
        rendered.map(|text| text.trim().to_owned()).map_err(|error| summary(&error.to_string()))
    }
}

/// The line of the first tag that has too many operators.
fn overgrown_tag(text: &str) -> Option<usize> {
    let mut end = 0;
    for (open, _) in text.match_indices('{') {
        let closer = match text.as_bytes().get(open + 1) {
            Some(b'{') if open >= end => "}}",
            Some(b'%') if open >= end => "%}",
            _ => continue,
        };
        end = text[open..].find(closer).map_or(text.len(), |length| open + length);
        let tag = &text[open..end];
        let conditions = tag.split_whitespace().filter(|word| matches!(*word, "and" | "or")).count();
        if conditions + tag.matches('[').count() > MOST_OPERATORS {
            return Some(text[..open].matches('\n').count() + 1);
        }
    }
    None
}

fn detail<'a>(said: &'a str, label: &str) -> Option<&'a str> {
    said.lines().find_map(|line| line.trim().strip_prefix(label))
}

/// Liquid's errors span many lines.
fn summary(said: &str) -> String {
    if let Some(field) = detail(said, "requested index=") {
        let (parent, known) = (detail(said, "variable=").unwrap_or("item"), detail(said, "available indexes="));
        let mut known: Vec<_> = known.unwrap_or_default().split(", ").collect();
        known.sort_unstable();
        return format!("`{parent}` has no field `{field}`, only {}", known.join(", "));
    }
    if let Some(name) = detail(said, "requested variable=") {
        return format!("there is no variable `{name}`, only `item`");
    }
    if let Some(name) = detail(said, "requested filter=") {
        return format!("there is no filter `{name}`");
    }
    let first = said.lines().next().unwrap_or_default().trim_start_matches("liquid: ");
    detail(said, "= ").unwrap_or(first).to_owned()
}
