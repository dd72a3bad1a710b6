//! Tests of the harness itself, for what the other tests take for granted.

use std::fs;

use netdrift_tests::peers::{Alertmanager, Prometheus};
use netdrift_tests::{Node, Switch, eventually, json};

#[test]
fn a_node_has_no_uplink() {
    let node = Node::empty();
    assert_eq!(node.sh("ls /sys/class/net").stdout, "lo\n");
    assert_eq!(node.ip("route show").stdout, "");
}

#[test]
fn a_node_takes_its_detached_processes_with_it() {
    let node = Node::with_uplinks();
    let pid = node.sh("setsid sleep 600 > /dev/null 2>&1 & echo $!").stdout;
    let namespace = format!("/proc/{}/ns/net", pid.trim());
    assert!(fs::read_link(&namespace).is_ok());
    drop(node);
    eventually("its end", || fs::read_link(&namespace).is_err());
}

#[test]
fn an_alert_about_another_node_reaches_the_webhook() {
    let switch = Switch::new("192.0.2.1/24");
    let (_node, _) = switch.add_node("192.0.2.11/24");
    let alertmanager = Alertmanager::start(&switch.node);
    let job = json!({"job_name": "idle", "static_configs": [{"targets": ["192.0.2.11:1"]}]});
    let rules = "groups: [{name: test, rules: [{alert: Down, expr: up == 0}]}]";
    let prometheus = Prometheus::with_job(&switch.node, &job, rules);
    alertmanager.webhook.wait_for("Down", "firing");
    let error = prometheus.api("targets")["activeTargets"][0]["lastError"].to_string();
    assert!(error.contains("connection refused"), "{error}");
    assert_eq!(prometheus.ever_fired(), ["Down"]);
}
