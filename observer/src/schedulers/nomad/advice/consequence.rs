//! The first part of a finding's message: what is wrong, and how the scheduler behaves as a result.

use std::fmt::Display;

use crate::model::network::name::Name;
use crate::model::requirements::declarations::Floating;
use crate::schedulers::nomad::compare::comparison::Comparison;
use crate::schedulers::nomad::compare::problem::{Invisible, Problem, Stranding, WrongDefault};
use crate::schedulers::nomad::state::{Allocation, DEFAULT, Interface, Offer};

const SILENT: &str = "The scheduler reports no error";

pub fn consequence(problem: &Problem, comparison: &Comparison) -> String {
    match problem {
        Problem::NetworkMissing { wanted: Offer { network, device, ip }, instead } => {
            let effect = match instead {
                Some(other) => format!("{SILENT}, and gives ports {other} instead."),
                None => blocked_by_absence_of(network),
            };
            format!(
                "Host network {network} has {ip} on {device}, and Nomad has not seen it. {effect}"
            )
        }
        Problem::NetworkAbsent { network, local_route } => {
            let why = match local_route {
                Some(held) => format!("is held by the local route {held}, which Nomad cannot see"),
                None => why_absent(network, comparison),
            };
            format!("Host network {network} {why}. {}", blocked_by_absence_of(network))
        }
        Problem::NetworkLinkLocal { offer: Offer { network, device, ip }, lost } => {
            let when =
                if lost.is_empty() { "gives" } else { "would, once reloaded or restarted, give" };
            format!(
                "Nomad {when} ports in host network {network} the link-local {ip} on {device}, \
                 for want of another address. {SILENT}, and nobody reaches those ports."
            )
        }
        Problem::AddressStale { device, ip, networks, .. } => format!(
            "Nomad still offers {ip} on {device} as host network {}, and the address is gone. \
             {SILENT}, and new allocations can get an address that they cannot bind.",
            list(networks)
        ),
        Problem::DeviceStale { device, ips, networks, .. } => format!(
            "Nomad still offers {device} ({}) as host network {}, and the device is gone. \
             {SILENT}, and new allocations can get an address that they cannot bind.",
            list(ips),
            list(networks)
        ),
        Problem::DefaultWrong { offered: Offer { device, ip, .. }, why } => {
            let why = match why {
                WrongDefault::NotEgress(exit) => {
                    match exit.source.filter(|source| source.is_ipv4()) {
                        Some(source) => {
                            format!("while traffic leaves from {source} on {}", exit.device)
                        }
                        None => format!("while traffic leaves by {}", exit.device),
                    }
                }
                WrongDefault::Floating => "a floating address that may leave at any time".into(),
                WrongDefault::ContainerBridge => "a bridge with no uplink".into(),
            };
            format!(
                "Nomad's default network is {ip} on {device}, {why}. {SILENT}, and ports land \
                 where other hosts may not reach them."
            )
        }
        Problem::DefaultAmbiguous { devices } => format!(
            "Nomad's default network matches several devices: {}. {SILENT}, and ports land on \
             whichever the agent finds first at its start.",
            list(devices)
        ),
        Problem::BridgeMissed => {
            "This kernel supports bridges, and Nomad has not detected that. Jobs in bridge mode \
             stay blocked with `Constraint \"missing network\"`."
                .into()
        }
        Problem::FloatingInvisible { floating: Floating { name, address, .. }, why } => match why {
            Invisible::OffInterface(network) => format!(
                "Floating address {name} ({address}) is on no interface, so Nomad cannot see it \
                 as host network {network}. {}",
                blocked_by_absence_of(network)
            ),
            Invisible::Late(network) => {
                format!(
                    "Floating address {name} ({address}) is here, and Nomad has not seen it in \
                     host network {network}. {SILENT}, and gives ports the network's other \
                     addresses."
                )
            }
            Invisible::Unpublished => {
                format!(
                    "Floating address {name} ({address}) is held by a local route, which Nomad \
                     cannot see. {SILENT}, and cannot place jobs by it."
                )
            }
        },
        Problem::AllocationStranded { allocation, why } => stranding(allocation, why),
        Problem::MetadataUnsupported => format!(
            "nomad.publish_meta needs Nomad 1.5, and the agent is {}. Jobs that constrain on \
             netdrift's metadata stay blocked.",
            Name::from(comparison.nomad.agent.version.as_str())
        ),
        Problem::StartWouldFail => match &comparison.nomad.agent.network_interface {
            Some(name) => {
                format!(
                    "Nomad's network_interface {name} is gone. Unless a template chose it, the \
                     agent's next start fails with `Error while detecting network interface`."
                )
            }
            None => "No route in the main table reads `default via ADDRESS dev NAME`, the only \
                     form that Nomad understands. The agent's next start fails with `No default \
                     interface found`."
                .into(),
        },
    }
}

fn why_absent(network: &Name, comparison: &Comparison) -> String {
    let Some(host) = comparison.nomad.agent.host_network(network) else {
        return "has no usable address on this node".into();
    };
    let location = match &host.interface {
        Interface::Any => "on this node".into(),
        Interface::Named(name) => format!("on interface {name}"),
        Interface::Template => "on the interface that its template gave".to_owned(),
    };
    match &host.cidrs {
        None => format!("has no usable address {location}"),
        Some(cidrs) if cidrs.is_empty() => "has a cidr that Nomad cannot parse".into(),
        Some(cidrs) => format!("has no usable address in {} {location}", list(cidrs)),
    }
}

fn stranding(Allocation { name, .. }: &Allocation, why: &Stranding) -> String {
    match why {
        Stranding::Left { ports, floating } => match ports.first() {
            Some(port) => format!(
                "Allocation {name} has its ports on {}, which is gone. {SILENT}, and its services \
                 keep that address through any reload or restart.",
                port.ip
            ),
            None => format!(
                "Allocation {name} was placed here for floating address {}, which has left. \
                 {SILENT}, since it tests a constraint only at placement.",
                list(floating.iter().map(|lost| format!("{} ({})", lost.name, lost.address)))
            ),
        },
        Stranding::Misplaced { port, instead, is_unreachable } => format!(
            "Allocation {name} has a port on {}, while its host network {} is now {} on {}. \
             {SILENT}, and other hosts {} reach that port.",
            port.ip,
            instead.network,
            instead.ip,
            instead.device,
            if *is_unreachable { "cannot" } else { "may not" }
        ),
    }
}

fn blocked_by_absence_of(network: &str) -> String {
    if network == DEFAULT {
        "Jobs with ports stay blocked with `Constraint \"missing network\"`.".into()
    } else {
        format!(
            "Jobs that use it stay blocked with `Constraint \"missing host network \
             \\\"{network}\\\" for port ...\"`."
        )
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}
