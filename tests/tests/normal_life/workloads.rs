//! Guests, pods and peers come and go.

use std::time::{Duration, Instant};

use netdrift_tests::{Daemon, Node, eventually};

use super::assert_no_drift_after;

fn guest(bridge: &str, id: u32) -> String {
    format!(
        "link add {bridge} up type bridge
         tuntap add tap{id} mode tap
         link add ln{id} up type veth peer name pr{id}
         link set pr{id} up master vmbr0
         link set ln{id} master {bridge}
         link set tap{id} up master {bridge}\n"
    )
}

#[test]
fn a_bridge_for_each_guest_is_known_by_its_role_and_an_empty_one_stays_in() {
    for [first, second] in [["fwbr101i0", "fwbr102i0"], ["qbr1a", "qbr2b"]] {
        let node = Node::with_uplinks();
        node.batch(format!(
            "link add vmbr0 up type bridge\nlink add docker0 type bridge\n{}",
            guest(first, 101)
        ));
        let daemon = Daemon::on(&node).config("[debounce]\nquiet = '500ms'").start();
        daemon.assert_ignores(|| {
            node.batch(format!(
                "link del tap101\nlink del ln101\nlink del {first}\n{}",
                guest(second, 102)
            ));
        });
        node.ip("link del docker0");
        daemon.wait_for_drift(&["link_removed docker0"]);
    }
}

#[test]
fn a_guests_bridge_that_was_read_while_empty_is_no_finding_once_its_ports_join() {
    let node = Node::with_uplinks();
    node.ip("link add vmbr0 up type bridge");
    let daemon = Daemon::on(&node).start();
    let steps = guest("qbr1a", 101);
    let (bridge, ports) = steps.split_once('\n').unwrap();
    node.batch(bridge);
    daemon.wait_for_drift(&["link_added qbr1a"]);
    node.batch(ports);
    daemon.wait_for_drift(&[]);
}

#[test]
fn podmans_bridge_goes_with_its_last_container_unless_it_is_named() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    let bridge = "link add podman0 up type bridge\naddr add 10.88.0.1/16 dev podman0";
    for _ in 0..2 {
        daemon.assert_ignores(|| drop(node.batch(bridge)));
        daemon.assert_ignores(|| drop(node.ip("link del podman0")));
    }
    daemon.reload_and_wait("watch.interfaces = ['podman0']");
    node.batch(bridge);
    daemon.wait_for_drift(&["link_added podman0", "address_added podman0 10.88.0.1/16"]);
}

#[test]
fn an_ifb_for_each_pod_is_nothing() {
    let node = Node::with_uplinks();
    node.ip("link add bwp1a2b up type ifb");
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| drop(node.batch("link del bwp1a2b\nlink add bwp3c4d up type ifb")));
}

#[test]
fn peers_and_pods_come_and_go_inside_the_nodes_own_prefixes_with_no_read() {
    let node = Node::with_uplinks();
    node.batch(
        "route add 10.0.0.0/8 via 192.0.2.1
         link add flannel.1 up type vxlan id 1 dstport 8472 dev wan0
         addr add 10.244.0.0/32 dev flannel.1
         link add cilium_host up type veth peer name cilium_net
         link set cilium_net up
         addr add 10.245.0.1/32 dev cilium_host
         tuntap add mesh0 mode tun
         link set mesh0 up
         link add docker0 up type bridge
         addr add 172.17.0.1/16 dev docker0",
    );
    node.sysctl("ipv4/ip_forward", "1");
    node.sysctl("ipv6/conf/docker0/accept_ra", "0");
    node.wait_for_carrier("cilium_host");
    let daemon = Daemon::on(&node).config("watch.interfaces = ['cilium_host']").start();
    let routes = [
        "10.244.1.0/24 via 10.244.1.0 dev flannel.1 onlink",
        "10.245.1.0/24 via 10.245.0.1 dev cilium_host",
        "10.64.0.7/32 dev mesh0",
        "192.0.2.77/32 dev pod0",
    ];
    let all = |verb: &str| routes.map(|route| format!("route {verb} {route}\n")).concat();
    let come = || {
        node.batch(format!(
            "link add pod0 up type veth peer name pod1
             link add veth0 up master docker0 type veth peer name veth1\n{}",
            all("add")
        ));
        for (key, value) in [
            ("ipv4/ip_forward", "1"),
            ("ipv6/conf/docker0/accept_ra", "0"),
            ("ipv4/conf/pod0/proxy_arp", "1"),
        ] {
            node.sysctl(key, value);
        }
    };
    let go = || drop(node.batch(all("del") + "link del pod0\nlink del veth0"));
    daemon.assert_ignores(come);
    daemon.assert_ignores(go);
    daemon.wait_for_drift(&[]);

    let reads = || daemon.metric("netdrift_reads_total");
    let before = reads();
    for step in [&come as &dyn Fn(), &go] {
        step();
        let done = Instant::now();
        eventually("the end of `debounce.quiet`", || done.elapsed() > Duration::from_millis(300));
    }
    assert_eq!(reads(), before);
}

#[test]
fn a_project_that_shadows_nothing_or_is_accepted_may_come_and_go() {
    let node = Node::with_uplinks();
    let project = |id: u8, subnet: &str| {
        node.batch(format!(
            "link add br-{id:012x} up type bridge\naddr add {subnet} dev br-{id:012x}"
        ));
    };
    node.ip("route add 172.16.0.0/12 via 198.51.100.1");
    project(1, "172.18.0.1/16");
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| project(2, "192.168.16.1/20"));
    daemon.assert_ignores(|| drop(node.ip("link del br-000000000001")));
    assert_no_drift_after(&daemon, || project(3, "172.18.0.1/16"));
}
