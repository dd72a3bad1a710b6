//! Real programs leave no finding in their normal life, and a flush under each is a warning.

use netdrift_tests::peers::kubernetes::ControlPlane;
use netdrift_tests::peers::{DOCKER_HOST, Fail2ban, Firewalld, Ufw, dockerd, install_iptables};
use netdrift_tests::{
    Daemon, Node, Run, Signal, Value, eventually, extend_timeout, json, text, tools,
};

use super::{
    as_login, assert_always_quiet, assert_warning, differing, findings, findings_now, printed, undo,
};

/// Flushes everything, and returns the last line of the undo for the warning about `subject`.
#[track_caller]
fn assert_a_flush_warns(daemon: &Daemon, subject: &str) -> String {
    let nft = as_login(daemon.node(), "nft flush ruleset");
    let finding = assert_warning(daemon, subject, "nft", &nft);
    text(finding["undo"].as_array().unwrap().last().unwrap()).to_owned()
}

#[test]
fn dockerd_with_containers_networks_and_published_ports() {
    extend_timeout();
    let node = Node::with_uplinks();
    install_iptables(&node, "nft");
    // dockerd sets the policy of FORWARD to DROP if it has to switch forwarding on itself.
    node.sysctl("ipv4/ip_forward", "1");
    let daemon = Daemon::on(&node).start();
    let docker = |arguments: &str| {
        let mut docker = node.command(tools::find("docker"));
        docker.arg(DOCKER_HOST).args(arguments.split(' '));
        docker
    };
    let start = || {
        let dockerd = dockerd(&node, &["--iptables"]);
        eventually("dockerd", || docker("info").outcome().code == Some(0));
        dockerd
    };
    let step = |arguments: &str| {
        docker(arguments).succeed();
        assert_always_quiet(&daemon);
    };
    let mut dockerd = start();
    let busybox = tools::find("busybox");
    node.sh(&format!(
        "tar -C '{}' -cf /run/image.tar busybox",
        busybox.parent().unwrap().display()
    ));
    step("import /run/image.tar busybox");
    step("network create shop");
    step("network create --internal back");
    step(
        "network create -o com.docker.network.bridge.name=named -o com.docker.network.bridge.enable_icc=false own",
    );
    for (name, options) in [
        ("a", "-p 8080:80"),
        ("b", "-p 127.0.0.1:53:53/udp --network shop"),
        ("c", "-p 81:81 --network own"),
    ] {
        step(&format!("run -d --name app-{name} {options} busybox /busybox sleep 600"));
    }
    assert_eq!(printed(&node).matches("-j DNAT").count(), 3);
    step("rm -f app-a app-b app-c");
    step("network rm back own");
    dockerd.end(Signal::TERM);
    dockerd = start();
    assert_always_quiet(&daemon);

    assert_eq!(
        assert_a_flush_warns(&daemon, "ip nat POSTROUTING for docker0"),
        "systemctl restart docker"
    );
    dockerd.end(Signal::TERM);
    dockerd = start();
    assert_eq!(findings_now(&daemon), [""; 0]);
    dockerd.end(Signal::TERM);
}

#[test]
fn cni_bridge_and_portmap() {
    for back_end in ["nft", "legacy"] {
        let node = Node::with_uplinks();
        install_iptables(&node, back_end);
        let daemon = Daemon::on(&node).start();
        let cni = |command: &str, pod: &Node, plugin: &str, result: &Value| {
            let config = json!({
                "cniVersion": "1.0.0", "name": "pods", "type": plugin, "isGateway": true, "ipMasq": true, "backend": "iptables",
                "ipam": {"type": "host-local", "dataDir": "/run/cni", "subnet": "10.22.0.0/24"},
                "runtimeConfig": {"portMappings": [{"hostPort": pod.pid() % 60_000 + 1, "containerPort": 80, "protocol": "tcp"}]},
                "prevResult": result,
            });
            let outcome = crate::containers::cni(&node, &config, command, pod);
            assert_always_quiet(&daemon);
            outcome
        };
        let pods = [Node::empty(), Node::empty()];
        let results = pods.each_ref().map(|pod| cni("ADD", pod, "bridge", &Value::Null).json());
        for (command, plugins) in
            [("ADD", &["firewall", "portmap"][..]), ("DEL", &["portmap", "firewall", "bridge"])]
        {
            for (pod, result) in pods.iter().zip(&results) {
                plugins.iter().for_each(|plugin| drop(cni(command, pod, plugin, result)));
            }
            assert_eq!(printed(&node).contains("-j DNAT"), command == "ADD");
        }
        node.sh("iptables -t nat -F");
        let expected = format!(
            "warning firewall_changed {}ip nat PREROUTING",
            if back_end == "nft" { "" } else { "legacy " }
        );
        eventually("the warning", || findings(&daemon).contains(&expected));
        assert!(daemon.cli("status --undo").outcome().stdout.contains("restart the workloads"));
    }
}

