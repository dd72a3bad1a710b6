//! Each test changes a small node, and reads the script that would bring its baseline back. The
//! system tests run such scripts against the real kernel.

use std::collections::BTreeMap;

use super::Undo;
use crate::model::attribution::cause::Causes;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::scope::Scope;
use crate::model::findings::Finding;
use crate::model::fixture;
use crate::model::fixture::{WAN, address, at, link, route};
use crate::model::network::attributes::{RuleAttributes, Unkeyed};
use crate::model::network::route::Protocol;
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::section::{ROUTES, SETTINGS, SYSCTL, Section, SectionValue};
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::side_effects::subnet_routes;

const LAN: LinkId = 3;
const OTHER: LinkId = 4;

/// A node with the default route on `wan0`, and a static route through the dummy link `lan0`.
fn node() -> Network {
    let mut network = fixture::node(&[link(LAN, "lan0", "dummy")], &[]);
    network.sections.insert(ROUTES.into(), Section::default());
    add_address(&mut network, address(WAN, "192.0.2.10/24"));
    add_address(&mut network, address(LAN, "10.1.0.1/24"));
    network.add_route(route("10.20.0.0/16", "10.1.0.254", LAN));
    network
}

fn add_address(network: &mut Network, address: Address) {
    network.addresses.insert(address.id, address);
    for route in subnet_routes::added_with(network, &address) {
        network.add_route(route);
    }
}

/// Takes a link's addresses and routes away.
fn flush(network: &mut Network, link: LinkId) {
    network.addresses.retain(|id, _| id.link != link);
    network.routes.retain(|_, routes| routes[0].hops[0].link != link);
}

fn edit_link(network: &mut Network, id: LinkId) -> &mut Link {
    network.links.get_mut(&id).unwrap()
}

fn rule(from: Option<&str>, rank: u32) -> Rule {
    Rule {
        ipv6: false,
        priority: 100,
        inverted: false,
        from: from.map(|prefix| prefix.parse().unwrap()),
        to: None,
        input: None,
        output: None,
        options: BTreeMap::new(),
        action: RuleAction::Lookup(7),
        attributes: Unkeyed([RuleAttributes { rank, ..Default::default() }].into()),
    }
}

fn script_and_findings(accepted: &Network, present: &Network) -> (Vec<String>, Vec<Finding>) {
    let scope = Scope::default();
    let baseline = Baseline::capture(accepted, &scope, BaselineState::Accepted, at(0));
    let mut findings = fixture::findings(&baseline, present, &scope, &Causes::default(), at(1));
    let listed: Vec<&Finding> = findings.iter().collect();
    let undo = Undo::plan(Some(&baseline), (present, &scope, &[]), &Default::default(), &listed);
    for (index, finding) in findings.iter_mut().enumerate() {
        finding.undo = undo.of_finding(index, finding);
    }
    (undo.script, findings)
}

/// The lines of the script that undoes `change`, without its heading.
fn undo(accepted: Network, change: impl FnOnce(&mut Network)) -> Vec<String> {
    let mut present = accepted.clone();
    change(&mut present);
    let (mut lines, _) = script_and_findings(&accepted, &present);
    lines.retain(|line| !line.starts_with("# This brings back"));
    lines
}

#[test]
fn a_node_at_its_baseline_has_no_script() {
    assert_eq!(
        undo(node(), |_| {}),
        ["# There is no script, since nothing differs from the baseline."]
    );
}

#[test]
fn an_mtu_is_set_back_and_nothing_else_is_touched() {
    let lines = undo(node(), |node| edit_link(node, WAN).mtu = 1400);
    assert_eq!(lines, ["ip link set dev wan0 mtu 1500"]);
}

#[test]
fn a_link_comes_up_before_its_route_and_the_kernel_is_left_to_add_the_subnet() {
    let lines = undo(node(), |node| {
        let link = edit_link(node, LAN);
        (link.up, link.carrier) = (false, false);
        node.routes.retain(|_, routes| routes[0].hops[0].link != LAN);
    });
    assert_eq!(
        lines,
        ["ip link set dev lan0 up", "ip route add 10.20.0.0/16 via 10.1.0.254 dev lan0"]
    );
}

