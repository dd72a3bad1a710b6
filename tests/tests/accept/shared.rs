//! One login's accept never takes in what another did behind its finding.

use netdrift_tests::{Daemon, Node, Run, text};

use super::{DEPLOY, MALLORY, accept, subjects, sysctl_as_login, with_users};

const RULE: &str = "[[accept]]\nlogin = \"deploy\"";

/// Each finding with the login that it names.
fn blame(daemon: &Daemon) -> Vec<String> {
    let line = |finding: &netdrift_tests::Value| {
        let login = finding["actor"]["login"].as_str().unwrap_or("nobody");
        format!("{} by {login}", text(&finding["subject"]))
    };
    let mut lines: Vec<String> = daemon.findings().iter().map(line).collect();
    lines.sort();
    lines
}

/// Does `work` under a rule for `deploy`, and again with `accept --by deploy` after a restart. Each
/// is tried with the steps settling together, and apart. `work` calls its second argument between
/// steps.
fn assert_leaves(expected: &[&str], work: impl Fn(&Node, &dyn Fn())) {
    for (by_rule, together) in [(true, true), (true, false), (false, true), (false, false)] {
        let node = with_users(Node::with_uplinks());
        let config = if by_rule { RULE } else { "" };
        let mut daemon = Daemon::on(&node).events("ebpf").config(config).start();
        let settle = || drop(daemon.cli("accept --fingerprint none").outcome());
        if together {
            daemon.process.pause();
            work(&node, &|| ());
            daemon.process.resume();
        } else {
            work(&node, &settle);
        }
        settle();
        if !by_rule {
            daemon.restart();
            accept(&daemon, &["--by", "deploy"]);
        }
        assert_eq!(blame(&daemon), expected, "by rule: {by_rule}, together: {together}");
    }
}

#[test]
fn a_links_sysctl_stays_open_when_another_login_writes_the_same_value_to_all() {
    let expected =
        ["net.ipv4.conf.wan0.proxy_arp by mallory", "net.ipv4.conf.wan0.rp_filter by mallory"];
    assert_leaves(&expected, |node, settle| {
        let other = match node.sh("cat /proc/sys/net/ipv4/conf/all/rp_filter").stdout.trim() {
            "1" => "2",
            _ => "1",
        };
        sysctl_as_login(node, MALLORY, "ipv4/conf/wan0/rp_filter", other);
        sysctl_as_login(node, MALLORY, "ipv4/conf/wan0/proxy_arp", "1");
        settle();
        sysctl_as_login(node, DEPLOY, "ipv4/conf/all/rp_filter", other);
        sysctl_as_login(node, DEPLOY, "ipv4/conf/default/proxy_arp", "1");
    });
}

#[test]
fn changes_to_another_logins_new_link_stay_open() {
    let expected = [
        "mv0 mode by mallory",
        "mv0 mtu by mallory",
        "net.ipv4.conf.mv0.arp_ignore by nobody",
        "net.ipv4.conf.mv0.proxy_arp by mallory",
    ];
    assert_leaves(&expected, |node, settle| {
        node.ip_as_login(DEPLOY, "link add mv0 up link wan1 type macvlan mode bridge");
        node.ip_as_login(DEPLOY, "link set mv0 mtu 1400");
        settle();
        node.ip_as_login(MALLORY, "link set mv0 mtu 1300");
        node.ip_as_login(MALLORY, "link set mv0 type macvlan mode private");
        sysctl_as_login(node, MALLORY, "ipv4/conf/mv0/proxy_arp", "1");
        // No event says who writes this one.
        sysctl_as_login(node, MALLORY, "ipv4/conf/mv0/arp_ignore", "1");
    });
}

#[test]
fn what_a_logins_cron_job_does_to_its_new_link_stays_open() {
    let node = with_users(Node::with_uplinks());
    let daemon = Daemon::on(&node).events("ebpf").config(RULE).start();
    let cron = node.script("cron", "ip link set mv0 mtu 1300; exit");
    daemon.process.pause();
    node.ip_as_login(DEPLOY, "link add mv0 link wan1 type macvlan");
    node.command_as_login(DEPLOY, cron).succeed();
    daemon.process.resume();
    daemon.wait_for_drift(&["link_changed mv0 mtu"]);
    assert_eq!(daemon.findings()[0]["actor"]["parent"], "cron");
}

#[test]
fn the_baseline_gets_a_new_link_as_its_maker_left_it() {
    let node = with_users(Node::with_uplinks());
    let daemon = Daemon::on(&node).events("ebpf").start();
    node.ip_as_login(DEPLOY, "link add mv0 link wan1 mtu 1400 type macvlan");
    node.ip_as_login(MALLORY, "link set mv0 mtu 1300 up");
    daemon.cli("accept --by deploy").succeed();
    assert_eq!(blame(&daemon), ["mv0 mtu by mallory", "mv0 state by mallory"]);
    node.sh(&daemon.cli("status --undo").outcome().stdout);
    let link = &node.ip_json("link show mv0")[0];
    assert_eq!((&link["mtu"], text(&link["operstate"])), (&1400.into(), "DOWN"));
    daemon.wait_for_drift(&[]);
}

#[test]
fn what_cannot_be_taken_apart_is_refused_whole() {
    let node = with_users(Node::with_uplinks());
    let daemon = Daemon::on(&node).events("ebpf").start();
    node.ip_as_login(MALLORY, "link set wan1 mtu 1300");
    daemon.wait_for_drift(&["link_changed wan1 mtu"]);
    for step in ["wan1 down", "wan1 name lan0", "lan0 up"] {
        node.ip_as_login(DEPLOY, &format!("link set {step}"));
    }
    node.ip_as_login(DEPLOY, "route add 10.9.0.0/16 via 192.0.2.2");
    node.ip_as_login(MALLORY, "route change 10.9.0.0/16 via 192.0.2.2 mtu 600");
    let outcome = accept(&daemon, &["--by", "deploy"]);
    assert_eq!((outcome.code, subjects(&outcome.json()["accepted"]).len()), (Some(1), 0));
    let refused = subjects(&outcome.json()["refused"]).join(", ");
    assert!(refused.starts_with("10.9.0.0/16 via 192.0.2.2 dev wan0, lan0, "), "{refused}");
    daemon.cli("accept").succeed();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn by_takes_only_its_half_of_a_replaced_route() {
    let node = with_users(Node::with_uplinks());
    node.ip("route add 10.5.0.0/16 via 192.0.2.2");
    let daemon = Daemon::on(&node).events("ebpf").start();
    node.ip_as_login(MALLORY, "route del 10.5.0.0/16");
    node.ip_as_login(DEPLOY, "route add 10.5.0.0/16 via 192.0.2.3");
    daemon.cli("accept --by deploy").succeed();
    assert_eq!(blame(&daemon), ["10.5.0.0/16 via 192.0.2.2 dev wan0 by mallory"]);
}
