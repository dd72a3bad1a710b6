//! On the rules of real programs an ordinary connection is never `unknown`, and their normal work is no
//! harm.

use netdrift_tests::peers::kubernetes::ControlPlane;
use netdrift_tests::peers::{DOCKER_HOST, Fail2ban, Firewalld, Ufw, dockerd, install_iptables};
use netdrift_tests::traffic::{Attempt, Server};
use netdrift_tests::{
    Daemon, Node, Run, Signal, eventually, eventually_eq, extend_timeout, json, tools,
};

use super::{
    FAR_CLIENT, FAR_SERVER, PAST_THE_HOLD, Site, as_login, assert_harm, assert_no_harm,
    assert_nothing_is_waited_out, assert_says, assert_why, harm,
};

/// Asserts that a real connection from `machine` has this verdict, and that `why` gives it too.
#[track_caller]
fn assert_both(daemon: &Daemon, machine: &Node, from: Option<&str>, to: &str, verdict: &str) {
    let attempt = from.map_or(Attempt::to(to), |from| Attempt::to(to).from(from));
    if verdict == "passes" {
        drop(attempt.hold(machine))
    } else {
        attempt.assert_fails(machine)
    }
    assert_why(daemon, &from.map_or(to.into(), |from| format!("--from {from} {to}")), verdict);
}

/// The firewall lets the ports 22 and 80 in, and no other.
fn assert_an_ordinary_host(site: &Site) -> (Daemon, [Server; 3]) {
    let servers =
        ["[::]:22", "[::]:80", "[::]:8080"].map(|address| Server::on(&site.node, address));
    let daemon = Daemon::on(&site.node).start();
    for (far, own, server) in [
        (FAR_CLIENT, "192.0.2.10", FAR_SERVER),
        ("2001:db8:f::5", "[2001:db8:1::10]", "[2001:db8:f::5]:443"),
    ] {
        assert_both(&daemon, &site.node, None, server, "passes");
        assert_both(&daemon, &site.node, None, &format!("{own}:8080"), "passes");
        for (port, verdict) in [(22, "passes"), (80, "passes"), (8080, "blocked")] {
            assert_both(&daemon, &site.router, Some(far), &format!("{own}:{port}"), verdict);
        }
    }
    assert_why(&daemon, "--udp 203.0.113.5:53", "passes");
    (daemon, servers)
}

#[test]
fn ufw_with_a_rate_limit_a_reload_and_a_closed_port() {
    let site = Site::new();
    let ufw = Ufw::enable(&site.node);
    // ufw has no rate limit for IPv6 where it cannot try the match first.
    for command in ["limit 22/tcp", "allow proto tcp to ::/0 port 22", "allow 80/tcp"] {
        ufw.command(command).succeed();
    }
    let (daemon, _servers) = assert_an_ordinary_host(&site);
    ufw.command("reload").succeed();
    assert_no_harm(&daemon);
    ufw.command("delete allow 80/tcp").succeed();
    eventually_eq("the harm", ["critical service_cut_off tcp/80"], || harm(&daemon));
    assert_eq!(daemon.wait_for_finding("service_cut_off", "")["actor"]["parent"], "ufw");
}

#[test]
fn firewalld_with_a_reload_and_a_closed_port() {
    let site = Site::new();
    let firewalld = Firewalld::start(&site.node);
    for command in ["--permanent --add-service=http", "--reload"] {
        firewalld.command(command).succeed();
    }
    let (daemon, _servers) = assert_an_ordinary_host(&site);
    firewalld.command("--reload").succeed();
    assert_no_harm(&daemon);
    firewalld.command("--remove-service=http").succeed();
    eventually_eq("the harm", ["critical service_cut_off tcp/80"], || harm(&daemon));
}

#[test]
fn fail2ban_bans_a_services_only_client() {
    let site = Site::new();
    let fail2ban =
        Fail2ban::start(&site.node, &["iptables-allports", "nftables", "iptables-ipset-proto6"]);
    let _servers = [22, 23, 24].map(|port| Server::on(&site.node, &format!("0.0.0.0:{port}")));
    let daemon = Daemon::on(&site.node).start();
    let _peer = Attempt::to("203.0.113.9:443").hold(&site.node);
    for jail in [2, 1, 0] {
        let service = format!("192.0.2.10:{}", 22 + jail);
        let _client = site.client_of(&service);
        assert_no_harm(&daemon);
        fail2ban.command(&format!("set jail{jail} banip {FAR_CLIENT}")).succeed();
        eventually("the ban", || {
            Attempt::to(&service).from(FAR_CLIENT).make(&site.router).is_none()
        });
        assert_both(&daemon, &site.router, Some(FAR_CLIENT), &service, "blocked");
        assert_no_harm(&daemon);
    }
}

