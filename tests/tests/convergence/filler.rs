//! Links, addresses and routes that no operation touches and nothing covers, enough to make their
//! tables large.

use netdrift_tests::{Node, Value, lines, text};

const LINK_PREFIX: &str = "filler";

pub fn is_link(name: &Value) -> bool {
    text(name).starts_with(LINK_PREFIX)
}

pub fn is_route(row: &Value) -> bool {
    row["table"] == "77" || is_link(&row["dev"])
}

pub fn node() -> Node {
    let node = Node::empty();
    node.batch(lines(0..110, |n| {
        format!("link add {LINK_PREFIX}{n} type veth peer name {LINK_PREFIX}p{n}")
    }));
    // With a wider scope these addresses would move paths, as the source for links that have no
    // address.
    node.batch(lines(0..3600, |n| {
        format!("addr add 172.29.{}.{}/32 dev {LINK_PREFIX}{} scope link", n / 250, n % 250, n % 20)
    }));
    let route = |prefix: String| format!("route add blackhole {prefix} table 77 proto bgp");
    node.batch(lines(0..6500, |n| route(format!("11.{}.{}.0/24", n / 250, n % 250))));
    node.batch(lines(0..2500, |n| route(format!("2a00:{n:x}::/32"))));
    node
}
