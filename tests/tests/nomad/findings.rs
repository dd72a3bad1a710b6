use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::text;

use super::*;

#[test]
fn hidden_module_files_give_a_finding_and_no_useless_repair() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    node.hide("/sys/module");
    node.sh("if [ -d /lib/modules ]; then mount -t tmpfs tmpfs /lib/modules; fi
             if [ -e /proc/modules ]; then mount --bind /dev/null /proc/modules; fi");
    let client = Client::start(&cluster, &node, "");
    let daemon = watch(&client, &client.reload_command());
    wait_for_kinds(&daemon, &["nomad_bridge_missed"]);
    let finding = daemon.wait_for_finding("nomad_bridge_missed", "bridge");
    let message = text(&finding["message"]);
    assert!(
        message.contains("missing network") && message.contains("modules.builtin"),
        "{message}"
    );
    throughout(Duration::from_secs(5), || assert_eq!(client.reloads(), 0));

    // As when the module is loaded after the agent has started.
    node.sh("mkdir /sys/module/bridge");
    node.ip("addr add 192.0.2.11/24 dev wan0");
    wait_for_repairs(&daemon, "reload", "ok", 1);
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
