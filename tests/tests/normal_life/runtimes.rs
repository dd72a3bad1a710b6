//! What a container runtime sets with its first container.

use netdrift_tests::{Daemon, Node};

use super::{assert_no_drift_after, left_out_for, while_down};

const FORWARDING: &str = "ipv4/ip_forward";
const WARNING: &str = "sysctl_changed net.ipv4.ip_forward";

fn first_container(node: &Node) {
    node.batch("link add podman0 up type bridge\naddr add 10.88.0.1/16 dev podman0");
    node.sysctl(FORWARDING, "1");
}

fn reboot(node: &Node, daemon: &mut Daemon) {
    while_down(daemon, || {
        node.sh("ip link del podman0 || true");
        node.sysctl(FORWARDING, "0");
    });
}

#[test]
fn forwarding_may_be_off_after_a_reboot_until_the_first_container_but_nobody_may_switch_it_off() {
    for is_installed_first in [true, false] {
        let node = Node::with_uplinks();
        node.sysctl(FORWARDING, "0");
        if !is_installed_first {
            first_container(&node);
        }
        let mut daemon = Daemon::on(&node).start();
        if is_installed_first {
            assert_no_drift_after(&daemon, || first_container(&node));
        }
        for _ in 0..2 {
            reboot(&node, &mut daemon);
            assert_eq!(daemon.drift(), [""; 0]);
        }
        assert!(
            left_out_for(&daemon, "a container runtime").contains("net.ipv4.conf.all.forwarding")
        );
        daemon.reload_and_wait("watch.sysctls = ['net.ipv4.ip_forward']");
        daemon.wait_for_drift(&[WARNING]);
        daemon.reload_and_wait("");

        assert_no_drift_after(&daemon, || first_container(&node));
        node.sysctl(FORWARDING, "0");
        daemon.wait_for_drift(&[WARNING]);
        while_down(&mut daemon, || ());
        assert_eq!(daemon.drift(), [WARNING]);
    }
}

#[test]
fn a_routers_forwarding_that_a_reboot_loses_is_a_warning_even_if_it_has_had_containers() {
    let node = Node::with_uplinks();
    node.sysctl(FORWARDING, "1");
    let mut daemon = Daemon::on(&node).start();
    first_container(&node);
    daemon.accept();
    reboot(&node, &mut daemon);
    daemon.wait_for_drift(&[WARNING]);
}

#[test]
fn a_fair_queue_is_a_warning_unless_cilium_can_have_set_it() {
    let node = Node::with_uplinks();
    node.batch("link del wan1\nlink add wan1 numtxqueues 2 up type veth peer name sw1\nlink set sw1 up\naddr add 198.51.100.10/24 dev wan1");
    node.wait_for_carrier("wan1");
    let daemon = Daemon::on(&node).start();
    node.sh("tc qdisc add dev wan1 root handle 8000: mq");
    daemon.wait_for_drift(&["setting_changed wan1 qdisc"]);
    node.ip("link add cilium_host type veth peer name cilium_net");
    daemon.reload_and_wait("");
    daemon.wait_for_drift(&[]);
    node.sh("tc qdisc replace dev wan1 root pfifo limit 5");
    daemon.wait_for_drift(&["setting_changed wan1 qdisc"]);
}
