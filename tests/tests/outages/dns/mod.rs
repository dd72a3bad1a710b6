//! Which edits of `resolv.conf` are drift, which are only history, and what the finding says.

mod getent;

use std::fs;

use netdrift_tests::{Daemon, Node, Run, Value, eventually, eventually_within, text};
use serde_json::json;

use super::SOONER_THAN_POLLING;

const BOTH: &str = "printf 'nameserver 192.0.2.53\\nnameserver 192.0.2.54\\nsearch a.test\\n'";

/// A node with a `/etc/resolv.conf` of its own.
fn node() -> Node {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    node.sh(&format!("rm -f /etc/resolv.conf; {BOTH} > /etc/resolv.conf"));
    node
}

#[track_caller]
fn assert_changes_to(daemon: &Daemon, script: &str, subject: &str, value: &str) {
    daemon.node().sh(script);
    eventually_within(
        SOONER_THAN_POLLING,
        script,
        || matches!(&daemon.findings()[..], [finding] if finding["values"]["drift"]["new"] == value),
    );
    assert_eq!(daemon.drift(), [format!("dns_changed {subject}")]);
    assert_eq!(daemon.findings()[0]["severity"], "warning");
}

#[test]
fn a_name_server_that_leaves_is_seen_however_the_file_is_replaced() {
    let node = node();
    let daemon = Daemon::on(&node).start();
    let only = |host: u8| format!("printf 'nameserver 192.0.2.{host}\\nsearch a.test\\n'");
    for (script, servers) in [
        (format!("{} > /etc/resolv.conf", only(1)), "192.0.2.1"),
        (format!("{} > /etc/new; mv /etc/new /etc/resolv.conf", only(2)), "192.0.2.2"),
        (
            format!(
                "mkdir -p /run/a/b; {} > /run/a/b/c; ln -sf ../run/a/b/c /etc/resolv.conf",
                only(3)
            ),
            "192.0.2.3",
        ),
        (format!("{} > /run/a/b/c", only(4)), "192.0.2.4"),
        (format!("mv /run/a/b /run/old; mkdir /run/a/b; {} > /run/a/b/c", only(5)), "192.0.2.5"),
        (format!("{BOTH} | tac > /run/a/b/c"), "192.0.2.54 192.0.2.53"),
    ] {
        assert_changes_to(&daemon, &script, "nameservers", servers);
    }
    node.sh("rm -r /run/a");
    daemon.wait_for_drift(&[
        "dns_changed nameservers",
        "dns_changed search",
        "path_lost name resolution",
    ]);
    assert_changes_to(
        &daemon,
        &format!("mkdir -p /run/a/b; {BOTH} | sed s/a.test/b.test/ > /run/a/b/c"),
        "search",
        "b.test",
    );
}

/// Replaces the node's `resolv.conf` in one step.
fn save(node: &Node, content: &str) {
    node.sh(&format!("cp {:?} /etc/new; mv /etc/new /etc/resolv.conf", node.write("new", content)));
}

/// A line for each of these hosts of 10.53.0.0/24.
fn servers(hosts: &[u8]) -> String {
    hosts.iter().map(|host| format!("nameserver 10.53.0.{host}\n")).collect()
}

/// What `doctor` warns of in `resolv.conf`.
fn flaws(node: &Node) -> Vec<String> {
    let config = node.write("doctor.toml", "");
    let report = node.netdrift("doctor --json --config").arg(config).outcome().json();
    let checks = report["checks"].as_array().unwrap().iter();
    let flaws =
        checks.filter(|row| text(&row["name"]).starts_with("dns ") && row["result"] == "warn");
    flaws.map(|row| text(&row["detail"]).to_owned()).collect()
}

#[test]
fn comments_and_options_are_no_change() {
    let node = node();
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| {
        save(
            &node,
            "\u{feff}# renewed\r\nnameserver\t192.0.2.53 # office\r\nnameserver 192.0.2.54 \n\
             search A.test.\noptions rotate ndots:2\r\n",
        );
    });
    assert_eq!(flaws(&node), [] as [String; 0]);
}

