//! The programs that netdrift knows, and the parts of the network that each manages by itself.
//!
//! What such a program owns comes and goes with its workloads, so it is not drift. Most links of
//! workloads are recognised by their kind. This table covers the cases that only a name reveals.

use super::attribution::actor::Actor;
use super::network::Link;
use super::network::name::Name;

/// One program, or one family of programs that behave alike.
struct Owner {
    program: &'static str,
    /// How to recognise the program's links by name, and what each is for.
    links: &'static [(NameTest, LinkRole)],
    /// The last words of the sysctls that the program switches on when its first workload starts.
    sysctls: &'static [&'static str],
    /// The names of the program's processes, if the addresses that they add are leases.
    dhcp_processes: &'static [NameTest],
    /// The names of the program's processes, if it moves addresses from one node to another.
    failover_processes: &'static [&'static str],
}

type NameTest = fn(&str) -> bool;

/// What a program uses one of its links for.
#[derive(Clone, Copy, PartialEq)]
enum LinkRole {
    /// A bridge for one project or guest. It looks like `docker0`, but goes with its workloads.
    WorkloadBridge,
    /// A device that holds an address for every service in a cluster.
    ServiceAddresses,
    /// A device that has a route to each of a cluster's other nodes.
    RoutesToPeers,
}

const NOTHING: Owner =
    Owner { program: "", links: &[], sysctls: &[], dhcp_processes: &[], failover_processes: &[] };

const OWNERS: &[Owner] = &[
    Owner {
        program: "Docker",
        links: &[(
            |name| name.strip_prefix("br-").is_some_and(is_short_id),
            LinkRole::WorkloadBridge,
        )],
        ..NOTHING
    },
    Owner {
        program: "Podman",
        links: &[(
            |name| name.trim_start_matches("cni-").strip_prefix("podman").is_some_and(is_number),
            LinkRole::WorkloadBridge,
        )],
        ..NOTHING
    },
    // Without the name, a guest bridge could be recognised only after its ports have joined.
    Owner {
        program: "Proxmox",
        links: &[(
            |name| name.strip_prefix("fwbr").is_some_and(is_guest_port),
            LinkRole::WorkloadBridge,
        )],
        ..NOTHING
    },
    Owner {
        program: "kube-proxy",
        links: &[(|name| name == "kube-ipvs0", LinkRole::ServiceAddresses)],
        ..NOTHING
    },
    Owner {
        program: "kube-router",
        links: &[(|name| name == "kube-dummy-if", LinkRole::ServiceAddresses)],
        ..NOTHING
    },
    // Cilium's overlay is behind a veth, so the link's kind does not show where the routes lead.
    Owner {
        program: "Cilium",
        links: &[(|name| name == "cilium_host", LinkRole::RoutesToPeers)],
        ..NOTHING
    },
    Owner {
        program: "container runtimes",
        sysctls: &[
            "ip_forward",
            "forwarding",
            "route_localnet",
            "bridge-nf-call-iptables",
            "bridge-nf-call-ip6tables",
            "bridge-nf-call-arptables",
        ],
        ..NOTHING
    },
    Owner { program: "DHCP clients", dhcp_processes: &[|name| name.contains("dhc")], ..NOTHING },
    Owner { program: "keepalived", failover_processes: &["keepalived"], ..NOTHING },
    Owner { program: "kube-vip", failover_processes: &["kube-vip"], ..NOTHING },
    Owner { program: "Pacemaker", failover_processes: &["IPaddr2", "pacemaker-execd"], ..NOTHING },
    Owner { program: "UCARP", failover_processes: &["ucarp"], ..NOTHING },
    Owner { program: "CTDB", failover_processes: &["ctdbd", "ctdb-eventd"], ..NOTHING },
    Owner { program: "vip-manager", failover_processes: &["vip-manager"], ..NOTHING },
];

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

/// Whether the text is one of Docker's short ids, which have 12 hex digits.
fn is_short_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Proxmox writes port 0 of guest 100 as `100i0`.
fn is_guest_port(text: &str) -> bool {
    text.split_once('i').is_some_and(|(guest, port)| is_number(guest) && is_number(port))
}

fn has_role(link: &str, wanted: LinkRole) -> bool {
    let mut known = OWNERS.iter().flat_map(|owner| owner.links);
    known.any(|(matches, role)| *role == wanted && matches(link))
}

/// Whether the link's name shows that it exists only for workloads.
pub fn serves_workloads(link: &Link) -> bool {
    is_bulk_device(link) || (link.is_bridge() && has_role(&link.name, LinkRole::WorkloadBridge))
}

/// Whether the link holds an address for every service in a cluster, which can be thousands.
pub fn is_bulk_device(link: &Link) -> bool {
    has_role(&link.name, LinkRole::ServiceAddresses)
}

/// Whether the routes through this device lead to the other nodes of a cluster.
pub fn leads_to_peers(device: &Name) -> bool {
    has_role(device, LinkRole::RoutesToPeers)
}

/// Whether a known program switches this sysctl on for its workloads.
pub fn switches_on(sysctl: &str) -> bool {
    let last_word = sysctl.rsplit('.').next().unwrap_or_default();
    OWNERS.iter().any(|owner| owner.sysctls.contains(&last_word))
}

/// Whether the actor is a DHCP client or was started by one. A name proves little, so use this only
/// where a wrong answer makes netdrift do less.
pub fn is_dhcp_client(actor: &Actor) -> bool {
    let mut known = OWNERS.iter().flat_map(|owner| owner.dhcp_processes);
    known.any(|matches| process_names(actor).any(|name| matches(name)))
}

/// Names the failover program that the actor is or was started by. The caution at `is_dhcp_client`
/// holds here too.
pub fn failover_program(actor: &Actor) -> Option<&'static str> {
    let is_behind = |owner: &&Owner| {
        process_names(actor).any(|name| owner.failover_processes.contains(&name.as_str()))
    };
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
        let manual = include_str!("../../../docs/coverage.md").to_lowercase();
        for Owner { program, .. } in OWNERS {
            assert!(manual.contains(&program.to_lowercase()), "{program}");
        }
    }
}
