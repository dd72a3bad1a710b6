//! The shell commands that bring the baseline back. netdrift prints them, and never runs them.
//!
//! The script is planned in `stages`: links, sysctls, addresses, rules, routes, then other
//! sections. Each stage compares the baseline with a copy of the present to which the earlier
//! commands and their side effects have been applied, so it also mends what those take along.
//! Whatever cannot be undone safely becomes a `# Left` comment with the reason.

mod addresses;
mod below_routes;
mod commands;
mod differences;
mod harm;
mod holds;
mod left_facts;
mod links;
mod lookup;
mod nexthops;
mod paths;
mod plan;
mod protection;
mod routes;
mod rules;
mod script;
pub mod shell;
pub mod side_effects;
mod sources;
mod stages;
mod sysctls;

#[cfg(test)]
mod tests;

pub use self::script::Undo;
