//! Tests of paths against a fake kernel. The expected values are those of the sections "Paths" in
//! `docs/reference/coverage.md` and `docs/reference/findings.md`.

mod following;

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use super::causes::{PathCauses, detached};
use super::packet::Packet;
use super::path::{Path, Purpose, describe_route};
use super::survey::{Lookup, Pick, Surveyed};
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::event::{Content, Event, Item, Message, Verb};
use crate::model::facts::basis::Basis;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::findings::Finding;
use crate::model::findings::kind::Severity;
use crate::model::fixture::{self, WAN, address, at, link, process, route};
use crate::model::network::route::{
    KeptRoutes, LOCAL_TABLE, MAIN_TABLE, Protocol, Route, RouteKind, Slot,
};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::section::{DNS, NAME_SERVERS, ROUTES, Section, SectionValue};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::side_effects::expected::Expected;

const LAN: LinkId = 3;
const BRIDGE: LinkId = 4;
const VETH: LinkId = 5;
/// The fake kernel fails to look this address up.
const UNANSWERED: &str = "203.0.113.99";
const NOTHING: [&str; 0] = [];

/// Routes as Linux does: local addresses first, then the tables of matching rules, then `main`.
/// Within a table the longest prefix wins, then the lowest metric, then the first in the slot.
struct FakeKernel<'a>(&'a Network);

impl FakeKernel<'_> {
    fn best_in(&self, table: u32, to: IpAddr) -> Option<&Route> {
        let matching = self
            .0
            .all_routes()
            .filter(|route| route.slot.table == table && route.slot.destination.contains(&to));
        matching
            .min_by_key(|route| (Reverse(route.slot.destination.prefix_len()), route.slot.metric))
    }
}

impl Lookup for FakeKernel<'_> {
    type Error = &'static str;

    fn route(&mut self, Packet { to, from, .. }: Packet) -> Result<Option<Route>, &'static str> {
        if to.to_string() == UNANSWERED {
            return Err("out of memory");
        }
        if let Some(address) = self.0.address(to) {
            let host = route(&ipnet::IpNet::from(to).to_string(), "", address.id.link);
            let local = Route { kind: RouteKind::Local, protocol: Protocol::Kernel, ..host };
            return Ok(Some(in_table(LOCAL_TABLE, local)));
        }
        let tables = self.0.rules.iter().filter_map(|rule| {
            let matches = rule.ipv6 == to.is_ipv6()
                && rule.to.is_none_or(|prefix| prefix.contains(&to))
                && rule.from.is_none_or(|prefix| from.is_some_and(|from| prefix.contains(&from)));
            match rule.action {
                RuleAction::Lookup(table) if matches => Some(table),
                _ => None,
            }
        });
        let best = tables.chain([MAIN_TABLE]).find_map(|table| self.best_in(table, to));
        Ok(best.filter(|route| route.kind == RouteKind::Unicast).cloned())
    }

    fn pick(&mut self, packet: Packet) -> Option<Pick> {
        let route = self.route(packet).ok()??;
        let hop = *route.hops.first()?;
        let mut on_link = self.0.addresses_on(hop.link).map(Address::ip);
        let source = on_link.find(|ip| ip.is_ipv4() == packet.to.is_ipv4());
        Some(Pick { table: route.slot.table, hop, source })
    }
}

/// Reads the kernel as the daemon does: the routes that a read holds, and then the paths.
fn read(kernel: &Network, scope: &Scope) -> Network {
    read_beside(None, kernel, scope)
}

fn read_beside(baseline: Option<&Network>, kernel: &Network, scope: &Scope) -> Network {
    let mut network = kernel.clone();
    network.retain_routes(|route| scope.keeps_route(route, KeptRoutes::All));
    let paths = Surveyed::default()
        .follow(Basis::new(&network, scope), baseline, true, &mut FakeKernel(kernel))
        .paths;
    Network { paths, ..network }
}

/// A node whose first state is its baseline, with the parts of the daemon that follow its paths.
struct Node {
    kernel: Expected,
    scope: Scope,
    tracker: ChangeTracker,
    baseline: Baseline,
    causes: PathCauses,
    is_booting: bool,
    clock: i64,
}

impl Node {
    fn new(kernel: Network) -> Self {
        Self::with_scope(kernel, Scope::default())
    }

