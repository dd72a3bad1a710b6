//! Past a stated limit, a metric and a log line say so, and the daemon carries on.

use netdrift_tests::{Daemon, Node, lines, local_routes};

fn exceeded(limit: &str) -> String {
    format!("netdrift_limit_exceeded{{limit=\"{limit}\"}}")
}

#[track_caller]
fn assert_exceeds(daemon: &Daemon, limit: &str) {
    daemon.wait_for_metric(&exceeded(limit), 1);
    daemon.wait_for_line(&["limit", limit]);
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
    assert_eq!(daemon.findings().len(), 10_000);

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
