//! The README's commands, with the binary that is already built.

use std::process::Command;

use netdrift_tests::{Daemon, Metrics, Node, Run, Signal, eventually, http, paths};

/// Returns a command that does what `cargo xtask TASK` does, with `/run/target` as its build
/// folder.
fn xtask(node: &Node, user: u32, task: &str) -> Command {
    let program = paths::binary().with_file_name("xtask");
    assert!(program.exists(), "run `cargo build --package xtask`");
    node.sh(&format!(
        "install -D '{}' /run/bin/xtask; install -d -o {user} /run/target",
        program.display()
    ));
    let mut command = node.command("setpriv");
    command
        .args([format!("--reuid={user}"), "/run/bin/xtask".to_owned()])
        .arg(task)
        .env("CARGO_TARGET_DIR", "/run/target")
        .env(paths::BINARY_VARIABLE, Node::NETDRIFT);
    command
}

fn run_needs_no_set_up(user: u32, events: &str) {
    let node = Node::with_uplinks();
    let mut task = xtask(&node, user, "run").start();
    eventually("readiness", || http::is_ok(&node, Daemon::PORT, "/-/ready"));
    let metrics = || Metrics::parse(http::get(&node, Daemon::PORT, "/metrics").unwrap().body);
    assert_eq!(metrics().labels("netdrift_event_source_info", "source"), [events]);
    let listeners = node.sh("ss --no-header --listening --tcp --numeric").stdout;
    assert!(listeners.contains("127.0.0.1:10947"), "{listeners}");

    node.ip("link add docker0 type bridge");
    eventually("a change", || metrics().value("netdrift_fingerprint_changes_total") == 1.0);
    let stderr = task.stderr();
    let hint = stderr.lines().find(|line| line.contains(" status ")).unwrap();
    let status = node.command("sh").args(["-c", hint]).outcome();
    assert!(status.stdout.contains("v1:"), "{status:#?}");
    assert_eq!(task.end(Signal::INT).code, Some(0));
}

#[test]
fn run_works_for_root() {
    run_needs_no_set_up(0, "ebpf");
}

#[test]
fn run_works_for_any_user() {
    run_needs_no_set_up(65534, "netlink");
}

#[test]
fn the_demo_shows_an_outage_its_page_why_and_the_undo() {
    let node = Node::empty();
    let mut demo = xtask(&node, 0, "demo");
    demo.env(paths::TOOLS_VARIABLE, paths::tools());
    // The demo makes a node of its own, which has another /run.
    let shown = demo.env(paths::BINARY_VARIABLE, paths::binary()).succeed().stdout;
    let story = [
        "gets an answer",
        "gets no answer",
        "web-1: Clients cannot reach tcp/80",
        "By iptables",
        "Blocked: tcp 10.0.0.1 -> 10.0.0.10:80",
        "by iptables (login deploy",
        "--undo | sh",
        "gets an answer",
        "No drift.",
    ];
    story.iter().fold(&*shown, |rest, words| rest.split_once(words).expect(&shown).1);
    assert_eq!(node.sh("ls /sys/class/net").stdout, "lo\n");
}
