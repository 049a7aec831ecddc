//! The real Claude Code and Codex, in the sandbox, with a scripted model.

mod work;
