use std::path::Path;

use console::style;
use espalier_core::text::printable;
use espalier_engine::{Finding, Health};
use serde_json::json;

use super::{Exit, Session};

pub fn run(session: &Session) -> Exit {
    let findings = espalier_engine::doctor(Path::new("."));
    let line = |finding: &Finding| {
        let health = match finding.health {
            Health::Ok => style("ok     ").green(),
            Health::Warning => style("warning").yellow(),
            Health::Problem => style("problem").red(),
        };
        format!("{} {:<11}{}\n", health.bold(), finding.name, printable(&finding.message))
    };
    session.print(&json!({"checks": findings}), |_| findings.iter().map(line).collect());
    Exit::of(findings.iter().all(|finding| finding.health != Health::Problem))
}
