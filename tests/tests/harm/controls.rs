//! Queues, filters, XDP programs, offloads and the MAC in use. `tc`, `ip` and `ethtool` judge each undo.

use netdrift_tests::traffic::Attempt;
use netdrift_tests::{Daemon, Node, Outcome, Run, Value, ebpf, text, vm};

use super::{FAR_SERVER, LOGIN, Site, assert_says, assert_why, read_now};

const XDP_DROP: u8 = 1;
const XDP_PASS: u8 = 2;
const TC_PASS: u8 = 0;
const TC_DROP: u8 = 2;

/// Waits for a warning about this setting, and asserts that it names the process.
#[track_caller]
fn assert_setting(daemon: &Daemon, subject: &str, culprit: &Outcome) -> Value {
    let finding = daemon.wait_for_finding("setting_changed", subject);
    let found = (&finding["severity"], &finding["actor"]["pid"], &finding["actor"]["login_uid"]);
    assert_eq!(found, (&"warning".into(), &culprit.pid.into(), &LOGIN.into()), "{finding:#}");
    finding
}

/// Runs the undo script, which has to leave no finding.
#[track_caller]
pub(super) fn undo_all(daemon: &Daemon) {
    let script = daemon.cli("status --undo").outcome().stdout;
    assert!(!script.contains("# Left"), "{script}");
    daemon.node().sh(&format!("set -e\n{script}"));
    daemon.wait_for_drift(&[]);
}

/// The queues as `tc` lists them, without what the kernel numbers by itself.
fn queues(node: &Node) -> String {
    node.sh("tc qdisc show dev wan0 | sed -E 's/ (8...:|refcnt [0-9]+|seed [0-9]+)//g'").stdout
}

fn program(node: &Node, section: &str, name: &str, verdict: u8) -> String {
    format!(
        "obj {} sec {section}",
        node.write(&format!("{name}.o"), ebpf::object(section, name, verdict)).display()
    )
}

#[test]
fn a_lossy_queue_that_is_left_behind_is_a_warning_that_names_tc() {
    let site = Site::new();
    let daemon = Daemon::on(&site.node).start();
    Attempt::to(FAR_SERVER).hold(&site.node);
    let tc = site.as_login("tc qdisc add dev wan0 root pfifo limit 0");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    let finding = assert_setting(&daemon, "wan0 qdisc", &tc);
    assert_eq!(
        [&finding["actor"]["comm"], &finding["old"], &finding["value"]],
        ["tc", "qdisc default", "qdisc pfifo limit 0"]
    );
    let why = assert_why(&daemon, FAR_SERVER, "blocked");
    assert_says(&why["steps"], &["wan0 has the queue `pfifo limit 0`, which drops everything"]);
    assert_eq!(why["cause"]["actor"]["pid"], tc.pid);
    assert_says(&daemon.cli("diff --json").outcome().json(), &["wan0 qdisc", "pfifo limit 0"]);
    undo_all(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);
}

#[test]
fn a_queue_comes_back_with_its_options_or_is_left() {
    let site = Site::new();
    let daemon = Daemon::on(&site.node).events("netlink").start();
    for queue in [
        "handle 7: bfifo limit 90000",
        "tbf rate 1mbit burst 32kbit latency 400ms",
        "tbf rate 40gbit burst 1mb limit 5mb",
    ] {
        site.node.sh(&format!("tc qdisc replace dev wan0 root {queue}"));
        daemon.accept();
        let before = queues(&site.node);
        site.node.sh("tc qdisc del dev wan0 root; tc qdisc add dev wan0 root tbf rate 8bit burst 1600 limit 1");
        daemon.wait_for_drift(&["setting_changed wan0 qdisc"]);
        undo_all(&daemon);
        assert_eq!(queues(&site.node), before);
    }
    site.node.sh("tc qdisc replace dev wan0 root handle 1: htb; tc class add dev wan0 parent 1: classid 1:1 htb rate 1mbit");
    daemon.accept();
    site.node.sh("tc qdisc add dev wan0 parent 1:1 pfifo limit 0");
    let finding = daemon.wait_for_finding("setting_changed", "wan0 qdisc");
    assert_eq!(finding["value"], "qdisc htb, with pfifo limit 0");
    assert!(text(&finding["undo"][0]).starts_with("# Left"), "{finding:#}");
}

