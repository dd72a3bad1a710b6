use serde_json::{Value, json};

use super::{Shape, without_node_specifics};
use crate::model::facts::snapshot::Snapshot;
use crate::model::facts::snapshot_diff::differences;
use crate::model::pair::Pair;
use crate::model::requirements::declarations::{Declared, Floating, FloatingMode};

fn link(name: &str, kind: &str, mtu: u32, addresses: &[String]) -> Value {
    json!({
        "name": name, "kind": kind, "up": true, "carrier": true, "usable": true, "mtu": mtu,
        "master": null, "mac": format!("02:00:{addresses:?}"), "addresses": addresses,
    })
}

/// A node's snapshot, in which everything that contains `n` is particular to that node.
fn node(n: u32) -> Value {
    let address = format!("192.0.2.{n}");
    let section = |facts: Value| json!({"fingerprint": "", "facts": facts});
    let default = format!("default via 192.0.2.1 dev eth0 src {address} metric {}", 1000 + n);
    json!({
        "fingerprint": format!("v1:{n}"),
        "host": format!("node-{n}"),
        "links": [
            link("cni0", "bridge", 1400 + n, &[format!("10.244.{n}.1/24")]),
            link("eth0", "physical", 1500, &[format!("{address}/24"), format!("2001:db8::{n}/64")]),
            link("lo", "loopback", 65536, &[format!("10.255.0.{n}/32")]),
        ],
        "routes": [
            default,
            format!("default via 192.0.2.2 dev eth0 metric {}", 2000 + n),
            "default via fe80::1 dev eth0 metric 1024",
            format!("local 203.0.113.{n}/32 dev lo"),
        ],
        "rules": [format!("pref 100 from {address}/32 lookup 7")],
        "bridge": "available",
        "cni_plugins": [],
        "egress": {"ipv4": {"device": "eth0", "source": address}, "ipv6": null},
        "sections": {
            "bridge": section(json!({"support": "supported"})),
            "cni": section(json!({})),
            "dns": section(json!({"nameservers": format!("{address} 192.0.2.53")})),
            "routes": section(json!({"10.20.0.0/16 via 192.0.2.3 dev eth0": "mtu 1300"})),
            "settings": section(json!({"eth0 speed": "1000"})),
            "sysctl": section(json!({
                "net.ipv4.ip_forward": "1",
                "net.ipv4.ip_nonlocal_bind": "0",
                "net.ipv4.conf.eth0.proxy_arp": "0",
                "net.ipv4.conf.all.rp_filter": "0",
                "net.ipv4.conf.default.rp_filter": "2",
                "net.ipv4.conf.eth0.rp_filter": "2",
            })),
        },
    })
}

fn declared() -> Declared {
    let address = "198.51.100.7".parse().unwrap();
    let floating = Floating { name: "ingress".into(), address, mode: FloatingMode::Exclusive };
    Declared { floating: vec![floating], ..Declared::default() }
}

fn snapshot(node: &Value) -> Snapshot {
    serde_json::from_value(node.clone()).unwrap()
}

fn lines(node: &Value, max_lines: usize) -> Vec<String> {
    let lines = Shape::new(&snapshot(node), &declared()).into_lines(max_lines);
    lines.map(|(part, line)| format!("{part}: {line}")).collect()
}

/// Returns the parts whose fingerprints differ, and asserts that `diff --shape` agrees.
fn differing(a: &Value, b: &Value) -> Vec<String> {
    let [a, b] = [a, b].map(snapshot);
    let [parts_a, parts_b] = [&a, &b]
        .map(|snapshot| Shape::new(snapshot, &declared()).fingerprints().collect::<Vec<_>>());
    let parts =
        parts_a.iter().filter(|part| !parts_b.contains(part)).map(|(part, _)| part.to_string());
    let parts: Vec<String> = parts.collect();
    let changes = differences(Pair::new(
        &without_node_specifics(&a, &declared()),
        &without_node_specifics(&b, &declared()),
    ));
    assert_eq!(changes.is_empty(), parts.is_empty(), "{changes:?}");
    parts
}

