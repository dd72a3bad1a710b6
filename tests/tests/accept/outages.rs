//! No way to accept takes an outage in unless a person names it, and any accept can be reverted.

use netdrift_tests::{Daemon, Node, Run, Signal, assert_actor, eventually, text};

use super::{DEPLOY, accept, reaches, subjects, with_users};

const OUTAGE: [&str; 2] =
    ["path_lost internet ipv4", "route_removed default via 192.0.2.1 dev wan0"];
const MTU: &str = "link_changed wan1 mtu";
const INTERNET: &str = "198.41.0.4";

fn accepts(daemon: &Daemon, by: &str) -> f64 {
    daemon.metric(&format!(r#"netdrift_accepts_total{{by="{by}"}}"#))
}

/// Runs the undo script, which has to bring the Internet back and leave no drift.
fn undo(node: &Node, daemon: &Daemon) {
    assert!(!reaches(node, INTERNET));
    node.sh(&daemon.cli("status --undo").outcome().stdout);
    assert!(reaches(node, INTERNET));
    daemon.wait_for_drift(&[]);
}

fn learning_for(seconds: i64) -> String {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec;
    format!("[baseline]\nsettle = \"{}s\"", uptime + seconds)
}

#[test]
fn every_way_to_accept_refuses_the_same_outage_and_takes_the_rest() {
    let learning = learning_for(3600);
    let ways = [
        (&*learning, ""),
        ("[baseline]\nsettle = \"0s\"\naccept_after = \"1s\"", ""),
        ("[[accept]]\nlogin = \"deploy\"\nsubjects = [\"*\"]", ""),
        ("", "accept"),
        ("", "accept --by deploy"),
        ("", "accept --fingerprint digest"),
        ("", "accept --fingerprint fingerprint"),
    ];
    for (config, command) in ways {
        let node = with_users(Node::with_uplinks());
        let mut daemon = Daemon::on(&node).events("ebpf").config(config).start();
        let ip = node.ip_as_login(DEPLOY, "route del default");
        node.ip_as_login(DEPLOY, "link set wan1 mtu 1400");
        if !command.is_empty() {
            daemon.wait_for_drift(&[MTU, OUTAGE[0], OUTAGE[1]]);
            let command = match command.split_once("--fingerprint ") {
                Some((_, field)) => {
                    format!("accept --fingerprint {}", text(&daemon.status()[field]))
                }
                None => command.to_owned(),
            };
            let outcome = daemon.cli(&command).outcome();
            assert_eq!(outcome.code, Some(1), "{outcome:?}");
            let (_, left) = outcome.stdout.split_once("Still open:").unwrap();
            assert!(left.contains("internet ipv4") && left.contains("Refused"), "{left}");
        }
        eventually(&format!("the MTU to be accepted by {config}{command}"), || {
            let baseline = daemon.cli("snapshot --at baseline --json").succeed().json();
            baseline["links"].as_array().unwrap().iter().any(|link| link["mtu"] == 1400)
        });
        daemon.restart();
        daemon.wait_for_drift(&OUTAGE);
        assert_actor(&daemon.wait_for_finding("path_lost", ""), "ip", &ip);
        undo(&node, &daemon);
    }
}

#[test]
fn learning_says_until_when_and_ends_with_its_outage_still_open() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(&learning_for(3600)).start();
    let until = text(&daemon.status()["baseline"]["learning_until"]).to_owned();
    let seconds = node.sh(&format!("echo $(($(date -d {until} +%s) - $(date +%s)))")).stdout;
    assert!((3500..=3600).contains(&seconds.trim().parse::<i64>().unwrap()), "{until}");
    assert!(daemon.cli("status").succeed().stdout.contains("learning until 2"));
    assert!(daemon.get("/").body.contains("learning until 2"));

    // What is learnt can be lost, although it never moved the fingerprint.
    node.ip("route add 2001:db8:9::/48 via 2001:db8:1::1");
    daemon.wait_for_entry(
        "route",
        "added",
        "2001:db8:9::/48 via 2001:db8:1::1 dev wan0 metric 1024",
    );
    node.ip("link set wan0 down");
    daemon.wait_for_finding("path_lost", "internet ipv4");
    daemon.reload_and_wait("");
    assert_eq!(daemon.status()["baseline"]["state"], "accepted");
    undo(&node, &daemon);
    assert!(reaches(&node, "2001:db8:9::1"));
}

#[test]
fn the_loss_of_the_last_name_server_is_neither_learnt_nor_accepted_unless_it_is_named() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    node.sh("rm -f /etc/resolv.conf; echo nameserver 192.0.2.53 > /etc/resolv.conf");
    let daemon = Daemon::on(&node).config(&learning_for(3600)).start();
    node.sh("printf 'nameserver 192.0.2.53\\r\\n' > /etc/new; mv /etc/new /etc/resolv.conf");
    let lost = ["dns_changed nameservers", "path_lost name resolution"];
    daemon.wait_for_drift(&lost);

    daemon.reload_and_wait("");
    node.ip("link set wan1 mtu 1400");
    let outcome = accept(&daemon, &[]);
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    assert_eq!(subjects(&outcome.json()["refused"]), ["name resolution", "nameservers"]);
    assert_eq!(daemon.drift(), lost);
    daemon.cli("accept nameservers").arg("name resolution").succeed();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_person_accepts_an_outage_by_name_or_by_force_and_can_revert_that() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let nothing = daemon.cli("accept --revert").outcome();
    assert!(nothing.code == Some(2) && nothing.stderr.contains("no accept"), "{nothing:?}");
    node.ip("route del default");
    daemon.wait_for_drift(&OUTAGE);
    let before = daemon.findings();

    let refused = accept(&daemon, &[]).json();
    assert_eq!(refused["stored"], false);
    assert_eq!(subjects(&refused["refused"]), subjects(&refused["left"]));
    for (arguments, left) in [
        (&["--force"][..], &[][..]),
        (&["internet ipv4", "default *"], &[]),
        (&["internet*"], &OUTAGE[1..]),
        (&["default *"], &OUTAGE[..1]),
    ] {
        assert_eq!(accept(&daemon, arguments).code, Some(0));
        assert_eq!(daemon.drift(), left);
        if left.is_empty() {
            // This has nothing to take, so it is not the accept that a revert undoes.
            daemon.cli("accept").succeed();
        }
        daemon.process.end(Signal::KILL);
        daemon.restart();
        daemon.cli("accept --revert --reason mistake").succeed();
        assert_eq!(daemon.findings(), before);
        assert_eq!([accepts(&daemon, "command"), accepts(&daemon, "revert")], [0.0, 1.0]);
    }
    let note = format!("reverted to {}", text(&daemon.status()["baseline"]["fingerprint"]));
    assert_eq!(daemon.wait_for_entry("baseline", "changed", &note)["reason"], "mistake");
    assert_eq!(daemon.cli("accept --revert").outcome().code, Some(2));
    daemon.restart();
    undo(&node, &daemon);
}

