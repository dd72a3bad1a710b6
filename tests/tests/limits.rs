//! Past a stated limit, a metric and a log line say so, and the daemon carries on.

use netdrift_tests::{Daemon, Node, Run, assert_actor, host, lines, local_routes, text};

fn exceeded(limit: &str) -> String {
    format!("netdrift_limit_exceeded{{limit=\"{limit}\"}}")
}

#[track_caller]
fn assert_exceeds(daemon: &Daemon, limit: &str) {
    daemon.wait_for_metric(&exceeded(limit), 1);
    daemon.wait_for_line(&["limit", limit.rsplit('_').next().unwrap()]);
}

#[test]
fn series_are_capped_and_findings_still_counted() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.batch(lines(0..300, |n| format!("addr add 10.0.{}.{}/32 dev wan1", n / 200, n % 200)));
    daemon.wait_for_metric("netdrift_findings", 300);
    assert_exceeds(&daemon, "series");
    for name in ["netdrift_finding_info", "netdrift_address_info"] {
        assert_eq!(daemon.metrics().select(name).len(), 250);
    }

    node.ip("addr flush dev wan1 to 10.0.0.0/8");
    daemon.wait_for_metric(&exceeded("series"), 0);
}

#[test]
fn findings_are_capped_and_the_worst_are_kept() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.batch(local_routes(10_100, "wan1") + "route del default");
    assert_exceeds(&daemon, "findings");
    daemon.wait_for_finding("route_removed", "default");
    assert_eq!(daemon.findings().len() - daemon.path_drift().len(), 10_000);

    daemon.accept();
    daemon.wait_for_metric(&exceeded("findings"), 0);
}

#[test]
fn too_many_routes_fail_the_check_until_they_go() {
    const CHECK: &str = r#"netdrift_check_success{source="kernel"}"#;
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    daemon.process.pause();
    node.batch(local_routes(100_100, "wan1"));
    daemon.process.resume();
    assert_exceeds(&daemon, "routes");
    assert_eq!(daemon.metric(CHECK), 0.0);
    assert!(daemon.drift().iter().all(|finding| !finding.contains("removed")));

    node.ip("link del wan1");
    daemon.wait_for_finding("link_removed", "wan1");
    assert_eq!(daemon.metric(CHECK), 1.0);
    assert_eq!(daemon.metric(&exceeded("routes")), 0.0);
}

#[test]
fn a_node_with_200_000_static_routes_keeps_working_and_says_what_it_leaves_out() {
    let node = Node::with_uplinks();
    node.ip("route add 203.0.113.0/25 via 192.0.2.51");
    let mut daemon = Daemon::on(&node).start();
    node.ip("route del 203.0.113.0/25");
    let open = "route_removed 203.0.113.0/25 via 192.0.2.51 dev wan0";
    daemon.wait_for_drift(&[open]);
    daemon.stop();
    node.batch(lines(0..200_000, |n| format!("route add {}/32 via 198.51.100.1", host(n))));
    daemon.restart();

    assert_exceeds(&daemon, "static_routes");
    let status = daemon.status();
    let why = text(&status["snapshot"]["sections"]["routes"]["error"]);
    assert!(why.contains("left out") && why.contains("ignore.routes"), "{why}");
    assert_eq!(daemon.metric("netdrift_check_success"), 3.0);
    assert_eq!(daemon.drift(), [open]);
    let ip = node.ip("route del default");
    assert_actor(&daemon.wait_for_finding("path_lost", "internet ipv4"), "ip", &ip);
    node.ip("route add default via 192.0.2.1");

    daemon.reload_and_wait("ignore.routes = ['10.0.0.0/8']");
    daemon.wait_for_metric(&exceeded("static_routes"), 0);
    daemon.wait_for_drift(&[open]);
    node.ip("route add 203.0.113.0/25 via 192.0.2.51");
    daemon.wait_for_drift(&[]);
    assert_eq!(daemon.cli("status").outcome().code, Some(0));
}
