//! An undo brings back the very object, as `ip -details` shows it, or leaves it with the reason.

use std::net::UdpSocket;

use netdrift_tests::{Daemon, Node, Objects, Run, Switch, Value, eventually};

use super::{commands, run, script_after};

/// Takes a baseline after `setup`, and checks that the undo of each change brings every object back.
/// The daemon is restarted first, so that the attributes come from the stored baseline.
#[track_caller]
fn assert_undone(setup: &str, changes: &[&str]) {
    let node = Node::with_uplinks();
    node.sysctl("ipv6/conf/default/accept_dad", "0");
    node.batch(setup);
    // An address joins the baseline only once it is usable.
    eventually("every address to be usable", || {
        node.sh("ip -6 address show scope global tentative").stdout.is_empty()
    });
    let mut daemon = Daemon::on(&node).start();
    daemon.restart();
    let objects = Objects::read(&node);
    for change in changes {
        let script = script_after(&daemon, change);
        assert!(!commands(&script).is_empty() && !script.contains("# Left"), "{change}\n{script}");
        run(&daemon, &script, &[]);
        objects.assert_on(&node, &script);
    }
}

#[test]
fn an_uplink_whose_address_has_a_metric_is_online_again() {
    let switch = Switch::new("192.0.2.1/24");
    let (node, _) = switch.add_node("192.0.2.10/24");
    node.batch(
        "addr change 192.0.2.10/24 dev eth0 metric 100\nroute replace default via 192.0.2.1",
    );
    switch.node.ip("addr add 203.0.113.1/32 dev lo");
    let far = switch.node.enter(|| UdpSocket::bind("203.0.113.1:7").unwrap());
    far.set_nonblocking(true).unwrap();
    let near = node.enter(|| UdpSocket::bind("0.0.0.0:0").unwrap());
    let daemon = Daemon::on(&node).start();
    // A new metric is no drift, so in the second round the baseline has another than the address.
    for metric in [100, 200] {
        node.ip(&format!("addr change 192.0.2.10/24 dev eth0 metric {metric}"));
        let objects = Objects::read(&node);
        let script = script_after(&daemon, "link set eth0 down");
        assert!(near.send_to(b"lost", "203.0.113.1:7").is_err());
        run(&daemon, &script, &[]);
        objects.assert_on(&node, &script);
        eventually("a packet", || {
            near.send_to(&[metric], "203.0.113.1:7").unwrap();
            let mut packet = [0];
            far.recv(&mut packet).is_ok() && packet == [metric]
        });
    }
}

#[test]
fn rules_come_back_with_l3mdev_their_protocol_and_their_order() {
    assert_undone(
        "rule add pref 2000 l3mdev unreachable
         rule add pref 100 to 10.0.0.0/8 lookup 7 protocol static
         rule add pref 100 from 192.0.2.0/24 to 10.0.0.0/8 table 9 prohibit
         rule add pref 100 from 192.0.2.0/24 to 10.0.0.0/8 lookup 7 protocol static
         rule add pref 200 not fwmark 1/0xff ipproto tcp dport 80-90 realms 1/2 goto 2000",
        &["rule del pref 2000", "rule del pref 100", "rule flush"],
    );
}

#[test]
fn addresses_come_back_with_their_attributes() {
    assert_undone(
        "addr add 2001:db8:1::20/64 dev wan0 nodad preferred_lft 0
         addr add 2001:db8:2::1/64 dev wan0 metric 300 mngtmpaddr home
         addr add fe80::1/64 dev wan0 nodad
         addr add 10.1.0.1/24 dev wan1 broadcast + label wan1:old metric 7 preferred_lft 0
         addr add 10.2.0.1/24 dev wan1 noprefixroute",
        &[
            "addr del 2001:db8:1::20/64 dev wan0",
            "addr flush dev wan1 scope global",
            "link set wan0 down",
        ],
    );
}

#[test]
fn routes_come_back_with_their_attributes_and_nexthop_objects() {
    assert_undone(
        "route add 10.1.0.0/16 via 192.0.2.2 dev wan0 onlink proto static scope site realms 3
         route add 10.2.0.0/16 encap ip id 7 dst 192.0.2.9 dev wan0 src 192.0.2.10 mtu lock 0
         route add 10.3.0.0/16 nexthop via 192.0.2.2 realms 4 nexthop via 10.9.9.9 dev wan0 onlink
         nexthop add id 1 via 192.0.2.3 dev wan0 proto static
         nexthop add id 2 via 198.51.100.3 dev wan1
         nexthop add id 3 group 1/2,5
         route add 10.4.0.0/16 nhid 3",
        &["link set wan0 down", "nexthop replace id 2 via 198.51.100.4 dev wan1", "nexthop flush"],
    );
}

