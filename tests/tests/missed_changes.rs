//! Changes that send no message, or one that other watchers have misread.

use std::time::Duration;

use netdrift_tests::{
    Daemon, Node, Run, View, assert_actor, eventually, eventually_eq, eventually_within, lines,
    tools,
};

const DEFAULT_ROUTE: &str = "default via 192.0.2.1 dev wan0";

#[test]
fn a_silently_removed_default_route_is_reported_with_its_cause() {
    for cause in [
        "link set wan0 down",
        "link set wan0 down\nlink set wan0 up",
        "link del wan0",
        "link del sw0",
        "addr flush dev wan0",
        "link set wan0 netns OTHER",
    ] {
        println!("{cause}");
        let (node, other) = (Node::with_uplinks(), Node::empty());
        let daemon = Daemon::on(&node).start();
        let commands = cause.replace("OTHER", &other.pid().to_string());
        let culprit = node.ip_called("networkd").input(commands).succeed();
        node.ip_called("bystander").input("link set wan1 mtu 1400").succeed();
        assert_actor(
            &daemon.wait_for_finding("route_removed", DEFAULT_ROUTE),
            "networkd",
            &culprit,
        );
        assert_actor(
            &daemon.wait_for_entry("route", "removed", DEFAULT_ROUTE),
            "networkd",
            &culprit,
        );
    }
}

#[test]
fn an_ipv6_route_that_goes_without_a_message_is_reported() {
    let node = Node::with_uplinks();
    node.sysctl("ipv6/route/skip_notify_on_dev_down", "1");
    node.ip("route add default via 2001:db8:1::1");
    let daemon = Daemon::on(&node).start();
    let ip = node.batch("link set wan0 down\nlink set wan0 up");
    assert_actor(&daemon.wait_for_finding("route_removed", "via 2001:db8:1::1"), "ip", &ip);
}

#[test]
fn nexthop_objects_are_resolved_and_followed() {
    for (compat_mode, events) in [("0", "ebpf"), ("1", "ebpf"), ("0", "netlink")] {
        let node = Node::with_uplinks();
        node.sysctl("ipv4/nexthop_compat_mode", compat_mode);
        let daemon = Daemon::on(&node).events(events).start();
        daemon.assert_ignores(|| {
            node.batch("nexthop add id 7 via 192.0.2.1 dev wan0\nroute replace default nhid 7");
        });

        node.ip("nexthop replace id 7 via 192.0.2.2 dev wan0");
        let replaced = "default via 192.0.2.2 dev wan0";
        eventually_eq("the new gateway", [replaced], || daemon.view().routes());

        let ip = node.ip("nexthop del id 7");
        let entry = daemon.wait_for_entry("route", "removed", replaced);
        if events == "ebpf" {
            assert_actor(&entry, "ip", &ip);
        }
        daemon.wait_for_drift(&[
            "path_lost internet ipv4",
            &format!("route_removed {DEFAULT_ROUTE}"),
        ]);
    }
}

#[test]
fn a_nexthop_that_goes_with_the_carrier_takes_its_route() {
    let node = Node::with_uplinks();
    node.batch("nexthop add id 7 via 192.0.2.1 dev wan0\nroute replace default nhid 7");
    let daemon = Daemon::on(&node).start();
    node.ip("link set sw0 down");
    daemon.wait_for_finding("route_removed", DEFAULT_ROUTE);
}

#[test]
fn replace_leaves_one_route_and_append_two() {
    let node = Node::with_uplinks();
    node.batch("route del default\nroute add 10.1.0.0/16 via 192.0.2.1");
    let daemon = Daemon::on(&node).config("[watch]\nroutes = [\"10.0.0.0/8\"]").start();
    let via = |host| format!("10.1.0.0/16 via 192.0.2.{host} dev wan0");

    node.ip("route replace 10.1.0.0/16 via 192.0.2.2");
    eventually_eq("one route", [via(2)], || daemon.view().routes());
    node.ip("route append 10.1.0.0/16 via 192.0.2.3");
    eventually_eq("two routes", [via(2), via(3)], || daemon.view().routes());
    assert_eq!(daemon.metrics().select("netdrift_finding_info").len(), daemon.drift().len());
}

