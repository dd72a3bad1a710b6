use std::thread::sleep;
use std::time::Duration;

use netdrift_tests::peers::nomad::{Client, Cluster};
use netdrift_tests::{Run, Signal};

use super::*;

const FLOATING: &str = "netdrift.floating";
const INGRESS: &str = r#"
publish_meta = true

[[floating]]
name = "ingress"
address = "203.0.113.80"
"#;

#[test]
fn jobs_are_placed_on_the_holder_and_without_stop_stranded_the_old_one_is_only_reported() {
    let cluster = Cluster::start();
    let clients = [(); 2].map(|()| Client::start(&cluster, &cluster.add_node(), ""));
    let [first, second] = &clients;
    let keys =
        |client: &Client| format!("stranded_after = \"0s\"\n{}{INGRESS}", client.reload_command());
    let daemons = clients.each_ref().map(|client| watch(client, &keys(client)));
    let job = Cluster::shipped("examples/host-network.nomad.hcl").replace(
        "group \"web\" {",
        r#"group "web" {
             constraint {
               attribute = "${meta.netdrift.floating}"
               operator  = "set_contains"
               value     = "ingress"
             }"#,
    );
    cluster.run(&job, "before", ON_DEFAULT);
    cluster.wait_until_blocked("before");

    first.node.ip("addr add 203.0.113.80/32 dev wan0");
    let before = cluster.wait_until_running("before");
    assert_eq!(before["NodeID"], first.id);

    first.node.ip("addr del 203.0.113.80/32 dev wan0");
    second.node.ip("addr add 203.0.113.80/32 dev wan0");
    first.wait_for_meta(&cluster, FLOATING, Some(""));
    second.wait_for_meta(&cluster, FLOATING, Some("ingress"));
    cluster.run(&job, "after", ON_DEFAULT);
    assert_eq!(cluster.wait_until_running("after")["NodeID"], second.id);

    wait_for_kinds(&daemons[1], &[]);
    wait_for_kinds(&daemons[0], &["nomad_allocation_stranded"]);
    let finding = daemons[0].wait_for_finding("nomad_allocation_stranded", "before.web[0]");
    assert_says(&finding, &["ingress (203.0.113.80), which has left", "nomad.stop_stranded"]);
    assert_eq!(finding["actor"]["comm"], "ip");
    throughout(Duration::from_secs(3), || {
        assert_eq!(first.allocations(&cluster), [text(&before["ID"])])
    });
    assert_eq!((first.reloads(), second.reloads(), daemons[0].metric(REPAIRS)), (0, 0, 0.0));
}

#[test]
fn a_job_registers_an_address_behind_nat_beside_a_name_that_cannot_be_a_key() {
    let cluster = Cluster::start();
    let client = Client::start(&cluster, &cluster.add_node(), "");
    let external = |name: &str, address: &str| {
        format!("[[floating]]\nname = {name:?}\naddress = {address:?}\nmode = \"external\"\n")
    };
    let floating = external("nat-1", "198.51.100.80") + &external("eth0.100", "198.51.100.81");
    let daemon = watch(&client, &format!("publish_meta = true\n{floating}"));
    cluster.run_example("load-balancer", "web", "floating = \"nat-1\"\nbehind_nat = true");
    wait_for_answer(&cluster, "192.0.2.10:8080", &client);
    assert_eq!(cluster.service("load-balancer"), ["198.51.100.80:8080"]);
    client.wait_for_meta(&cluster, FLOATING, Some("eth0.100,nat-1"));
    wait_for_kinds(&daemon, &[]);

    let warning = "`eth0.100` cannot be a key of Nomad's metadata";
    daemon.wait_for_line(&[warning]);
    let checked = client.node.netdrift("check-config").arg(daemon.config_file()).succeed();
    assert!(checked.stderr.contains(warning) && checked.stdout.contains("is valid"), "{checked:?}");
    let doctor = client.node.netdrift("doctor --config").arg(daemon.config_file()).outcome();
    assert!(doctor.stdout.contains(warning), "{doctor:?}");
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
    assert_eq!(meta["netdrift.address.ingress"], "203.0.113.80");
    assert_eq!(meta["netdrift.address.nat"], "198.51.100.80");

    daemon.process.end(Signal::KILL);
    node.ip("addr del 203.0.113.80/32 dev lo");
    daemon.restart();
    client.wait_for_meta(&cluster, FLOATING, Some("nat"));
    client.wait_for_meta(&cluster, "netdrift.address.ingress", None);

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
    let daemon = watch(&client, &(client.repair_commands() + INGRESS));
    client.wait_for_meta(&cluster, FLOATING, Some("ingress"));
    let index = client.record(&cluster)["ModifyIndex"].clone();
    throughout(MAX_REACTION_TIME, || assert_eq!(client.record(&cluster)["ModifyIndex"], index));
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
    throughout(MAX_REACTION_TIME, || assert!(client.registrations() - before <= 2));
    assert!(client.registrations() > before, "the count works");
    assert_eq!(client.starts(), 1);
}
