//! The node that differs from its group, under real Prometheus with the shipped rules.

use netdrift_tests::peers::{Prometheus, shipped_rules};
use netdrift_tests::{Daemon, Node, Run, Switch, eventually, lines, text};

const CONFIG: &str = r#"
[fleet]
group = "web"

[[floating]]
name = "ingress"
address = "198.51.100.7"
"#;
const USUAL: &str = "route add default via 192.0.2.1\nroute add 10.20.0.0/16 via 192.0.2.2";
const ODD: &str = "link set eth0 mtu 1400\nroute add default via 192.0.2.254";
const OUTLIER: &str = "NetdriftOutlier";

struct Group {
    prometheus: Prometheus,
    daemons: [Daemon; 5],
    _switch: Switch,
}

impl Group {
    /// Each node is set up by its commands before its daemon starts. The first holds two addresses
    /// that could move, and one of them is declared.
    fn start(births: [&str; 5]) -> Self {
        let switch = Switch::new("192.0.2.1/24");
        let daemons = std::array::from_fn(|n| {
            let (node, _) = switch.add_node(&format!("192.0.2.1{n}/24"));
            node.batch(births[n]);
            if n == 0 {
                node.batch("addr add 198.51.100.7/24 dev eth0\naddr add 192.0.2.99/32 dev eth0");
            }
            Daemon::on(&node).config(CONFIG).allow("192.0.2.1").start()
        });
        let targets = [0, 1, 2, 3, 4].map(target);
        let targets = targets.each_ref().map(String::as_str);
        let prometheus = Prometheus::start(&switch.node, &targets, &shipped_rules("1s"));
        Self { prometheus, daemons, _switch: switch }
    }

    /// Waits until `query` has given something for longer than an alert would wait.
    #[track_caller]
    fn wait_while(&self, query: &str) {
        let lasting = format!("count_over_time(({query})[1m:500ms]) >= 6");
        eventually(query, || !self.prometheus.query(&lasting).is_empty());
    }
}

fn target(n: usize) -> String {
    format!("192.0.2.1{n}:{}", Daemon::PORT)
}

#[test]
fn of_five_nodes_only_the_one_born_wrong_alerts_and_the_text_says_in_what() {
    let mut group = Group::start([USUAL, USUAL, USUAL, ODD, USUAL]);
    let alert = eventually("the alert", || {
        let alerts = group.prometheus.api("alerts")["alerts"].take();
        let is_it = |own: &&netdrift_tests::Value| own["labels"]["alertname"] == OUTLIER;
        alerts.as_array()?.iter().filter(is_it).find(|own| own["state"] == "firing").cloned()
    });
    let (said, advice) = text(&alert["annotations"]["description"]).split_once(" Compare").unwrap();
    assert_eq!(
        said,
        "192.0.2.13:10947 differs from the group web in gateways, links, routes. \
         It has: default via 192.0.2.254 dev eth0; eth0 mtu 1400 (veth, up). \
         It lacks: 10.20.0.0/16 via 192.0.2.2 dev eth0; default via 192.0.2.1 dev eth0; \
         eth0 mtu 1500 (veth, up)."
    );
    assert!([0, 1, 2, 4].iter().any(|n| advice.contains(&target(*n))), "{advice}");
    assert_eq!(group.daemons[3].drift(), [""; 0]);
    assert_eq!(
        group.prometheus.query("count by (instance) (count_over_time(ALERTS[1h]))").len(),
        1
    );

    // Three of four are still a majority, and three nodes are no group.
    group.daemons[4].stop();
    group.wait_while("max(fleet_group_part:netdrift_shape_majority:count{part='links'}) == 3");
    assert_eq!(group.prometheus.query(&format!("ALERTS{{alertname='{OUTLIER}'}}")).len(), 1);
    group.daemons[2].stop();
    eventually("no outlier", || {
        group.prometheus.query("instance:netdrift_shape_outlier:info").is_empty()
    });
}

#[test]
fn of_five_nodes_none_is_an_outlier_while_an_mtu_is_rolled_out_or_an_address_moves() {
    let mut group = Group::start([USUAL; 5]);
    group.daemons[0].node().ip("addr del 198.51.100.7/24 dev eth0");
    group.daemons[1].node().ip("addr add 198.51.100.7/24 dev eth0");
    group.wait_while(&format!("netdrift_floating_held{{instance='{}'}} == 1", target(1)));
    assert_eq!(group.prometheus.query("fleet_group:netdrift_shape_changed:count").len(), 0);

    for n in 0..5 {
        // The node changes while its daemon is down, as in a reboot, so the daemon sees no change
        // happen.
        group.daemons[n].stop();
        group.daemons[n].node().ip("link set eth0 mtu 9000");
        group.daemons[n].restart();
        let rolled = "netdrift_shape_fact_info{fact=~'eth0 mtu 9000.*'}";
        group.wait_while(&format!("count({rolled}) == {} and on () sum(up) == 5", n + 1));
    }
    let ever =
        |series: &str| group.prometheus.query(&format!("count_over_time({series}[1h])")).len();
    // The first node to change and the last were each an outlier for a while.
    assert!(ever("instance:netdrift_shape_outlier:info") >= 2);
    assert_eq!(ever(&format!("ALERTS{{alertname='{OUTLIER}', alertstate='firing'}}")), 0);
}

#[test]
fn a_group_adds_at_most_sixty_series_and_no_group_adds_none() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let count = || daemon.metrics().samples.iter().filter(|own| own.name.contains("shape")).count();
    assert_eq!(count(), 0);
    let without = daemon.metrics().samples.len();
    daemon.reload_and_wait("fleet.group = 'web'");
    assert_eq!(daemon.metrics().samples.len() - without, count());

    let mut counts = Vec::new();
    for n in 0..40 {
        counts.push(count());
        node.batch(lines(n..n + 1, |n| format!("route add 10.{n}.0.0/16 via 192.0.2.2")));
        daemon.wait_for_finding("route_added", &format!("10.{n}.0.0/16"));
    }
    assert!(counts[0] > 20 && counts.iter().max() == Some(&60), "{counts:?}");
}

#[test]
fn diff_with_shape_compares_two_nodes_without_what_is_their_own() {
    let switch = Switch::new("192.0.2.1/24");
    let [a, b, odd] = [(10, USUAL), (11, USUAL), (12, ODD)].map(|(n, birth)| {
        let (node, _) = switch.add_node(&format!("192.0.2.{n}/24"));
        node.batch(format!("{birth}\nrule add pref 9 from 192.0.2.{n} lookup 7"));
        switch.node.write(&format!("{n}.json"), node.snapshot().to_string())
    });
    let diff = |flags: &str, other| switch.node.netdrift(flags).args([&a, other]).outcome();
    assert_eq!(diff("diff", &b).code, Some(1));
    let alike = diff("diff --shape", &b);
    assert_eq!((alike.code, alike.stdout.as_str()), (Some(0), "No differences.\n"));

    let unlike = diff("diff --shape", &odd);
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(unlike.code, Some(1));
    assert_eq!(
        unlike.stdout.lines().map(words).collect::<Vec<_>>(),
        [
            "~ link eth0 mtu 1500 -> 1400",
            "- route 10.20.0.0/16 via 192.0.2.2 dev eth0",
            "- route default via 192.0.2.1 dev eth0",
            "+ route default via 192.0.2.254 dev eth0",
        ]
    );
    assert_eq!(diff("diff --shape --json", &odd).json()["changes"].as_array().unwrap().len(), 4);
}
