use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::{Run, json, text};

use super::*;

#[test]
fn hidden_module_files_give_a_finding_and_a_repair_only_once_nomad_would_find_one() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    hide_module_files(&node);
    let add_line = |index: &str, line: &str| {
        node.sh(&format!("d=/lib/modules/$(uname -r); mkdir -p $d; echo {line} >> $d/{index}"))
    };
    add_line("modules.dep", "kernel/net/bridge/bridge.ko.zst:");
    let client = Client::start(&cluster, &node, "");
    let daemon = watch(&client, &client.reload_command());
    wait_for_kinds(&daemon, &["nomad_bridge_missed"]);
    let advised = "kernel/net/bridge/bridge.ko";
    let finding = daemon.wait_for_finding("nomad_bridge_missed", "bridge");
    assert_says(&finding, &["missing network", "modules.builtin", advised]);
    throughout(Duration::from_secs(5), || assert_eq!(client.reloads(), 0));

    // The packages' test runs these commands under systemd.
    let doctor = node.netdrift("doctor --json --config").arg(daemon.config_file()).outcome().json();
    let mut checks = doctor["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["name"] == "nomad nomad_bridge_missed").unwrap();
    assert_eq!(check["fix"], include_str!("bridge-fix.sh").trim_end());

    add_line("modules.builtin", advised);
    wait_for_repairs(&daemon, "reload", "ok", 1);
    wait_for_kinds(&daemon, &[]);
}

#[test]
fn an_absent_host_network_is_a_warning_unless_it_is_optional_or_floating() {
    let cluster = Cluster::start();
    let agent = r#"client {
        host_network "docker0" { interface = "docker0" }
        host_network "storage" { cidr = "198.51.100.0/24" }
        host_network "vip" { cidr = "192.0.2.100/32" }
    }"#;
    let client = Client::start(&cluster, &cluster.add_node(), agent);
    let daemon = watch(&client, "");
    let absent = ["docker0", "storage", "vip"].map(|name| format!("nomad_network_absent {name}"));
    eventually_eq("the findings", absent.clone(), || daemon.drift());
    let finding = daemon.wait_for_finding("nomad_network_absent", "docker0");
    assert_eq!(finding["severity"], "warning");
    assert_says(&finding, &["on interface docker0", "stay blocked", "optional_networks"]);
    let doctor = client.node.netdrift("doctor --config").arg(daemon.config_file()).outcome();
    assert!(doctor.code == Some(1) && !doctor.stdout.contains("is right"), "{doctor:?}");

    daemon.reload(&format!("[nomad]\noptional_networks = [\"storage\"]\n{INGRESS_ADDRESS}"));
    daemon.wait_for_drift(&[&absent[0]]);
}

#[test]
fn a_host_network_in_a_local_route_that_is_not_declared_floating_gets_a_way_out() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    node.ip("route add local 192.0.2.100/32 dev wan0 proto 66");
    let client = Client::start(&cluster, &node, INGRESS_NETWORK);
    let daemon = watch(&client, &client.reload_command());
    let finding = daemon.wait_for_finding("nomad_network_absent", "ingress");
    assert_says(&finding, &["local route 192.0.2.100/32", "to `lo`", "netdrift.address.ingress"]);

    node.ip("addr add 192.0.2.100/32 dev lo");
    wait_for_repairs(&daemon, "reload", "ok", 1);
    wait_for_kinds(&daemon, &[]);
}

#[test]
fn of_two_host_networks_with_one_name_the_last_counts() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    let agent = r#"client {
        host_network "twice" { interface = "docker0" }
        host_network "twice" { cidr = "198.51.100.0/24" }
    }"#;
    let client = Client::start(&cluster, &node, agent);
    let daemon = watch(&client, &client.reload_command());
    wait_for_kinds(&daemon, &["nomad_network_absent"]);

    node.ip("addr add 198.51.100.10/24 dev lan0");
    wait_for_repairs(&daemon, "reload", "ok", 1);
    wait_for_kinds(&daemon, &[]);
    assert_eq!(client.offers(&cluster, "twice"), ["198.51.100.10"]);
    assert_eq!(client.reloads(), 1);
}

