//! Tells a rate limit from other refusals, and when it ends.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Reply;

/// The prefixes of each pair of `-remaining` and `-reset` headers.
const QUOTAS: [&str; 5] =
    ["x-ratelimit", "ratelimit", "x-ratelimit-requests", "x-ratelimit-complexity", "x-ratelimit-endpoint-requests"];

pub(super) fn limited_until(reply: &Reply, json: &Value, now: Timestamp) -> Option<Timestamp> {
    let asked = reply.header("retry-after").and_then(|text| moment(text, now));
    let spent = QUOTAS.iter().filter(|quota| reply.header(&format!("{quota}-remaining")) == Some("0"));
    let reset = spent.filter_map(|quota| moment(reply.header(&format!("{quota}-reset"))?, now)).max();
    let limited = match reply.status {
        429 => true,
        403 => asked.is_some() || reset.is_some() || reply.body.to_lowercase().contains("rate limit"),
        503 => asked.is_some(),
        _ => json["errors"].as_array().is_some_and(|errors| errors.iter().any(is_graphql_limit)),
    };
    let until = asked.or(reset).unwrap_or(now + SignedDuration::from_mins(1));
    limited.then(|| until.clamp(now + SignedDuration::from_secs(1), now + SignedDuration::from_hours(24)))
}

fn is_graphql_limit(error: &Value) -> bool {
    let kinds = [&error["type"], &error["extensions"]["code"], &error["extensions"]["type"]];
    kinds
        .iter()
        .filter_map(|kind| kind.as_str())
        .any(|kind| kind.to_lowercase().replace('_', "").starts_with("ratelimit"))
}

/// Seconds from now, seconds or milliseconds since 1970, or a date.
fn moment(text: &str, now: Timestamp) -> Option<Timestamp> {
    match text.trim().parse::<i64>() {
        Ok(seconds @ ..1_000_000_000) => now.checked_add(SignedDuration::from_secs(seconds)).ok(),
        Ok(seconds @ ..100_000_000_000) => Timestamp::from_second(seconds).ok(),
        Ok(milliseconds) => Timestamp::from_millisecond(milliseconds).ok(),
        Err(_) => text.parse().ok().or_else(|| Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp())),
    }
}
