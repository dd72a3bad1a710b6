//! Decides how to put Nomad right: by reloading or restarting the agent, by stopping a stranded
//! allocation, or by publishing node metadata.

pub mod hazard;
pub mod meta;
pub mod policy;
pub mod remedy;
pub mod reporter;
pub mod stop;
