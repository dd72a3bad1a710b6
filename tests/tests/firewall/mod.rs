//! The `firewall` section. `iptables-save`, `nft` and `ipset` are the judges of what it says.

mod actors;
mod child;
mod incidents;
mod limits;
mod outputs;
mod programs;
mod random;
mod rules;

use netdrift_tests::{Daemon, Node, Outcome, Run, Value, text};

/// The uid of the person who makes the tests' changes.
const LOGIN: u32 = 4242;

/// Runs a command, with spaces between its words, as a person who has logged in.
#[track_caller]
fn as_login(node: &Node, command: &str) -> Outcome {
    let mut words = command.split(' ');
    node.command_as_login(Some(LOGIN), words.next().unwrap()).args(words).succeed()
}

/// Makes the daemon take the firewall as it is now, without waiting for it to stand still, and
/// returns the findings about it. Each is its severity, kind and subject.
#[track_caller]
fn findings_now(daemon: &Daemon) -> Vec<String> {
    daemon.cli("accept --dry-run").outcome();
    findings(daemon)
}

#[track_caller]
fn findings(daemon: &Daemon) -> Vec<String> {
    let status = daemon.status();
    assert_eq!(status["checks"]["baseline"]["error"], Value::Null);
    let all = status["findings"].as_array().unwrap().iter();
    let line = |finding: &Value| {
        ["severity", "kind", "subject"].map(|field| text(&finding[field])).join(" ")
    };
    let mut lines: Vec<String> =
        all.filter(|finding| text(&finding["kind"]).starts_with("firewall_")).map(line).collect();
    lines.sort();
    lines
}

/// Asserts that there is no finding about the firewall, and that there has been none.
#[track_caller]
fn assert_always_quiet(daemon: &Daemon) {
    assert_eq!(findings_now(daemon), [""; 0], "{}", daemon.cli("status").outcome().stdout);
    let log = daemon.process.stderr();
    assert!(!log.contains("kind=firewall_"), "{log}");
}

/// Waits for a warning about this subject, and asserts that it names the person and the process.
#[track_caller]
fn assert_warning(daemon: &Daemon, subject: &str, comm: &str, writer: &Outcome) -> Value {
    let finding = assert_writer(daemon, subject, comm, writer);
    assert_eq!(finding["severity"], "warning", "{finding:#}");
    finding
}

#[track_caller]
fn assert_writer(daemon: &Daemon, subject: &str, comm: &str, writer: &Outcome) -> Value {
    let finding = netdrift_tests::eventually(&format!("a finding about {subject}"), || {
        daemon.findings().into_iter().find(|finding| finding["subject"] == subject)
    });
    netdrift_tests::assert_actor(&finding, comm, writer);
    assert_eq!(finding["actor"]["login_uid"], LOGIN);
    finding
}

/// The lines of a finding's or an entry's diff that say what differs.
fn differing(finding: &Value) -> Vec<&str> {
    let lines = finding["diff"].as_array().into_iter().flatten().map(text);
    lines.filter(|line| !line.starts_with(' ')).collect()
}

/// All that the firewall's own programs print, without dates, counters and random seeds.
fn printed(node: &Node) -> String {
    let script = "nft --stateless list ruleset
        for program in iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy; do $program-save; done |
            sed '/^#/d; s/\\[[0-9]*:[0-9]*\\]//'
        ipset save | sed 's/ initval [^ ]*//' | sort";
    node.sh(script).stdout
}

/// Runs the undo script, which must have a command for everything.
#[track_caller]
fn undo(daemon: &Daemon) -> String {
    let script = daemon.cli("status --undo").outcome().stdout;
    assert!(!script.contains("# Left"), "{script}");
    let outcome = daemon.node().sh(&script);
    assert!(!outcome.stderr.contains("rror"), "{script}\n{outcome:?}");
    script
}
