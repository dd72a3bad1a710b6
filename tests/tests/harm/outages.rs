//! Outages whose change alone reads as harmless.

use std::time::{Duration, Instant};

use netdrift_tests::peers::{Alertmanager, Prometheus, shipped_rules};
use netdrift_tests::traffic::{Attempt, Server, echo};
use netdrift_tests::{Daemon, Run, eventually, eventually_eq, eventually_within, json, text};

use super::{
    FAR_CLIENT, FAR_SERVER, Site, assert_harm, assert_no_harm, assert_says, assert_why, harm,
    read_now, undo,
};

const WEB: &str = "192.0.2.10:8080";

#[test]
fn a_flush_under_a_drop_policy_drops_the_replies() {
    let site = Site::large();
    site.node.sh("iptables-nft -A INPUT -i lo -j ACCEPT; iptables-nft -P INPUT DROP
                  iptables-nft -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT");
    let daemon = Daemon::on(&site.node).start();
    Attempt::to(FAR_SERVER).hold(&site.node);

    let flush = site.as_login("iptables-nft -F");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    let finding = assert_harm(&daemon, "critical path_lost internet ipv4", &flush);
    assert_says(
        &finding["message"],
        &["reply: ip filter INPUT, policy drop", "peer 203.0.113.5:443"],
    );
    assert_says(
        &daemon.wait_for_finding("firewall_changed", "INPUT")["affects"],
        &["the Internet over IPv4"],
    );
    assert_eq!(assert_why(&daemon, FAR_SERVER, "blocked")["cause"]["actor"]["pid"], flush.pid);

    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);
}

#[test]
fn a_reload_wipes_the_nat_of_a_bridge() {
    let site = Site::large();
    site.add_bridge();
    site.node.sh(
        "nft 'add table ip nat; add chain ip nat post { type nat hook postrouting priority 100; }
                  add rule ip nat post ip saddr 172.17.0.0/16 masquerade'",
    );
    let daemon = Daemon::on(&site.node).start();
    // No read has seen these containers when the rules go.
    let containers = [2, 3].map(|number| site.add_container(number));
    Attempt::to(FAR_SERVER).hold(&containers[0]);

    let flush = site.as_login("nft flush ruleset");
    Attempt::to(FAR_SERVER).assert_fails(&containers[0]);
    let finding = assert_harm(&daemon, "critical workload_cut_off docker0", &flush);
    assert_eq!(
        finding["affects"],
        json!(["2 workloads on docker0", "172.17.0.2 on veth2", "veth3"])
    );
    let answer = assert_why(&daemon, &format!("--from 172.17.0.2 {FAR_SERVER}"), "blocked");
    assert_eq!(answer["cause"]["subject"], "ip nat post");

    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&containers[1]);
}

/// Until its first packet, another address of the subnet stands for the container.
#[test]
fn a_silent_container_stays_cut_off_once_its_address_is_known() {
    let site = Site::large();
    site.add_bridge();
    site.masquerade();
    let container = site.add_container(2);
    let daemon = Daemon::on(&site.node).start();
    let flush = site.as_login("iptables-nft -t nat -F POSTROUTING");
    let finding = assert_harm(&daemon, "critical workload_cut_off docker0", &flush);
    assert_says(&finding["message"], &["172.17.128.1 stands for a workload"]);

    Attempt::to(FAR_SERVER).assert_fails(&container);
    read_now(&daemon);
    let finding = assert_harm(&daemon, "critical workload_cut_off docker0", &flush);
    assert_says(&finding["affects"], &["172.17.0.2 on veth2"]);
    site.masquerade();
    Attempt::to(FAR_SERVER).hold(&container);
    eventually("the harm to end", || harm(&daemon).is_empty());
}

