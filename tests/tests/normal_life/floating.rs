//! Addresses that a failover program moves, with no `[[floating]]`. `keepalived` has the real one.

use std::io::Write;

use netdrift_tests::peers::{Prometheus, shipped_rules_with};
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Node, Run, Signal, Switch, eventually, eventually_eq, text, vm};

use super::{as_program, assert_no_drift_after, left_out_for, while_down};

const ADD: &str = "addr add 192.0.2.100/32 dev wan0";
const DEL: &str = "addr del 192.0.2.100/32 dev wan0";
const HELD: &str = "netdrift_floating_held{floating=\"192.0.2.100\",mode=\"exclusive\"}";
const WITHDRAWN: &str = "netdrift_floating_withdrawn";
const REMOVED: &str = "address_removed wan0 192.0.2.100/32";

#[test]
fn an_address_that_its_manager_moves_floats_from_then_on() {
    for (process, program) in
        [("kube-vip", "kube-vip"), ("IPaddr2", "Pacemaker"), ("ucarp", "UCARP")]
    {
        let node = Node::with_uplinks();
        node.ip(ADD);
        let mut daemon = Daemon::on(&node).start();
        for (line, held) in [(DEL, 0), (ADD, 1)] {
            assert_no_drift_after(&daemon, || as_program(&node, process, line));
            daemon.wait_for_metric(HELD, held);
        }
        while_down(&mut daemon, || drop(node.ip(DEL)));
        assert_eq!((daemon.drift(), daemon.metric(HELD)), (vec![], 0.0));
        assert_eq!(daemon.status()["floating"][0]["moved_by"], program);
        assert_eq!(left_out_for(&daemon, program), "left out: the moves of 192.0.2.100");
    }
}

#[test]
fn another_programs_removal_is_drift_until_the_address_is_back() {
    another_program_removes_it("", "floating under kube-vip");
}

#[test]
fn a_declaration_does_not_hide_another_programs_removal() {
    another_program_removes_it(
        "[[floating]]\nname = 'ingress'\naddress = '192.0.2.100'",
        "floating",
    );
}

fn another_program_removes_it(config: &str, why_left: &str) {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).config(config).start();
    assert_no_drift_after(&daemon, || as_program(&node, "kube-vip", ADD));
    as_program(&node, "systemd-network", DEL);
    daemon.wait_for_drift(&[REMOVED]);
    while_down(&mut daemon, || ());
    let finding = daemon.wait_for_finding("address_removed", "wan0 192.0.2.100");
    assert_eq!([&finding["severity"], &finding["actor"]["comm"]], ["warning", "systemd-network"]);
    assert!(text(&finding["undo"][0]).contains(why_left), "{finding:#}");
    assert_eq!(daemon.metric("netdrift_floating_held"), 0.0);

    as_program(&node, "kube-vip", ADD);
    daemon.wait_for_drift(&[]);
    assert_no_drift_after(&daemon, || as_program(&node, "kube-vip", DEL));
    node.ip("addr add 192.0.2.101/32 dev wan0");
    daemon.wait_for_drift(&["address_added wan0 192.0.2.101/32"]);
}

#[test]
fn a_floating_address_takes_its_own_subnet_and_link_along() {
    let node = Node::with_uplinks();
    node.batch("route del default\nlink add vip up link wan0 type macvlan\naddr add 203.0.113.5/24 dev vip");
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || as_program(&node, "kube-vip", "link del vip"));
}

#[test]
fn a_guest_agents_local_route_is_a_shared_address() {
    let node = Node::with_uplinks();
    let route =
        |verb: &str| format!("route {verb} local 203.0.113.7/32 dev wan0 scope host proto 66");
    node.ip(&route("add"));
    let daemon = Daemon::on(&node).start();
    let held = "netdrift_floating_held{address=\"203.0.113.7\",mode=\"shared\"}";
    assert_eq!(daemon.metric(held), 1.0);
    for (verb, value) in [("del", 0), ("add", 1)] {
        assert_no_drift_after(&daemon, || as_program(&node, "google_guest_ag", &route(verb)));
        daemon.wait_for_metric(held, value);
    }
    node.ip(&route("del"));
    daemon.wait_for_finding("route_removed", "local 203.0.113.7");
}

