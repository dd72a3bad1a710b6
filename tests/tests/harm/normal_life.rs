//! What comes and goes on a healthy node is no harm.

use std::thread::sleep;

use netdrift_tests::peers::keepalived;
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Signal, eventually};

use super::{FAR_CLIENT, FAR_SERVER, PAST_THE_HOLD, Site, assert_no_harm};

#[test]
fn a_service_stops_restarts_and_moves_and_a_peer_goes_quiet() {
    let site = Site::new();
    let daemon = Daemon::on(&site.node).start();
    for port in [8080, 8080, 8081] {
        let _server = Server::on(&site.node, &format!("0.0.0.0:{port}"));
        let _connections = (
            site.client_of(&format!("192.0.2.10:{port}")),
            Attempt::to(FAR_SERVER).hold(&site.node),
        );
        assert_no_harm(&daemon);
    }
    site.router.ip("addr del 203.0.113.5/32 dev lo");
    assert_no_harm(&daemon);
    sleep(PAST_THE_HOLD);
    assert_no_harm(&daemon);
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_client_is_banned_by_hand() {
    let site = Site::new();
    let (_server, daemon) = (Server::on(&site.node, "0.0.0.0:22"), Daemon::on(&site.node).start());
    let _clients =
        (site.client_of("192.0.2.10:22"), Attempt::to("192.0.2.10:22").hold(&site.router));
    assert_no_harm(&daemon);
    // These include the addresses that stand for the Internet and for the subnet.
    for client in [FAR_CLIENT, "192.0.2.1", "198.41.0.4"] {
        site.as_login(&format!("iptables-nft -I INPUT -s {client} -j DROP"));
        assert_no_harm(&daemon);
    }
    Attempt::to("192.0.2.10:22").from(FAR_CLIENT).assert_fails(&site.router);
    assert!(daemon.findings().iter().all(|finding| finding["severity"] == "info"));
}

#[test]
fn a_floating_address_leaves_its_listener_by_keepalived_or_by_declaration() {
    let site = Site::new();
    site.node.batch("addr add 192.0.2.101/32 dev wan0\naddr add 192.0.2.102/32 dev wan0");
    let daemon = Daemon::on(&site.node)
        .config("[[floating]]\nname = \"db\"\naddress = \"192.0.2.101\"")
        .start();
    let mut keepalived = keepalived(&site.node, "wan0", 100, "");
    eventually("the address", || site.node.ip("addr show dev wan0").stdout.contains("192.0.2.100"));
    let addresses = ["192.0.2.100:80", "192.0.2.101:80", "192.0.2.102:80"];
    let bind = |address: &str| {
        Server::with(&site.node, address, |socket| {
            rustix::net::sockopt::set_ip_freebind(socket, address == addresses[2]).unwrap()
        })
    };
    let (_servers, _clients) =
        (addresses.map(bind), addresses.map(|address| site.client_of(address)));
    assert_no_harm(&daemon);

    keepalived.end(Signal::TERM);
    site.node.batch("addr del 192.0.2.101/32 dev wan0\naddr del 192.0.2.102/32 dev wan0");
    Attempt::to(addresses[0]).assert_fails(&site.router);
    assert_no_harm(&daemon);
    sleep(PAST_THE_HOLD);
    assert_no_harm(&daemon);
}

#[test]
fn containers_and_pods_end_with_their_networks() {
    let site = Site::new();
    site.add_bridge();
    site.masquerade();
    // Calico drops what is for an address of the node's block that no pod has.
    site.node.ip("route add blackhole 10.244.0.0/26 proto bird");
    let (container, pod) = (site.add_container(2), site.add_pod(5));
    let _servers = [
        Server::on(&container, "0.0.0.0:80"),
        Server::on(&pod, "0.0.0.0:80"),
        Server::on(&site.node, "172.17.0.1:53"),
    ];
    let _connections = [
        ("172.17.0.2:80", &site.node),
        ("10.244.0.5:80", &site.node),
        ("172.17.0.1:53", &container),
    ]
    .map(|(to, from)| Attempt::to(to).hold(from));
    let daemon = Daemon::on(&site.node).start();

    // A read can fall between the steps of an end.
    for step in
        ["route del 10.244.0.5/32", "link del cali5", "link set veth2 nomaster", "link del veth2"]
    {
        site.node.ip(step);
        assert_no_harm(&daemon);
    }
    site.node.batch(
        "link add br-0123456789ab up type bridge\naddr add 172.19.0.1/16 dev br-0123456789ab",
    );
    let member =
        site.add_workload("veth9", "172.19.0.2/16", "link set veth9 master br-0123456789ab", "");
    let _server = Server::on(&member, "0.0.0.0:80");
    Attempt::to("172.19.0.2:80").hold(&site.node);
    assert_no_harm(&daemon);
    site.node.batch("link del veth9\nlink del br-0123456789ab");
    assert_no_harm(&daemon);
    sleep(PAST_THE_HOLD);
    assert_no_harm(&daemon);
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn the_config_leaves_services_and_workloads_out() {
    let site = Site::new();
    site.add_bridge();
    site.masquerade();
    let (_container, _server) = (site.add_container(2), Server::on(&site.node, "0.0.0.0:8080"));
    for ignore in [
        "services = [\"TCP/80*\"]\nsections = [\"workloads\"]",
        "sections = [\"services\", \"workloads\"]",
    ] {
        let mut daemon = Daemon::on(&site.node).config(&format!("[ignore]\n{ignore}")).start();
        site.node.sh(
            "iptables-nft -A INPUT -p tcp --dport 8080 -j DROP; iptables-nft -A FORWARD -j DROP",
        );
        assert_no_harm(&daemon);
        site.node.sh("iptables-nft -F");
        daemon.stop();
    }
}

#[test]
fn a_firewall_that_is_started_again_harms_only_what_was_used_meanwhile() {
    let site = Site::new();
    let _servers = ["0.0.0.0:111", "0.0.0.0:8080"].map(|address| Server::on(&site.node, address));
    let start = "iptables-nft -A INPUT -p tcp -m multiport --dports 111,8080 -j DROP";
    site.node.sh(start);
    let daemon = Daemon::on(&site.node).start();
    site.node.sh("iptables-nft -F");
    daemon.wait_for_drift(&["firewall_changed ip filter INPUT"]);
    let _client = site.client_of("192.0.2.10:8080");
    super::read_now(&daemon);
    site.node.sh(start);
    daemon.wait_for_drift(&["service_cut_off tcp/8080"]);
}

#[test]
fn a_firewall_that_returns_in_steps_harms_no_service_that_it_had_always_closed() {
    let site = Site::new();
    let _servers = ["0.0.0.0:111", "0.0.0.0:8080"].map(|address| Server::on(&site.node, address));
    let block = |port: u16| format!("iptables-nft -A INPUT -p tcp --dport {port} -j DROP");
    site.node.sh(&format!("{}; {}", block(111), block(9)));
    let daemon = Daemon::on(&site.node).start();
    site.node.sh("iptables-nft -F");
    daemon.wait_for_drift(&["firewall_changed ip filter INPUT"]);
    super::read_now(&daemon);
    site.node.sh(&block(111));
    daemon.wait_for_metric("netdrift_changes_total{object=\"firewall\"}", 2);
    assert_eq!(daemon.drift(), ["firewall_changed ip filter INPUT"]);
    site.node.sh(&block(9));
    daemon.wait_for_drift(&[]);

    site.node.sh(&block(8080));
    daemon.wait_for_finding("service_cut_off", "tcp/8080");
}
