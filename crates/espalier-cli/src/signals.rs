//! Ctrl-C, SIGTERM and a closed terminal: the first stops cleanly, and a second does not wait.

use std::sync::OnceLock;

use espalier_engine::Cancel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::commands::Exit;

/// From here on a signal cancels this instead of ending the process.
pub fn interrupt() -> Cancel {
    static INTERRUPT: OnceLock<Cancel> = OnceLock::new();
    let listen = || {
        let interrupt = Cancel::default();
        // `nohup` asks for a closed terminal to be ignored.
        let wanted = [SIGINT, SIGTERM, SIGHUP]
            .into_iter()
            .filter(|signal| *signal != SIGHUP || !espalier_engine::ignores_hangup());
        if let Ok(mut signals) = Signals::new(wanted) {
            let interrupt = interrupt.clone();
            std::thread::spawn(move || {
                for signal in signals.forever() {
                    // A terminal that closes may say so twice. Keepers end the agents either way.
                    if interrupt.is_cancelled() && signal != SIGHUP {
                        signal_hook::low_level::exit(Exit::Interrupted as i32);
                    }
                    interrupt.cancel();
                }
            });
        }
        interrupt
    };
    INTERRUPT.get_or_init(listen).clone()
}
