//! The firewall: nftables, iptables on either back end, and ipsets.
//!
//! `ruleset` and `rule` hold what the kernel has, and `text` writes it as its users do. `facts` makes
//! one fact of each chain and set, named by a `subject`. It leaves out what `ownership` says that a
//! program manages by itself, and puts what the undo needs beyond the facts into a `context`.
//!
//! `settling` waits for the end of a reload, and `writers` says who made each change. `adoption` lets
//! a program's skeleton join the baseline, and `undo` finds the commands that bring the baseline back.

pub mod adoption;
pub mod context;
pub mod facts;
pub mod ownership;
pub mod rule;
pub mod ruleset;
pub mod settling;
pub mod subject;
pub mod text;
pub mod undo;
pub mod writers;

#[cfg(test)]
mod tests;