#[test]
fn merged_carrier_flaps_are_counted_from_the_kernels_counter() {
    let node = Node::empty();
    // A tap has carrier only while a program holds it open.
    let _holder = node
        .command("qemu-system-x86_64")
        .args(["-machine", "none", "-nodefaults", "-display", "none", "-netdev"])
        .arg("tap,id=tap,ifname=tap0,script=no,downscript=no")
        .start();
    eventually("the tap", || node.inside("/sys/class/net/tap0").exists());
    node.ip("link set tap0 up");
    let daemon = Daemon::on(&node).config("[watch]\ninterfaces = [\"tap0\"]").start();
    let flaps = r#"netdrift_carrier_changes_total{device="tap0"}"#;
    let before = daemon.metric(flaps);

    node.batch("link set tap0 carrier off\nlink set tap0 carrier on\n".repeat(50));
    daemon.wait_for_metric(flaps, before + 100.0);
    daemon.wait_for_drift(&[]);
}

#[test]
fn an_interrupted_dump_is_never_a_removal() {
    const RESTLESS: &str = "2001:db8:5::ffff/128";
    let node = Node::with_uplinks();
    node.batch(lines(1..3000, |n| format!("addr add 2001:db8:5::{n:x}/128 dev wan1 nodad")));
    let mut daemon =
        Daemon::on(&node).config("[debounce]\nquiet = \"50ms\"\nmax = \"200ms\"").start();
    daemon.stop();

    let churn = format!(
        "while [ ! -e /run/enough ]; do
            printf 'addr add {RESTLESS} dev wan1 nodad\\naddr del {RESTLESS} dev wan1\\n'
         done | ip -batch -"
    );
    let mut churn = node.command("sh").args(["-c", &churn]).start();
    daemon.restart();
    eventually("a retry", || daemon.metric("netdrift_dump_retries_total") > 0.0);
    // The retries are bounded: another change gets through meanwhile.
    node.ip("route del default");
    daemon.wait_for_finding("route_removed", DEFAULT_ROUTE);

    node.sh("touch /run/enough");
    churn.wait();
    daemon.wait_for_drift(&["path_lost internet ipv4", &format!("route_removed {DEFAULT_ROUTE}")]);
    let mut addresses = daemon.log().into_iter().filter(|entry| entry["object"] == "address");
    assert_eq!(addresses.find(|entry| entry["value"] != RESTLESS), None);
}

#[test]
fn a_huge_link_message_hides_no_link() {
    for events in ["ebpf", "netlink"] {
        let node = Node::with_uplinks();
        node.ip("link add later0 type bridge");
        let daemon = Daemon::on(&node).events(events).start();
        let mut entries = daemon.entries_from(|| {
            node.batch(lines(0..300, |n| format!("link property add dev wan1 altname a{n:0119}")));
        });
        // The messages add up to 6 MB, which can overflow a plain socket.
        entries.retain(|entry| events == "ebpf" || entry["object"] != "gap");
        assert!(entries.is_empty(), "{entries:?}");
        assert_eq!(View(node.snapshot()).link_names(), ["later0", "lo", "wan0", "wan1"]);

        let ip = node.ip("link set wan1 mtu 1400");
        let finding = daemon.wait_for_finding("link_changed", "wan1 mtu");
        if events == "ebpf" {
            assert_actor(&finding, "ip", &ip);
        }
    }
}

