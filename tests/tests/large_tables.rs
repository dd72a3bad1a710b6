//! The daemon reads only what changed in a large table, and gets the same result as from a full
//! dump.

use netdrift_tests::{Daemon, Node, Run, bgp_routes, eventually, host, lines, overflow, seeded};

const WALKS: &str = "netdrift_table_walks_total";

/// Makes a node with large route tables in both address families.
fn router() -> Node {
    let node = Node::with_uplinks();
    node.batch(bgp_routes(0..20_000, "192.0.2.1"));
    node.batch(lines(0..10_000, |n| {
        format!("route add 2a00:{n:x}::/32 via 2001:db8:1::1 proto bgp")
    }));
    node.ip("route add default via 2001:db8:1::1");
    node
}

#[track_caller]
fn assert_equals_a_fresh_read(daemon: &Daemon, after: &str) {
    eventually(&format!("the fresh snapshot after `{after}`"), || {
        let mut snapshot = daemon.node().netdrift("snapshot --json --config");
        snapshot.arg(daemon.config_file()).succeed().json() == daemon.view().0
    });
}

/// Checks that the daemon follows each command without a dump of the table. Each command must
/// change the digest.
#[track_caller]
fn assert_read_in_part(daemon: &Daemon, commands: &str) {
    let walks = daemon.metric(WALKS);
    assert!(walks > 0.0, "no table is large");
    for command in commands.lines().map(str::trim) {
        let before = daemon.view().0["digest"].take();
        daemon.node().ip(command);
        eventually(command, || daemon.view().0["digest"] != before);
        assert_equals_a_fresh_read(daemon, command);
        assert_eq!(daemon.metric(WALKS), walks, "{command}");
    }
}

#[test]
fn a_router_walks_its_table_for_no_ordinary_change() {
    for events in ["ebpf", "netlink"] {
        let config = "[watch]\nroutes = [\"11.0.0.0/16\"]";
        let daemon = Daemon::on(&router()).config(config).events(events).start();
        assert_read_in_part(
            &daemon,
            "addr add 203.0.113.7/24 dev wan0
             addr add 2001:db8:2::7/64 dev wan1 nodad
             addr add 2001:db8:3::7/128 dev wan1 nodad
             route replace default via 192.0.2.2
             route add default via 198.51.100.1 metric 50
             route add 128.0.0.0/1 via 198.51.100.1 mtu 1400
             route replace default via 2001:db8:2::1
             route replace ::/0 nexthop via 2001:db8:1::1 nexthop via 2001:db8:2::1
             route add 10.9.0.0/16 via 203.0.113.1 src 203.0.113.7
             route add default via 198.51.100.1 table 100
             route replace 11.0.7.0/24 via 192.0.2.3 proto bgp
             route del 11.0.8.0/24
             rule add from 198.51.100.10 table 100
             addr del 203.0.113.7/24 dev wan0
             route replace ::/0 via 2001:db8:1::1
             link set wan1 down
             link del wan1",
        );
    }
}

#[test]
fn what_no_look_up_shows_takes_a_walk_of_that_family_alone() {
    let daemon = Daemon::on(&router()).start();
    let walks = daemon.metric(WALKS);
    daemon.node().ip("route add ::/0 via 2001:db8:1::2 metric 2000");
    daemon.wait_for_drift(&["route_added default via 2001:db8:1::2 dev wan0 metric 2000"]);
    assert_eq!(daemon.metric(WALKS), walks + 1.0);
}

#[test]
fn a_route_that_a_routing_daemon_replaces_in_silence_is_missed_by_no_read() {
    let node = router();
    node.ip("route add 10.9.0.0/16 via 192.0.2.1");
    let daemon = Daemon::on(&node).events("ebpf").start();
    node.batch("route replace 10.9.0.0/16 via 192.0.2.2 proto bgp\nlink set wan1 mtu 1400");
    daemon.wait_for_drift(&[
        "link_changed wan1 mtu",
        "route_removed 10.9.0.0/16 via 192.0.2.1 dev wan0",
    ]);
}

#[test]
fn lost_events_and_an_accept_take_a_walk() {
    let node = router();
    let daemon = Daemon::on(&node).events("ebpf").start();
    let walks = daemon.metric(WALKS);
    daemon.process.pause();
    node.batch(overflow("sw1"));
    node.ip("route add 10.9.0.0/16 via 192.0.2.1");
    daemon.process.resume();
    daemon.wait_for_drift(&["route_added 10.9.0.0/16 via 192.0.2.1 dev wan0"]);
    let after_loss = daemon.metric(WALKS);
    assert!(after_loss > walks);
    daemon.accept();
    assert!(daemon.metric(WALKS) > after_loss);
}

