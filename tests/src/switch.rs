//! A LAN for several nodes.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Node, Process, Run, tools};

/// A bridge, `br0`, in a node of its own, where servers such as Prometheus can run.
pub struct Switch {
    pub node: Node,
    ports: AtomicU32,
}

impl Switch {
    /// Makes a switch that has `address` itself, such as `192.0.2.1/24`.
    pub fn new(address: &str) -> Self {
        let node = Node::empty();
        // Without a fixed MAC the bridge would take that of a port, and a change would leave stale
        // neighbour entries.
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

    /// Makes a node with `address` on `eth0`, and returns it with the name of its port on the
    /// switch.
    pub fn add_node(&self, address: &str) -> (Node, String) {
        let node = Node::empty();
        let port = self.connect(&node, "eth0");
        node.ip(&format!("addr add {address} dev eth0"));
        (node, port)
    }

    /// Adds a tap device as a port for a VM, and returns its name.
    pub fn add_tap(&self) -> String {
        let port = self.next_port();
        self.node.batch(format!("tuntap add {port} mode tap\nlink set {port} master br0 up\n"));
        port
    }

    /// Starts dnsmasq on the bridge as a DHCP server or a router, with no DNS.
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