#[test]
fn a_shape_holds_nothing_that_is_the_nodes_own() {
    assert_eq!(differing(&node(10), &node(11)), [""; 0]);
    assert_eq!(
        lines(&node(10), 50),
        [
            "links: cni0 (bridge, up)",
            "links: cni0 in /24",
            "links: eth0 in 192.0.2.0/24",
            "links: eth0 in 2001:db8::/64",
            "links: eth0 mtu 1500 (physical, up, speed 1000)",
            "links: lo mtu 65536 (loopback, up)",
            "gateways: default via 192.0.2.1 dev eth0",
            "gateways: default via 192.0.2.2 dev eth0 (choice 2)",
            "gateways: default via fe80::1 dev eth0",
            "routes: 10.20.0.0/16 via 192.0.2.3 dev eth0 mtu 1300",
            "routes: rule pref 100 from self lookup 7",
            "sysctl: net.ipv4.conf.*.rp_filter 2, all 0",
            "sysctl: net.ipv4.ip_forward 1",
            "dns: nameservers self 192.0.2.53",
            "plugins: CNI plugins: none",
            "plugins: bridges supported",
        ]
    );
}

#[test]
fn holding_a_floating_address_changes_no_shape() {
    let mut holder = node(10);
    for address in ["198.51.100.7/24", "192.0.2.100/24", "203.0.113.99/32"] {
        holder["links"][1]["addresses"].as_array_mut().unwrap().push(address.into());
    }
    holder["rules"].as_array_mut().unwrap().push("pref 9 from 198.51.100.7/32 lookup 8".into());
    let carrier = link("vrrp.51", "macvlan", 1500, &["198.51.100.7/32".into()]);
    holder["links"].as_array_mut().unwrap().push(carrier);
    holder["sections"]["sysctl"]["facts"]["net.ipv4.conf.vrrp/51.rp_filter"] = "0".into();
    for route in [
        "default via 192.0.2.1 dev eth0 src 198.51.100.7",
        "default via 198.51.100.1 dev vrrp.51 table 8",
        "local 198.51.100.0/28 dev lo",
    ] {
        holder["routes"].as_array_mut().unwrap().push(route.into());
    }
    let mut other = node(11);
    other["links"].as_array_mut().unwrap().push(link("vrrp.51", "macvlan", 1500, &[]));
    assert_eq!(differing(&holder, &other), [""; 0]);

    holder["routes"] = json!(["default via 192.0.2.1 dev eth0 src 198.51.100.7"]);
    other["routes"] = json!(["default via 192.0.2.1 dev eth0"]);
    assert_eq!(differing(&holder, &other), [""; 0]);
}

#[test]
fn each_difference_moves_its_own_part() {
    for (pointer, value, part) in [
        ("/links/1/mtu", json!(1400), "links"),
        ("/links/1/usable", json!(false), "links"),
        ("/links/1/addresses/0", json!("192.0.2.10/25"), "links"),
        ("/sections/settings/facts/eth0 speed", json!("100"), "links"),
        ("/routes/1", json!("default via 192.0.2.2 dev eth0 metric 5"), "gateways"),
        ("/routes/3", json!("local 203.0.113.0/24 dev lo"), "routes"),
        ("/sections/routes/facts", json!({}), "routes"),
        ("/rules", json!([]), "routes"),
        ("/sections/sysctl/facts/net.ipv4.conf.eth0.rp_filter", json!("1"), "sysctl"),
        ("/sections/sysctl/facts/net.ipv4.ip_nonlocal_bind", json!("1"), "sysctl"),
        ("/sections/dns/facts/nameservers", json!("192.0.2.53"), "dns"),
        ("/sections/cni/facts", json!({"bridge": ""}), "plugins"),
        ("/sections/bridge/facts/support", json!("unsupported"), "plugins"),
    ] {
        let mut odd = node(10);
        *odd.pointer_mut(pointer).unwrap() = value;
        assert_eq!(differing(&odd, &node(11)), [part], "{pointer}");
    }
}

#[test]
fn a_section_that_cannot_be_read_has_no_part() {
    let mut failing = node(10);
    failing["sections"]["dns"]["error"] = "it is a container's own copy".into();
    assert!(!lines(&failing, 50).iter().any(|line| line.starts_with("dns")));
}

#[test]
fn the_longest_part_shrinks_to_its_count() {
    let mut router = node(10);
    for n in 0..100 {
        router["sections"]["routes"]["facts"][format!("blackhole 10.{n}.0.0/24")] = "".into();
    }
    let lines = lines(&router, 50);
    assert_eq!(lines.len(), 15);
    assert!(lines.contains(&"routes: 102 facts about routes".to_owned()), "{lines:?}");
}
