//! Small networks for unit tests.

use jiff::Timestamp;

use super::attribution::actor::{Actor, ActorDetails, ActorKind};
use super::attribution::cause::Causes;
use super::baseline::Baseline;
use super::baseline::drift::Precomputed;
use super::facts::scope::Scope;
use super::findings::Finding;
use super::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind, Slot};
use super::network::section::{BRIDGE, Section, Sections};
use super::network::{
    Address, AddressId, AddressScope, AddressState, BridgeSupport, Link, LinkId, Network,
};
use super::side_effects::expected::Expected;

pub const WAN: LinkId = 2;

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub fn process(comm: &str) -> Actor {
    Actor::from(ActorDetails {
        kind: ActorKind::Process,
        comm: Some(comm.into()),
        ..ActorDetails::default()
    })
}

pub fn link(id: LinkId, name: &str, kind: &str) -> Link {
    Link {
        id,
        name: name.into(),
        kind: kind.into(),
        up: true,
        carrier: true,
        mtu: 1500,
        attributes: Some(Default::default()),
        ..Link::default()
    }
}

pub fn address(link: LinkId, cidr: &str) -> Address {
    Address {
        id: AddressId { link, cidr: cidr.parse().unwrap(), peer: None },
        scope: AddressScope::Global,
        state: AddressState::Ready,
        temporary: false,
        autoconfigured: false,
        deprecated: false,
        valid_for: None,
        position: 0,
        attributes: Some(Default::default()),
    }
}

pub fn route(destination: &str, gateway: &str, link: LinkId) -> Route {
    Route {
        slot: Slot {
            table: MAIN_TABLE,
            destination: destination.parse().unwrap(),
            from: None,
            tos: 0,
            metric: 0,
        },
        kind: RouteKind::Unicast,
        source: None,
        hops: vec![Hop { link, gateway: gateway.parse().ok(), weight: 1, dead: false }],
        nexthop: None,
        kernel_managed: false,
        protocol: Protocol::Configured,
        leased: false,
        attributes: Some(Default::default()),
        options: Default::default(),
    }
}

/// `wan0` with 192.0.2.10/24 and the default route, plus whatever is given.
pub fn node(links: &[Link], addresses: &[Address]) -> Network {
    let mut network = Network::default();
    for link in [link(1, "lo", "loopback"), link(WAN, "wan0", "device")].iter().chain(links) {
        network.links.insert(link.id, link.clone());
    }
    for address in [address(WAN, "192.0.2.10/24")].iter().chain(addresses) {
        network.addresses.insert(address.id, *address);
    }
    network.add_route(route("0.0.0.0/0", "192.0.2.1", WAN));
    network
}

/// The findings of `present` against a baseline.
pub fn findings(
    baseline: &Baseline,
    present: &Network,
    scope: &Scope,
    causes: &Causes,
    now: Timestamp,
) -> Vec<Finding> {
    baseline.findings(&Precomputed::default(), present, scope, causes, now)
}

/// The sections of a node that has read only `bridge`.
pub fn bridge_section(support: BridgeSupport) -> Sections {
    let mut section = Section::default();
    section.add_location(BridgeSupport::LOCATION, [support.as_fact()]);
    Sections::from([(BRIDGE.into(), section)])
}

pub fn expected(read: &Network) -> Expected {
    let mut expected = Expected::default();
    expected.start_from(read);
    expected
}
