//! The programs that netdrift knows, and the parts of the network that each manages by itself.
//!
//! What such a program owns comes and goes with its workloads, so it is not drift. Most links of
//! workloads are recognised by their kind. The `table` covers the cases that only a name reveals.
//! `firewall::ownership` applies its columns about the firewall. What only shows when a program acts
//! is remembered in `learnt`.

pub mod learnt;
pub mod table;

use ipnet::IpNet;

use self::table::{LinkRole, NETWORK_MANAGERS, OWNERS, Owner};
use super::attribution::actor::Actor;
use super::network::name::Name;
use super::network::section::SYSCTL;
use super::network::setting::Setting;
use super::network::sysctl::Sysctl;
use super::network::{Link, Network};

/// Names the program that has a link of this name for this purpose.
pub fn program_of_link(link: &str, wanted: LinkRole) -> Option<&'static str> {
    let has_it =
        |owner: &&Owner| owner.links.iter().any(|(matches, role)| *role == wanted && matches(link));
    OWNERS.iter().find(has_it).map(|owner| owner.program)
}

pub fn has_role(link: &str, wanted: LinkRole) -> bool {
    program_of_link(link, wanted).is_some()
}

pub fn is_clients_table(table: u32) -> bool {
    OWNERS.iter().any(|owner| owner.clients_table == Some(table))
}

/// Names the program that fills and empties this routing table by itself.
pub fn program_of_table(table: u32) -> Option<&'static str> {
    OWNERS.iter().find(|owner| owner.tables.contains(&table)).map(|owner| owner.program)
}

/// Whether the link's name shows that it exists only for workloads.
pub fn serves_workloads(link: &Link) -> bool {
    is_bulk_device(link) || (link.is_bridge() && is_workload_bridge(&link.name))
}

/// Whether the name is that of a bridge which comes and goes with its workloads.
pub fn is_workload_bridge(name: &str) -> bool {
    has_role(name, LinkRole::WorkloadBridge)
}

/// Whether the ports that are published for this bridge's workloads have sockets that serve nobody.
pub fn reserves_ports(bridge: &str) -> bool {
    let mut known =
        OWNERS.iter().filter(|owner| owner.reserves_ports).flat_map(|owner| owner.links);
    known.any(|(matches, _)| matches(bridge))
}

pub fn is_bulk_device(link: &Link) -> bool {
    holds_service_addresses(&link.name)
}

/// Whether the link holds an address for every service in a cluster, which can be thousands.
pub fn holds_service_addresses(link: &str) -> bool {
    has_role(link, LinkRole::ServiceAddresses)
}

/// Whether the routes through this device lead to the other nodes of a cluster.
pub fn leads_to_peers(device: &Name) -> bool {
    has_role(device, LinkRole::RoutesToPeers)
}

/// The subnets that are this node's part of a cluster's range for pods.
pub fn node_subnets(network: &Network) -> Vec<IpNet> {
    let bridges = network
        .links
        .values()
        .filter(|link| link.is_bridge() && has_role(&link.name, LinkRole::NodeSubnet));
    let addresses = bridges.flat_map(|bridge| network.addresses_on(bridge.id));
    addresses
        .filter(|address| address.is_lasting())
        .filter_map(|address| address.subnet())
        .filter(|subnet| may_be_one_nodes(*subnet))
        .collect()
}

/// Whether the prefix has the size of one node's part of a range. A runtime outside any cluster gives
/// its bridge a whole /16, and the administrator's routes are as wide.
pub fn may_be_one_nodes(prefix: IpNet) -> bool {
    (22..prefix.max_prefix_len()).contains(&prefix.prefix_len())
}

/// Stands for the program behind a range that only the node's own subnet shows.
pub const SOME_CNI: &str = "CNI plugins";

/// Whether the prefix is a part of the same range as this node's subnet: as large, and among its
/// nearest neighbours. There are `2^bits` of those.
pub fn is_beside(prefix: IpNet, node_subnet: IpNet, bits: u8) -> bool {
    let length = node_subnet.prefix_len();
    prefix.prefix_len() == length
        && IpNet::new_assert(node_subnet.addr(), length.saturating_sub(bits)).contains(&prefix)
}

/// A cluster's range is taken to have room for 256 nodes, as the usual /16 has. A larger one counts as
/// several ranges.
pub const RANGE_BITS: u8 = 8;

/// Whether a known program switches this sysctl on for its workloads.
pub fn switches_on(sysctl: &str) -> bool {
    let last_word = sysctl.rsplit('.').next().unwrap_or_default();
    OWNERS.iter().any(|owner| owner.sysctls.contains(&last_word))
}

