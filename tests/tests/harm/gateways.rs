//! Gateways that stop answering, and those that only seem to.

use std::thread::sleep;
use std::time::Duration;

use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules};
use netdrift_tests::traffic::{Attempt, Chatter};
use netdrift_tests::{
    Daemon, Node, Privilege, Run, Value, eventually, eventually_eq, eventually_within, text,
};

use super::{FAR_SERVER, Site, assert_harm, assert_no_harm, assert_says, assert_why, harm, undo};

const DEAD: &str = "critical path_lost gateway 192.0.2.1 on wan0";
/// The kernel gives up on a neighbour after three seconds, and netdrift waits for ten more.
const PAST_THE_WAIT: Duration = Duration::from_secs(18);

/// Makes the kernel doubt its neighbours within a second, and not most of a minute.
fn shorten_trust(node: &Node) {
    for family in ["ipv4", "ipv6"] {
        node.sysctl(&format!("{family}/neigh/wan0/base_reachable_time_ms"), "500");
        node.sysctl(&format!("{family}/neigh/wan0/delay_first_probe_time"), "1");
    }
}

fn site() -> Site {
    let site = Site::new();
    shorten_trust(&site.node);
    site
}

/// Waits until the kernel itself has given up on the neighbour.
fn wait_for_silence(node: &Node, address: &str) {
    eventually("the kernel to give up", || {
        node.ip_json(&format!("neigh show {address}")).iter().any(|entry| entry["lladdr"].is_null())
    });
}

#[track_caller]
fn wait_for_harm(daemon: &Daemon, expected: &[&str]) {
    eventually_within(Duration::from_secs(60), "any harm", || harm(daemon).len() >= expected.len());
    eventually_eq("the harm", expected, || harm(daemon));
}

fn gateway_step(answer: &Value) -> String {
    let step = answer["steps"].as_array().unwrap().iter().find(|step| step["layer"] == "gateway");
    step.map(|step| format!("{} {}", text(&step["result"]), text(&step["detail"]))).unwrap()
}

#[test]
fn a_gateway_that_stops_answering_arp_pages_and_resolves() {
    let site = site();
    let mut daemon = Daemon::on(&site.node).start();
    let alertmanager = Alertmanager::start(&site.node);
    let _prometheus = Prometheus::start(&site.node, &["127.0.0.1:10947"], &shipped_rules("1s"));
    let why =
        |daemon: &Daemon, verdict: &str| gateway_step(&assert_why(daemon, FAR_SERVER, verdict));
    assert_eq!(why(&daemon, "passes"), "unknown no recent traffic shows whether 192.0.2.1 answers");
    let traffic = Chatter::new(&site.node, &["203.0.113.5"]);
    eventually_eq("the gateway", "ok 192.0.2.1 answers", || why(&daemon, "passes"));

    // A harmless queue that is set at the same time takes no blame.
    site.as_login("tc qdisc add dev wan0 root pfifo limit 1000");
    site.router.ip("link set sw0 arp off");
    wait_for_harm(&daemon, &[DEAD]);
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    let page = alertmanager.webhook.wait_for("NetdriftPathLost", "firing");
    let words =
        ["Gateway 192.0.2.1 does not answer on wan0", "the Internet over IPv4", "\\nSince "];
    assert_says(&page["annotations"]["description"], &words);
    assert_eq!(why(&daemon, "blocked"), "blocked 192.0.2.1 does not answer");
    // The kernel's entry goes through all of its states in three seconds, and none of them hides the silence.
    for _ in 0..6 {
        let doctor = Privilege::NoCapabilities.netdrift(&site.node).arg("doctor").outcome().stdout;
        assert!(doctor.contains("gateway 192.0.2.1 does not answer"), "{doctor}");
        sleep(Duration::from_millis(500));
    }

    // Neither an accept, nor a restart, nor the end of the traffic closes it.
    let since = daemon.findings()[0]["since"].clone();
    drop(traffic);
    daemon.cli("accept --force").outcome();
    daemon.cli("accept gateway*").outcome();
    daemon.restart();
    assert_eq!((harm(&daemon), &daemon.findings()[0]["since"]), (vec![DEAD.into()], &since));

    site.router.ip("link set sw0 arp on");
    Attempt::to(FAR_SERVER).hold(&site.node);
    daemon.wait_for_drift(&[]);
    alertmanager.webhook.wait_for("NetdriftPathLost", "resolved");
}

#[test]
fn an_ipv6_router_and_a_static_routes_gateway_die_too() {
    let site = site();
    site.router.ip("addr add 192.0.2.51/24 dev sw0");
    site.node.ip("route add 172.18.0.0/16 via 192.0.2.51");
    let daemon = Daemon::on(&site.node).events("netlink").start();
    let far = ["172.18.5.5:443", "[2001:db8:f::5]:443"];
    far.iter().for_each(|address| drop(Attempt::to(address).hold(&site.node)));
    let _traffic = [&["172.18.5.5", "203.0.113.5"][..], &["2001:db8:f::5"]]
        .map(|to| Chatter::new(&site.node, to));

    site.router.batch("addr del 192.0.2.51/24 dev sw0\naddr del 2001:db8:1::1/64 dev sw0");
    let lost = [
        "critical path_lost gateway 192.0.2.51 on wan0",
        "critical path_lost gateway 2001:db8:1::1 on wan0",
    ];
    wait_for_harm(&daemon, &lost);
    far.iter().for_each(|address| Attempt::to(address).assert_fails(&site.node));
    assert_eq!(daemon.wait_for_finding("path_lost", "192.0.2.51")["affects"][0], "172.18.0.0/16");
}