#[test]
fn an_added_filter_is_named_and_only_it_is_deleted() {
    let site = Site::new();
    site.node.sh("tc qdisc add dev wan0 clsact; tc filter add dev wan0 egress pref 5 u32 match ip dst 10.9.0.0/16 classid 1:1");
    let (daemon, filters) = (Daemon::on(&site.node).start(), || {
        site.node.sh("tc filter show dev wan0 egress; tc filter show dev wan0 ingress").stdout
    });
    let before = filters();
    Attempt::to(FAR_SERVER).hold(&site.node);
    assert_why(&daemon, FAR_SERVER, "passes");

    let tc = site.as_login(&format!(
        "tc filter add dev wan0 ingress bpf da {}",
        program(&site.node, "tc", "chaos", TC_DROP)
    ));
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    assert_says(
        &assert_setting(&daemon, "wan0 filters", &tc)["value"],
        &["ingress pref 49152 bpf chaos.o"],
    );
    assert_says(
        &assert_why(&daemon, FAR_SERVER, "unknown")["steps"],
        &["chaos.o", "netdrift cannot judge"],
    );
    undo_all(&daemon);
    assert_eq!(filters(), before);
    Attempt::to(FAR_SERVER).hold(&site.node);

    // The filters go in silence with their qdisc.
    let tc = site.as_login("tc qdisc del dev wan0 clsact");
    assert!(text(&assert_setting(&daemon, "wan0 filters", &tc)["undo"][0]).starts_with("# Left"));
}

#[test]
fn an_owners_program_joins_the_baseline_and_losing_it_is_drift() {
    let site = Site::new();
    let daemon = Daemon::on(&site.node).start();
    site.node.sh("tc qdisc add dev wan0 clsact");
    for name in ["cil_from_netdev", "cil_next_release"] {
        site.node.sh(&format!(
            "tc filter replace dev wan0 ingress pref 1 handle 1 bpf da {}",
            program(&site.node, "tc", name, TC_PASS)
        ));
        read_now(&daemon);
        assert_eq!(daemon.drift(), [""; 0]);
    }
    let tc = site.as_login("tc filter del dev wan0 ingress");
    assert_eq!(assert_setting(&daemon, "wan0 filters", &tc)["old"], "filters ingress Cilium");
}

#[test]
fn offloads_and_arp_that_are_switched_off_are_named_and_undone() {
    let site = Site::new();
    let (daemon, features) =
        (Daemon::on(&site.node).start(), || site.node.sh("ethtool -k wan0").stdout);
    let before = features();
    let ethtool = site.as_login("ethtool -K wan0 tx off gro on");
    assert_says(
        &assert_setting(&daemon, "wan0 offloads", &ethtool)["value"],
        &["tx-checksum-ip-generic off"],
    );
    let ip = site.as_login("ip link set wan0 arp off");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    assert_setting(&daemon, "wan0 arp", &ip);
    undo_all(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);
    // `tx` also stands for SCTP's checksum, which is not compared.
    let without_sctp =
        |text: String| text.lines().filter(|line| !line.contains("sctp")).collect::<String>();
    assert_eq!(without_sctp(features()), without_sctp(before));
}

/// A site whose address and default route are on `br0`, which has the uplink's MAC.
fn bridged_site() -> Site {
    let site = Site::new();
    site.node.batch(
        "route del default via 2001:db8:1::1
         addr flush dev wan0
         link add br0 up type bridge
         link set wan0 address 06:00:00:00:00:10 master br0
         addr add 192.0.2.10/24 dev br0
         route add default via 192.0.2.1",
    );
    site.node.wait_for_carrier("br0");
    site
}

