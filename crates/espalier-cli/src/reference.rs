//! Makes `docs/reference.md` from clap's definitions and the JSON Schemas, and fails while that page is out of date.

use clap::{Arg, Command, CommandFactory};
use espalier_core::plan::schema;
use espalier_core::task::Policy;
use espalier_core::text::duration;
use espalier_core::usage::Budget;
use espalier_core::workflow::Workflow;
use serde_json::{Map, Value};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
const REWRITE: &str = "REWRITE=1 cargo test --workspace --bin espalier reference";

#[test]
fn the_page_is_current() {
    let page = format!("<!-- Made from the code, by: {REWRITE} -->\n\n# Reference\n\n{}{}", commands(), keys());
    let page = page.trim_end().to_owned() + "\n";
    if std::env::var_os("REWRITE").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let saved = std::fs::read_to_string(PAGE).unwrap_or_default();
    assert!(saved.lines().eq(page.lines()), "docs/reference.md is out of date; run: {REWRITE}");
}

fn commands() -> String {
    let mut root = crate::Cli::command().disable_help_subcommand(true);
    root.build();
    let index = root.get_subcommands().map(|command| {
        let name = command.get_name();
        [format!("[`{name}`](#espalier-{name})"), command.get_about().unwrap().to_string()]
    });
    let help = root.get_after_help().unwrap().to_string();
    let exit_codes = &help[help.find("Exit codes").unwrap()..];
    format!(
        "Every [command](#commands) and every [key](#keys).\n\n## Commands\n\n{}{}{exit_codes}\n\n{}",
        table(["Command", "Does"], index),
        table(["All commands take", "Meaning"], root.get_arguments().filter(|it| it.is_global_set()).map(argument)),
        root.get_subcommands().map(section).collect::<String>(),
    )
}

fn section(command: &Command) -> String {
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
    let mut text = format!("### {}\n\n{}.\n\n", command.get_bin_name().unwrap(), command.get_about().unwrap());
    text += &format!("```text\n{usage}\n```\n\n");
    let own = command.get_arguments().filter(|it| !it.is_global_set() && !it.is_hide_set() && it.get_id() != "help");
    text += &table(["Argument", "Meaning"], own.map(argument));
    if let Some(help) = command.get_after_help() {
        text +=
            &format!("```sh\n{}\n```\n\n", help.to_string().replace("\n  ", "\n").trim_start_matches("Examples:\n"));
    }
    text + &command.get_subcommands().map(section).collect::<String>()
}

fn argument(arg: &Arg) -> [String; 2] {
    let mut meaning = arg.get_help().unwrap_or_else(|| panic!("{arg} has no help")).to_string();
    if arg.get_action().takes_values() {
        let choices: Vec<_> = arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        if !choices.is_empty() {
            meaning += &format!(": {}", choices.join(", "));
        }
        if let Some(variable) = arg.get_env() {
            meaning += &format!(" [env: {}]", variable.display());
        }
        if let [default] = arg.get_default_values() {
            meaning += &format!(" [default: {}]", default.display());
        }
    }
    match arg.get_short().filter(|_| arg.get_long().is_some()) {
        Some(short) => [format!("`-{short}`, `{arg}`"), meaning],
        None => [format!("`{arg}`"), meaning],
    }
}

type Keys = Map<String, Value>;

fn keys() -> String {
    let of = |schema: &Value| schema["properties"].as_object().unwrap().clone();
    let (plan, settings, task) = (of(&schema::plan()), of(&schema::settings()), of(&schema::plan()["$defs"]["task"]));
    let mut workflow = of(&schema::workflow());
    workflow.retain(|key, _| !task.contains_key(key) && !settings.contains_key(key));
    format!(
        "## Keys\n\nAn unknown key is an error. Every key also takes `false`, which switches a default off.\n\n\
         ### Top-level keys\n\nThose of a [plan](plans.md). `espalier.yaml` takes all but `goal` and `tasks`.\n\n{}\
         ### Task keys\n\nFor a task, or under `defaults`. [Gates](gates.md), [Agents](agents.md) and \
         [Workspaces](workspaces.md) explain them.\n\n{}\
         ### Workflow keys\n\nA [workflow](watch.md#the-file) takes these, beside task keys and those of `espalier.yaml`.\n\n{}",
        key_table(&plan, Budget::RUN),
        key_table(&task, Policy::default().budget),
        key_table(&workflow, Budget::RUN),
    )
}

fn key_table(keys: &Keys, budget: Budget) -> String {
    let row = |(key, schema): (&String, &Value)| {
        let meaning = schema["description"].as_str().unwrap().to_owned();
        [format!("`{key}`"), shape(&schema["anyOf"][0]), meaning, default(key, budget)]
    };
    table(["Key", "Takes", "Meaning", "Default"], keys.iter().map(row))
}

fn default(key: &str, budget: Budget) -> String {
    let (policy, workflow) = (Policy::default(), Workflow::default());
    match key {
        "attempts" => policy.attempts.to_string(),
        "timeout" => duration(policy.timeout),
        "silence" => duration(policy.silence),
        "budget" => budget.usd.to_string(),
        "poll" => duration(workflow.poll),
        "publish" => format!("`{}`", workflow.publish),
        "runs" => workflow.runs.to_string(),
        "jobs" => "as for [`--jobs`](#espalier-run)".to_owned(),
        "forge" => "the source's, or a git remote's".to_owned(),
        "agent" => "the first built-in one on PATH".to_owned(),
        "proof" => "on, but for `command` agents".to_owned(),
        "scope" => "all".to_owned(),
        "tests" => "[the usual names](gates.md#test-files)".to_owned(),
        "cache" => "[the usual folders](workspaces.md#what-a-workspace-is-given)".to_owned(),
        "sandbox" => "on".to_owned(),
        _ => String::new(),
    }
}

/// What a schema accepts, in a few words.
fn shape(schema: &Value) -> String {
    let either = |choices: &Value, word: fn(&Value) -> String| {
        let words: Vec<_> = choices.as_array().unwrap().iter().map(word).collect();
        words.join(" or ")
    };
    if let Some(choices) = schema.get("anyOf").or(schema.get("oneOf")) {
        return either(choices, shape);
    }
    if let Some(words) = schema.get("enum") {
        return either(words, |word| format!("`{}`", word.as_str().unwrap()));
    }
    if let Some(keys) = schema["properties"].as_object() {
        return format!("`{{{}}}`", Vec::from_iter(keys.keys().cloned()).join(", "));
    }
    match schema["type"].as_str() {
        Some("integer") => format!("{} to {}", schema["minimum"], schema["maximum"]),
        Some("number") => "a number".to_owned(),
        Some("boolean") => "`true`".to_owned(),
        Some("string") => format!("a time, as in `{}`", schema["examples"][0].as_str().unwrap()),
        Some("array") => "a list".to_owned(),
        Some(_) => match schema.get("additionalProperties") {
            Some(value) => format!("a map to {}", shape(value)),
            None => "`{SERVICE: SETTINGS}`".to_owned(),
        },
        None if schema.get("$ref").is_some() => "[task keys](#task-keys)".to_owned(),
        None => schema.get("const").map_or("text".to_owned(), |value| format!("`{value}`")),
    }
}

/// With no rows there is no table.
fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String =
        rows.map(|cells| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))).collect();
    if rows.is_empty() { rows } else { format!("| {} |\n|{}\n{rows}\n", heads.join(" | "), "---|".repeat(N)) }
}
