//! The tiers of tests. Each includes the ones before it.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, ValueEnum)]
pub enum Tier {
    /// Unit tests, the alert rules' tests and most system tests
    Everyday,
    /// Adds Nomad, Kubernetes, the upgrade, one package, and the oldest and newest kernel
    Landing,
    /// Adds arm64, every package, network managers, the kubelet, old Nomads and the middle kernel
    Release,
}

/// Writes the tier's name as `--tier` takes it.
impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
