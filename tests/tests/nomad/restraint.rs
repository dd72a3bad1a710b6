//! What `stop_stranded` leaves running.

use super::*;

const STOPS: &str = r#"netdrift_nomad_repairs_total{action="stop"}"#;

/// One job has a port on the floating address, and one a constraint on it. Both are watched for as
/// long as a stop would take, from the end of `disturb`.
fn assert_nothing_is_stopped(disturb: impl Fn(&dyn Fn(&str, u64))) {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    node.ip("addr add 192.0.2.100/32 dev wan0");
    let client = Client::start(&cluster, &node, INGRESS_NETWORK);
    let keys = format!("publish_meta = true\nstop_stranded = true\n{}", client.repair_commands());
    let daemon = watch(&client, &(keys + INGRESS_ADDRESS));
    cluster.run_example("keepalived-service", "by-port", "");
    cluster.run_example("load-balancer", "by-constraint", "floating = \"ingress\"");
    let addresses = ["192.0.2.100:8080", "192.0.2.100:8081"];
    addresses.iter().for_each(|address| wait_for_answer(&cluster, address, &client));
    let allocations = client.allocations(&cluster);

    disturb(&|verb, milliseconds| {
        node.ip(&format!("addr {verb} 192.0.2.100/32 dev wan0"));
        sleep(Duration::from_millis(milliseconds));
    });
    throughout(MAX_REACTION_TIME, || assert_eq!(client.allocations(&cluster), allocations));
    addresses.iter().for_each(|address| wait_for_answer(&cluster, address, &client));
    assert_eq!((daemon.metric(CHECK), daemon.metric(STOPS)), (1.0, 0.0));
}

#[test]
fn a_blip_of_two_seconds_stops_nothing() {
    assert_nothing_is_stopped(|address| {
        address("del", 2000);
        address("add", 0);
    });
}

/// The address is back for less than the debounce, so every read finds it gone.
#[test]
fn a_hundred_flaps_stop_nothing() {
    assert_nothing_is_stopped(|address| {
        for _ in 0..100 {
            address("del", 200);
            address("add", 0);
        }
    });
}

/// A repair makes the record right, and the node keeps addresses that are no replacement.
#[test]
fn a_lease_that_is_lost_with_no_replacement_stops_nothing() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    node.ip("addr add 2001:db8::10/64 dev wan0 nodad");
    let client = Client::start(&cluster, &node, r#"client { network_interface = "wan0" }"#);
    let keys =
        format!("stop_stranded = true\nstranded_after = \"1s\"\n{}", client.repair_commands());
    let daemon = watch(&client, &keys);
    cluster.run_example("keepalived-service", "web", ON_DEFAULT);
    wait_for_answer(&cluster, "192.0.2.10:8081", &client);
    let allocations = client.allocations(&cluster);

    node.ip("addr del 192.0.2.10/24 dev wan0");
    wait_for_repairs(&daemon, "reload", "ok", 1);
    assert_eq!(client.offers(&cluster, "default"), ["2001:db8::10"]);
    throughout(Duration::from_secs(5), || assert_eq!(client.allocations(&cluster), allocations));
    let finding = daemon.wait_for_finding("nomad_allocation_stranded", "web.web[0]");
    assert_says(&finding, &["no address to give it instead"]);

    node.ip("addr add 192.0.2.10/24 dev wan0");
    wait_for_answer(&cluster, "192.0.2.10:8081", &client);
    assert_eq!((client.allocations(&cluster), daemon.metric(STOPS)), (allocations, 0.0));
}
