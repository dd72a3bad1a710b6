//! Links that serve workloads, known by their role or, where nothing else tells, by their name.

use std::collections::{HashMap, HashSet};

use crate::model::network::name::Name;
use crate::model::network::{Address, Link, LinkId, Network};

/// Devices that hold one address for every service in a cluster.
const BULK_DEVICES: [&str; 2] = ["kube-ipvs0", "kube-dummy-if"];

pub fn is_bulk_device(link: &Link) -> bool {
    BULK_DEVICES.contains(&link.name.as_str())
}

/// Docker's and Podman's bridges for a project look like `docker0`, but go with its containers.
/// Proxmox's for a guest shows its role only once its ports have joined.
pub(super) fn is_named_as_workloads(link: &Link) -> bool {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let is_project = |id: &str| id.len() == 12 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_guest = |id: &str| id.split_once('i').is_some_and(|(a, b)| is_number(a) && is_number(b));
    let name = link.name.as_str();
    is_bulk_device(link)
        || (link.is_bridge()
            && (name.strip_prefix("br-").is_some_and(is_project)
                || name.trim_start_matches("cni-").strip_prefix("podman").is_some_and(is_number)
                || name.strip_prefix("fwbr").is_some_and(is_guest)))
}

/// Cilium's overlay is behind a veth, which has the routes to the other nodes.
pub(super) fn leads_to_peers(device: &Name) -> bool {
    device.as_str() == "cilium_host"
}

/// A bridge with no address whose only job is to join one guest to another bridge, through a veth.
pub(crate) fn is_guest_bridge(network: &Network, bridge: &Link, ports: &[&Link]) -> bool {
    let joins = |guest: &Link, veth: &Link| {
        guest.has_plumbing_kind()
            && veth.kind.as_str() == "veth"
            && (veth.has_local_peer || guest.kind.as_str() == "tap")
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
