//! Puts a mismatch into words: what it causes, and what to do.

use std::fmt::Display;

use super::compare::{Comparison, Invisible, Mismatch, Problem, WrongDefault};
use super::hazard::hazard;
use super::remedy::Remedy;
use super::state::{DEFAULT, Offer};
use super::topic::Topic;
use crate::config::NomadConfig;
use crate::model::attribution::cause::Cause;
use crate::model::checks::finding::Severity::{self, Critical, Info, Warning};
use crate::model::checks::finding::{Finding, FindingKey, Observed, Source};
use crate::model::checks::requirements::bridge_advice;
use crate::model::facts::declarations::Floating;
use crate::model::facts::key::Key;
use crate::model::network::BridgeSupport;

const SILENT: &str = "The scheduler reports no error";

pub fn finding(
    mismatch: &Mismatch,
    comparison: &Comparison,
    config: &NomadConfig,
    cause: Cause,
) -> Finding {
    let (kind, severity, subject) = heading(&mismatch.problem);
    let what_to_do = match mismatch.remedy {
        Some(remedy) => repair_advice(remedy, comparison, config),
        None => manual_advice(&mismatch.problem, comparison),
    };
    let message = format!("{} {what_to_do}", consequence(&mismatch.problem, comparison));
    let values = Observed::Addresses(mismatch.problem.addresses());
    Finding::new(Source::Nomad, kind, severity, subject, message, cause)
        .about(key(mismatch.problem.topic()), Some(values))
}

fn key(topic: Topic) -> FindingKey {
    match topic {
        Topic::FailingStart => FindingKey::Node,
        Topic::MissedBridge => FindingKey::Fact(Key::Bridge),
        Topic::MissingNetwork(name) => FindingKey::Network { name: name.to_string() },
        Topic::StaleAddress(device, address) => FindingKey::RecordedAddress { device, address },
        Topic::StaleDevice(device) => FindingKey::Fact(Key::Link(device)),
        Topic::StrandedAllocation(id) => FindingKey::Workload { id },
        Topic::UnseenFloating(name) => FindingKey::Floating { name },
        Topic::WrongDefault => FindingKey::Network { name: DEFAULT.into() },
    }
}

fn heading(problem: &Problem) -> (&'static str, Severity, String) {
    let critical_if = |first: &bool| if *first { Critical } else { Warning };
    match problem {
        Problem::NetworkMissing { wanted, .. } => {
            ("nomad_network_missing", Critical, wanted.network.to_string())
        }
        Problem::AddressStale { device, ip, first, .. } => {
            ("nomad_address_stale", critical_if(first), format!("{device} {ip}"))
        }
        Problem::DeviceStale { device, first, .. } => {
            ("nomad_device_stale", critical_if(first), device.to_string())
        }
        Problem::DefaultWrong { .. } => ("nomad_default_wrong", Warning, DEFAULT.into()),
        Problem::DefaultAmbiguous { .. } => ("nomad_default_ambiguous", Warning, DEFAULT.into()),
        Problem::BridgeMissed => ("nomad_bridge_missed", Warning, "bridge".into()),
        Problem::FloatingInvisible { floating, why } => {
            let severity = if *why == Invisible::Unpublished { Info } else { Warning };
            ("nomad_floating_invisible", severity, floating.name.clone())
        }
        Problem::AllocationStranded { allocation, .. } => {
            let short_id: String = allocation.id.chars().take(8).collect();
            ("nomad_allocation_stranded", Critical, format!("{} {short_id}", allocation.name))
        }
        Problem::StartWouldFail => ("nomad_start_would_fail", Warning, "network_interface".into()),
    }
}

fn consequence(problem: &Problem, comparison: &Comparison) -> String {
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
        Problem::AllocationStranded { allocation, ip } => format!(
            "Allocation {} has its ports on {ip}, which is gone. {SILENT}, and its services keep \
             that address through any reload or restart.",
            allocation.name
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

fn repair_advice(remedy: Remedy, comparison: &Comparison, config: &NomadConfig) -> String {
    if let Some(hazard) = hazard(remedy, comparison.network, comparison.nomad) {
        return format!(
            "It takes a {remedy} of Nomad, but not as things are: {hazard}. Mend that first."
        );
    }
    let by_hand = match remedy {
        Remedy::Reload => "Reload Nomad, then run `nomad job eval` for each blocked job",
        Remedy::Restart if comparison.nomad.agent.reloads_networks() => {
            "Restart Nomad, since a reload cannot mend this"
        }
        Remedy::Restart => "Restart Nomad, since before 1.11.2 a reload leaves networks alone",
    };
    match remedy.command(config) {
        Some(_) => format!(
            "netdrift repairs this; if it lasts, `netdrift log` says why. By hand: {by_hand}."
        ),
        None => format!("{by_hand}. With nomad.{remedy}_command set, netdrift does it."),
    }
}

fn manual_advice(problem: &Problem, comparison: &Comparison) -> String {
    match problem {
        Problem::DefaultWrong { .. } | Problem::DefaultAmbiguous { .. } => {
            let host_networks = &comparison.nomad.agent.host_networks;
            if host_networks.iter().any(|host| host.name.as_str() == DEFAULT) {
                "A host_network \"default\" adds to the real default: rename it, choose with \
                 network_interface, and restart Nomad."
                    .into()
            } else {
                "Set network_interface to the interface that ports belong on, with the node's own \
                 address first on it, and restart Nomad."
                    .into()
            }
        }
        Problem::BridgeMissed if comparison.network.host.bridge == BridgeSupport::Loadable => {
            format!("Run `{}`, then reload Nomad.", bridge_advice(BridgeSupport::Loadable).1)
        }
        Problem::BridgeMissed => "Nomad goes by module files, and finds none: add the line \
                                  `kernel/net/bridge/bridge.ko` to /lib/modules/$(uname \
                                  -r)/modules.builtin, then reload Nomad."
            .into(),
        Problem::FloatingInvisible { floating, why } => {
            let by_meta = "set nomad.publish_meta and constrain jobs on ${meta.netdrift.floating}";
            match why {
                Invisible::Unpublished => format!("If jobs need it, {by_meta}."),
                _ => format!(
                    "Run `ip address add {} dev lo` on its holder, or drop the host network, \
                     {by_meta}.",
                    floating.address
                ),
            }
        }
        Problem::AllocationStranded { allocation, .. } => format!(
            "Once Nomad no longer offers the address, replace it: `nomad alloc stop -namespace {} \
             {}`.",
            allocation.namespace, allocation.id
        ),
        Problem::StartWouldFail => {
            "Restore that, or set network_interface to an interface that exists, before Nomad is \
             restarted."
                .into()
        }
        Problem::NetworkMissing { .. }
        | Problem::AddressStale { .. }
        | Problem::DeviceStale { .. } => {
            "Check the agent's host_network blocks, and restart Nomad.".into()
        }
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}
