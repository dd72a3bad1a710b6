//! Decides how to correct Nomad's state. The task carries the decisions out.
//!
//! `remedy` names the two repairs, a reload and a restart of the agent. `hazard` says when a repair
//! would do harm, and `policy` when to run it. `stop` decides when to stop a stranded allocation,
//! and `meta` which node metadata to publish. `recorder` logs and counts the outcomes.

pub mod hazard;
pub mod meta;
pub mod policy;
pub mod recorder;
pub mod remedy;
pub mod stop;
