//! The findings of the source `config`: declared requirements that the node does not meet.

use std::cell::LazyCell;
use std::collections::HashMap;

use ipnet::IpNet;
use jiff::Timestamp;

use super::declarations::Declared;
use super::resolved::{FloatingState, Holding, NetworkState, Resolved};
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::{Key, Property};
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::network::name::Name;
use crate::model::network::route::RouteKind;
use crate::model::network::section::{BRIDGE, BRIDGE_FACT, CNI};
use crate::model::network::{BridgeSupport, Network};
use crate::model::pair::Pair;

/// Makes a finding for each unmet requirement. `before` shows where a network or a floating address
/// was held, which tells which of the `causes` took it away.
pub fn config_findings(
    declared: &Declared,
    network: &Network,
    Pair { old: before, new: after }: Pair<&Resolved>,
    causes: &Causes,
    now: Timestamp,
) -> Vec<Finding> {
    let losses = LazyCell::new(|| losses(causes));
    let cause = |lost: &[Holding]| {
        // If several addresses matched, the one that went last caused the finding.
        let causes = lost.iter().filter_map(|holding| cause_of_loss(holding, &losses));
        causes.max_by_key(|cause| cause.time).cloned().unwrap_or(Cause::unknown(now))
    };
    let networks = after.networks.iter().filter_map(|state| {
        let earlier = before.networks.iter().find(|earlier| earlier.name == state.name);
        network_not_ready(state, || cause(earlier.map_or(&[], |earlier| &earlier.matches)))
    });
    let floating = after.floating.iter().filter_map(|state| {
        let earlier =
            before.floating.iter().find(|earlier| earlier.floating.name == state.floating.name);
        floating_unusable(state, || {
            cause(earlier.map_or(&[], |earlier| earlier.holding.as_slice()))
        })
    });
    let bridge =
        declared.bridge_is_missing(network).then(|| bridge_missing(network.bridge_support(), now));
    let plugins =
        declared.missing_plugins(network).map(|plugin| plugin_missing(plugin, declared, now));
    networks.chain(floating).chain(bridge).chain(plugins).collect()
}

fn network_not_ready(state: &NetworkState, cause: impl FnOnce() -> Cause) -> Option<Finding> {
    let (name, problem) = (state.name.clone(), state.problem.as_ref()?);
    let message =
        format!("Network {name} is not ready: {problem}. Start or mend whatever provides it.");
    let finding = Finding::new(
        Source::Config,
        FindingKind::NetworkNotReady,
        Severity::Critical,
        name.clone(),
        message,
        cause(),
    );
    Some(
        finding
            .with_key(FindingKey::Network { name }, state.obstacle.clone().map(Observed::Obstacle)),
    )
}

fn floating_unusable(state: &FloatingState, cause: impl FnOnce() -> Cause) -> Option<Finding> {
    let (name, problem) = (state.floating.name.clone(), state.problem.as_ref()?);
    let message = format!(
        "Floating address {} is configured here and cannot be used: {problem}. Mend that, or move \
         the address.",
        state.floating.address
    );
    let finding = Finding::new(
        Source::Config,
        FindingKind::FloatingUnusable,
        Severity::Warning,
        name.clone(),
        message,
        cause(),
    );
    Some(
        finding.with_key(
            FindingKey::Floating { name },
            state.obstacle.clone().map(Observed::Obstacle),
        ),
    )
}

fn bridge_missing(support: BridgeSupport, now: Timestamp) -> Finding {
    let (problem, remedy) = bridge_advice(support);
    let severity =
        if support == BridgeSupport::Loadable { Severity::Warning } else { Severity::Critical };
    let message = format!("Bridge support is required, and {problem}. To mend it: {remedy}");
    let cause = Cause::unknown(now);
    Finding::new(
        Source::Config,
        FindingKind::BridgeMissing,
        severity,
        "bridge".into(),
        message,
        cause,
    )
    .with_key(
        FindingKey::Fact(Key::in_section(&BRIDGE.into(), &BRIDGE_FACT.into())),
        Some(Observed::Bridge(support)),
    )
}

fn plugin_missing(plugin: &str, declared: &Declared, now: Timestamp) -> Finding {
    let message = format!(
        "CNI plugin {plugin} is required, and is not an executable in {}. Install it there.",
        cni_folders(declared)
    );
    let (kind, cause) = (FindingKind::CniPluginMissing, Cause::unknown(now));
    Finding::new(Source::Config, kind, Severity::Critical, plugin.into(), message, cause)
        .with_key(FindingKey::Fact(Key::in_section(&CNI.into(), &plugin.into())), None)
}

/// Returns the problem and its remedy, for a kernel on which bridges are not available.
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

/// A change on a device that can end a `Holding`.
#[derive(PartialEq, Eq, Hash)]
enum Loss {
    Link,
    Address(IpNet),
    LocalRoute(IpNet),
}

type Losses<'a> = HashMap<(Name, Loss), Vec<&'a Cause>>;

/// Indexes the causes of the changes that can end a holding, by device and kind of loss.
fn losses(causes: &Causes) -> Losses<'_> {
    let mut losses = Losses::new();
    for (key, cause) in causes {
        let loss = match key {
            Key::Link(_) | Key::Property(_, Property::State | Property::Carrier) => Loss::Link,
            Key::Address(_, cidr, _) => Loss::Address(*cidr),
            Key::Route(route) if route.kind == RouteKind::Local => {
                Loss::LocalRoute(route.slot.destination)
            }
            _ => continue,
        };
        if let Some(device) = key.device() {
            losses.entry((device.clone(), loss)).or_default().push(cause);
        }
    }
    losses
}

/// The cause of the earliest change that can have ended this holding.
fn cause_of_loss<'a>(holding: &Holding, losses: &Losses<'a>) -> Option<&'a Cause> {
    let direct =
        if holding.local_route { Loss::LocalRoute } else { Loss::Address }(holding.address);
    let related = [Loss::Link, direct]
        .into_iter()
        .filter_map(|loss| losses.get(&(holding.device.clone(), loss)));
    // When a process takes a link down, the carrier goes at the same instant. The process wins that
    // tie.
    related.flatten().copied().min_by_key(|cause| (cause.time, !cause.actor.is_process()))
}