#[test]
fn forwarding_is_switched_off_under_containers() {
    let site = Site::large();
    site.add_bridge();
    site.masquerade();
    let daemon = Daemon::on(&site.node).start();
    let container = site.add_container(2);
    Attempt::to(FAR_SERVER).hold(&container);

    let script = site.node.script("harden", "echo 0 > /proc/sys/net/ipv4/ip_forward");
    let harden = site.as_login(script.to_str().unwrap());
    Attempt::to(FAR_SERVER).assert_fails(&container);
    let finding = assert_harm(&daemon, "critical workload_cut_off docker0", &harden);
    assert_says(&finding["message"], &["forwarding is off", "net.ipv4.ip_forward"]);

    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&container);
}

#[test]
fn a_closed_port_is_as_bad_as_its_use() {
    let site = Site::large();
    let daemon = Daemon::on(&site.node).start();
    let _servers = [Server::on(&site.node, "[::]:8080"), Server::on(&site.node, "0.0.0.0:8081")];
    echo(&site.node, "192.0.2.10:5353".parse().unwrap());
    let _client = site.client_of(WEB);

    for (port, command, expected) in [
        (
            8080,
            "iptables-nft -A INPUT -p tcp --dport 8080 -j DROP",
            "critical service_cut_off tcp/8080",
        ),
        (
            8081,
            "iptables-nft -t raw -A PREROUTING -p tcp --dport 8081 -j DROP",
            "warning service_cut_off tcp/8081",
        ),
        (
            5353,
            "iptables-nft -A OUTPUT -p udp --sport 5353 -j DROP",
            "warning service_cut_off udp/5353",
        ),
    ] {
        let attempt = Attempt {
            is_udp: port == 5353,
            ..Attempt::to(&format!("192.0.2.10:{port}")).from(FAR_CLIENT)
        };
        let iptables = site.as_login(command);
        attempt.assert_fails(&site.router);
        assert_harm(&daemon, expected, &iptables);
        let drift = daemon.wait_for_finding("firewall_changed", "");
        assert_eq!(drift["affects"], json!([expected.rsplit(' ').next()]));
        undo(&daemon);
        attempt.hold(&site.router);
    }

    site.as_login("iptables-nft -A INPUT -p tcp --dport 9999 -j DROP");
    site.as_login("nft add table inet t;add chain inet t in{type filter hook input priority 0;};add rule inet t in tcp dport 9998 drop");
    read_now(&daemon);
    let findings = daemon.findings();
    assert!(
        findings.len() == 3 && findings.iter().all(|finding| finding["severity"] == "info"),
        "{findings:#?}"
    );
}

#[test]
fn a_closed_port_pages_and_resolves() {
    let site = Site::large();
    let (_server, daemon) = (Server::on(&site.node, WEB), Daemon::on(&site.node).start());
    let alertmanager = Alertmanager::start(&site.node);
    let _prometheus = Prometheus::start(&site.node, &["127.0.0.1:10947"], &shipped_rules("1s"));
    let _client = site.client_of(WEB);

    site.as_login("iptables-nft -A INPUT -i wan0 -p tcp --dport 8080 -j REJECT");
    let page = alertmanager.webhook.wait_for("NetdriftPathLost", "firing");
    assert_eq!(page["labels"]["severity"], "critical");
    let words =
        ["Clients cannot reach tcp/8080", "Changed: firewall ip filter INPUT", "By iptables-nft"];
    assert_says(&page["annotations"]["description"], &words);
    for public in [daemon.get("/").body, daemon.metrics().text] {
        assert!(public.contains("tcp/8080") && !public.contains("REJECT"), "{public}");
    }
    undo(&daemon);
    alertmanager.webhook.wait_for("NetdriftPathLost", "resolved");
}

#[test]
fn a_services_address_goes() {
    let site = Site::large();
    site.node.ip("addr add 192.0.2.80/24 dev wan0");
    let daemon = Daemon::on(&site.node).start();
    let server = Server::on(&site.node, "192.0.2.80:80");
    let _client = site.client_of("192.0.2.80:80");

    let ip = site.as_login("ip addr del 192.0.2.80/24 dev wan0");
    Attempt::to("192.0.2.80:80").assert_fails(&site.router);
    let finding = assert_harm(&daemon, "critical service_cut_off tcp/80", &ip);
    assert_says(&finding["message"], &["does not have the address 192.0.2.80"]);
    assert_why(&daemon, &format!("--from {FAR_CLIENT} 192.0.2.80:80"), "blocked");

    // The finding outlasts the service, and ends when that listens where it can be reached.
    drop(server);
    read_now(&daemon);
    assert_eq!(harm(&daemon).len(), 1);
    let _server = Server::on(&site.node, "0.0.0.0:80");
    eventually("the harm to end", || harm(&daemon).is_empty());
}

