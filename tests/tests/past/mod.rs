//! The past: `snapshot --at`, `diff` and `log`, with the daemon up and down.

mod clock;
mod log;
mod snapshots;

use std::process::Command;

use jiff::Timestamp;
use netdrift_tests::Daemon;

/// Returns a command that asks this daemon, or reads its state folder if it is down.
fn cli(daemon: &Daemon, arguments: &str) -> Command {
    let mut command = daemon.cli(arguments);
    command.arg("--state-dir").arg(daemon.state_dir());
    command
}

/// Sets wan0's MTU, and returns a time at which the daemon had seen that.
fn set_mtu(daemon: &Daemon, mtu: u32) -> Timestamp {
    daemon.node().ip(&format!("link set wan0 mtu {mtu}"));
    daemon.wait_for_entry("link", "changed", &format!("mtu {mtu}"));
    Timestamp::now()
}
