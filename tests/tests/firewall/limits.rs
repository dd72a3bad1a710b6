//! Large rulesets.

use netdrift_tests::{Daemon, Node, Run, eventually, host, lines, text};

use super::{as_login, assert_always_quiet, assert_writer, findings_now};

/// Whether any socket in the node receives the events of nftables.
pub fn is_subscribed(node: &Node) -> bool {
    let sockets = node.sh("cat /proc/net/netlink").stdout;
    let mut rows = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<&str>>());
    rows.any(|row| row[1] == "12" && row[3] != "00000000")
}

fn services(count: usize) -> String {
    let chains = lines(0..count, |number| format!(":KUBE-SEP-{number} -"));
    let rules = lines(0..count, |number| {
        format!("-A KUBE-SERVICES -d {} -j KUBE-SEP-{number}", host(number))
    });
    format!("*nat\n:KUBE-SERVICES -\n{chains}-A PREROUTING -j KUBE-SERVICES\n{rules}COMMIT\n")
}

#[test]
fn only_a_small_rulesets_events_are_subscribed_to() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let has_fentry =
        text(&daemon.status()["events"]["hooks"]["netdevice"]["detail"]).contains("fentry");
    assert_eq!(is_subscribed(&node), !has_fentry);
    node.command("iptables-nft-restore").input(services(1500)).succeed();
    eventually("the end of the subscription", || !is_subscribed(&node));
    assert_always_quiet(&daemon);

    node.sh("iptables-nft -P FORWARD DROP; nft 'add chain ip nat own { type nat hook input priority 0; counter; }'");
    daemon.wait_for_drift(&["firewall_changed ip filter FORWARD", "firewall_added ip nat own"]);
    node.command("iptables-nft-restore").input(services(1)).succeed();
    findings_now(&daemon);
    let iptables = as_login(&node, "iptables-nft -A OUTPUT -d 10.0.0.1 -j DROP");
    assert_writer(&daemon, "ip filter OUTPUT", "iptables-nft", &iptables);
}

#[test]
fn a_programs_churn_starts_no_read_of_the_node() {
    let node = Node::with_uplinks();
    for program in ["iptables-nft-restore", "iptables-legacy-restore"] {
        node.command(program).input(services(1)).succeed();
    }
    let daemon = Daemon::on(&node).start();
    let entries = daemon.entries_from(|| {
        for count in 2..10 {
            node.command("iptables-nft-restore").input(services(count)).succeed();
            node.command("iptables-legacy-restore").input(services(count * 500)).succeed();
        }
        assert_always_quiet(&daemon);
    });
    assert!(entries.is_empty(), "{entries:?}");
}

#[test]
fn past_a_limit_the_section_fails_and_the_rest_goes_on() {
    for (program, subject) in
        [("iptables-nft", "ip filter OUTPUT"), ("iptables-legacy", "legacy ip filter OUTPUT")]
    {
        let node = Node::with_uplinks();
        let daemon = Daemon::on(&node).start();
        node.sh(&format!("{program} -A OUTPUT -d 10.0.0.1 -j DROP"));
        let open = format!("firewall_changed {subject}");
        daemon.wait_for_drift(&[&open]);
        let rules = lines(0..50_001, |number| format!("-A blocked -s {} -j DROP", host(number)));
        node.command(format!("{program}-restore"))
            .input(format!("*raw\n:blocked -\n{rules}COMMIT\n"))
            .succeed();
        daemon.wait_for_metric(r#"netdrift_section_success{section="firewall"}"#, 0);
        assert!(
            text(&daemon.status()["checks"]["baseline"]["error"])
                .contains("past the limit of 50000 rules")
        );
        node.ip("link add docker0 type bridge");
        daemon.wait_for_drift(&[&open, "link_added docker0"]);

        daemon.reload_and_wait("[ignore]\nchains = ['blocked']");
        assert_eq!(findings_now(&daemon), [format!("info {open}")]);
    }
}

#[test]
fn the_elements_of_a_large_set_are_not_compared_but_emptying_it_is_drift() {
    let node = Node::with_uplinks();
    let fill = |first: usize| {
        let numbers = first..first + 10_500;
        let members = lines(numbers.clone(), |number| format!("add blocked {}", host(number)));
        node.command("ipset").arg("restore").input(members).succeed();
        let elements = lines(numbers, |number| format!("{},", host(number)));
        node.command("nft")
            .args(["-f", "-"])
            .input(format!("add element ip t blocked {{ {elements} }}"))
            .succeed();
    };
    node.sh("ipset create blocked hash:ip; nft 'add table ip t; add set ip t blocked { type ipv4_addr; }'");
    fill(0);
    let daemon = Daemon::on(&node).start();
    fill(20_000);
    assert_always_quiet(&daemon);
    node.sh("ipset flush blocked; nft flush set ip t blocked");
    assert_eq!(
        findings_now(&daemon),
        ["warning firewall_changed ip t @blocked", "warning firewall_changed ipset blocked"]
    );
}
