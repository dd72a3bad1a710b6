//! The five failures that netdrift exists for, each to the point where a client reaches the job at
//! its registered address. The fourth needs a VM, and is in `unloaded_module`.

use netdrift_tests::peers::{dhclient, keepalived};
use netdrift_tests::{Signal, eventually, eventually_within};

use super::*;

/// Installs Debian's CNI plugins where Nomad looks. That build prints no version, without which
/// Nomad places no job in bridge mode, so each is started by a script that prints it.
pub(super) const INSTALL_PLUGINS: &str = r#"
    mkdir -p /opt/cni/bin
    for name in bridge firewall host-local loopback portmap; do
        printf '#!/bin/sh\n[ -z "$CNI_COMMAND" ] || exec /usr/lib/cni/%s\necho CNI %s plugin v1.1.1\n' \
            $name $name > /opt/cni/bin/$name
        chmod 755 /opt/cni/bin/$name
    done"#;
/// The limit for a repair and a stop together, with slack for a busy machine.
const RECOVERY: Duration = Duration::from_secs(60);

/// Whether netdrift starts before the agent, or only after the failure has happened.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    NetdriftFirst,
    NetdriftLast,
}

/// Makes a module with a test for each order of start.
macro_rules! in_both_orders {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Order;

            #[test]
            fn netdrift_first() {
                super::$test(Order::NetdriftFirst);
            }

            #[test]
            fn netdrift_last() {
                super::$test(Order::NetdriftLast);
            }
        }
    )*};
}
pub(super) use in_both_orders;

in_both_orders!(
    a_late_docker0,
    a_late_lease,
    a_floating_address_that_moves,
    a_floating_address_on_no_interface,
    bridges_without_module_files,
    a_default_on_the_container_bridge
);

/// A client, with a netdrift that may repair it and stop its allocations.
struct Member {
    client: Client,
    config: String,
    daemon: Option<Daemon>,
}

impl Member {
    fn start(cluster: &Cluster, node: &Node, order: Order, agent: &str, keys: &str) -> Self {
        let commands = Client::repair_commands_on(node);
        let config = format!("[nomad]\nstop_stranded = true\n{commands}{keys}");
        let daemon =
            (order == Order::NetdriftFirst).then(|| Daemon::on(node).config(&config).start());
        Self { client: Client::start(cluster, node, agent), config, daemon }
    }

    /// Starts netdrift, unless it came first.
    fn watch(&mut self) -> &Daemon {
        let start = || Daemon::on(&self.client.node).config(&self.config).start();
        self.daemon.get_or_insert_with(start)
    }

    /// Waits until the service has one address, and a connection to it is answered by this node.
    #[track_caller]
    fn wait_until_serving(&mut self, cluster: &Cluster, service: &str) -> String {
        self.watch();
        eventually_within(RECOVERY, &format!("an answer from {service}"), || {
            let [address] = <[String; 1]>::try_from(cluster.service(service)).ok()?;
            (cluster.visit(&address)? == self.client.id).then_some(address)
        })
    }
}

/// The example service, listening on every address as most programs do.
pub(super) fn web_job(mode: &str) -> String {
    Cluster::shipped("examples/keepalived-service.nomad.hcl")
        .replace("NOMAD_ADDR_http", "NOMAD_PORT_http")
        .replace("    network {", &format!("network {{\nmode = {mode:?}"))
}

/// Gives a node what a job in a bridge network needs.
pub(super) fn install_cni(node: &Node) {
    ["/opt", "/usr/sbin", "/var/lib"].into_iter().for_each(|folder| node.overlay(folder));
    node.sh(INSTALL_PLUGINS);
    node.sh("ln -sf xtables-nft-multi /usr/sbin/iptables; ln -sf iptables /usr/sbin/ip6tables");
}

fn a_late_docker0(order: Order) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    cluster.wan.node.ip("route add 172.17.0.0/16 via 192.0.2.10");
    let mut member = Member::start(&cluster, &node, order, DOCKER_NETWORK, "");
    cluster.run_example("keepalived-service", "web", "network = \"docker0\"");
    cluster.wait_until_blocked("web");
    add_docker0(&node);
    assert_eq!(member.wait_until_serving(&cluster, "keepalived-service"), "172.17.0.1:8081");
}

