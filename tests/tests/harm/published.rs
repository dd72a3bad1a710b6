//! Ports and addresses that only NAT makes: no socket or link on the node has them.

use std::net::TcpListener;
use std::thread::sleep;

use netdrift_tests::peers::install_iptables;
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Node, Run, Value, eventually, json};

use super::{
    FAR_CLIENT, FAR_SERVER, PAST_THE_HOLD, Site, assert_harm, assert_no_harm, assert_says,
    assert_why, harm, read_now, undo,
};
use crate::containers::cni;

const WEB: &str = "192.0.2.10:8080";

/// A pod of the real CNI plugins, whose port 80 is published as 8080.
struct Pod {
    site: Site,
    node: Node,
    result: Value,
    _server: Server,
}

impl Pod {
    fn start(back_end: &str) -> (Self, Daemon) {
        let (site, node) = (Site::new(), Node::empty());
        install_iptables(&site.node, back_end);
        let _server = Server::on(&node, "0.0.0.0:80");
        let mut pod = Self { site, node, result: Value::Null, _server };
        pod.result = pod.cni("ADD", "bridge").json();
        pod.cni("ADD", "portmap");
        pod.site.client_of(WEB);
        let daemon = Daemon::on(&pod.site.node).start();
        (pod, daemon)
    }

    fn cni(&self, command: &str, plugin: &str) -> netdrift_tests::Outcome {
        let config = json!({
            "cniVersion": "1.0.0", "name": "pods", "type": plugin, "isDefaultGateway": true, "ipMasq": true,
            "ipam": {"type": "host-local", "dataDir": "/run/cni", "subnet": "10.22.0.0/24"},
            "runtimeConfig": {"portMappings": [{"hostPort": 8080, "containerPort": 80, "protocol": "tcp"}]},
            "prevResult": self.result,
        });
        cni(&self.site.node, &config, command, &self.node)
    }
}

fn a_live_pod_loses_only_its_published_port(back_end: &str, chain: &str) {
    let (pod, daemon) = Pod::start(back_end);
    let rules = pod.site.node.sh("iptables-save").stdout;
    let flush = pod.site.as_login(&format!("iptables -t nat -F {chain}"));
    Attempt::to(WEB).from(FAR_CLIENT).assert_fails(&pod.site.router);
    Attempt::to(FAR_SERVER).hold(&pod.node);
    let finding = assert_harm(&daemon, "critical workload_cut_off cni0", &flush);
    assert_eq!(finding["affects"], json!(["1 workload on cni0", "10.22.0.2 at tcp/8080"]));
    let answer = assert_why(&daemon, &format!("--from {FAR_CLIENT} {WEB}"), "blocked");
    assert_says(&answer["steps"], &["does not get the NAT that it needs"]);
    assert_says(&answer["cause"]["subject"], &[chain]);

    pod.site.node.command("iptables-restore").input(rules).succeed();
    pod.site.client_of(WEB);
    eventually("the harm to end", || harm(&daemon).is_empty());
}

#[test]
fn cni_loses_the_jump_to_its_ports() {
    a_live_pod_loses_only_its_published_port("nft", "PREROUTING");
}

#[test]
fn cni_loses_the_list_of_its_ports() {
    a_live_pod_loses_only_its_published_port("nft", "CNI-HOSTPORT-DNAT");
}

#[test]
fn cni_on_iptables_legacy_loses_its_ports_while_the_daemon_is_down() {
    let (pod, mut daemon) = Pod::start("legacy");
    daemon.stop();
    pod.site.node.sh("iptables -t nat -F PREROUTING");
    Attempt::to(WEB).from(FAR_CLIENT).assert_fails(&pod.site.router);
    daemon.restart();
    assert_eq!(daemon.wait_for_finding("workload_cut_off", "cni0")["severity"], "critical");
}

#[test]
fn cni_ends_a_pod_with_its_port() {
    let (pod, daemon) = Pod::start("nft");
    pod.cni("DEL", "portmap");
    // A read can fall between the steps of an end.
    read_now(&daemon);
    pod.cni("DEL", "bridge");
    assert_no_harm(&daemon);
    sleep(PAST_THE_HOLD);
    assert_no_harm(&daemon);
}

/// With one rule of masquerade for the whole bridge, only a packet tells the container's address.
#[test]
fn a_port_is_lost_right_after_its_first_client() {
    let site = Site::new();
    site.add_bridge();
    site.masquerade();
    let containers = [2, 3].map(|number| site.add_container(number));
    let _server = Server::on(&containers[0], "0.0.0.0:80");
    let publish = "iptables-nft -t nat -A CNI-HOSTPORT-DNAT -p tcp --dport";
    site.node.sh(&format!(
        "iptables-nft -t nat -N CNI-HOSTPORT-DNAT; iptables-nft -t nat -A PREROUTING -j CNI-HOSTPORT-DNAT
         {publish} 8080 -j DNAT --to 172.17.0.2:80
         {publish} 8081 -j DNAT --to 172.17.0.99:80"
    ));
    let daemon = Daemon::on(&site.node).start();
    site.client_of(WEB);
    let flush = site.as_login("iptables-nft -t nat -F CNI-HOSTPORT-DNAT");
    Attempt::to(WEB).from(FAR_CLIENT).assert_fails(&site.router);
    let finding = assert_harm(&daemon, "critical workload_cut_off docker0", &flush);
    // The second rule was left behind by a workload that has ended.
    assert_eq!(finding["affects"], json!(["1 workload on docker0", "172.17.0.2 at tcp/8080"]));

    site.node.sh(&format!("{publish} 8080 -j DNAT --to 172.17.0.2:80"));
    site.client_of(WEB);
    eventually("the harm to end", || harm(&daemon).is_empty());
}

