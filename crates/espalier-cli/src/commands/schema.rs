use espalier_core::plan::schema;

use super::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Print the schema of espalier.yaml instead
    #[arg(long)]
    settings: bool,
}

pub fn run(args: Args) -> Exit {
    crate::ui::print_json(&if args.settings { schema::settings() } else { schema::plan() });
    Exit::Success
}
