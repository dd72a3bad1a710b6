//! The shipped rules, in a real Prometheus that scrapes the real daemon.

mod messages;

use std::time::Duration;

use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules, shipped_rules_with};
use netdrift_tests::{
    Daemon, Node, Privilege, Switch, eventually, eventually_eq, eventually_within, json, lines,
    text,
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
    assert_eq!(page["annotations"]["description"], description);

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
fn a_daemon_in_trouble_raises_an_alert_for_each_problem_and_the_mended_ones_resolve() {
    let node = Node::with_uplinks();
    let config = "[[action]]\nname = \"notify\"\ncommand = [\"false\"]";
    // Nothing listens at this address in the node.
    let nomad = "[nomad]\naddress = \"http://127.0.0.1:4646\"";
    let daemon = Daemon::on(&node).config(&format!("{config}\n{nomad}")).start();
    let prometheus = Prometheus::start(&node, &TARGET, &shipped_rules("1s"));
    let is_firing = |labels: &str| {
        !prometheus.query(&format!("ALERTS{{alertstate='firing',{labels}}}")).is_empty()
    };
    let addresses = |verb: &str| {
        lines(0..300, |n| format!("addr {verb} 10.0.{}.{}/32 dev wan1", n / 200, n % 200))
    };
    node.batch(addresses("add"));
    daemon.reload("no config");
    let problems = [
        "alertname='NetdriftLimitExceeded',limit='series'",
        "alertname='NetdriftCheckFailing',source='nomad'",
        "alertname='NetdriftConfigReloadFailed'",
    ];
    let action = "alertname='NetdriftActionFailing',action='notify'";
    problems.iter().chain([&action]).for_each(|alert| eventually(alert, || is_firing(alert)));

    node.batch(addresses("del"));
    daemon.reload(config);
    problems.iter().for_each(|alert| eventually(alert, || !is_firing(alert)));
    assert!(is_firing(action));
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
    let alertmanager = Alertmanager::shipped(&switch.node, |_| "1s".into());
    let job = json!({
        "job_name": "netdrift", "scrape_interval": "1s", "scrape_timeout": "1s",
        "static_configs": [{"targets": ["10.0.0.10:10947"]}],
    });
    // The alerts that wait five minutes or more are meant to sit a restart out.
    let rules = shipped_rules_with(|time| if ["5m", "10m"].contains(&time) { "5m" } else { "2s" });
    let prometheus = Prometheus::with_job(&switch.node, &job, &rules);
    let wait_for_scrapes = |up: u8, seconds: u8| {
        let query = format!("count_over_time((up == {up})[{}s:1s]) >= {seconds}", seconds + 1);
        let limit = Duration::from_secs(60);
        eventually_within(limit, &query, || !prometheus.query(&query).is_empty());
    };

    node.ip("route del default");
    let page = alertmanager.wait_for_message(1);
    assert!(page.is_page && page.text.contains("By ip, at"), "{page:?}");
    wait_for_scrapes(1, 6);
    daemon.stop();
    wait_for_scrapes(0, 20);
    daemon.restart();
    wait_for_scrapes(1, 4);
    assert_eq!(alertmanager.messages(), std::slice::from_ref(&page));

    switch.node.ip(&format!("link set {port} nomaster"));
    let dark = alertmanager.wait_for_message(2);
    assert!(dark.is_page && dark.text.contains("is cut off or switched off"), "{dark:?}");
    node.ip("route add default via 10.0.0.1");
    wait_for_scrapes(0, 10);
    assert_eq!(alertmanager.messages().len(), 2);

    switch.node.ip(&format!("link set {port} master br0"));
    alertmanager.wait_for_message(4);
    let ends = alertmanager.messages().split_off(2);
    assert!(ends.iter().all(|end| end.is_resolved), "{ends:?}");
    // The page has kept its cause while the node could not say it.
    assert!(ends.iter().any(|end| end.text == page.text), "{ends:?}");
    eventually_eq("no alert", [""; 0], || prometheus.firing());
}
