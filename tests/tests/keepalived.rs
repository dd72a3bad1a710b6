//! Three nodes with real keepalived, scraped by Prometheus, with the shipped rules.

use netdrift_tests::peers::{Alertmanager, Prometheus, keepalived, shipped_rules};
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Node, Process, Signal, Switch, eventually, eventually_eq, text};

const CONFIG: &str = "[[floating]]\nname = \"ingress\"\naddress = \"192.0.2.100\"";
/// This replaces the rules' `for`. It is longer than a failover and the scrapes that show it.
const HOLD_SECONDS: u32 = 5;

struct Member {
    keepalived: Process,
    daemon: Daemon,
    port: String,
}

struct Cluster {
    members: [Member; 3],
    prometheus: Prometheus,
    alertmanager: Alertmanager,
    switch: Switch,
}

impl Member {
    fn join(switch: &Switch, host: u8, option: &str, config: &str) -> Self {
        let (node, port) = switch.add_node(&format!("192.0.2.{host}/24"));
        let keepalived = keepalived(&node, "eth0", 200 - host, option);
        // As on a machine that has finished booting, the baseline has keepalived's own link.
        if !option.is_empty() {
            node.wait_for_carrier("vrrp.51");
        }
        // The first holder has the address before netdrift starts, so that it never sees it come.
        if host == 11 {
            eventually("the address", || node.ip("address").stdout.contains("192.0.2.100"));
        }
        let daemon = Daemon::on(&node).config(config).allow("192.0.2.1").start();
        Self { keepalived, daemon, port }
    }
}

impl Cluster {
    fn start(option: &str, config: &str) -> Self {
        let switch = Switch::new("192.0.2.1/24");
        let members = [11, 12, 13].map(|host| Member::join(&switch, host, option, config));
        let alertmanager = Alertmanager::start(&switch.node);
        let targets = ["192.0.2.11:10947", "192.0.2.12:10947", "192.0.2.13:10947"];
        let rules = shipped_rules(&format!("{HOLD_SECONDS}s"));
        let prometheus = Prometheus::start(&switch.node, &targets, &rules);
        let cluster = Self { members, prometheus, alertmanager, switch };
        cluster.wait_for_holders(&[targets[0]]);
        cluster
    }

    #[track_caller]
    fn wait_for_holders(&self, expected: &[&str]) {
        eventually_eq("the holders", expected, || {
            let series = self.prometheus.query("netdrift_address_info{address='192.0.2.100/32'}");
            let instances = series.iter().map(|s| text(&s["metric"]["instance"]).to_owned());
            instances.collect::<Vec<_>>()
        });
    }

    /// Waits until the holders have been the same for long enough that any alert would have fired.
    fn outlast_the_rules(&self) {
        let moves =
            format!("changes(netdrift_fingerprint_changes_total[{}s]) > 0", HOLD_SECONDS + 2);
        eventually("a calm spell", || self.prometheus.query(&moves).is_empty());
    }
}

fn a_failover_is_no_alert_and_no_drift(option: &str, config: &str) {
    let mut cluster = Cluster::start(option, config);
    cluster.members[0].keepalived.end(Signal::TERM);
    let [first, second, _] = &cluster.members;
    cluster.wait_for_holders(&["192.0.2.12:10947"]);
    second.daemon.wait_for_metric("netdrift_floating_held", 1);
    first.daemon.wait_for_metric("netdrift_floating_held", 0);
    cluster.outlast_the_rules();

    assert_eq!(cluster.prometheus.ever_fired(), [""; 0]);
    assert!(cluster.alertmanager.webhook.alerts().is_empty());
    assert_eq!(
        cluster.prometheus.query("max_over_time(netdrift_findings[1h]) > 0"),
        [] as [netdrift_tests::Value; 0]
    );
    for (member, action) in [(first, "removed"), (second, "added")] {
        let entry = member.daemon.wait_for_entry("address", action, "192.0.2.100/32");
        assert_eq!(entry["actor"]["comm"], "keepalived", "{entry}");
    }
}

#[test]
fn a_failover_raises_nothing() {
    a_failover_is_no_alert_and_no_drift("", CONFIG);
}

#[test]
fn a_failover_with_a_virtual_mac_raises_nothing() {
    a_failover_is_no_alert_and_no_drift("use_vmac", CONFIG);
}

