//! Paths: how traffic to each destination leaves the node, and which differences in that count.
//!
//! During a read, `destinations` and `former` pick what to look up, `survey` asks the kernel about
//! a `packet` to each one that is new or that `rerouting` has made `stale`, and `resolve` turns each answer into the types of `path`. Between reads,
//! `filter` says which events can move a path, and `routing_steps` and `evidence` remember who sent
//! them. `decision` tells which of those events counted. `moves` compares the paths of two
//! networks, `causes` groups the moves by the change that made them, and `findings` puts them into
//! words. `adoption` adds new paths to the baseline, except for those that `affected` says open
//! drift can have moved.

pub mod adoption;
pub mod affected;
pub mod causes;
pub mod decision;
pub mod destinations;
pub mod detached_ports;
pub mod egress;
pub mod evidence;
pub mod filter;
pub mod findings;
pub mod former;
pub mod moves;
pub mod packet;
pub mod path;
pub mod rerouting;
pub mod resolve;
pub mod routing_steps;
mod stale;
pub mod summary;
pub mod survey;

#[cfg(test)]
mod tests;