#[test]
fn a_deleted_link_is_made_again_with_its_address_and_route() {
    let lines = undo(node(), |node| {
        flush(node, LAN);
        node.links.remove(&LAN);
    });
    assert_eq!(
        lines,
        [
            "ip link add name lan0 type dummy",
            "ip link set dev lan0 up",
            "ip address add 10.1.0.1/24 dev lan0",
            "ip route add 10.20.0.0/16 via 10.1.0.254 dev lan0",
        ]
    );
}

#[test]
fn missing_hardware_gets_comments_and_no_command() {
    let lines = undo(node(), |node| {
        flush(node, WAN);
        node.links.remove(&WAN);
    });
    assert!(lines.iter().all(|line| line.starts_with("# Left: ")), "{lines:#?}");
    assert!(lines[0].contains("link_removed wan0: it is hardware"), "{lines:#?}");
}

#[test]
fn an_added_link_is_deleted_and_its_address_shares_that_command() {
    let mut present = node();
    present.links.insert(OTHER, link(OTHER, "extra0", "dummy"));
    add_address(&mut present, address(OTHER, "10.9.0.1/24"));
    let (lines, findings) = script_and_findings(&node(), &present);
    assert_eq!(lines[1..], ["ip link del dev extra0"]);
    assert!(findings.len() > 1);
    for finding in findings {
        assert_eq!(finding.undo, ["ip link del dev extra0"], "{}", finding.subject);
    }
}

#[test]
fn a_rename_takes_the_link_down_so_its_route_is_put_back() {
    let lines = undo(node(), |node| edit_link(node, LAN).name = "office".into());
    let (last, first) = lines.split_last().unwrap();
    assert_eq!(
        first[first.len() - 3..],
        [
            "ip link set dev office down",
            "ip link set dev office name lan0",
            "ip link set dev lan0 up"
        ]
    );
    assert_eq!(last, "ip route replace 10.20.0.0/16 via 10.1.0.254 dev lan0");
}

#[test]
fn a_vlan_with_another_id_is_made_anew() {
    let with_vlan = |id: &str| {
        let settings = [
            (Setting::Parent, SettingValue::Link(WAN)),
            (Setting::Id, SettingValue::Text(id.into())),
        ];
        Link { settings: settings.into(), ..link(OTHER, "tagged", "vlan") }
    };
    let mut accepted = node();
    accepted.sections.insert(SETTINGS.into(), Section::default());
    accepted.links.insert(OTHER, with_vlan("10"));
    assert_eq!(
        undo(accepted, |node| *edit_link(node, OTHER) = with_vlan("20")),
        [
            "ip link del dev tagged",
            "ip link add link wan0 name tagged type vlan id 10",
            "ip link set dev tagged up",
        ]
    );
}

#[test]
fn the_old_address_comes_before_the_new_one_goes_so_that_the_link_keeps_its_routes() {
    let lines = undo(node(), |node| {
        flush(node, LAN);
        add_address(node, address(LAN, "10.2.0.1/24"));
    });
    assert_eq!(
        lines,
        [
            "ip address add 10.1.0.1/24 dev lan0",
            "ip address del 10.2.0.1/24 dev lan0",
            "ip route add 10.20.0.0/16 via 10.1.0.254 dev lan0",
        ]
    );
}

#[test]
fn within_one_subnet_the_new_address_goes_first_and_the_routes_that_it_takes_come_back() {
    let lines = undo(node(), |node| {
        flush(node, LAN);
        add_address(node, address(LAN, "10.1.0.2/24"));
        node.add_route(route("10.20.0.0/16", "10.1.0.254", LAN));
    });
    assert_eq!(
        lines[..2],
        ["ip address del 10.1.0.2/24 dev lan0", "ip address add 10.1.0.1/24 dev lan0"]
    );
    assert_eq!(lines.last().unwrap(), "ip route replace 10.20.0.0/16 via 10.1.0.254 dev lan0");
}

#[test]
fn a_leased_address_is_left_to_its_dhcp_client() {
    let lease = Address { valid_for: Some(3600), ..address(LAN, "10.2.0.7/24") };
    let lines = undo(node(), |node| add_address(node, lease));
    assert!(lines.iter().all(|line| line.starts_with("# Left: ")), "{lines:#?}");
    assert!(lines[0].contains("10.2.0.7 is leased"), "{lines:#?}");
}

