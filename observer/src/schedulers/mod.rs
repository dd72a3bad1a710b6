//! Compares what a scheduler has on record about this node with the kernel.

mod damper;
mod http;
pub(crate) mod interface;
pub(crate) mod nomad;
pub(crate) mod report;
pub(crate) mod supervisor;
mod tls;

use self::interface::{Constructor, Scheduler};
use crate::config::Config;

/// A new scheduler is one line here.
pub(crate) const ALL: &[Constructor] = &[nomad::from_config];

pub(crate) fn configured(config: &Config) -> impl Iterator<Item = Box<dyn Scheduler>> {
    ALL.iter().filter_map(|construct| construct(config))
}
