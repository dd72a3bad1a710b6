//! Tests of who is named for a change: events and reads go in, and history entries come out.
//!
//! They follow the table "Who is named" in `docs/reference/actors.md`. Its row on moved paths is tested
//! in `paths/tests.rs`.

use std::sync::Arc;

use super::actor::{Actor, ActorDetails};
use super::relevance::Relevance;
use super::tracker::ChangeTracker;
use crate::model::baseline::route_causes::RouteCauses;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::event::{Content, Event, Item, Message, SysctlTarget, SysctlWrite, Verb};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::fixture::{self, WAN, address, at, link, node, process, route};
use crate::model::history::Entry;
use crate::model::network::route::{Nexthop, Route};
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Address, AddressState, Link, Network};

/// A tracker, with a clock that advances by a second for each event.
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

    /// Sends the message that answers a netlink request of the process `comm`.
    fn by(&mut self, comm: &str, verb: Verb, item: Item) -> Relevance {
        self.send(
            process(comm),
            Content::Message(Message { item, verb, requested: true, truncated: false }),
        )
    }

    /// Sends a message that answers no request, while `task` happens to be running.
    fn unrequested(&mut self, task: Actor, verb: Verb, item: Item) {
        self.send(
            task,
            Content::Message(Message { item, verb, requested: false, truncated: false }),
        );
    }

    /// Ends a read, and returns a line for each history entry. `~` marks a transient entry.
    fn settle(&mut self, network: Network) -> Vec<String> {
        let coverage = Coverage::new(&network, &Scope::default());
        let entries = self.tracker.settle(Arc::new(network), &coverage, at(100)).entries;
        let line = |entry: &Entry| {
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

    /// Makes a read that finds exactly what the events led to.
    fn read_as_expected(&mut self) -> Vec<String> {
        self.read(self.tracker.expected().clone())
    }
}

fn vip() -> Address {
    address(WAN, "192.0.2.100/32")
}

#[test]
fn a_renewal_neither_changes_anything_nor_takes_the_blame() {
    let mut scene = Scene::new(node(&[], &[]));
    assert_eq!(scene.by("adder", Verb::New, Item::Address(vip())), Relevance::Change);
    assert_eq!(scene.by("renewer", Verb::New, Item::Address(vip())), Relevance::Detail);
    assert_eq!(scene.read(node(&[], &[vip()])), ["added 192.0.2.100/32 by adder"]);
}

#[test]
fn any_message_about_a_member_of_an_lacp_bond_counts_as_a_change() {
    for (setting, value, relevance) in [
        (Setting::Aggregation, "2 members", Relevance::Change),
        (Setting::Mode, "active-backup", Relevance::None),
    ] {
        let mut bond = link(10, "bond0", "bond");
        bond.add_settings([(setting, SettingValue::Text(value.into()))]);
        let member = Link { master: Some(bond.id), ..link(11, "eth1", "device") };
        let mut scene = Scene::new(node(&[bond, member.clone()], &[]));
        assert_eq!(scene.by("ip", Verb::New, Item::Link(member)), relevance, "{value}");
    }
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
fn a_read_is_compared_with_what_was_announced_before_it_began() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.by("adder", Verb::New, Item::Address(vip()));
    scene.tracker.begin_read();
    scene.by("late", Verb::New, Item::Address(address(WAN, "192.0.2.101/32")));
    assert!(scene.tracker.confirms(&node(&[], &[vip()])));
    assert!(!scene.tracker.confirms(&node(&[], &[])));
    assert!(
        !scene.tracker.confirms(&Network { routes: Default::default(), ..node(&[], &[vip()]) })
    );
    scene.tracker.lose_events();
    assert!(!scene.tracker.confirms(&node(&[], &[vip()])));
}

#[test]
fn the_route_to_an_ipv6_prefix_belongs_to_whoever_changed_the_address() {
    let mut scene = Scene::new(node(&[], &[]));
    let scope =
        Scope { watched_routes: vec!["2001:db8::/32".parse().unwrap()], ..Scope::default() };
    scene.tracker.rescope(Arc::new(scope));
    let (host, prefix) = (
        Item::Address(address(WAN, "2001:db8::1/64")),
        Item::Route(route("2001:db8::/64", "", WAN)),
    );
    for (comm, verb, items) in
        [("adder", Verb::New, [&prefix, &host]), ("remover", Verb::Delete, [&host, &prefix])]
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
                Actor::from(ActorDetails { pid: Some(pid), ..process(comm).details() }),
                verb,
                Item::Address(vip()),
            );
        }
    }
    scene.tracker.begin_read();
    let settled = scene.tracker.settle(Arc::new(node(&[], &[])), &Coverage::default(), at(900));
    let summary = |entry: &Entry| {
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
        (Verb::New, Item::Nexthop(2, on_wan1.clone(), Default::default()), 0),
        (Verb::New, Item::Nexthop(1, router().nexthops[&1].clone(), Default::default()), 0),
        (Verb::New, Item::Nexthop(1, on_wan1, Default::default()), 1000),
        (Verb::New, Item::Link(Link { up: false, ..wan1.clone() }), 0),
        (Verb::Delete, Item::Link(wan1), 1),
        (Verb::New, Item::Link(Link { mtu: 1400, ..wan0.clone() }), 0),
        (Verb::New, Item::Link(Link { carrier: false, ..wan0 }), 1001),
        (Verb::Delete, Item::Address(address(3, "198.51.100.10/24")), 0),
        (Verb::New, Item::Address(address(WAN, "192.0.2.10/24")), 0),
        (Verb::Delete, Item::Address(address(WAN, "192.0.2.10/24")), 1001),
    ] {
        let message = Message { item, verb, requested: true, truncated: false };
        assert_eq!(fixture::expected(&router()).apply(&message).touched, touched, "{message:?}");
    }
}

