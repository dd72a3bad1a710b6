//! `baseline.accept_after` under a clock that is set.

use netdrift_tests::{Daemon, Node, vm};
use rustix::time::{ClockId, Timespec, clock_gettime, clock_settime};

fn step_clock(hours: i64) {
    assert!(vm::inside());
    let now = clock_gettime(ClockId::Realtime);
    clock_settime(ClockId::Realtime, Timespec { tv_sec: now.tv_sec + hours * 3600, ..now })
        .unwrap();
}

#[test]
#[ignore = "sets the clock, so `kernels` runs it in a VM"]
fn elapsed_time_decides_when_drift_is_accepted() {
    let after = |time: &str| format!("[baseline]\nsettle = \"0s\"\naccept_after = \"{time}\"");
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).events("netlink").config(&after("1h")).start();
    node.ip("link add docker0 type bridge");
    daemon.wait_for_drift(&["link_added docker0"]);

    step_clock(2);
    daemon.reload(&after("1h"));
    daemon.wait_for_line(&["the config is reloaded"]);
    assert_eq!(daemon.drift(), ["link_added docker0"]);
    daemon.restart();
    assert_eq!(daemon.drift(), ["link_added docker0"]);

    step_clock(-4);
    daemon.reload(&after("5s"));
    daemon.wait_for_drift(&[]);
}
