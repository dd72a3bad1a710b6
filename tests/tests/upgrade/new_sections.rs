//! What a release did not look at is adopted, and open drift is not frozen into the baseline.
//!
//! The first release saw no static routes, link settings, sysctls or paths. Its `stories/` folder
//! has a state for each case below, with the findings that were open in it.

use std::fs;
use std::path::PathBuf;

use netdrift_tests::{Daemon, Node, eventually, eventually_eq};

use super::release::{Release, read};
use super::scenario::{self, STATE_FOLDER, copy_folder};

pub const RELEASE: &str = "8bd6ef1";
const CONFIG: &str = "[debounce]\nquiet = '300ms'\n[require]\ncni_paths = ['/run/cni']";

/// A drift and what undoes it, as commands for `ip`. Static routes come or go with many of them.
struct Story {
    name: &'static str,
    change: &'static str,
    undo: &'static str,
}

impl Story {
    /// The change, as a script for the shell.
    fn script(&self) -> String {
        format!("echo '{}' | ip -batch -", self.change)
    }
}

const STORIES: [Story; 8] = [
    Story { name: "mtu", change: "link set wan0 mtu 1400", undo: "link set wan0 mtu 1500" },
    Story {
        name: "gateway-replaced",
        change: "route replace default via 198.51.100.1",
        undo: "route replace default via 192.0.2.1",
    },
    Story {
        name: "default-removed",
        change: "route del default",
        undo: "route add default via 192.0.2.1",
    },
    Story {
        name: "link-down",
        change: "link set wan1 down",
        undo: "link set wan1 up
                 route add 172.16.0.0/12 via 198.51.100.1",
    },
    Story {
        name: "address-removed",
        change: "addr del 198.51.100.10/24 dev wan1",
        undo: "addr add 198.51.100.10/24 dev wan1
                 route add 172.16.0.0/12 via 198.51.100.1",
    },
    Story {
        name: "address-added",
        change: "addr add 172.20.0.10/24 dev wan0
                 route add 172.21.0.0/16 via 172.20.0.1
                 route add 10.53.0.0/16 via 172.20.0.1",
        undo: "addr del 172.20.0.10/24 dev wan0
                 route flush via 172.20.0.1",
    },
    Story {
        name: "rule-added",
        change: "route add default via 198.51.100.1 table 7
                 rule add pref 100 lookup 7",
        undo: "rule del pref 100
                 route flush table 7",
    },
    Story {
        name: "links-swapped",
        change: "link del vx0
                 link add br0 up type bridge
                 addr add 172.22.0.1/24 dev br0
                 route add 172.23.0.0/16 via 172.22.0.2",
        undo: "link del br0
                 link add vx0 type vxlan id 42 dstport 4789",
    },
];

/// The name of one more case, in which a sysctl has taken an address away.
const IPV6_DISABLED: &str = "ipv6-disabled";
const DISABLE_IPV6: &str = "echo 1 > /proc/sys/net/ipv6/conf/wan0/disable_ipv6";

pub fn record() {
    for story in &STORIES {
        record_story(story.name, &story.script());
    }
    record_story(IPV6_DISABLED, DISABLE_IPV6);
}

fn record_story(name: &str, change: &str) {
    let node = node_with_unseen_parts();
    let mut daemon = scenario::launch(&node, CONFIG).start();
    scenario::run_as_deploy(&node, change);
    eventually("the release's findings", || !daemon.drift().is_empty());
    daemon.restart();
    let open = daemon.drift();
    daemon.stop();
    copy_folder(&node.inside(STATE_FOLDER), &folder(name).join("state"));
    fs::write(folder(name).join("findings.txt"), open.join("\n") + "\n").unwrap();
}

fn folder(story: &str) -> PathBuf {
    Release::named(RELEASE).folder.join("stories").join(story)
}

/// A node with static routes, link settings and sysctls, none of which the release looked at.
fn node_with_unseen_parts() -> Node {
    let node = Node::with_uplinks();
    scenario::detach_from_machine(&node);
    node.batch(
        "route add 203.0.113.0/25 via 192.0.2.51 mtu 1300
         route add 172.16.0.0/12 via 198.51.100.1
         route add blackhole 203.0.113.64/26
         link add vx0 type vxlan id 42 dstport 4789",
    );
    node.sysctl("ipv4/conf/wan0/rp_filter", "2");
    node.sysctl("ipv4/conf/all/arp_ignore", "1");
    node
}

