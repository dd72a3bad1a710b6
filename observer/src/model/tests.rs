//! The model as a whole: events and reads go in, changes and findings come out.

use std::sync::Arc;

use super::attribution::actor::Actor;
use super::attribution::cause::Causes;
use super::attribution::relevance::Relevance;
use super::attribution::tracker::ChangeTracker;
use super::baseline::{Baseline, BaselineState};
use super::event::{Content, Event, Item, Message, Verb};
use super::facts::coverage::Coverage;
use super::facts::scope::Scope;
use super::facts::snapshot::Snapshot;
use super::fixture::{WAN, address, at, bridge_section, link, node, process, route};
use super::network::route::{Nexthop, Route};
use super::network::{Address, AddressScope, AddressState, BridgeSupport, Link, Network};
use super::requirements::declarations::{DeclaredNetwork, Floating, FloatingMode};
use super::side_effects::expected::Expected;
use super::subset::Subset;
use crate::model::fixture;

struct Scene {
    tracker: ChangeTracker,
    clock: i64,
}

impl Scene {
    fn new(network: Network) -> Self {
        let mut scene = Self { tracker: ChangeTracker::new(Arc::default(), true), clock: 0 };
        scene.read(network);
        scene
    }

    fn send(&mut self, task: Actor, content: Content) -> Relevance {
        self.clock += 1;
        self.tracker.observe(&Event { time: at(self.clock), task, process: 1, content })
    }

    fn by(&mut self, comm: &str, verb: Verb, item: Item) -> Relevance {
        self.send(
            process(comm),
            Content::Message(Message { item, verb, requested: true, truncated: false }),
        )
    }

    fn unrequested(&mut self, task: Actor, verb: Verb, item: Item) {
        self.send(
            task,
            Content::Message(Message { item, verb, requested: false, truncated: false }),
        );
    }

    fn settle(&mut self, network: Network) -> Vec<String> {
        let coverage = Coverage::new(&network, &Scope::default());
        let entries = self.tracker.settle(Arc::new(network), &coverage, at(100)).entries;
        let line = |entry: &super::history::Entry| {
            format!(
                "{}{} {} by {}",
                if entry.transient { "~" } else { "" },
                entry.action,
                entry.value,
                entry.actor.label()
            )
        };
        entries.iter().map(line).collect()
    }

    fn read(&mut self, network: Network) -> Vec<String> {
        self.tracker.begin_read();
        self.settle(network)
    }

    fn read_as_expected(&mut self) -> Vec<String> {
        self.read(self.tracker.expected().clone())
    }
}

fn fingerprint(network: &Network) -> String {
    let scope = Scope::default();
    Snapshot::new(network, &Coverage::new(network, &scope), &scope).fingerprint
}

fn drift(accepted: &Network, present: &Network, scope: &Scope) -> Vec<String> {
    let baseline = Baseline::capture(accepted, scope, BaselineState::Accepted, at(0));
    let findings = fixture::findings(&baseline, present, scope, &Causes::new(), at(1));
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
fn a_renewal_neither_changes_anything_nor_takes_the_blame() {
    let mut scene = Scene::new(node(&[], &[]));
    assert_eq!(scene.by("adder", Verb::New, Item::Address(vip())), Relevance::Change);
    assert_eq!(scene.by("renewer", Verb::New, Item::Address(vip())), Relevance::Detail);
    assert_eq!(scene.read(node(&[], &[vip()])), ["added 192.0.2.100/32 by adder"]);
}

#[test]
fn a_route_that_goes_silently_is_blamed_on_the_cause_alone() {
    let mut scene = Scene::new(node(&[], &[vip()]));
    scene.by("harmless", Verb::Delete, Item::Address(vip()));
    scene.by(
        "downer",
        Verb::New,
        Item::Link(Link { up: false, carrier: false, ..link(WAN, "wan0", "device") }),
    );
    scene.by("upper", Verb::New, Item::Link(link(WAN, "wan0", "device")));
    let expected = [
        "removed 192.0.2.100/32 by harmless",
        "~changed state down by downer",
        "removed default via 192.0.2.1 dev wan0 by downer",
        "~changed state up by upper",
    ];
    assert_eq!(scene.read(Network { routes: Default::default(), ..node(&[], &[]) }), expected);
}

#[test]
fn of_two_routes_that_look_the_same_the_second_to_go_names_the_actor() {
    let mut scene = Scene::new(node(&[], &[]));
    for comm in ["first", "second"] {
        scene.by(comm, Verb::Delete, Item::Route(route("0.0.0.0/0", "192.0.2.1", WAN)));
    }
    assert_eq!(scene.read_as_expected(), ["removed default via 192.0.2.1 dev wan0 by second"]);
}

#[test]
fn a_replaced_route_is_one_change() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.by("router", Verb::Replace, Item::Route(route("0.0.0.0/0", "192.0.2.2", WAN)));
    assert_eq!(scene.read_as_expected(), ["changed default via 192.0.2.2 dev wan0 by router"]);
}