    fn with_scope(kernel: Network, scope: Scope) -> Self {
        let first = read(&kernel, &scope);
        let mut node = Self {
            kernel: fixture::expected(&kernel),
            tracker: ChangeTracker::new(Arc::new(scope.clone()), true),
            baseline: Baseline::capture(&first, &scope, BaselineState::Accepted, at(0)),
            scope,
            causes: PathCauses::default(),
            is_booting: false,
            clock: 0,
        };
        assert_eq!(node.findings(), NOTHING);
        node
    }

    /// Changes the kernel, and sends the event that names the process `comm`.
    fn by(&mut self, comm: &str, verb: Verb, item: Item) {
        let message = Message { item, verb, requested: true, truncated: false };
        self.kernel.apply(&message);
        self.clock += 1;
        let content = Content::Message(message);
        self.tracker.observe(&Event {
            time: at(self.clock),
            task: process(comm),
            process: 1,
            content,
        });
    }

    /// Changes the kernel with no event, as when the event filter drops a routing daemon's route.
    fn silently(&mut self, verb: Verb, item: Item) {
        self.kernel.apply(&Message { item, verb, requested: true, truncated: false });
    }

    /// Makes a read, and returns the findings of the source `path`.
    fn check(&mut self) -> Vec<Finding> {
        let (scope, now) = (&self.scope, at(self.clock));
        let before = self.tracker.settled().clone();
        let present = read_beside(Some(&self.baseline.network), self.kernel.network(), scope);
        let coverage = Coverage::new(&present, scope);
        self.tracker.begin_read();
        let changes = self.tracker.settle(Arc::new(present.clone()), &coverage, now);
        let evidence = self.tracker.take_path_evidence();
        self.causes.follow(Pair::new(&before, &present), scope, (&evidence, &changes), now);
        if let Some(wider) = self.baseline.widened(&present, scope) {
            self.baseline = wider;
        }
        let drift = fixture::findings(&self.baseline, &present, scope, &changes.causes, now);
        let networks = Pair::new(&self.baseline.network, &present);
        let mut findings =
            self.causes.check(networks, scope, &drift, (now, self.is_booting)).findings;
        findings.extend(detached(self.tracker.detached_ports.all(), &present, &coverage));
        findings
    }

    fn findings(&mut self) -> Vec<String> {
        self.check().iter().map(describe).collect()
    }
}

fn describe(finding: &Finding) -> String {
    format!("{} {} by {}", finding.kind, finding.subject, finding.actor.label())
}

/// Returns the path whose key is written as `subject`.
fn path_to<'a>(network: &'a Network, subject: &str) -> Option<&'a Path> {
    let mut answers = network.paths.answers.iter();
    answers.find(|(key, _)| key.to_string() == subject).map(|(_, path)| path)
}

fn route_to(network: &Network, subject: &str) -> Option<String> {
    path_to(network, subject).map(|path| describe_route(path.route.as_ref()))
}

/// `wan0` has 192.0.2.10/24 and the default route, and `lan0` has 10.0.0.10/24. The kernel also has
/// these routes.
fn network(routes: &[Route]) -> Network {
    let mut network =
        fixture::node(&[link(LAN, "lan0", "device")], &[address(LAN, "10.0.0.10/24")]);
    network.sections.insert(ROUTES.into(), Section::default());
    let subnets = [subnet_route("192.0.2.0/24", WAN), subnet_route("10.0.0.0/24", LAN)];
    subnets.iter().chain(routes).for_each(|route| network.add_route(route.clone()));
    network
}

fn subnet_route(subnet: &str, link: LinkId) -> Route {
    Route { protocol: Protocol::Kernel, ..route(subnet, "", link) }
}

fn default_route() -> Route {
    route("0.0.0.0/0", "192.0.2.1", WAN)
}

/// A static route to an office behind the LAN's router.
fn office_route() -> Route {
    route("172.18.0.0/16", "10.0.0.1", LAN)
}

fn in_table(table: u32, route: Route) -> Route {
    Route { slot: Slot { table, ..route.slot }, ..route }
}

fn with_metric(metric: u32, route: Route) -> Route {
    Route { slot: Slot { metric, ..route.slot }, ..route }
}

/// `ip rule add from FROM lookup TABLE`, where a `from` of "all" matches every source.
fn rule(from: &str, table: u32) -> Rule {
    Rule {
        ipv6: false,
        priority: 100,
        inverted: false,
        from: from.parse().ok(),
        to: None,
        input: None,
        output: None,
        options: Default::default(),
        action: RuleAction::Lookup(table),
        attributes: Default::default(),
    }
}

