//! Tests of the model as a whole: the fingerprint of a network, and what counts as drift.

use super::attribution::cause::Causes;
use super::baseline::{Baseline, BaselineState};
use super::facts::basis::Basis;
use super::facts::coverage::Coverage;
use super::facts::scope::Scope;
use super::facts::snapshot::Snapshot;
use super::fixture::{self, WAN, address, at, bridge_section, link, node, route};
use super::network::{Address, AddressScope, AddressState, BridgeSupport, Link, Network};
use super::requirements::declarations::{DeclaredNetwork, Floating, FloatingMode};

fn fingerprint(network: &Network) -> String {
    let scope = Scope::default();
    Snapshot::new(Basis::new(network, &scope)).fingerprint
}

fn drift(accepted: &Network, present: &Network, scope: &Scope) -> Vec<String> {
    let baseline = Baseline::capture(accepted, scope, BaselineState::Accepted, at(0));
    let findings = fixture::findings(&baseline, present, scope, &Causes::default(), at(1));
    findings
        .iter()
        .map(|finding| format!("{} {} {}", finding.severity, finding.kind, finding.subject))
        .collect()
}

fn vip() -> Address {
    address(WAN, "192.0.2.100/32")
}

#[test]
fn the_fingerprint_is_fixed_for_a_given_network() {
    // Dashboards compare it across upgrades: a new canonical form needs a new prefix.
    let network = Network { sections: bridge_section(BridgeSupport::Absent), ..node(&[], &[]) };
    assert_eq!(fingerprint(&network), "v1:dc239e6ab71226e4");
}

#[test]
fn the_fingerprint_covers_the_node_and_not_its_workloads() {
    let docker = |id, carrier, mtu| Link { carrier, mtu, ..link(id, "docker0", "bridge") };
    let plain = fingerprint(&node(&[docker(3, false, 1500)], &[]));
    let port = Link { master: Some(9), ..link(10, "anything", "veth") };
    let workloads = [
        docker(9, true, 1400),
        port,
        link(11, "br-0123456789ab", "bridge"),
        link(12, "kube-ipvs0", "dummy"),
    ];
    let fleeting = [
        address(10, "10.0.0.1/32"),
        address(11, "172.18.0.1/16"),
        address(12, "10.96.0.1/32"),
        Address { scope: AddressScope::Link, ..address(WAN, "fe80::1/64") },
        Address { temporary: true, ..address(WAN, "2001:db8::2/64") },
        Address { state: AddressState::Tentative, ..address(WAN, "2001:db8::3/64") },
    ];
    assert_eq!(fingerprint(&node(&workloads, &fleeting)), plain);
    assert_ne!(fingerprint(&node(&workloads, &[address(10, "10.0.0.1/24")])), plain);
    assert_ne!(
        fingerprint(&node(&[docker(3, false, 1500)], &[address(1, "192.0.2.100/32")])),
        plain
    );
}

#[test]
fn an_uplink_veth_that_loses_its_address_is_not_reported_removed() {
    let veth = [link(3, "wan1", "veth")];
    let found = drift(
        &node(&veth, &[address(3, "198.51.100.10/24")]),
        &node(&veth, &[vip()]),
        &Scope::default(),
    );
    assert_eq!(
        found,
        ["info address_added wan0 192.0.2.100/32", "warning address_removed wan1 198.51.100.10/24"]
    );
}

#[test]
fn a_declared_floating_address_and_its_link_are_not_drift() {
    let mut scope = Scope::default();
    scope.declared.floating.push(Floating {
        name: "ingress".into(),
        address: vip().ip(),
        mode: FloatingMode::Exclusive,
    });
    let (backup, master) =
        (node(&[], &[]), node(&[link(3, "vip0", "macvlan")], &[address(3, "192.0.2.100/24")]));
    assert!(
        drift(&backup, &master, &scope).is_empty() && drift(&master, &backup, &scope).is_empty()
    );
    assert_eq!(drift(&backup, &master, &Scope::default()).len(), 2);
}

#[test]
fn a_new_rule_in_the_config_is_not_drift() {
    let accepted = node(&[link(3, "tailscale0", "tun")], &[]);
    let baseline = Baseline::capture(&accepted, &Scope::default(), BaselineState::Accepted, at(0));
    let scope = Scope {
        ignored_interfaces: vec!["tail*".parse().unwrap()],
        watched_routes: vec!["10.0.0.0/8".parse().unwrap()],
        ..Scope::default()
    };
    let mut present = node(&[], &[]);
    present.add_route(route("10.1.0.0/16", "192.0.2.1", WAN));
    let wider = baseline.widened(&present, &scope).unwrap();
    assert!(fixture::findings(&wider, &present, &scope, &Causes::default(), at(1)).is_empty());
    assert_eq!(
        fixture::findings(&wider, &node(&[], &[]), &scope, &Causes::default(), at(1))[0].kind,
        "route_removed".into()
    );
}

#[test]
fn a_network_says_what_it_lacks() {
    let scope = Scope::default();
    let wanted =
        DeclaredNetwork { name: "lan".into(), interface: "enp3s0".parse().ok(), cidr: None };
    let lan = |up, carrier| Link {
        up,
        carrier,
        altnames: vec!["enp3s0".into()],
        ..link(3, "eth1", "device")
    };
    let (leased, link_local) = (
        address(3, "10.0.0.5/24"),
        Address { scope: AddressScope::Link, ..address(3, "fe80::1/64") },
    );
    for (network, problem) in [
        (node(&[], &[]), Some("there is no interface enp3s0")),
        (node(&[lan(false, false)], &[leased]), Some("eth1 is down")),
        (node(&[lan(true, false)], &[leased]), Some("eth1 has no carrier")),
        (node(&[lan(true, true)], &[link_local]), Some("eth1 has no address")),
        (node(&[lan(true, true)], &[leased]), None),
    ] {
        let state =
            scope.declared.resolve_network(&wanted, &network, &Coverage::new(&network, &scope));
        assert_eq!(state.problem.as_deref(), problem);
    }
}

#[test]
fn invisible_characters_in_names_leave_the_fingerprint_as_it_was_released() {
    // The names sort in one order when escaped and in the other when raw. The raw ones are hashed.
    let links = [link(3, "a\u{2060}", "tun"), link(4, "ab", "tun")];
    let network = Network { sections: bridge_section(BridgeSupport::Absent), ..node(&links, &[]) };
    assert_eq!(fingerprint(&network), "v1:f94c4e30dbf51539");
    let scope =
        Scope { ignored_interfaces: vec!["?\u{2060}".parse().unwrap()], ..Scope::default() };
    assert!(scope.ignores_link(&links[0]));
}
