//! Stored files that something else deletes or replaces.

use std::fs;
use std::path::Path;

use netdrift_tests::{Daemon, Node, Run, eventually, text};

const MTU_DRIFT: &str = "link_changed wan1 mtu";

fn drifted() -> (Node, Daemon) {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_entry("link", "changed", "mtu 1400");
    (node, daemon)
}

fn kept_baselines(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let kept = files.filter(|path| path.to_string_lossy().contains("baseline.json.kept-"));
    kept.map(|path| fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn entries_after_the_files_were_deleted_or_swapped_are_kept_behind_a_gap() {
    let (node, daemon) = drifted();
    let follower = daemon.cli("log --follow").start();
    let state = daemon.state_dir().display().to_string();
    for (harm, mtu) in [
        "rm $s/history/*",
        "cp -a $s $s.copy; mv $s $s.old; mv $s.copy $s",
        "truncate -s 0 $s/history/*.jsonl",
        "mv $s $s.gone",
    ]
    .into_iter()
    .zip(1401..)
    {
        daemon.process.pause();
        node.sh(&format!("s={state}; {harm}"));
        daemon.process.resume();
        node.ip(&format!("link set wan1 mtu {mtu}"));
        let value = format!("mtu {mtu}");
        daemon.wait_for_entry("link", "changed", &value);
        let mut entries = daemon.log();
        entries.retain(|entry| entry["object"] != "baseline");
        assert_eq!(entries[entries.len() - 2]["object"], "gap", "{harm}: {entries:#?}");
        assert_eq!(daemon.metric("netdrift_store_success"), 3.0);
        eventually("the follower", || follower.stdout().contains(&format!("-> {value}")));
    }
    let second = Daemon::on(&node).named("second", 10948).state_dir(daemon.state_dir()).outcome();
    assert!(second.stderr.contains("another netdrift"), "{second:?}");
}

#[test]
fn a_history_that_was_deleted_between_two_runs_says_so() {
    let (_node, mut daemon) = drifted();
    daemon.stop();
    fs::remove_dir_all(daemon.state_dir().join("history")).unwrap();
    daemon.restart();
    eventually("the gap", || {
        daemon.log().iter().any(|entry| text(&entry["value"]).contains("entries are gone"))
    });
}

#[test]
fn a_baseline_that_is_deleted_or_replaced_under_the_daemon_is_written_again() {
    let (_node, mut daemon) = drifted();
    let file = daemon.state_dir().join("baseline.json");
    let stored = fs::read(&file).unwrap();
    fs::remove_file(&file).unwrap();
    eventually("the file", || fs::read(&file).is_ok_and(|now| now == stored));
    eventually("a note", || daemon.log().iter().any(|entry| entry["object"] == "baseline"));

    fs::remove_file(&file).unwrap();
    daemon.restart();
    assert_eq!(daemon.drift(), [MTU_DRIFT]);
    fs::write(&file, "something else").unwrap();
    daemon.restart();
    assert_eq!(daemon.drift(), [MTU_DRIFT]);
    assert_eq!(kept_baselines(&daemon.state_dir()), ["something else"]);
}

#[test]
fn a_baseline_that_is_missing_beside_other_state_is_reported_until_an_accept() {
    let (_node, mut daemon) = drifted();
    for name in ["baseline.json", "findings.json"] {
        daemon.stop();
        fs::remove_file(daemon.state_dir().join(name)).unwrap();
        daemon.restart();
        assert!(
            text(&daemon.wait_for_finding("baseline_unreadable", "")["message"])
                .contains("missing")
        );
        assert_eq!(daemon.drift().contains(&MTU_DRIFT.into()), name == "baseline.json");
        assert_eq!(daemon.metric(r#"netdrift_check_success{source="baseline"}"#), 0.0);
    }
    daemon.accept();
    daemon.restart();
    assert_eq!(daemon.drift(), [""; 0]);
}

#[test]
fn a_baseline_that_was_set_back_between_two_runs_is_noted() {
    let (_node, mut daemon) = drifted();
    let file = daemon.state_dir().join("baseline.json");
    let older = fs::read(&file).unwrap();
    daemon.accept();
    daemon.process.end(netdrift_tests::Signal::KILL);
    fs::write(&file, older).unwrap();
    daemon.restart();
    assert_eq!(daemon.drift(), [MTU_DRIFT]);
    eventually("a note", || {
        daemon.log().iter().any(|entry| text(&entry["value"]).contains("not the last one"))
    });
}

#[test]
fn another_machines_baseline_is_kept_though_the_disk_is_full_while_one_is_learnt() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    node.sh("mkdir /run/disk; mount -t tmpfs -o size=1m tmpfs /run/disk; printf '%032x\n' 1 > /etc/machine-id");
    let mut daemon = Daemon::on(&node).events("netlink").state_dir("/run/disk/state").start();
    daemon.stop();
    let (state, filler) = (node.inside("/run/disk/state"), node.inside("/run/disk/filler"));
    let foreign = fs::read_to_string(state.join("baseline.json")).unwrap();
    node.sh("printf '%032x\n' 2 > /etc/machine-id");
    fs::write(&filler, vec![0; 2 << 20]).unwrap_err();

    daemon.write_config("[baseline]\nsettle = \"50000h\"");
    daemon.restart();
    daemon.wait_for_metric(r#"netdrift_store_success{file="baseline"}"#, 0);
    node.ip("link add docker0 type bridge");
    eventually("the change", || !daemon.view().link("docker0").is_null());
    fs::remove_file(filler).unwrap();
    daemon.wait_for_metric("netdrift_store_success", 3);
    assert_eq!(kept_baselines(&state), [foreign]);
    eventually("a note", || daemon.log().iter().any(|entry| entry["object"] == "baseline"));
}