#[test]
fn a_bridge_that_takes_a_containers_mac_is_a_warning() {
    let site = bridged_site();
    let mut daemon = Daemon::on(&site.node).start();
    let _server = netdrift_tests::traffic::Server::on(&site.node, "0.0.0.0:80");
    Attempt::to("192.0.2.10:80").hold(&site.router);
    let digest = text(&daemon.status()["digest"]).to_owned();

    site.node.ip("link add veth1 address 02:00:00:00:00:01 up type veth peer name inside");
    let ip = site.as_login("ip link set veth1 master br0");
    assert_eq!(site.node.ip_json("link show br0")[0]["address"], "02:00:00:00:00:01");
    let finding = assert_setting(&daemon, "br0 mac_in_use", &ip);
    assert_says(&finding["message"], &["06:00:00:00:00:10", "02:00:00:00:00:01"]);

    // The digest does not show the MAC, so it cannot vouch for it.
    daemon.cli(&format!("accept --fingerprint {digest}")).outcome();
    daemon.restart();
    assert_eq!(daemon.findings(), [finding]);
    undo_all(&daemon);
    assert_eq!(site.node.ip_json("link show br0")[0]["address"], "06:00:00:00:00:10");
}

#[test]
fn a_workloads_bandwidth_limit_is_no_change() {
    let site = Site::new();
    site.add_bridge();
    site.node.sh("tc qdisc add dev docker0 root handle 1: htb");
    let _container = site.add_container(2);
    let daemon = Daemon::on(&site.node).start();
    daemon.assert_ignores(|| {
        site.node.sh("set -e
             tc qdisc add dev veth2 root tbf rate 1mbit burst 10kb latency 25ms
             tc qdisc add dev veth2 ingress
             tc filter add dev veth2 ingress u32 match u32 0 0 action mirred egress redirect dev lo
             tc class add dev docker0 parent 1: classid 1:2 htb rate 1mbit
             tc qdisc add dev docker0 parent 1:2 pfifo limit 100
             tc filter add dev docker0 parent 1: protocol ip u32 match ip dst 172.17.0.2/32 flowid 1:2");
    });
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_reboot_that_gives_programs_new_ids_and_bridges_new_macs_is_no_finding() {
    let state = tempfile::tempdir().unwrap();
    for mac in ["06:00:00:00:00:10", "06:00:00:00:00:11"] {
        let site = bridged_site();
        site.node.ip(&format!("link set br0 address {mac}"));
        let filter = program(&site.node, "tc", "meter", TC_PASS);
        site.node.sh(&format!("tc qdisc add dev br0 clsact; tc filter add dev br0 egress bpf da {filter}; tc qdisc add dev br0 root pfifo"));
        let daemon = Daemon::on(&site.node).state_dir(state.path()).start();
        assert_eq!(daemon.drift(), [""; 0]);
        assert_says(&daemon.status()["snapshot"]["sections"]["settings"], &["meter.o"]);

        // A MAC is compared again from then on, but not across a time in which its link was down.
        site.node.batch("link set br0 address 06:00:00:00:00:99");
        assert_eq!(
            daemon.wait_for_finding("setting_changed", "br0")["old"],
            format!("mac_in_use {mac}")
        );
        site.node.batch("link set br0 down\nlink set br0 address 06:00:00:00:00:98 up\nroute add default via 192.0.2.1");
        daemon.wait_for_drift(&[]);
    }
}

#[test]
#[ignore = "needs modules, so `kernels` runs it in a VM"]
fn netem_and_a_dropping_filter_are_named_and_undone() {
    let site = Site::new();
    site.node.sh("tc qdisc add dev wan0 root netem delay 1500us duplicate 0.1% rate 100mbit");
    let (daemon, before) = (Daemon::on(&site.node).start(), queues(&site.node));
    Attempt::to(FAR_SERVER).hold(&site.node);

    let tc = site.as_login("tc qdisc change dev wan0 root netem loss 100% corrupt 5% rate 100mbit");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    assert_eq!(
        assert_setting(&daemon, "wan0 qdisc", &tc)["value"],
        "qdisc netem limit 1000 loss 100% corrupt 5% rate 100mbit"
    );
    assert_why(&daemon, FAR_SERVER, "blocked");
    undo_all(&daemon);
    assert_eq!(queues(&site.node), before);

    site.node.sh("tc qdisc add dev wan0 ingress");
    let tc = site.as_login("tc filter add dev wan0 ingress matchall action drop");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    assert_says(
        &assert_setting(&daemon, "wan0 filters", &tc)["value"],
        &["matchall", "action drop"],
    );
    assert_why(&daemon, FAR_SERVER, "unknown");
    undo_all(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);
}

#[test]
#[ignore = "attaches XDP programs, so `kernels` runs it in a VM"]
fn an_xdp_program_is_known_by_its_name() {
    assert!(vm::inside());
    let site = Site::new();
    let mut daemon = Daemon::on(&site.node).start();
    Attempt::to(FAR_SERVER).hold(&site.node);
    let ip = site.as_login(&format!(
        "ip link set wan0 xdpgeneric {}",
        program(&site.node, "xdp", "drop_all", XDP_DROP)
    ));
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    assert_eq!(assert_setting(&daemon, "wan0 xdp", &ip)["value"], "xdp xdpgeneric drop_all");
    assert_says(
        &assert_why(&daemon, FAR_SERVER, "unknown")["steps"],
        &["the XDP program `drop_all`"],
    );
    assert_eq!(
        site.node.snapshot()["sections"]["settings"],
        daemon.status()["snapshot"]["sections"]["settings"]
    );
    undo_all(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);

    let attach = |name: &str| {
        site.node.ip(&format!(
            "-force link set wan0 xdpgeneric {}",
            program(&site.node, "xdp", name, XDP_PASS)
        ));
        site.node.ip_json("link show wan0")[0]["xdp"]["prog"]["id"].as_u64().unwrap()
    };
    let first = attach("balancer");
    daemon.accept();
    assert_ne!(attach("balancer"), first);
    read_now(&daemon);
    assert_eq!(daemon.drift(), [""; 0]);
    attach("stranger");
    daemon.wait_for_drift(&["setting_changed wan0 xdp"]);

    // A daemon that cannot learn the name does not take that for a change.
    attach("balancer");
    daemon.stop();
    assert_eq!(Daemon::on(&site.node).events("netlink").start().drift(), [""; 0]);

    // A program that came unseen may be held by a `bpf_link`, and the kernel would refuse to detach it.
    site.node.ip("link set wan0 xdpgeneric off");
    daemon.restart();
    daemon.accept();
    daemon.stop();
    attach("stranger");
    daemon.restart();
    let finding = daemon.wait_for_finding("setting_changed", "wan0 xdp");
    assert_says(&finding["undo"][0], &["# Left", "stop its loader"]);
}

#[test]
#[ignore = "needs modules, so `kernels` runs it in a VM"]
fn a_bonds_failover_is_no_change_of_the_mac() {
    let node = Node::empty();
    node.batch(
        "link add bond0 type bond mode active-backup fail_over_mac active
         link add eth0 type dummy
         link add eth1 type dummy
         link set eth0 master bond0
         link set eth1 master bond0
         link set bond0 up
         link add bond0.7 link bond0 up type vlan id 7
         addr add 192.0.2.10/24 dev bond0
         addr add 198.51.100.10/24 dev bond0.7",
    );
    node.wait_for_carrier("bond0.7");
    let (daemon, mac) = (Daemon::on(&node).events("netlink").start(), || {
        node.ip_json("link show bond0")[0]["address"].clone()
    });
    let before = mac();
    node.ip("link set bond0 type bond active_slave eth1");
    assert_ne!(mac(), before);
    read_now(&daemon);
    assert_eq!(daemon.drift(), [""; 0]);
}
