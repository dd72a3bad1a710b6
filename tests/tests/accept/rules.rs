//! `[[accept]]` rules take the changes that they match, and no others.

use netdrift_tests::peers::{Prometheus, shipped_rules};
use netdrift_tests::{Daemon, Node, Run, Switch, eventually, eventually_eq, text};

use super::{DEPLOY, MALLORY, with_users};

const ANY_BY_DEPLOY: &str = "[[accept]]\nlogin = \"deploy\"";

fn wait_for_accept(daemon: &Daemon, subjects: &str) {
    let note = daemon.wait_for_entry("baseline", "changed", &format!("accepted {subjects}"));
    assert_eq!(note["actor"]["login"], "deploy", "{note}");
}

#[test]
fn a_rollout_on_five_nodes_raises_nothing_while_a_stray_rule_alerts() {
    let switch = Switch::new("192.0.2.1/24");
    let nodes = [1, 2, 3, 4, 5].map(|n| with_users(switch.add_node(&format!("192.0.2.1{n}/24")).0));
    let config = format!("{ANY_BY_DEPLOY}\nsubjects = [\"* mtu\"]");
    let mut daemons = nodes
        .each_ref()
        .map(|node| Daemon::on(node).events("ebpf").config(&config).allow("192.0.2.1").start());
    let targets = [1, 2, 3, 4, 5].map(|n| format!("192.0.2.1{n}:{}", Daemon::PORT));
    let prometheus = Prometheus::start(
        &switch.node,
        &targets.each_ref().map(String::as_str),
        &shipped_rules("0s"),
    );

    for (number, node) in nodes.iter().enumerate() {
        node.ip_as_login(DEPLOY, "link set eth0 mtu 9000");
        if number == 2 {
            node.ip_as_login(MALLORY, "rule add pref 100 lookup 100");
        }
    }
    daemons.iter().for_each(|daemon| wait_for_accept(daemon, "eth0 mtu"));
    eventually_eq("the alerts", ["NetdriftChange", "NetdriftDrift"], || prometheus.firing());
    let ever = prometheus.query("count by (instance, severity) (count_over_time(ALERTS[1h]))");
    assert_eq!(ever.len(), 1, "{ever:?}");
    assert_eq!(
        [&ever[0]["metric"]["instance"], &ever[0]["metric"]["severity"]],
        [&targets[2], "info"]
    );

    for (number, daemon) in daemons.iter_mut().enumerate() {
        let opened = daemon.stop_and_read_stderr().matches("msg=finding_opened").count();
        daemon.restart();
        let stray = (number == 2).then_some("rule_added pref 100 from all lookup 100");
        assert_eq!(daemon.drift(), Vec::from_iter(stray));
        assert_eq!(opened, stray.iter().count());
    }
}

#[test]
fn every_step_since_the_baseline_has_to_match() {
    let node = with_users(Node::with_uplinks());
    let daemon = Daemon::on(&node).events("ebpf").config(ANY_BY_DEPLOY).start();
    node.ip_as_login(MALLORY, "link set wan0 mtu 1300");
    daemon.wait_for_drift(&["link_changed wan0 mtu"]);

    // While the daemon is paused, the next changes pile up and so settle together.
    daemon.process.pause();
    node.ip_as_login(DEPLOY, "link set wan0 mtu 9000");
    node.ip_as_login(MALLORY, "link set wan1 mtu 1300");
    node.ip_as_login(DEPLOY, "link set wan1 mtu 9000");
    node.ip_as_login(DEPLOY, "link add br0 type bridge");
    node.ip_as_login(MALLORY, "link set br0 up");
    node.ip_as_login(DEPLOY, "link add br1 up type bridge");
    node.ip_as_login(DEPLOY, "addr add 172.17.0.1/16 dev br1");
    daemon.process.resume();
    wait_for_accept(&daemon, "br0, br1, br1 172.17.0.1/16");
    assert_eq!(
        daemon.drift(),
        ["link_changed br0 state", "link_changed wan0 mtu", "link_changed wan1 mtu"]
    );

    node.ip_as_login(MALLORY, "link set wan0 mtu 1500");
    daemon.wait_for_drift(&["link_changed br0 state", "link_changed wan1 mtu"]);
    node.ip_as_login(DEPLOY, "link set wan0 mtu 9000");
    wait_for_accept(&daemon, "wan0 mtu");
}