#[test]
fn bystanders_are_never_named() {
    let mut scene = Scene::new(node(&[], &[]));
    let advertised = Route { kernel_managed: true, ..route("::/0", "fe80::1", WAN) };
    scene.unrequested(process("busy"), Verb::New, Item::Route(advertised));
    scene.unrequested(
        process("busy"),
        Verb::New,
        Item::Address(Address { autoconfigured: true, ..address(WAN, "2001:db8::1/64") }),
    );
    scene.unrequested(
        process("cat"),
        Verb::New,
        Item::Link(Link { carrier: false, ..link(WAN, "wan0", "device") }),
    );
    let lines = scene.read_as_expected();
    assert!(lines.len() == 3 && lines.iter().all(|line| line.ends_with("by kernel")), "{lines:?}");
}

#[test]
fn an_address_that_a_worker_announces_belongs_to_its_adder() {
    let mut scene = Scene::new(node(&[], &[]));
    let [checked, unchecked, unseen] =
        ["2001:db8::1/64", "2001:db8::2/64", "2001:db8::3/64"].map(|cidr| address(WAN, cidr));
    scene.by(
        "first",
        Verb::New,
        Item::Address(Address { state: AddressState::Tentative, ..checked }),
    );
    assert!(scene.read_as_expected().is_empty());
    scene.send(process("second"), Content::Notifier { unannounced: "2001:db8::2".parse().ok() });
    for ready in [checked, unchecked, unseen] {
        scene.unrequested(Actor::kernel(), Verb::New, Item::Address(ready));
    }
    let expected = [
        "added 2001:db8::1/64 by first",
        "added 2001:db8::2/64 by second",
        "added 2001:db8::3/64 by unknown",
    ];
    assert_eq!(scene.read_as_expected(), expected);
}

#[test]
fn nobody_is_named_after_a_loss_or_when_the_kernel_disagrees() {
    let with_mtu = |mtu| Link { mtu, ..link(WAN, "wan0", "device") };
    let mut scene = Scene::new(node(&[], &[]));
    scene.by("earlier", Verb::New, Item::Link(with_mtu(1400)));
    assert_eq!(scene.read(node(&[with_mtu(1300)], &[])), ["changed mtu 1300 by unknown"]);
    scene.tracker.lose_events();
    scene.by("renewer", Verb::New, Item::Address(vip()));
    assert_eq!(scene.read_as_expected(), ["added 192.0.2.100/32 by unknown"]);
    scene.by("remover", Verb::Delete, Item::Address(vip()));
    assert_eq!(scene.read_as_expected(), ["removed 192.0.2.100/32 by remover"]);
}

#[test]
fn a_change_that_a_read_just_missed_keeps_its_actor() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.tracker.begin_read();
    scene.by("late", Verb::New, Item::Address(vip()));
    assert!(scene.settle(node(&[], &[])).is_empty());
    assert_eq!(scene.read(node(&[], &[vip()])), ["added 192.0.2.100/32 by late"]);
}

#[test]
fn container_churn_starts_no_read() {
    let docker = Link { carrier: false, ..link(3, "docker0", "bridge") };
    let mut scene = Scene::new(node(std::slice::from_ref(&docker), &[]));
    let veth = Link { master: Some(3), ..link(4, "veth1", "veth") };
    for (verb, item) in [
        (Verb::New, Item::Link(veth.clone())),
        (Verb::New, Item::Link(Link { carrier: true, carrier_changes: 1, mtu: 1400, ..docker })),
        (Verb::New, Item::Address(address(4, "10.0.0.1/32"))),
        (Verb::Delete, Item::Link(veth)),
    ] {
        assert_eq!(scene.by("dockerd", verb, item), Relevance::None);
    }
}