#[test]
fn just_after_boot_a_service_may_be_firewalled_but_not_lose_its_address() {
    let site = Site::large();
    site.node.sh("echo 30.00 30.00 > /run/uptime; mount --bind /run/uptime /proc/uptime");
    site.node.ip("addr add 192.0.2.80/24 dev wan0");
    let _servers = ["0.0.0.0:8080", "192.0.2.80:80"].map(|to| Server::on(&site.node, to));
    let daemon = Daemon::on(&site.node).start();
    site.as_login("iptables-nft -A INPUT -p tcp --dport 8080 -j DROP");
    Attempt::to(WEB).from(FAR_CLIENT).assert_fails(&site.router);
    daemon.wait_for_finding("firewall_changed", "");
    assert_no_harm(&daemon);

    let ip = site.as_login("ip addr del 192.0.2.80/24 dev wan0");
    Attempt::to("192.0.2.80:80").from(FAR_CLIENT).assert_fails(&site.router);
    assert_harm(&daemon, "warning service_cut_off tcp/80", &ip);
}

#[test]
#[ignore = "makes cgroups, so `kernels` runs it in a VM"]
fn a_service_is_named_by_its_unit() {
    let site = Site::large();
    site.node.sh("mount -t cgroup2 cgroup2 /sys/fs/cgroup; mkdir -p /sys/fs/cgroup/system.slice/nginx.service");
    site.node.ip("addr add 192.0.2.80/24 dev wan0");
    let join = |cgroup: &str| {
        std::fs::write(site.node.inside(format!("/sys/fs/cgroup/{cgroup}/cgroup.procs")), "0")
            .unwrap()
    };
    join("system.slice/nginx.service");
    let _server = Server::on(&site.node, "192.0.2.80:80");
    join(".");
    let daemon = Daemon::on(&site.node).start();
    assert_says(
        &assert_why(&daemon, &format!("--from {FAR_CLIENT} 192.0.2.80:80"), "passes")["steps"],
        &["nginx.service"],
    );
    site.node.ip("addr del 192.0.2.80/24 dev wan0");
    eventually_eq("the harm", ["warning service_cut_off nginx.service tcp/80"], || harm(&daemon));
}

#[test]
fn a_card_is_plugged_in_again_under_a_socket_that_is_bound_to_it() {
    let site = Site::large();
    let plug = || {
        site.node.batch(format!(
            "link add wan1 up type veth peer name sw1 netns {}\naddr add 198.51.100.10/24 dev wan1",
            site.router.pid()
        ));
        site.router.batch("link set sw1 up\naddr add 198.51.100.1/24 dev sw1");
        site.node.wait_for_carrier("wan1");
    };
    let serve = || {
        Server::with(&site.node, "0.0.0.0:53", |socket| {
            let name = c"wan1";
            // SAFETY: The pointer and the length are those of a string that outlives the call.
            #[expect(unsafe_code, reason = "rustix lacks SO_BINDTODEVICE")]
            let result = unsafe {
                libc::setsockopt(
                    std::os::fd::AsRawFd::as_raw_fd(socket),
                    libc::SOL_SOCKET,
                    libc::SO_BINDTODEVICE,
                    name.as_ptr().cast(),
                    5,
                )
            };
            assert_eq!(result, 0);
        })
    };
    plug();
    let server = serve();
    let attempt = Attempt::to("198.51.100.10:53");
    attempt.hold(&site.router);
    let daemon = Daemon::on(&site.node).start();

    let ip = site.as_login("ip link del wan1");
    plug();
    attempt.assert_fails(&site.router);
    daemon.wait_for_drift(&["service_cut_off tcp/53"]);
    assert_harm(&daemon, "critical service_cut_off tcp/53", &ip);
    assert_says(
        &assert_why(&daemon, "--from 198.51.100.1 198.51.100.10:53", "blocked")["steps"],
        &["a link that has gone"],
    );
    assert!(daemon.cli("status --undo").outcome().stdout.contains("restart the service"));

    drop(server);
    let _server = serve();
    attempt.hold(&site.router);
    daemon.wait_for_drift(&[]);
}

