//! What depends on kernel modules: bridge support, and bond, VLAN and VRF links.

use std::path::Path;

use netdrift_tests::{Daemon, Node, Privilege, Run, assert_actor, eventually, json, text, vm};

const REQUIRE_BRIDGE: &str = "[require]\nbridge = true";

/// Checks that the daemon and `doctor` both find `state`, and that neither makes a link. Returns
/// the daemon and doctor's advice.
#[track_caller]
fn assert_bridge_support(node: &Node, state: &str) -> (Daemon, String) {
    let daemon = Daemon::on(node).events("netlink").config(REQUIRE_BRIDGE).start();
    let metrics = daemon.metrics();
    assert_eq!(metrics.value(&format!("netdrift_bridge_support{{state=\"{state}\"}}")), 1.0);
    assert_eq!(metrics.value("netdrift_bridge_support"), 1.0);

    // With capabilities it would try every eBPF hook, which takes a VM most of a minute.
    let mut doctor = Privilege::NoCapabilities.netdrift(node);
    doctor.args(["doctor", "--json", "--config"]);
    let report = doctor.arg(daemon.config_file()).outcome().json();
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| text(&check["name"]).contains("bridge")).unwrap();
    assert!(text(&check["detail"]).contains(state), "{check}");
    assert_eq!(check["result"] == "ok", state == "available", "{check}");

    // Indexes are not reused, so this also shows that no link came and went.
    node.ip("link add probe type veth peer name probe-far");
    assert_eq!(node.ip_json("link show probe-far")[0]["ifindex"], 2);
    (daemon, text(&check["fix"]).to_owned())
}

fn bridge_is_loaded() -> bool {
    Path::new("/sys/module/bridge").exists()
}

