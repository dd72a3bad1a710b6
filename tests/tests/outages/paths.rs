use std::fs;

use netdrift_tests::{Daemon, Node, Run, assert_actor, eventually, eventually_within, text};

use super::{
    DEFAULT_ROUTE, NAME_SERVER, SOONER_THAN_POLLING, assert_causes, assert_findings_of, start, undo,
};

const CHANGED: &str = "path_changed internet ipv4";
const LOST: &str = "path_lost internet ipv4";
const COMPOSE: &str = "br-0123456789ab";

#[test]
fn the_only_default_route_going_is_critical_and_keeps_its_actor_across_a_restart() {
    let node = Node::with_uplinks();
    let seen = node.path("seen");
    let action = node.script("action", &format!("cat >> {}", seen.display()));
    let mut daemon =
        start(&node, &format!("[[action]]\ncommand = [{action:?}]\ndevices = ['wan0']"));
    let findings = assert_causes(
        &daemon,
        "route del default",
        &[LOST, &format!("route_removed {DEFAULT_ROUTE}")],
    );
    assert!(
        findings[0]["source"] == "path" && findings[0]["severity"] == "critical",
        "{findings:?}"
    );
    assert!(text(&findings[0]["message"]).contains(NAME_SERVER), "{findings:?}");
    assert_eq!(daemon.wait_for_entry("path", "changed", "wan0")["actor"]["comm"], "culprit");
    assert_eq!(daemon.metric(r#"netdrift_path_reachable{destination="internet ipv4"}"#), 0.0);
    eventually("the action", || {
        fs::read_to_string(&seen).is_ok_and(|input| input.contains(r#""object":"path""#))
    });

    daemon.restart();
    assert_eq!(daemon.findings(), findings);
    undo(&daemon, "route add default via 192.0.2.1");
}

#[test]
fn a_link_without_carrier_loses_its_paths_though_its_routes_stay() {
    let node = Node::with_uplinks();
    let daemon = start(&node, "");
    node.ip("link set sw0 down");
    daemon.wait_for_drift(&[LOST, "link_changed wan0 carrier"]);
    assert_eq!(daemon.findings()[0]["actor"]["kind"], "kernel");
    undo(&daemon, "link set sw0 up");
}

#[test]
fn a_compose_bridge_that_shadows_a_real_network_moves_a_path() {
    for (watch, address, subject) in [
        ("", "192.0.2.2/25", "192.0.2.1"),
        ("", "198.51.100.130/25", "198.51.100.128/25"),
        ("", "10.53.0.1/16", NAME_SERVER),
        ("", "172.18.0.1/16", "172.18.0.0/16"),
        ("", "2001:db8:1:0:8000::1/80 nodad", "2001:db8:1:0:8000::/80"),
        ("paths = ['10.20.0.5']", "10.20.0.1/16", "10.20.0.5"),
        ("routes = ['10.20.0.0/16']", "10.20.7.1/24", "10.20.7.0/24"),
        ("routes = ['10.20.0.0/16']", "10.20.0.1/16", "10.20.0.0/16"),
    ] {
        println!("{watch} {address}");
        let node = Node::with_uplinks();
        node.ip("route add 172.16.0.0/12 via 198.51.100.1");
        let daemon = start(&node, watch);
        let project =
            format!("link add {COMPOSE} up type bridge\naddr add {address} dev {COMPOSE}");
        // A machine is known to be at a single address, which is then out of reach.
        let (moved, lost) = (format!("path_changed {subject}"), format!("path_lost {subject}"));
        let is_lost = [NAME_SERVER, "10.20.0.5"].contains(&subject);
        let findings =
            assert_causes(&daemon, &project, &[moved.as_str(), &lost][..=is_lost.into()]);
        assert_eq!(findings.last().unwrap()["severity"], "warning");
        undo(&daemon, &format!("link del {COMPOSE}"));
    }
}

#[test]
fn the_order_of_two_equal_defaults_picks_the_uplink() {
    let node = Node::with_uplinks();
    node.ip("route append default via 198.51.100.1");
    let daemon = start(&node, "");
    let again =
        |gateway| format!("route del default via {gateway}\nroute append default via {gateway}");
    assert_causes(&daemon, &again("192.0.2.1"), &[CHANGED]);
    undo(&daemon, &again("198.51.100.1"));
}

#[test]
fn an_addition_that_takes_all_traffic_is_more_than_info() {
    for (addition, path) in [
        ("route prepend default dev pod0", CHANGED),
        ("route add 0.0.0.0/1 via 198.51.100.1\nroute add 128.0.0.0/1 via 198.51.100.1", CHANGED),
        ("route add 0.0.0.0/1 via 198.51.100.1", CHANGED),
        ("route add 192.0.0.0/2 via 198.51.100.1", CHANGED),
        ("rule add pref 100 lookup 7", CHANGED),
        ("rule add pref 100 blackhole", LOST),
        ("route add unreachable 128.0.0.0/1", LOST),
        (
            "rule add pref 100 from 192.0.2.10 lookup 7",
            "path_changed internet ipv4 from 192.0.2.10",
        ),
        ("rule add pref 100 to 198.51.100.64/26 prohibit", "path_lost 198.51.100.64/26"),
    ] {
        println!("{addition}");
        let node = Node::with_uplinks();
        node.batch("link add pod0 up type veth peer name pod1\nlink set pod1 up\nroute add default via 198.51.100.1 table 7");
        node.wait_for_carrier("pod0");
        let daemon = start(&node, "");
        daemon.process.pause();
        let culprit = node.ip_called("culprit").input(addition).succeed();
        node.ip_called("bystander")
            .input("rule add pref 50 fwmark 1 blackhole\nrule add pref 51 lookup 8")
            .succeed();
        daemon.process.resume();
        daemon.wait_for_finding("rule_added", "pref 51");
        let into_pod = addition.ends_with("pod0").then_some(LOST);
        assert_eq!(daemon.path_drift(), [path].into_iter().chain(into_pod).collect::<Vec<_>>());
        assert_actor(&daemon.findings()[0], "culprit", &culprit);
    }
}

#[test]
fn a_source_rule_that_goes_moves_the_path_from_its_address() {
    let node = Node::with_uplinks();
    node.batch("route add default via 198.51.100.1 table 7\nrule add pref 100 from 198.51.100.0/24 lookup 7");
    let daemon = start(&node, "");
    let drift = [
        "path_changed internet ipv4 from 198.51.100.10",
        "rule_removed pref 100 from 198.51.100.0/24 lookup 7",
    ];
    assert_causes(&daemon, "rule del pref 100", &drift);
}

#[test]
fn a_path_that_opens_when_another_tables_default_goes_is_not_lost_when_that_is_back() {
    let node = Node::with_uplinks();
    node.batch(
        "route add blackhole default table 7\nrule add pref 100 to 198.51.100.0/24 lookup 7",
    );
    let daemon = start(&node, "");
    assert_causes(
        &daemon,
        "route del default table 7",
        &["route_removed blackhole default table 7"],
    );
    undo(&daemon, "route add blackhole default table 7");
}

#[test]
fn two_changes_that_move_paths_are_two_findings() {
    let node = Node::with_uplinks();
    node.ip("route add default via 2001:db8:1::1");
    let daemon = start(&node, "");
    daemon.process.pause();
    let first = node.ip_called("first").input("route del ::/0").succeed();
    let second = node.ip_called("second").input("route replace default via 198.51.100.1").succeed();
    daemon.process.resume();
    assert_actor(&daemon.wait_for_finding("path_lost", "internet ipv6"), "first", &first);
    assert_actor(&daemon.wait_for_finding("path_changed", "internet ipv4"), "second", &second);
}

#[test]
fn a_metric_that_changes_the_order_is_drift() {
    let node = Node::with_uplinks();
    node.ip("route add default via 198.51.100.1 metric 600");
    let daemon = start(&node, "");
    let penalty =
        "route add default via 192.0.2.1 metric 20100\nroute del default via 192.0.2.1 metric 0";
    let drift = [
        CHANGED,
        &format!("route_removed {DEFAULT_ROUTE}"),
        &format!("route_added {DEFAULT_ROUTE} metric 20100"),
    ];
    assert_causes(&daemon, penalty, &drift);
}

#[test]
fn a_move_into_an_ignored_link_counts_only_for_a_watched_destination() {
    let node = Node::with_uplinks();
    let daemon = start(&node, "paths = ['10.20.0.5']\n[ignore]\ninterfaces = ['wan1']");
    assert_causes(&daemon, "route add 0.0.0.0/1 via 198.51.100.1", &["path_changed 10.20.0.5"]);
}

#[test]
fn accept_after_takes_a_moved_path_and_never_a_lost_one() {
    let node = Node::with_uplinks();
    let daemon = start(&node, "[baseline]\nsettle = '0s'\naccept_after = '300ms'");
    let accepts = || daemon.log().iter().filter(|entry| entry["object"] == "baseline").count();
    node.ip("route replace default via 198.51.100.1");
    eventually("the accept", || accepts() == 1);

    node.ip("route del default");
    let lost: jiff::Timestamp =
        text(&daemon.wait_for_finding("path_lost", "")["since"]).parse().unwrap();
    eventually("a read long after", || {
        daemon.cli("accept --fingerprint none").outcome();
        let last_read: jiff::Timestamp = text(&daemon.status()["last_read"]).parse().unwrap();
        last_read.duration_since(lost).as_secs() >= 1
    });
    assert_eq!((accepts(), daemon.path_drift()), (1, vec![LOST.to_owned()]));
}

#[test]
fn doctor_fails_a_watched_path_with_no_route_and_warns_of_a_key_that_does_not_exist() {
    let node = Node::with_uplinks();
    let config = "[watch]\npaths = ['10.20.0.5', '2001:db8:9::5']\nsysctls = ['net.core.somaxcon']";
    let daemon = Daemon::on(&node).config(config).start();
    let doctor = node.netdrift("doctor --json --config").arg(daemon.config_file()).outcome().json();
    for (name, result) in [
        ("path 10.20.0.5", "ok"),
        ("path 2001:db8:9::5", "fail"),
        ("sysctl net.core.somaxcon", "warn"),
    ] {
        let check = doctor["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
        assert_eq!(check.map(|check| text(&check["result"])), Some(result), "{doctor:#}");
    }
    // It was never reachable, so nothing was lost.
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_destination_that_becomes_the_nodes_own_is_a_move_with_or_without_rules() {
    for rules in ["", "rule add fwmark 1 lookup 7"] {
        let node = Node::with_uplinks();
        node.batch(rules);
        let daemon = start(&node, "");
        for (object, finding) in [
            ("addr VERB 10.53.0.2/32 dev lo", Some("address_added lo 10.53.0.2/32")),
            ("addr VERB 10.53.0.2/32 dev wan1 scope link", None),
            ("route VERB local 10.53.0.2 dev lo", Some("route_added local 10.53.0.2/32 dev lo")),
        ] {
            let drift: Vec<_> = finding
                .into_iter()
                .chain(["path_changed 10.53.0.2", "path_lost 10.53.0.2"])
                .collect();
            assert_causes(&daemon, &object.replace("VERB", "add"), &drift);
            undo(&daemon, &object.replace("VERB", "del"));
        }
    }
}

#[test]
fn a_link_with_no_address_takes_its_source_from_a_workloads_link_without_polling() {
    let node = Node::empty();
    // The kernel takes the source from the oldest link that has one.
    node.batch(
        "link add pod0 up type veth peer name pod1
         link add wan0 up type veth peer name far0
         link set far0 up
         addr add 192.0.2.11/24 dev wan0
         link add vpn0 up type vxlan id 1 dstport 4789
         route add 10.20.0.5 dev vpn0",
    );
    node.wait_for_carrier("wan0");
    let daemon = start(&node, "paths = ['10.20.0.5']");
    let culprit = node.ip_called("culprit").input("addr add 10.244.0.1/32 dev pod0").succeed();
    let drift = ["path_changed 10.20.0.5"];
    eventually_within(SOONER_THAN_POLLING, "the move", || daemon.drift() == drift);
    assert_findings_of(&daemon, ("culprit", &culprit), &drift);
    node.ip("addr del 10.244.0.1/32 dev pod0");
    eventually_within(SOONER_THAN_POLLING, "the move back", || daemon.drift().is_empty());
}