#[test]
fn dockerd_with_a_published_port_and_a_flush() {
    extend_timeout();
    let site = Site::new();
    install_iptables(&site.node, "nft");
    let docker = |arguments: &str| {
        let mut docker = site.node.command(tools::find("docker"));
        docker.arg(DOCKER_HOST).args(arguments.split(' '));
        docker
    };
    let mut dockerd = dockerd(&site.node, &["--iptables"]);
    eventually("dockerd", || docker("info").outcome().code == Some(0));
    let daemon = Daemon::on(&site.node).start();
    site.node.sh(&format!(
        "tar -C '{}' -cf /run/image.tar busybox",
        tools::find("busybox").parent().unwrap().display()
    ));
    for command in
        ["import /run/image.tar busybox", "network create --internal --subnet 172.30.0.0/16 back"]
    {
        docker(command).succeed();
    }
    let run = |name: &str, options: &str| {
        docker(&format!(
            "run -d --name {name} {options} busybox /busybox nc -ll -p 80 -e /busybox echo"
        ))
        .succeed();
    };
    run("web", "-p 8080:80");
    run("db", "--network back");
    let reaches_out = |name: &str| {
        docker(&format!("exec {name} /busybox timeout 1 /busybox nc 203.0.113.5 443"))
            .outcome()
            .stdout
            == "!"
    };

    assert_both(&daemon, &site.router, Some(FAR_CLIENT), "192.0.2.10:8080", "passes");
    for to in ["192.0.2.10:8080", "127.0.0.1:8080", "172.17.0.2:80", FAR_SERVER] {
        assert_both(&daemon, &site.node, None, to, "passes");
    }
    assert_why(&daemon, &format!("--from 172.17.0.2 {FAR_SERVER}"), "passes");
    assert_why(&daemon, &format!("--from 172.30.0.2 {FAR_SERVER}"), "blocked");
    assert_why(&daemon, "--from 172.17.0.2 172.30.0.2:80", "blocked");
    assert!(reaches_out("web") && !reaches_out("db"));
    docker("rm -f db").succeed();
    docker("network rm back").succeed();
    assert_no_harm(&daemon);

    let flush = site.as_login("iptables -t nat -F POSTROUTING");
    assert!(!reaches_out("web"));
    let finding = assert_harm(&daemon, "critical workload_cut_off docker0", &flush);
    assert_says(&finding["undo"], &["systemctl restart docker"]);
    docker("rm -f web").succeed();
    eventually("the harm to end with the container", || harm(&daemon).is_empty());
    dockerd.end(Signal::TERM);
}

#[test]
fn kube_proxy_with_a_service_that_loses_its_nat_and_then_its_endpoints() {
    let plane = ControlPlane::start(&[]);
    plane.register_node("node-1", "192.0.2.10");
    let (ports, lan) = (json!([{"name": "main", "port": 80}]), &plane.switch.node);
    let spec =
        json!({"type": "NodePort", "ports": [{"name": "main", "port": 80, "nodePort": 30_080}]});
    plane.create(
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}),
    );
    let service =
        plane.kubectl("get service web -o jsonpath={.spec.clusterIP}:80").succeed().stdout;
    // The switch plays the pods on other nodes, and a client.
    lan.batch("addr add 10.244.1.5/32 dev lo\naddr add 10.244.1.6/32 dev lo\naddr add 203.0.113.9/32 dev lo");
    let _pods = Server::on(lan, "0.0.0.0:80");
    for (mode, flush) in [
        ("iptables", "iptables -t nat -F OUTPUT"),
        ("nftables", "nft flush chain ip kube-proxy nat-output"),
    ] {
        let (node, _) = plane.switch.add_node("192.0.2.10/24");
        lan.ip("neigh flush all");
        node.ip("route add default via 192.0.2.1");
        node.sysctl("ipv4/ip_forward", "1");
        install_iptables(&node, "nft");
        // The API server's address is also its service's, so kube-proxy would reject its own connections.
        node.sh(&format!(
            "iptables -t raw -A OUTPUT -d {} -p tcp --dport 443 -j NOTRACK",
            ControlPlane::ADDRESS
        ));
        let (daemon, mut proxy) = (Daemon::on(&node).start(), plane.kube_proxy(&node, mode));
        plane.create(&json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": ports,
            "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}},
            "endpoints": [{"addresses": ["10.244.1.5"]}, {"addresses": ["10.244.1.6"]}],
        }));
        let _connection = Attempt::to(&service).hold(&node);
        assert_says(&assert_why(&daemon, &service, "passes")["steps"], &["destination 10.244.1."]);
        assert_both(&daemon, lan, Some(FAR_CLIENT), "192.0.2.10:30080", "passes");
        assert_both(&daemon, &node, None, "10.244.1.5:80", "passes");
        assert_no_harm(&daemon);

        // kube-proxy would write the lost rule again at its next full sync.
        proxy.end(Signal::TERM);
        let flush = as_login(&node, flush);
        assert_harm(&daemon, &format!("critical path_lost {service}"), &flush);
        assert_both(&daemon, &node, None, &service, "blocked");
        let _proxy = plane.kube_proxy(&node, mode);
        Attempt::to(&service).hold(&node);
        eventually("the harm to end", || harm(&daemon).is_empty());
        let reported = daemon.process.stderr().matches("path_lost").count();
        let assert_no_harm = |daemon: &Daemon| {
            assert_nothing_is_waited_out(daemon);
            assert_eq!(daemon.process.stderr().matches("path_lost").count(), reported);
        };

        plane.kubectl("delete endpointslice web").succeed();
        eventually("the rejection", || Attempt::to(&service).make(&node).is_none());
        assert_both(&daemon, &node, None, &service, "blocked");
        assert_both(&daemon, lan, Some(FAR_CLIENT), "192.0.2.10:30080", "blocked");
        assert_no_harm(&daemon);
        std::thread::sleep(PAST_THE_HOLD);
        assert_no_harm(&daemon);
    }
}
