//! `status --undo` brings the baseline back, and leaves what could cut the node off.

mod failover;
mod very_objects;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use netdrift_tests::{Daemon, Node, Run, eventually, json};

/// Waits for the daemon to have seen `changes`, and returns the script.
fn script_after(daemon: &Daemon, changes: &str) -> String {
    daemon.node().batch(changes);
    // The daemon answers this from a read that began after the changes had settled.
    daemon.cli("accept --dry-run").succeed();
    daemon.cli("status --undo").outcome().stdout
}

fn commands(script: &str) -> Vec<&str> {
    script.lines().filter(|line| !line.starts_with('#')).collect()
}

#[track_caller]
fn run(daemon: &Daemon, script: &str, left: &[&str]) {
    let outcome = daemon.node().command("sh").input(script).succeed();
    assert_eq!(outcome.stderr, "", "{script}");
    daemon.wait_for_drift(left);
}

#[test]
fn each_finding_has_its_commands_and_nothing_is_run() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    assert_eq!(commands(&daemon.cli("status --undo").succeed().stdout), [""; 0]);
    let script = script_after(&daemon, "link set wan0 mtu 1400\nrule add pref 100 lookup 100");
    assert!(!script.contains("WARNING"), "{script}");
    assert_eq!(
        commands(&script),
        ["ip link set dev wan0 mtu 1500", "ip rule del pref 100 lookup 100"]
    );
    let finding = daemon.wait_for_finding("link_changed", "wan0 mtu");
    assert_eq!(finding["undo"], json!(["ip link set dev wan0 mtu 1500"]));
    run(&daemon, &script, &[]);
}

#[test]
fn a_script_that_moves_a_path_starts_with_a_warning() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let script = script_after(&daemon, "route replace default via 198.51.100.1");
    assert!(
        script.starts_with("# WARNING") && script.contains("internet ipv4: via 198.51.100.1"),
        "{script}"
    );
    let replace = "ip route replace default via 192.0.2.1 dev wan0";
    assert_eq!(commands(&script), [replace]);
    assert_eq!(daemon.wait_for_finding("path_changed", "internet")["undo"], json!([replace]));
    run(&daemon, &script, &[]);
}

#[test]
fn a_link_that_went_down_comes_back_with_its_addresses_and_routes() {
    let node = Node::with_uplinks();
    node.batch("route add ::/0 via 2001:db8:1::1\nroute add 10.0.0.0/8 via 192.0.2.2 mtu lock 1300 rtt 20ms");
    let daemon = Daemon::on(&node).start();
    run(&daemon, &script_after(&daemon, "link set wan0 down"), &[]);
}

#[test]
fn secondary_addresses_that_a_deletion_takes_are_restored() {
    for promote in ["0", "1"] {
        let node = Node::with_uplinks();
        node.sysctl("ipv4/conf/all/promote_secondaries", "0");
        node.sysctl("ipv4/conf/wan0/promote_secondaries", promote);
        let daemon = Daemon::on(&node).config("[ignore]\naddresses = [\"192.0.2.77\"]").start();
        let script = script_after(
            &daemon,
            "addr del 192.0.2.10/24 dev wan0
             addr add 192.0.2.99/24 dev wan0
             addr add 192.0.2.77/24 dev wan0
             addr add 192.0.2.10/24 dev wan0
             route add default via 192.0.2.1\n",
        );
        run(&daemon, &script, &[]);
        let addresses = node.ip("-4 addr show dev wan0").stdout;
        assert!(
            addresses.contains("192.0.2.77/24") && !addresses.contains("192.0.2.99"),
            "{addresses}"
        );
    }
}

