//! The MTU that an IPv6 router advertises counts as it is in effect, though the kernel writes it on
//! the route only when it is new to the link.

use std::net::SocketAddrV6;

use netdrift_tests::{Daemon, Node, Switch, eventually};
use rustix::net::{AddressFamily, SendFlags, SocketType, ipproto, sendto, socket, sockopt};

use super::{restart_on_edited_state, start};

const ROUTE: &str = "default via fe80::1 dev eth0 metric 1024";

/// A node and its router.
struct Lan {
    router: Switch,
    node: Node,
}

impl Lan {
    fn new() -> Self {
        let (router, node) = (Switch::new("fe80::1/64 nodad"), Node::empty());
        node.sysctl("ipv6/conf/default/accept_ra", "2");
        router.connect(&node, "eth0");
        node.ip("addr add 2001:db8:7::10/64 dev eth0 nodad");
        Self { router, node }
    }

    /// Sends router advertisements until the node has the route, or has dropped it if the lifetime
    /// is zero.
    fn advertise(&self, lifetime: u16, mtu: u32) {
        let header = [134, 0, 0, 0, 64, 0];
        let (timers, option) = ([0; 8], [5, 1, 0, 0]);
        let packet = [&header[..], &lifetime.to_be_bytes(), &timers, &option, &mtu.to_be_bytes()];
        let link = self.router.node.ip_json("link show br0")[0]["ifindex"].as_u64().unwrap();
        let on_link = |ip: &str| SocketAddrV6::new(ip.parse().unwrap(), 0, 0, link as u32);
        let open = || socket(AddressFamily::INET6, SocketType::RAW, Some(ipproto::ICMPV6));
        let socket = self.router.node.enter(open).unwrap();
        sockopt::set_ipv6_multicast_hops(&socket, 255).unwrap();
        rustix::net::bind(&socket, &on_link("fe80::1")).unwrap();
        eventually("the advertisement", || {
            let _ = sendto(&socket, &packet.concat(), SendFlags::empty(), &on_link("ff02::1"));
            self.route().is_empty() == (lifetime == 0)
        });
    }

    fn route(&self) -> String {
        self.node.ip("-6 route show default").stdout
    }

    /// The router leaves, and returns with this MTU once the daemon has seen that.
    fn return_with(&self, daemon: &Daemon, mtu: u32) {
        let present = self.node.sh("cat /proc/sys/net/ipv6/conf/eth0/mtu").stdout;
        self.advertise(0, present.trim().parse().unwrap());
        daemon.wait_for_finding("route_removed", ROUTE);
        self.advertise(1800, mtu);
    }
}

#[test]
fn a_router_that_returns_is_drift_only_with_another_mtu() {
    let lan = Lan::new();
    lan.advertise(1800, 1400);
    let daemon = start(&lan.node, "");
    let changed = format!("route_changed {ROUTE}");
    for (mtu, drift) in
        [(1400, None), (1300, Some(&*changed)), (1300, Some(&*changed)), (1400, None)]
    {
        lan.return_with(&daemon, mtu);
        daemon.wait_for_drift(drift.as_slice());
    }
}

#[test]
fn a_router_that_goes_back_to_the_links_mtu_is_no_drift() {
    let lan = Lan::new();
    lan.advertise(1800, 1500);
    let daemon = start(&lan.node, "");
    lan.return_with(&daemon, 1400);
    daemon.wait_for_drift(&[&format!("route_changed {ROUTE}")]);
    lan.return_with(&daemon, 1500);
    daemon.wait_for_drift(&[]);
}

#[test]
fn a_baseline_that_holds_the_route_as_the_kernel_wrote_it_is_no_drift() {
    let lan = Lan::new();
    [1800, 0, 1800].into_iter().for_each(|lifetime| lan.advertise(lifetime, 1400));
    assert!(!lan.route().contains("mtu"), "{}", lan.route());
    let mut daemon = start(&lan.node, "");
    restart_on_edited_state(&mut daemon, |baseline| {
        baseline["sections"]["routes"]["places"].as_array_mut().unwrap().clear();
        let mut routes = baseline["routes"].as_array_mut().unwrap().iter_mut();
        let route = routes.find(|route| route["protocol"] == "advertised").unwrap();
        assert_eq!(route["options"].as_object_mut().unwrap().remove("mtu").unwrap(), "1400");
    });
    assert_eq!(daemon.drift(), [""; 0]);
    lan.return_with(&daemon, 1300);
    daemon.wait_for_drift(&[&format!("route_changed {ROUTE}")]);
}
