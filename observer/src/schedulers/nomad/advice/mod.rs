//! Turns a mismatch into a finding.
//!
//! This file gives the finding its kind, severity, subject and key. The message has two parts:
//! `consequence` says what is wrong and what that causes, and `next_step` says what to do.

mod consequence;
mod next_step;

use self::consequence::consequence;
use self::next_step::{manual_advice, repair_advice};
use super::compare::bridge;
use super::compare::comparison::Comparison;
use super::compare::problem::{Invisible, Mismatch, Problem, Topic};
use super::state::DEFAULT;
use crate::model::attribution::actor::Cause;
use crate::model::facts::key::Key;
use crate::model::findings::kind::Severity::{Critical, Info, Warning};
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::network::BridgeSupport;
use crate::model::network::section::{BRIDGE, BRIDGE_FACT};
use crate::model::words::words;

/// How many characters of an allocation's id the `nomad` command shows.
const SHORT_ID_LENGTH: usize = 8;

words! {
    /// The kinds of finding about Nomad. `docs/reference/nomad.md` explains each.
    Kind {
        NetworkMissing = "nomad_network_missing",
        NetworkAbsent = "nomad_network_absent",
        NetworkLinkLocal = "nomad_network_link_local",
        AddressStale = "nomad_address_stale",
        DeviceStale = "nomad_device_stale",
        DefaultWrong = "nomad_default_wrong",
        DefaultAmbiguous = "nomad_default_ambiguous",
        BridgeMissed = "nomad_bridge_missed",
        FloatingInvisible = "nomad_floating_invisible",
        AllocationStranded = "nomad_allocation_stranded",
        StartWouldFail = "nomad_start_would_fail",
        MetadataUnsupported = "nomad_metadata_unsupported",
    }
}

impl From<Kind> for FindingKind {
    fn from(kind: Kind) -> Self {
        kind.as_str().into()
    }
}

pub fn finding(mismatch: &Mismatch, comparison: &Comparison, cause: Cause) -> Finding {
    let (kind, severity, subject) = heading(&mismatch.problem);
    let what_to_do = match mismatch.remedy {
        Some(remedy) => repair_advice(remedy, comparison),
        None => manual_advice(&mismatch.problem, comparison),
    };
    let message = format!("{} {what_to_do}", consequence(&mismatch.problem, comparison));
    let values = Observed::Addresses(mismatch.problem.addresses());
    Finding::new(Source::Nomad, kind.into(), severity, subject, message, cause)
        .with_key(key(mismatch.problem.topic()), Some(values))
}

/// Shell commands that resolve the mismatch, if they are too long for the finding's message.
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

/// The kind, severity and subject of the problem's finding.
fn heading(problem: &Problem) -> (Kind, Severity, String) {
    let critical_if = |condition: &bool| if *condition { Critical } else { Warning };
    match problem {
        Problem::NetworkMissing { wanted, .. } => {
            (Kind::NetworkMissing, Critical, wanted.network.to_string())
        }
        Problem::NetworkAbsent { network, .. } => {
            (Kind::NetworkAbsent, Warning, network.to_string())
        }
        Problem::NetworkLinkLocal { offer, .. } => {
            (Kind::NetworkLinkLocal, Critical, offer.network.to_string())
        }
        Problem::AddressStale { device, ip, is_first, .. } => {
            (Kind::AddressStale, critical_if(is_first), format!("{device} {ip}"))
        }
        Problem::DeviceStale { device, is_first, .. } => {
            (Kind::DeviceStale, critical_if(is_first), device.to_string())
        }
        Problem::DefaultWrong { .. } => (Kind::DefaultWrong, Warning, DEFAULT.into()),
        Problem::DefaultAmbiguous { .. } => (Kind::DefaultAmbiguous, Warning, DEFAULT.into()),
        Problem::BridgeMissed => (Kind::BridgeMissed, Warning, "bridge".into()),
        Problem::FloatingInvisible { floating, why } => {
            let severity = if *why == Invisible::Unpublished { Info } else { Warning };
            (Kind::FloatingInvisible, severity, floating.name.clone())
        }
        Problem::AllocationStranded { allocation, why } => {
            let severity = critical_if(&why.is_outage());
            let short_id: String = allocation.id.chars().take(SHORT_ID_LENGTH).collect();
            (Kind::AllocationStranded, severity, format!("{} {short_id}", allocation.name))
        }
        Problem::StartWouldFail => (Kind::StartWouldFail, Warning, "network_interface".into()),
        Problem::MetadataUnsupported => (Kind::MetadataUnsupported, Warning, "publish_meta".into()),
    }
}