fn watching(destination: &str) -> Scope {
    Scope { watched_paths: vec![destination.parse().unwrap()], ..Scope::default() }
}

#[test]
fn the_internet_name_servers_gateways_subnets_and_routes_are_looked_up() {
    let bgp = Route { protocol: Protocol::Daemon, ..route("10.9.0.0/16", "10.0.0.2", LAN) };
    let mut kernel = network(&[office_route(), bgp]);
    let mut dns = Section::default();
    // The first server is also a gateway, and the second is on this node.
    let servers = SectionValue::new("10.0.0.1 127.0.0.53");
    dns.add_location("resolv.conf", [(NAME_SERVERS.into(), servers)]);
    kernel.sections.insert(DNS.into(), dns);
    let answers = read(&kernel, &watching("203.0.113.5/32")).paths.answers;
    let lines = answers.iter().map(|(key, path)| format!("{key}: {}", path.purpose));
    let expected = [
        "internet ipv4: internet",
        "internet ipv4: internet",
        "internet ipv6: internet",
        "10.0.0.1: name_server",
        "192.0.2.1: gateway",
        "203.0.113.5: watched",
        "10.0.0.0/24: subnet",
        "172.18.0.0/16: route",
        "192.0.2.0/24: subnet",
    ];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
}

#[test]
fn a_prefix_is_looked_up_outside_its_more_specific_routes() {
    let kernel = network(&[office_route(), route("172.18.0.0/17", "192.0.2.2", WAN)]);
    let found = read(&kernel, &Scope::default());
    assert_eq!(route_to(&found, "172.18.0.0/16").unwrap(), "via 10.0.0.1 dev lan0 src 10.0.0.10");
    assert_eq!(route_to(&found, "172.18.0.0/17").unwrap(), "via 192.0.2.2 dev wan0 src 192.0.2.10");
}

#[test]
fn an_address_that_a_rule_names_has_paths_of_its_own() {
    let mut kernel = network(&[in_table(100, route("0.0.0.0/0", "10.0.0.1", LAN))]);
    kernel.rules.insert(rule("10.0.0.0/24", 100));
    let found = read(&kernel, &Scope::default());
    assert_eq!(route_to(&found, "internet ipv4 from 10.0.0.10").unwrap(), "via 10.0.0.1 dev lan0");
    assert_eq!(route_to(&found, "internet ipv4 from 192.0.2.10"), None);

    let mut node = Node::new(kernel);
    node.by("ip", Verb::Delete, Item::Rule(rule("10.0.0.0/24", 100)));
    assert_eq!(node.findings(), ["path_changed internet ipv4 from 10.0.0.10 by ip"]);
}

#[test]
fn past_the_limit_the_prefixes_of_routes_are_left_out() {
    // Each destination is looked up 17 times, so 1,500 routes are past the limit of 25,000 paths.
    let mut kernel = network(&[]);
    kernel.rules.insert(rule("10.0.0.0/24", 100));
    for host in 100..120 {
        let extra = address(LAN, &format!("10.0.0.{host}/24"));
        kernel.addresses.insert(extra.id, extra);
    }
    let within = read(&kernel, &Scope::default()).paths;
    assert_eq!(within.answers.values().filter(|path| path.purpose == Purpose::Gateway).count(), 17);
    assert_eq!((within.is_past_limit, &within.error), (false, &None));

    for n in 0..1500 {
        kernel.add_route(route(
            &format!("172.{}.{}.0/24", 16 + n / 256, n % 256),
            "192.0.2.1",
            WAN,
        ));
    }
    let past = read(&kernel, &Scope::default()).paths;
    assert!(past.is_past_limit && past.error.unwrap().contains("25000"));
    assert_eq!(past.answers, within.answers);
}

#[test]
fn a_look_up_that_fails_is_named_and_leaves_the_other_paths() {
    let paths = read(&network(&[]), &watching(&format!("{UNANSWERED}/32"))).paths;
    assert_eq!(paths.error.unwrap(), "cannot look 203.0.113.99 up: out of memory");
    assert_eq!(paths.answers, read(&network(&[]), &Scope::default()).paths.answers);
}

#[test]
fn a_lost_default_route_is_critical_until_it_is_back() {
    let mut node = Node::new(network(&[]));
    node.by("ip", Verb::Delete, Item::Route(default_route()));
    let [finding] = &node.check()[..] else { panic!("both halves should be one finding") };
    assert_eq!(describe(finding), "path_lost internet ipv4 by ip");
    assert_eq!(finding.severity, Severity::Critical);
    node.by("ip", Verb::New, Item::Route(default_route()));
    assert_eq!(node.findings(), NOTHING);
}

