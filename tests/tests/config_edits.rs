//! An edit of the config is neither a change nor drift, and erases no drift.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use jiff::{SignedDuration, Timestamp};
use netdrift_tests::{Daemon, Node, Run, Value, eventually, eventually_eq, text};

const CHECKS_PASSING: &str = "netdrift_check_success";

/// The two ways to apply a new config: a reload, and a restart.
const RELOAD_AND_RESTART: [fn(&mut Daemon, &str); 2] = [
    |daemon, config| {
        let reloads =
            |daemon: &Daemon| daemon.process.stderr().matches("config is reloaded").count();
        let before = reloads(daemon);
        daemon.reload(config);
        eventually("the reload", || reloads(daemon) > before);
    },
    |daemon, config| {
        daemon.write_config(config);
        daemon.restart();
    },
];

fn cni_paths(node: &Node, folders: &[&str]) -> String {
    let paths: Vec<_> = folders.iter().map(|folder| node.path(folder)).collect();
    format!("[require]\ncni_paths = {paths:?}\n")
}

/// Makes the daemon read now, since files send no event. It reads before it answers an `accept`,
/// even one that it refuses.
fn read_now(daemon: &Daemon) {
    assert_eq!(daemon.cli("accept --fingerprint none").outcome().code, Some(1));
}

/// Applies the config, which must leave no trace but the gap of a restart.
#[track_caller]
fn assert_no_change(daemon: &mut Daemon, apply: fn(&mut Daemon, &str), config: &str) {
    // This also waits until the history has all earlier entries.
    daemon.entries_from(|| ());
    let (earlier, last_change) = (daemon.log().len(), daemon.status()["last_change"].take());
    apply(daemon, config);
    read_now(daemon);
    assert_eq!(daemon.status()["last_change"], last_change);
    daemon.entries_from(|| ());
    let is_news = |entry: &Value| {
        entry["value"] != "netdrift was not running"
            && !entry["device"].as_str().is_some_and(|device| device.starts_with("marker"))
    };
    let news: Vec<Value> = daemon.log().into_iter().skip(earlier).filter(is_news).collect();
    assert_eq!(news, [] as [Value; 0]);
}

#[test]
fn a_removed_plugin_stays_drift_when_a_folder_is_added_or_taken_out() {
    for apply in RELOAD_AND_RESTART {
        let node = Node::with_uplinks();
        let [_, portmap, tuning] =
            ["a/bridge", "a/portmap", "b/tuning"].map(|name| node.script(name, ""));
        let mut daemon = Daemon::on(&node).config(&cni_paths(&node, &["a"])).start();
        fs::remove_file(portmap).unwrap();
        read_now(&daemon);
        let removed = daemon.wait_for_finding("cni_removed", "portmap");

        for folders in [&["a", "b"][..], &["a"], &["b", "a"]] {
            assert_no_change(&mut daemon, apply, &cni_paths(&node, folders));
            assert_eq!(daemon.findings(), std::slice::from_ref(&removed));
        }
        fs::remove_file(tuning).unwrap();
        read_now(&daemon);
        assert_eq!(daemon.drift(), ["cni_removed portmap", "cni_removed tuning"]);
    }
}