#[test]
fn a_peer_is_taken_by_a_bridge_a_reject_route_or_a_service_address() {
    const PEER: &str = "172.18.5.5:443";
    for (prepare, take, repair, culprit) in [
        (
            "link add br-0123456789ab up type bridge",
            "addr add 172.18.0.1/16 dev br-0123456789ab",
            "link del br-0123456789ab",
            "br-0123456789ab",
        ),
        (
            "link show",
            "route add unreachable 172.18.5.5",
            "route del unreachable 172.18.5.5",
            "unreachable",
        ),
        (
            "link show",
            "rule add to 172.18.0.0/16 prohibit",
            "rule del to 172.18.0.0/16 prohibit",
            "prohibits",
        ),
        (
            "link add kube-ipvs0 type bridge",
            "addr add 172.18.5.5/32 dev kube-ipvs0",
            "addr flush dev kube-ipvs0",
            "kube-ipvs0",
        ),
    ] {
        // The peer is either known to the daemon, or seen only after the change.
        for is_known in [true, false] {
            let site = Site::large();
            site.node.ip(prepare);
            let daemon = Daemon::on(&site.node).start();
            let connection = Attempt::to(PEER).hold(&site.node);
            is_known.then(|| read_now(&daemon));

            let ip = site.as_login(&format!("ip {take}"));
            Attempt { patience: Duration::from_millis(100), ..Attempt::to(PEER) }
                .assert_fails(&site.node);
            let finding = assert_harm(&daemon, "critical path_lost 172.18.5.5:443", &ip);
            assert_says(&finding["message"], &[PEER, culprit]);
            assert_eq!(assert_why(&daemon, PEER, "blocked")["cause"]["actor"]["pid"], ip.pid);
            drop(connection);

            site.node.ip(repair);
            Attempt::to(PEER).hold(&site.node);
            read_now(&daemon);
            assert_eq!(harm(&daemon), [""; 0]);
        }
    }
}

#[test]
fn the_uplink_is_put_into_a_bridge_and_keeps_its_address() {
    let site = Site::large();
    site.node.ip("link add br-ex up type bridge");
    let daemon = Daemon::on(&site.node).start();
    Attempt::to(FAR_SERVER).hold(&site.node);

    let ip = site.as_login("ip link set wan0 master br-ex");
    site.node.ip("neigh flush all");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    let finding = assert_harm(&daemon, "critical path_lost internet ipv4", &ip);
    assert_says(&finding["message"], &["wan0 is a port of br-ex"]);

    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);
}

#[test]
fn a_live_pod_loses_its_route() {
    let site = Site::large();
    let _neighbour = site.add_pod(4);
    let daemon = Daemon::on(&site.node).start();
    let pod = site.add_pod(5);
    Attempt::to(FAR_SERVER).hold(&pod);

    let ip = site.as_login("ip route del 10.244.0.5/32");
    Attempt::to(FAR_SERVER).assert_fails(&pod);
    let finding = assert_harm(&daemon, "warning workload_cut_off cali5", &ip);
    assert_eq!(finding["affects"], json!(["1 workload on this node", "10.244.0.5 on cali5"]));
    assert_why(&daemon, "10.244.0.5:80", "blocked");

    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&pod);
}

