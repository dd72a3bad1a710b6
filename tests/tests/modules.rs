//! What depends on kernel modules: bridge support, and bond, VLAN and VRF links.

use std::path::Path;

use netdrift_tests::{Daemon, Node, Run, assert_actor, text, vm};

const REQUIRE_BRIDGE: &str = "[require]\nbridge = true";

/// The daemon and `doctor` both find `state`, and neither makes a link. Returns doctor's advice.
#[track_caller]
fn assert_bridge_support(node: &Node, state: &str) -> (Daemon, String) {
    let daemon = Daemon::on(node).events("netlink").config(REQUIRE_BRIDGE).start();
    let metrics = daemon.metrics();
    assert_eq!(metrics.value(&format!("netdrift_bridge_support{{state=\"{state}\"}}")), 1.0);
    assert_eq!(metrics.value("netdrift_bridge_support"), 1.0);

    let mut doctor = node.netdrift("doctor --json --config");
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
#[ignore = "runs in a VM, from modules_on_linux_*"]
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
#[ignore = "runs in a VM, from modules_on_linux_*"]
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

    daemon.assert_ignores(|| drop(node.ip("link set bond0 type bond active_slave eth1")));

    let ip = node.ip("link del bond0");
    assert_actor(&daemon.wait_for_finding("link_removed", "bond0.7"), "ip", &ip);
    assert_actor(&daemon.wait_for_finding("route_removed", route), "ip", &ip);
}

/// The first needs the bridge module unloaded.
const IN_ORDER: [&str; 3] = [
    "bridges_are_absent_then_loadable_then_available",
    "bridges_are_available_with_every_module_file_hidden",
    "stacked_bond_vlan_and_vrf_links_are_covered",
];

#[test]
fn modules_on_linux_6_1() {
    vm::LINUX_6_1.run(&IN_ORDER);
}

#[test]
fn modules_on_linux_6_12() {
    vm::LINUX_6_12.run(&IN_ORDER);
}
