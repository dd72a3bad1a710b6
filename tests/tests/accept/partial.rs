//! `netdrift accept` with patterns, `--by`, `--dry-run` and a `v1:` fingerprint.

use netdrift_tests::{Daemon, Node, Run, Signal, eventually, text};

use super::{DEPLOY, MALLORY, accept, subjects, with_users};

const MTU: &str = "link_changed wan0 mtu";
const RULE: &str = "rule_added pref 100 from all lookup 100";

fn drifted(node: &Node) -> Daemon {
    let daemon = Daemon::on(node).events("ebpf").start();
    node.ip_as_login(DEPLOY, "link set wan0 mtu 1400");
    node.ip_as_login(MALLORY, "rule add pref 100 lookup 100");
    daemon.wait_for_drift(&[MTU, RULE]);
    daemon
}

#[test]
fn a_partial_accept_takes_only_its_pattern_and_survives_a_kill() {
    let node = with_users(Node::with_uplinks());
    let mut daemon = drifted(&node);
    let rule = daemon.wait_for_finding("rule_added", "");

    let dry = accept(&daemon, &["--dry-run", "* mtu"]).json();
    assert_eq!(
        [subjects(&dry["accepted"]), subjects(&dry["left"])],
        [["wan0 mtu"], [text(&rule["subject"])]]
    );
    assert_eq!(dry["stored"], false);
    assert_eq!(daemon.drift(), [MTU, RULE]);

    let real = accept(&daemon, &["* mtu", "--reason", "CHG-1042: jumbo frames"]).json();
    daemon.process.end(Signal::KILL);
    assert_eq!([&real["accepted"], &real["left"]], [&dry["accepted"], &dry["left"]]);
    daemon.restart();
    assert_eq!(daemon.drift(), [RULE]);
    assert_eq!(daemon.status()["baseline"]["fingerprint"], real["fingerprint"]);

    node.batch("rule del pref 100\nlink set wan0 mtu 1500");
    daemon.wait_for_drift(&[MTU]);
    let finding = daemon.wait_for_finding("link_changed", "wan0 mtu");
    assert_eq!([&finding["old"], &finding["value"]], ["mtu 1400", "mtu 1500"]);
}

#[test]
fn by_takes_one_actors_findings_and_the_history_has_the_reason() {
    let node = with_users(Node::with_uplinks());
    let daemon = drifted(&node);
    for missing in [&["--by", "nobody"][..], &["mtu"], &["--by", "mallory", "* mtu"]] {
        let outcome = accept(&daemon, missing);
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains("no finding matches"),
            "{outcome:?}"
        );
    }
    let printed =
        daemon.cli("accept --by deploy").args(["--reason", "planned\nwork"]).succeed().stdout;
    let (accepted, left) = printed.split_once("Still open:").unwrap();
    assert!(accepted.contains("wan0 mtu") && left.contains("lookup 100"), "{printed}");
    assert_eq!(daemon.drift(), [RULE]);
    assert_eq!(
        daemon.wait_for_entry("baseline", "changed", "accepted wan0 mtu")["reason"],
        "planned work"
    );
    daemon.wait_for_line(&["msg=accept", "accepted wan0 mtu", "planned work"]);
}

#[test]
fn an_accepted_finding_takes_what_stood_behind_it_and_brings_no_new_one() {
    let node = Node::with_uplinks();
    node.sysctl("ipv4/ip_forward", "1");
    node.ip("route add 10.5.0.0/16 via 198.51.100.1");
    let daemon = Daemon::on(&node).start();
    node.batch(
        "link add br0 up mtu 1300 type bridge
         addr add 172.17.0.1/16 dev br0
         route add 10.9.0.0/16 via 172.17.0.2 mtu 1280
         link del wan1
         rule add pref 100 lookup 100\n",
    );
    node.sysctl("ipv4/ip_forward", "0");
    daemon.wait_for_finding("sysctl_changed", "net.ipv4.ip_forward");

    let early = accept(&daemon, &["br0 *"]);
    assert_eq!((early.code, &early.json()["waiting"][0]["link"]), (Some(1), &"br0".into()));
    let gone = accept(&daemon, &["wan1"]).json();
    assert_eq!(
        subjects(&gone["accepted"]),
        ["10.5.0.0/16 via 198.51.100.1 dev wan1", "wan1", "wan1 198.51.100.10/24"]
    );
    assert_eq!(accept(&daemon, &["br0", "br0 *", "* dev br0", "net.*"]).code, Some(0));
    assert_eq!(daemon.drift(), [RULE]);

    node.batch("rule del pref 100\nroute change 10.9.0.0/16 via 172.17.0.2");
    daemon.wait_for_drift(&["route_changed 10.9.0.0/16 via 172.17.0.2 dev br0"]);
}

#[test]
fn a_moved_path_is_accepted_only_if_it_matches_too() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.ip("route replace default via 198.51.100.1");
    daemon.wait_for_finding("path_changed", "internet ipv4");
    daemon.cli("accept default*").succeed();
    assert!(
        daemon.drift().iter().all(|line| line.starts_with("path_changed")),
        "{:?}",
        daemon.drift()
    );
    daemon.cli("accept internet*").succeed();
    assert!(daemon.cli("status").succeed().stdout.contains("No drift"));
}

#[test]
fn a_v1_fingerprint_accepts_what_it_covers_with_its_consequences() {
    let node = Node::with_uplinks();
    node.ip("route add 10.5.0.0/16 via 192.0.2.2");
    let daemon =
        Daemon::on(&node).config("[[floating]]\nname = \"vip\"\naddress = \"203.0.113.9\"").start();
    node.batch(
        "link set wan0 down
         route add default via 198.51.100.1
         addr add 203.0.113.9/32 dev wan1
         route add blackhole 10.66.0.0/16\n",
    );
    node.sysctl("ipv4/conf/wan1/proxy_arp", "1");
    daemon.wait_for_finding("sysctl_changed", "proxy_arp");
    let fingerprint = daemon.fingerprint();
    assert_eq!(
        accept(&daemon, &["--force", "--fingerprint", &fingerprint]).json()["fingerprint"],
        *fingerprint
    );
    let unseen =
        ["route_added blackhole 10.66.0.0/16", "sysctl_changed net.ipv4.conf.wan1.proxy_arp"];
    assert_eq!(daemon.drift(), unseen);

    assert_eq!(accept(&daemon, &["--fingerprint", text(&daemon.status()["digest"])]).code, Some(0));
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn accepts_at_the_same_time_each_keep_the_others() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.batch(netdrift_tests::lines(0..9, |n| format!("link add br{n} type bridge")));
    eventually("the findings", || daemon.drift().len() == 9);
    let accepts: Vec<_> = (0..8).map(|n| daemon.cli(&format!("accept br{n}")).start()).collect();
    accepts.into_iter().for_each(|mut accept| assert_eq!(accept.wait().code, Some(0)));
    assert_eq!(daemon.drift(), ["link_added br8"]);
}
