//! What people get, from real Prometheus and Alertmanager with the shipped rules, routes and templates.

use std::time::Duration;

use netdrift_tests::peers::prometheus::Version;
use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules_with};
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{
    Daemon, Node, Run, Switch, eventually, eventually_eq, eventually_within, host, json, lines,
    paths,
};

/// The waits of the rules and the routes, which keep their order but take seconds.
fn shortened(time: &str) -> &'static str {
    match time {
        "20s" => "1s",
        "30s" => "4s",
        "1m" => "5s",
        "2m" => "3s",
        _ => "6s",
    }
}

/// Nodes on one switch, which also runs Prometheus and Alertmanager.
struct Fleet {
    daemons: Vec<Daemon>,
    alertmanager: Alertmanager,
    prometheus: Prometheus,
    /// No alert takes longer than this many seconds from firing to being sent.
    longest_wait: u64,
    switch: Switch,
}

impl Fleet {
    fn new(count: u8, config: &str) -> Self {
        Self::with_rules(count, config, &shipped_rules_with(shortened))
    }

    fn with_rules(count: u8, config: &str, rules: &str) -> Self {
        Self::start(count, config, |switch, targets| {
            let alertmanager = Alertmanager::shipped(switch, |time| shortened(time).into());
            let targets: Vec<&str> = targets.iter().map(String::as_str).collect();
            (alertmanager, Prometheus::start(switch, &targets, rules), 8)
        })
    }

    /// Uses the shipped files as they are, with the scrape interval that the guide gives.
    fn in_real_time(count: u8) -> Self {
        Self::start(count, "", |switch, targets| {
            let config = json!({
                "rule_files": [paths::workspace().join("dashboards/alerts.yml")],
                "alerting": {"alertmanagers": [{"static_configs": [{"targets": ["127.0.0.1:9093"]}]}]},
                "scrape_configs": [
                    {"job_name": "netdrift", "scrape_interval": "15s", "static_configs": [{"targets": targets}]}
                ],
            });
            let file = switch.write("prometheus.yml", config.to_string());
            let prometheus = Prometheus::with_file(Version::Two, switch, &file);
            (Alertmanager::shipped(switch, str::to_owned), prometheus, 75)
        })
    }

    fn start(
        count: u8,
        config: &str,
        monitor: impl FnOnce(&Node, &[String]) -> (Alertmanager, Prometheus, u64),
    ) -> Self {
        let switch = Switch::new("10.0.0.1/24");
        let daemon = |number: u8| {
            let (node, _) = switch.add_node(&format!("10.0.0.{}/24", 10 + number));
            node.ip("route add default via 10.0.0.1");
            node.batch("link add eth1 up type veth peer name far1\nlink set far1 up");
            node.ip("addr add 10.9.0.2/24 dev eth1");
            node.wait_for_carrier("eth1");
            let file = node.write("resolv.conf", "nameserver 10.0.0.53\n");
            let config = format!("watch.resolv_conf = {file:?}\n{config}");
            Daemon::on(&node).events("ebpf").config(&config).start()
        };
        let daemons: Vec<Daemon> = (0..count).map(daemon).collect();
        let targets: Vec<String> = (0..count).map(|n| format!("10.0.0.{}:10947", 10 + n)).collect();
        let (alertmanager, prometheus, longest_wait) = monitor(&switch.node, &targets);
        // An alert that arrives late is sent at once, without the rest of its group.
        eventually("Alertmanager to be discovered", || {
            prometheus.api("alertmanagers")["activeAlertmanagers"][0].is_object()
        });
        Self { daemons, alertmanager, prometheus, longest_wait, switch }
    }

    /// Does the same on every node at once, as a rollout does.
    fn on_each(&self, change: impl Fn(&Node) + Sync) {
        std::thread::scope(|scope| {
            for node in self.daemons.iter().map(Daemon::node) {
                scope.spawn(|| change(node));
            }
        });
    }

    /// Waits until no alert has been pending for so long that all must have been sent, and counts the messages.
    #[track_caller]
    fn assert_sent(&self, count: usize) {
        let pending =
            format!("count_over_time(ALERTS{{alertstate='pending'}}[{}s])", self.longest_wait);
        eventually_within(Duration::from_secs(600), "the alerts to settle", || {
            self.prometheus.query(&pending).is_empty()
        });
        let all = self.alertmanager.messages();
        assert_eq!(all.len(), count, "{all:#?}");
    }
}

