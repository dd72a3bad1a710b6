//! Other machines that use the node's IPv4 address, and ARP that only looks like that.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use netdrift_tests::peers::{Alertmanager, Prometheus, keepalived, shipped_rules};
use netdrift_tests::traffic::{Attempt, Chatter, Server};
use netdrift_tests::{Daemon, Node, Privilege, Run, Signal, Switch, eventually, text};

use super::{as_login, assert_says, read_now};

const TWIN_MAC: &str = "02:00:00:00:00:77";
/// This is longer than a twin is waited out for.
const PAST_THE_HOLD: Duration = Duration::from_secs(7);

fn lan() -> (Switch, Node) {
    let switch = Switch::new("192.0.2.1/24");
    let (node, _) = switch.add_node("192.0.2.10/24");
    node.ip("route add default via 192.0.2.1");
    (switch, node)
}

fn add_twin(switch: &Switch, address: &str) -> Node {
    let (twin, _) = switch.add_node(address);
    twin.ip(&format!("link set eth0 address {TWIN_MAC}"));
    twin
}

#[track_caller]
fn assert_no_twin(daemons: &[&Daemon]) {
    sleep(PAST_THE_HOLD);
    for daemon in daemons {
        read_now(daemon);
        let log = daemon.process.stderr();
        assert!(
            !log.contains("address_duplicate")
                && !daemon.status().to_string().contains("address_duplicate"),
            "{log}"
        );
    }
}

#[test]
fn another_host_that_takes_the_address_pages_and_resolves() {
    let (switch, node) = lan();
    let _servers = (Server::on(&node, "0.0.0.0:80"), Server::on(&switch.node, "0.0.0.0:80"));
    let launch = Daemon::on(&node).privilege(Privilege::Nobody(&["bpf", "perfmon", "net_raw"]));
    let mut daemon = launch.start();
    let alertmanager = Alertmanager::start(&node);
    let _prometheus = Prometheus::start(&node, &["127.0.0.1:10947"], &shipped_rules("1s"));
    Attempt::to("192.0.2.10:80").hold(&switch.node);

    // One request for the gateway is enough to take the node's traffic away.
    let twin = add_twin(&switch, "192.0.2.10/24");
    Attempt::to("192.0.2.1:80").hold(&twin);
    Attempt::to("192.0.2.10:80").assert_fails(&switch.node);
    let finding = daemon.wait_for_finding("address_duplicate", "eth0 192.0.2.10/24");
    assert_eq!([&finding["severity"], &finding["actor"]["kind"]], ["critical", "unknown"]);
    assert_says(&finding["message"], &[TWIN_MAC]);
    let page = alertmanager.webhook.wait_for("NetdriftDuplicateAddress", "firing");
    assert_eq!(page["labels"]["severity"], "critical");
    assert_says(&page["annotations"]["description"], &["192.0.2.10/24 on eth0", TWIN_MAC]);

    daemon.cli("accept --force").outcome();
    daemon.restart();
    assert_eq!(daemon.findings(), [finding]);
    node.batch("addr del 192.0.2.10/24 dev eth0\naddr add 192.0.2.11/24 dev eth0");
    alertmanager.webhook.wait_for("NetdriftDuplicateAddress", "resolved");
}

#[test]
fn whoever_gives_the_node_anothers_address_is_named() {
    let (switch, node) = lan();
    let daemon = Daemon::on(&node).start();
    let ip = as_login(&node, "ip addr add 192.0.2.1/24 dev eth0");
    let _traffic = Chatter::new(&switch.node, &["192.0.2.99"]);
    let finding = daemon.wait_for_finding("address_duplicate", "eth0 192.0.2.1/24");
    assert_eq!(finding["actor"]["pid"], ip.pid);
    assert_says(&finding["message"], &["02:00:00:00:00:01"]);
}