#[test]
fn the_config_can_name_a_learnt_address_or_compare_it_and_a_command_retires_it() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || as_program(&node, "kube-vip", ADD));
    let names = |daemon: &Daemon| {
        let floating = daemon.status()["floating"].as_array().unwrap().clone();
        floating.iter().map(|state| text(&state["name"]).to_owned()).collect::<Vec<_>>()
    };
    daemon.reload_and_wait("[[floating]]\nname = 'ingress'\naddress = '192.0.2.100'");
    assert_eq!(names(&daemon), ["ingress"]);
    let refusal = daemon.cli("accept --retire 192.0.2.100").outcome();
    assert!(refusal.code == Some(2) && refusal.stderr.contains("is declared"), "{refusal:?}");

    daemon.reload_and_wait("watch.addresses = ['192.0.2.100']");
    as_program(&node, "kube-vip", DEL);
    daemon.wait_for_drift(&[REMOVED]);
    daemon.reload_and_wait("");
    assert_eq!((names(&daemon), daemon.drift()), (vec!["192.0.2.100".into()], vec![]));

    daemon.cli("accept --retire 192.0.2.100").succeed();
    daemon.wait_for_entry("baseline", "changed", "retired floating address 192.0.2.100");
    while_down(&mut daemon, || ());
    assert_eq!((names(&daemon), daemon.drift()), (vec![], vec![]));
    let refusal = daemon.cli("accept --retire 192.0.2.100").outcome();
    assert!(refusal.stderr.contains("is not known to float"), "{refusal:?}");
    node.ip(ADD);
    daemon.wait_for_drift(&["address_added wan0 192.0.2.100/32"]);
}

#[test]
fn a_services_address_may_be_withdrawn_and_the_control_planes_may_not() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let (_kube_vip, mut commands) = node.start_ip_called("kube-vip");
    for (line, is_withdrawn) in [(ADD, 0), (DEL, 1), (ADD, 0)] {
        writeln!(commands, "{line}").unwrap();
        daemon.wait_for_metric(WITHDRAWN, is_withdrawn);
    }
    // Neither a reboot of the holder nor another program withdraws an address.
    while_down(&mut daemon, || drop(node.ip(DEL)));
    assert_eq!([HELD, WITHDRAWN].map(|series| daemon.metric(series)), [0.0, 0.0]);
    assert_no_drift_after(&daemon, || as_program(&node, "kube-vip", ADD));
    node.ip(DEL);
    daemon.wait_for_drift(&[REMOVED]);
    assert_eq!(daemon.metric(WITHDRAWN), 0.0);

    // Beside an API server with no clients, the only address has to count as the control plane's.
    let pooled = |daemon: &Daemon| daemon.metrics().labels(WITHDRAWN, "address").join(" ");
    let api_server = Server::on(&node, "0.0.0.0:6443");
    assert_no_drift_after(&daemon, || as_program(&node, "kube-vip", ADD));
    assert_eq!(pooled(&daemon), "");
    as_program(&node, "kube-vip", "addr add 192.0.2.200/32 dev wan0");
    let kubelet = Attempt::to("192.0.2.200:6443").hold(&node);
    assert_no_drift_after(&daemon, || ());
    drop((kubelet, api_server));
    assert_no_drift_after(&daemon, || {
        writeln!(commands, "{DEL}\naddr del 192.0.2.200/32 dev wan0").unwrap();
        daemon.wait_for_entry("address", "removed", "192.0.2.200/32");
    });
    // The first restart comes before the withdrawal can be judged, and the second after that.
    while_down(&mut daemon, || ());
    daemon.wait_for_metric(WITHDRAWN, 1);
    while_down(&mut daemon, || ());
    daemon.wait_for_drift(&[]);
    assert_eq!((pooled(&daemon), daemon.metric(WITHDRAWN)), ("192.0.2.100".into(), 1.0));
}

