//! Harm: traffic that passed before and is stopped now, whoever owns what stopped it.
//!
//! The `watchlist` holds what the node is for: its destinations, peers, services and workloads, each with
//! a few connections that stand for it. During a read, `gathering`, `services`, `workloads` and `published`
//! renew that list from the node's `sockets`, links and rules, and `survey` walks each connection. Between
//! reads, `plumbing` remembers the changes that are in no fingerprint.
//!
//! `following` turns a survey into harm, with the change that `blame` finds behind it. `findings` puts
//! harm into words, and `effects` says what each change affects. `explanation` answers `netdrift why`.

pub mod blame;
pub mod disturbance;
pub mod effects;
pub mod explanation;
pub mod findings;
pub mod following;
pub mod gathering;
pub mod plumbing;
mod published;
mod services;
pub mod sockets;
pub mod survey;
pub mod watchlist;
mod workloads;