#[test]
fn own_links_a_floating_address_and_another_hosts_docker0_are_no_twins() {
    let (switch, node) = lan();
    switch.connect(&node, "eth1");
    node.batch(
        "addr add 192.0.2.11/24 dev eth1
         addr add 192.0.2.100/32 dev eth0
         route add 198.51.100.0/24 dev eth1 src 192.0.2.10
         link add docker0 up type bridge
         addr add 172.17.0.1/16 dev docker0",
    );
    let daemon =
        Daemon::on(&node).config("[[floating]]\nname = 'web'\naddress = '192.0.2.100'").start();
    // The node asks on eth1 in the name of eth0's address, and hears that on eth0.
    let others = ["192.0.2.100/24", "172.17.0.1/16"].map(|address| switch.add_node(address).0);
    let _traffic =
        [(&node, "198.51.100.9"), (&others[0], "192.0.2.10"), (&others[1], "172.17.0.9")]
            .map(|(sender, to)| Chatter::new(sender, &[to]));
    assert_no_twin(&[&daemon]);
    assert_eq!(daemon.drift(), [""; 0]);
    assert_eq!(daemon.metric(r#"netdrift_events_total{object="neighbour"}"#), 0.0);
}

#[test]
fn a_keepalived_failover_and_its_settings_for_a_virtual_mac_are_no_finding() {
    let switch = Switch::new("192.0.2.1/24");
    for option in ["", "use_vmac"] {
        let nodes = ["192.0.2.11/24", "192.0.2.12/24"].map(|address| switch.add_node(address).0);
        nodes.iter().for_each(|node| node.sysctl("ipv4/conf/all/rp_filter", "1"));
        let holds = |node: &Node| node.ip("addr").stdout.contains("192.0.2.100");
        // One daemon knows the node without keepalived, and the other with it.
        let first = Daemon::on(&nodes[0]).start();
        let mut backup = keepalived(&nodes[1], "eth0", 100, option);
        eventually("the first holder", || holds(&nodes[1]));
        let second = Daemon::on(&nodes[1]).start();

        // The new master announces the address while the old one still has it.
        let mut master = keepalived(&nodes[0], "eth0", 200, option);
        eventually("the failover", || holds(&nodes[0]) && !holds(&nodes[1]));
        assert_no_twin(&[&first, &second]);
        backup.end(Signal::TERM);
        let arp_ignore = nodes[0].sh("cat /proc/sys/net/ipv4/conf/eth0/arp_ignore").stdout;
        assert_eq!(arp_ignore.trim() == "1", option == "use_vmac");
        for daemon in [&first, &second] {
            read_now(daemon);
            assert_eq!(daemon.drift(), [""; 0]);
        }
        nodes[0].sysctl("ipv4/conf/eth0/arp_ignore", "8");
        first.wait_for_finding("sysctl_changed", "eth0.arp_ignore");
        nodes[0].sysctl("ipv4/conf/eth0/arp_ignore", arp_ignore.trim());

        // The first daemon saw keepalived come, and now sees it go.
        master.end(Signal::TERM);
        read_now(&first);
        assert_eq!(first.drift(), [""; 0]);
    }
}

#[test]
fn the_daemon_keeps_no_descriptor_that_could_send_and_says_when_it_cannot_listen() {
    let (_switch, node) = lan();
    let daemon = Daemon::on(&node).start();
    let sockets = node.sh("cat /proc/net/packet").stdout;
    let [_, socket] = sockets.lines().collect::<Vec<&str>>()[..] else { panic!("{sockets}") };
    let name = format!("socket:[{}]", socket.split_whitespace().last().unwrap());
    for pid in daemon.process.children().into_iter().chain([daemon.process.pid()]) {
        let mut targets = fs::read_dir(format!("/proc/{pid}/fd"))
            .unwrap()
            .flatten()
            .flat_map(|fd| fs::read_link(fd.path()));
        assert!(targets.all(|target| target.to_str() != Some(&name)));
    }
    drop(daemon);

    let daemon = Daemon::on(&node)
        .named("other", 10948)
        .privilege(Privilege::Nobody(&["bpf", "perfmon"]))
        .start();
    assert!(text(&daemon.status()["unwatched"]["address_duplicate"]).contains("CAP_NET_RAW"));
    daemon.cli("status").succeed();
}