/// The lines of a message, with the time cut off the one that has it.
fn lines_of(text: &str) -> Vec<&str> {
    text.lines().map(|line| line.split(", at 20").next().unwrap()).collect()
}

fn one_outage_then_a_change_then_a_rollout(fleet: &Fleet) {
    let node = fleet.daemons[0].node();
    let _server = Server::on(node, "0.0.0.0:443");
    let _client = Attempt::to("10.0.0.10:443").hold(&fleet.switch.node);
    fleet.daemons[0].accept();

    node.command("iptables-nft").args("-A INPUT -p tcp --dport 443 -j DROP".split(' ')).succeed();
    Attempt::to("10.0.0.10:443").assert_fails(&fleet.switch.node);
    let page = fleet.alertmanager.wait_for_message(1);
    assert!(page.is_page, "{page:?}");
    assert_eq!(
        lines_of(&page.text),
        [
            "10.0.0.10:10947: Clients cannot reach tcp/443 (ip filter INPUT, rule 1).",
            "Changed: firewall ip filter INPUT: policy accept, 0 rules #7dfdd29b -> policy accept, 1 rule #5763966f.",
            "By iptables-nft",
            "Run `netdrift status` there.",
        ]
    );
    fleet.assert_sent(1);

    node.ip("link set eth1 mtu 1400");
    let second = fleet.alertmanager.wait_for_message(2);
    assert!(!second.is_page && second.text.contains("eth1 mtu: 1500 -&gt; 1400"), "{second:?}");
    fleet.assert_sent(2);
    let status = fleet.daemons[0].cli("status").outcome().stdout;
    assert!(status.contains("They also reverse the other changes above"), "{status}");

    fleet.on_each(|node| drop(node.ip("route del default")));
    let rollout = fleet.alertmanager.wait_for_message(3);
    assert!(rollout.is_page && rollout.text.starts_with("The same on 20 nodes: "), "{rollout:?}");
    assert!(rollout.text.contains("The node cannot reach the Internet over IPv4"), "{rollout:?}");
    fleet.assert_sent(3);
}

#[test]
fn an_outage_is_one_page_a_second_change_one_more_and_a_change_on_20_nodes_one_that_counts_them() {
    one_outage_then_a_change_then_a_rollout(&Fleet::new(20, ""));
}

#[test]
fn the_same_holds_with_the_shipped_waits() {
    let fleet = Fleet::in_real_time(20);
    one_outage_then_a_change_then_a_rollout(&fleet);

    let cut_off = "-A INPUT -p tcp --dport 10947 -j DROP";
    fleet.on_each(|node| drop(node.command("iptables-nft").args(cut_off.split(' ')).succeed()));
    let page = fleet.alertmanager.wait_for_message(4);
    assert!(page.is_page && page.text.starts_with("The same on 20 nodes: "), "{page:?}");
    assert!(page.text.contains("is cut off or switched off"), "{page:?}");
    fleet.assert_sent(4);
}

#[test]
fn a_node_that_fails_long_after_the_others_is_a_new_incident() {
    let rules = shipped_rules_with(shortened).replace("offset 10m", "offset 30s");
    let fleet = Fleet::with_rules(3, "", &rules);
    let page_after = |node: usize, command: &str, count: usize| {
        fleet.daemons[node].node().ip(&format!("route {command} default via 10.0.0.1"));
        fleet.alertmanager.wait_for_message(count)
    };
    let (first, soon) = (page_after(0, "del", 1), page_after(1, "del", 2));
    assert!(soon.text.starts_with("The same on 2 nodes: "), "{soon:?}");
    assert!(first.is_page && soon.incident == first.incident, "{first:?} {soon:?}");

    eventually("the wave to end", || {
        !fleet.prometheus.query("wave:netdrift_growing:bool == 0").is_empty()
    });
    let late = page_after(2, "del", 3);
    assert!(late.text.starts_with("10.0.0.12:10947: The node cannot reach"), "{late:?}");
    assert!(late.is_page && late.incident != first.incident, "{first:?} {late:?}");

    let end = page_after(2, "add", 4);
    assert!(end.is_resolved && end.incident == late.incident, "{late:?} {end:?}");
    fleet.assert_sent(4);
}

