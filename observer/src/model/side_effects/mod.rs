//! What the kernel does by itself when a link, address or route changes.

pub mod affected;
pub mod expected;
pub mod index;
pub mod replay;