#[test]
fn one_dead_hop_of_two_is_a_warning_until_the_other_dies() {
    let site = site();
    site.router.ip("addr add 192.0.2.2/24 dev sw0");
    site.node.ip("route replace default nexthop via 192.0.2.1 nexthop via 192.0.2.2");
    let daemon = Daemon::on(&site.node).start();
    let _traffic = Chatter::new(&site.node, &["192.0.2.1", "192.0.2.2"]);

    site.router.ip("addr del 192.0.2.2/24 dev sw0");
    wait_for_harm(&daemon, &["warning path_lost gateway 192.0.2.2 on wan0"]);
    assert_why(&daemon, FAR_SERVER, "unknown");
    site.router.ip("link set sw0 arp off");
    wait_for_harm(&daemon, &[DEAD, "critical path_lost gateway 192.0.2.2 on wan0"]);
}

#[test]
fn a_queue_that_drops_the_nodes_arp_is_named() {
    let site = site();
    let daemon = Daemon::on(&site.node).start();
    let _traffic = Chatter::new(&site.node, &["203.0.113.5"]);
    let tc = site.as_login("tc qdisc add dev wan0 root pfifo limit 0");
    wait_for_harm(&daemon, &[DEAD]);
    assert_says(&assert_harm(&daemon, DEAD, &tc)["message"], &["the change to wan0 qdisc"]);
    assert_says(
        &daemon.wait_for_finding("setting_changed", "wan0 qdisc")["affects"],
        &["the Internet"],
    );
    let refusal = daemon.cli("accept").outcome();
    assert!(refusal.stdout.contains("Refused `wan0 qdisc`"), "{refusal:?}");
    undo(&daemon);
}

#[test]
fn an_outage_that_also_stops_arp_is_one_finding() {
    let site = site();
    site.node.ip("link add br-ex up type bridge");
    let daemon = Daemon::on(&site.node).start();
    let _traffic = Chatter::new(&site.node, &["203.0.113.5"]);
    site.node.ip("link set wan0 master br-ex");
    let first = eventually("the harm", || Some(harm(&daemon)).filter(|harm| !harm.is_empty()));
    wait_for_silence(&site.node, "192.0.2.1");
    sleep(PAST_THE_WAIT);
    assert_eq!(harm(&daemon), first);
}

#[test]
fn a_rule_that_drops_arp_is_blamed_and_not_the_gateway() {
    let site = site();
    let daemon = Daemon::on(&site.node).start();
    Attempt::to(FAR_SERVER).hold(&site.node);
    let _traffic = Chatter::new(&site.node, &["203.0.113.5"]);
    let nft = site.as_login(
        "nft add table arp t;add chain arp t in{type filter hook input priority 0;policy drop;}",
    );
    wait_for_harm(&daemon, &["critical path_lost internet ipv4"]);
    sleep(PAST_THE_WAIT);
    assert_harm(&daemon, "critical path_lost internet ipv4", &nft);
    assert!(!daemon.process.stderr().contains("gateway 192.0.2.1 on wan0"));
}

#[test]
fn a_routers_failover_and_a_neighbour_that_is_switched_off_are_no_finding() {
    let site = site();
    site.router.ip("addr add 192.0.2.77/24 dev sw0");
    // That neighbour is also a node of the same cluster, with flannel's route to its pods.
    site.node.batch("link add cni0 up type bridge\naddr add 10.244.1.1/24 dev cni0\nroute add 10.244.7.0/24 via 192.0.2.77");
    let daemon = Daemon::on(&site.node).start();
    let _traffic = Chatter::new(&site.node, &["203.0.113.5", "192.0.2.77"]);
    Attempt::to("192.0.2.77:443").hold(&site.node);
    site.router.ip("addr del 192.0.2.77/24 dev sw0");
    // A fixed entry keeps the router from giving its new MAC away by asking for the node's.
    let own = site.node.ip_json("link show wan0")[0]["address"].clone();
    for (announces, mac) in
        [("0", "02:00:00:00:00:0a"), ("1", "02:00:00:00:00:0b"), ("0", "02:00:00:00:00:0c")]
    {
        Attempt::to(FAR_SERVER).hold(&site.node);
        super::read_now(&daemon);
        site.router.sysctl("ipv4/conf/sw0/arp_notify", announces);
        site.router.batch(format!(
            "link set sw0 address {mac}\nneigh replace 192.0.2.10 lladdr {} dev sw0",
            text(&own)
        ));
        daemon.wait_for_entry("neighbour", "changed", &format!("gateway 192.0.2.1 lladdr {mac}"));
    }
    wait_for_silence(&site.node, "192.0.2.77");
    sleep(PAST_THE_WAIT);
    Attempt::to(FAR_SERVER).hold(&site.node);
    assert_no_harm(&daemon);
    daemon.wait_for_drift(&[]);
}
