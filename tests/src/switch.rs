//! A LAN for several nodes.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Node, Process, Run, tools};

/// A bridge, `br0`, in a node of its own, where servers such as Prometheus can run.
pub struct Switch {
    pub node: Node,
    ports: AtomicU32,
}

impl Switch {
    /// `address`, such as `192.0.2.1/24`, is the switch's own.
    pub fn new(address: &str) -> Self {
        let node = Node::empty();
        // A fixed MAC, or it would follow the ports and leave stale neighbour entries.
        node.ip("link add br0 address 02:00:00:00:00:01 up type bridge mcast_snooping 0");
        node.ip(&format!("addr add {address} dev br0"));
        let ports = AtomicU32::new(0);
        Self { node, ports }
    }

    /// Gives `node` a cable called `device`, up and with no address. Returns the switch's port.
    pub fn connect(&self, node: &Node, device: &str) -> String {
        let port = self.next_port();
        self.node.batch(format!(
            "link add {port} type veth peer name {device} netns {}
             link set {port} master br0 up\n",
            node.pid()
        ));
        node.ip(&format!("link set {device} up"));
        node.wait_for_carrier(device);
        self.node.wait_for_carrier(&port);
        port
    }

    /// A new node with `address` on `eth0`, and the switch's port for it.
    pub fn add_node(&self, address: &str) -> (Node, String) {
        let node = Node::empty();
        let port = self.connect(&node, "eth0");
        node.ip(&format!("addr add {address} dev eth0"));
        (node, port)
    }

    /// A port for a VM. Returns its name.
    pub fn add_tap(&self) -> String {
        let port = self.next_port();
        self.node.batch(format!("tuntap add {port} mode tap\nlink set {port} master br0 up\n"));
        port
    }

    /// A DHCP server or a router on the bridge, with no DNS.
    pub fn dnsmasq(&self, options: &[&str]) -> Process {
        self.node
            .command(tools::find("dnsmasq"))
            .args(["--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping"])
            .args(["--bind-interfaces", "--interface=br0", "--no-resolv", "--no-hosts"])
            .arg(format!("--dhcp-leasefile={}", self.node.path("leases").display()))
            .args(options)
            .start()
    }

    fn next_port(&self) -> String {
        format!("port{}", self.ports.fetch_add(1, Ordering::Relaxed))
    }
}