#[test]
fn an_unreadable_plugin_folder_fails_the_check_and_removes_nothing() {
    let node = Node::with_uplinks();
    node.script("a/portmap", "");
    let config = cni_paths(&node, &["a"]) + "cni_plugins = [\"portmap\"]";
    let mut daemon = Daemon::on(&node).config(&config).start();
    let fingerprint = daemon.fingerprint();
    let set_mode =
        |mode| fs::set_permissions(node.path("a"), Permissions::from_mode(mode)).unwrap();

    // With 0o400 the daemon can list the names, but cannot tell whether they are programs.
    for mode in [0o000, 0o400] {
        set_mode(mode);
        for look in [|daemon: &mut Daemon| read_now(daemon), Daemon::restart] {
            look(&mut daemon);
            let status = daemon.status();
            for source in ["baseline", "config"] {
                let error = text(&status["checks"][source]["error"]);
                assert!(
                    error.contains("section cni") && error.contains("Permission denied"),
                    "{error}"
                );
            }
            assert_eq!(daemon.metric(r#"netdrift_section_success{section="cni"}"#), 0.0);
            assert_eq!(daemon.cli("status").outcome().code, Some(1));
            assert_eq!((daemon.drift(), daemon.fingerprint()), (vec![], fingerprint.clone()));
        }
        node.ip("link set wan1 mtu 1400");
        daemon.wait_for_drift(&["link_changed wan1 mtu"]);
        node.ip("link set wan1 mtu 1500");
        daemon.wait_for_drift(&[]);

        set_mode(0o755);
        read_now(&daemon);
        assert_eq!(daemon.metric(CHECKS_PASSING), 4.0);
    }
    assert!(daemon.log().iter().all(|entry| entry["object"] != "cni"));
}

#[test]
fn a_new_or_dropped_rule_is_no_change() {
    for apply in RELOAD_AND_RESTART {
        let node = Node::with_uplinks();
        node.batch(
            "link add tailscale0 up type bridge
             route add default via 198.51.100.1 table 52
             route add 10.1.0.0/16 via 192.0.2.1
             link add veth1 type veth peer name veth2",
        );
        let mut daemon = Daemon::on(&node).start();
        for config in [
            "[ignore]\ninterfaces = [\"tailscale*\"]",
            "[ignore]\ntables = [52]\naddresses = [\"198.51.100.0/24\"]",
            "[watch]\nroutes = [\"10.0.0.0/8\"]\ninterfaces = [\"veth1\"]",
            "",
        ] {
            let before = daemon.fingerprint();
            assert_no_change(&mut daemon, apply, config);
            assert_ne!(daemon.fingerprint(), before);
            assert_eq!(daemon.drift(), [""; 0], "{config}");
        }
    }
}

#[test]
fn a_real_change_beside_a_new_ignore_rule_is_still_reported() {
    let node = Node::with_uplinks();
    node.ip("link add tailscale0 up type bridge");
    let mut daemon = Daemon::on(&node).start();
    daemon.stop();
    node.ip("link set wan1 mtu 1400");
    daemon.write_config("[ignore]\ninterfaces = [\"tailscale*\"]");
    daemon.restart();
    daemon.wait_for_entry(
        "gap",
        "changed",
        "netdrift was not running, and the network changed meanwhile",
    );
    assert_eq!(daemon.drift(), ["link_changed wan1 mtu"]);
}

#[test]
fn a_newly_watched_workload_link_is_adopted_with_its_addresses() {
    for apply in RELOAD_AND_RESTART {
        let node = Node::with_uplinks();
        node.batch("link add kube-ipvs0 type bridge\naddr add 10.96.0.1/32 dev kube-ipvs0");
        let mut daemon = Daemon::on(&node).start();
        node.batch(
            "addr add 10.96.0.2/32 dev kube-ipvs0
             link add kube-dummy-if type bridge
             addr add 10.96.0.3/32 dev kube-dummy-if
             link set wan1 mtu 1400",
        );
        daemon.wait_for_drift(&["link_changed wan1 mtu"]);

        assert_no_change(&mut daemon, apply, "[watch]\ninterfaces = [\"kube-*\", \"wan1\"]");
        assert_eq!(daemon.drift(), ["link_changed wan1 mtu"]);
        node.ip("addr del 10.96.0.1/32 dev kube-ipvs0");
        let drift = ["address_removed kube-ipvs0 10.96.0.1/32", "link_changed wan1 mtu"];
        daemon.wait_for_drift(&drift);
        daemon.restart();
        assert_eq!(daemon.drift(), drift);
    }
}

#[test]
fn drift_of_a_link_that_is_no_longer_ignored_waits_the_whole_time() {
    const AFTER: &str = "[baseline]\nsettle = \"0s\"\naccept_after = \"3s\"\n";
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap();
    let accepts = |daemon: &Daemon| {
        let entries = daemon.log().into_iter().filter(|entry| entry["object"] == "baseline");
        entries.map(|entry| time(&entry["time"])).collect::<Vec<_>>()
    };
    for apply in RELOAD_AND_RESTART {
        let node = Node::with_uplinks();
        let config = format!("{AFTER}[ignore]\ninterfaces = [\"wan1\"]");
        let mut daemon = Daemon::on(&node).config(&config).start();
        node.ip("link set wan1 mtu 1400");
        let taken = time(&daemon.status()["baseline"]["taken"]);
        eventually("the baseline to be older than the wait", || {
            Timestamp::now().duration_since(taken) > SignedDuration::from_secs(3)
        });

        let edited = Timestamp::now();
        apply(&mut daemon, AFTER);
        eventually_eq("the accepts", 1, || accepts(&daemon).len());
        assert!(accepts(&daemon)[0].duration_since(edited) >= SignedDuration::from_secs(3));
        assert_eq!(daemon.drift(), [""; 0]);
    }
}

#[test]
fn check_config_gives_a_true_hint_or_none() {
    let node = Node::empty();
    for (config, hint) in [
        ("[baseline]\naccept_after = \"off\"", Some("write \"never\"")),
        ("[baseline]\naccept_after = false", Some("write \"never\"")),
        ("[require]\nbridge = true\nbridge = true", None),
    ] {
        let refusal =
            node.netdrift("check-config").arg(node.write("config.toml", config)).outcome();
        let heading = refusal.stderr.lines().next().unwrap();
        assert_eq!((refusal.code, heading.split_once("; ").map(|(_, hint)| hint)), (Some(2), hint));
    }
}

#[test]
fn with_auto_reload_a_changed_file_takes_effect_by_itself_unless_it_is_bad() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).arg("--config.auto-reload").start();
    node.ip("link add docker0 type bridge");
    daemon.wait_for_drift(&["link_added docker0"]);
    daemon.write_config("ignore.interfaces = docker0");
    daemon.wait_for_metric("netdrift_config_reload_success", 0);
    daemon.write_config("ignore.interfaces = ['docker0']");
    daemon.wait_for_drift(&[]);
    assert_eq!(daemon.metric("netdrift_config_reload_success"), 1.0);
}
