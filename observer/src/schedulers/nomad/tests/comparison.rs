use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use crate::config::NomadConfig;
use crate::model::attribution::cause::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::{Floating, FloatingMode};
use crate::model::facts::scope::Scope;
use crate::model::fixture::{WAN, address, at, link, node, route};
use crate::model::network::route::{LOCAL_TABLE, Route, RouteKind};
use crate::model::network::{BridgeSupport, Exit, LinkId, Network};
use crate::schedulers::nomad::address_history::AddressHistory;
use crate::schedulers::nomad::compare::Comparison;
use crate::schedulers::nomad::hazard::hazard;
use crate::schedulers::nomad::remedy::Remedy;
use crate::schedulers::nomad::state::{Allocation, HostNetwork, Interface, NomadState};
use crate::schedulers::nomad::{advice, meta, offers};
use crate::view::View;

const NONE: [&str; 0] = [];
const VIP: &str = "203.0.113.80";

struct Story {
    network: Network,
    scope: Scope,
    nomad: NomadState,
    bridge_module_shows: bool,
    publishes_meta: bool,
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

impl Story {
    /// An agent that has started on `wan0`, with host networks given as name, interface and CIDR.
    fn new(host_networks: &[(&str, &str, &str)]) -> Self {
        let mut story = Self {
            network: node(&[], &[]),
            scope: Scope::default(),
            nomad: NomadState::default(),
            bridge_module_shows: false,
            publishes_meta: false,
        };
        story.nomad.agent.version = "1.11.3".into();
        for (name, interface, cidr) in host_networks {
            story.nomad.agent.host_networks.push(HostNetwork {
                name: (*name).into(),
                cidrs: cidr.parse().ok().map(|cidr| vec![cidr]),
                interface: if interface.is_empty() {
                    Interface::Any
                } else {
                    Interface::Named((*interface).into())
                },
            });
        }
        story.leave_by("wan0", "192.0.2.10");
        story.restart();
        story
    }

    fn restart(&mut self) {
        let NomadState { agent, record, .. } = &mut self.nomad;
        record.offers.addresses = offers::at_start(&self.network, agent, &record.offers);
    }

    fn add_link(&mut self, id: LinkId, name: &str, kind: &str, cidr: &str) {
        self.network.links.insert(id, link(id, name, kind));
        self.add(id, cidr);
    }

    fn add(&mut self, link: LinkId, cidr: &str) {
        let mut address = address(link, cidr);
        address.position =
            self.network.addresses.values().map(|known| known.position + 1).max().unwrap_or(0);
        self.network.addresses.insert(address.id, address);
    }

    fn delete(&mut self, text: &str) {
        self.network.addresses.retain(|id, _| id.cidr.addr() != ip(text));
    }

    fn leave_by(&mut self, device: &str, source: &str) {
        self.network.egress.ipv4 = Some(Exit { device: device.into(), source: Some(ip(source)) });
    }

    fn only_route(&mut self, route: Route) {
        self.network.routes.clear();
        self.network.add_route(route);
    }

    fn declare(&mut self, address: &str, mode: FloatingMode) {
        let floating = Floating { name: "vip".into(), address: ip(address), mode };
        self.scope.declared.floating.push(floating);
    }

    fn compare<T>(&self, read: impl FnOnce(&Comparison) -> T) -> T {
        read(&Comparison {
            network: &self.network,
            coverage: &Coverage::of(&self.network, &self.scope),
            declared: &self.scope.declared,
            nomad: &self.nomad,
            unread: &BTreeSet::new(),
            bridge_module_shows: self.bridge_module_shows,
            publishes_meta: self.publishes_meta,
        })
    }

