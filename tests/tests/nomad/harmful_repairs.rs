//! A repair that would leave Nomad worse off is refused, and one that did is mended.

use netdrift_tests::eventually;

use super::*;

/// Adds a link with carrier and an IPv4 address, and returns once it has a link-local address too.
fn add_link(node: &Node, name: &str, address: &str) {
    node.batch(format!(
        "link add {name} up type veth peer name {name}-peer
         link set {name}-peer up
         addr add {address} dev {name}\n"
    ));
    eventually("a link-local address", || {
        !node.ip(&format!("-6 addr show dev {name} -tentative")).stdout.is_empty()
    });
}

#[test]
fn a_restart_is_refused_while_the_advertised_address_is_gone() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_link(&node, "wg0", "10.9.0.1/24");
    let agent = r#"
        advertise { http = "{{ GetInterfaceIP \"wg0\" }}" }
        client { host_network "mesh" { interface = "wg0" } }"#;
    let client = Client::start(&cluster, &node, agent);
    let daemon = watch(&client, &client.repair_commands());

    node.ip("link del wg0");
    let refusal = "nomad restart refused: the agent advertises 10.9.0.1 (AdvertiseAddrs), which is \
                   gone, and might not start again (stale device wg0)";
    eventually_eq("the history", [refusal], || repair_history(&daemon));
    assert_says(&daemon.wait_for_finding("nomad_device_stale", "wg0"), &["AdvertiseAddrs"]);
    assert_eq!(client.starts(), 1);

    client.stop_agent();
    eventually("the crash loop that was avoided", || client.starts() > 3);
}

#[test]
fn a_network_that_is_left_with_a_link_local_address_is_critical_and_is_not_repaired() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_link(&node, "san0", "198.51.100.10/24");
    let storage = r#"client { host_network "storage" { interface = "san0" } }"#;
    let client = Client::start(&cluster, &node, storage);
    let daemon = watch(&client, &client.repair_commands());

    node.ip("addr del 198.51.100.10/24 dev san0");
    wait_for_kinds(&daemon, &["nomad_address_stale", "nomad_network_link_local"]);
    let finding = daemon.wait_for_finding("nomad_network_link_local", "storage");
    assert_says(&finding, &["fe80::", "fingerprint.network.disallow_link_local"]);
    assert_eq!((text(&finding["severity"]), text(&finding["actor"]["comm"])), ("critical", "ip"));
    throughout(MAX_REACTION_TIME, || assert_eq!((client.reloads(), client.starts()), (0, 1)));

    // A repair of something else brings the link-local address into the record all the same.
    renumber(&node);
    let failure = "nomad reload failed: it left the record with link-local network storage \
                   (stale address 192.0.2.10 on wan0)";
    eventually_eq("the history", [failure], || repair_history(&daemon));
    assert!(client.offers(&cluster, "storage")[0].starts_with("fe80::"));
    wait_for_kinds(&daemon, &["nomad_network_link_local"]);

    let advised = r#"client {
        options = { "fingerprint.network.disallow_link_local" = "true" }
        host_network "storage" { interface = "san0" }
    }"#;
    node.write("nomad/own.hcl", advised);
    client.stop_agent();
    wait_for_kinds(&daemon, &["nomad_network_absent"]);
}

/// A reload runs the fingerprinters in random order, and the bridge's wins if it comes later. This
/// command reloads until the network is dropped the first time, and until it is kept after that.
const RELOAD_IN_CHOSEN_ORDER: &str = r#"
last=network; if mkdir /run/reloaded 2> /dev/null; then last=bridge; fi
order() { grep -oE 'reloading fingerprinter: fingerprinter=(bridge|network)' "$1"; }
while :; do
    seen=$(order "$1" | wc -l)
    kill -HUP "$(tail -n 1 /run/nomad.pids)"
    until [ "$(order "$1" | wc -l)" = $((seen + 2)) ]; do sleep 0.05; done
    if order "$1" | tail -n 1 | grep -q $last; then exit; fi
done"#;

#[test]
fn a_reload_that_drops_the_network_on_nomads_own_bridge_counts_as_failed_and_is_mended() {
    let cluster = Cluster::start();
    let node = cluster.add_node();
    add_docker0(&node);
    let agent = r#"client {
        bridge_network_name = "docker0"
        host_network "docker0" { interface = "docker0" }
    }"#;
    let client = Client::start(&cluster, &node, agent);
    let reload = node.script("reload", RELOAD_IN_CHOSEN_ORDER);
    let daemon = watch(&client, &format!("reload_command = [{reload:?}, {:?}]", client.log_file()));
    wait_for_kinds(&daemon, &[]);

    renumber(&node);
    wait_for_repairs(&daemon, "reload", "failed", 1);
    let history = [
        "nomad reload failed: it left the record with missing network docker0 (stale address 192.0.2.10 on wan0)",
        "nomad reload ok: missing network docker0",
    ];
    eventually_eq("the history", history, || repair_history(&daemon));
    assert_eq!(client.offers(&cluster, "docker0"), ["172.17.0.1"]);
    wait_for_kinds(&daemon, &[]);
}
