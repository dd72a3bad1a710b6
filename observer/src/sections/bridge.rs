//! The `bridge` section: whether this kernel can make bridges.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::collector::{Collector, Node};
use super::description::Description;
use crate::kernel::modules::{ModuleState, module_state};
use crate::kernel::sys;
use crate::model::facts::diff::Change;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::SectionFacts;
use crate::model::network::name::Name;
use crate::model::network::section::{BRIDGE, SectionValue};
use crate::model::network::{BridgeSupport, Network};
use crate::model::reads::debounce::PERIODIC_READ;
use crate::model::shape::Part;

pub struct Bridge;

impl Description for Bridge {
    fn name(&self) -> &'static str {
        BRIDGE
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::<BridgeProbe>::default()
    }

    fn is_optional(&self) -> bool {
        false
    }

    fn subject(&self, _: &Name) -> String {
        "bridge support".into()
    }

    fn text(&self, _: &Name, value: &str) -> String {
        value.to_owned()
    }

    fn describe_drift(&self, _: &Name, change: &Change) -> String {
        change.sentence_about("Bridge support")
    }

    /// The snapshot has a separate row for bridges, which also says whether the module is loaded.
    fn listing(&self, _: &SectionFacts) -> Vec<String> {
        Vec::new()
    }

    /// `doctor` has a separate check for bridges.
    fn summary(&self, _: &SectionFacts) -> Option<String> {
        None
    }

    fn shape_part(&self) -> Option<Part> {
        Some(Part::Plugins)
    }

    fn shape(&self, facts: &SectionFacts) -> Vec<String> {
        facts.values().map(|support| format!("bridges {support}")).collect()
    }

    fn why_no_undo(&self, _: &Change) -> Option<String> {
        Some("that is a matter of installed files".into())
    }
}

/// Finds out whether bridges work, without creating one and without loading the module.
#[derive(Default)]
struct BridgeProbe {
    /// The last probe's time and result. Probing is costly: the module index is large, and a
    /// failing ioctl runs `modprobe` each time.
    cached: Option<(Instant, BridgeSupport)>,
}

impl BridgeProbe {
    fn support(&mut self, network: &Network) -> BridgeSupport {
        if Path::new("/sys/module/bridge").exists()
            || network.links.values().any(|link| link.is_bridge())
        {
            self.cached = None;
            return BridgeSupport::Available;
        }
        let (_, support) = *match &mut self.cached {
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
        // No module exists that the ioctl could load, so it is safe to ask the driver.
        ModuleState::Unlisted if sys::bridge_driver_answers() => BridgeSupport::Available,
        ModuleState::Unlisted => BridgeSupport::Absent,
    }
}

impl Collector for BridgeProbe {
    fn locations(&self, _: &Scope) -> Vec<String> {
        vec![BridgeSupport::LOCATION.into()]
    }

    fn read(&mut self, _: &str, node: &Node) -> Result<Vec<(Name, SectionValue)>> {
        Ok(vec![self.support(node.network).as_fact()])
    }
}