#[test]
fn a_live_container_is_taken_off_its_bridge() {
    let site = Site::large();
    site.add_bridge();
    site.masquerade();
    let containers = [2, 3].map(|number| site.add_container(number));
    let daemon = Daemon::on(&site.node).start();
    Attempt::to(FAR_SERVER).hold(&containers[0]);

    let ip = site.as_login("ip link set veth2 nomaster");
    Attempt::to(FAR_SERVER).assert_fails(&containers[0]);
    assert_harm(&daemon, "warning workload_cut_off docker0", &ip);
    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&containers[0]);
}

#[test]
fn a_drop_policy_for_forwarding_stops_the_frames_of_bridged_guests() {
    let site = Site::large();
    site.node.batch(
        "addr flush dev wan0
         link add br0 up type bridge
         link set wan0 master br0
         addr add 192.0.2.10/24 dev br0
         route add default via 192.0.2.1",
    );
    site.node.sysctl("bridge/bridge-nf-call-iptables", "1");
    let guest = site.add_workload(
        "vnet0",
        "192.0.2.50/24",
        "link set vnet0 master br0",
        "route add default via 192.0.2.1",
    );
    Attempt::to(FAR_SERVER).hold(&site.node);
    Attempt::to(FAR_SERVER).hold(&guest);
    let daemon = Daemon::on(&site.node).start();

    let iptables = site.as_login("iptables-nft -P FORWARD DROP");
    Attempt::to(FAR_SERVER).assert_fails(&guest);
    let finding = assert_harm(&daemon, "critical workload_cut_off br0", &iptables);
    assert_eq!(finding["affects"][0], "1 workload on br0");
    assert_why(&daemon, &format!("--from 192.0.2.50 {FAR_SERVER}"), "blocked");
    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&guest);
}

#[test]
fn an_overlay_is_bounced_and_its_routes_do_not_return() {
    let site = Site::large();
    for (machine, link, remote, own, other) in
        [(&site.node, "wan0", "192.0.2.1", 0, 1), (&site.router, "sw0", "192.0.2.10", 1, 0)]
    {
        machine.batch(format!(
            "link add flannel.1 up type vxlan id 1 remote {remote} dstport 8472 dev {link}
             addr add 10.244.{own}.0/32 dev flannel.1
             route add 10.244.{other}.0/24 via 10.244.{other}.0 dev flannel.1 onlink"
        ));
    }
    // The router also is the gateway, where another node would not be.
    site.router.sh("iptables-nft -A INPUT -i sw0 -d 10.244.0.0/16 -j DROP");
    let (daemon, attempt) = (Daemon::on(&site.node).start(), Attempt::to("10.244.1.0:443"));
    attempt.hold(&site.node);

    let (ip, start) = (site.as_login("ip link set flannel.1 down"), Instant::now());
    site.node.ip("link set flannel.1 up");
    attempt.assert_fails(&site.node);
    eventually_within(Duration::from_secs(90), "the warning", || !harm(&daemon).is_empty());
    assert!(start.elapsed() >= Duration::from_secs(60), "its agent gets a minute");
    assert_harm(&daemon, "warning workload_cut_off flannel.1", &ip);
    undo(&daemon);
    attempt.hold(&site.node);
}

#[test]
fn the_reverse_path_filter_starts_to_refuse_a_services_clients() {
    let site = Site::large();
    site.node.batch(format!(
        "link add wan1 up type veth peer name sw1 netns {}\naddr add 198.51.100.10/24 dev wan1",
        site.router.pid()
    ));
    site.router.batch("link set sw1 up\naddr add 198.51.100.1/24 dev sw1");
    site.node.wait_for_carrier("wan1");
    let _server = Server::on(&site.node, "198.51.100.10:80");
    let _client = site.client_of("198.51.100.10:80");
    let daemon = Daemon::on(&site.node).start();

    let script = site.node.script("harden", "echo 1 > /proc/sys/net/ipv4/conf/all/rp_filter");
    let harden = site.as_login(script.to_str().unwrap());
    Attempt::to("198.51.100.10:80").from(FAR_CLIENT).assert_fails(&site.router);
    assert_says(
        &assert_harm(&daemon, "critical service_cut_off tcp/80", &harden)["message"],
        &["wan1 refuses packets", "rp_filter"],
    );
    undo(&daemon);
    site.client_of("198.51.100.10:80");
}

