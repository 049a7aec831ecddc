//! The real binary, driven as a user would drive it. One test program keeps linking quick.

mod conductor;
mod gates;
mod real_agents;
mod support;