#[test]
fn links_come_back_with_their_attributes() {
    assert_undone(
        "link add vx0 up type vxlan external dstport 4789
         link add vx1 up txqueuelen 7 type vxlan id 7 group 239.1.1.1 dev wan0 dstport 4790 ttl 9
         link add mv0 link wan0 up type macvlan mode source macaddr add 02:00:00:00:00:01
         link set mv0 alias storage arp off
         link property add dev mv0 altname storage0
         link add br0 type bridge stp_state 1 priority 7 mcast_snooping 0
         link set wan1 master br0
         link set wan1 type bridge_slave cost 7 hairpin on",
        &[
            "link del vx0\nlink del vx1\nlink del mv0\nlink del br0",
            "link set vx1 type vxlan group 239.1.1.2 dev wan0",
            "link del vx1\nlink add vx1 up type vxlan id 7 remote 2001:db8:1::2 dstport 4790",
        ],
    );
}

#[test]
#[ignore = "loads modules, so `kernels` runs it in a VM"]
fn links_of_the_kinds_that_are_modules_come_back_with_their_attributes() {
    assert_undone(
        "link add tagged link wan0 up type vlan id 7 protocol 802.1ad reorder_hdr off egress-qos-map 1:2
         link add iv0 link wan1 up type ipvlan mode l3 private
         link add blue up type vrf table 7
         link add stub0 up master blue type dummy
         addr add 10.7.0.1/24 dev stub0
         route add 10.8.0.0/16 via 10.7.0.2 table 7",
        &["link del tagged\nlink del iv0\nlink del stub0\nlink del blue"],
    );
}

#[test]
fn a_link_gets_its_name_back_from_whichever_link_has_it() {
    let rename = "link set wan0 down\nlink set wan0 name old0 up\n";
    assert_undone(
        "addr add 192.0.2.11/24 dev wan0\naddr add 192.0.2.12/24 dev wan0 label wan0:web",
        &[
            &format!("{rename}link add wan0 up type bridge"),
            &format!("{rename}link add wan0 up type veth peer name far0"),
            &format!("{rename}link add wan0 up type bridge\nlink set old0 master wan0"),
            &format!(
                "{rename}link set wan1 down\nlink set wan1 name wan0\nlink set old0 down\nlink set old0 name wan1"
            ),
        ],
    );
}

#[test]
fn what_has_no_words_or_a_lifetime_is_left() {
    let node = Node::with_uplinks();
    node.batch(
        "link add vx0 up type vxlan external vnifilter dstport 4789
         route add 2001:db8:7::/48 via 2001:db8:1::1 expires 900",
    );
    let daemon = Daemon::on(&node).start();
    let script = script_after(&daemon, "link del vx0\nroute del 2001:db8:7::/48");
    assert_eq!(commands(&script), [""; 0], "{script}");
    assert!(script.contains("table of VNIs") && script.contains("had a lifetime"), "{script}");
}

fn remove_attributes(value: &mut Value) {
    match value {
        Value::Object(object) => {
            object.remove("attributes");
            object.values_mut().for_each(remove_attributes);
        }
        Value::Array(list) => list.iter_mut().for_each(remove_attributes),
        _ => {}
    }
}

#[test]
fn an_older_baseline_guesses_nothing_and_adopts_the_attributes_of_what_is_unchanged() {
    let add = |n: u8| {
        format!(
            "link add br{n} type bridge priority 7
             addr add 10.{n}.0.1/24 dev wan1 metric 7
             route add 172.2{n}.0.0/16 via 192.0.2.2 proto static
             rule add pref 10{n} to 10.{n}.0.0/16 l3mdev unreachable\n"
        )
    };
    let delete = |n: u8| {
        format!(
            "link del br{n}\naddr del 10.{n}.0.1/24 dev wan1\nroute del 172.2{n}.0.0/16\nrule del pref 10{n}"
        )
    };
    let node = Node::with_uplinks();
    node.batch(add(1) + &add(2));
    let mut daemon = Daemon::on(&node).start();
    daemon.stop();
    let file = node.inside(daemon.state_dir().join("baseline.json"));
    let mut baseline: Value = std::fs::read_to_string(&file).unwrap().parse().unwrap();
    remove_attributes(&mut baseline);
    std::fs::write(&file, baseline.to_string()).unwrap();
    node.batch(delete(1));
    daemon.restart();

    let objects = Objects::read(&node);
    let script = script_after(&daemon, &delete(2));
    assert_eq!(script.matches("from an older release").count(), 4, "{script}");
    node.command("sh").input(&script).succeed();
    objects.assert_on(&node, &script);
}

#[test]
fn a_partial_accept_takes_the_attributes_along() {
    let node = Node::with_uplinks();
    node.batch("link add vx0 up type vxlan id 7 dstport 4789 ttl 9\nlink add br0 type bridge");
    let daemon = Daemon::on(&node).start();
    script_after(
        &daemon,
        "link del vx0
         link add vx0 up master br0 type vxlan id 8 dstport 4789 nolearning
         link set vx0 type bridge_slave isolated on",
    );
    daemon.cli("accept vx0*").succeed();
    let objects = Objects::read(&node);
    let script = script_after(&daemon, "link del vx0");
    run(&daemon, &script, &[]);
    objects.assert_on(&node, &script);
}