#[test]
fn a_firewall_that_drops_neighbour_discovery_ends_ipv6() {
    let (site, attempt) = (Site::large(), Attempt::to("[2001:db8:f::5]:443"));
    let daemon = Daemon::on(&site.node).start();
    attempt.hold(&site.node);

    let nft = site.as_login("nft add table inet t;add chain inet t in{type filter hook input priority 0;policy drop;};add rule inet t in ct state established accept;add rule inet t in iif lo accept");
    assert_why(&daemon, "[2001:db8:f::5]", "unknown");
    // The rule is known before the neighbour's entry goes.
    daemon.wait_for_finding("firewall_added", "inet t in");
    site.node.ip("neigh flush all");
    attempt.assert_fails(&site.node);
    super::read_now(&daemon);
    assert_says(
        &assert_harm(&daemon, "critical path_lost internet ipv6", &nft)["message"],
        &["next hop's MAC"],
    );
    undo(&daemon);
    attempt.hold(&site.node);
}

#[test]
fn one_blocked_name_server_of_two_is_a_warning_and_a_watched_port_is_critical() {
    let site = Site::large();
    let resolv_conf =
        site.node.write("resolv.conf", "nameserver 203.0.113.5\nnameserver 203.0.113.9\n");
    let config = format!("[watch]\nresolv_conf = {resolv_conf:?}\npaths = [\"172.18.5.5:5432\"]");
    let daemon = Daemon::on(&site.node).config(&config).start();
    for (rule, expected) in [
        ("-d 203.0.113.5 -p udp --dport 53", "warning path_lost 203.0.113.5"),
        ("-p udp --dport 53", "critical path_lost 203.0.113.5"),
        ("-p tcp --dport 5432", "critical path_lost 172.18.5.5:5432"),
    ] {
        let iptables = site.as_login(&format!("iptables-nft -A OUTPUT {rule} -j DROP"));
        read_now(&daemon);
        assert_harm(&daemon, expected, &iptables);
        site.node.sh("iptables-nft -F");
        read_now(&daemon);
    }
    site.node.write("resolv.conf", "");
    eventually_eq("the harm", ["critical path_lost name resolution"], || harm(&daemon));
    let impacts = daemon
        .metrics()
        .labels(r#"netdrift_change_timestamp_seconds{severity="critical"}"#, "impact");
    assert!(impacts[0].starts_with("The node cannot resolve names, "), "{impacts:?}");
    echo(&site.node, "127.0.0.1:53".parse().unwrap());
    eventually("a local server to end it", || harm(&daemon).is_empty());
}

#[test]
fn of_two_changes_in_one_window_only_the_harmful_one_is_named() {
    let site = Site::large();
    let (_server, daemon) = (Server::on(&site.node, WEB), Daemon::on(&site.node).start());
    let _client = site.client_of(WEB);
    let culprit = site.as_login("iptables-nft -A INPUT -p tcp --dport 8080 -j DROP");
    site.node
        .command_as_login(Some(1001), "iptables-nft")
        .args("-t raw -A PREROUTING -p udp --dport 9 -j DROP".split(' '))
        .succeed();
    assert_harm(&daemon, "critical service_cut_off tcp/8080", &culprit);

    // A later change to the same chain becomes the actor of the chain's finding, and not of the harm.
    site.node
        .command_as_login(Some(1001), "iptables-nft")
        .args("-A INPUT -p udp --dport 9 -j DROP".split(' '))
        .succeed();
    read_now(&daemon);
    assert_harm(&daemon, "critical service_cut_off tcp/8080", &culprit);
    let answer = assert_why(&daemon, &format!("--from {FAR_CLIENT} {WEB}"), "blocked");
    assert_eq!(
        (&answer["cause"]["actor"]["pid"], text(&answer["cause"]["subject"])),
        (&culprit.pid.into(), "ip filter INPUT")
    );
}

#[test]
fn a_service_that_was_never_let_in_is_no_harm_when_the_chain_changes() {
    let site = Site::large();
    site.node.sh("iptables-nft -A INPUT -p tcp --dport 8080 -j DROP");
    let daemon = Daemon::on(&site.node).start();
    let _server = Server::on(&site.node, WEB);
    site.as_login("iptables-nft -I INPUT -p tcp --dport 22 -j ACCEPT");
    assert_no_harm(&daemon);
}

#[test]
fn a_redirect_leads_to_a_port_on_which_nothing_listens() {
    let site = Site::large();
    let _servers = ["0.0.0.0:80", "0.0.0.0:3128"].map(|address| Server::on(&site.node, address));
    let daemon = Daemon::on(&site.node).start();
    let _client = site.client_of("192.0.2.10:80");
    let redirect = "iptables-nft -t nat -I PREROUTING -p tcp --dport 80 -j REDIRECT --to-ports";
    site.as_login(&format!("{redirect} 3128"));
    site.client_of("192.0.2.10:80");
    assert_no_harm(&daemon);
    let iptables = site.as_login(&format!("{redirect} 3129"));
    Attempt::to("192.0.2.10:80").assert_fails(&site.router);
    assert_harm(&daemon, "critical service_cut_off tcp/80", &iptables);
    undo(&daemon);
    site.client_of("192.0.2.10:80");
}

#[test]
fn a_published_port_takes_the_clients_of_a_service_on_the_node() {
    let site = Site::large();
    site.add_bridge();
    let _container = site.add_container(2);
    let _servers = ["0.0.0.0:80", "0.0.0.0:8080"].map(|address| Server::on(&site.node, address));
    let daemon = Daemon::on(&site.node).start();
    let _client = site.client_of("192.0.2.10:80");
    read_now(&daemon);
    let iptables =
        site.as_login("iptables-nft -t nat -A PREROUTING -i wan0 -p tcp -j DNAT --to 172.17.0.2");
    Attempt::to("192.0.2.10:80").assert_fails(&site.router);
    assert_harm(&daemon, "critical service_cut_off tcp/80", &iptables);
    undo(&daemon);
    site.client_of("192.0.2.10:80");
}

#[test]
fn the_undo_of_a_default_route_into_a_new_pod_spares_the_pod() {
    let site = Site::large();
    site.node.sysctl("ipv4/ip_forward", "1");
    let daemon = Daemon::on(&site.node).start();
    let pod = site.add_pod(5);
    site.node.ip("addr add 169.254.7.7/16 dev cali5");
    site.as_login("ip route prepend default dev cali5");
    Attempt::to(FAR_SERVER).assert_fails(&site.node);
    daemon.wait_for_finding("path_lost", "internet ipv4");
    let script = daemon.cli("status --undo").outcome().stdout;
    assert!(script.contains("would cut off the workload behind it"), "{script}");
    undo(&daemon);
    Attempt::to(FAR_SERVER).hold(&site.node);
    Attempt::to(FAR_SERVER).hold(&pod);
}

#[test]
fn a_default_route_leads_into_a_workloads_link_or_bridge() {
    for link in ["cali5", "veth2", "docker0"] {
        let site = Site::large();
        site.add_bridge();
        let _workloads = [site.add_container(2), site.add_pod(5)];
        let daemon = Daemon::on(&site.node).config("[ignore]\nsections = ['workloads']").start();
        Attempt::to(FAR_SERVER).hold(&site.node);
        site.node.ip(&format!("addr add 169.254.7.7/16 dev {link}"));
        let ip = site.as_login(&format!("ip route prepend default dev {link}"));
        Attempt::to(FAR_SERVER).assert_fails(&site.node);
        assert_harm(&daemon, "critical path_lost internet ipv4", &ip);
        assert_why(&daemon, FAR_SERVER, "blocked");
        site.node.ip(&format!("route del default dev {link}"));
        netdrift_tests::eventually("the harm to end", || harm(&daemon).is_empty());
        Attempt::to(FAR_SERVER).hold(&site.node);
    }
}
