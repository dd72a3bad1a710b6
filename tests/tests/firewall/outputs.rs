//! Where the firewall shows, and who gets to see its rules.

use std::fs;

use netdrift_tests::{Daemon, Node, Privilege, Run, Value, eventually, text};

use super::{assert_always_quiet, differing, findings_now};

const SECRET: &str = "10.77.88.99";
const RULE: &str = "-A INPUT -s 10.77.88.99/32 -j DROP";

#[test]
fn every_command_shows_the_rule_and_accept_takes_it_at_once() {
    let node = Node::with_uplinks();
    node.sh("iptables-nft -A INPUT -i lo -j ACCEPT");
    let mut daemon = Daemon::on(&node).start();
    let before = jiff::Timestamp::now();
    node.sh(&format!("iptables-nft {RULE}"));
    daemon.wait_for_drift(&["firewall_changed ip filter INPUT"]);
    eventually("the entry", || {
        daemon.log().iter().any(|entry| differing(entry) == [format!("+ {RULE}")])
    });
    for command in ["status", "log", "diff"] {
        let output = daemon.cli(command).outcome().stdout;
        assert!(
            output.contains(&format!("+ {RULE}")) && output.contains("ip filter INPUT"),
            "{output}"
        );
    }
    let after = jiff::Timestamp::now();
    daemon.restart();
    for (time, count) in [(before, 1), (after, 2)] {
        let snapshot = daemon.cli(&format!("snapshot --at {time}")).succeed().stdout;
        assert_eq!(snapshot.matches("-A INPUT").count(), count, "{snapshot}");
    }

    node.sh("iptables-nft -A INPUT -j ACCEPT");
    daemon.cli("accept").arg("ip filter *").succeed();
    assert_eq!(findings_now(&daemon), [""; 0]);
    daemon.restart();
    assert_eq!(findings_now(&daemon), [""; 0]);
}

#[test]
fn only_those_who_may_read_the_history_get_the_text_of_rules() {
    let node = Node::with_uplinks();
    node.sh(&format!(
        "iptables-nft {RULE}; ipset create office hash:ip; ipset add office {SECRET}"
    ));
    let mut daemon =
        Daemon::on(&node).config("[fleet]\ngroup = 'web'\n[expose]\nactors = 'full'").start();
    node.sh(&format!("iptables-nft -F; ipset flush; iptables-nft -A OUTPUT -d {SECRET} -m u32 --u32 0=1; ip route del default"));
    assert_eq!(findings_now(&daemon).len(), 3);
    let as_nobody = |command: &str| {
        let mut netdrift = Privilege::Nobody(&[]).netdrift(&node);
        netdrift.args(command.split(' ')).arg("--socket").arg(daemon.socket()).outcome().stdout
    };
    let commands = [
        "status",
        "status --json",
        "status --undo",
        "diff",
        "diff --json",
        "snapshot --at now --json",
        "snapshot --at baseline",
    ];
    for command in commands {
        assert!(daemon.cli(command).outcome().stdout.contains(SECRET), "{command}");
    }
    let mut public: Vec<String> = commands.map(as_nobody).into();
    assert!(
        public[2].contains("ip route add") && public[2].contains("Only those who may"),
        "{}",
        public[2]
    );
    public.extend([daemon.get("/metrics").body, daemon.get("/").body]);
    public.push(daemon.stop_and_read_stderr());
    for output in public {
        assert!(!output.contains(SECRET), "{output}");
        assert!(
            output.contains("policy accept, 1 rule") || output.contains("Only those"),
            "{output}"
        );
    }
}

#[test]
fn a_change_that_is_undone_within_seconds_is_only_a_transient_entry() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.sh("iptables-nft -P FORWARD DROP; sleep 1; iptables-nft -P FORWARD ACCEPT");
    let entries =
        eventually("the entries", || Some(daemon.log()).filter(|entries| entries.len() == 2));
    assert!(
        entries
            .iter()
            .all(|entry| entry["transient"] == true && entry["actor"]["comm"] == "iptables-nft"),
        "{entries:#?}"
    );
    assert_always_quiet(&daemon);
}

