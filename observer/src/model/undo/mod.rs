//! The shell commands that bring the baseline back. netdrift prints them, and never runs them.
//!
//! Each stage holds the baseline against a copy of the present to which the earlier commands have
//! been applied, so it also mends what those take along.

mod addresses;
mod commands;
mod consequences;
mod holds;
mod left_facts;
mod links;
mod paths;
mod plan;
mod routes;
mod rules;
mod script;
pub mod shell;
mod sources;
mod stages;
mod sysctls;

pub use self::script::script;
