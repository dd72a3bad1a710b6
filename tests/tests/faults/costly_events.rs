//! A single message that affects many routes does not hold the daemon up.

use std::time::Duration;

use netdrift_tests::{Daemon, Node, assert_actor, eventually_within, host, lines};

/// The time within which a change must show: `debounce.max`, and slack for a busy machine.
const IN_TIME: Duration = Duration::from_secs(2 + 8);

fn router() -> (Node, Daemon) {
    let node = Node::with_uplinks();
    node.sysctl("ipv4/nexthop_compat_mode", "0");
    node.ip("nexthop add id 1 via 198.51.100.1 dev wan1");
    node.batch(lines(0..10_000, |n| format!("route add {}/32 nhid 1", host(n))));
    let launch = Daemon::on(&node).events("ebpf");
    let daemon = launch.config("[watch]\nroutes = [\"10.0.0.0/8\"]").start();
    (node, daemon)
}

#[test]
fn other_nexthops_hold_no_change_up() {
    let (node, daemon) = router();
    node.batch(lines(2..2002, |id| format!("nexthop add id {id} via 198.51.100.2 dev wan1")));
    let ip = node.ip("route del default");
    let finding = eventually_within(IN_TIME, "the finding", || daemon.findings().pop());
    assert_actor(&finding, "ip", &ip);
}

#[test]
fn a_nexthop_that_moves_every_route_again_and_again_holds_up_no_change_and_no_stop() {
    let (node, mut daemon) = router();
    let moves = "nexthop replace id 1 via 198.51.100.2 dev wan1\nnexthop replace id 1 via 198.51.100.1 dev wan1\n";
    node.batch(moves.repeat(1000) + "route del default");
    eventually_within(IN_TIME, "the finding", || {
        daemon.drift()
            == ["path_lost internet ipv4", "route_removed default via 192.0.2.1 dev wan0"]
    });

    let _churn = node.churn(moves.repeat(10));
    daemon.wait_for_line(&["too many events"]);
    daemon.stop();
}
