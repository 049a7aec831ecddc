use espalier_core::plan::schema;

use super::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Print the schema of espalier.yaml instead
    #[arg(long)]
    settings: bool,
    /// Print the schema of a workflow's front matter instead
    #[arg(long, conflicts_with = "settings")]
    workflow: bool,
}

pub fn run(args: Args) -> Exit {
    crate::ui::print_json(&match args {
        Args { settings: true, .. } => schema::settings(),
        Args { workflow: true, .. } => schema::workflow(),
        _ => schema::plan(),
    });
    Exit::Success
}
