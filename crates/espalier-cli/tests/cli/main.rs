//! The real binary, driven as a user would drive it. One test program keeps linking quick.

mod conductor;
mod crashes;
mod filters;
mod gates;
mod real_agents;
mod repositories;
mod submodules;
mod support;
