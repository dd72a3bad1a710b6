//! Routes, rules and tables for each peer node.

use netdrift_tests::{Daemon, Node, Run};

use super::{as_program, assert_no_drift_after, left_out_for, open_tun, while_down};

const OPERATORS: &str =
    "route add 10.20.5.0/24 via 192.0.2.21\nroute add 10.244.200.0/24 via 192.0.2.1\n";

fn assert_operators_routes_warn(node: &Node, daemon: &Daemon) {
    node.batch(OPERATORS.replace("add", "del"));
    daemon.wait_for_drift(&[
        "route_removed 10.20.5.0/24 via 192.0.2.21 dev wan0",
        "route_removed 10.244.200.0/24 via 192.0.2.1 dev wan0",
    ]);
}

#[test]
fn host_gw_peers_are_known_by_the_nodes_own_pod_subnet() {
    let node = Node::with_uplinks();
    node.batch(format!(
        "{OPERATORS}link add cni0 up type bridge\naddr add 10.244.0.1/24 dev cni0\nroute add 10.244.1.0/24 via 192.0.2.21"
    ));
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| {
        node.batch("route del 10.244.1.0/24\nroute add 10.244.2.0/24 via 192.0.2.22");
    });
    assert_operators_routes_warn(&node, &daemon);

    daemon.reload_and_wait("watch.routes = ['10.244.2.0/24']");
    node.ip("route del 10.244.2.0/24");
    daemon.wait_for_finding("route_removed", "10.244.2.0/24");
}

#[test]
fn host_gw_peers_are_known_by_who_routes_them_even_with_no_way_out_and_after_a_restart() {
    let node = Node::with_uplinks();
    node.batch("route replace default via 192.0.2.1 table 9\nroute del default");
    node.batch("route add 10.244.1.0/24 via 192.0.2.21\nroute add 10.244.2.0/24 via 192.0.2.22");
    let mut daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || as_program(&node, "flanneld", "route del 10.244.1.0/24"));
    while_down(&mut daemon, || drop(node.ip("route del 10.244.2.0/24")));
    assert_eq!(daemon.drift(), [""; 0]);
    assert!(left_out_for(&daemon, "flannel").contains("10.244.0.0/16"));

    node.batch(OPERATORS);
    daemon.accept();
    assert_eq!(daemon.cli("snapshot --json").outcome().json()["digest"], daemon.status()["digest"]);
    node.batch("route del 10.20.5.0/24");
    daemon.wait_for_finding("path_lost", "10.20.5.0/24");
}

#[test]
fn a_runtimes_wide_bridge_hides_none_of_the_operators_routes() {
    let node = Node::with_uplinks();
    node.batch("link add cni0 up type bridge\naddr add 10.85.0.1/16 dev cni0\nroute add 10.20.0.0/16 via 198.51.100.1");
    let daemon = Daemon::on(&node).start();
    node.ip("route del 10.20.0.0/16");
    daemon.wait_for_finding("route_removed", "10.20.0.0/16");
}

#[test]
fn a_mesh_may_drop_a_subnet_but_not_take_the_nodes_own_or_lose_its_rule() {
    let node = Node::with_uplinks();
    let _tunnel = open_tun(&node, "tailscale0");
    node.batch(
        "link set tailscale0 up
         addr add 100.64.0.7/32 dev tailscale0
         rule add pref 5270 lookup 52
         route add 100.64.0.8 dev tailscale0 table 52
         route add 10.1.0.0/16 dev tailscale0 table 52
         route add 10.9.0.0/16 dev tailscale0",
    );
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || {
        node.batch("route del 10.1.0.0/16 table 52\nroute add 10.2.0.0/16 dev tailscale0 table 52");
    });

    node.ip("route add 198.51.100.0/24 dev tailscale0 table 52");
    daemon.wait_for_drift(&["path_changed 198.51.100.0/24"]);
    node.batch("route del 198.51.100.0/24 table 52\nroute del 10.9.0.0/16\nrule del pref 5270");
    daemon.wait_for_drift(&[
        "route_removed 10.9.0.0/16 dev tailscale0",
        "rule_removed pref 5270 from all lookup 52",
    ]);
}

fn proxy_table(verb: &str, table: u32) -> String {
    format!(
        "route {verb} local default dev lo table {table}\nrule {verb} pref 9 fwmark {table} lookup {table}\n"
    )
}

#[test]
fn ciliums_proxy_tables_come_and_go_and_an_operators_does_not() {
    let node = Node::with_uplinks();
    node.batch(proxy_table("add", 2004) + &proxy_table("add", 100));
    let daemon = Daemon::on(&node).start();
    assert!(left_out_for(&daemon, "Cilium").contains("2004"));
    assert_no_drift_after(&daemon, || drop(node.batch(proxy_table("add", 2005))));
    assert_no_drift_after(&daemon, || drop(node.batch(proxy_table("del", 2004))));
    daemon.reload_and_wait("watch.tables = [2004]");
    daemon.wait_for_finding("rule_removed", "pref 9");
    daemon.reload_and_wait("");

    // A network manager that removes foreign rules leaves the table behind.
    daemon.accept();
    node.batch(proxy_table("del", 100) + "rule del lookup 2005");
    daemon.wait_for_drift(&[
        "route_removed local default dev lo table 100",
        "rule_removed pref 9 from all fwmark 0x64 lookup 100",
        "rule_removed pref 9 from all fwmark 0x7d5 lookup 2005",
    ]);
}

#[test]
fn a_table_that_holds_only_a_route_to_a_peer_goes_with_its_rule() {
    let node = Node::with_uplinks();
    node.batch("link add overlay up type vxlan id 1 dstport 4789 dev wan0\naddr add 10.50.0.0/32 dev overlay");
    let peer = |verb: &str, id: u8| {
        format!(
            "route {verb} 10.50.{id}.0/24 via 10.50.{id}.0 dev overlay onlink table 10{id}
             rule {verb} pref 10{id} to 10.50.{id}.0/24 lookup 10{id}\n"
        )
    };
    node.batch(peer("add", 1) + &peer("add", 2));
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || drop(node.batch(peer("del", 1) + &peer("add", 3))));
    node.ip("rule del pref 102");
    daemon.wait_for_finding("rule_removed", "pref 102");
}

#[test]
fn host_routes_to_peers_go_with_their_own_table_or_in_strongswans() {
    let node = Node::with_uplinks();
    let host = |verb: &str, id: u8| {
        format!(
            "route {verb} 10.60.0.{id} via 192.0.2.2{id} table 10{id}\nrule {verb} fwmark {id} lookup 10{id}\n"
        )
    };
    node.batch(host("add", 1) + &host("add", 2) + "rule add pref 220 lookup 220");
    node.batch("route add 10.61.0.1 via 192.0.2.1 table 220\nroute add 10.62.0.0/16 via 192.0.2.1 table 220");
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || {
        node.batch(
            host("del", 1)
                + "route del 10.61.0.1 table 220\nroute add 10.61.0.2 via 192.0.2.1 table 220",
        );
    });
    node.batch("route flush table 102\nroute del 10.62.0.0/16 table 220");
    daemon.wait_for_finding("route_removed", "10.60.0.2");
    daemon.wait_for_finding("route_removed", "10.62.0.0/16");
}
