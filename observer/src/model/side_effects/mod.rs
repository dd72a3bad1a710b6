//! What the kernel does by itself when a link, address or route changes.
//!
//! The kernel announces few of these side effects, so netdrift has to know them. `loss` and
//! `subnet_routes` hold the rules. Attribution applies them to each message (`replay`), to keep the
//! network that the next read should find (`expected`). The undo applies them to each command of
//! its script, to put back what a command takes along.

mod affected;
pub mod expected;
mod index;
pub mod loss;
pub mod replay;
pub mod subnet_routes;
