//! Tests of what the baseline adopts and what stays drift, throughout its life cycle.

use super::lifecycle::{Lifecycle, Present, StoredBaseline};
use super::{Baseline, BaselineState};
use crate::model::attribution::cause::Causes;
use crate::model::facts::basis::Basis;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::fixture;
use crate::model::fixture::{WAN, address, at, link, node, route};
use crate::model::network::route::{Route, RouteKind};
use crate::model::network::section::{CNI, Section, SectionValue, Sections};
use crate::model::network::{Link, Network};

const NOTHING: [&str; 0] = [];

/// A node whose `cni` section has these folders, each with its plugins.
fn with_plugins(folders: &[(&str, &str)]) -> Network {
    let mut section = Section::default();
    for (folder, plugins) in folders {
        section.add_location(
            folder,
            plugins.split_whitespace().map(|name| (name.into(), SectionValue::default())),
        );
    }
    let mut network = node(&[], &[]);
    network.sections = Sections::from([(CNI.into(), section)]);
    network
}

fn watching(pattern: &str) -> Scope {
    Scope { watched_interfaces: vec![pattern.parse().unwrap()], ..Scope::default() }
}

fn present<'a>(network: &'a Network, scope: &'a Scope) -> Present<'a> {
    Present { network, scope, fingerprint: "v1:now", time: at(0) }
}

fn accepted(network: &Network, scope: &Scope) -> Lifecycle {
    let mut lifecycle = Lifecycle::default();
    lifecycle.follow(present(network, scope), BaselineState::Accepted).unwrap();
    lifecycle
}

/// A life cycle that starts from a stored baseline of format 1.
fn upgraded(network: &Network, scope: &Scope, last_fingerprint: &str) -> Lifecycle {
    let baseline = Baseline::capture(network, scope, BaselineState::Accepted, at(0));
    let stored = StoredBaseline::Usable(Baseline { named_links: None, ..baseline }.into());
    Lifecycle::new(stored, last_fingerprint.into())
}

/// Follows one read, and returns the kind and the subject of each finding.
fn read(lifecycle: &mut Lifecycle, network: &Network, scope: &Scope) -> Vec<String> {
    lifecycle.follow(present(network, scope), BaselineState::Accepted);
    assert!(
        lifecycle.follow(present(network, scope), BaselineState::Accepted).is_none(),
        "the same read twice"
    );
    let findings =
        fixture::findings(lifecycle.baseline().unwrap(), network, scope, &Causes::default(), at(1));
    findings.iter().map(|finding| format!("{} {}", finding.kind, finding.subject)).collect()
}

#[test]
fn a_folder_is_adopted_once_and_erases_no_drift() {
    let scope = Scope::default();
    let mut lifecycle = accepted(&with_plugins(&[("a", "bridge portmap")]), &scope);
    let drift = ["cni_added extra", "cni_removed portmap"];
    for (folders, expected) in [
        (&[("a", "bridge extra")][..], &drift[..]),
        (&[("a", "bridge extra"), ("b", "extra tuning")], &drift),
        (&[("b", "tuning"), ("a", "bridge portmap")], &[]),
        (&[("a", "bridge portmap"), ("b", "")], &["cni_removed tuning"]),
        (&[("a", "bridge portmap")], &[]),
        (&[("a", "bridge portmap"), ("b", "")], &["cni_removed tuning"]),
        (&[("a", "bridge"), ("b", "tuning portmap")], &[]),
        (&[("b", "tuning")], &["cni_removed portmap"]),
    ] {
        assert_eq!(read(&mut lifecycle, &with_plugins(folders), &scope), expected, "{folders:?}");
    }
}

#[test]
fn the_baselines_fingerprint_leaves_out_a_folder_that_is_no_longer_read() {
    let (scope, narrower) = (Scope::default(), with_plugins(&[("a", "bridge")]));
    let lifecycle = accepted(&with_plugins(&[("a", "bridge"), ("b", "tuning")]), &scope);
    let snapshot = Snapshot::new(Basis::new(&narrower, &scope));
    assert_eq!(
        lifecycle.baseline().unwrap().comparable_snapshot(&narrower, &scope).fingerprint,
        snapshot.fingerprint
    );
}