#[test]
fn with_no_config_a_failover_raises_nothing() {
    a_failover_is_no_alert_and_no_drift("", "");
}

#[test]
fn with_no_config_a_failover_with_a_virtual_mac_raises_nothing() {
    a_failover_is_no_alert_and_no_drift("use_vmac", "");
}

fn a_split_brain_and_a_missing_holder_page(config: &str, name: &str) {
    let mut cluster = Cluster::start("", config);
    let webhook = &cluster.alertmanager.webhook;

    // The third node no longer hears the others, but Prometheus still reaches it.
    let port = &cluster.members[2].port;
    cluster.switch.node.ip(&format!("link set {port} type bridge_slave mcast_flood off"));
    let alert = webhook.wait_for("NetdriftFloatingMultipleHolders", "firing");
    let description = text(&alert["annotations"]["description"]);
    assert!(description.contains("192.0.2.11") && description.contains("192.0.2.13"), "{alert}");

    for member in cluster.members.iter_mut().rev() {
        member.keepalived.end(Signal::TERM);
    }
    webhook.wait_for("NetdriftFloatingMultipleHolders", "resolved");
    let alert = webhook.wait_for("NetdriftFloatingNoHolder", "firing");
    assert_eq!([&alert["labels"]["floating"], &alert["labels"]["severity"]], [name, "critical"]);

    // The alert keeps firing when every candidate is down too.
    cluster.members.iter_mut().for_each(|member| member.daemon.stop());
    let firing = eventually("the daemons to be missed", || {
        Some(cluster.prometheus.firing()).filter(|names| names.contains(&"NetdriftDown".into()))
    });
    assert!(firing.contains(&"NetdriftFloatingNoHolder".into()), "{firing:?}");
}

#[test]
fn a_split_brain_and_a_missing_holder_each_reach_the_webhook() {
    a_split_brain_and_a_missing_holder_page(CONFIG, "ingress");
}

#[test]
fn with_no_config_a_split_brain_and_a_missing_holder_each_reach_the_webhook() {
    a_split_brain_and_a_missing_holder_page("", "192.0.2.100");
}

#[test]
fn a_failover_that_has_no_known_actor_is_no_drift_and_a_lost_own_address_is() {
    let switch = Switch::new("192.0.2.1/24");
    let [(first, _), (second, _)] =
        [11, 12].map(|host| switch.add_node(&format!("192.0.2.{host}/24")));
    let mut holder = keepalived(&first, "eth0", 200, "");
    eventually("the address", || first.ip("address").stdout.contains("192.0.2.100"));
    let _standby = keepalived(&second, "eth0", 100, "");
    let mut stopped = Daemon::on(&first).start();
    let without_ebpf = Daemon::on(&second).events("netlink").start();
    stopped.stop();
    holder.end(Signal::TERM);
    stopped.restart();
    for (daemon, held) in [(&stopped, 0), (&without_ebpf, 1)] {
        daemon.wait_for_metric("netdrift_floating_held", held);
        daemon.wait_for_drift(&[]);
    }
    second.ip("addr del 192.0.2.12/24 dev eth0");
    without_ebpf.wait_for_finding("address_removed", "eth0 192.0.2.12/24");
}

const DEFAULT_ROUTE: &str = "virtual_routes {\ndefault via 192.0.2.1 no_track\n}";
const RULE: &str = "virtual_rules {\nfrom 192.0.2.100 table 7 priority 70 protocol 18 no_track\n}";

fn wait_until_holding(node: &Node, expected: bool) {
    eventually_eq("the address", expected, || node.ip("address").stdout.contains("192.0.2.100"));
}