#[test]
fn another_gateway_or_source_is_a_changed_path() {
    let other_source = Route { source: "10.0.0.10".parse().ok(), ..default_route() };
    for (replacement, now) in [
        (route("0.0.0.0/0", "192.0.2.2", WAN), "via 192.0.2.2 dev wan0 src 192.0.2.10"),
        (other_source, "via 192.0.2.1 dev wan0 src 10.0.0.10"),
    ] {
        let mut node = Node::new(network(&[]));
        node.by("dhclient", Verb::Replace, Item::Route(replacement));
        let [finding] = &node.check()[..] else { panic!("one change should be one finding") };
        assert_eq!(describe(finding), "path_changed internet ipv4 by dhclient");
        assert_eq!(finding.severity, Severity::Warning);
        assert!(finding.message.contains(now), "{}", finding.message);
    }
}

#[test]
fn a_vpn_that_takes_either_half_of_the_internet_changes_its_path() {
    for half in ["0.0.0.0/1", "128.0.0.0/1"] {
        let mut node = Node::new(network(&[]));
        node.by("openvpn", Verb::New, Item::Route(route(half, "10.0.0.1", LAN)));
        assert_eq!(node.findings(), ["path_changed internet ipv4 by openvpn"], "{half}");
    }
}

#[test]
fn a_workload_subnet_is_a_move_only_where_it_takes_a_known_prefix() {
    for (cidr, expected) in [
        ("172.18.0.1/16", &["path_changed 172.18.0.0/16 by dockerd"][..]),
        ("172.18.5.1/24", &["path_changed 172.18.5.0/24 by dockerd"]),
        ("172.19.0.1/16", &[]),
    ] {
        let mut node = Node::new(network(&[with_metric(100, office_route())]));
        let gateway = address(BRIDGE, cidr);
        let subnet = subnet_route(&gateway.subnet().unwrap().to_string(), BRIDGE);
        node.by("dockerd", Verb::New, Item::Link(link(BRIDGE, "br-0123456789ab", "bridge")));
        node.by("dockerd", Verb::New, Item::Address(gateway));
        node.by("dockerd", Verb::New, Item::Route(subnet));
        assert_eq!(node.findings(), expected);
        assert_eq!(node.findings(), expected, "the move must not be adopted");
    }
}

#[test]
fn a_host_route_to_a_workload_is_a_move_only_if_its_address_is_watched() {
    for (scope, expected) in [
        (Scope::default(), &[][..]),
        (watching("10.0.0.77/32"), &["path_changed 10.0.0.77 by calico"]),
    ] {
        let mut node = Node::with_scope(network(&[]), scope);
        node.by("calico", Verb::New, Item::Link(link(VETH, "cali1", "veth")));
        node.by("calico", Verb::New, Item::Route(route("10.0.0.77/32", "", VETH)));
        assert_eq!(node.findings(), expected);
    }
}

#[test]
fn a_destination_that_only_one_side_has_is_no_move() {
    let mut node = Node::new(network(&[office_route()]));
    node.by("ip", Verb::Delete, Item::Route(office_route()));
    node.by("ip", Verb::New, Item::Route(route("172.30.0.0/16", "10.0.0.2", LAN)));
    assert_eq!(node.findings(), NOTHING);
}

#[test]
fn a_replaced_route_is_repeated_as_a_moved_path_only_if_its_prefix_is_watched() {
    for (scope, expected) in [
        (Scope::default(), &[][..]),
        (watching("172.18.0.0/16"), &["path_changed 172.18.0.0/16 by ip"]),
    ] {
        let mut node = Node::with_scope(network(&[office_route()]), scope);
        node.by("ip", Verb::Replace, Item::Route(route("172.18.0.0/16", "10.0.0.2", LAN)));
        assert_eq!(node.findings(), expected);
    }
}

#[test]
fn the_choice_among_ipv6_routers_is_no_move() {
    let via = |router| Route {
        kernel_managed: true,
        protocol: Protocol::Advertised,
        ..route("::/0", router, WAN)
    };
    let mut node = Node::new(network(&[via("fe80::1"), via("fe80::2")]));
    // The fake kernel picks the first router, so this stands for one that has stopped answering.
    node.kernel = fixture::expected(&network(&[via("fe80::2"), via("fe80::1")]));
    assert_eq!(node.findings(), NOTHING);
    node.kernel = fixture::expected(&network(&[via("fe80::3")]));
    assert_eq!(node.findings(), NOTHING);
    let by_hand = Route { protocol: Protocol::Configured, ..via("fe80::3") };
    node.kernel = fixture::expected(&network(&[by_hand]));
    assert_eq!(node.findings(), ["path_changed internet ipv6 by unknown"]);
}