#[test]
fn a_deleted_service_is_quiet_and_a_kube_vip_that_gives_up_pages() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let rules = shipped_rules_with(|time| if time == "90s" { "20s" } else { "1h" });
    let prometheus = Prometheus::start(&node, &["127.0.0.1:10947"], &rules);
    let (mut kube_vip, mut commands) = node.start_ip_called("kube-vip");
    writeln!(commands, "{ADD}\naddr add 192.0.2.200/32 dev wan0").unwrap();
    let known =
        || prometheus.query("instance:netdrift_floating_declared:timestamp_seconds > 0").len();
    eventually_eq("both addresses", 2, known);
    writeln!(commands, "addr del 192.0.2.200/32 dev wan0").unwrap();
    eventually_eq("only the other address", 1, known);

    writeln!(commands, "{DEL}").unwrap();
    daemon.wait_for_metric(HELD, 0);
    kube_vip.end(Signal::TERM);
    let pages = eventually("a page", || {
        let pages = prometheus.query("count_over_time(ALERTS{alertstate='firing'}[1h])");
        Some(pages).filter(|pages| !pages.is_empty())
    });
    let pages: Vec<_> = pages
        .iter()
        .map(|page| ["alertname", "address"].map(|label| text(&page["metric"][label])))
        .collect();
    assert_eq!(pages, [["NetdriftFloatingNoHolder", "192.0.2.100"]]);
}

#[test]
#[ignore = "makes cgroups, so `kernels` runs it in a VM"]
fn a_daemon_in_a_pod_sees_by_its_container_that_kube_vip_has_given_up() {
    assert!(vm::inside());
    let node = Node::with_uplinks();
    node.sh("mount -t cgroup2 cgroup2 /sys/fs/cgroup");
    let daemon = Daemon::on(&node).events("ebpf").in_own_pid_namespace().start();
    let withdraw = |host: u8| {
        let (kube_vip, mut commands) = node.start_ip_called("kube-vip");
        let cgroup = format!("/sys/fs/cgroup/kubepods/{}", host.to_string().repeat(64));
        node.sh(&format!("mkdir -p {cgroup}; echo {} > {cgroup}/cgroup.procs", kube_vip.pid()));
        let address = format!("192.0.2.10{host}/32");
        for (command, action) in [("add", "added"), ("del", "removed")] {
            writeln!(commands, "addr {command} {address} dev wan0").unwrap();
            let entry = daemon.wait_for_entry("address", action, &address);
            assert!(entry["actor"]["pid"].is_null(), "{entry}");
        }
        (kube_vip, commands)
    };
    drop(withdraw(1));
    let _running = withdraw(2);
    daemon.wait_for_metric(&format!("{WITHDRAWN}{{address=\"192.0.2.102\"}}"), 1);
    assert_eq!(daemon.metric(&format!("{WITHDRAWN}{{address=\"192.0.2.101\"}}")), 0.0);
}

#[test]
fn two_sites_with_the_same_addresses_differ_in_their_gateways_macs() {
    for mac in ["02:00:00:00:00:0a", "02:00:00:00:00:0b"] {
        let site = Switch::new("192.0.2.1/24");
        site.node.ip(&format!("link set br0 address {mac}"));
        let (node, _) = site.add_node("192.0.2.11/24");
        node.ip("route add default via 192.0.2.1");
        let _server = Server::on(&site.node, "192.0.2.1:80");
        Attempt::to("192.0.2.1:80").hold(&node);
        let labels = format!("device=\"eth0\",gateway=\"192.0.2.1\",mac=\"{mac}\"");
        let daemon = Daemon::on(&node).start();
        assert_eq!(daemon.metric(&format!("netdrift_gateway_info{{{labels}}}")), 1.0);
    }
}
