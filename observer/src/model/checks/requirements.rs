//! Findings that need no baseline: against the config, and what the kernel itself calls broken.

use jiff::Timestamp;

use super::declared::{Holding, Resolved};
use super::finding::{Finding, Severity, Source};
use crate::model::attribution::cause::{Cause, Causes};
use crate::model::attribution::resolver::ActorResolver;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::Declared;
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::network::{AddressState, BridgeSupport, Network};

/// `before` tells which change took a network or a floating address away.
pub fn config_findings(
    declared: &Declared,
    network: &Network,
    [before, after]: [&Resolved; 2],
    causes: &Causes,
    now: Timestamp,
) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut add =
        |kind: &str, severity: Severity, subject: &str, message: String, lost: &[Holding]| {
            // With several matches, the last to go is the one that mattered.
            let cause = lost
                .iter()
                .filter_map(|holding| cause_of_loss(holding, causes))
                .max_by_key(|cause| cause.time);
            let cause = cause.cloned().unwrap_or(Cause::unknown(now));
            findings.push(Finding::new(
                Source::Config,
                kind,
                severity,
                subject.to_owned(),
                message,
                cause,
            ));
        };
    for state in &after.networks {
        if let Some(problem) = &state.problem {
            let lost = before
                .networks
                .iter()
                .find(|earlier| earlier.name == state.name)
                .map_or(&[][..], |earlier| &earlier.matches);
            let message = format!(
                "Network {} is not ready: {problem}. Start or mend whatever provides it.",
                state.name
            );
            add("network_not_ready", Severity::Critical, &state.name, message, lost);
        }
    }
    for state in &after.floating {
        if let Some(problem) = &state.problem {
            let (name, address) = (&state.floating.name, state.floating.address);
            let lost = before
                .floating
                .iter()
                .find(|earlier| earlier.floating.name == *name)
                .map_or(&[][..], |earlier| earlier.holding.as_slice());
            let message = format!(
                "Floating address {address} is configured here and cannot be used: {problem}. \
                 Mend that, or move the address."
            );
            add("floating_unusable", Severity::Warning, name, message, lost);
        }
    }
    if declared.bridge_is_missing(network) {
        let (problem, remedy) = bridge_advice(network.host.bridge);
        let severity = if network.host.bridge == BridgeSupport::Loadable {
            Severity::Warning
        } else {
            Severity::Critical
        };
        add(
            "bridge_missing",
            severity,
            "bridge",
            format!("Bridge support is required, and {problem}. To mend it: {remedy}"),
            &[],
        );
    }
    for plugin in declared.missing_plugins(network) {
        let message = format!(
            "CNI plugin {plugin} is required, and is not an executable in {}. Install it there.",
            cni_folders(declared)
        );
        add("cni_plugin_missing", Severity::Critical, plugin, message, &[]);
    }
    findings
}

/// What is wrong when bridges are not available, and the remedy.
pub fn bridge_advice(support: BridgeSupport) -> (&'static str, &'static str) {
    match support {
        BridgeSupport::Loadable => (
            "the bridge module is not loaded",
            "modprobe bridge && echo bridge > /etc/modules-load.d/bridge.conf",
        ),
        _ => (
            "this kernel has no bridge driver",
            "install this kernel's modules, or boot one built with CONFIG_BRIDGE",
        ),
    }
}

pub fn cni_folders(declared: &Declared) -> String {
    declared.cni_paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

fn cause_of_loss<'a>(holding: &Holding, causes: &'a Causes) -> Option<&'a Cause> {
    let ends_it = |key: &Key| match key {
        Key::Link(_) | Key::Property(_, Property::State | Property::Carrier) => true,
        Key::Address(_, cidr, _) => *cidr == holding.address,
        Key::Route(route) => holding.local_route && route.slot.destination == holding.address,
        _ => false,
    };
    let related =
        causes.iter().filter(|(key, _)| key.device() == Some(&holding.device) && ends_it(key));
    // Carrier goes at the same instant as a link that a process takes down.
    related.map(|(_, cause)| cause).min_by_key(|cause| (cause.time, !cause.actor.is_process()))
}

pub fn duplicate_addresses(
    network: &Network,
    coverage: &Coverage,
    scope: &Scope,
    attribution: &ActorResolver,
    now: Timestamp,
) -> Vec<Finding> {
    let failed = network
        .addresses
        .values()
        .filter(|address| address.state == AddressState::Duplicate && address.is_lasting());
    failed
        .filter(|address| !scope.ignores_address(address.ip()))
        .filter_map(|address| {
            let (device, cidr) = (
                network.name_of(address.id.link).filter(|name| coverage.has_device(name))?,
                address.id.cidr,
            );
            let cause = attribution
                .adder(address.id.link, address.ip(), now)
                .cloned()
                .unwrap_or(Cause::unknown(now));
            let message = format!(
                "Address {cidr} on {device} is unusable: another host on that link has it. Remove \
                 it from one, then add it here again."
            );
            Some(Finding::new(
                Source::Kernel,
                "address_duplicate",
                Severity::Warning,
                format!("{device} {cidr}"),
                message,
                cause,
            ))
        })
        .collect()
}
