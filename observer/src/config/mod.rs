//! The config file, which is read and checked in full before any of it is used.
//!
//! `load` drives the steps. `text` decodes the bytes, and serde parses the text into the types of
//! `sections`, `accept`, `nomad` and `kubernetes`, with `values` parsing each single value.
//! `consistency` then checks the rules that span several keys, and `defaults` fills in the rest to
//! make the `Config` of `settings`. `diagnostic` and `hints` explain a mistake.

mod accept;
mod consistency;
mod defaults;
mod diagnostic;
mod hints;
mod kubernetes;
mod load;
mod nomad;
mod sections;
mod settings;
pub mod text;
pub mod values;

#[cfg(test)]
mod tests;

pub use self::hints::{did_you_mean, misspelt_interface};
pub use self::kubernetes::{KubernetesConfig, NodeName};
pub use self::load::DEFAULT_PATH;
pub use self::nomad::{AgentAddress, NomadConfig};
pub use self::settings::{ActionConfig, Config};