#[test]
fn odd_names_stay_distinct_and_stay_text() {
    const BRIDGES: &str = r#"
        for name in 'n\377' 'n\376' 'n\\xff' 'q"b\\x.1' 'e\033[31m' 'caf\303\251'; do
            ip link add name "$(printf "$name")" type bridge
        done
        ip link set wan0 alias "$(printf 'up\377link')""#;
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    node.sh(BRIDGES);
    eventually_eq("six findings", 6, || daemon.drift().len());

    let mut names = daemon.view().link_names();
    assert_eq!(View(node.snapshot()).link_names(), names);
    names.dedup();
    assert_eq!(names.len(), 3 + 6, "{names:?}");
    assert!(names.contains(&"café".to_owned()));

    let metrics = daemon.metrics();
    assert_eq!(metrics.select("netdrift_link_up").len(), names.len());
    tools::command("promtool").args(["check", "metrics"]).input(metrics.text).succeed();
    let printed = [daemon.cli("status"), daemon.cli("log"), node.netdrift("snapshot")];
    let printed = printed.map(|mut command| command.outcome().stdout);
    daemon.accept();
    for text in printed.into_iter().chain([daemon.stop_and_read_stderr()]) {
        assert!(!text.contains(['\x1b', char::REPLACEMENT_CHARACTER]), "{text:?}");
    }

    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn vxlan_and_macvlan_links_are_decoded() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.batch(
        "link add vx0 type vxlan id 42 dstport 4789 local 192.0.2.10 dev wan0
         link add mv0 link wan0 type macvlan mode bridge",
    );
    daemon.wait_for_drift(&["link_added mv0", "link_added vx0"]);
    let view = daemon.view();
    assert!(view.link("vx0")["kind"] == "vxlan" && view.link("mv0")["kind"] == "macvlan");
    assert_eq!(daemon.metric("netdrift_decode_errors_total"), 0.0);
}

#[test]
fn a_duplicate_ipv6_address_is_unusable_and_a_finding() {
    let node = Node::with_uplinks();
    node.ip("addr add 2001:db8:4::5/64 dev sw0 nodad");
    let config = "[[network]]\nname = \"v6\"\ninterface = \"wan0\"\ncidr = \"2001:db8:4::/64\"";
    let daemon = Daemon::on(&node).config(config).start();

    node.ip("addr add 2001:db8:4::5/64 dev wan0");
    let finding = daemon.wait_for_finding("address_duplicate", "wan0 2001:db8:4::5/64");
    assert_eq!(finding["source"], "kernel");
    assert_eq!(daemon.metric("netdrift_network_ready"), 0.0);
    assert_eq!(daemon.view().addresses("wan0"), ["192.0.2.10/24", "2001:db8:1::10/64"]);

    node.ip("addr del 2001:db8:4::5/64 dev wan0");
    daemon.wait_for_metric(r#"netdrift_findings{source="kernel"}"#, 0);
}

#[test]
fn policy_routing_is_covered_and_moves_the_egress() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    assert_eq!(node.snapshot()["egress"]["ipv4"]["device"], "wan0");
    node.batch("route add default via 198.51.100.1 table 1000\nrule add pref 100 lookup 1000");
    daemon.wait_for_drift(&[
        "path_changed internet ipv4",
        "route_added default via 198.51.100.1 dev wan1 table 1000",
        "rule_added pref 100 from all lookup 1000",
    ]);
    let egress = r#"netdrift_egress_info{device="wan1",source="198.51.100.10"}"#;
    assert_eq!(daemon.metric(egress), 1.0);
    assert!(node.snapshot()["egress"]["ipv6"].is_null());
}

#[test]
fn status_works_when_deleted_rules_break_loopback() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.batch("rule add pref 100 lookup local\nrule del pref 0");
    daemon.wait_for_entry("rule", "removed", "pref 0 from all lookup local");
    daemon.accept();

    let culprit = node.ip_called("networkd").input("rule del pref 100").succeed();
    daemon.wait_for_drift(&["rule_removed pref 100 from all lookup local"]);
    assert_actor(&daemon.findings()[0], "networkd", &culprit);
}

#[test]
fn a_change_through_a_socket_from_another_namespace_is_seen() {
    let (node, other) = (Node::with_uplinks(), Node::empty());
    let daemon = Daemon::on(&node).start();
    let ip = other.ip(&format!("link add guest0 netns {} type bridge", node.pid()));
    let limit = Duration::from_secs(20);
    eventually_within(limit, "the link", || daemon.drift() == ["link_added guest0"]);
    assert_actor(&daemon.findings()[0], "ip", &ip);
}