#[test]
fn a_second_name_server_on_17_nodes_is_one_message_and_one_rule_clears_them_all() {
    let fleet = Fleet::new(17, "");
    fleet.on_each(|node| {
        drop(
            node.sh(&format!(
                "echo nameserver 10.0.0.54 >> {}",
                node.path("resolv.conf").display()
            )),
        )
    });
    let message = fleet.alertmanager.wait_for_message(1);
    assert!(!message.is_page && message.text.starts_with("The same on 17 nodes: "), "{message:?}");
    assert!(message.text.contains("10.0.0.53 -&gt; 10.0.0.53 10.0.0.54"), "{message:?}");
    fleet.assert_sent(1);

    for daemon in &fleet.daemons {
        let file = daemon.node().path("resolv.conf");
        let rule = "[[accept]]\nsubjects = [\"nameservers\"]\nvalue = \"10.0.0.54\"";
        daemon.reload(&format!("watch.resolv_conf = {file:?}\n{rule}"));
    }
    fleet.daemons.iter().for_each(|daemon| daemon.wait_for_drift(&[]));
    eventually_eq("the alerts", [""; 0], || fleet.prometheus.firing());
}

#[test]
fn each_change_is_one_message_whichever_alerts_it_raises_and_an_addition_is_none() {
    let fleet = Fleet::new(1, "[[network]]\nname = \"storage\"\ncidr = \"10.9.0.0/24\"");
    let (node, alertmanager) = (fleet.daemons[0].node(), &fleet.alertmanager);
    node.ip("link add a0 type bridge");
    eventually("its alert", || fleet.prometheus.firing().contains(&"NetdriftChange".into()));
    fleet.assert_sent(0);

    node.ip("route replace default via 10.9.0.1");
    let moved = alertmanager.wait_for_message(1);
    assert_eq!(
        lines_of(&moved.text)[1..3],
        [
            "Changed: route default via 10.0.0.1 dev eth0 -&gt; default via 10.9.0.1 dev eth1.",
            "By ip"
        ]
    );
    assert!(!moved.is_page && moved.text.contains("has moved"), "{moved:?}");
    fleet.assert_sent(1);
    assert_eq!(
        fleet.prometheus.firing(),
        ["NetdriftChange", "NetdriftDrift", "NetdriftPathChanged"]
    );
    fleet.daemons[0].accept();

    node.ip("link set eth1 down");
    let page = alertmanager.wait_for_message(2);
    assert!(page.is_page && page.text.contains("eth1 state: up -> down"), "{page:?}");
    fleet.assert_sent(2);
    assert!(fleet.prometheus.firing().contains(&"NetdriftNetworkNotReady".into()));

    node.sh(&fleet.daemons[0].cli("status --undo").outcome().stdout);
    assert!(alertmanager.wait_for_message(3).is_resolved);
    fleet.assert_sent(3);
}

#[test]
fn a_new_value_is_a_new_message_and_mending_a_part_is_none() {
    let fleet = Fleet::new(1, "[expose]\nactors = \"full\"");
    let (node, alertmanager) = (fleet.daemons[0].node(), &fleet.alertmanager);
    node.batch("link set eth0 mtu 1400\nlink set eth1 mtu 1400");
    alertmanager.wait_for_message(1);
    node.ip("link set eth0 mtu 1500");
    fleet.daemons[0].wait_for_drift(&["link_changed eth1 mtu"]);
    fleet.assert_sent(1);

    node.ip_as_login(Some(0), "link set eth1 mtu 1300");
    let new = alertmanager.wait_for_message(2);
    assert!(new.text.contains("1500 -&gt; 1300.\nBy ip (login root, "), "{new:?}");
}

#[test]
fn a_thousand_findings_are_one_short_message_in_which_names_stay_text() {
    let fleet = Fleet::new(1, "");
    let (daemon, node) = (&fleet.daemons[0], fleet.daemons[0].node());
    node.ip("link add <!channel> type bridge");
    node.batch(lines(0..1000, |n| format!("addr add {}/32 dev <!channel>", host(n))));
    daemon.accept();
    node.ip("addr flush dev <!channel>");
    let text = fleet.alertmanager.wait_for_message(1).text;
    assert!(text.len() < 600 && text.contains("and 997 more"), "{text}");
    assert!(text.contains("&lt;!channel&gt;") && !text.contains('<'), "{text}");
    fleet.assert_sent(1);
}
