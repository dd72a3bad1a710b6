//! The shipped rules, in a real Prometheus that scrapes the real daemon.

use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules};
use netdrift_tests::{Daemon, Node, Privilege, eventually_eq, text};

const TARGET: [&str; 1] = ["127.0.0.1:10947"];

#[test]
fn the_drift_alert_fires_and_resolves() {
    let node = Node::with_uplinks();
    let _daemon = Daemon::on(&node).start();
    let alertmanager = Alertmanager::start(&node);
    let prometheus = Prometheus::start(&node, &TARGET, &shipped_rules("2s"));

    node.ip("route del default");
    let alert = alertmanager.webhook.wait_for("NetdriftDrift", "firing");
    assert_eq!(alert["labels"]["severity"], "warning");
    let description = text(&alert["annotations"]["description"]);
    assert!(description.contains("default via 192.0.2.1"), "{description}");

    let page = alertmanager.webhook.wait_for("NetdriftPathLost", "firing");
    assert_eq!(page["labels"]["severity"], "critical");
    assert!(
        text(&page["annotations"]["description"]).contains("internet ipv4 (actor: ip)"),
        "{page}"
    );

    node.ip("route add default via 192.0.2.1");
    alertmanager.webhook.wait_for("NetdriftDrift", "resolved");
    eventually_eq("no alert", [""; 0], || prometheus.firing());
}

#[test]
fn what_a_node_lacks_and_its_daemons_death_raise_alerts() {
    let node = Node::with_uplinks();
    let config = "[[network]]\nname = \"docker\"\ninterface = \"docker0\"";
    let launch = Daemon::on(&node).config(config);
    let mut daemon = launch.privilege(Privilege::NoCapabilities).start();
    let prometheus = Prometheus::start(&node, &TARGET, &shipped_rules("1s"));
    let lacking = ["NetdriftEbpfOff", "NetdriftNetworkNotReady"];
    eventually_eq("the alerts", lacking, || prometheus.firing());

    daemon.stop();
    eventually_eq("the alerts", ["NetdriftAbsent", "NetdriftDown"], || prometheus.firing());
}
