//! Measures the daemon's memory when an uplink takes many routes down, and people come to look.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node, Process, Run, eventually};

use super::meter::{self, CHART_LIMIT_MIB, cpu_ms_during, peak_mib, resident_mib};
use super::nodes;
use super::report::Report;

const USERS: usize = 8;
const CROWD: usize = 3000;
const MAX_PEAK_MIB: f64 = 64.0;
/// How much more may stay resident afterwards. It leaves room for the code that an outage runs, and
/// for the ring buffer's pages.
const MAX_LEFT_MIB: f64 = 4.0;

pub fn run(report: &mut Report) -> Result<()> {
    for routes in [1500, 15_000] {
        report.heading(&format!("The uplink of {routes} static routes goes down, with eBPF"));
        let node = Node::with_uplinks();
        node.batch(nodes::static_routes(routes));
        let daemon = meter::daemon(&node, "ebpf");
        let (process, findings) = (&daemon.process, || daemon.metric("netdrift_findings"));
        let before = at_rest_mib(process)?;
        report.figure("resident before", before, "MiB");

        let cpu = cpu_ms_during(process, || {
            node.ip("link set wan1 down");
            eventually("the outage", || findings() > 0.0);
            meter::wait_until_asleep(process)
        })?;
        report.figure("the outage: CPU", cpu, "ms");
        report.figure("the outage: at the peak", peak_mib(process)?, "MiB");
        let during = at_rest_mib(process)?;
        report.figure("the outage: resident", during, "MiB");

        let cpu = cpu_ms_during(process, || ask_at_once(&daemon))?;
        report.figure("eight `status` at once: CPU", cpu, "ms");
        report.at_most(
            "eight `status` at once: at the peak",
            peak_mib(process)?,
            "MiB",
            MAX_PEAK_MIB,
        );

        let cpu = cpu_ms_during(process, || come_and_go(&daemon))?;
        report.figure("3,000 clients: CPU", cpu, "ms");
        report.at_most("3,000 clients: at the peak", peak_mib(process)?, "MiB", MAX_PEAK_MIB);
        report.at_most("resident after them", at_rest_mib(process)?, "MiB", during + MAX_LEFT_MIB);

        node.ip("link set wan1 up");
        node.batch(nodes::static_routes(routes));
        eventually("the end of the outage", || findings() == 0.0);
        report.at_most(
            "resident after the undo",
            at_rest_mib(process)?,
            "MiB",
            before + MAX_LEFT_MIB,
        );
        report.at_most("the undo: at the peak", peak_mib(process)?, "MiB", CHART_LIMIT_MIB);
    }
    Ok(())
}

/// The daemon gives memory back a moment after it has done its work.
fn at_rest_mib(process: &Process) -> Result<f64> {
    meter::wait_until_asleep(process)?;
    sleep(Duration::from_secs(3));
    resident_mib(process)
}

fn ask_at_once(daemon: &Daemon) -> Result<()> {
    for mut user in [(); USERS].map(|()| daemon.cli("status").start()) {
        let outcome = user.wait();
        ensure!(outcome.stdout.contains("route_removed"), "`status` failed: {}", outcome.stderr);
    }
    Ok(())
}

/// The clients all ask for the status before any reads. Each leaves after the start of its answer.
fn come_and_go(daemon: &Daemon) -> Result<()> {
    let ask = |_| -> Result<UnixStream> {
        let mut client = UnixStream::connect(daemon.socket())?;
        client.set_read_timeout(Some(netdrift_tests::timeout()))?;
        client.write_all(b"\"status\"\n")?;
        Ok(client)
    };
    for mut client in (0..CROWD).map(ask).collect::<Result<Vec<UnixStream>>>()? {
        let mut start = [0; 9];
        client.read_exact(&mut start)?;
        ensure!(start == *b"{\"status\"", "a client got no status");
    }
    Ok(())
}