#[test]
fn no_rule_accepts_the_removal_of_the_only_route_and_a_revert_finds_it_lost_again() {
    let node = with_users(Node::with_uplinks());
    node.batch("route del default\nroute add 10.20.0.0/16 via 192.0.2.2");
    let rule = "[[accept]]\nlogin = \"deploy\"\nsubjects = [\"*\"]";
    let daemon = Daemon::on(&node).events("ebpf").config(rule).start();
    node.ip_as_login(DEPLOY, "route del 10.20.0.0/16");
    let lost = ["path_lost 10.20.0.0/16", "route_removed 10.20.0.0/16 via 192.0.2.2 dev wan0"];
    daemon.wait_for_drift(&lost);
    let before = daemon.findings();
    daemon.cli("accept 10.20.*via*").succeed();
    assert_eq!(daemon.drift(), lost[..1]);
    daemon.cli("accept --revert").succeed();
    daemon.accept();
    daemon.cli("accept --dry-run").succeed();
    daemon.cli("accept --revert").succeed();
    assert_eq!(daemon.findings(), before);
}

#[test]
fn what_a_rule_or_time_accepted_can_be_reverted_and_stays_open() {
    let node = with_users(Node::with_uplinks());
    let rule = "[[accept]]\nlogin = \"deploy\"";
    let daemon = Daemon::on(&node).events("ebpf").config(rule).start();
    let ip = node.ip_as_login(DEPLOY, "link set wan1 mtu 1400");
    daemon.wait_for_metric(r#"netdrift_accepts_total{by="rule"}"#, 1);
    daemon.cli("accept --revert").succeed();
    daemon.cli("accept --dry-run").succeed();
    assert_actor(&daemon.wait_for_finding("link_changed", "wan1 mtu"), "ip", &ip);

    daemon.reload_and_wait("[baseline]\nsettle = \"0s\"\naccept_after = \"1s\"");
    daemon.wait_for_metric(r#"netdrift_accepts_total{by="accept_after"}"#, 1);
    daemon.reload_and_wait("");
    let later = node.ip("link set wan1 mtu 1300");
    daemon.wait_for_drift(&[MTU]);
    daemon.cli("accept --revert").succeed();
    let finding = daemon.wait_for_finding("link_changed", "wan1 mtu");
    assert_eq!([&finding["old"], &finding["value"]], ["mtu 1500", "mtu 1300"]);
    assert_actor(&finding, "ip", &later);
    daemon.cli("accept").succeed();
    assert_eq!(["command", "rule", "accept_after"].map(|by| accepts(&daemon, by)), [1.0; 3]);
}

#[test]
fn a_digest_covers_the_paths_and_status_prints_the_guarded_command() {
    let node = Node::with_uplinks();
    node.ip("route add 172.16.0.0/12 via 192.0.2.2");
    let daemon = Daemon::on(&node).start();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_drift(&[MTU]);
    let guarded = || {
        let printed = daemon.cli("status").outcome().stdout;
        let (_, command) = printed.rsplit_once("`netdrift accept --fingerprint d1:").unwrap();
        format!("accept --fingerprint d1:{}", command.split_once('`').unwrap().0)
    };
    let (seen, v1) = (guarded(), daemon.fingerprint());

    node.batch(
        "link add br-0123456789ab up type bridge
         addr add 172.18.0.1/16 dev br-0123456789ab\n",
    );
    daemon.wait_for_drift(&[MTU, "path_changed 172.18.0.0/16"]);
    assert_eq!(daemon.cli(&seen).outcome().code, Some(1));
    assert_eq!(daemon.drift().len(), 2);
    daemon.cli(&format!("accept --fingerprint {v1}")).succeed();
    assert_eq!(daemon.drift(), ["path_changed 172.18.0.0/16"]);

    assert_eq!(node.snapshot()["digest"], daemon.status()["digest"]);
    daemon.cli(&guarded()).succeed();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn accepting_the_cause_of_a_lost_part_by_name_leaves_the_loss_open() {
    let node = Node::with_uplinks();
    node.ip("route add 10.20.0.0/16 via 192.0.2.2");
    let daemon = Daemon::on(&node).start();
    node.ip("route add unreachable 10.20.5.0/24");
    daemon.wait_for_finding("path_lost", "10.20.5.0/24");
    assert_eq!(accept(&daemon, &["unreachable *"]).code, Some(0));
    daemon.cli("accept --dry-run").outcome();
    assert!(!reaches(&node, "10.20.5.1"));
    assert_eq!(daemon.drift(), ["path_lost 10.20.5.0/24"]);
}
