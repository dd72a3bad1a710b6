//! The second part of a finding's message: what the operator should do.

use crate::model::network::BridgeSupport;
use crate::model::requirements::findings::bridge_advice;
use crate::schedulers::nomad::compare::bridge::BUILTIN_LINE;
use crate::schedulers::nomad::compare::comparison::Comparison;
use crate::schedulers::nomad::compare::problem::{Invisible, Problem, Stranding};
use crate::schedulers::nomad::compare::stranded::Spared;
use crate::schedulers::nomad::repair::hazard::hazard;
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::state::{Allocation, DEFAULT, Interface, JobType};

/// The advice for a problem that a reload or a restart would resolve.
pub fn repair_advice(remedy: Remedy, comparison: &Comparison) -> String {
    if let Some(hazard) = hazard(remedy, comparison) {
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
    match remedy.command(comparison.config) {
        Some(_) => format!(
            "netdrift repairs this; if it lasts, `netdrift log` says why. By hand: {by_hand}."
        ),
        None => format!("{by_hand}. With nomad.{remedy}_command set, netdrift does it."),
    }
}

/// The advice for a problem that neither a reload nor a restart would resolve.
pub fn manual_advice(problem: &Problem, comparison: &Comparison) -> String {
    let renew =
        if comparison.nomad.agent.reloads_networks() { Remedy::Reload } else { Remedy::Restart };
    match problem {
        Problem::DefaultWrong { .. } | Problem::DefaultAmbiguous { .. } => {
            if comparison.nomad.agent.host_network(DEFAULT).is_some() {
                "A host_network \"default\" adds to the real default: rename it, choose with \
                 network_interface, and restart Nomad."
                    .into()
            } else {
                "Set network_interface to the interface that ports belong on, with the node's own \
                 address first on it, and restart Nomad."
                    .into()
            }
        }
        Problem::BridgeMissed if comparison.network.bridge_support() == BridgeSupport::Loadable => {
            format!(
                "Run `{}`, then {renew} Nomad. With nomad.{renew}_command set, netdrift does both.",
                bridge_advice(BridgeSupport::Loadable).1
            )
        }
        Problem::BridgeMissed => format!(
            "Nomad goes by module files, and finds none: add the line `{BUILTIN_LINE}` to \
             /lib/modules/$(uname -r)/modules.builtin, then {renew} Nomad. `netdrift doctor` \
             prints a fix for Nomad's unit alone."
        ),
        Problem::FloatingInvisible { floating, why: Invisible::Unpublished } => {
            format!("If jobs need it, {}.", by_metadata(&floating.name))
        }
        Problem::FloatingInvisible { floating, .. } => format!(
            "Run `ip address add {} dev lo` on its holder, or drop the host network, {}.",
            floating.address,
            by_metadata(&floating.name)
        ),
        Problem::NetworkAbsent { network, local_route: Some(_) } => format!(
            "Add the address to `lo` and {renew} Nomad. Or drop the host network, declare the \
             address as [[floating]], {}.",
            by_metadata(network)
        ),
        Problem::NetworkAbsent { network, .. } => {
            let host = comparison.nomad.agent.host_network(network);
            let then = match host.map(|host| &host.interface) {
                // netdrift cannot evaluate the template, so it will not notice the network arrive.
                Some(Interface::Template) => format!(", then {renew} Nomad"),
                _ => String::new(),
            };
            format!(
                "Start or mend whatever provides it{then}. If this node need not have it, list it \
                 in nomad.optional_networks."
            )
        }
        Problem::NetworkLinkLocal { offer, .. } => format!(
            "Give {} its address back. To have jobs wait instead, set the client option \
             fingerprint.network.disallow_link_local to true, and restart Nomad.",
            offer.device
        ),
        Problem::AllocationStranded { allocation, why } => replacing(allocation, why, comparison),
        Problem::MetadataUnsupported => "Upgrade Nomad, or switch that off.".into(),
        Problem::StartWouldFail => {
            "Restore that, or set network_interface to an interface that exists, before Nomad is \
             restarted."
                .into()
        }
        Problem::NetworkMissing { .. }
        | Problem::AddressStale { .. }
        | Problem::DeviceStale { .. } => {
            "Give the host network a usable address: no reload or restart helps without one.".into()
        }
    }
}

/// Advises using node metadata for a floating address, in place of a host network.
fn by_metadata(name: &str) -> String {
    format!(
        "set nomad.publish_meta, and let jobs constrain on, bind and register \
         ${{meta.netdrift.address.{name}}}, as the example load-balancer.nomad.hcl does"
    )
}

/// The advice for a stranded allocation.
fn replacing(allocation: &Allocation, why: &Stranding, comparison: &Comparison) -> String {
    let Allocation { namespace, id, job_type, .. } = allocation;
    let mut by_hand = format!("`nomad alloc stop -namespace {namespace} {id}`");
    if *job_type == JobType::System {
        by_hand += ", then `nomad job eval` of its job";
    }
    match (comparison.spared(allocation, why), comparison.config.stop_stranded) {
        (Some(Spared::Netdrift), _) => {
            "Run netdrift from the shipped netdrift.nomad.hcl, whose service follows the node."
                .into()
        }
        (Some(Spared::AddressIsHere), _) => format!("Replace it: {by_hand}."),
        (Some(Spared::Batch), _) => {
            format!("netdrift never stops a batch job's. If it may run again: {by_hand}.")
        }
        (Some(Spared::NoReplacement), _) => format!(
            "This node has no address to give it instead, so netdrift leaves it. Bring the \
             address back, or move it: {by_hand}."
        ),
        (Some(Spared::RecordIsStale), true) => {
            format!(
                "netdrift stops it once the servers' record is right. By hand, then: {by_hand}."
            )
        }
        (None, true) => {
            format!(
                "netdrift stops it; if this lasts, `netdrift log` says why. By hand: {by_hand}."
            )
        }
        (Some(Spared::RecordIsStale) | None, false) => format!(
            "Once Nomad no longer offers the address, replace it: {by_hand}. With \
             nomad.stop_stranded set, netdrift does it."
        ),
    }
}
