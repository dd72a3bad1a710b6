//! The shipped rules, in a real Prometheus that scrapes the real daemon.

use std::time::Duration;

use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules, shipped_rules_with};
use netdrift_tests::{
    Daemon, Node, Privilege, Switch, Value, eventually, eventually_eq, eventually_within, host,
    json, lines, text,
};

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
    let all = [["NetdriftAbsent", "NetdriftDown"], lacking].concat();
    eventually_eq("the alerts", all, || prometheus.firing());
}

#[test]
fn netlink_on_purpose_is_quiet_and_an_unusable_floating_address_alerts() {
    let node = Node::with_uplinks();
    node.batch("link add vip0 type veth peer name vip1\naddr add 192.0.2.100/32 dev vip0");
    let config = "[[floating]]\nname = \"ingress\"\naddress = \"192.0.2.100\"";
    let _daemon = Daemon::on(&node).config(config).events("netlink").start();
    let prometheus = Prometheus::start(&node, &TARGET, &shipped_rules("1s"));
    let expected = ["NetdriftFloatingNoHolder", "NetdriftFloatingUnusable"];
    eventually_eq("the alerts", expected, || prometheus.firing());
    assert!(
        prometheus.query("count_over_time(ALERTS{alertname='NetdriftEbpfOff'}[1h])").is_empty()
    );

    node.batch("link set vip0 up\nlink set vip1 up");
    eventually_eq("no alert", [""; 0], || prometheus.firing());
}

#[test]
fn a_page_outlasts_a_restart_and_a_dark_node_and_resolves_when_the_node_is_back_and_mended() {
    let switch = Switch::new("10.0.0.1/24");
    let (node, port) = switch.add_node("10.0.0.10/24");
    node.ip("route add default via 10.0.0.1");
    let mut daemon = Daemon::on(&node).start();
    let alertmanager = Alertmanager::shipped(&switch.node, "1s");
    let job = json!({
        "job_name": "netdrift", "scrape_interval": "1s", "scrape_timeout": "1s",
        "static_configs": [{"targets": ["10.0.0.10:10947"]}],
    });
    // The alerts that wait five minutes or more are meant to sit a restart out.
    let rules = shipped_rules_with(|time| if ["5m", "10m"].contains(&time) { "5m" } else { "2s" });
    let prometheus = Prometheus::with_job(&switch.node, &job, &rules);
    let webhook = &alertmanager.webhook;
    let wait_for_scrapes = |up: u8, seconds: u8| {
        let query = format!("count_over_time((up == {up})[{}s:1s]) >= {seconds}", seconds + 1);
        let limit = Duration::from_secs(60);
        eventually_within(limit, &query, || !prometheus.query(&query).is_empty());
    };

    node.ip("route del default");
    for name in ["NetdriftPathLost", "NetdriftDrift"] {
        webhook.wait_for(name, "firing");
    }
    wait_for_scrapes(1, 6);
    let sent = webhook.notifications();
    daemon.stop();
    wait_for_scrapes(0, 20);
    daemon.restart();
    wait_for_scrapes(1, 4);
    assert_eq!(webhook.notifications(), sent);

    switch.node.ip(&format!("link set {port} nomaster"));
    assert_eq!(webhook.wait_for("NetdriftUnreachable", "firing")["labels"]["severity"], "critical");
    let page = webhook.notifications().pop().unwrap();
    assert_eq!(page["receiver"], "pager");
    assert!(descriptions(&page, "NetdriftPathLost")[0].contains("(actor: ip)"), "{page:#}");
    node.ip("route add default via 10.0.0.1");
    wait_for_scrapes(0, 10);
    assert!(webhook.alerts().iter().all(|alert| alert["status"] == "firing"));

    switch.node.ip(&format!("link set {port} master br0"));
    for name in ["NetdriftPathLost", "NetdriftUnreachable", "NetdriftDrift"] {
        webhook.wait_for(name, "resolved");
    }
    eventually_eq("no alert", [""; 0], || prometheus.firing());
}

fn descriptions<'a>(notification: &'a Value, name: &str) -> Vec<&'a str> {
    let alerts = notification["alerts"].as_array().unwrap().iter();
    let alerts =
        alerts.filter(|alert| alert["labels"]["alertname"] == name && alert["status"] == "firing");
    alerts.map(|alert| text(&alert["annotations"]["description"])).collect()
}

fn notification_with(alertmanager: &Alertmanager, words: &str) -> Value {
    eventually(words, || {
        let mut all = alertmanager.webhook.notifications().into_iter();
        all.find(|own| descriptions(own, "NetdriftChange").iter().any(|text| text.contains(words)))
    })
}

#[test]
fn each_change_on_a_drifted_node_is_a_new_notification_with_both_values() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").config("[expose]\nactors = \"full\"").start();
    let alertmanager = Alertmanager::shipped(&node, "1s");
    let _prometheus = Prometheus::start(&node, &TARGET, &shipped_rules("1s"));

    node.ip("link add a0 type bridge");
    let first = notification_with(&alertmanager, "link_added: a0");
    node.ip("link set wan0 mtu 1400");
    assert_ne!(notification_with(&alertmanager, "1500 -> 1400"), first);
    // This change opens no new finding, and changes no count.
    node.ip_as_login(Some(0), "link set wan0 mtu 1300");
    let third = notification_with(&alertmanager, "1500 -> 1300");
    let time = text(&daemon.wait_for_finding("link_changed", "wan0 mtu")["changed"])[..19]
        .replace('T', " ");
    let told = descriptions(&third, "NetdriftChange").concat();
    assert!(told.contains("wan0 mtu (actor: ip, login root") && told.contains(&time), "{told}");
    let worst = descriptions(&third, "NetdriftDrift")
        .into_iter()
        .find(|text| text.contains("wan0 mtu"))
        .unwrap();
    assert!(worst.find("wan0 mtu").unwrap() < worst.find("link_added: a0").unwrap(), "{worst}");
    assert_eq!(third["receiver"], "chat");

    node.ip("route del default");
    assert_eq!(notification_with(&alertmanager, "-> no route")["receiver"], "pager");
}

#[test]
fn a_thousand_findings_give_one_message_of_bounded_size() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let alertmanager = Alertmanager::shipped(&node, "3s");
    let prometheus = Prometheus::start(&node, &TARGET, &shipped_rules("2s"));
    // An alert that arrives late is sent at once, without the rest of its group.
    eventually("Alertmanager to be discovered", || {
        prometheus.api("alertmanagers")["activeAlertmanagers"][0].is_object()
    });
    node.batch(lines(0..1000, |n| format!("addr add {}/32 dev wan1", host(n))));
    daemon.wait_for_metric(r#"netdrift_findings{source="baseline"}"#, 1000);
    let storm = notification_with(&alertmanager, "There is more.");
    assert!(storm.to_string().len() < 8000, "{storm:#}");

    // Whatever else the storm had to send would come before this.
    node.ip("link set wan0 mtu 1400");
    notification_with(&alertmanager, "1500 -> 1400");
    let mut all = alertmanager.webhook.notifications();
    all.retain(|own| !own.to_string().contains("wan0 mtu"));
    assert_eq!(all, [storm]);
}
