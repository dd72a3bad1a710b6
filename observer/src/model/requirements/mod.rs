//! What the config says must be true of the node, and whether it is.
//!
//! `declarations` holds the config's requirements, and `resolved` looks for them in a network.
//! `obstacle` says why one is not met, and `findings` reports that.

pub mod declarations;
pub mod findings;
pub mod obstacle;
pub mod resolved;
