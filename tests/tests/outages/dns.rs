use netdrift_tests::{Daemon, Node, Run, eventually_within, text};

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
    daemon.wait_for_drift(&["dns_changed nameservers", "dns_changed search"]);
    assert_changes_to(
        &daemon,
        &format!("mkdir -p /run/a/b; {BOTH} | sed s/a.test/b.test/ > /run/a/b/c"),
        "search",
        "b.test",
    );
}

#[test]
fn comments_options_and_line_endings_are_no_change() {
    let node = node();
    let daemon = Daemon::on(&node).start();
    daemon.assert_ignores(|| {
        node.sh(&format!(
            "(printf '\\357\\273\\277'; {BOTH}; echo '# renewed'; echo options rotate) | sed 's/$/\\r/' > /etc/new
             mv /etc/new /etc/resolv.conf"
        ));
    });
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

    // What is not mounted is not known to be empty.
    node.sh("ln -sf /run/unmounted/resolv.conf /run/host/etc/resolv.conf");
    daemon.wait_for_metric(r#"netdrift_section_success{section="dns"}"#, 0);
    assert_eq!(daemon.drift(), ["dns_changed nameservers"]);
}
