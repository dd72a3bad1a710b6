use std::thread::sleep;
use std::time::Duration;

use netdrift_tests::Signal;
use netdrift_tests::peers::nomad::{Client, Cluster};

use super::*;

const FLOATING: &str = "netdrift.floating";
const INGRESS: &str = r#"
publish_meta = true

[[floating]]
name = "ingress"
address = "203.0.113.80"
"#;

fn jobs_follow_the_holder(hold: &str, release: &str) {
    let cluster = Cluster::start();
    let clients = [(); 2].map(|()| Client::start(&cluster, &cluster.add_node(), ""));
    let [first, second] = &clients;
    let daemons =
        clients.each_ref().map(|client| watch(client, &(client.reload_command() + INGRESS)));
    cluster.run_example("floating", "before", "");
    cluster.wait_until_blocked("before");

    first.node.ip(hold);
    assert_eq!(cluster.wait_until_running("before")["NodeID"], first.id);

    first.node.ip(release);
    second.node.ip(hold);
    first.wait_for_meta(&cluster, FLOATING, Some(""));
    second.wait_for_meta(&cluster, FLOATING, Some("ingress"));
    cluster.run_example("floating", "after", "");
    assert_eq!(cluster.wait_until_running("after")["NodeID"], second.id);

    for (client, daemon) in clients.iter().zip(&daemons) {
        wait_for_kinds(daemon, &[]);
        assert_eq!(client.reloads(), 0);
    }
}

#[test]
fn jobs_follow_a_floating_address() {
    jobs_follow_the_holder(
        "addr add 203.0.113.80/32 dev wan0",
        "addr del 203.0.113.80/32 dev wan0",
    );
}

#[test]
fn jobs_follow_a_local_route() {
    jobs_follow_the_holder(
        "route add local 203.0.113.80/32 dev wan0 proto 66",
        "route del local 203.0.113.80/32 dev wan0",
    );
}

#[test]
fn metadata_is_corrected_at_start_and_cleared_on_a_clean_stop() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    node.ip("addr add 203.0.113.80/32 dev lo");
    let client = Client::start(&cluster, &node, DOCKER_NETWORK);
    let more = r#"
        [[floating]]
        name = "nat"
        address = "198.51.100.80"
        mode = "external"

        [[network]]
        name = "lan"
        cidr = "10.0.0.0/24"

        [[network]]
        name = "storage"
        interface = "ib0"
    "#;
    let mut daemon = watch(&client, &format!("{INGRESS}{more}"));
    client.wait_for_meta(&cluster, FLOATING, Some("ingress,nat"));
    let meta = &client.record(&cluster)["Meta"];
    assert_eq!(meta["netdrift.networks"], "default,docker0,lan");
    assert_eq!(meta["netdrift.bridge"], "available");

    daemon.process.end(Signal::KILL);
    node.ip("addr del 203.0.113.80/32 dev lo");
    daemon.restart();
    client.wait_for_meta(&cluster, FLOATING, Some("nat"));

    daemon.stop();
    client.wait_for_meta(&cluster, FLOATING, None);
    let meta = client.record(&cluster)["Meta"].to_string();
    assert!(!meta.contains("netdrift"), "{meta}");
}

/// The address is a host network and a floating one, so both repair and metadata are tempted.
#[test]
fn a_hundred_flaps_cost_at_most_two_registrations_and_a_quiet_node_none() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    node.ip("addr add 203.0.113.80/32 dev wan0");
    let client = Client::start(
        &cluster,
        &node,
        r#"client { host_network "ingress" { cidr = "203.0.113.80/32" } }"#,
    );
    let daemon = watch(&client, &(client.reload_command() + &client.restart_command() + INGRESS));
    client.wait_for_meta(&cluster, FLOATING, Some("ingress"));
    let index = client.record(&cluster)["ModifyIndex"].clone();
    throughout(LONGEST_REACTION, || assert_eq!(client.record(&cluster)["ModifyIndex"], index));
    let before = client.registrations();

    // The first absence is long enough to be acted on. Of the rest, some outlast the debounce.
    for flap in 0..100 {
        let pause = Duration::from_millis(match flap {
            0 => 2500,
            _ if flap % 4 == 0 => 200,
            _ => 30,
        });
        for verb in ["del", "add"] {
            node.ip(&format!("addr {verb} 203.0.113.80/32 dev wan0"));
            sleep(pause);
        }
    }
    assert!(daemon.metric("netdrift_fingerprint_changes_total") > 10.0);
    client.wait_for_meta(&cluster, FLOATING, Some("ingress"));
    wait_for_kinds(&daemon, &[]);
    assert_eq!(client.offers(&cluster, "ingress"), ["203.0.113.80"]);
    throughout(LONGEST_REACTION, || assert!(client.registrations() - before <= 2));
    assert!(client.registrations() > before, "the count works");
    assert_eq!(client.starts(), 1);
}