#[test]
fn a_new_lease_is_left_with_its_routes_and_the_old_one_is_not_taken_back() {
    let node = Node::with_uplinks();
    node.ip("addr change 192.0.2.10/24 dev wan0 valid_lft 900 preferred_lft 900");
    let mut daemon = Daemon::on(&node).start();
    // After a restart, only the stored baseline can tell that the address was a lease.
    daemon.restart();
    let script = script_after(
        &daemon,
        "addr del 192.0.2.10/24 dev wan0
         addr add 203.0.113.7/24 dev wan0 valid_lft 900 preferred_lft 900
         route add default via 203.0.113.1
         link set wan1 mtu 1400\n",
    );
    assert_eq!(commands(&script), ["ip link set dev wan1 mtu 1500"], "{script}");
    for why in ["203.0.113.7 is leased", "192.0.2.10 was leased", "route_changed default"] {
        assert!(script.contains(why), "{why}: {script}");
    }
}

#[test]
fn a_route_that_a_person_changed_on_a_leased_link_is_undone() {
    let node = Node::with_uplinks();
    node.ip("addr change 192.0.2.10/24 dev wan0 valid_lft 900 preferred_lft 900");
    let daemon = Daemon::on(&node).events("ebpf").start();
    run(&daemon, &script_after(&daemon, "route replace default via 192.0.2.2"), &[]);
    let script = script_after(&daemon, "route replace default via 192.0.2.3 proto dhcp");
    assert_eq!(commands(&script), [""; 0], "{script}");
}

#[test]
fn what_would_take_a_floating_address_an_advertised_route_or_ports_is_a_comment() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node)
        .config("[[floating]]\nname = \"vip\"\naddress = \"203.0.113.100\"")
        .start();
    let script = script_after(
        &daemon,
        "addr add 203.0.113.5/24 dev wan1
         addr add 203.0.113.100/24 dev wan1
         route add ::/0 via fe80::1 dev wan0 proto ra
         addr add 2001:db8:7::5/64 dev wan0 nodad mngtmpaddr valid_lft 900 preferred_lft 900
         link add docker0 up type bridge
         addr add 172.17.0.1/16 dev docker0
         link add guest0 master docker0 type veth peer name guest1\n",
    );
    assert_eq!(commands(&script), [""; 0], "{script}");
    for why in [
        "203.0.113.100 is floating",
        "the router that advertises",
        "::5 is advertised",
        "its ports, such as guest0",
    ] {
        assert!(script.contains(why), "{why}: {script}");
    }
}

#[test]
fn the_way_out_stays_while_the_baselines_cannot_come_back() {
    let (node, far) = (Node::with_uplinks(), Node::empty());
    node.ip(&format!("link set sw0 netns {} up", far.pid()));
    node.wait_for_carrier("wan0");
    let daemon = Daemon::on(&node).start();
    far.ip("link set sw0 down");
    daemon.wait_for_finding("link_changed", "wan0 carrier");
    let script = script_after(
        &daemon,
        "addr add 203.0.113.7/24 dev wan1\nroute replace default via 203.0.113.1",
    );
    assert_eq!(commands(&script), [""; 0], "{script}");
    assert!(script.contains("the node's way out depends on it"), "{script}");

    far.ip("link set sw0 up");
    eventually("carrier", || !daemon.drift().iter().any(|line| line.contains("carrier")));
    run(&daemon, &daemon.cli("status --undo").outcome().stdout, &[]);
}

#[test]
fn status_promises_no_commands_for_a_pulled_cable_or_a_lease() {
    let (node, far) = (Node::with_uplinks(), Node::empty());
    node.ip(&format!("link set sw0 netns {} up", far.pid()));
    node.wait_for_carrier("wan0");
    let daemon = Daemon::on(&node).start();
    let advice = || daemon.cli("status").outcome().stdout.lines().last().unwrap().to_owned();
    script_after(&daemon, "addr add 203.0.113.7/24 dev wan1 valid_lft 900 preferred_lft 900");
    assert!(advice().starts_with("netdrift has no command"), "{}", advice());

    // The command for another finding does not bring the path back.
    node.ip("link set wan1 mtu 1400");
    far.ip("link set sw0 down");
    daemon.wait_for_finding("path_lost", "internet");
    assert!(advice().starts_with("This is no setting"), "{}", advice());
}

