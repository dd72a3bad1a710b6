//! The undo neither adds nor deletes an address that keepalived moves, even if no config declares it.

use netdrift_tests::peers::keepalived;
use netdrift_tests::{Daemon, Node, Signal, Switch, eventually};

use super::{commands, script_after};

fn holds(node: &Node) -> bool {
    node.ip("addr").stdout.contains("192.0.2.100")
}

/// Without eBPF nobody is named, so only the running VRRP daemon tells that the address floats.
#[test]
fn a_handover_by_keepalived_is_left_on_both_nodes() {
    let hand_over = |events: &str, option: &str| {
        let switch = Switch::new("192.0.2.1/24");
        let nodes = ["192.0.2.11/24", "192.0.2.12/24"].map(|address| switch.add_node(address).0);
        let mut first = keepalived(&nodes[0], "eth0", 200, option);
        eventually("a holder", || holds(&nodes[0]));
        let _second = keepalived(&nodes[1], "eth0", 100, option);
        let daemons = nodes.each_ref().map(|node| Daemon::on(node).events(events).start());
        first.end(Signal::TERM);
        eventually("the handover", || holds(&nodes[1]));
        for daemon in &daemons {
            let script = script_after(daemon, "link set eth0 mtu 1400");
            let is_about_it =
                |line: &&str| line.contains("192.0.2.100") || line.contains("add link");
            assert!(!commands(&script).iter().any(is_about_it), "{script}");
            assert!(commands(&script).contains(&"ip link set dev eth0 mtu 1500"), "{script}");
        }
    };
    std::thread::scope(|scope| {
        for (events, option) in [("ebpf", ""), ("netlink", ""), ("ebpf", "use_vmac")] {
            scope.spawn(move || hand_over(events, option));
        }
    });
}
