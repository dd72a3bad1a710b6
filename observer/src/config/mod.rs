//! The config file, read and checked in full before any of it is used.

mod accept;
mod actor_detail;
mod consistency;
mod defaults;
mod diagnostic;
mod hints;
mod kubernetes;
mod load;
mod nomad;
mod sections;
mod settings;
pub(crate) mod text;
pub mod values;
mod whitespace;

#[cfg(test)]
mod tests;

pub(crate) use self::accept::SubjectPattern;
pub use self::hints::did_you_mean;
pub(crate) use self::kubernetes::{KubernetesConfig, NodeName};
pub use self::load::DEFAULT_PATH;
pub use self::nomad::{AgentAddress, NomadConfig};
pub use self::settings::{ActionConfig, Config};
