//! `netdrift why` as a command.

use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Privilege, Run, Value};

use super::{FAR_CLIENT, FAR_SERVER, Site, assert_says, assert_why, read_now};

#[test]
fn it_prints_each_step_the_rule_and_the_person_and_sends_no_packet() {
    let site = Site::new();
    for node in [&site.node, &site.router] {
        node.sysctl("ipv6/conf/all/disable_ipv6", "1");
    }
    let daemon = Daemon::on(&site.node).start();
    let sent = || site.node.ip_json("-s link show dev wan0")[0]["stats64"]["tx"]["packets"].clone();
    let before = sent();
    site.as_login("iptables-nft -A OUTPUT -d 10.20.0.0/16 -j DROP");
    read_now(&daemon);
    let outcome = daemon.cli("why 10.20.0.5:5432").outcome();
    let lines: Vec<String> = outcome
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<&str>>().join(" "))
        .collect();
    assert_eq!(
        lines[..3],
        [
            "Blocked: tcp 192.0.2.10 -> 10.20.0.5:5432",
            "ok route default via 192.0.2.1 dev wan0",
            "blocked firewall ip filter OUTPUT, rule 1: -d 10.20.0.0/16 -j DROP"
        ]
    );
    assert!(
        lines[3].contains("by iptables-nft (login 4242") && lines[3].contains("status --undo"),
        "{lines:?}"
    );
    assert_eq!(assert_why(&daemon, "203.0.113.5", "passes")["cause"], Value::Null);
    assert_eq!(sent(), before);
}

#[test]
fn it_follows_a_published_port_and_says_what_it_cannot_decide() {
    let site = Site::new();
    site.add_bridge();
    let container = site.add_container(2);
    let _server = Server::on(&container, "0.0.0.0:80");
    site.node.sh("iptables-legacy -t nat -A PREROUTING -p tcp --dport 8080 -j DNAT --to-destination 172.17.0.2:80");
    let (daemon, question) =
        (Daemon::on(&site.node).start(), format!("--from {FAR_CLIENT} 192.0.2.10:8080"));
    site.client_of("192.0.2.10:8080");
    assert_says(
        &assert_why(&daemon, &question, "passes")["steps"],
        &["destination 172.17.0.2:80", "dev docker0"],
    );

    site.node.sh("iptables-legacy -A FORWARD -m statistic --mode random --probability 0.5 -j DROP");
    assert_says(&assert_why(&daemon, &question, "unknown")["steps"], &["--probability"]);
    site.node.sh("iptables-legacy -P FORWARD DROP");
    Attempt::to("192.0.2.10:8080").assert_fails(&site.router);
    assert_why(&daemon, &question, "blocked");
    assert_says(
        &assert_why(&daemon, "--udp localhost:9", "blocked")["steps"],
        &["nothing listens"],
    );
}

#[test]
fn only_those_who_may_read_the_firewall_get_a_verdict_on_it() {
    let site = Site::new();
    site.node.sh("iptables-nft -A OUTPUT -p tcp --dport 443 -j DROP");
    let ask =
        |privilege: Privilege| privilege.netdrift(&site.node).args(["why", FAR_SERVER]).outcome();
    assert_eq!(ask(Privilege::Root).code, Some(1), "root needs no daemon");
    let alone = ask(Privilege::Nobody(&[]));
    assert!(alone.code == Some(3) && alone.stdout.contains("CAP_NET_ADMIN"), "{alone:?}");

    let daemon = Daemon::on(&site.node).start();
    let refused = Privilege::Nobody(&[])
        .netdrift(&site.node)
        .args(["why", FAR_SERVER, "--socket"])
        .arg(daemon.socket())
        .outcome();
    assert!(refused.code == Some(2) && refused.stderr.contains("permission denied"), "{refused:?}");
}

#[test]
fn a_bad_question_gets_an_error_that_names_the_cause() {
    let daemon = Daemon::on(&Site::new().node).start();
    for (arguments, cause) in [
        ("10.0.0.1:70000", "not a port"),
        ("https://db.example.com", "no URL"),
        ("--from 2001:db8::1 10.0.0.1", "same family"),
        ("--from 10.0.0.0/8 10.0.0.1", "one address"),
        ("224.0.0.1", "not the address of a host"),
        ("--from 10.0.0.1 --interface eth9 192.0.2.10", "no link eth9"),
    ] {
        let outcome = daemon.cli(&format!("why {arguments}")).outcome();
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains(cause),
            "{arguments}: {outcome:?}"
        );
    }
}
