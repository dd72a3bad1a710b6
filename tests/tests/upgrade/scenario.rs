//! A node on which the release has stored a baseline, findings of each object and a history.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, Value, assert_actor, eventually, text};

use super::builds::Build;

/// What the baseline has beyond the uplinks.
const ACCEPTED: &str = "
link add app0 type veth peer name app1
link set app0 up
link set app1 up
link add ignored0 type bridge
addr add 203.0.113.10/24 dev wan1
addr add 198.51.100.20/24 dev wan1 valid_lft 7000 preferred_lft 7000
route add 10.1.0.0/16 via 192.0.2.1
route add 10.2.0.0/16 via 192.0.2.1
route add local 172.20.0.0/24 dev lo
route add default table 101 nexthop via 192.0.2.1 weight 2 nexthop via 198.51.100.1
route add default via 2001:db8:1::1
rule add pref 101 from 198.51.100.0/24 lookup 101
";

/// `FOLDER` is the node's own. Nothing is at Nomad's address.
const CONFIG: &str = r#"
[ignore]
interfaces = ["ignored*"]

[watch]
interfaces = ["app0"]
routes = ["10.0.0.0/8"]

[[network]]
name = "uplink"
interface = "wan0"

[[network]]
name = "storage"
cidr = "203.0.113.0/24"

[[floating]]
name = "ingress"
address = "192.0.2.100"

[[floating]]
name = "spare"
address = "192.0.2.101"
mode = "shared"

[[floating]]
name = "public"
address = "192.0.2.102"
mode = "external"

[require]
bridge = true
cni_plugins = ["bridge", "portmap"]
cni_paths = ["FOLDER/cni"]

[[action]]
name = "record"
command = ["FOLDER/record"]
min_interval = "10ms"

[nomad]
address = "unix://FOLDER/no-nomad.sock"
"#;

/// An `ip` command, the one that undoes it, and the findings that it opens.
struct Drift(&'static str, &'static str, &'static [&'static str]);

const DRIFT: &[Drift] = &[
    Drift("link add docker0 type bridge", "link del docker0", &["link_added docker0"]),
    Drift("link set wan1 mtu 1400", "link set wan1 mtu 1500", &["link_changed wan1 mtu"]),
    Drift("link set app0 mtu 1300", "link set app0 mtu 1500", &["link_changed app0 mtu"]),
    Drift(
        "addr add 2001:db8:1::20/64 dev wan0 nodad",
        "addr del 2001:db8:1::20/64 dev wan0",
        &["address_added wan0 2001:db8:1::20/64"],
    ),
    Drift(
        "addr add 192.0.2.20/24 dev wan0",
        "addr del 192.0.2.20/24 dev wan0",
        &["address_added wan0 192.0.2.20/24"],
    ),
    Drift(
        "addr del 203.0.113.10/24 dev wan1",
        "addr add 203.0.113.10/24 dev wan1",
        &["address_removed wan1 203.0.113.10/24", "network_not_ready storage"],
    ),
    Drift(
        "route replace default via 198.51.100.1",
        "route replace default via 192.0.2.1",
        &["route_changed default via 198.51.100.1 dev wan1"],
    ),
    Drift(
        "route add default table 100 nexthop via 192.0.2.1 nexthop via 198.51.100.1",
        "route del default table 100",
        &["route_added default nexthop via 192.0.2.1 dev wan0 weight 1 \
             nexthop via 198.51.100.1 dev wan1 weight 1 table 100"],
    ),
    Drift(
        "route add 10.3.0.0/16 via 192.0.2.1",
        "route del 10.3.0.0/16",
        &["route_added 10.3.0.0/16 via 192.0.2.1 dev wan0"],
    ),
    Drift(
        "route del 10.2.0.0/16",
        "route add 10.2.0.0/16 via 192.0.2.1",
        &["route_removed 10.2.0.0/16 via 192.0.2.1 dev wan0"],
    ),
    Drift(
        "rule add pref 100 from 172.16.0.0/12 lookup 100",
        "rule del pref 100",
        &["rule_added pref 100 from 172.16.0.0/12 lookup 100"],
    ),
];

/// The value of the entry that `DRIFT` ends with.
pub const LAST_CHANGE: &str = "pref 100 from 172.16.0.0/12 lookup 100";

const PLUGIN_FINDINGS: [&str; 3] =
    ["cni_added tuning", "cni_plugin_missing portmap", "cni_removed portmap"];

/// The release's daemon, with all of the drift open and all of the history written.
pub fn drifted_release() -> Daemon {
    let daemon = start_release();
    let node = daemon.node();
    node.ip("addr add 192.0.2.11/24 dev wan0");
    daemon.wait_for_drift(&["address_added wan0 192.0.2.11/24"]);
    daemon.accept();
    daemon.wait_for_drift(&[]);

    node.ip("addr add 192.0.2.100/32 dev wan0");
    daemon.wait_for_entry("address", "added", "192.0.2.100/32");
    make_blip(&daemon);

    // No event tells of plugins, so they show with the first change below.
    rename_plugin(node, "portmap", "tuning");
    let mut open = PLUGIN_FINDINGS.to_vec();
    for (number, Drift(change, _, findings)) in DRIFT.iter().enumerate() {
        let name = format!("actor{number}");
        let outcome = node.ip_called(&name).input(format!("{change}\n")).succeed();
        open.extend(*findings);
        daemon.wait_for_drift(&open);
        for finding in daemon.findings() {
            let line = format!("{} {}", text(&finding["kind"]), text(&finding["subject"]));
            if findings.contains(&&*line) {
                assert_actor(&finding, &name, &outcome);
            }
        }
    }
    // The history is written in order, so the rest is there too.
    daemon.wait_for_entry("rule", "added", LAST_CHANGE);
    daemon
}

pub fn undo_drift(node: &Node) {
    rename_plugin(node, "tuning", "portmap");
    for Drift(_, undo, _) in DRIFT {
        node.ip(undo);
    }
}

/// The standard input of each run of the action so far.
pub fn action_inputs(node: &Node) -> Vec<Value> {
    let content = fs::read_to_string(node.inside("/run/action-inputs")).unwrap_or_default();
    let whole = content.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| line.parse().unwrap()).collect()
}

/// Whether an action's input has a change with this value.
pub fn tells_of(input: &Value, value: &str) -> bool {
    input["changes"].as_array().unwrap().iter().any(|change| change["value"] == value)
}

fn start_release() -> Daemon {
    let node = Node::with_uplinks();
    Build::Release.install(&node);
    node.batch(ACCEPTED);
    node.wait_for_carrier("app0");
    node.script("cni/bridge", "");
    node.script("cni/portmap", "");
    node.script("record", r#"printf '%s\n' "$(cat)" >> /run/action-inputs"#);
    let config = CONFIG.replace("FOLDER/", &node.path("").to_string_lossy());
    Daemon::on(&node).config(&config).events("ebpf").start()
}

fn rename_plugin(node: &Node, from: &str, to: &str) {
    fs::rename(node.path("cni").join(from), node.path("cni").join(to)).unwrap();
}

/// Paused, the daemon cannot settle between the two halves however slow the machine is.
fn make_blip(daemon: &Daemon) {
    daemon.process.pause();
    daemon.node().batch("addr add 192.0.2.99/32 dev wan0\naddr del 192.0.2.99/32 dev wan0\n");
    daemon.process.resume();
    eventually("a transient entry", || daemon.log().iter().any(|entry| entry["transient"] == true));
}
