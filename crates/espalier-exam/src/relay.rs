//! The verdicts of an audit's check that speaks for itself, in a block labelled `tend-audit-result`.

use espalier_core::text::{headline, some_of};
use serde_json::Value;

pub const LABEL: &str = "tend-audit-result";

#[derive(Debug, PartialEq)]
pub enum Relayed {
    Pass,
    /// With the reasons.
    Fail(String),
}

/// Reads the last such block of `text`. Only a list of verdicts that all pass is a pass.
pub fn relayed(text: &str) -> Result<Relayed, &'static str> {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let opens = |line: &&str| line.starts_with("```") && line.trim_start_matches('`').trim() == LABEL;
    let block = &lines[lines.iter().rposition(opens).ok_or("it has no `tend-audit-result` block")? + 1..];
    let end = block.iter().position(|line| line.starts_with("```")).ok_or("its block is never closed")?;
    let json: Value = serde_json::from_str(&block[..end].join("\n")).map_err(|_| "its block is not JSON")?;
    let verdicts = json["verdicts"].as_array().ok_or("its block has no `verdicts`")?;
    let mut faults = Vec::new();
    for verdict in verdicts {
        let (Some(check), Some(word @ ("pass" | "partial" | "fail"))) =
            (verdict["check"].as_str(), verdict["verdict"].as_str())
        else {
            return Err("a verdict lacks its `check`, or is not `pass`, `partial` or `fail`");
        };
        let reasons: Vec<_> = verdict["reasons"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        faults.extend((word != "pass").then(|| headline(&format!("{check}: {word}. {}", some_of(&reasons, 20)), 1000)));
    }
    Ok(match faults.is_empty() {
        _ if verdicts.is_empty() => Relayed::Fail("It gave no verdict on any check, which is no pass.".to_owned()),
        true => Relayed::Pass,
        false => Relayed::Fail(faults[..faults.len().min(20)].join("\n")),
    })
}
