//! Every public path and signature of the release, commit 8bd6ef1, still works.
//!
//! There is a file for each top-level module, with a line for each item. The compiler checks them,
//! so a break shows as a build error on the item's line. Never change a line to make it compile:
//! an item that moves leaves a `#[doc(hidden)]` re-export or wrapper behind.

#[macro_use]
mod macros;

mod behaviour;
mod cli;
mod command;
mod config;
mod daemon;
mod ebpf;
mod kernel;
mod logging;
mod model;
mod nomad;
mod pem;
mod serve;
mod store;
mod view;
