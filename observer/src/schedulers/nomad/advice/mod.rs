//! Puts a mismatch into words: what it is, what it causes, and what to do.

mod consequence;
pub mod next_step;

use self::consequence::consequence;
use self::next_step::{manual_advice, repair_advice};
use super::compare::bridge;
use super::compare::comparison::Comparison;
use super::compare::problem::{Invisible, Mismatch, Problem, Stranding, Topic};
use super::state::DEFAULT;
use crate::model::attribution::actor::Cause;
use crate::model::facts::key::Key;
use crate::model::findings::kind::Severity::{Critical, Info, Warning};
use crate::model::findings::kind::{Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::network::BridgeSupport;
use crate::model::network::section::{BRIDGE, BRIDGE_FACT};

pub fn finding(mismatch: &Mismatch, comparison: &Comparison, cause: Cause) -> Finding {
    let (kind, severity, subject) = heading(&mismatch.problem);
    let what_to_do = match mismatch.remedy {
        Some(remedy) => repair_advice(remedy, comparison),
        None => manual_advice(&mismatch.problem, comparison),
    };
    let message = format!("{} {what_to_do}", consequence(&mismatch.problem, comparison));
    let values = Observed::Addresses(mismatch.problem.addresses());
    Finding::new(Source::Nomad, kind.into(), severity, subject, message, cause)
        .about(key(mismatch.problem.topic()), Some(values))
}

/// Shell commands that end it, where they are too long for its message.
pub fn fix(mismatch: &Mismatch, comparison: &Comparison) -> Option<String> {
    let lacks_files = matches!(mismatch, Mismatch { problem: Problem::BridgeMissed, remedy: None })
        && comparison.network.bridge_support() == BridgeSupport::Available;
    lacks_files.then(bridge::unit_fix)
}

fn key(topic: Topic) -> FindingKey {
    match topic {
        Topic::FailingStart | Topic::UnsupportedMetadata => FindingKey::Node,
        Topic::MissedBridge => {
            FindingKey::Fact(Key::in_section(&BRIDGE.into(), &BRIDGE_FACT.into()))
        }
        Topic::AbsentNetwork(name)
        | Topic::LinkLocalNetwork(name)
        | Topic::MissingNetwork(name) => FindingKey::Network { name: name.to_string() },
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
        Problem::NetworkAbsent { network, .. } => {
            ("nomad_network_absent", Warning, network.to_string())
        }
        Problem::NetworkLinkLocal { offer, .. } => {
            ("nomad_network_link_local", Critical, offer.network.to_string())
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
        Problem::AllocationStranded { allocation, why } => {
            let severity = critical_if(&matches!(why, Stranding::Left { .. }));
            let short_id: String = allocation.id.chars().take(8).collect();
            ("nomad_allocation_stranded", severity, format!("{} {short_id}", allocation.name))
        }
        Problem::StartWouldFail => ("nomad_start_would_fail", Warning, "network_interface".into()),
        Problem::MetadataUnsupported => {
            ("nomad_metadata_unsupported", Warning, "publish_meta".into())
        }
    }
}
