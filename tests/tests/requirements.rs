//! Declared networks and CNI plugins in the daemon, and reloading what is declared.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, eventually, paths};

fn ready(network: &str) -> String {
    format!("netdrift_network_ready{{network=\"{network}\"}}")
}

#[test]
fn a_network_is_ready_while_a_usable_address_matches_both_keys() {
    let node = Node::with_uplinks();
    let config = r#"network = [{ name = "san", interface = "wan1", cidr = "10.40.0.0/16" }]"#;
    let daemon = Daemon::on(&node).config(config).start();
    assert_eq!(daemon.wait_for_finding("network_not_ready", "san")["source"], "config");

    node.ip("addr add 10.40.0.7/16 dev wan0");
    daemon.wait_for_finding("address_added", "10.40.0.7");
    daemon.accept();
    assert_eq!(daemon.drift(), ["network_not_ready san"]);

    for (change, is_ready) in [
        ("addr add 10.40.0.8/16 dev wan1", 1),
        ("link set sw1 down", 0),
        ("link set sw1 up", 1),
        ("link set wan1 down", 0),
    ] {
        node.ip(change);
        daemon.wait_for_metric(&ready("san"), is_ready);
        daemon.wait_for_metric(r#"netdrift_findings{source="config"}"#, 1 - is_ready);
    }
}

#[test]
fn an_interface_matches_by_an_alternative_name() {
    let node = Node::with_uplinks();
    let config = r#"network = [{ name = "lan", interface = "enp0s3" }]"#;
    let daemon = Daemon::on(&node).config(config).start();
    assert_eq!(daemon.metric(&ready("lan")), 0.0);
    node.ip("link property add dev wan0 altname enp0s3");
    daemon.wait_for_metric(&ready("lan"), 1);
}

#[test]
fn cni_plugins_are_looked_for_and_never_run() {
    let node = Node::with_uplinks();
    node.script("cni/portmap", "touch /run/executed");
    node.write("cni/not-executable", "");
    let config = format!(
        "[require]\ncni_plugins = [\"bridge\", \"portmap\", \"not-executable\"]\ncni_paths = [{:?}]",
        node.path("cni")
    );
    let daemon = Daemon::on(&node).config(&config).start();
    assert_eq!(daemon.drift(), ["cni_plugin_missing bridge", "cni_plugin_missing not-executable"]);
    assert_eq!(daemon.metric(r#"netdrift_requirement_met{requirement="cni:portmap"}"#), 1.0);

    fs::copy(paths::cni_plugins().join("bridge"), node.path("cni/bridge")).unwrap();
    // Files send no event. Any read finds them, at the latest the periodic one.
    daemon.entries_from(|| ());
    daemon.wait_for_metric(r#"netdrift_requirement_met{requirement="cni:bridge"}"#, 1);
    daemon.wait_for_finding("cni_added", "bridge");
    node.netdrift("doctor --config").arg(daemon.config_file()).outcome();
    assert!(!node.inside("/run/executed").exists());
}

#[test]
fn sighup_applies_a_good_config_and_keeps_the_old_one_over_a_bad() {
    const RELOADED: &str = "netdrift_config_reload_success";
    let node = Node::with_uplinks();
    let daemon =
        Daemon::on(&node).config(r#"network = [{ name = "old", interface = "wan0" }]"#).start();
    let networks = || daemon.metrics().labels("netdrift_network_ready", "network");
    assert_eq!(daemon.metric(RELOADED), 1.0);

    daemon.reload(r#"network = [{ name = "new", cidr = "10.0.0.0/33" }]"#);
    daemon.wait_for_metric(RELOADED, 0);
    assert_eq!(networks(), ["old"]);
    daemon.wait_for_line(&["10.0.0.0/33"]);

    daemon.reload(r#"network = [{ name = "new", cidr = "10.0.0.0/8" }]"#);
    daemon.wait_for_metric(RELOADED, 1);
    eventually("the new network", || networks() == ["new"]);
    daemon.wait_for_drift(&["network_not_ready new"]);
}

#[test]
fn a_reload_reaches_the_filter_in_the_kernel() {
    for events in ["ebpf", "netlink"] {
        let node = Node::with_uplinks();
        let daemon = Daemon::on(&node).events(events).start();
        daemon.reload(
            r#"network = [{ name = "lan", interface = "wan0" }]
               watch.routes = ["10.0.0.0/8"]"#,
        );
        daemon.wait_for_metric(&ready("lan"), 1);
        let ip = node.ip("route add 10.1.0.0/16 via 192.0.2.1");
        let finding = daemon.wait_for_finding("route_added", "10.1.0.0/16");
        assert_eq!(daemon.metric(r#"netdrift_events_total{object="route"}"#), 1.0);
        if events == "ebpf" {
            netdrift_tests::assert_actor(&finding, "ip", &ip);
        }
    }
}

#[test]
fn a_reload_that_covers_more_or_less_is_no_drift() {
    let node = Node::with_uplinks();
    node.ip("route add 10.1.0.0/16 via 192.0.2.1");
    let daemon = Daemon::on(&node).start();
    for config in [
        "[ignore]\ninterfaces = [\"wan1\"]",
        "",
        "[watch]\ninterfaces = [\"sw0\"]\nroutes = [\"10.0.0.0/8\"]",
    ] {
        let before = daemon.fingerprint();
        daemon.reload(config);
        eventually("the reload", || daemon.fingerprint() != before);
        assert_eq!(daemon.drift(), [""; 0], "{config}");
    }
}
