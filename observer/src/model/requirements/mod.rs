//! What the config says must be true of the node, and whether it is.

pub mod declarations;
pub mod findings;
pub mod obstacle;
pub mod resolved;