#[test]
fn ignoring_a_chain_or_watching_it_again_is_neither_drift_nor_history() {
    let node = Node::with_uplinks();
    node.sh("iptables-nft -N MYAPP-1; iptables-nft -A INPUT -j MYAPP-1; iptables-nft -A INPUT -j ACCEPT");
    let daemon = Daemon::on(&node).start();
    let entries = daemon.entries_from(|| {
        daemon.reload_and_wait("[ignore]\nchains = ['MYAPP-*', 'inet myapp*']");
        node.sh("iptables-nft -N MYAPP-2; iptables-nft -I INPUT -j MYAPP-2; ipset create MYAPP-3 hash:ip");
        node.sh("nft add table inet myapp; nft add chain inet myapp in '{ type filter hook input priority 0; counter; }'");
        assert_always_quiet(&daemon);
        daemon.reload_and_wait("");
        assert_always_quiet(&daemon);
    });
    assert_eq!(entries, [] as [Value; 0]);
    node.sh("iptables-nft -A MYAPP-2 -j DROP");
    assert_eq!(findings_now(&daemon), ["info firewall_changed ip filter MYAPP-2"]);

    daemon.reload_and_wait("[ignore]\nsections = ['firewall']");
    assert_eq!(daemon.drift(), [""; 0]);
    eventually("the end of the subscription", || !super::limits::is_subscribed(&node));
}

#[test]
fn an_upgrade_adopts_the_firewall_with_no_finding() {
    let node = Node::with_uplinks();
    node.sh("iptables-nft -A FORWARD -j DROP; iptables-legacy -P FORWARD DROP; ipset create office hash:ip");
    let state = node.path("state");
    Daemon::on(&node).state_dir(&state).privilege(Privilege::NoCapabilities).start().stop();
    assert!(!fs::read_to_string(state.join("baseline.json")).unwrap().contains("FORWARD"));
    let daemon = Daemon::on(&node).state_dir(&state).start();
    assert_always_quiet(&daemon);
    node.sh("iptables-nft -F");
    assert_eq!(findings_now(&daemon), ["warning firewall_changed ip filter FORWARD"]);
}

#[test]
fn the_shape_has_the_administrators_rules_without_the_nodes_own_address() {
    let shape = |address: &str, more: &str| {
        let node = Node::empty();
        node.sh(&format!(
            "ip link add eth0 up type bridge; ip addr add {address}/24 dev eth0; iptables-nft -A INPUT -d {address} -j ACCEPT
             iptables-nft -t nat -A PREROUTING -p tcp -j DNAT --to-destination {address}:80; {more}"
        ));
        let daemon = Daemon::on(&node).config("[fleet]\ngroup = 'web'").start();
        let part =
            daemon.metrics().labels(r#"netdrift_shape_part_info{part="firewall"}"#, "fingerprint");
        (part, node.write("snapshot.json", node.snapshot().to_string()), node)
    };
    let first = shape("192.0.2.10", "true");
    let with_containers =
        shape("192.0.2.11", "iptables-nft -N CNI-FORWARD; iptables-nft -A FORWARD -j CNI-FORWARD");
    let other = shape("192.0.2.12", "iptables-nft -R INPUT 1 -d 192.0.2.12 -j DROP");
    assert!(first.0.len() == 1 && first.0 == with_containers.0 && first.0 != other.0);
    let mut diff = first.2.netdrift("diff --shape --json --config");
    let diff =
        diff.args([first.2.path("empty.toml"), first.1.clone(), other.1.clone()]).outcome().json();
    assert_eq!(text(&diff["changes"][0]["subject"]), "ip filter INPUT");
    assert_eq!(
        differing(&diff["changes"][0]),
        ["- -A INPUT -d self -j ACCEPT", "+ -A INPUT -d self -j DROP"]
    );
}