#[test]
fn a_routing_daemon_may_choose_any_route_but_not_withdraw_the_last() {
    let bgp =
        |gateway, link| Route { protocol: Protocol::Daemon, ..route("10.9.0.0/16", gateway, link) };
    let mut kernel = network(&[bgp("10.0.0.1", LAN)]);
    kernel.retain_routes(|route| !route.slot.is_default());
    let mut node = Node::with_scope(kernel, watching("10.9.0.5/32"));
    node.silently(Verb::Replace, Item::Route(bgp("192.0.2.2", WAN)));
    assert_eq!(node.findings(), NOTHING);
    node.silently(Verb::Delete, Item::Route(bgp("192.0.2.2", WAN)));
    assert_eq!(node.findings(), ["path_lost 10.9.0.5 by unknown"]);
}

#[test]
fn a_link_without_carrier_loses_all_its_paths_in_one_finding() {
    let mut node = Node::new(network(&[]));
    // Linux keeps the routes of such a link, and still answers with them.
    node.by(
        "bystander",
        Verb::New,
        Item::Link(Link { carrier: false, ..link(WAN, "wan0", "device") }),
    );
    let [finding] = &node.check()[..] else { panic!("one change should be one finding") };
    assert_eq!(describe(finding), "path_lost internet ipv4 by kernel");
    assert!(finding.message.contains("gateway 192.0.2.1, 192.0.2.0/24"), "{}", finding.message);
}

#[test]
fn a_bridge_that_loses_carrier_with_its_last_container_loses_no_path() {
    let (docker, gateway) = (link(BRIDGE, "docker0", "bridge"), address(BRIDGE, "172.17.0.1/16"));
    let mut kernel = network(&[subnet_route("172.17.0.0/16", BRIDGE)]);
    kernel.links.insert(BRIDGE, docker.clone());
    kernel.addresses.insert(gateway.id, gateway);
    let mut node = Node::new(kernel);
    assert!(path_to(&node.baseline.network, "172.17.0.0/16").unwrap().is_reachable());
    node.by("dockerd", Verb::New, Item::Link(Link { carrier: false, ..docker }));
    assert_eq!(node.findings(), NOTHING);
}

#[test]
fn a_path_that_has_not_come_up_is_lost_only_once_the_boot_is_over() {
    let mut node = Node::new(network(&[]));
    node.silently(Verb::Delete, Item::Route(default_route()));
    (node.tracker, node.is_booting) = (ChangeTracker::new(Arc::default(), true), true);
    assert_eq!(node.findings(), NOTHING);
    node.is_booting = false;
    assert_eq!(node.findings(), ["path_lost internet ipv4 by unknown"]);
}

#[test]
fn a_guests_port_is_detached_from_a_new_bridge_until_it_rejoins_or_goes() {
    let port = |master| Link { master, ..link(VETH, "veth1", "veth") };
    let (old_bridge, new_bridge) = (link(BRIDGE, "br0", "bridge"), link(9, "br0", "bridge"));
    for (verb, last_state) in [(Verb::New, port(Some(new_bridge.id))), (Verb::Delete, port(None))] {
        let mut kernel = network(&[]);
        kernel.links.extend([(BRIDGE, old_bridge.clone()), (VETH, port(Some(BRIDGE)))]);
        let mut node = Node::new(kernel);
        node.by("ifdown", Verb::New, Item::Link(port(None)));
        node.by("ifdown", Verb::Delete, Item::Link(old_bridge.clone()));
        assert_eq!(node.findings(), NOTHING, "the missing bridge has a finding of its own");
        node.by("ifup", Verb::New, Item::Link(new_bridge.clone()));
        assert_eq!(node.findings(), ["port_detached br0 by ifdown"]);
        node.by("ip", verb, Item::Link(last_state));
        assert_eq!(node.findings(), NOTHING);
    }
}

