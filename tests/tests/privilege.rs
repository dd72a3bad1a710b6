//! What the daemon keeps after start-up, and what other users may ask of it.

use std::fs;

use netdrift_tests::{Daemon, Node, Privilege, Run, eventually};

const AT_START: Privilege = Privilege::Nobody(&["bpf", "perfmon", "syslog"]);

#[test]
fn no_thread_keeps_a_capability() {
    for privilege in [Privilege::Root, AT_START] {
        let node = Node::with_uplinks();
        let config = "[[action]]\ncommand = [\"true\"]\n[nomad]\n";
        let launch = Daemon::on(&node).privilege(privilege).config(config);
        let daemon = launch.events("ebpf").start();
        // Make the daemon use its disk, an action and a client, so that their threads exist.
        node.ip("link add docker0 type bridge");
        let finding = daemon.wait_for_finding("link_added", "docker0");
        assert_eq!(finding["actor"]["comm"], "ip");
        daemon.accept();
        eventually("the action", || daemon.metric("netdrift_action_runs_total") > 0.0);

        let threads = fs::read_dir(format!("/proc/{}/task", daemon.process.pid())).unwrap();
        let statuses = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("status")));
        let statuses: Vec<_> = statuses.collect();
        assert!(!statuses.is_empty());
        for status in statuses {
            for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
                let empty = format!("{set}:\t0000000000000000");
                assert!(status.contains(&empty), "{privilege:?}, {set}:\n{status}");
            }
            assert!(status.contains("NoNewPrivs:\t1"), "{status}");
        }
    }
}

#[test]
fn another_user_sees_the_status_but_can_neither_accept_nor_read_the_history() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    node.ip("link add docker0 type bridge");
    daemon.wait_for_drift(&["link_added docker0"]);
    let as_nobody = |command: &str| {
        let mut netdrift = Privilege::Nobody(&[]).netdrift(&node);
        netdrift.args([command, "--socket"]).arg(daemon.socket()).outcome()
    };

    for command in ["accept", "log"] {
        let refused = as_nobody(command);
        assert_eq!(refused.code, Some(2), "{refused:?}");
        assert!(refused.stderr.contains("root"), "{refused:?}");
        assert_eq!(refused.stdout, "");
    }
    let status = as_nobody("status");
    assert_eq!(status.code, Some(1), "{status:?}");
    assert!(status.stdout.contains("docker0"), "{status:?}");
}