#[test]
fn a_server_that_glibc_stops_using_is_gone_and_the_message_says_why() {
    let node = node();
    let daemon = Daemon::on(&node).start();
    let assert_says = |servers: &str, why: &str| {
        eventually_within(SOONER_THAN_POLLING, why, || {
            daemon.findings().iter().any(|finding| {
                finding["values"]["drift"]["new"] == servers
                    && text(&finding["message"]).contains(why)
            })
        });
    };
    for (first_line, why) in [
        ("nameserver 192.0.2.53\r", "line 1, since it ends in a carriage return (CRLF)"),
        ("\u{feff}nameserver 192.0.2.53", "line 1, since it starts with a byte order mark"),
        ("# office\n  nameserver 192.0.2.53", "line 2, since it is indented"),
        ("nameserver 192.0.2.53#office", "line 1, since `192.0.2.53#office` has no space before"),
    ] {
        save(&node, &format!("{first_line}\nnameserver 192.0.2.54\nsearch a.test\n"));
        assert_says("192.0.2.54", why);
        assert!(daemon.cli("status").outcome().stdout.contains(why));
        assert_eq!(daemon.drift(), ["dns_changed nameservers"]);
    }
    assert!(text(&daemon.findings()[0]["undo"][0]).contains("it was 192.0.2.53 192.0.2.54"));
    for (script, why) in [
        ("chmod 600 /etc/resolv.conf", "/etc/resolv.conf is not readable by all"),
        ("rm /etc/resolv.conf", "does not exist; with no server left, glibc asks 127.0.0.1"),
        ("ln -s resolv.conf /etc/resolv.conf", "leads through too many links"),
    ] {
        node.sh(script);
        assert_says("none", why);
    }
    node.sh(&format!("rm /etc/resolv.conf; {BOTH} > /etc/resolv.conf"));
    daemon.wait_for_drift(&[]);
}

/// Runs `edit`, which must be in the history as `entry`, and must change neither the findings nor
/// the shape.
#[track_caller]
fn assert_is_history(daemon: &Daemon, entry: &str, edit: impl FnOnce()) {
    let shape = || {
        let metrics = daemon.get("/metrics").body;
        let is_dns =
            |line: &&str| line.starts_with("netdrift_shape") && line.contains("part=\"dns");
        metrics.lines().filter(is_dns).map(String::from).collect::<Vec<String>>()
    };
    let before = shape();
    edit();
    daemon.wait_for_entry("dns", "changed", entry);
    assert_eq!(daemon.findings(), [] as [Value; 0]);
    assert!(!before.is_empty());
    assert_eq!(shape(), before);
}

const IN_A_GROUP: &str = "fleet.group = 'web'";

#[test]
fn a_fourth_server_and_a_repeated_entry_are_only_history() {
    let node = node();
    save(&node, &(servers(&[1, 2, 3, 4]) + "search a.test b.test a.test\n"));
    let mut daemon = Daemon::on(&node).config(IN_A_GROUP).start();

    node.ip("route add unreachable 10.53.0.4 proto bgp");
    assert_is_history(&daemon, "search a.test b.test", || {
        save(&node, &(servers(&[1, 2, 3, 4]) + "search a.test b.test\n"));
    });
    assert_is_history(&daemon, "nameservers 10.53.0.1 10.53.0.2 10.53.0.3", || {
        save(&node, &(servers(&[1, 2, 3]) + "search a.test b.test\n"));
    });
    daemon.restart();
    assert_eq!(daemon.findings(), [] as [Value; 0]);

    // A new first server pushes the third out, and a repeated one takes a place too.
    for hosts in [[5, 1, 2, 3], [1, 1, 2, 3]] {
        save(&node, &(servers(&hosts) + "search a.test b.test\n"));
        let listed = hosts.map(|host| format!("10.53.0.{host}")).join(" ");
        assert_changes_to(&daemon, "true", "nameservers", &listed);
    }
}

#[test]
fn the_order_of_servers_is_only_history_under_rotate_and_in_resolveds_own_file() {
    let node = node();
    save(&node, &(servers(&[2, 1]) + "options rotate\n"));
    let daemon = Daemon::on(&node).config(IN_A_GROUP).start();
    assert_is_history(&daemon, "nameservers 10.53.0.1 10.53.0.2", || {
        save(&node, &(servers(&[1, 2]) + "options rotate\n"));
    });
    assert_changes_to(
        &daemon,
        "sed -i /rotate/d /etc/resolv.conf",
        "nameservers",
        "10.53.0.1 10.53.0.2",
    );

    let file = "/run/systemd/resolve/resolv.conf";
    let write = |content: String| {
        let new = node.write("new", content);
        node.sh(&format!("install -D -m 644 {new:?} {file}.new; mv {file}.new {file}"));
    };
    write(servers(&[3, 4]) + "search a.test b.test\n");
    node.sh(&format!("ln -sf {file} /etc/resolv.conf"));
    daemon.wait_for_drift(&["dns_changed nameservers", "dns_changed search"]);
    daemon.accept();
    assert_is_history(&daemon, "nameservers 10.53.0.4 10.53.0.3", || {
        write(servers(&[4, 3]) + "search b.test a.test\n");
    });
    write(servers(&[4]) + "search b.test a.test\n");
    assert_changes_to(&daemon, "true", "nameservers", "10.53.0.4");

    // With two servers on each of two links, the order of the links decides which one is fourth.
    write(servers(&[1, 2, 3, 4]));
    daemon.wait_for_entry("dns", "changed", "search none");
    daemon.accept();
    write(servers(&[3, 4, 1, 2]));
    daemon.wait_for_entry("dns", "changed", "nameservers 10.53.0.3 10.53.0.4 10.53.0.1 10.53.0.2");
    assert_eq!(daemon.findings(), [] as [Value; 0]);
}