#[test]
fn kube_proxy_in_its_iptables_and_nftables_modes() {
    let plane = ControlPlane::start(&[]);
    plane.register_node("node-1", "192.0.2.10");
    let slice = |name: &str, endpoint: &str, ports: &Value| {
        plane.create(&json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": ports,
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "endpoints": [{"addresses": [endpoint]}],
        }))
    };
    // The API server's address is also its service's, so kube-proxy would reject its own connections.
    let spare = format!("iptables -t raw -A OUTPUT -d {} -j NOTRACK", ControlPlane::ADDRESS);
    for (mode, rejection, subject) in [
        ("iptables", "db:main has no endpoints", "ip nat KUBE-POSTROUTING"),
        ("nftables", "db:main\" : goto reject-chain", "ip kube-proxy nat-prerouting"),
    ] {
        let (node, _) = plane.switch.add_node("192.0.2.10/24");
        plane.switch.node.ip("neigh flush all");
        install_iptables(&node, "nft");
        node.sh(&spare);
        let daemon = Daemon::on(&node).start();
        let mut proxy = plane.kube_proxy(&node, mode);
        let wait_for = |word: &str, is_there: bool| {
            eventually(word, || printed(&node).contains(word) == is_there);
            assert_always_quiet(&daemon);
        };
        for (name, endpoint) in [("web", "10.244.1.5"), ("db", "10.244.1.6")] {
            let ports = json!([{"name": "main", "port": 80}]);
            let spec = json!({"type": "NodePort", "sessionAffinity": "ClientIP", "ports": ports});
            plane.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}));
            slice(name, endpoint, &ports);
            wait_for(&format!("{endpoint}:80"), true);
        }
        plane.kubectl("delete endpointslice db").succeed();
        wait_for(rejection, true);
        proxy.end(Signal::KILL);
        plane
            .kubectl("delete --ignore-not-found service/web service/db endpointslice/web")
            .succeed();
        let proxy = plane.kube_proxy(&node, mode);
        wait_for("10.244.1.5:80", false);

        proxy.pause();
        assert_eq!(assert_a_flush_warns(&daemon, subject), "pkill -x kube-proxy");
        drop(proxy);
        node.sh(&spare);
        let _proxy = plane.kube_proxy(&node, mode);
        eventually("the rules to come back", || findings_now(&daemon).is_empty());
    }
}

#[test]
fn fail2ban_with_its_bans() {
    let node = Node::with_uplinks();
    let fail2ban = Fail2ban::start(
        &node,
        &["iptables-multiport", "iptables-allports", "nftables", "iptables-ipset-proto6"],
    );
    let daemon = Daemon::on(&node).start();
    let step = |command: &str, address: &str, is_banned: bool| {
        fail2ban.command(command).succeed();
        eventually(command, || printed(&node).contains(address) == is_banned);
        assert_always_quiet(&daemon);
    };
    for jail in 0..4 {
        for host in [10, 20] {
            let address = format!("203.0.113.{}", host + jail);
            step(&format!("set jail{jail} banip {address}"), &address, true);
        }
    }
    step("set jail0 unbanip 203.0.113.10", "203.0.113.10", false);
    step("reload --restart jail0", "203.0.113.20", true);
    step("stop jail1", "f2b-jail1", false);
    step("stop jail2", "203.0.113.22", false);
    assert_eq!(
        assert_a_flush_warns(&daemon, "ip filter INPUT"),
        "fail2ban-client reload --restart"
    );
    fail2ban.command("reload --restart").succeed();
    eventually("the bans to come back", || findings_now(&daemon).is_empty());
}

#[test]
fn ufw_with_its_reload() {
    let node = Node::with_uplinks();
    let ufw = Ufw::enable(&node);
    for command in ["limit 22/tcp", "allow 80/tcp", "reload"] {
        ufw.command(command).succeed();
    }
    let (daemon, before) = (Daemon::on(&node).start(), printed(&node));
    ufw.command("reload").succeed();
    assert_always_quiet(&daemon);
    assert!(daemon.log().iter().all(|entry| entry["transient"] == true));

    ufw.command("deny from 10.9.0.0/16").succeed();
    let finding = daemon.wait_for_finding("firewall_changed", "ip filter ufw-user-input");
    assert_eq!(differing(&finding), ["+ -A ufw-user-input -s 10.9.0.0/16 -j DROP"]);
    assert_eq!(finding["actor"]["parent"], "ufw", "{finding:#}");
    assert!(undo(&daemon).contains("# ufw keeps its own copy"));
    assert_eq!(findings_now(&daemon), [""; 0]);

    assert_a_flush_warns(&daemon, "ip filter INPUT");
    undo(&daemon);
    assert_eq!(printed(&node), before);
}

#[test]
fn firewalld_with_its_reload() {
    let node = Node::with_uplinks();
    let firewalld = Firewalld::start(&node);
    for command in [
        "--permanent --add-service=http",
        "--permanent --add-masquerade",
        "--permanent --zone=trusted --add-interface=wan1",
        "--reload",
    ] {
        firewalld.command(command).succeed();
    }
    let listing = || node.sh("nft --stateless list table inet firewalld").stdout;
    let (daemon, before) = (Daemon::on(&node).start(), listing());
    firewalld.command("--reload").succeed();
    assert_always_quiet(&daemon);
    firewalld.command("--zone=trusted --add-interface=br-0123456789ab").succeed();
    assert_always_quiet(&daemon);
    firewalld.command("--reload").succeed();
    assert_always_quiet(&daemon);

    assert_a_flush_warns(&daemon, "inet firewalld filter_INPUT");
    undo(&daemon);
    let without_bridge = |text: String| {
        text.lines().filter(|line| !line.contains("br-0123")).collect::<Vec<&str>>().join("\n")
    };
    assert_eq!(without_bridge(listing()), without_bridge(before));
}

#[test]
fn nftables_with_its_reload_and_its_restart() {
    let node = Node::with_uplinks();
    let rules: String =
        super::rules::NFT.lines().map(|rule| format!("add rule {rule}\n")).collect();
    let config = node.write(
        "nftables.conf",
        format!("flush ruleset\n{}{rules}", include_str!("rules/declarations.nft")),
    );
    let load = format!("nft -f {}", config.display());
    node.sh(&load);
    let daemon = Daemon::on(&node).start();
    node.sh(&format!("{load}; nft flush ruleset; sleep 1; {load}"));
    assert_always_quiet(&daemon);
    assert_a_flush_warns(&daemon, "inet wall input");
}