    /// Each as `kind subject: remedy`.
    fn findings(&self) -> Vec<String> {
        self.compare(|comparison| {
            let mismatches = comparison.mismatches().into_iter();
            let lines = mismatches.map(|mismatch| {
                let finding = advice::finding(
                    &mismatch,
                    comparison,
                    &NomadConfig::default(),
                    Cause::unknown(at(0)),
                );
                let remedy = mismatch.remedy.map_or("by hand", Remedy::as_str);
                format!("{} {}: {remedy}", &finding.kind["nomad_".len()..], finding.subject)
            });
            lines.collect()
        })
    }
}

#[test]
fn a_late_host_network_takes_a_reload_or_on_an_old_agent_a_restart() {
    let mut story = Story::new(&[("docker", "docker0", "")]);
    assert_eq!(story.findings(), NONE);
    story.add_link(3, "docker0", "bridge", "172.17.0.1/16");
    for (version, remedy) in [
        ("1.11.2", "reload"),
        ("2.0.6-dev", "reload"),
        ("1.11.1", "restart"),
        ("1.9.12+ent", "restart"),
    ] {
        story.nomad.agent.version = version.into();
        assert_eq!(story.findings(), [format!("network_missing docker: {remedy}")]);
    }
    story.network.links.get_mut(&3).unwrap().up = false;
    assert_eq!(story.findings(), NONE);
}

#[test]
fn further_addresses_and_workloads_are_no_reason_to_reload() {
    let mut story = Story::new(&[("pods", "", "10.0.0.0/8")]);
    story.add(WAN, "192.0.2.11/24");
    story.add(WAN, "2001:db8::10/64");
    story.add_link(3, "veth12", "veth", "10.0.0.1/32");
    story.add_link(4, "br-0123456789ab", "bridge", "10.1.0.1/16");
    assert_eq!(story.findings(), NONE);
}

#[test]
fn a_lease_that_comes_after_slaac_is_missed() {
    let mut story = Story::new(&[]);
    story.add(WAN, "2001:db8::10/64");
    story.delete("192.0.2.10");
    story.restart();
    story.add(WAN, "192.0.2.10/24");
    assert_eq!(story.findings(), ["network_missing default: reload"]);
    story.nomad.agent.prefers_ipv6 = true;
    assert_eq!(story.findings(), NONE);
}

#[test]
fn a_reload_mends_a_changed_address_and_not_a_lost_one() {
    let mut story = Story::new(&[("docker", "docker0", "")]);
    story.add_link(3, "docker0", "bridge", "172.17.0.1/16");
    story.restart();
    story.nomad.allocations.live.push(Allocation {
        id: "0123456789".into(),
        name: "web.web[0]".into(),
        namespace: "default".into(),
        addresses: vec![ip("192.0.2.10"), ip("172.17.0.1")],
    });
    let stranded = "allocation_stranded web.web[0] 01234567: by hand";
    story.delete("172.17.0.1");
    story.add(3, "172.18.0.1/16");
    assert_eq!(story.findings(), ["address_stale docker0 172.17.0.1: reload", stranded]);
    story.delete("172.18.0.1");
    assert_eq!(story.findings(), ["address_stale docker0 172.17.0.1: restart", stranded]);
    story.network.links.remove(&3);
    assert_eq!(story.findings(), ["device_stale docker0: restart", stranded]);
}

#[test]
fn an_address_that_moved_to_a_bridge_still_works() {
    let mut story = Story::new(&[]);
    story.delete("192.0.2.10");
    story.add_link(3, "br0", "bridge", "192.0.2.10/24");
    story.only_route(route("0.0.0.0/0", "192.0.2.1", 3));
    story.leave_by("br0", "192.0.2.10");
    assert_eq!(story.findings(), NONE);
}

#[test]
fn a_template_is_taken_to_give_what_it_gave_before() {
    let mut story = Story::new(&[("lan", "lan0", "")]);
    story.add_link(3, "lan0", "device", "10.0.0.1/24");
    story.restart();
    story.nomad.agent.host_networks[0].interface = Interface::Template;
    assert_eq!(story.findings(), NONE);
    story.delete("10.0.0.1");
    story.add(3, "10.0.0.2/24");
    assert_eq!(story.findings(), ["address_stale lan0 10.0.0.1: reload"]);
}

#[test]
fn a_default_that_is_not_the_egress_is_repaired_only_if_nomad_would_follow() {
    let mut story = Story::new(&[]);
    story.add_link(3, "wan1", "device", "198.51.100.10/24");
    story.leave_by("wan1", "198.51.100.10");
    assert_eq!(story.findings(), ["default_wrong default: by hand"]);
    story.only_route(route("0.0.0.0/0", "198.51.100.1", 3));
    assert_eq!(story.findings(), ["default_wrong default: restart"]);
    story.restart();
    story.add(3, "198.51.100.11/24");
    story.leave_by("wan1", "198.51.100.11");
    assert_eq!(story.findings(), ["default_wrong default: by hand"]);
    story.declare("198.51.100.11", FloatingMode::Exclusive);
    assert_eq!(story.findings(), NONE);
}

#[test]
fn a_chosen_interface_is_respected_unless_it_is_a_container_bridge() {
    for (kind, findings) in [("device", &[][..]), ("bridge", &["default_wrong default: by hand"])] {
        let mut story = Story::new(&[]);
        story.add_link(3, "private0", kind, "10.0.0.1/24");
        story.nomad.agent.network_interface = Some("private0".into());
        story.restart();
        assert_eq!(story.findings(), findings);
    }
}

#[test]
fn a_host_network_named_default_is_wrong_or_ambiguous_by_interface_order() {
    for (id, finding) in [(0, "default_wrong"), (3, "default_ambiguous")] {
        let mut story = Story::new(&[("default", "", "172.26.64.0/20")]);
        story.add_link(id, "nomad", "bridge", "172.26.64.1/20");
        assert_eq!(story.findings(), ["default_ambiguous default: by hand"]);
        story.restart();
        assert_eq!(story.findings(), [format!("{finding} default: by hand")]);
    }
}

#[test]
fn missed_bridge_support_is_repaired_only_if_nomad_would_see_it() {
    let mut story = Story::new(&[]);
    story.network.host.bridge = BridgeSupport::Available;
    assert_eq!(story.findings(), ["bridge_missed bridge: by hand"]);
    story.bridge_module_shows = true;
    assert_eq!(story.findings(), ["bridge_missed bridge: reload"]);
    story.nomad.agent.skips_bridge = true;
    assert_eq!(story.findings(), NONE);
}

#[test]
fn a_local_route_is_a_finding_only_where_jobs_need_to_see_it() {
    let mut local = route("203.0.113.80/32", "", WAN);
    (local.kind, local.slot.table) = (RouteKind::Local, LOCAL_TABLE);
    let invisible = ["floating_invisible vip: by hand"];
    for (cidr, publishes_meta, findings) in [
        ("203.0.113.80/32", true, &invisible[..]),
        ("203.0.113.0/24", true, &invisible),
        ("0.0.0.0/0", false, &invisible),
        ("0.0.0.0/0", true, &[]),
    ] {
        let mut story = Story::new(&[("public", "", cidr)]);
        story.publishes_meta = publishes_meta;
        story.declare(VIP, FloatingMode::Exclusive);
        assert_eq!(story.findings(), NONE);
        story.network.add_route(local.clone());
        assert_eq!(story.findings(), findings, "{cidr}");
    }
}

#[test]
fn a_floating_address_costs_a_reload_only_in_a_network_made_for_it() {
    let mut story = Story::new(&[("public", "", "203.0.113.0/24")]);
    story.declare("192.0.2.100", FloatingMode::Exclusive);
    story.add(WAN, "192.0.2.100/32");
    assert_eq!(story.findings(), NONE);
    story.declare("203.0.113.81", FloatingMode::Exclusive);
    story.add(1, "203.0.113.81/32");
    assert_eq!(story.findings(), ["network_missing public: reload"]);
    story.restart();
    story.declare(VIP, FloatingMode::Exclusive);
    story.add(1, "203.0.113.80/32");
    assert_eq!(story.findings(), ["floating_invisible vip: reload"]);
}

#[test]
fn routes_that_nomad_cannot_read_fail_its_next_start_and_forbid_repair() {
    let via = route("0.0.0.0/0", "192.0.2.1", WAN);
    for unreadable in [
        route("0.0.0.0/0", "", WAN),
        route("0.0.0.0/0", "fe80::1", WAN),
        route("::/0", "2001:db8::1", WAN),
        route("0.0.0.0/1", "192.0.2.1", WAN),
        Route { hops: vec![via.hops[0]; 2], ..via.clone() },
        Route { nexthop: Some(7), ..via.clone() },
    ] {
        let mut story = Story::new(&[]);
        story.only_route(unreadable);
        assert_eq!(story.findings(), ["start_would_fail network_interface: by hand"]);
        assert!(
            Remedy::ALL
                .iter()
                .all(|remedy| hazard(*remedy, &story.network, &story.nomad).is_some())
        );
        story.nomad.agent.network_interface = Some("wan0".into());
        assert_eq!(story.findings(), NONE);
    }
}

#[test]
fn a_restart_that_would_do_harm_is_named() {
    type Change = fn(&mut Story);
    let changes: [(Change, &str); 5] = [
        (|story| story.nomad.agent.drains_on_leave = true, "would drain"),
        (|story| story.nomad.agent.is_server = true, "leave the cluster"),
        (|story| story.nomad.record.draining = true, "being drained"),
        (|story| story.nomad.agent.listens_on = vec![ip(VIP)], "listens on"),
        (|story| story.delete("192.0.2.10"), "no address"),
    ];
    for (change, reason) in changes {
        let mut story = Story::new(&[]);
        story.nomad.agent.leaves_on_signal = true;
        assert_eq!(hazard(Remedy::Restart, &story.network, &story.nomad), None);
        change(&mut story);
        assert_eq!(hazard(Remedy::Reload, &story.network, &story.nomad), None);
        assert!(hazard(Remedy::Restart, &story.network, &story.nomad).unwrap().contains(reason));
    }
}

#[test]
fn an_address_that_nomad_saw_after_the_last_read_is_not_judged_until_the_next() {
    let mut story = Story::new(&[("compose", "", "10.0.0.0/8")]);
    let mut view =
        View { network: Arc::new(story.network.clone()), last_read: at(0), ..View::default() };
    let mut address_history = AddressHistory::default();
    address_history.see_view(&view, Instant::now());
    story.add_link(4, "br-0123456789ab", "bridge", "10.1.0.1/16");
    story.restart();
    address_history.see_state(&story.nomad, &view, false, at(30));
    assert_eq!(address_history.unread(), BTreeSet::from([ip("10.1.0.1")]));
    view.last_read = at(60);
    address_history.see_view(&view, Instant::now());
    assert_eq!(address_history.unread(), BTreeSet::new());
}

#[test]
fn metadata_lists_what_is_ready_and_held_and_is_written_only_where_it_differs() {
    let mut story = Story::new(&[("docker", "docker0", ""), ("absent", "eth9", "")]);
    story.add_link(3, "docker0", "bridge", "172.17.0.1/16");
    story.declare(VIP, FloatingMode::External);
    let claims =
        story.compare(|it| meta::claims(&it.declared.resolve(it.network, it.coverage), it));
    let wanted = meta::published(claims.iter(), BridgeSupport::Loadable);
    assert_eq!(wanted.values().collect::<Vec<_>>(), ["loadable", "vip", "default,docker"]);
    let mut current = wanted.clone();
    current.extend([meta::REPAIRED, "rack"].map(|key| (key.to_owned(), "1".to_owned())));
    assert!(meta::corrections(&current, &wanted).is_empty());
    meta::apply(meta::removals(&current), &mut current);
    assert_eq!(current.keys().collect::<Vec<_>>(), ["rack"]);
}
