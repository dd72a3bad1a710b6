//! Tests of which problems the comparison finds, and which remedy it picks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::story::{NONE, Story, VIP, ip};
use crate::model::fixture::{WAN, at, bridge_section, route};
use crate::model::network::BridgeSupport;
use crate::model::network::route::{LOCAL_TABLE, Route, RouteKind};
use crate::model::requirements::declarations::FloatingMode;
use crate::schedulers::nomad::compare::address_history::AddressHistory;
use crate::schedulers::nomad::repair::meta;
use crate::schedulers::nomad::repair::remedy::Remedy;
use crate::schedulers::nomad::state::Interface;
use crate::view::View;

#[test]
fn a_late_host_network_takes_a_reload_or_on_an_old_agent_a_restart() {
    let mut story = Story::new(&[("docker", "docker0", "")]);
    assert_eq!(story.findings(), ["network_absent docker: by hand"]);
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
    assert_eq!(story.findings(), ["network_absent docker: by hand"]);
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
    story.run(&[("default", "192.0.2.10"), ("docker", "172.17.0.1")]);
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
    story.network.sections = bridge_section(BridgeSupport::Available);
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
        story.config.publish_meta = publishes_meta;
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
    story.declare("203.0.113.81", FloatingMode::Exclusive);
    story.add(WAN, "192.0.2.100/32");
    assert_eq!(story.findings(), NONE);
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
        assert!(Remedy::ALL.iter().all(|remedy| story.hazard(*remedy).is_some()));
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
        assert_eq!(story.hazard(Remedy::Restart), None);
        change(&mut story);
        assert_eq!(story.hazard(Remedy::Reload), None);
        assert!(story.hazard(Remedy::Restart).unwrap().contains(reason));
    }
}

#[test]
fn an_address_that_nomad_saw_after_the_last_read_is_not_judged_until_the_next() {
    let mut story = Story::new(&[("compose", "", "10.0.0.0/8")]);
    let mut view =
        View { network: Arc::new(story.network.clone()), last_read: at(0), ..View::default() };
    let mut address_history = AddressHistory::default();
    address_history.observe_view(&view, Instant::now());
    story.add_link(4, "br-0123456789ab", "bridge", "10.1.0.1/16");
    story.restart();
    address_history.observe_state(&story.nomad, &view, false, at(30));
    assert_eq!(address_history.unread(), BTreeSet::from([ip("10.1.0.1")]));
    view.last_read = at(60);
    address_history.observe_view(&view, Instant::now());
    assert_eq!(address_history.unread(), BTreeSet::new());
}

#[test]
fn metadata_lists_what_is_ready_and_held_and_is_written_only_where_it_differs() {
    let mut story = Story::new(&[("docker", "docker0", ""), ("absent", "eth9", "")]);
    story.add_link(3, "docker0", "bridge", "172.17.0.1/16");
    story.declare(VIP, FloatingMode::External);
    let claims = story.compare(meta::claims);
    let wanted = meta::published(claims.iter(), BridgeSupport::Loadable);
    assert_eq!(wanted.values().collect::<Vec<_>>(), [VIP, "loadable", "vip", "default,docker"]);
    let mut current = wanted.clone();
    current.extend([meta::REPAIRED, "rack"].map(|key| (key.to_owned(), "1".to_owned())));
    assert!(meta::corrections(&current, &wanted).is_empty());
    meta::apply(meta::removals(&current), &mut current);
    assert_eq!(current.keys().collect::<Vec<_>>(), ["rack"]);
}

#[test]
fn a_link_local_address_is_a_finding_only_where_nobody_chose_it() {
    let finding = ["network_link_local local: by hand"];
    for (cidr, address, findings) in [
        ("", "fe80::1/64", &finding[..]),
        ("", "169.254.7.9/16", &finding),
        ("", "169.254.1.1/32", &[]),
        ("169.254.0.0/16", "169.254.1.1/16", &[]),
    ] {
        let mut story = Story::new(&[("local", "dummy0", cidr)]);
        story.add_link(3, "dummy0", "dummy", address);
        story.restart();
        assert_eq!(story.findings(), findings, "{address}");
    }
}

#[test]
fn no_repair_is_chosen_that_would_leave_a_link_local_address() {
    let mut story = Story::new(&[("san", "san0", "")]);
    story.add_link(3, "san0", "device", "fe80::1/64");
    assert_eq!(story.findings(), ["network_absent san: by hand"]);
    story.add(3, "10.0.0.1/24");
    story.restart();
    story.delete("10.0.0.1");
    assert_eq!(
        story.findings(),
        ["network_link_local san: by hand", "address_stale san0 10.0.0.1: by hand"]
    );
    story.nomad.agent.disallows_link_local = true;
    assert_eq!(story.findings(), ["address_stale san0 10.0.0.1: restart"]);
}

#[test]
fn an_advertised_address_forbids_a_restart_only_if_a_template_might_find_nothing() {
    let mut story = Story::new(&[("mesh", "wg0", "")]);
    story.add_link(3, "wg0", "wireguard", "198.51.100.1/32");
    story.add_link(4, "lan0", "device", "10.1.0.7/24");
    story.restart();
    story.delete("198.51.100.1");
    story.delete("192.0.2.10");
    story.add(WAN, "192.168.7.7/24");
    story.declare("10.3.0.1", FloatingMode::External);
    for (advertised, what, refused) in [
        ("198.51.100.1", "on a link that has no address now", true),
        ("10.2.0.1", "private, and of an unknown link", true),
        ("192.0.2.10", "on a link that has another now", false),
        ("10.1.0.6", "an earlier lease", false),
        (VIP, "public, as behind NAT", false),
        ("10.3.0.1", "declared external", false),
    ] {
        story.nomad.agent.advertises = vec![ip(advertised)];
        assert_eq!(story.hazard(Remedy::Restart).is_some(), refused, "{what}");
    }
}