/// Whether keepalived writes this value for a virtual MAC that the network has. It makes the parent answer ARP only
/// for its own addresses, and moves the reverse-path filter from `all` to each other link. `without` is
/// the node at a time when keepalived had not done that.
pub fn is_set_for_virtual_mac(
    sysctl: &str,
    value: &str,
    network: &Network,
    without: &Network,
) -> bool {
    let parents = |network: &Network| -> Vec<Name> {
        let virtual_macs = network.links.values().filter(|link| link.virtual_router);
        virtual_macs.filter_map(|link| network.setting_of(link, Setting::Parent)).collect()
    };
    match Sysctl::split_at_link(sysctl) {
        Some((key, link)) if key == "net.ipv4.conf.*.arp_ignore" => {
            let link = Name::from_escaped(link.replace('/', "."));
            value == "1" && parents(network).contains(&link) && !parents(without).contains(&link)
        }
        Some((key, link)) if key == "net.ipv4.conf.*.rp_filter" => {
            let all = Sysctl::name_for("ipv4", "all", "rp_filter");
            let [now, before] =
                [network, without].map(|side| side.section_value(SYSCTL, &all).map(Name::as_str));
            let has_moved = now == Some("0") && before != now;
            has_moved
                && (link == "all" || before == Some(value))
                && !parents(network).is_empty()
                && parents(without).is_empty()
        }
        _ => false,
    }
}

/// Names the known program that loads an eBPF program of this name.
pub fn loader_of(ebpf_program: &str) -> Option<&'static str> {
    let loads = |owner: &&Owner| owner.ebpf_programs.iter().any(|matches| matches(ebpf_program));
    OWNERS.iter().find(loads).map(|owner| owner.program)
}

/// Whether a line such as `ingress Cilium` stands for a known program's eBPF programs.
pub fn is_loaders_line(line: &str) -> bool {
    line.split_once(' ').is_some_and(|(_, name)| OWNERS.iter().any(|owner| owner.program == name))
}

/// Whether the actor is a DHCP client or was started by one. A name proves little, so use this only
/// where a wrong answer makes netdrift do less.
pub fn is_dhcp_client(actor: &Actor) -> bool {
    let mut known = OWNERS.iter().flat_map(|owner| owner.dhcp_processes);
    known.any(|matches| process_names(actor).any(|name| matches(name)))
}

/// Whether the actor is a network manager or was started by one.
pub fn is_network_manager(actor: &Actor) -> bool {
    process_names(actor).any(|name| NETWORK_MANAGERS.contains(&name.as_str()))
}

/// Names the failover program that the actor is or was started by. The caution at `is_dhcp_client`
/// holds here too.
pub fn failover_program(actor: &Actor) -> Option<&'static str> {
    program_behind(actor, |owner| owner.failover_processes)
}

/// Names the program that writes firewall rules which the actor is or was started by.
pub fn firewall_program(actor: &Actor) -> Option<&'static str> {
    program_behind(actor, |owner| owner.firewall.processes)
}

/// Names the program that the actor is or was started by, among those with these `processes`.
pub fn program_behind(actor: &Actor, processes: fn(&Owner) -> &[&str]) -> Option<&'static str> {
    let is_behind =
        |owner: &&Owner| process_names(actor).any(|name| processes(owner).contains(&name.as_str()));
    OWNERS.iter().find(is_behind).map(|owner| owner.program)
}

fn process_names(actor: &Actor) -> impl Iterator<Item = &Name> {
    actor.comm.iter().chain(&actor.parent).chain(&*actor.ancestors)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::link;

    #[test]
    fn a_link_serves_workloads_only_with_a_known_name_and_the_right_kind() {
        for (name, kind, expected) in [
            ("br-0123456789ab", "bridge", true),
            ("br-0123456789ab", "vlan", false),
            ("br-storage", "bridge", false),
            ("cni-podman1", "bridge", true),
            ("podman", "bridge", false),
            ("fwbr100i0", "bridge", true),
            ("kube-ipvs0", "dummy", true),
            ("docker0", "bridge", false),
        ] {
            assert_eq!(serves_workloads(&link(3, name, kind)), expected, "{kind} {name}");
        }
    }

    #[test]
    fn the_manual_names_every_program() {
        let manual = [
            include_str!("../../../../docs/reference/coverage.md"),
            include_str!("../../../../docs/reference/firewall.md"),
            include_str!("../../../../docs/reference/managed.md"),
        ];
        let manual = manual.concat().to_lowercase();
        for Owner { program, .. } in OWNERS {
            assert!(manual.contains(&program.to_lowercase()), "{program}");
        }
    }
}
