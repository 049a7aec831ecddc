use espalier_core::text::printable;
use espalier_core::tool::ToolSpec;
use espalier_engine::{AttemptTools, Error, Result, Toolbox};
use serde_json::json;

use super::{Exit, Session};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// The tool to call [default: list them]
    name: Option<String>,
    /// Its input, as a JSON object; `-` reads it from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    input: String,
}

pub fn run(session: &Session, args: Args) -> Result<Exit> {
    let outside = || Error::usage("there are no tools here", "call this from the work of a workflow that has `tools`");
    let tools = AttemptTools::here().ok_or_else(outside)?;
    let Some(name) = args.name else {
        let specs = tools.list().map_err(Error::System)?;
        let line = |spec: &ToolSpec| format!("{}\n", printable(&format!("{}: {}", spec.name, spec.description)));
        session.print(&json!({"tools": specs}), |_| specs.iter().map(line).collect());
        return Ok(Exit::Success);
    };
    let input = if args.input == "-" {
        serde_json::from_reader(std::io::stdin().lock())
    } else {
        serde_json::from_str(&args.input)
    };
    let unreadable =
        |error| Error::usage(format!("the input is not JSON: {error}"), r#"write it as '{"text": "Hello"}'"#);
    let result = tools.call(&name, &input.map_err(unreadable)?);
    match &result {
        Ok(answer) if session.json => ui::print_json(&json!({"answer": answer})),
        Ok(answer) => ui::print(&answer.lines().map(|line| format!("{}\n", printable(line))).collect::<String>()),
        Err(why) if session.json => ui::print_json(&json!({"error": {"message": why}})),
        Err(why) => ui::hint(&format!("error: {}", printable(why))),
    }
    Ok(Exit::of(result.is_ok()))
}
