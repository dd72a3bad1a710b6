//! Links that exist only for workloads, and carry nothing of the node's.

use netdrift_tests::{Daemon, Node, Run, eventually_eq};

use super::{as_program, assert_no_drift_after, left_out_for, open_tun, while_down};

fn tenant(id: u32, trunk: &str) -> String {
    format!(
        "link add onebr{id} up type bridge
         link add trunk{id} up master onebr{id} {trunk}
         link add guest{id} up master onebr{id} type veth peer name inner{id}
         link set inner{id} up\n"
    )
}

fn vxlan_tenant(id: u32) -> String {
    tenant(id, &format!("type vxlan id {id} dstport 4789 dev wan0"))
}

#[test]
fn a_tenants_bridge_and_vxlan_come_and_go_with_its_guests() {
    let node = Node::with_uplinks();
    node.batch(vxlan_tenant(1));
    let daemon = Daemon::on(&node).config("fleet.group = 'hypervisors'").start();
    let shape = || {
        daemon
            .get("/metrics")
            .body
            .lines()
            .find(|line| line.starts_with("netdrift_shape_info"))
            .unwrap()
            .to_owned()
    };
    let before = shape();
    assert_eq!(
        left_out_for(&daemon, "a hypervisor"),
        "left out: the coming and going of onebr1, trunk1"
    );
    assert_no_drift_after(&daemon, || drop(node.batch(vxlan_tenant(2))));
    for link in ["guest1", "trunk1", "onebr1"] {
        assert_no_drift_after(&daemon, || drop(node.ip(&format!("link del {link}"))));
    }
    assert_eq!(daemon.metric("netdrift_drift_changes_total"), 0.0);
    eventually_eq("the same shape", before, shape);

    daemon.reload_and_wait("watch.interfaces = ['onebr*']");
    daemon.wait_for_finding("link_removed", "onebr1");
}

#[test]
fn a_network_that_goes_from_under_its_guests_or_carries_the_nodes_traffic_is_a_warning() {
    let node = Node::with_uplinks();
    node.batch([1, 2, 3].map(vxlan_tenant).concat() + &tenant(4, "link wan1 type macvlan"));
    node.batch("addr add 10.3.0.1/24 dev onebr3\nlink add storage up type vxlan id 9 dstport 4789 dev wan0");
    [1, 2].into_iter().for_each(|id| node.wait_for_carrier(&format!("guest{id}")));
    let daemon = Daemon::on(&node).start();
    node.batch(
        "link del trunk1
         link del onebr2
         link del guest3\nlink del trunk3\nlink del onebr3
         link del guest4\nlink del trunk4\nlink del onebr4
         link del storage",
    );
    for link in ["trunk1", "onebr2", "onebr3", "onebr4", "storage"] {
        assert_eq!(daemon.wait_for_finding("link_removed", link)["severity"], "warning");
    }
}

#[test]
fn a_permanent_bridge_is_missed_after_a_reboot_and_a_tenants_is_not() {
    let node = Node::with_uplinks();
    let named = |id: u32| vxlan_tenant(id).replace("onebr", "lan");
    node.batch(vxlan_tenant(1) + &[2, 3, 4].map(named).concat());
    let mut daemon = Daemon::on(&node).start();
    let remove = |bridge: &str, id: u32| {
        format!("link del guest{id}\nlink del trunk{id}\nlink del {bridge}{id}\n")
    };
    // Whatever its name, a bridge that was seen to go with its last guest is a tenant's.
    assert_no_drift_after(&daemon, || drop(node.batch(remove("lan", 2))));
    as_program(&node, "ifdown", &remove("lan", 3));
    daemon.wait_for_finding("link_removed", "lan3");
    while_down(&mut daemon, || drop(node.batch(remove("onebr", 1) + &remove("lan", 4))));
    while_down(&mut daemon, || ());
    daemon.wait_for_drift(&[
        "link_removed lan3",
        "link_removed trunk3",
        "link_removed lan4",
        "link_removed trunk4",
    ]);
    assert_no_drift_after(&daemon, || drop(node.batch(named(3) + &named(4))));
}

#[test]
fn a_tenants_network_that_is_newer_than_the_baseline_cuts_its_guests_off_with_its_vxlan() {
    let (node, guests) = (Node::with_uplinks(), Node::empty());
    let daemon = Daemon::on(&node).start();
    assert_no_drift_after(&daemon, || {
        for id in [1, 2] {
            node.batch(vxlan_tenant(id));
            node.ip(&format!("link set inner{id} netns {}", guests.pid()));
            guests.ip(&format!("link set inner{id} up"));
            node.wait_for_carrier(&format!("guest{id}"));
        }
    });
    // A hypervisor may remove the VXLAN just before the last guest.
    assert_no_drift_after(&daemon, || drop(node.ip("link del trunk1")));
    node.batch("link del guest1\nlink del onebr1");
    as_program(&node, "cleanup", "link del trunk2");
    let finding = daemon.wait_for_finding("workload_cut_off", "onebr2");
    assert_eq!([&finding["severity"], &finding["actor"]["comm"]], ["critical", "cleanup"]);
    assert_eq!(daemon.drift(), ["workload_cut_off onebr2"]);

    node.ip("link add other up master onebr2 type vxlan id 2 dstport 4789 dev wan0");
    daemon.wait_for_drift(&[]);

    // A bridge that has moved to another kind of uplink needs its VXLAN no more.
    node.ip("link add card up master onebr2 link wan1 type macvlan");
    daemon.entries_from(|| drop(node.ip("link del other")));
    let accept = daemon.cli("accept --dry-run --json").outcome().json();
    assert_eq!(accept["refused"].as_array().map(Vec::len), Some(0), "{accept:#}");
}

