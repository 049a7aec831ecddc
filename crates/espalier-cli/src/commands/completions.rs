use clap::CommandFactory;

use super::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print them for
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "espalier", &mut script);
    crate::ui::print(&String::from_utf8_lossy(&script));
    Exit::Success
}