/// The bridge and the rules have the names and the form of Podman's, which also listens on the port.
#[test]
fn a_socket_that_only_reserves_a_port_is_no_service() {
    let site = Site::new();
    site.node.sysctl("ipv4/ip_forward", "1");
    site.node.batch("link add podman0 up type bridge\naddr add 10.88.0.1/16 dev podman0");
    let (plug, route) = ("link set veth0 master podman0", "route add default via 10.88.0.1");
    let container = site.add_workload("veth0", "10.88.0.2/16", plug, route);
    let _server = Server::on(&container, "0.0.0.0:80");
    let _reserved = site.node.enter(|| TcpListener::bind("0.0.0.0:8080").unwrap());
    site.node.sh(
        "nat='iptables-nft -t nat'; $nat -N NETAVARK-HOSTPORT-DNAT; $nat -N NETAVARK-DN-1D8721804F16F
         $nat -A PREROUTING -m addrtype --dst-type LOCAL -j NETAVARK-HOSTPORT-DNAT
         $nat -A NETAVARK-HOSTPORT-DNAT -p tcp --dport 8080 -j NETAVARK-DN-1D8721804F16F
         $nat -A NETAVARK-DN-1D8721804F16F -p tcp --dport 8080 -j DNAT --to 10.88.0.2:80",
    );
    site.client_of(WEB);
    let daemon = Daemon::on(&site.node).start();
    let closed = site.as_login("iptables-nft -t raw -A PREROUTING -p tcp --dport 8080 -j DROP");
    assert_harm(&daemon, "warning workload_cut_off podman0", &closed);
    undo(&daemon);
    site.client_of(WEB);

    let flush = site.as_login("iptables-nft -t nat -F NETAVARK-HOSTPORT-DNAT");
    Attempt::to(WEB).from(FAR_CLIENT).assert_fails(&site.router);
    assert_harm(&daemon, "critical workload_cut_off podman0", &flush);
    assert_why(&daemon, &format!("--from {FAR_CLIENT} {WEB}"), "blocked");
}

#[test]
fn a_port_that_the_administrator_closes_is_a_warning_and_a_ban_is_nothing() {
    let site = Site::new();
    site.add_bridge();
    let container = site.add_container(2);
    let _server = Server::on(&container, "0.0.0.0:80");
    site.node.sh(
        "nft 'add table inet gate; add chain inet gate pre { type nat hook prerouting priority -100; }
              add rule inet gate pre tcp dport 8080 dnat ip to 172.17.0.2:80'",
    );
    site.client_of(WEB);
    let daemon = Daemon::on(&site.node).start();
    site.as_login("iptables-nft -A FORWARD -s 203.0.113.77 -j DROP");
    assert_no_harm(&daemon);
    daemon.accept();
    for command in [
        "iptables-nft -A FORWARD -d 172.17.0.2 -p tcp --dport 80 -j DROP",
        "nft flush chain inet gate pre",
    ] {
        let closed = site.as_login(command);
        Attempt::to(WEB).from(FAR_CLIENT).assert_fails(&site.router);
        assert_harm(&daemon, "warning workload_cut_off docker0", &closed);
        undo(&daemon);
        site.client_of(WEB);
        daemon.wait_for_drift(&[]);
    }
}

/// The rules have the names and the form of kube-proxy's.
#[test]
fn a_cluster_address_outlives_its_pod_and_its_service_but_not_the_flush_of_their_list() {
    let site = Site::new();
    let pods = [5, 6, 7].map(|number| site.add_pod(number));
    let _servers = pods.each_ref().map(|pod| Server::on(pod, "0.0.0.0:80"));
    let rule = |action: &str, number: u8| {
        format!(
            "iptables-nft -t nat {action} KUBE-SERVICES -d 10.96.0.{number} -p tcp -j DNAT --to 10.244.0.{number}"
        )
    };
    site.node
        .sh("iptables-nft -t nat -N KUBE-SERVICES; iptables-nft -t nat -A OUTPUT -j KUBE-SERVICES");
    site.node.ip("route add blackhole 10.244.0.0/26 proto bird");
    let _connections = [5, 6, 7].map(|number| {
        site.node.sh(&rule("-A", number));
        Attempt::to(&format!("10.96.0.{number}:80")).hold(&site.node)
    });
    let daemon = Daemon::on(&site.node).start();
    for step in ["ip link del cali5".into(), rule("-D", 5), rule("-D", 6)] {
        site.node.sh(&step);
        assert_no_harm(&daemon);
    }

    let flush = site.as_login("iptables-nft -t nat -F KUBE-SERVICES");
    Attempt::to("10.96.0.7:80").assert_fails(&site.node);
    assert_harm(&daemon, "critical path_lost 10.96.0.7:80", &flush);
    site.node.sh(&rule("-A", 7));
    Attempt::to("10.96.0.7:80").hold(&site.node);
    eventually("the harm to end", || harm(&daemon).is_empty());
}
