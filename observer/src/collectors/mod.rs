//! One file for each kind of fact that is not a link, address, route or rule.

pub(crate) mod bridge;
pub(crate) mod cni;
mod dns;
pub(crate) mod interface;
mod sysctl;

#[cfg(test)]
mod example;

use self::interface::Collector;

/// A new collector is one line here.
pub(crate) fn all() -> Vec<Box<dyn Collector>> {
    vec![
        Box::new(bridge::BridgeProbe::default()),
        Box::<cni::CniPlugins>::default(),
        Box::<dns::Dns>::default(),
        Box::new(sysctl::Sysctls),
    ]
}