#[test]
fn a_name_the_kernel_and_an_unknown_actor_match_no_rule() {
    let (node, far) = (with_users(Node::with_uplinks()), Node::empty());
    node.ip(&format!("link set sw1 netns {} up", far.pid()));
    node.wait_for_carrier("wan1");
    let rules = "[[accept]]\nlogin = \"kernel\"\n[[accept]]\nunit = \"unknown\"\n[[accept]]\nunit = \"deploy\"";
    let config = format!("{ANY_BY_DEPLOY}\nsubjects = [\"*\"]\n{rules}");
    let mut daemon = Daemon::on(&node).events("ebpf").config(&config).start();
    daemon.stop();
    node.ip_as_login(DEPLOY, "link set wan0 mtu 1400");
    daemon.restart();
    far.ip_as_login(DEPLOY, "link set sw1 down");
    let mut impostor = node.command_as_login(MALLORY, node.ip_alias("deploy"));
    impostor.args(["link", "add", "br0", "type", "bridge"]).succeed();
    daemon.wait_for_finding("link_changed", "wan1 carrier");
    daemon.wait_for_finding("link_added", "br0");
    node.ip_as_login(DEPLOY, "link add br1 type bridge");
    wait_for_accept(&daemon, "br1");
    let mut drift = daemon.drift();
    drift.retain(|line| !line.starts_with("path_"));
    assert_eq!(drift, ["link_added br0", "link_changed wan0 mtu", "link_changed wan1 carrier"]);
}

#[test]
fn a_moved_path_needs_its_subject_named_and_a_lost_one_is_never_accepted() {
    let node = with_users(Node::with_uplinks());
    let daemon = Daemon::on(&node).events("ebpf").config(ANY_BY_DEPLOY).start();
    node.ip_as_login(DEPLOY, "route replace default via 198.51.100.1");
    node.ip_as_login(DEPLOY, "link set wan0 mtu 9000");
    wait_for_accept(&daemon, "wan0 mtu");
    assert_eq!(
        daemon.drift(),
        ["path_changed internet ipv4", "route_changed default via 198.51.100.1 dev wan1"]
    );
    node.ip("route replace default via 192.0.2.1");
    daemon.wait_for_drift(&[]);

    daemon.reload_and_wait(&format!("{ANY_BY_DEPLOY}\nsubjects = [\"default *\"]"));
    node.ip_as_login(DEPLOY, "route del default");
    daemon.wait_for_drift(&[
        "path_lost internet ipv4",
        "route_removed default via 192.0.2.1 dev wan0",
    ]);
    // The rule matches both steps, and together they lose no path.
    node.ip_as_login(DEPLOY, "route add default via 198.51.100.1");
    daemon.wait_for_drift(&[]);
    let note =
        eventually("the note", || daemon.log().pop().filter(|entry| entry["object"] == "baseline"));
    assert!(text(&note["value"]).contains("internet ipv4"), "{note}");
}

#[test]
fn a_planned_value_is_accepted_whoever_sets_it_and_whenever_but_no_other_value() {
    let node = with_users(Node::with_uplinks());
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    node.ip_as_login(MALLORY, "link set wan0 mtu 9000");
    node.ip_as_login(MALLORY, "link set wan1 mtu 1300");
    daemon.wait_for_drift(&["link_changed wan0 mtu", "link_changed wan1 mtu"]);
    daemon.reload_and_wait("[[accept]]\nsubjects = [\"* mtu\"]\nvalue = 9000");
    daemon.wait_for_drift(&["link_changed wan1 mtu"]);

    daemon.stop();
    node.ip("link set wan1 mtu 9000");
    daemon.restart();
    daemon.wait_for_drift(&[]);
    node.ip("link set wan0 mtu 1500");
    daemon.wait_for_drift(&["link_changed wan0 mtu"]);
}

#[test]
fn a_planned_value_keeps_to_its_login_and_never_takes_an_outage() {
    let node = with_users(Node::with_uplinks());
    let mtu = format!("{ANY_BY_DEPLOY}\nsubjects = [\"* mtu\"]\nvalue = \"9000\"");
    let config = format!("{mtu}\n[[accept]]\nsubjects = [\"default *\"]\nvalue = \"absent\"");
    let daemon = Daemon::on(&node).events("ebpf").config(&config).start();
    node.ip_as_login(MALLORY, "link set wan0 mtu 9000");
    node.ip_as_login(DEPLOY, "link set wan1 mtu 9000");
    wait_for_accept(&daemon, "wan1 mtu");
    node.ip("route del default");
    daemon.wait_for_drift(&[
        "link_changed wan0 mtu",
        "path_lost internet ipv4",
        "route_removed default via 192.0.2.1 dev wan0",
    ]);
}

#[test]
fn a_planned_value_does_not_take_back_what_a_person_has_reverted() {
    let node = Node::with_uplinks();
    let daemon =
        Daemon::on(&node).config("[[accept]]\nsubjects = [\"* mtu\"]\nvalue = 9000").start();
    node.ip("link set wan0 mtu 9000");
    daemon.wait_for_entry("baseline", "changed", "accepted wan0 mtu");
    daemon.cli("accept --revert").succeed();
    node.ip("link set wan1 mtu 9000");
    daemon.wait_for_entry("baseline", "changed", "accepted wan1 mtu");
    assert_eq!(daemon.drift(), ["link_changed wan0 mtu"]);
}