#[test]
fn a_read_is_held_against_what_was_announced_before_it_began() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.by("adder", Verb::New, Item::Address(vip()));
    scene.tracker.begin_read();
    scene.by("late", Verb::New, Item::Address(address(WAN, "192.0.2.101/32")));
    assert!(scene.tracker.confirms(&node(&[], &[vip()]), &Subset::ANY));
    assert!(!scene.tracker.confirms(&node(&[], &[]), &Subset::ANY));
    assert!(
        !scene
            .tracker
            .confirms(&Network { routes: Default::default(), ..node(&[], &[vip()]) }, &Subset::ANY)
    );
    scene.tracker.lose_events();
    assert!(!scene.tracker.confirms(&node(&[], &[vip()]), &Subset::ANY));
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
    assert!(fixture::findings(&wider, &present, &scope, &Causes::new(), at(1)).is_empty());
    assert_eq!(
        fixture::findings(&wider, &node(&[], &[]), &scope, &Causes::new(), at(1))[0].kind,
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
fn the_route_to_an_ipv6_prefix_belongs_to_whoever_changed_the_address() {
    let mut scene = Scene::new(node(&[], &[]));
    let scope =
        Scope { watched_routes: vec!["2001:db8::/32".parse().unwrap()], ..Scope::default() };
    scene.tracker.rescope(Arc::new(scope));
    let (own, prefix) = (
        Item::Address(address(WAN, "2001:db8::1/64")),
        Item::Route(route("2001:db8::/64", "", WAN)),
    );
    for (comm, verb, items) in
        [("adder", Verb::New, [&prefix, &own]), ("remover", Verb::Delete, [&own, &prefix])]
    {
        for item in items {
            scene.unrequested(process(comm), verb, item.clone());
            scene.clock -= 1;
        }
        scene.clock += 1;
        let lines = scene.read_as_expected();
        assert!(lines.len() == 2 && lines.iter().all(|line| line.ends_with(comm)), "{lines:?}");
    }
}

#[test]
fn a_link_of_the_baseline_is_followed_after_it_leaves_the_fingerprint() {
    let veth = [link(3, "wan1", "veth")];
    let accepted = node(&veth, &[address(3, "198.51.100.10/24")]);
    let mut scene = Scene::new(node(&veth, &[]));
    scene.tracker.follow_links_of(&Coverage::new(&accepted, &Scope::default()));
    assert_eq!(scene.by("remover", Verb::Delete, Item::Link(veth[0].clone())), Relevance::Change);
    assert_eq!(scene.read_as_expected(), ["removed veth by remover"]);
}

#[test]
fn a_nexthop_goes_with_a_carrier_loss_that_was_read_before_it_was_announced() {
    let bridge = Link { carrier: false, ..link(3, "br0", "bridge") };
    let mut network = node(std::slice::from_ref(&bridge), &[]);
    let half = route("128.0.0.0/1", "198.51.100.1", bridge.id);
    network.nexthops.insert(7, Nexthop::Single(half.hops[0]));
    network.add_route(Route { nexthop: Some(7), hops: Vec::new(), ..half });
    let mut scene = Scene::new(network);

    assert_eq!(scene.by("bystander", Verb::New, Item::Link(bridge)), Relevance::Change);
    assert_eq!(
        scene.read_as_expected(),
        ["removed 128.0.0.0/1 via 198.51.100.1 dev br0 by kernel"]
    );
}

#[test]
fn a_prefix_route_of_another_link_or_direction_names_no_bystander() {
    let scope =
        Scope { watched_routes: vec!["2001:db8::/32".parse().unwrap()], ..Scope::default() };
    let advertised = |link| Route { kernel_managed: true, ..route("2001:db8::/64", "", link) };
    for (verb, route) in [(Verb::New, advertised(1)), (Verb::Delete, advertised(WAN))] {
        let mut network = node(&[], &[]);
        network.add_route(advertised(WAN));
        let mut scene = Scene::new(network);
        scene.tracker.rescope(Arc::new(scope.clone()));
        scene.unrequested(process("busy"), verb, Item::Route(route));
        scene.clock -= 1;
        scene.unrequested(
            process("busy"),
            Verb::New,
            Item::Address(address(WAN, "2001:db8::1/64")),
        );
        let lines = scene.read_as_expected();
        assert!(
            lines.iter().any(|line| line.contains("::/64") && line.ends_with("by kernel")),
            "{lines:?}"
        );
    }
}

#[test]
fn a_flapping_fact_is_summed_up_for_each_program() {
    let mut scene = Scene::new(node(&[], &[]));
    for pid in 0..100 {
        let comm = if pid == 50 { "other" } else { "ip" };
        for verb in [Verb::New, Verb::Delete] {
            scene.unrequested(
                Actor { pid: Some(pid), ..process(comm) },
                verb,
                Item::Address(vip()),
            );
        }
    }
    scene.tracker.begin_read();
    let settled = scene.tracker.settle(Arc::new(node(&[], &[])), &Coverage::default(), at(900));
    let summary = |entry: &super::history::Entry| {
        (entry.actor.pid, entry.repeats.map(|repeats| repeats.count), entry.time, entry.last_time())
    };
    let expected = [
        (None, Some(99), at(1), at(199)),
        (None, Some(99), at(2), at(200)),
        (Some(50), None, at(101), at(101)),
        (Some(50), None, at(102), at(102)),
    ];
    assert_eq!(settled.entries.iter().map(summary).collect::<Vec<_>>(), expected);
    assert_eq!(settled.blips.into_values().sum::<u64>(), 100);
}

/// A node with a thousand routes of each kind that an index has to find.
fn router() -> Network {
    let mut network = node(&[link(3, "wan1", "device")], &[address(3, "198.51.100.10/24")]);
    network.nexthops.insert(1, Nexthop::Single(route("::/0", "192.0.2.1", WAN).hops[0]));
    for n in 0..1000 {
        let to =
            |first: u8| route(&format!("{first}.{}.{}.0/24", n / 256, n % 256), "192.0.2.1", WAN);
        network.add_route(Route { nexthop: Some(1), hops: Vec::new(), ..to(10) });
        network.add_route(Route { source: "192.0.2.10".parse().ok(), ..to(11) });
    }
    network
}

#[test]
fn a_message_visits_only_what_depends_on_its_object() {
    let on_wan1 = Nexthop::Single(route("::/0", "198.51.100.1", 3).hops[0]);
    let (wan0, wan1) = (link(WAN, "wan0", "device"), link(3, "wan1", "device"));
    for (verb, item, touched) in [
        (Verb::New, Item::Nexthop(2, on_wan1.clone()), 0),
        (Verb::New, Item::Nexthop(1, router().nexthops[&1].clone()), 0),
        (Verb::New, Item::Nexthop(1, on_wan1), 1000),
        (Verb::New, Item::Link(Link { up: false, ..wan1.clone() }), 0),
        (Verb::Delete, Item::Link(wan1), 1),
        (Verb::New, Item::Link(Link { mtu: 1400, ..wan0.clone() }), 0),
        (Verb::New, Item::Link(Link { carrier: false, ..wan0 }), 1001),
        (Verb::Delete, Item::Address(address(3, "198.51.100.10/24")), 0),
        (Verb::New, Item::Address(address(WAN, "192.0.2.10/24")), 0),
        (Verb::Delete, Item::Address(address(WAN, "192.0.2.10/24")), 1001),
    ] {
        let message = Message { item, verb, requested: true, truncated: false };
        assert_eq!(Expected::new(router().into()).apply(&message).touched, touched, "{message:?}");
    }
}

#[test]
fn costly_messages_are_followed_only_so_far_between_two_reads() {
    let mut scene = Scene::new(router());
    let via = |n: usize| Nexthop::Single(route("::/0", &format!("192.0.2.{n}"), WAN).hops[0]);
    for n in 2..250 {
        scene.by("router", Verb::Replace, Item::Nexthop(1, via(n)));
    }
    assert_eq!(scene.tracker.expected().nexthops[&1], via(101));
    assert_eq!(scene.by("adder", Verb::New, Item::Address(vip())), Relevance::Change);
    let mut read = router();
    read.addresses.insert(vip().id, vip());
    assert_eq!(scene.read(read), ["added 192.0.2.100/32 by unknown"]);
    scene.by("remover", Verb::Delete, Item::Address(vip()));
    assert_eq!(scene.read(router()), ["removed 192.0.2.100/32 by remover"]);
}

#[test]
fn invisible_characters_in_names_leave_the_fingerprint_as_it_was_released() {
    // Escaped, the first sorts before the second. The hash is of the raw names.
    let links = [link(3, "a\u{2060}", "tun"), link(4, "ab", "tun")];
    let network = Network { sections: bridge_section(BridgeSupport::Absent), ..node(&links, &[]) };
    assert_eq!(fingerprint(&network), "v1:f94c4e30dbf51539");
    let scope =
        Scope { ignored_interfaces: vec!["?\u{2060}".parse().unwrap()], ..Scope::default() };
    assert!(scope.ignores_link(&links[0]));
}
