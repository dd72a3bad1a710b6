//! The `bridge` section: whether this kernel can make bridges.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::interface::{Collector, Node};
use crate::kernel::modules::{ModuleState, module_state};
use crate::kernel::sys;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::{BRIDGE, Value};
use crate::model::network::{BridgeSupport, Network};
use crate::model::reads::debounce::PERIODIC_READ;

/// Finds out whether bridges work, without creating one and without loading the module.
#[derive(Default)]
pub struct BridgeProbe {
    /// The module index is large, and a failing ioctl runs `modprobe` each time.
    remembered: Option<(Instant, BridgeSupport)>,
}

impl BridgeProbe {
    pub fn support(&mut self, network: &Network) -> BridgeSupport {
        if Path::new("/sys/module/bridge").exists()
            || network.links.values().any(|link| link.is_bridge())
        {
            self.remembered = None;
            return BridgeSupport::Available;
        }
        let (_, support) = *match &mut self.remembered {
            Some(fresh) if fresh.0.elapsed() < PERIODIC_READ => fresh,
            stale => stale.insert((Instant::now(), probe_bridge())),
        };
        support
    }
}

fn probe_bridge() -> BridgeSupport {
    match module_state("bridge") {
        ModuleState::Loaded => BridgeSupport::Available,
        ModuleState::Loadable => BridgeSupport::Loadable,
        // There is no module for the question to load, so it is safe to ask.
        ModuleState::Unlisted if sys::bridge_driver_answers() => BridgeSupport::Available,
        ModuleState::Unlisted => BridgeSupport::Absent,
    }
}

impl Collector for BridgeProbe {
    fn section(&self) -> &'static str {
        BRIDGE
    }

    fn places(&self, _: &Scope) -> Vec<String> {
        vec![BridgeSupport::PLACE.into()]
    }

    fn read(&mut self, _: &str, node: &Node) -> Result<Vec<(Name, Value)>> {
        Ok(vec![self.support(node.network).as_fact()])
    }
}