#[test]
fn a_standby_needs_no_default_route_of_keepaliveds_and_a_holder_does() {
    for events in ["ebpf", "netlink"] {
        let switch = Switch::new("192.0.2.1/24");
        switch.node.ip("addr add 203.0.113.9/32 dev lo");
        let [first, second] = [11, 12].map(|host| switch.add_node(&format!("192.0.2.{host}/24")).0);
        let _keepalived = keepalived(&first, "eth0", 100, DEFAULT_ROUTE);
        wait_until_holding(&first, true);
        let _server = Server::on(&switch.node, "203.0.113.9:5432");
        let _client = Attempt::to("203.0.113.9:5432").hold(&first);
        let daemons = [&first, &second].map(|node| Daemon::on(node).events(events).start());

        // The first node hands over with the route in its baseline, and the second without.
        let mut preferred = keepalived(&second, "eth0", 200, DEFAULT_ROUTE);
        wait_until_holding(&first, false);
        assert_eq!(first.ip("route show default").stdout, "");
        assert_no_drift(&daemons);
        preferred.end(Signal::TERM);
        wait_until_holding(&first, true);
        assert_no_drift(&daemons);

        first.ip("route del default");
        let finding = daemons[0].wait_for_finding("path_lost", "internet ipv4");
        assert_eq!(finding["severity"], "critical");
        assert_eq!(finding["actor"]["comm"] == "ip", events == "ebpf", "{finding:#}");
        daemons[0].wait_for_finding("route_removed", "default");
    }
}

/// Checks the findings once each daemon has read all that has happened.
#[track_caller]
fn assert_no_drift(daemons: &[Daemon]) {
    for daemon in daemons {
        daemon.entries_from(|| ());
        daemon.wait_for_drift(&[]);
    }
}

#[test]
fn a_standby_that_has_lost_its_own_default_route_pages_after_the_handover() {
    let node = Node::with_uplinks();
    node.batch("route del default\nroute add default via 198.51.100.1 metric 100");
    let mut keepalived = keepalived(&node, "wan0", 100, DEFAULT_ROUTE);
    wait_until_holding(&node, true);
    let daemon = Daemon::on(&node).start();
    node.ip("route del default metric 100");
    daemon.wait_for_drift(&["route_removed default via 198.51.100.1 dev wan1 metric 100"]);
    keepalived.end(Signal::TERM);
    daemon.wait_for_finding("path_lost", "internet ipv4");
}

#[test]
fn keepaliveds_rule_may_go_with_a_handover_but_not_by_another_program() {
    let node = Node::with_uplinks();
    let mut daemons = [Daemon::on(&node).start()];
    for is_taken_away in [false, true] {
        let mut keepalived = keepalived(&node, "wan0", 100, RULE);
        eventually("the rule", || node.ip("rule").stdout.contains("proto keepalived"));
        assert_no_drift(&daemons);
        if is_taken_away {
            node.ip("rule del pref 70");
            daemons[0].wait_for_finding("rule_removed", "pref 70");
            daemons[0].stop();
            daemons[0].restart();
            let finding = daemons[0].wait_for_finding("rule_removed", "pref 70");
            assert_eq!([&finding["severity"], &finding["actor"]["comm"]], ["warning", "ip"]);
        }
        keepalived.end(Signal::TERM);
        assert_no_drift(&daemons);
    }
}

#[test]
fn with_no_known_actor_a_static_secondary_address_is_still_drift() {
    let node = Node::with_uplinks();
    node.batch("addr add 192.0.2.50/24 dev wan0\naddr add 192.0.2.51/32 dev wan0");
    let mut keepalived = keepalived(&node, "wan0", 100, "");
    wait_until_holding(&node, true);
    let _server = Server::on(&node, "192.0.2.50:80");
    let mut daemon = Daemon::on(&node).events("netlink").start();
    node.ip("addr del 192.0.2.50/24 dev wan0");
    daemon.wait_for_finding("address_removed", "wan0 192.0.2.50/24");
    daemon.wait_for_finding("service_cut_off", "tcp/80");

    daemon.stop();
    node.ip("addr add 192.0.2.52/24 dev wan0");
    daemon.restart();
    daemon.wait_for_finding("address_added", "wan0 192.0.2.52/24");

    // Once the floating address is known, even an address of the same form is static.
    keepalived.end(Signal::TERM);
    daemon.wait_for_metric("netdrift_floating_held", 0);
    let _keepalived = self::keepalived(&node, "wan0", 100, "");
    daemon.wait_for_metric("netdrift_floating_held", 1);
    node.ip("addr del 192.0.2.51/32 dev wan0");
    daemon.wait_for_finding("address_removed", "wan0 192.0.2.51/32");
    assert_eq!(daemon.metrics().labels("netdrift_floating_info", "address"), ["192.0.2.100"]);
}
