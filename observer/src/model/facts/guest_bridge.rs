//! Finds the bridges that serve a single guest. They are recognised by their ports, not their name.

use std::collections::{HashMap, HashSet};

use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::{Address, Link, LinkId, Network};

/// Whether the bridge has no address, and only joins one guest to another bridge through a veth.
pub fn is_guest_bridge(network: &Network, bridge: &Link, ports: &[&Link]) -> bool {
    let joins = |guest: &Link, veth: &Link| {
        guest.kind.is_plumbing()
            && veth.kind == LinkKind::Veth
            && (veth.has_local_peer || guest.kind == LinkKind::Tap)
    };
    let has_no_address = |link: &Link| !network.addresses_on(link.id).any(Address::is_lasting);
    bridge.is_bridge()
        && matches!(ports, [one, other] if joins(one, other) || joins(other, one))
        && ports.iter().copied().chain([bridge]).all(has_no_address)
}

pub(super) fn guest_bridges(network: &Network) -> HashSet<Name> {
    let mut ports: HashMap<LinkId, Vec<&Link>> = HashMap::new();
    for port in network.links.values() {
        port.master.into_iter().for_each(|master| ports.entry(master).or_default().push(port));
    }
    let masters = ports.iter().filter_map(|(id, ports)| Some((network.links.get(id)?, ports)));
    masters
        .filter(|(bridge, ports)| is_guest_bridge(network, bridge, ports))
        .map(|(bridge, _)| bridge.name.clone())
        .collect()
}
