//! Where traffic goes: what to look up, what an answer means, and which differences count.

pub mod adoption;
pub mod affected;
pub mod causes;
pub mod destinations;
pub mod detached_ports;
pub mod egress;
pub mod evidence;
pub mod filter;
pub mod findings;
pub mod moves;
pub mod path;
pub mod resolve;
pub mod routing_steps;
pub mod summary;
pub mod survey;
