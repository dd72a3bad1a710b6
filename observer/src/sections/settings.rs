//! The `settings` section: what is particular to each kind of link, such as a VLAN's id.
//!
//! Its facts are made from the network's links. Only speed and duplex need a separate request,
//! which goes to ethtool.

use anyhow::Result;

use super::collector::Collector;
use super::description::Description;
use crate::kernel::events::Events;
use crate::kernel::netlink::ethtool::Ethtool;
use crate::kernel::waker::Waker;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Object;
use crate::model::network::Network;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::section::SETTINGS;
use crate::model::shape::Part;

pub struct Settings;

impl Description for Settings {
    fn name(&self) -> &'static str {
        SETTINGS
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::new(Self)
    }

    fn link_of(&self, fact: &Name) -> Option<Name> {
        fact.rsplit_once(' ').map(|(link, _)| Name::from_escaped(link.into()))
    }

    fn object(&self) -> Option<Object> {
        Some(Object::Setting)
    }

    /// The shape lists a link's settings on the line of that link.
    fn shape_part(&self) -> Option<Part> {
        None
    }
}

impl Collector for Settings {
    fn waker(&mut self, _: &Events) -> Option<Box<dyn Waker>> {
        Some(Box::new(Ethtool::subscribe()?))
    }

    fn complete(&mut self, network: &mut Network, coverage: &Coverage) -> Result<()> {
        let physical = network.links.values_mut().filter(|link| link.kind == LinkKind::Device);
        let mut physical =
            physical.filter(|link| link.carrier && coverage.has_device(&link.name)).peekable();
        if let Some(mut ethtool) = physical.peek().and_then(|_| Ethtool::open()) {
            physical.for_each(|link| link.add_settings(ethtool.settings_of(link.id)));
        }
        Ok(())
    }
}
