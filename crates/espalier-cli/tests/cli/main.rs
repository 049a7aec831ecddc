//! The real binary, driven as a user would drive it. One test program keeps linking quick.

mod agents;
#[cfg(feature = "cluster")]
mod cluster;
mod conductor;
mod console;
mod contention;
mod crashes;
mod eval;
mod filters;
mod first_steps;
mod gates;
mod housekeeping;
mod init;
mod kit;
mod landing;
mod library;
mod limits;
mod manual;
mod orders;
mod pleach;
mod proof;
mod real_agents;
mod real_gitea;
mod repositories;
mod saved;
mod stopping;
mod submodules;
mod support;
mod surroundings;
mod terminal;
mod watch;
