//! A prefix whose route or address has gone is lost, unless another route covers it.

use netdrift_tests::{Daemon, Node, Run, assert_actor};

use super::undo;

const OFFICE: &str = "10.20.0.0/16 via 192.0.2.1";

/// A node with no default route, and one route to an office in each family.
fn isolated_node() -> Node {
    let node = Node::with_uplinks();
    node.batch(format!(
        "route del default\nroute add {OFFICE}\nroute add fd00:20::/32 via 2001:db8:1::1"
    ));
    node
}

fn start(node: &Node, config: &str) -> Daemon {
    Daemon::on(node).config(&format!("{config}\n[ignore]\nsections = ['dns']")).start()
}

fn reaches(node: &Node, address: &str) -> bool {
    node.command("ip").args(["route", "get", address]).outcome().code == Some(0)
}

#[test]
fn a_prefix_whose_only_route_or_address_goes_is_lost() {
    let node = isolated_node();
    node.batch("route add 10.30.0.0/16 via 192.0.2.1\nroute add 10.40.0.0/16 via 192.0.2.1");
    let daemon = start(&node, "[watch]\nroutes = ['10.30.0.0/16', '10.40.0.0/15']");
    let address = "198.51.100.10/24 dev wan1";
    let route = |prefix: &str, gateway: &str| {
        (format!("route del {prefix}"), format!("route add {prefix} via {gateway}"))
    };
    let blackhole = "route replace blackhole 10.20.0.0/16";
    for (subject, (change, repair)) in [
        ("10.20.0.0/16", route("10.20.0.0/16", "192.0.2.1")),
        ("10.30.0.0/16", route("10.30.0.0/16", "192.0.2.1")),
        ("10.40.0.0/16", route("10.40.0.0/16", "192.0.2.1")),
        ("fd00:20::/32", route("fd00:20::/32", "2001:db8:1::1")),
        ("10.20.0.0/16", (blackhole.into(), format!("route replace {OFFICE}"))),
        ("198.51.100.0/24", (format!("addr del {address}"), format!("addr add {address}"))),
        ("198.51.100.0/24", ("link set wan1 down".into(), "link set wan1 up".into())),
    ] {
        println!("{change}");
        let host = subject.replace(".0/", ".5/").replace("::/", "::5/");
        let (host, _) = host.split_once('/').unwrap();
        assert!(reaches(&node, host));
        let culprit = node.ip_called("culprit").input(change).succeed();
        assert!(!reaches(&node, host));
        let finding = daemon.wait_for_finding("path_lost", subject);
        assert_eq!(finding["severity"], "critical");
        assert_actor(&finding, "culprit", &culprit);
        undo(&daemon, &repair);
    }
}

#[test]
fn a_lost_prefix_outlasts_an_accept_rule_and_a_restart_until_it_is_accepted() {
    let node = isolated_node();
    let mut daemon = start(&node, "[[accept]]\nlogin = 1001");
    let drift = ["path_lost 10.20.0.0/16", &format!("route_removed {OFFICE} dev wan0")];
    node.ip_as_login(Some(1001), "route del 10.20.0.0/16");
    daemon.wait_for_drift(&drift);
    let findings = daemon.findings();
    daemon.restart();
    assert_eq!(daemon.findings(), findings);
    assert!(!daemon.status()["snapshot"]["paths"].to_string().contains("10.20."));
    undo(&daemon, &format!("route add {OFFICE}"));

    node.ip("route del 10.20.0.0/16");
    daemon.wait_for_drift(&drift);
    daemon.cli("accept 10.20.0.0/16*").succeed();
    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_prefix_that_another_route_covers_is_lost_only_with_that_route() {
    let node = isolated_node();
    node.ip("route add 10.0.0.0/8 via 198.51.100.1");
    let daemon = start(&node, "");
    node.ip("route del 10.20.0.0/16");
    daemon.wait_for_drift(&[&format!("route_removed {OFFICE} dev wan0")]);
    let culprit = node.ip_called("culprit").input("route del 10.0.0.0/8").succeed();
    let finding = daemon.wait_for_finding("path_lost", "10.0.0.0/8");
    assert_actor(&finding, "culprit", &culprit);
    assert_eq!(finding["values"]["paths"]["moved"][1]["new"]["destination"], "10.20.0.0/16");
}

#[test]
fn the_end_of_a_workloads_network_is_no_loss() {
    let node = isolated_node();
    node.batch(
        "link add docker0 up type bridge
         addr add 172.17.0.1/16 dev docker0
         link add br-0123456789ab up type bridge
         addr add 172.18.0.1/16 dev br-0123456789ab
         link add cali1 up type veth peer name pod1
         link set pod1 up
         route add 10.244.0.7 dev cali1",
    );
    let daemon = start(&node, "");
    node.batch("link del cali1\nlink del br-0123456789ab\nlink del docker0");
    daemon.wait_for_finding("link_removed", "docker0");
    assert_eq!(daemon.path_drift(), [""; 0]);
}
