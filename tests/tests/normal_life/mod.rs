//! What happens on a healthy node is no finding. Beside each case stands one that looks like it, and warns.

mod addresses;
mod chosen_routes;
mod floating;
mod links;
mod numbers;
mod peers;
mod runtimes;
mod workloads;

use netdrift_tests::{Daemon, Node, Process, Run, Value, eventually, text};

/// Does `work`, which may leave entries in the history but must cause no drift. Returns those
/// entries.
#[track_caller]
fn assert_no_drift_after(daemon: &Daemon, work: impl FnOnce()) -> Vec<Value> {
    let entries = daemon.entries_from(work);
    daemon.wait_for_drift(&[]);
    entries
}

/// Runs these lines of `ip` in a process with the name of a program.
fn as_program(node: &Node, program: &str, lines: &str) {
    node.ip_called(program).arg("-batch").arg(node.write("lines", lines)).succeed();
}

/// Stops the daemon for `work`, as a reboot does.
fn while_down(daemon: &mut Daemon, work: impl FnOnce()) {
    daemon.stop();
    work();
    daemon.restart();
}

/// What `doctor` says is left out for a program.
#[track_caller]
fn left_out_for(daemon: &Daemon, program: &str) -> String {
    let report = daemon.cli("doctor --json").outcome().json();
    let mut checks = report["checks"].as_array().unwrap().iter();
    let check = checks.find(|check| check["name"] == format!("managed by {program}"));
    text(&check.unwrap_or_else(|| panic!("no {program} in {report:#}"))["detail"]).to_owned()
}

/// Makes a tun device as a VPN client does. It has carrier, and goes with the process.
fn open_tun(node: &Node, name: &str) -> Process {
    // The numbers are TUNSETIFF, and IFF_TUN with IFF_NO_PI.
    let script = r#"open(T, "+</dev/net/tun") and ioctl(T, 0x400454ca, $r = pack("Z16 s x22", $ARGV[0], 0x1001)) or die; sleep"#;
    let client = node.command("perl").args(["-e", script, name]).start();
    eventually(name, || node.ip("link").stdout.contains(name));
    client
}