#[test]
fn a_port_that_leaves_after_a_read_has_listed_the_links_keeps_its_actor() {
    let port = |master| Link { master, ..link(VETH, "veth1", "veth") };
    let mut kernel = network(&[]);
    kernel.links.extend([(BRIDGE, link(BRIDGE, "br0", "bridge")), (VETH, port(Some(BRIDGE)))]);
    let mut node = Node::new(kernel);
    let early = node.tracker.settled().clone();
    node.tracker.begin_read();
    node.by("ifdown", Verb::New, Item::Link(port(None)));
    node.tracker.settle(early.clone(), &Coverage::new(&early, &node.scope), at(node.clock));
    node.by("ifdown", Verb::Delete, Item::Link(link(BRIDGE, "br0", "bridge")));
    node.by("ifup", Verb::New, Item::Link(link(9, "br0", "bridge")));
    assert_eq!(node.findings(), ["port_detached br0 by ifdown"]);
}

#[test]
fn a_newly_watched_path_is_adopted_only_when_the_drift_that_moved_it_is_undone() {
    let mut node = Node::new(network(&[]));
    let detour = route("203.0.113.0/24", "10.0.0.1", LAN);
    node.by("ip", Verb::New, Item::Route(detour.clone()));
    node.scope.watched_paths =
        ["203.0.113.5/32", "198.51.100.5/32"].map(|host| host.parse().unwrap()).into();
    assert_eq!(node.findings(), NOTHING);
    let by_default = Some("via 192.0.2.1 dev wan0 src 192.0.2.10".into());
    assert_eq!(route_to(&node.baseline.network, "198.51.100.5"), by_default);
    assert_eq!(route_to(&node.baseline.network, "203.0.113.5"), None);

    node.by("ip", Verb::Delete, Item::Route(detour));
    assert_eq!(node.findings(), NOTHING);
    assert_eq!(route_to(&node.baseline.network, "203.0.113.5"), by_default);
}

#[test]
fn each_move_names_the_process_that_made_it() {
    let mut node = Node::with_scope(network(&[office_route()]), watching("172.18.0.5/32"));
    let blackhole =
        Route { kind: RouteKind::Blackhole, hops: Vec::new(), ..route("172.18.0.5/32", "", LAN) };
    node.by("fail2ban", Verb::New, Item::Route(blackhole));
    node.by("dhclient", Verb::Replace, Item::Route(route("0.0.0.0/0", "192.0.2.2", WAN)));
    node.by("bystander", Verb::New, Item::Route(route("172.30.0.0/16", "10.0.0.1", LAN)));
    let expected = ["path_lost 172.18.0.5 by fail2ban", "path_changed internet ipv4 by dhclient"];
    assert_eq!(node.findings(), expected);
    assert_eq!(node.findings(), expected, "a later read keeps the actors");
}

#[test]
fn a_move_that_took_a_rule_and_a_route_names_whoever_came_last() {
    let add_rule = ("ruler", Item::Rule(rule("all", 100)));
    let add_route = ("router", Item::Route(in_table(100, route("0.0.0.0/0", "10.0.0.1", LAN))));
    for (steps, last) in [([&add_rule, &add_route], "router"), ([&add_route, &add_rule], "ruler")] {
        let mut node = Node::new(network(&[]));
        for (comm, item) in steps {
            node.by(comm, Verb::New, item.clone());
        }
        assert_eq!(node.findings(), [format!("path_changed internet ipv4 by {last}")]);
    }
}

#[test]
fn a_path_that_moved_while_the_daemon_was_down_names_nobody() {
    let mut node = Node::new(network(&[]));
    node.by("ip", Verb::Replace, Item::Route(route("0.0.0.0/0", "192.0.2.2", WAN)));
    assert_eq!(node.findings(), ["path_changed internet ipv4 by ip"]);
    let last_seen = node.tracker.settled().clone();
    node.tracker = ChangeTracker::new(Arc::default(), true);
    node.causes = PathCauses::restore(&node.causes.to_saved());
    assert_eq!(node.findings(), ["path_changed internet ipv4 by ip"], "a restart keeps the actor");

    node.tracker = ChangeTracker::new(Arc::default(), true);
    node.silently(Verb::Replace, Item::Route(route("0.0.0.0/0", "192.0.2.3", WAN)));
    let present = read(node.kernel.network(), &node.scope);
    let entry =
        node.causes.follow_downtime(Pair::new(&last_seen, &present), &node.scope, &[], at(50));
    assert_eq!(entry.unwrap().actor.label(), "unknown");
    assert_eq!(node.findings(), ["path_changed internet ipv4 by unknown"]);
}
