//! Permanent neighbours.

use netdrift_tests::traffic::Attempt;
use netdrift_tests::{Daemon, Run, lines};

use super::controls::undo_all;
use super::{FAR_SERVER, Site, read_now};

#[test]
fn permanent_neighbours_are_drift_and_a_new_one_for_a_gateway_is_a_warning() {
    let site = Site::new();
    site.node.batch("neigh add 192.0.2.20 lladdr 02:00:00:00:00:20 dev wan0\nneigh add 2001:db8:1::21 lladdr 02:00:00:00:00:21 dev wan0");
    let (daemon, table) = (Daemon::on(&site.node).start(), || {
        site.node.sh("ip neigh show nud permanent | sort").stdout
    });
    let before = table();
    Attempt::to(FAR_SERVER).hold(&site.node);
    for (command, kind, subject, severity) in [
        (
            "replace 192.0.2.1 lladdr 02:00:00:00:00:99",
            "neighbour_added",
            "wan0 192.0.2.1",
            "warning",
        ),
        ("add 192.0.2.30 lladdr 02:00:00:00:00:30", "neighbour_added", "wan0 192.0.2.30", "info"),
        (
            "replace 192.0.2.20 lladdr 02:00:00:00:00:22",
            "neighbour_changed",
            "wan0 192.0.2.20",
            "warning",
        ),
        ("del 2001:db8:1::21", "neighbour_removed", "wan0 2001:db8:1::21", "warning"),
    ] {
        let ip = site.as_login(&format!("ip neigh {command} dev wan0"));
        let finding = daemon.wait_for_finding(kind, subject);
        assert_eq!(
            (&finding["severity"], &finding["actor"]["pid"]),
            (&severity.into(), &ip.pid.into()),
            "{finding:#}"
        );
    }
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    undo_all(&daemon);
    assert_eq!(table(), before);
    Attempt::to(FAR_SERVER).hold(&site.node);

    // A new MAC takes the entries away, and so does the command that sets it back.
    site.node.batch("link set wan0 address 02:00:00:00:00:10\nneigh add 192.0.2.20 lladdr 02:00:00:00:00:20 dev wan0");
    site.node.ip("neigh add 192.0.2.30 lladdr 02:00:00:00:00:30 dev wan0");
    daemon.wait_for_drift(&[
        "neighbour_added wan0 192.0.2.30",
        "neighbour_removed wan0 2001:db8:1::21",
        "setting_changed wan0 mac_in_use",
    ]);
    undo_all(&daemon);
    assert_eq!(table(), before);

    daemon.reload_and_wait("ignore.sections = ['neighbours']");
    daemon.assert_ignores(|| drop(site.node.ip("neigh flush dev wan0 nud permanent")));
}

#[test]
fn a_link_that_is_made_again_gets_its_queue_and_its_neighbours_back() {
    let site = Site::new();
    site.add_bridge();
    site.node.sh("tc qdisc add dev docker0 root pfifo limit 77; ip neigh add 172.17.0.9 lladdr 02:00:00:00:00:09 dev docker0");
    let daemon = Daemon::on(&site.node).start();
    let ip = site.as_login("ip link del docker0");
    assert_eq!(daemon.wait_for_finding("neighbour_removed", "docker0")["actor"]["pid"], ip.pid);
    site.node.sh(&daemon.cli("status --undo").outcome().stdout);
    daemon.wait_for_drift(&[]);
    let shown = site.node.sh("tc qdisc show dev docker0; ip neigh show dev docker0").stdout;
    assert!(
        shown.contains("limit 77p") && shown.contains("02:00:00:00:00:09 PERMANENT"),
        "{shown}"
    );
}

#[test]
fn the_entries_of_overlays_and_workloads_and_learnt_ones_are_no_change() {
    let site = Site::new();
    site.node.ip("link add flannel.1 up type vxlan id 1 dstport 8472");
    let _pod = site.add_pod(2);
    for events in ["ebpf", "netlink"] {
        let daemon = Daemon::on(&site.node).events(events).start();
        daemon.assert_ignores(|| {
            site.node.batch(lines(2..12, |n| {
                format!("neigh replace 10.244.{n}.0 lladdr 02:00:00:00:01:{n:02} dev flannel.1")
            }));
            site.node.ip("neigh replace 10.244.0.2 lladdr 02:00:00:00:02:02 dev cali2");
            Attempt::to(FAR_SERVER).hold(&site.node);
            site.node.ip("neigh flush dev wan0");
        });
        // A workload's link that the config names later is adopted with its entry.
        daemon.reload_and_wait("watch.interfaces = ['cali2']");
        read_now(&daemon);
        daemon.cli("status").succeed();
    }
}