/// Stops the daemon, and makes its state that of release 0.1.0, which stored these two lists and
/// not which of their entries are in use.
fn store_as_first_release(daemon: &mut Daemon, servers: &str, search: &str) {
    daemon.stop();
    for (file, network) in [("baseline.json", ""), ("findings.json", "/last_seen/network")] {
        let file = daemon.state_dir().join(file);
        let mut stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let fact = |value: &str| json!({"value": value, "places": ["/etc/resolv.conf"]});
        *stored.pointer_mut(&format!("{network}/sections/dns/facts")).unwrap() =
            json!({"nameservers": fact(servers), "search": fact(search)});
        fs::write(&file, stored.to_string()).unwrap();
    }
}

#[test]
fn a_file_that_was_flawed_before_an_upgrade_is_no_drift_and_doctor_warns_of_it() {
    let node = node();
    save(
        &node,
        &format!("nameserver 10.53.0.1\r\n{}search a.test a.test\r\n", servers(&[2, 3, 4])),
    );
    let mut daemon = Daemon::on(&node).start();
    let all = "10.53.0.1 10.53.0.2 10.53.0.3 10.53.0.4";
    store_as_first_release(&mut daemon, all, "a.test a.test");
    daemon.restart();
    eventually("a gap in which nothing changed", || {
        daemon.log().iter().any(|entry| entry["value"] == "netdrift was not running")
    });
    assert_eq!(daemon.findings(), [] as [Value; 0]);
    assert!(daemon.log().iter().all(|entry| entry["object"] != "dns"));
    let flaws = flaws(&node);
    assert!(flaws[0].contains("ignores line 1") && flaws[1].contains("in line 5"), "{flaws:?}");

    // A server that went during the upgrade is drift, and a repeated domain that went is not.
    store_as_first_release(&mut daemon, all, "a.test a.test");
    save(&node, &(servers(&[1, 2]) + "search a.test\n"));
    daemon.restart();
    assert_eq!(daemon.drift(), ["dns_changed nameservers"]);
    save(&node, &(servers(&[1, 2, 3]) + "search a.test\n"));
    daemon.wait_for_drift(&[]);
}

#[test]
fn behind_the_stub_the_upstream_servers_count() {
    let node = node();
    node.sh(&format!(
        "mkdir -p /run/systemd/resolve; cd /run/systemd/resolve; {BOTH} > resolv.conf
         printf 'nameserver 127.0.0.53\\nsearch a.test\\n' > stub-resolv.conf
         ln -sf $PWD/stub-resolv.conf /etc/resolv.conf"
    ));
    let daemon = Daemon::on(&node).start();
    let script = "cd /run/systemd/resolve; echo nameserver 192.0.2.54 > new; mv new resolv.conf";
    assert_changes_to(&daemon, script, "nameservers", "192.0.2.54");
}

#[test]
fn in_a_container_the_hosts_file_is_read_and_a_copy_fails_the_check() {
    let node = node();
    node.sh(&format!(
        "mkdir -p /run/host/etc /run/host/run/nm; {BOTH} > /run/host/run/nm/resolv.conf
         ln -s /run/nm/resolv.conf /run/host/etc/resolv.conf
         {BOTH} > /run/copy; mount --bind /run/copy /etc/resolv.conf"
    ));
    let daemon = Daemon::on(&node).start();
    let failure = || text(&daemon.status()["checks"]["baseline"]["error"]).to_owned();
    assert!(failure().contains("watch.resolv_conf"), "{}", failure());
    assert_eq!(daemon.cli("status").outcome().code, Some(1));

    daemon.reload("watch.resolv_conf = '/run/host/etc/resolv.conf'");
    daemon.wait_for_metric(r#"netdrift_section_success{section="dns"}"#, 1);
    assert_eq!(daemon.cli("status").outcome().code, Some(0));
    assert_changes_to(
        &daemon,
        "sed -i /53/d /run/host/run/nm/resolv.conf",
        "nameservers",
        "192.0.2.54",
    );

    // NetworkManager and resolvconf have also used paths that lead through links to folders.
    node.sh("mkdir /run/host/etc/resolvconf; ln -s /run/nm /run/host/etc/resolvconf/run");
    for (target, server) in [("/etc/resolvconf/run", "192.0.2.55"), ("/var/run/nm", "192.0.2.56")] {
        node.sh(&format!("ln -sf {target}/resolv.conf /run/host/etc/resolv.conf"));
        let change = format!("sed -i 's/192.*/{server}/' /run/host/run/nm/resolv.conf");
        assert_changes_to(&daemon, &change, "nameservers", server);
    }

    // What is not mounted is not known to be empty.
    node.sh("ln -sf /run/unmounted/resolv.conf /run/host/etc/resolv.conf");
    daemon.wait_for_metric(r#"netdrift_section_success{section="dns"}"#, 0);
    assert_eq!(daemon.drift(), ["dns_changed nameservers"]);
}
