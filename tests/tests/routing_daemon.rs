//! Real FRR, with a BGP peer on each of two uplinks.

use netdrift_tests::peers::Frr;
use netdrift_tests::{Daemon, Node, Switch, eventually_eq, lines};

const PREFIXES: usize = 10_000;
/// The first three bytes of each uplink's subnet. The peer is .1, and the node .10.
const SUBNETS: [&str; 2] = ["192.0.2", "198.51.100"];
const NAME_SERVER: &str = "203.0.113.53";
/// The address that netdrift looks up for the path to the Internet.
const INTERNET: &str = "198.41.0.4";

/// The node's config for bgpd, which prefers the first peer.
const NODE_CONFIG: &str = "
router bgp 64512
 bgp router-id 192.0.2.10
 no bgp ebgp-requires-policy
 neighbor 192.0.2.1 remote-as 64513
 neighbor 192.0.2.1 timers connect 1
 neighbor 198.51.100.1 remote-as 64513
 neighbor 198.51.100.1 timers connect 1
 address-family ipv4 unicast
  neighbor 192.0.2.1 weight 100
";

#[test]
fn frr_moves_ten_thousand_prefixes_between_uplinks_with_no_finding() {
    let node = Node::empty();
    let _uplinks = [0, 1].map(|number| uplink(&node, number));
    node.ip("route add default via 192.0.2.1");
    let frr = Frr::start(&node, NODE_CONFIG);
    // The node has had its own /etc since FRR started.
    node.sh(&format!("rm -f /etc/resolv.conf; echo nameserver {NAME_SERVER} > /etc/resolv.conf"));
    wait_for_routes(&node, 0);

    let daemon = Daemon::on(&node).start();
    // The peers change one at a time, so that a read falls between them: the second command undoes
    // the first.
    for (command, uplink) in [("neighbor", 1), ("no neighbor", 0)] {
        daemon.assert_ignores(|| {
            frr.configure(&format!("router bgp 64512\n{command} 192.0.2.1 shutdown"));
            wait_for_routes(&node, uplink);
        });
        daemon.wait_for_drift(&[]);
    }
}

/// Connects `wanN` to a peer that announces every prefix.
fn uplink(node: &Node, number: usize) -> (Switch, Frr) {
    let (subnet, device) = (SUBNETS[number], format!("wan{number}"));
    let switch = Switch::new(&format!("{subnet}.1/24"));
    switch.connect(node, &device);
    node.ip(&format!("addr add {subnet}.10/24 dev {device}"));

    let others =
        lines(2..PREFIXES, |n| format!("route add blackhole 11.{}.{}.0/24", n >> 8, n & 255));
    switch
        .node
        .batch(others + "route add blackhole 203.0.113.0/24\nroute add blackhole 198.41.0.0/24\n");
    let config = format!(
        "router bgp 64513
          bgp router-id {subnet}.1
          no bgp ebgp-requires-policy
          neighbor {subnet}.10 remote-as 64512
          neighbor {subnet}.10 passive
          address-family ipv4 unicast
           redistribute kernel\n"
    );
    let peer = Frr::start(&switch.node, &config);
    (switch, peer)
}

/// Waits until the kernel sends every prefix over this uplink.
fn wait_for_routes(node: &Node, uplink: usize) {
    let next_hop = format!("via {}.1 dev wan{uplink}", SUBNETS[uplink]);
    eventually_eq(&format!("the number of routes {next_hop}"), PREFIXES, || {
        node.ip("route show proto bgp").stdout.matches(&next_hop).count()
    });
    for address in [NAME_SERVER, INTERNET] {
        let route = node.ip(&format!("route get fibmatch {address}")).stdout;
        assert!(route.contains(&next_hop) && route.contains("proto bgp"), "{route}");
    }
}