#[test]
fn bridges_are_available_with_every_module_file_hidden() {
    let node = Node::empty();
    Node::empty().ip("link add br0 type bridge");
    for folder in ["/sys/module", "/lib/modules"] {
        if Path::new(folder).exists() {
            node.hide(folder);
        }
    }
    node.sh("if [ -e /proc/modules ]; then mount --bind /dev/null /proc/modules; fi");
    let (daemon, _) = assert_bridge_support(&node, "available");
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
#[ignore = "loads modules, so `kernels` runs it in a VM"]
fn bridges_are_absent_then_loadable_then_available() {
    assert!(vm::inside() && !bridge_is_loaded());
    let node = Node::empty();
    node.sh("cp /lib/modules/*/modules.dep /tmp/modules.dep");
    let rewrite_index = |edit: &str| {
        node.sh(&format!("cd /lib/modules/*; sed -E '{edit}' /tmp/modules.dep > modules.dep"));
    };

    // The kernel's own modprobe looks outside the node, so the files go for the whole VM.
    node.sh("modprobe veth; mv /lib/modules /lib/modules.away");
    let (daemon, _) = assert_bridge_support(&Node::empty(), "absent");
    daemon.wait_for_finding("bridge_missing", "");
    assert_eq!(daemon.metric(r#"netdrift_requirement_met{requirement="bridge"}"#), 0.0);
    drop(daemon);
    node.sh("mv /lib/modules.away /lib/modules");

    for suffix in [".ko.zst", ".ko.gz", ".ko.xz", ".ko"] {
        rewrite_index(&format!(r"s/\.ko(\.xz)?/{suffix}/g"));
        let (_, fix) = assert_bridge_support(&Node::empty(), "loadable");
        assert!(fix.contains("modprobe bridge"), "{fix}");
        assert!(!bridge_is_loaded(), "with {suffix}");
    }

    rewrite_index("");
    let (daemon, _) = assert_bridge_support(&Node::empty(), "loadable");
    daemon.node().ip("link add br0 type bridge");
    daemon.wait_for_metric(r#"netdrift_bridge_support{state="available"}"#, 1);
    assert_eq!(daemon.metric(r#"netdrift_findings{source="config"}"#), 0.0);
}

#[test]
#[ignore = "loads modules, so `kernels` runs it in a VM"]
fn stacked_bond_vlan_and_vrf_links_are_covered() {
    let node = Node::empty();
    node.batch("link add eth0 type dummy\nlink add eth1 type dummy");
    let daemon = Daemon::on(&node).events("ebpf").start();
    node.batch(
        "link add bond0 type bond mode active-backup miimon 100
         link set eth0 master bond0
         link set eth1 master bond0
         link set bond0 up
         link add blue up type vrf table 10
         link add bond0.7 link bond0 master blue up type vlan id 7
         addr add 10.7.0.2/24 dev bond0.7
         route add default via 10.7.0.1 vrf blue",
    );
    node.wait_for_carrier("bond0.7");
    let route = "default via 10.7.0.1 dev bond0.7 table 10";
    daemon.wait_for_finding("route_added", route);
    daemon.wait_for_fingerprint(text(&node.snapshot()["fingerprint"]));
    let view = daemon.view();
    for (name, kind, master) in [
        ("eth0", "dummy", "bond0"),
        ("bond0", "bond", ""),
        ("bond0.7", "vlan", "blue"),
        ("blue", "vrf", ""),
    ] {
        let link = view.link(name);
        assert!(link["kind"] == kind && text(&link["master"]) == master, "{link}");
    }
    assert!(view.rules().iter().any(|rule| rule.contains("l3mdev")), "{view:?}");
    assert_eq!(daemon.metric("netdrift_decode_errors_total"), 0.0);
    daemon.accept();

    let ip = node.ip("link set bond0 type bond active_slave eth1");
    assert_actor(&daemon.wait_for_entry("setting", "changed", "active_member eth1"), "ip", &ip);
    assert_eq!(daemon.drift(), [""; 0]);

    let ip = node.ip("link del bond0");
    assert_actor(&daemon.wait_for_finding("link_removed", "bond0.7"), "ip", &ip);
    assert_actor(&daemon.wait_for_finding("route_removed", route), "ip", &ip);
}

#[test]
#[ignore = "loads modules, so `kernels` runs it in a VM"]
fn stacked_links_that_get_other_settings_are_drift() {
    let node = Node::empty();
    node.batch(
        "link add eth0 type dummy
         link add eth1 type dummy
         link add bond1 type bond mode active-backup
         link add vlan7 link eth0 type vlan id 7
         link add blue type vrf table 10",
    );
    let daemon = Daemon::on(&node).events("ebpf").start();
    let ip = node.batch(
        "link del bond1
         link add bond1 type bond mode balance-xor miimon 50
         link del vlan7
         link add vlan7 link eth1 type vlan proto 802.1ad id 8
         link del blue
         link add blue type vrf table 11",
    );
    let expected = [
        ("bond1 mode", "active-backup", "balance-xor"),
        ("vlan7 id", "7", "8"),
        ("vlan7 parent", "eth0", "eth1"),
        ("vlan7 protocol", "802.1Q", "802.1ad"),
        ("blue table", "10", "11"),
    ];
    let drift = expected.map(|(subject, ..)| format!("setting_changed {subject}"));
    daemon.wait_for_drift(&drift.each_ref().map(String::as_str));
    for (subject, old, new) in expected {
        let finding = daemon.wait_for_finding("setting_changed", subject);
        assert_eq!(finding["values"]["drift"], json!({"old": old, "new": new}));
        assert_actor(&finding, "ip", &ip);
    }
}

#[test]
#[ignore = "loads modules, so `kernels` runs it in a VM"]
fn stacked_links_that_stop_aggregating_are_drift() {
    let (node, switch) = (Node::empty(), Node::empty());
    for n in 0..2 {
        node.ip(&format!("link add eth{n} type veth peer name eth{n} netns {}", switch.pid()));
    }
    for side in [&node, &switch] {
        side.batch(
            "link add bond1 up type bond mode 802.3ad lacp_rate fast miimon 100
             link set eth0 master bond1
             link set eth1 master bond1",
        );
    }
    let is_whole =
        || node.snapshot()["sections"]["settings"]["facts"]["bond1 aggregation"] == "2 members";
    eventually("the aggregation", is_whole);
    let daemon = Daemon::on(&node).config("watch.interfaces = ['eth*']").start();

    // The switch's port keeps its carrier, and falls silent.
    switch.batch("link set eth1 nomaster\nlink set eth1 up");
    eventually("LACP's time-out", || !is_whole());
    // The time-out may send no event. Any event about a member starts a read, and takes no blame.
    node.ip("link set eth0 alias bystander");
    daemon.wait_for_drift(&["setting_changed bond1 aggregation"]);
    assert_ne!(daemon.findings()[0]["actor"]["kind"], "process");
}

#[test]
#[ignore = "loads modules, so `kernels` runs it in a VM"]
fn the_keys_of_br_netfilter_join_the_baseline_and_switching_them_off_is_drift() {
    let node = Node::empty();
    let daemon = Daemon::on(&node).start();
    let key = "net.bridge.bridge-nf-call-iptables";
    let read_now = || daemon.cli("accept --fingerprint none").outcome();
    node.sh("modprobe br_netfilter");
    read_now();
    daemon.wait_for_entry("sysctl", "added", &format!("{key} 1"));
    assert_eq!(daemon.drift(), [""; 0]);

    node.sysctl("bridge/bridge-nf-call-iptables", "0");
    daemon.wait_for_drift(&[&format!("sysctl_changed {key}")]);
    node.sh("rmmod br_netfilter");
    read_now();
    assert_eq!(daemon.drift(), [format!("sysctl_changed {key}")]);
    assert_eq!(daemon.findings()[0]["values"]["drift"], json!({"old": "1", "new": null}));
}