#[test]
fn a_container_host_asks_only_for_touched_and_covered_links() {
    let node = Node::with_uplinks();
    node.batch(lines(0..300, |n| format!("link add va{n} type veth peer name vb{n}")));
    node.batch(lines(0..6000, |n| format!("addr add {}/32 dev va{}", host(n), 10 + n % 100)));
    let daemon = Daemon::on(&node).events("ebpf").start();
    assert_read_in_part(
        &daemon,
        "addr add 192.0.2.100/32 dev wan0
         link add docker0 type bridge
         link set wan1 master docker0
         addr add 203.0.113.7/24 dev va10
         link set va10 name uplink
         link del vb10
         link del docker0",
    );
    // The kernel announces neither of these changes.
    node.sysctl("ipv4/conf/wan0/arp_ignore", "1");
    node.batch("link set wan1 down\nlink set wan1 txqueuelen 77");
    daemon.wait_for_finding("sysctl_changed", "wan0.arp_ignore");
    assert_equals_a_fresh_read(&daemon, "silent changes");
}

#[test]
fn many_watched_routes_are_stored_at_a_stop_so_that_the_next_start_tells_what_changed() {
    let node = router();
    let mut daemon = Daemon::on(&node).config("[watch]\nroutes = [\"11.0.0.0/8\"]").start();
    assert_read_in_part(&daemon, "route replace 11.3.7.0/24 via 192.0.2.3 proto bgp");
    let stored = daemon.state_dir().join("findings.json");
    let has_finding =
        || std::fs::read_to_string(&stored).ok().filter(|own| own.contains("192.0.2.3"));
    assert!(eventually("the stored finding", has_finding).len() < 10_000);
    daemon.stop();
    node.ip("route del 11.4.0.0/24");
    daemon.respawn();
    daemon.wait_until_ready();
    daemon.wait_for_entry("route", "removed", "11.4.0.0/24 via 192.0.2.1 dev wan0");
}

/// The daemon edits its last paths and snapshot, and `netdrift snapshot` looks everything up afresh. A poll
/// would mend a missed change, but comes only after a wait here has failed.
#[test]
fn after_random_changes_every_path_and_fact_equals_a_fresh_read() {
    let (node, mut random) = (Node::with_uplinks(), seeded());
    node.batch(lines(0..600, |n| {
        format!("route add 10.{}.{}.0/24 via 192.0.2.1", n / 150, n % 150)
    }));
    node.batch(lines(0..20, |n| format!("route add 2a00:{n:x}::/32 via 2001:db8:1::1")));
    node.batch(lines(0..250, |n| format!("link add va{n} type veth peer name vb{n}")));
    let daemon = Daemon::on(&node).config("[debounce]\nquiet = \"5ms\"").start();
    let objects = [
        "route # 10.0.0.0/14 via 198.51.100.1",
        "route # 10.1.7.0/25 via 198.51.100.1",
        "route # 10.1.7.0/24 via 192.0.2.2 metric 5 mtu 1300",
        "route # 10.2.0.0/16 dev wan1 table 100",
        "route # default via 198.51.100.1 table 100",
        "route # blackhole 10.3.0.0/16 table 100",
        "route # 10.3.9.0/24 via 192.0.2.1",
        "route # 172.20.0.0/16 dev mv0",
        "route # 2a00::/16 via 2001:db8:1::2 mtu 1450",
        "rule # pref 10 to 10.2.0.0/17 lookup 100",
        "rule # pref 11 from 198.51.100.10 lookup 100",
        "rule # pref 12 not to 10.0.0.0/15 lookup 100",
        "rule # pref 5 to 10.3.0.0/16 goto 12",
        "addr # 192.0.2.10/24 dev wan0",
        "addr # 192.0.2.9/23 dev wan0",
        "addr # 10.1.7.1/32 dev wan1",
        "addr # 10.0.3.1/24 dev va1",
        "addr # 172.21.0.1/24 dev mv0",
        "addr # 2a00:3::1/64 dev wan1 nodad",
        "link # dev mv0 link wan1 up type macvlan",
    ];
    let settings = [
        "wan1 down",
        "wan1 up",
        "sw1 down",
        "sw1 up",
        "va1 up",
        "vb1 up",
        "vb1 down",
        "wan0 mtu 1400",
        "wan0 mtu 1500",
    ];
    for turn in 0..120 {
        let command = match random.usize(..objects.len() + settings.len()) {
            n if n < objects.len() => {
                objects[n].replace('#', ["add", "add", "del"][random.usize(..3)])
            }
            n => format!("link set {}", settings[n - objects.len()]),
        };
        // Many commands make no sense at the time, and fail. The second line always starts a read.
        let batch = format!("{command}\nlink set wan1 mtu {}\n", 1300 + turn);
        node.command("ip").args(["-force", "-batch", "-"]).input(batch).outcome();
        assert_equals_a_fresh_read(&daemon, &format!("{command}, in turn {turn}"));
    }
}
