//! Builds the nodes that the daemon is measured on.

use std::cell::LazyCell;
use std::time::Duration;

use anyhow::Result;
use netdrift_tests::{Node, bgp_routes, eventually_within, host, lines};

use super::kube_proxy;
use super::sockets::Connections;

/// The gateway of every node's first uplink, `wan0`.
pub const GATEWAY: &str = "192.0.2.1";
/// The group of the links that `macvlans` and `addresses` add, by which one command can delete them all.
pub const GROUP: u32 = 7;
/// The config that watches all the routes of `with_bgp_routes`, up to 131,000.
pub const WATCH_BGP_ROUTES: &str = "[watch]\nroutes = [\"11.0.0.0/8\", \"12.0.0.0/8\"]";

/// The nodes that take long to build, and that several parts use. Each is built at its first use.
pub struct Shared {
    /// A node with 5,000 links.
    pub veths: LazyCell<Node>,
    /// A node with a million BGP routes.
    pub router: LazyCell<Node>,
    everything: Option<[Everything; 2]>,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            veths: LazyCell::new(|| with_links(5000)),
            router: LazyCell::new(|| with_bgp_routes(1_000_000)),
            everything: None,
        }
    }

    /// The node with everything, at a tenth of its size and whole.
    pub fn everything(&mut self) -> Result<&[Everything; 2]> {
        let built = match self.everything.take() {
            Some(built) => built,
            None => [Everything::new(10)?, Everything::new(1)?],
        };
        Ok(self.everything.insert(built))
    }

    /// Ends the nodes that are a cost to every daemon on the machine. The kernel keeps the connections of all
    /// namespaces in one table, and their links' neighbour settings in one list.
    pub fn end_all_but_router(&mut self) {
        let router = std::mem::replace(self, Self::new()).router;
        self.router = router;
    }
}

/// A node with two uplinks, and the links that these `ip` commands add and bring up.
pub fn with_more_links(commands: &str) -> Node {
    let node = Node::with_uplinks();
    // No router answers, so each link would go on asking. With thousands, the kernel's work for that
    // comes in waves that hold any process up for tens of milliseconds.
    node.sysctl("ipv6/conf/default/router_solicitations", "0");
    node.batch(commands);
    node
}

/// The kernel passes carrier on at a limited rate, and only then gives out IPv6 addresses.
fn when_links_are_up(node: Node) -> Node {
    eventually_within(Duration::from_secs(180), "the links to come up", || {
        !node.ip("-brief link").stdout.contains("DOWN")
            && node.ip("-6 address show tentative").stdout.is_empty()
    });
    node
}

/// A node with two uplinks, and veths that are up until it has `links` links.
pub fn with_links(links: usize) -> Node {
    let pair = |n: usize| format!("link add va{n} up type veth peer name vb{n}\nlink set vb{n} up");
    when_links_are_up(with_more_links(&lines(0..links.saturating_sub(5).div_ceil(2), pair)))
}

/// Commands that add macvlans. Unlike a veth, each is covered, with all its sysctls.
pub fn macvlans(count: usize) -> String {
    lines(0..count, |n| format!("link add mv{n} link wan1 group {GROUP} up type macvlan"))
}

pub fn with_macvlans(count: usize) -> Node {
    when_links_are_up(with_more_links(&macvlans(count)))
}

/// Commands that add addresses. They are spread over links, since the kernel keeps a link's addresses in a list.
pub fn addresses(count: usize) -> String {
    let links = lines(0..40, |n| format!("link add hold{n} group {GROUP} type bridge"));
    let addresses = lines(0..count, |n| format!("addr add {}/32 dev hold{}", host(n), n % 40));
    links + &addresses
}

pub fn with_addresses(count: usize) -> Node {
    with_more_links(&addresses(count))
}

/// Commands for `Node::batch` that add static routes through the second uplink, `wan1`.
pub fn static_routes(count: usize) -> String {
    lines(0..count, |n| format!("route add {}/32 via 198.51.100.1", host(n)))
}

/// A node with static routes, and a third as many policy rules.
pub fn with_routes_and_rules(routes: usize) -> Node {
    let node = Node::with_uplinks();
    node.batch(static_routes(routes));
    node.batch(lines(0..routes / 3, |n| format!("rule add to {}/32 lookup 100 pref 100", host(n))));
    node
}

pub fn with_bgp_routes(count: usize) -> Node {
    let node = Node::with_uplinks();
    node.batch(bgp_routes(0..count, GATEWAY));
    node
}

/// A node with 250 pods, 51,000 firewall rules, 200,000 connections and a million BGP routes.
pub struct Everything {
    pub node: Node,
    /// The gateway, which is a small node but for the other ends of the connections.
    pub gateway: Node,
    _connections: Connections,
}

impl Everything {
    /// Builds the node with one part in `divisor` of each size.
    fn new(divisor: usize) -> Result<Self> {
        let (node, gateway) = (with_more_links(""), Node::empty());
        node.ip(&format!("link set sw0 netns {} up", gateway.pid()));
        gateway.batch(format!("addr add {GATEWAY}/24 dev sw0\nroute add default via 192.0.2.10"));
        add_pods(&node, 250 / divisor);
        let node = when_links_are_up(node);
        // The connections come before the rules, which would make conntrack hold each of them.
        let _connections = Connections::between([&node, &gateway], 200_000 / divisor)?;
        kube_proxy::install(&node, "iptables-nft", kube_proxy::SERVICES / divisor);
        node.batch(bgp_routes(0..1_000_000 / divisor, GATEWAY));
        Ok(Self { node, gateway, _connections })
    }
}

/// Gives each pod a namespace, a veth and a route, as Calico does.
fn add_pods(node: &Node, count: usize) {
    node.sysctl("ipv4/ip_forward", "1");
    node.sh(&lines(1..count + 1, |n| {
        format!(
            "ip netns add cni-{n}
             ip link add cali{n} up type veth peer name eth0 netns cni-{n}
             ip -netns cni-{n} link set eth0 up
             ip -netns cni-{n} addr add 10.244.0.{n}/32 dev eth0
             ip -netns cni-{n} route add default via 169.254.1.1 dev eth0 onlink
             echo 1 > /proc/sys/net/ipv4/conf/cali{n}/proxy_arp
             ip route add 10.244.0.{n}/32 dev cali{n}"
        )
    }));
}
