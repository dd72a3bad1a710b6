//! Who is named for a change of the firewall.

use netdrift_tests::{Daemon, Node, Run, assert_actor, lines};

use super::{LOGIN, as_login, assert_writer, findings_now};

#[test]
fn writers_at_the_same_moment_are_each_named_for_their_own_chain() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    daemon.process.pause();
    let input = as_login(&node, "iptables-nft -A INPUT -s 10.0.0.1 -j DROP");
    let output = as_login(&node, "ip6tables-nft -A OUTPUT -d ::2 -j DROP");
    for uid in [LOGIN, LOGIN + 1] {
        node.command_as_login(Some(uid), "iptables-nft")
            .args(["-A", "FORWARD", "-j", "DROP"])
            .succeed();
    }
    daemon.process.resume();
    assert_writer(&daemon, "ip filter INPUT", "iptables-nft", &input);
    assert_writer(&daemon, "ip6 filter OUTPUT", "ip6tables-nft", &output);
    assert_eq!(daemon.wait_for_finding("firewall_changed", "FORWARD")["actor"]["kind"], "unknown");
}

#[test]
fn whoever_mends_a_part_of_a_chain_is_not_blamed_for_the_rest() {
    let node = Node::with_uplinks();
    node.sh("iptables-nft -A INPUT -s 10.0.0.1 -j DROP; iptables-nft -A INPUT -s 10.0.0.2 -j DROP");
    let daemon = Daemon::on(&node).start();
    let flush = as_login(&node, "iptables-nft -F");
    assert_writer(&daemon, "ip filter INPUT", "iptables-nft", &flush);
    node.sh("iptables-nft -A INPUT -s 10.0.0.1 -j DROP; iptables-nft -N ts-input; iptables-nft -I INPUT -j ts-input");
    assert_eq!(findings_now(&daemon).len(), 1);
    assert_actor(&daemon.findings()[0], "iptables-nft", &flush);
}

#[test]
fn a_rule_accepts_a_logins_change_and_no_other() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).config(&format!("[[accept]]\nlogin = '{LOGIN}'")).start();
    // A job or a service would not count as the login, and the tests may run as one.
    node.command_as_login(
        Some(LOGIN),
        node.script("sshd", "iptables-nft -A INPUT -j ACCEPT; true"),
    )
    .succeed();
    node.command_as_login(None, "iptables-nft").args(["-A", "OUTPUT", "-j", "ACCEPT"]).succeed();
    daemon.wait_for_drift(&["firewall_changed ip filter OUTPUT"]);
}

#[test]
fn without_ebpf_a_change_is_found_with_no_actor() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("netlink").start();
    node.sh("iptables-nft -P INPUT DROP; iptables-nft -A INPUT -i lo -j ACCEPT; ipset create office hash:ip");
    daemon.wait_for_drift(&[
        "firewall_changed ip filter INPUT",
        "firewall_added ipset office",
        "path_lost internet ipv4",
    ]);
    assert!(daemon.findings().iter().all(|finding| finding["actor"]["kind"] == "unknown"));
}

#[test]
#[ignore = "it needs a kernel that allows fentry"]
fn with_fentry_every_back_end_names_its_writer_however_large_it_is() {
    let node = Node::with_uplinks();
    let chains = lines(0..2100, |number| format!(":KUBE-SEP-{number} -"));
    node.command("iptables-nft-restore").input(format!("*nat\n{chains}COMMIT\n")).succeed();
    node.sh("ipset create office hash:ip");
    let daemon = Daemon::on(&node).start();
    for (command, subject, comm) in [
        ("iptables-nft -A OUTPUT -d 10.0.0.1 -j DROP", "ip filter OUTPUT", "iptables-nft"),
        (
            "iptables-legacy -A OUTPUT -d 10.0.0.1 -j DROP",
            "legacy ip filter OUTPUT",
            "iptables-legacy",
        ),
        ("ipset add office 10.0.0.1", "ipset office", "ipset"),
    ] {
        let writer = as_login(&node, command);
        // Whoever only looks is no writer.
        node.sh("iptables-nft -C OUTPUT -d 10.0.0.1 -j DROP; iptables-legacy -S; ipset list");
        assert_writer(&daemon, subject, comm, &writer);
    }
    assert!(!super::limits::is_subscribed(&node));
}
