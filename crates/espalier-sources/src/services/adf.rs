//! Atlassian Document Format, the JSON in which Jira keeps rich text.

use serde_json::{Value, json};

/// `text` as a document that shows it as it is.
pub fn from_text(text: &str) -> Value {
    let mut paragraphs = Vec::new();
    for paragraph in text.replace("\r\n", "\n").split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()) {
        let mut content = Vec::new();
        for line in paragraph.lines().filter(|line| !line.is_empty()) {
            content.extend([json!({"type": "text", "text": line}), json!({"type": "hardBreak"})]);
        }
        content.pop();
        paragraphs.push(json!({"type": "paragraph", "content": content}));
    }
    json!({"type": "doc", "version": 1, "content": paragraphs})
}

/// A node of a kind that is not known still gives its text.
pub fn to_markdown(node: &Value) -> String {
    let attribute = |name: &str| node["attrs"][name].as_str().unwrap_or_default().to_owned();
    match node["type"].as_str().unwrap_or_default() {
        "text" => marked(node),
        "hardBreak" => "\n".to_owned(),
        "rule" => "---".to_owned(),
        "paragraph" | "decisionItem" | "caption" => joined(node, ""),
        "heading" => {
            let level = node["attrs"]["level"].as_u64().unwrap_or(1).clamp(1, 6);
            format!("{} {}", "#".repeat(level as usize), joined(node, ""))
        }
        "codeBlock" => {
            let code = joined(node, "");
            let fence = fence_for(&code, 3);
            format!("{fence}{}\n{code}\n{fence}", attribute("language"))
        }
        "blockquote" | "panel" => hang("> ", "> ", &joined(node, "\n\n")),
        "bulletList" | "decisionList" => list(node, |_| "- ".to_owned()),
        "orderedList" => {
            let first = node["attrs"]["order"].as_u64().unwrap_or(1);
            list(node, |at| format!("{}. ", first.saturating_add(at)))
        }
        "listItem" => joined(node, "\n"),
        "taskList" => children(node).map(task).collect::<Vec<_>>().join("\n"),
        "table" => table(node),
        "expand" | "nestedExpand" => format!("{}\n\n{}", attribute("title"), joined(node, "\n\n")).trim().to_owned(),
        "emoji" if attribute("text").is_empty() => attribute("shortName"),
        "mention" if attribute("text").is_empty() => format!("@{}", attribute("id")),
        "mention" | "emoji" | "status" => attribute("text"),
        "inlineCard" | "blockCard" | "embedCard" => {
            node["attrs"]["data"]["url"].as_str().map_or_else(|| attribute("url"), str::to_owned)
        }
        "media" if attribute("type") == "external" => format!("![{}]({})", attribute("alt"), attribute("url")),
        "media" | "mediaInline" => format!("[{}]", format!("attachment {}", attribute("alt")).trim_end()),
        "date" => date(&attribute("timestamp")).unwrap_or_default(),
        _ => node.as_str().map_or_else(|| joined(node, "\n\n"), str::to_owned),
    }
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node["content"].as_array().into_iter().flatten()
}

fn joined(node: &Value, between: &str) -> String {
    children(node).map(to_markdown).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(between)
}

fn marked(node: &Value) -> String {
    let mut text = node["text"].as_str().unwrap_or_default().to_owned();
    let mark = |kind: &str| node["marks"].as_array().into_iter().flatten().find(|mark| mark["type"] == kind);
    for (kind, sign) in [("code", fence_for(&text, 1).as_str()), ("em", "*"), ("strong", "**"), ("strike", "~~")] {
        if mark(kind).is_some() {
            text = format!("{sign}{text}{sign}");
        }
    }
    match mark("link").and_then(|link| link["attrs"]["href"].as_str()) {
        Some(url) if url != text => format!("[{text}]({url})"),
        _ => text,
    }
}

/// More backticks than `code` has in a row.
fn fence_for(code: &str, least: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

fn hang(first: &str, rest: &str, text: &str) -> String {
    format!("{first}{}", text.replace('\n', &format!("\n{rest}")))
}

fn list(node: &Value, bullet: impl Fn(u64) -> String) -> String {
    let item = |(at, item)| hang(&bullet(at), &" ".repeat(bullet(at).len()), &to_markdown(item));
    (0..).zip(children(node)).map(item).collect::<Vec<_>>().join("\n")
}

/// A list within a list of tasks follows the task that it belongs to.
fn task(node: &Value) -> String {
    let bullet = if node["attrs"]["state"] == "DONE" { "- [x] " } else { "- [ ] " };
    match node["type"].as_str() {
        Some("taskItem") => hang(bullet, "  ", &joined(node, "")),
        Some("blockTaskItem") => hang(bullet, "  ", &joined(node, "\n")),
        _ => hang("  ", "  ", &to_markdown(node)),
    }
}

/// Jira's editor writes milliseconds since 1970, but the format's own example has seconds.
fn date(timestamp: &str) -> Option<String> {
    let time = match timestamp.parse().ok()? {
        seconds @ 0..10_000_000_000 => jiff::Timestamp::from_second(seconds),
        milliseconds => jiff::Timestamp::from_millisecond(milliseconds),
    };
    Some(time.ok()?.strftime("%F").to_string())
}

fn table(node: &Value) -> String {
    let mut lines = Vec::new();
    for row in children(node) {
        let cells: Vec<_> =
            children(row).map(|cell| joined(cell, " ").replace('\n', " ").replace('|', r"\|")).collect();
        lines.push(format!("| {} |", cells.join(" | ")));
        if lines.len() == 1 {
            lines.push(format!("|{}", "---|".repeat(cells.len())));
        }
    }
    lines.join("\n")
}
