//! Harm joins the baseline only when a person names it, and it outlasts a restart.

use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{Daemon, Node, Run, eventually_eq, json};

use super::{FAR_SERVER, LOGIN, Site, assert_harm, assert_no_harm, harm, read_now, undo};

const CLOSE: &str = "iptables-nft -A INPUT -p tcp --dport 8080 -j DROP";
const CUT_OFF: &str = "critical service_cut_off tcp/8080";

#[test]
fn no_way_to_accept_takes_harm_or_its_cause_unless_it_is_named() {
    for config in [
        String::new(),
        "[baseline]\nsettle = \"3650d\"".into(),
        "[baseline]\nsettle = \"0s\"\naccept_after = \"1s\"".into(),
        format!("[[accept]]\nlogin = \"{LOGIN}\""),
    ] {
        let site = Site::new();
        let (_server, daemon) = (
            Server::on(&site.node, "0.0.0.0:8080"),
            Daemon::on(&site.node).config(&config).start(),
        );
        let _client = site.client_of("192.0.2.10:8080");
        let iptables = site.as_login(CLOSE);
        site.as_login("ip link set wan0 mtu 1400");
        read_now(&daemon);
        assert_harm(&daemon, CUT_OFF, &iptables);
        if config.is_empty() {
            assert_eq!(daemon.cli("accept").outcome().code, Some(1));
        }
        daemon.wait_for_drift(&["firewall_changed ip filter INPUT", "service_cut_off tcp/8080"]);

        daemon.cli("accept tcp/8080").arg("ip filter INPUT").succeed();
        read_now(&daemon);
        assert_eq!(daemon.drift(), [""; 0]);
    }
}

#[test]
fn harm_keeps_its_actor_through_a_restart_and_a_reverted_accept() {
    let site = Site::new();
    let (_server, mut daemon) =
        (Server::on(&site.node, "0.0.0.0:8080"), Daemon::on(&site.node).start());
    let _client = site.client_of("192.0.2.10:8080");
    let iptables = site.as_login(CLOSE);
    let finding = assert_harm(&daemon, CUT_OFF, &iptables);

    daemon.restart();
    assert_eq!(assert_harm(&daemon, CUT_OFF, &iptables), finding);
    daemon.accept();
    read_now(&daemon);
    assert_eq!(daemon.drift(), [""; 0]);
    daemon.cli("accept --revert").succeed();
    assert_eq!(assert_harm(&daemon, CUT_OFF, &iptables), finding);
    undo(&daemon);
}

#[test]
fn harm_that_was_done_while_the_daemon_was_down_is_found() {
    let site = Site::new();
    let (_server, mut daemon) =
        (Server::on(&site.node, "0.0.0.0:8080"), Daemon::on(&site.node).start());
    let _client = site.client_of("192.0.2.10:8080");
    daemon.stop();
    site.as_login(CLOSE);
    daemon.restart();
    assert_eq!(daemon.cli("accept").outcome().code, Some(1));
    eventually_eq("the harm", [CUT_OFF], || harm(&daemon));
    undo(&daemon);
}

/// Harms a peer and a container while the daemon is down. `meanwhile` runs before it starts again.
fn harm_a_peer_and_a_container(meanwhile: impl Fn(&Node)) -> (Site, Node, Daemon) {
    let site = Site::new();
    site.add_bridge();
    site.node.sh(
        "nft 'add table ip own; add chain ip own post { type nat hook postrouting priority 100; }
              add rule ip own post ip saddr 172.17.0.0/16 masquerade'",
    );
    let (container, mut daemon) = (site.add_container(2), Daemon::on(&site.node).start());
    let _connections = [&site.node, &container].map(|from| Attempt::to(FAR_SERVER).hold(from));
    read_now(&daemon);
    daemon.stop();
    site.node.sh("nft delete table ip own; iptables-nft -A OUTPUT -d 203.0.113.5 -j DROP");
    [&site.node, &container]
        .into_iter()
        .for_each(|from| Attempt::to(FAR_SERVER).assert_fails(from));
    meanwhile(&site.node);
    daemon.restart();
    (site, container, daemon)
}

#[test]
fn peers_and_workloads_are_remembered_through_a_restart() {
    let (site, container, daemon) = harm_a_peer_and_a_container(|_| {});
    let expected = ["critical path_lost 203.0.113.5:443", "critical workload_cut_off docker0"];
    eventually_eq("the harm", expected, || harm(&daemon));
    assert_eq!(daemon.cli("accept").outcome().code, Some(1));
    undo(&daemon);
    [&site.node, &container].into_iter().for_each(|from| drop(Attempt::to(FAR_SERVER).hold(from)));
}

#[test]
fn peers_and_workloads_are_forgotten_through_a_reboot() {
    let (_site, _container, daemon) = harm_a_peer_and_a_container(|node| {
        node.sh("echo another > /run/boot; mount --bind /run/boot /proc/sys/kernel/random/boot_id");
    });
    assert_no_harm(&daemon);
}

/// The address is read before the daemon has heard of the rule, at least where iptables-legacy is polled.
#[test]
fn the_undo_warns_before_it_cuts_a_service_off() {
    for (iptables, deletion) in
        [("iptables-nft", "iptables-nft -D"), ("iptables-legacy", "iptables-legacy -w -D")]
    {
        let site = Site::new();
        site.node.sh(&format!("{iptables} -A INPUT -p tcp --dport 8080 -j DROP"));
        let daemon = Daemon::on(&site.node).start();
        site.node.sh(&format!(
            "{iptables} -I INPUT -p tcp --dport 8080 -j ACCEPT; ip addr add 192.0.2.80/24 dev wan0"
        ));
        daemon.wait_for_finding("address_added", "");
        daemon.wait_for_finding("firewall_changed", "");
        let _servers =
            [Server::on(&site.node, "0.0.0.0:8080"), Server::on(&site.node, "192.0.2.80:80")];
        assert_no_harm(&daemon);

        let script = daemon.cli("status --undo").outcome().stdout;
        for (kind, service, command) in
            [("firewall_changed", "tcp/8080", deletion), ("address_added", "tcp/80", "ip addr")]
        {
            assert_eq!(daemon.wait_for_finding(kind, "")["affects"], json!([service]));
            assert!(
                script.contains(&format!("cuts clients off from {service}.\n{command}")),
                "{script}"
            );
        }
    }
}
