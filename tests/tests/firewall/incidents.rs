//! What went wrong in public reports. The rules are those of the programs involved.

use netdrift_tests::{Daemon, Node, Run, text};

use super::{as_login, assert_warning, assert_writer, differing, findings_now, printed, undo};

const DOCKER: &str = "
*filter
:DOCKER -
:DOCKER-USER -
:DOCKER-ISOLATION-STAGE-1 -
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-ISOLATION-STAGE-1
-A FORWARD -o docker0 -j DOCKER
-A DOCKER-USER -j RETURN
COMMIT
*nat
:DOCKER -
-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER
-A POSTROUTING -s 172.17.0.0/16 ! -o docker0 -j MASQUERADE
-A POSTROUTING -s 172.18.0.0/16 ! -o br-0123456789ab -j MASQUERADE
COMMIT
";

/// Starts a daemon, and only then lets a program write its rules, which have to join the baseline.
fn after(rules: &str) -> (Node, Daemon) {
    let node = Node::with_uplinks();
    node.batch("link add docker0 type bridge\nlink add br-0123456789ab type bridge\n");
    let daemon = Daemon::on(&node).start();
    node.command("iptables-nft-restore").input(rules).succeed();
    assert_eq!(findings_now(&daemon), [""; 0]);
    (node, daemon)
}

#[test]
fn everything_is_flushed_with_a_runtimes_rules() {
    let (node, daemon) = after(DOCKER);
    let nft = as_login(&node, "nft flush ruleset");
    for subject in [
        "ip filter FORWARD",
        "ip nat PREROUTING",
        "ip nat DOCKER",
        "ip nat POSTROUTING for docker0",
    ] {
        let finding = assert_warning(&daemon, subject, "nft", &nft);
        assert_eq!(finding["undo"].as_array().unwrap().last().unwrap(), "systemctl restart docker");
    }
    assert_eq!(daemon.cli("status --undo").outcome().stdout.matches("systemctl").count(), 1);
    node.command("iptables-nft-restore").input(DOCKER).succeed();
    daemon.wait_for_drift(&[]);
}

#[test]
fn a_bridges_masquerade_is_missing_while_the_bridge_stays() {
    let (node, daemon) = after(DOCKER);
    let iptables = as_login(&node, "iptables-nft -t nat -D POSTROUTING 2");
    let finding = assert_warning(
        &daemon,
        "ip nat POSTROUTING for br-0123456789ab",
        "iptables-nft",
        &iptables,
    );
    assert_eq!(
        differing(&finding),
        ["- -A POSTROUTING -s 172.18.0.0/16 ! -o br-0123456789ab -j MASQUERADE"]
    );
    node.ip("link del br-0123456789ab");
    assert_eq!(findings_now(&daemon), [""; 0]);
}

#[test]
fn the_forward_policy_becomes_drop() {
    let (node, daemon) = after(DOCKER);
    let iptables = as_login(&node, "iptables-nft -P FORWARD DROP");
    let finding = assert_warning(&daemon, "ip filter FORWARD", "iptables-nft", &iptables);
    assert_eq!(differing(&finding), ["- -P FORWARD ACCEPT", "+ -P FORWARD DROP"]);
    assert_eq!(finding["undo"][0], "iptables-nft -P FORWARD ACCEPT");
}

#[test]
fn the_order_of_jumps_changes() {
    let (node, daemon) = after(DOCKER);
    node.sh("iptables-nft -N ts-forward; iptables-nft -I FORWARD -j ts-forward");
    assert_eq!(findings_now(&daemon), [""; 0]);
    let before = printed(&node);
    let moved = "*filter\n-D FORWARD -j ts-forward\n-I FORWARD 3 -j ts-forward\nCOMMIT\n";
    let iptables = as_login(
        &node,
        &format!("iptables-nft-restore -n {}", node.write("moved", moved).display()),
    );
    assert_warning(&daemon, "ip filter FORWARD", "iptables-nft-re", &iptables);
    undo(&daemon);
    assert_eq!(printed(&node), before);
}

#[test]
fn a_rule_in_kube_firewall_loses_its_match() {
    let rules = "*filter\n:KUBE-FIREWALL -\n-A INPUT -j KUBE-FIREWALL\n-A KUBE-FIREWALL -m mark --mark 0x8000/0x8000 -j DROP\nCOMMIT\n";
    let (node, daemon) = after(rules);
    let iptables = as_login(&node, "iptables-nft -R KUBE-FIREWALL 1 -j DROP");
    let finding = assert_warning(&daemon, "ip filter KUBE-FIREWALL", "iptables-nft", &iptables);
    assert_eq!(differing(&finding)[1], "+ -A KUBE-FIREWALL -j DROP");
    assert_eq!(
        finding["undo"],
        netdrift_tests::json!(["iptables-nft -D KUBE-FIREWALL -j DROP", "pkill -x kube-proxy"])
    );
}

#[test]
fn a_program_puts_its_rules_into_the_other_back_end() {
    let (node, daemon) = after(DOCKER);
    node.sh(
        "iptables-legacy -N KUBE-ROUTER-FORWARD; iptables-legacy -A FORWARD -j KUBE-ROUTER-FORWARD",
    );
    let finding = daemon.wait_for_finding("firewall_changed", "legacy ip filter FORWARD");
    assert_eq!(finding["severity"], "warning");
    assert!(text(&finding["message"]).contains("both nftables and iptables-legacy"), "{finding:#}");
    let doctor = node.netdrift("doctor --config").arg(daemon.config_file()).outcome().stdout;
    assert!(doctor.contains("both nftables and iptables-legacy"), "{doctor}");
}

#[test]
fn ssh_is_locked_out_in_any_syntax() {
    for (command, subject, comm) in [
        ("iptables-nft -A INPUT -p tcp --dport 22 -j DROP", "ip filter INPUT", "iptables-nft"),
        (
            "nft add table inet t;add chain inet t in{type filter hook input priority 0;policy drop;}",
            "inet t in",
            "nft",
        ),
    ] {
        let node = Node::with_uplinks();
        let listener = node.enter(|| std::net::TcpListener::bind("192.0.2.10:22").unwrap());
        let address = listener.local_addr().unwrap();
        let connects = || {
            node.enter(|| {
                std::net::TcpStream::connect_timeout(
                    &address,
                    std::time::Duration::from_millis(500),
                )
                .is_ok()
            })
        };
        let daemon = Daemon::on(&node).start();
        let writer = as_login(&node, command);
        assert_writer(&daemon, subject, comm, &writer);
        assert_writer(&daemon, "tcp/22", comm, &writer);
        assert!(!connects());
        undo(&daemon);
        assert!(connects());
        assert_eq!(printed(&node), "");
    }
}