#[test]
fn a_bridge_that_comes_with_the_first_workload_is_nothing_and_a_late_docker0_is_info() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let bridge = |name: &str, subnet: u8| {
        format!("link add {name} up type bridge\naddr add 172.{subnet}.0.1/24 dev {name}\n")
    };
    assert_no_drift_after(&daemon, || {
        node.batch(bridge("nomad", 26) + &bridge("cni0", 27));
        // This is the name of CNI's plugin.
        as_program(&node, "bridge", &bridge("shop", 28));
    });
    assert!(left_out_for(&daemon, "CNI plugins").contains("cni0, shop"));
    node.batch(bridge("docker0", 17));
    daemon.wait_for_drift(&["link_added docker0", "address_added docker0 172.17.0.1/24"]);
    assert!(daemon.findings().iter().all(|finding| finding["severity"] == "info"));

    daemon.accept();
    while_down(&mut daemon, || {
        node.batch(
            ["nomad", "cni0", "shop", "docker0"].map(|name| format!("link del {name}\n")).concat(),
        );
    });
    daemon.wait_for_drift(&["link_removed docker0", "address_removed docker0 172.17.0.1/24"]);
}

#[test]
fn a_vpn_servers_link_for_each_client_comes_and_goes_and_a_tunnel_to_a_site_does_not() {
    let node = Node::with_uplinks();
    let connect = |name: &str, local: &str, peer: &str| {
        let client = open_tun(&node, name);
        node.batch(format!("addr add {local} peer {peer} dev {name}\nlink set {name} up"));
        client
    };
    let first = connect("vpns0", "10.10.0.1", "10.10.0.2");
    let sites =
        [connect("tun0", "10.11.0.1", "10.11.0.2"), connect("ppp0", "10.12.0.1", "10.12.0.2")];
    node.ip("route add 10.30.0.0/16 dev ppp0");
    let daemon = Daemon::on(&node).start();
    assert_eq!(left_out_for(&daemon, "a VPN server"), "left out: the coming and going of vpns0");
    assert_no_drift_after(&daemon, || drop(first));
    // The second client has an address in the node's own subnet.
    let _clients =
        [connect("vpns0", "10.10.0.1", "10.10.0.3"), connect("dial7", "192.0.2.10", "192.0.2.200")];
    assert_no_drift_after(&daemon, || ());

    drop(sites);
    for link in ["tun0", "ppp0"] {
        daemon.wait_for_finding("link_removed", link);
    }
}

/// Attaches a card as Amazon's CNI does, with a table of its own.
fn attach(node: &Node, device: &str, host: u8) {
    node.batch(format!(
        "link add {device} up type veth peer name far{host}
         link set far{host} up
         addr add 192.0.2.{host}/24 dev {device}
         route del 192.0.2.0/24 dev {device}
         route add 192.0.2.1 dev {device} scope link table {host}
         route add default via 192.0.2.1 dev {device} table {host}
         rule add pref 32765 from 192.0.2.{host} lookup {host}
         rule add pref 1536 from 192.0.2.1{host} lookup {host}"
    ));
    node.wait_for_carrier(device);
}

fn detach(node: &Node, device: &str, host: u8) {
    node.batch(format!(
        "rule del pref 1536 lookup {host}\nrule del pref 32765 lookup {host}\nlink del {device}"
    ));
}

#[test]
fn a_clouds_secondary_interfaces_come_and_go_with_their_tables() {
    let node = Node::with_uplinks();
    attach(&node, "ens6", 20);
    let daemon = Daemon::on(&node).start();
    assert!(left_out_for(&daemon, "a cloud's CNI").contains("ens6"));
    assert_no_drift_after(&daemon, || attach(&node, "ens7", 21));
    assert_no_drift_after(&daemon, || detach(&node, "ens6", 20));
    assert_no_drift_after(&daemon, || attach(&node, "ens6", 22));

    // A card that stays attached and loses its table has cut its pods off.
    daemon.accept();
    node.ip("link set ens7 down");
    daemon.wait_for_finding("link_changed", "ens7 state");

    // So has one that is detached while a pod still sends through it.
    node.batch(
        "link add pod up type veth peer name inside\nroute add 192.0.2.122 dev pod\nlink del ens6",
    );
    daemon.wait_for_finding("link_removed", "ens6");
}

#[test]
fn an_operators_second_uplink_with_a_table_of_its_own_is_a_warning_when_it_goes() {
    for subnet_table in ["main", "100"] {
        let node = Node::with_uplinks();
        node.batch(format!(
            "route add default via 198.51.100.1 table 100
             route del 198.51.100.0/24
             route add 198.51.100.0/24 dev wan1 table {subnet_table}
             rule add from 198.51.100.10 lookup 100"
        ));
        let daemon = Daemon::on(&node).start();
        node.batch("rule del lookup 100\nlink del wan1");
        daemon.wait_for_finding("link_removed", "wan1");
        daemon.wait_for_finding("rule_removed", "pref");
    }
}