#[test]
fn an_allocation_that_a_new_default_leaves_on_another_uplink_is_reported_and_kept() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    let client = Client::start(&cluster, &node, r#"client { network_interface = "lan0" }"#);
    let daemon = watch(&client, "stop_stranded = true\nstranded_after = \"0s\"");
    cluster.run_example("host-network", "web", ON_DEFAULT);
    let allocation = cluster.wait_until_running("web");
    assert_eq!(port_address(&allocation), "10.0.0.10");

    node.write("nomad/own.hcl", "");
    client.stop_agent();
    wait_for_kinds(&daemon, &["nomad_allocation_stranded"]);
    let finding = daemon.wait_for_finding("nomad_allocation_stranded", "web.web[0]");
    assert_says(&finding, &["10.0.0.10", "now 192.0.2.10 on wan0", text(&allocation["ID"])]);
    throughout(Duration::from_secs(3), || assert_eq!(daemon.metric(REPAIRS), 0.0));

    cluster.post(&format!("/v1/allocation/{}/stop", text(&allocation["ID"])), &json!({}));
    wait_for_kinds(&daemon, &[]);
}

#[test]
fn a_host_network_named_default_on_the_bridge_gives_a_finding_whichever_comes_first() {
    let cluster = Cluster::start();
    for (bridge_first, kind, address) in [
        (true, "nomad_default_wrong", "172.17.0.1"),
        (false, "nomad_default_ambiguous", "192.0.2.20"),
    ] {
        let node = cluster.add_node();
        add_docker0(&node);
        if bridge_first {
            node.batch(
                "link del wan0
                 link add wan0 type veth peer name sw0
                 link set sw0 up
                 link set wan0 up
                 addr add 192.0.2.10/24 dev wan0
                 route add default via 192.0.2.1\n",
            );
        }
        let client = Client::start(
            &cluster,
            &node,
            r#"client { host_network "default" { cidr = "172.17.0.0/16" } }"#,
        );
        assert_eq!(client.offers(&cluster, "default")[0], address);
        let daemon = watch(&client, "");
        wait_for_kinds(&daemon, &[kind]);
        let finding = daemon.wait_for_finding(kind, "default");
        let message = text(&finding["message"]);
        assert!(message.contains("docker0") && message.contains("rename it"), "{message}");
    }
}

#[test]
fn a_local_route_is_invisible_and_a_nexthop_route_would_fail_the_next_start() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    let client = Client::start(
        &cluster,
        &node,
        r#"client { host_network "public" { cidr = "203.0.113.80/32" } }"#,
    );
    let daemon = watch(&client, "[[floating]]\nname = \"ingress\"\naddress = \"203.0.113.80\"");
    wait_for_kinds(&daemon, &[]);

    node.ip("route add local 203.0.113.80/32 dev wan0 proto 66");
    wait_for_kinds(&daemon, &["nomad_floating_invisible"]);
    node.ip("route del local 203.0.113.80/32 dev wan0");
    wait_for_kinds(&daemon, &[]);

    node.batch("nexthop add id 7 via 192.0.2.1 dev wan0\nroute replace default nhid 7\n");
    wait_for_kinds(&daemon, &["nomad_start_would_fail"]);
    let finding = daemon.wait_for_finding("nomad_start_would_fail", "");
    let predicted = "No default interface found";
    assert!(text(&finding["message"]).contains(predicted), "{finding}");
    client.stop_agent();
    netdrift_tests::eventually("the agent to fail as predicted", || client.logged(predicted) > 0);
    daemon.wait_for_metric(CHECK, 0);
    daemon.wait_for_finding("nomad_start_would_fail", "");
}