#[test]
fn a_newly_named_workload_link_is_adopted_with_all_that_depends_on_it() {
    let docker = |id, carrier| Link { carrier, ..link(id, "docker0", "bridge") };
    let old = node(&[docker(3, false), link(4, "w-gone", "veth"), link(5, "other", "device")], &[]);
    let port = Link { master: Some(4), ..link(3, "w-port", "veth") };
    let links = [docker(4, true), port, link(5, "other", "device"), link(6, "kube-ipvs0", "dummy")];
    let mut new = node(&links, &[address(3, "10.0.0.1/32"), address(6, "10.96.0.1/32")]);
    new.add_route(Route { kind: RouteKind::Local, ..route("10.1.0.0/16", "", 3) });
    let pod_rule = serde_json::json!({
        "ipv6": false, "priority": 512, "inverted": false, "to": "10.0.0.1/32", "options": {},
        "action": {"lookup": 254},
    });
    new.rules.insert(serde_json::from_value(pod_rule).unwrap());

    let mut lifecycle = accepted(&old, &Scope::default());
    let scope = watching("[kw][u-]*");
    assert_eq!(read(&mut lifecycle, &new, &scope), NOTHING);
    new.addresses.remove(&address(6, "10.96.0.1/32").id);
    assert_eq!(read(&mut lifecycle, &new, &scope), ["address_removed kube-ipvs0 10.96.0.1/32"]);
}

#[test]
fn naming_a_link_that_was_covered_or_ignored_keeps_its_drift() {
    let uplink = [link(3, "wan1", "veth")];
    let old = node(&uplink, &[address(3, "198.51.100.10/24")]);
    for ignored_interfaces in [vec![], vec!["wan1".parse().unwrap()]] {
        let mut lifecycle = accepted(&old, &Scope { ignored_interfaces, ..Scope::default() });
        let drift = read(&mut lifecycle, &node(&uplink, &[]), &watching("wan*"));
        assert_eq!(drift, ["address_removed wan1 198.51.100.10/24"]);
    }
}

#[test]
fn a_wider_pattern_keeps_the_drift_of_links_that_were_named_already() {
    let mut lifecycle = accepted(&node(&[link(3, "veth1", "veth")], &[]), &watching("veth1"));
    let drift = read(&mut lifecycle, &node(&[link(4, "veth2", "veth")], &[]), &watching("veth*"));
    assert_eq!(drift, ["link_removed veth1"]);
}

#[test]
fn a_wider_prefix_keeps_the_drift_inside_the_old_one() {
    let scope =
        |prefix: &str| Scope { watched_routes: vec![prefix.parse().unwrap()], ..Scope::default() };
    let mut network = node(&[], &[]);
    let mut lifecycle = accepted(&network, &scope("10.1.0.0/16"));
    network.add_route(route("10.1.1.0/24", "192.0.2.1", WAN));
    network.add_route(route("10.2.1.0/24", "192.0.2.1", WAN));
    let drift = read(&mut lifecycle, &network, &scope("10.0.0.0/8"));
    assert_eq!(drift, ["route_added 10.1.1.0/24 via 192.0.2.1 dev wan0"]);
}

#[test]
fn format_1_learns_which_folder_holds_each_plugin_and_keeps_its_drift() {
    let scope = Scope::default();
    let old = with_plugins(&[("a", "bridge portmap tuning"), ("b", "bridge portmap tuning")]);
    let mut lifecycle = upgraded(&old, &scope, "v1:now");
    for folders in [&[("a", "bridge"), ("b", "tuning")][..], &[("a", "bridge")]] {
        assert_eq!(read(&mut lifecycle, &with_plugins(folders), &scope), ["cni_removed portmap"]);
    }
}

#[test]
fn format_1_adopts_a_bulk_device_only_if_it_is_named_with_the_upgrade() {
    let bulk = [link(3, "kube-ipvs0", "dummy")];
    let (old, new) = (node(&bulk, &[]), node(&bulk, &[address(3, "10.96.0.1/32")]));
    for (last_fingerprint, findings) in [("v1:now", 1), ("v1:under other rules", 0)] {
        let mut lifecycle = upgraded(&old, &Scope::default(), last_fingerprint);
        assert_eq!(read(&mut lifecycle, &new, &watching("kube-*")).len(), findings);
    }
}

#[test]
fn only_a_stored_accept_replaces_an_unreadable_baseline() {
    let (network, scope) = (node(&[], &[]), Scope::default());
    let mut lifecycle = Lifecycle::new(StoredBaseline::Unreadable("torn".into()), String::new());
    for stored in [false, true] {
        assert!(lifecycle.follow(present(&network, &scope), BaselineState::Accepted).is_none());
        lifecycle.begin_accept();
        let baseline = present(&network, &scope).as_baseline(BaselineState::Accepted);
        lifecycle.end_accept(stored.then(|| baseline.into()));
        assert_eq!(
            (lifecycle.unreadable().is_none(), lifecycle.baseline().is_some()),
            (stored, stored)
        );
    }
}
