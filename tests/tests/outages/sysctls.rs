use std::fs;

use netdrift_tests::{Daemon, Node, Run, assert_actor, eventually_within, text};

use super::{SOONER_THAN_POLLING, assert_findings_of, start};

#[test]
fn an_announced_write_is_one_warning_that_names_its_writer() {
    for (key, good, bad) in [
        ("net.ipv4.ip_forward", "1", "0"),
        ("net.ipv6.conf.all.forwarding", "1", "0"),
        ("net.ipv4.conf.default.rp_filter", "0", "2"),
        ("net.ipv4.conf.all.rp_filter", "0", "1"),
        ("net.ipv4.conf.wan1.proxy_arp", "0", "1"),
    ] {
        let (node, file) = (Node::with_uplinks(), key["net.".len()..].replace('.', "/"));
        node.ip("link add docker0 up type bridge");
        node.sysctl(&file, good);
        let daemon = start(&node, "");
        let writer = node.sysctl_called("sysctl", &file, bad);
        let drift = format!("sysctl_changed {key}");
        let findings = assert_findings_of(&daemon, ("sysctl", &writer), &[&drift]);
        assert_eq!(findings[0]["severity"], "warning");
        assert_actor(
            &daemon.wait_for_entry("sysctl", "changed", &format!("{key} {bad}")),
            "sysctl",
            &writer,
        );
        assert_eq!(daemon.metric(r#"netdrift_changes_total{object="sysctl"}"#), 1.0);

        node.sysctl(&file, good);
        daemon.wait_for_drift(&[]);
    }
}

#[test]
fn every_other_key_is_seen_without_polling_and_names_no_bystander() {
    let node = Node::with_uplinks();
    node.ip("link add lan.7 up type bridge");
    let daemon = start(&node, r#"sysctls = ["net.core.somax*", "net/ipv4/conf/*/accept_local"]"#);
    let of_link = "arp_ignore arp_announce src_valid_mark promote_secondaries accept_local";
    let of_link = of_link.split(' ').map(|last| format!("ipv4/conf/lan.7/{last}"));
    let others = "ipv4/ip_nonlocal_bind ipv6/ip_nonlocal_bind ipv6/conf/wan0/accept_ra \
                  ipv6/conf/wan1/disable_ipv6 ipv4/conf/all/arp_ignore core/somaxconn";
    for file in of_link.chain(others.split(' ').map(String::from)) {
        let old = node.enter(|| fs::read_to_string(format!("/proc/sys/net/{file}"))).unwrap();
        node.sysctl(&file, if old.trim() == "0" { "1" } else { "0" });
        node.ip_called("bystander").input("link set lan.7 alias other").succeed();
        let key = file.replace('/', ".").replace("lan.7", "lan/7");
        let drift = [format!("sysctl_changed net.{key}")];
        eventually_within(SOONER_THAN_POLLING, &key, || daemon.drift() == drift);
        assert_eq!(daemon.findings()[0]["actor"]["kind"], "unknown");
        node.sysctl(&file, old.trim());
        daemon.wait_for_drift(&[]);
    }
}

#[test]
fn what_a_runtime_switches_on_joins_the_baseline_and_switching_it_off_is_drift() {
    let node = Node::with_uplinks();
    let keys = ["ipv4/ip_forward", "ipv6/conf/all/forwarding", "ipv4/conf/wan1/route_localnet"];
    keys.iter().for_each(|key| node.sysctl(key, "0"));
    let mut daemon = start(&node, "");
    let names = keys.map(|key| format!("net.{}", key.replace('/', ".")));
    for (key, name) in keys.iter().zip(&names) {
        node.sysctl(key, "1");
        daemon.wait_for_entry("sysctl", "changed", &format!("{name} 1"));
        assert_eq!(daemon.drift(), [""; 0]);
    }

    daemon.stop();
    keys.iter().for_each(|key| node.sysctl(key, "0"));
    daemon.restart();
    let drift = names.map(|name| format!("sysctl_changed {name}"));
    daemon.wait_for_drift(&drift.each_ref().map(String::as_str));
}

#[test]
fn a_write_that_is_undone_at_once_is_one_blip() {
    let node = Node::with_uplinks();
    node.sysctl("ipv4/ip_forward", "1");
    let daemon = start(&node, "");
    let entries = daemon.entries_from(|| {
        daemon.process.pause();
        node.sysctl("ipv4/ip_forward", "0");
        node.sysctl("ipv4/ip_forward", "1");
        daemon.process.resume();
    });
    let lines: Vec<_> =
        entries.iter().map(|entry| (text(&entry["value"]), entry["transient"] == true)).collect();
    assert_eq!(lines, [("net.ipv4.ip_forward 0", true), ("net.ipv4.ip_forward 1", true)]);
}

#[test]
fn an_ignored_key_hides_those_that_follow_it_and_comes_back_as_drift() {
    let node = Node::with_uplinks();
    node.sysctl("ipv4/ip_forward", "1");
    let ignore = r#"ignore.sysctls = ["net.ipv4.ip_forward", "net.ipv6.conf.*.accept_ra"]"#;
    let daemon = Daemon::on(&node).config(ignore).start();
    daemon.assert_ignores(|| {
        node.sysctl("ipv4/ip_forward", "0");
        node.sysctl("ipv6/conf/wan0/accept_ra", "2");
    });
    daemon.reload("");
    daemon.wait_for_drift(&[
        "sysctl_changed net.ipv4.ip_forward",
        "sysctl_changed net.ipv6.conf.wan0.accept_ra",
    ]);
}

#[test]
fn a_wide_pattern_records_no_secret_no_counter_and_no_workload_link() {
    let node = Node::with_uplinks();
    node.sysctl("ipv4/tcp_fastopen_key", "11111111-22222222-33333333-44444444");
    let daemon = start(&node, r#"sysctls = ["net.*"]"#);
    let section = daemon.view().0["sections"]["sysctl"].take();
    let names: Vec<&String> = section["facts"].as_object().unwrap().keys().collect();
    assert!(names.iter().any(|name| *name == "net.ipv4.neigh.wan0.gc_stale_time"), "{section}");
    for word in ["fastopen_key", "stable_secret", "conntrack_count", ".sw0."] {
        assert!(!names.iter().any(|name| name.contains(word)), "{word}");
    }
}