#[test]
fn a_changed_gateway_is_replaced_in_one_command() {
    let lines = undo(node(), |node| {
        let new = route("0.0.0.0/0", "192.0.2.99", WAN);
        node.routes.insert(new.slot, vec![new]);
    });
    assert_eq!(lines, ["ip route replace default via 192.0.2.1 dev wan0"]);
}

#[test]
fn an_added_route_is_deleted() {
    let lines = undo(node(), |node| node.add_route(route("10.30.0.0/16", "10.1.0.253", LAN)));
    assert_eq!(lines, ["ip route del 10.30.0.0/16 via 10.1.0.253 dev lan0"]);
}

#[test]
fn an_advertised_route_is_left_to_its_router() {
    let mut advertised = route("::/0", "fe80::1", WAN);
    advertised.protocol = Protocol::Advertised;
    let lines = undo(node(), |node| node.add_route(advertised));
    assert_eq!(lines.len(), 1, "{lines:#?}");
    assert!(lines[0].ends_with("it is up to the router that advertises it."), "{lines:#?}");
}

#[test]
fn a_rule_that_a_deletion_would_take_by_mistake_goes_first_and_comes_back() {
    let mut accepted = node();
    accepted.rules.insert(Rule { input: Some("lan0".into()), ..rule(None, 0) });
    assert_eq!(
        undo(accepted, |node| _ = node.rules.insert(rule(None, 1))),
        [
            "ip rule del pref 100 iif lan0 lookup 7",
            "ip rule del pref 100 lookup 7",
            "ip rule add pref 100 iif lan0 lookup 7",
        ]
    );
}

#[test]
fn a_rule_that_the_kernel_would_take_for_a_duplicate_makes_way() {
    let mut accepted = node();
    accepted.rules.extend([rule(None, 0), rule(Some("10.1.0.0/24"), 1)]);
    assert_eq!(
        undo(accepted, |node| _ = node.rules.remove(&rule(None, 0))),
        [
            "ip rule del pref 100 from 10.1.0.0/24 lookup 7",
            "ip rule add pref 100 lookup 7",
            "ip rule add pref 100 from 10.1.0.0/24 lookup 7",
        ]
    );
}

#[test]
fn an_object_with_an_attribute_that_netdrift_does_not_know_is_left() {
    let mut accepted = node();
    let mut odd_rule = rule(None, 0);
    odd_rule.attributes.0[0].unknown = Some(99);
    accepted.rules.insert(odd_rule);
    let mut odd_address = address(LAN, "10.2.0.1/32");
    odd_address.attributes.as_mut().unwrap().unknown = Some(99);
    add_address(&mut accepted, odd_address);
    let lines = undo(accepted, |present| *present = node());
    assert_eq!(lines.len(), 2, "{lines:#?}");
    for line in lines {
        assert!(line.starts_with("# Left") && line.ends_with("netlink attribute 99."), "{line}");
    }
}

#[test]
fn a_sysctl_that_follows_another_is_written_after_it_and_only_if_it_then_differs() {
    let set_forwarding = |node: &mut Network, [all, wan, lan]: [&str; 3]| {
        let facts = [
            ("net.ipv4.ip_forward", all),
            ("net.ipv4.conf.wan0.forwarding", wan),
            ("net.ipv4.conf.lan0.forwarding", lan),
        ];
        let mut section = Section::default();
        section.add_location("", facts.map(|(key, value)| (key.into(), SectionValue::new(value))));
        node.sections.insert(SYSCTL.into(), section);
    };
    let mut accepted = node();
    set_forwarding(&mut accepted, ["1", "1", "0"]);
    assert_eq!(
        undo(accepted, |node| set_forwarding(node, ["0", "0", "0"])),
        [
            "echo 1 > /proc/sys/net/ipv4/ip_forward",
            "echo 0 > /proc/sys/net/ipv4/conf/lan0/forwarding",
        ]
    );
}

#[test]
fn a_link_name_stays_one_word_for_the_shell() {
    let lines = undo(node(), |node| _ = node.links.insert(OTHER, link(OTHER, "a;reboot", "dummy")));
    assert_eq!(lines, ["ip link del dev 'a;reboot'"]);
}