/// The service job runs on the link-local address, and the system job fails to bind it.
fn a_late_lease(order: Order) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    node.ip("-4 addr flush dev wan0");
    let _dhclient = dhclient(&node, "wan0");
    let agent = r#"client { network_interface = "wan0" }"#;
    let mut member = Member::start(&cluster, &node, order, agent, "");
    cluster.run(&web_job("host"), "web", ON_DEFAULT);
    cluster.run_example("keepalived-system", "system", ON_DEFAULT);
    assert!(port_address(&cluster.wait_until_running("web")).starts_with("fe80::"));
    eventually("the system job to be placed", || !cluster.allocations("system").is_empty());

    let _server = cluster.wan.dnsmasq(&["--dhcp-range=192.0.2.50,192.0.2.50,10m"]);
    eventually("the lease", || !node.ip_json("route show default").is_empty());
    assert_eq!(member.wait_until_serving(&cluster, "keepalived-service"), "192.0.2.50:8081");
    assert_eq!(member.wait_until_serving(&cluster, "keepalived-system"), "192.0.2.50:8082");
    wait_for_kinds(member.watch(), &[]);

    // The agent logs each request. Only the reads before the reload and the stops need the leader.
    let (client, path) = (&member.client, format!("/v1/node/{}", member.client.id));
    let [blocking, stale, consistent] =
        ["?stale&index=", "?stale", " "].map(|rest| client.logged(&format!("{path}{rest}")));
    assert!(blocking > 0 && (2..stale).contains(&consistent), "{blocking} {stale} {consistent}");
    assert_eq!(client.logged("?index="), 0);
}

fn a_floating_address_that_moves(order: Order) {
    let cluster = Cluster::start();
    let [mut old, mut new] = [200, 100].map(|priority| {
        let node = cluster.add_node();
        let vrrp = keepalived(&node, "wan0", priority, "");
        eventually("the address", || holds_ingress(&node) == (priority == 200));
        (Member::start(&cluster, &node, order, INGRESS_NETWORK, INGRESS_ADDRESS), vrrp)
    });
    cluster.run_example("keepalived-service", "web", "");
    wait_for_answer(&cluster, "192.0.2.100:8081", &old.0.client);
    old.1.end(Signal::TERM);
    eventually("the failover", || holds_ingress(&new.0.client.node));
    old.0.watch();
    assert_eq!(new.0.wait_until_serving(&cluster, "keepalived-service"), "192.0.2.100:8081");
}

fn holds_ingress(node: &Node) -> bool {
    !node.ip("addr show to 192.0.2.100").stdout.is_empty()
}

fn a_floating_address_on_no_interface(order: Order) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    let keys = "publish_meta = true\n[[floating]]\nname = \"lb\"\naddress = \"203.0.113.80\"";
    let mut member = Member::start(&cluster, &node, order, "", keys);
    cluster.run_example("load-balancer", "web", "");
    cluster.wait_until_blocked("web");
    node.ip("route add local 203.0.113.80/32 dev wan0 proto 66");
    cluster.wan.node.ip("route add 203.0.113.80/32 via 192.0.2.10");
    assert_eq!(member.wait_until_serving(&cluster, "load-balancer"), "203.0.113.80:8080");
}

/// Only a person can write the module file.
fn bridges_without_module_files(order: Order) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    hide_module_files(&node);
    install_cni(&node);
    let mut member = Member::start(&cluster, &node, order, "", "");
    cluster.run(&web_job("bridge"), "web", ON_DEFAULT);
    assert_eq!(cluster.wait_until_blocked("web"), "missing network");

    let line = "kernel/net/bridge/bridge.ko";
    assert_says(&member.watch().wait_for_finding("nomad_bridge_missed", "bridge"), &[line]);
    node.sh(&format!("d=/lib/modules/$(uname -r); mkdir $d; echo {line} > $d/modules.builtin"));
    assert_eq!(member.wait_until_serving(&cluster, "keepalived-service"), "192.0.2.10:8081");
    assert_eq!(node.ip_json("link show master nomad").len(), 1);
}

/// Only a person can rename the host network, which takes effect when the agent restarts.
fn a_default_on_the_container_bridge(order: Order) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    // The link with the lower index wins.
    node.ip("link del wan0");
    add_docker0(&node);
    cluster.wan.connect(&node, "wan0");
    node.batch("addr add 192.0.2.10/24 dev wan0\nroute add default via 192.0.2.1");
    let agent = r#"client { host_network "default" { cidr = "172.17.0.0/16" } }"#;
    let mut member = Member::start(&cluster, &node, order, agent, "");
    cluster.run_example("keepalived-service", "web", ON_DEFAULT);
    eventually_eq("the service", ["172.17.0.1:8081"], || cluster.service("keepalived-service"));
    assert_eq!(cluster.visit("172.17.0.1:8081"), None);

    assert_says(&member.watch().wait_for_finding("nomad_default_wrong", "default"), &["rename it"]);
    node.write("nomad/own.hcl", agent.replace("default", "docker"));
    member.client.stop_agent();
    assert_eq!(member.wait_until_serving(&cluster, "keepalived-service"), "192.0.2.10:8081");
    wait_for_kinds(member.watch(), &[]);
}