#[test]
fn costly_messages_are_followed_only_so_far_between_two_reads() {
    let mut scene = Scene::new(router());
    let via = |n: usize| Nexthop::Single(route("::/0", &format!("192.0.2.{n}"), WAN).hops[0]);
    for n in 2..250 {
        scene.by("router", Verb::Replace, Item::Nexthop(1, via(n), Default::default()));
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
fn a_route_that_goes_with_its_address_or_nexthop_names_whoever_removed_that() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.by("flusher", Verb::Delete, Item::Address(address(WAN, "192.0.2.10/24")));
    let lines = scene.read_as_expected();
    assert!(
        lines.contains(&"removed default via 192.0.2.1 dev wan0 by flusher".into()),
        "{lines:?}"
    );

    let (mut network, half) = (node(&[], &[]), route("128.0.0.0/1", "192.0.2.2", WAN));
    let nexthop = Nexthop::Single(half.hops[0]);
    network.nexthops.insert(7, nexthop.clone());
    network.add_route(Route { nexthop: Some(7), hops: Vec::new(), ..half });
    let mut scene = Scene::new(network);
    scene.by("remover", Verb::Delete, Item::Nexthop(7, nexthop, Default::default()));
    assert_eq!(
        scene.read(node(&[], &[])),
        ["removed 128.0.0.0/1 via 192.0.2.2 dev wan0 by remover"]
    );
}

fn default_via(gateway: &str) -> Item {
    Item::Route(route("0.0.0.0/0", gateway, WAN))
}

#[test]
fn a_route_that_is_replaced_in_two_steps_names_whoever_came_last() {
    let removal = ("remover", Verb::Delete, "192.0.2.1");
    let addition = ("adder", Verb::Append, "192.0.2.2");
    for (steps, last) in [([removal, addition], "adder"), ([addition, removal], "remover")] {
        let mut scene = Scene::new(node(&[], &[]));
        for (comm, verb, gateway) in steps {
            scene.by(comm, verb, default_via(gateway));
        }
        let expected = format!("changed default via 192.0.2.2 dev wan0 by {last}");
        assert_eq!(scene.read_as_expected(), [expected]);
    }
}

#[test]
fn when_half_of_a_replacement_is_undone_the_other_half_has_its_own_actor_again() {
    let scope = Scope::default();
    let baseline = Baseline::capture(&node(&[], &[]), &scope, BaselineState::Accepted, at(0));
    let mut scene = Scene::new(node(&[], &[]));
    let mut route_causes = RouteCauses::restore([].iter(), Vec::new());
    for (comm, verb, gateway, expected) in [
        ("remover", Verb::Delete, "192.0.2.1", "route_removed by remover"),
        ("adder", Verb::New, "192.0.2.2", "route_changed by adder"),
        ("undoer", Verb::Delete, "192.0.2.2", "route_removed by remover"),
    ] {
        scene.by(comm, verb, default_via(gateway));
        let present = Arc::new(scene.tracker.expected().clone());
        scene.tracker.begin_read();
        let settled =
            scene.tracker.settle(present.clone(), &Coverage::new(&present, &scope), at(100));
        let causes = route_causes.with(&settled.causes);
        let findings = fixture::findings(&baseline, &present, &scope, &causes, at(100));
        route_causes.keep(&findings, causes);
        let lines =
            findings.iter().map(|found| format!("{} by {}", found.kind, found.actor.label()));
        assert_eq!(lines.collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn an_ipv6_address_that_goes_in_its_last_second_has_expired() {
    for (seconds_left, actor) in [(0, "kernel"), (1, "kernel"), (2, "ip")] {
        let leased = Address { valid_for: Some(seconds_left), ..address(WAN, "2001:db8::1/64") };
        let mut scene = Scene::new(node(&[], &[leased]));
        scene.unrequested(process("ip"), Verb::Delete, Item::Address(leased));
        assert_eq!(scene.read(node(&[], &[])), [format!("removed 2001:db8::1/64 by {actor}")]);
    }
}

#[test]
fn an_advertised_route_that_goes_when_forwarding_is_switched_on_names_who_switched_it() {
    let advertised = Route { kernel_managed: true, ..route("::/0", "fe80::1", WAN) };
    // The route has merely expired if forwarding was switched off, or was switched on long before.
    for (value, seconds_later, actor) in [(1, 0, "sysctl"), (0, 0, "kernel"), (1, 5, "kernel")] {
        let mut network = node(&[], &[]);
        network.add_route(advertised.clone());
        let mut scene = Scene::new(network);
        let write =
            SysctlWrite { family: "ipv6", target: SysctlTarget::All, word: "forwarding", value };
        scene.send(process("sysctl"), Content::Sysctl(write));
        scene.clock += seconds_later - 1;
        scene.unrequested(process("sysctl"), Verb::Delete, Item::Route(advertised.clone()));
        let expected = format!("removed default via fe80::1 dev wan0 by {actor}");
        assert_eq!(scene.read(node(&[], &[])), [expected]);
    }
}

#[test]
fn an_ipv6_route_that_is_added_by_ioctl_names_nobody() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.unrequested(process("route"), Verb::New, Item::Route(route("::/0", "fe80::1", WAN)));
    assert_eq!(scene.read_as_expected(), ["added default via fe80::1 dev wan0 by unknown"]);
}

#[test]
fn a_change_that_sends_no_event_is_not_blamed_on_the_process_that_came_next() {
    let mut scene = Scene::new(node(&[], &[]));
    scene.by("adder", Verb::New, Item::Address(vip()));
    let found = node(&[Link { mtu: 1400, ..link(WAN, "wan0", "device") }], &[vip()]);
    assert_eq!(scene.read(found), ["added 192.0.2.100/32 by adder", "changed mtu 1400 by unknown"]);
}