/// Today's daemon, on the state that the release left after `change`.
fn upgraded(story: &str, change: &str) -> Daemon {
    let node = node_with_unseen_parts();
    scenario::run_as_deploy(&node, change);
    scenario::wait_for_links(&node);
    copy_folder(&folder(story).join("state"), &node.inside(STATE_FOLDER));
    scenario::launch(&node, CONFIG).start()
}

/// The findings, after a read that is sure to have all that was done.
fn drift(daemon: &Daemon) -> Vec<String> {
    scenario::force_read(daemon);
    daemon.drift()
}

#[test]
fn neither_an_upgrade_nor_undoing_its_open_drift_makes_a_finding() {
    for story in STORIES {
        println!("{}", story.name);
        let open = read(folder(story.name).join("findings.txt"));
        let open: Vec<_> = open.lines().collect();
        let mut daemon = upgraded(story.name, &story.script());
        let node = daemon.node().clone();
        assert_eq!(drift(&daemon), open);
        daemon.restart();
        assert_eq!(drift(&daemon), open);
        node.batch(story.undo);
        node.wait_for_carrier("wan1");
        eventually_eq("no drift", [""; 0], || drift(&daemon));

        // All of it is watched from here on.
        node.sysctl("ipv4/conf/wan0/rp_filter", "0");
        node.batch("route del 172.16.0.0/12\nroute del default\nlink del vx0\nlink add vx0 type vxlan id 43 dstport 4789");
        daemon.wait_for_drift(&[
            "sysctl_changed net.ipv4.conf.wan0.rp_filter",
            "route_removed 172.16.0.0/12 via 198.51.100.1 dev wan1",
            "route_removed default via 192.0.2.1 dev wan0",
            "path_lost internet ipv4",
            "setting_changed vx0 id",
        ]);
    }
}

#[test]
fn what_lies_below_the_routes_is_adopted_beside_open_drift() {
    let below = |link: &str| {
        format!(
            "tc qdisc replace dev {link} root pfifo limit 500; tc qdisc replace dev {link} clsact
             tc filter replace dev {link} egress pref 1 u32 match u32 0 0 classid 1:1
             ip neigh replace 203.0.113.200 lladdr 02:00:00:00:00:20 dev {link}"
        )
    };
    for story in
        STORIES.iter().filter(|story| matches!(story.name, "mtu" | "link-down" | "links-swapped"))
    {
        let open = read(folder(story.name).join("findings.txt"));
        let on_new_link = if story.name == "links-swapped" { below("br0") } else { String::new() };
        let daemon = upgraded(
            story.name,
            &[below("wan0"), below("wan1"), story.script(), on_new_link].join("\n"),
        );
        let node = daemon.node();
        assert_eq!(drift(&daemon), open.lines().collect::<Vec<&str>>());
        node.batch(format!(
            "neigh replace 203.0.113.200 lladdr 02:00:00:00:00:20 dev wan1\n{}",
            story.undo
        ));
        node.wait_for_carrier("wan1");
        eventually_eq("no drift", [""; 0], || drift(&daemon));

        node.sh("tc qdisc del dev wan1 root; tc qdisc del dev wan1 clsact; ip link set wan1 address 02:00:00:00:00:11");
        daemon.wait_for_drift(&[
            "setting_changed wan1 qdisc",
            "setting_changed wan1 filters",
            "setting_changed wan1 mac_in_use",
            "neighbour_removed wan1 203.0.113.200",
        ]);
    }
}

#[test]
fn open_drift_holds_back_only_what_hangs_on_it() {
    let daemon = upgraded(IPV6_DISABLED, DISABLE_IPV6);
    let node = daemon.node();
    let open = "address_removed wan0 2001:db8:1::10/64";
    assert_eq!(drift(&daemon), [open]);

    node.ip("route del 203.0.113.0/25");
    let lost = "route_removed 203.0.113.0/25 via 192.0.2.51 dev wan0";
    daemon.wait_for_drift(&[open, lost]);
    node.sysctl("ipv6/conf/wan0/disable_ipv6", "0");
    node.ip("addr add 2001:db8:1::10/64 dev wan0 nodad");
    daemon.wait_for_drift(&[lost]);
}