#[test]
fn status_promises_no_commands_for_a_path_that_went_with_its_lease() {
    let node = Node::with_uplinks();
    node.ip("addr change 192.0.2.10/24 dev wan0 valid_lft 900 preferred_lft 900");
    let daemon = Daemon::on(&node).start();
    script_after(&daemon, "addr del 192.0.2.10/24 dev wan0\nlink set wan1 mtu 1400");
    let status = daemon.cli("status").outcome().stdout;
    assert!(status.lines().last().unwrap().starts_with("netdrift has no command"), "{status}");
}

#[test]
fn a_deleted_bridge_is_made_again_with_its_guests_and_a_renamed_link_gets_its_name_back() {
    let node = Node::with_uplinks();
    node.batch(
        "link add br0 up type bridge
         addr add 172.17.0.1/16 dev br0
         link add guest0 up master br0 type veth peer name guest1
         link add vx0 link wan0 up type vxlan id 7 dstport 4789 dev wan0 remote 192.0.2.20\n",
    );
    let daemon = Daemon::on(&node).start();
    let changes = "link del br0\nlink del vx0\nlink set wan1 down\nlink set wan1 name other up";
    run(&daemon, &script_after(&daemon, changes), &[]);
    assert_eq!(node.ip_json("link show guest0")[0]["master"], "br0");
}

#[test]
fn a_name_is_never_run() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    for name in [&b"$(x);y"[..], b"a'`x`\"", b"-n\xff\x1b", b"up"] {
        let mut ip = node.command("ip");
        ip.args(["link", "add", "name"])
            .arg(OsStr::from_bytes(name))
            .args(["type", "bridge"])
            .succeed();
    }
    run(&daemon, &script_after(&daemon, ""), &[]);
}

#[test]
fn the_only_way_out_stays_though_the_baseline_has_none() {
    let node = Node::with_uplinks();
    node.ip("route del default");
    let daemon = Daemon::on(&node).start();
    let script = script_after(&daemon, "route add default via 192.0.2.1\nlink set wan1 mtu 1400");
    assert_eq!(commands(&script), ["ip link set dev wan1 mtu 1500"], "{script}");
    assert!(script.contains("the baseline has no way out"), "{script}");
}

#[test]
fn a_way_out_that_only_a_rule_for_https_leads_to_stays_too() {
    let node = Node::with_uplinks();
    node.batch("route del default\nrule add pref 100 ipproto tcp dport 443 lookup 100");
    let daemon = Daemon::on(&node).start();
    let script = script_after(&daemon, "route add default via 192.0.2.1 table 100");
    node.ip("route get 203.0.113.1 ipproto tcp dport 443");
    assert_eq!(commands(&script), [""; 0], "{script}");
    assert!(script.contains("the baseline has no way out"), "{script}");
}

/// A new bridge has carrier, and loses it for good when its last port leaves.
#[test]
fn a_port_stays_on_a_bridge_that_would_lose_carrier_and_with_it_the_way_out() {
    let node = Node::with_uplinks();
    node.batch(
        "link add br0 up type bridge
         addr add 10.1.0.1/24 dev br0
         route replace default via 10.1.0.2",
    );
    let daemon = Daemon::on(&node).start();
    node.ip("link set wan1 master br0");
    node.wait_for_carrier("br0");
    let script = script_after(&daemon, "");
    assert_eq!(commands(&script), [""; 0], "{script}");
    assert!(script.contains("the node's way out depends on it"), "{script}");
}

#[test]
fn a_sysctl_that_follows_another_shares_its_command() {
    let node = Node::with_uplinks();
    node.sysctl("ipv4/ip_forward", "1");
    let daemon = Daemon::on(&node).start();
    node.sysctl("ipv4/ip_forward", "0");
    let script = script_after(&daemon, "");
    assert!(!script.contains("# Left"), "{script}");
    run(&daemon, &script, &[]);
}
