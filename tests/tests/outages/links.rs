use netdrift_tests::{Node, Run, assert_actor, eventually_eq, json, lines};

use super::{assert_causes, assert_findings_of, start, undo};

const BRIDGE: &str = "link add br0 up type bridge\naddr add 10.9.0.1/24 dev br0\n";

#[test]
fn guests_that_stay_detached_from_a_new_bridge_are_a_finding_until_they_rejoin_or_go() {
    let node = Node::with_uplinks();
    node.batch(BRIDGE);
    let mut daemon = start(&node, "");
    // The bridge goes right after the guests have joined, so no read sees them on it.
    node.batch(lines(0..3, |n| {
        format!("link add guest{n} up master br0 type veth peer name in{n}")
    }));
    let culprit = node.ip_called("culprit").input("link del br0").succeed();
    daemon.wait_for_finding("link_removed", "br0");
    node.batch(BRIDGE);
    let findings = assert_findings_of(&daemon, ("culprit", &culprit), &["port_detached br0"]);
    assert_eq!(findings[0]["values"]["ports"], json!(["guest0", "guest1", "guest2"]));

    daemon.restart();
    node.batch("link set guest0 master br0\nlink del guest1");
    eventually_eq("one port", json!(["guest2"]), || daemon.findings()[0]["values"]["ports"].take());
    assert_actor(&daemon.findings()[0], "culprit", &culprit);
    undo(&daemon, "link set guest2 master br0");

    daemon.stop();
    node.batch(format!("link del br0\n{BRIDGE}"));
    daemon.restart();
    assert_eq!(daemon.drift(), ["port_detached br0"]);
    daemon.accept();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_link_that_is_made_anew_with_another_setting_is_a_warning() {
    let vxlan = "type vxlan id 42 dstport 4789 local 192.0.2.10 remote 192.0.2.20 dev wan0";
    let macvlan = "link wan0 type macvlan mode bridge";
    for (kind, [old, new], setting) in [
        (vxlan, ["id 42", "id 43"], "id"),
        (vxlan, ["4789", "8472"], "port"),
        (vxlan, ["192.0.2.10", "198.51.100.10"], "local"),
        (vxlan, ["192.0.2.20", "192.0.2.21"], "remote"),
        (vxlan, ["wan0", "wan1"], "parent"),
        (macvlan, ["wan0", "wan1"], "parent"),
        (macvlan, ["bridge", "private"], "mode"),
    ] {
        let node = Node::with_uplinks();
        node.ip(&format!("link add x0 {kind}"));
        let daemon = start(&node, "");
        let anew = format!("link del x0\nlink add x0 {}", kind.replace(old, new));
        let finding =
            &assert_causes(&daemon, &anew, &[&format!("setting_changed x0 {setting}")])[0];
        let [old, new] = [old, new].map(|words| words.trim_start_matches("id "));
        assert_eq!(finding["values"]["drift"], json!({"old": old, "new": new}));
        assert_eq!(finding["severity"], "warning");
    }
}

#[test]
fn a_link_that_comes_or_goes_brings_no_finding_for_its_settings_or_sysctls() {
    let node = Node::with_uplinks();
    node.ip("link add vx0 type vxlan id 42 dstport 4789");
    node.sysctl("ipv4/conf/vx0/rp_filter", "1");
    let daemon = start(&node, "");
    assert_causes(
        &daemon,
        "link del vx0\nlink add vx1 type vxlan id 43 dstport 4789",
        &["link_removed vx0", "link_added vx1"],
    );
}

#[test]
fn a_tunnels_new_mac_is_history_with_its_actor() {
    let node = Node::with_uplinks();
    node.ip("link add flannel.1 up type vxlan id 1 dstport 8472 dev wan0");
    let daemon = start(&node, "");
    let digest = daemon.status()["digest"].take();
    let ip = node.ip("link set flannel.1 address 02:00:00:00:00:22");
    assert_actor(&daemon.wait_for_entry("setting", "changed", "mac 02:00:00:00:00:22"), "ip", &ip);
    assert_eq!((daemon.drift().len(), daemon.status()["digest"].take()), (0, digest));
}

#[test]
fn a_setting_that_changed_while_its_link_was_down_does_not_name_who_brought_it_up() {
    let node = Node::with_uplinks();
    node.ip("link add vx0 up type vxlan id 42 dstport 4789 remote 192.0.2.7");
    let daemon = start(&node, "");
    let change = "link set vx0 type vxlan remote 192.0.2.8";
    assert_causes(&daemon, change, &["setting_changed vx0 remote"]);
    undo(&daemon, "link set vx0 type vxlan remote 192.0.2.7");

    node.batch(format!("link set vx0 down\n{change}"));
    node.ip_called("bystander").input("link set vx0 up").succeed();
    daemon.wait_for_drift(&["setting_changed vx0 remote"]);
    assert_eq!(daemon.findings()[0]["actor"]["kind"], "unknown");
}
