//! Measures the idle daemon beside 200,000 connections.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use netdrift_tests::{Node, Process, Run, Switch, host};
use rustix::io::{FdFlags, fcntl_setfd};

use super::meter::{self, cpu_ms, memory_mib, ms};
use super::report::Report;

const CONNECTIONS: usize = 200_000;
const SERVICES: u16 = 20;
/// One process holds both ends of this many connections, which keeps it under the usual limit on files.
const PER_HOLDER: usize = 5000;

/// Makes connections from `client` to `listeners`, and leaves both ends to a process that only sleeps.
fn hold(
    client: &Node,
    listeners: &[TcpListener],
    to: impl Fn(usize) -> String + Sync,
) -> Result<Process> {
    let connect = |number: usize| -> Result<[TcpStream; 2]> {
        let listener = &listeners[number % listeners.len()];
        let stream = TcpStream::connect(SocketAddr::new(
            to(number).parse()?,
            listener.local_addr()?.port(),
        ))?;
        let ends = [stream, listener.accept()?.0];
        ends.iter().try_for_each(|end| fcntl_setfd(end, FdFlags::empty()))?;
        Ok(ends)
    };
    let _ends: Vec<[TcpStream; 2]> =
        client.enter(|| (0..PER_HOLDER).map(connect).collect::<Result<_>>())?;
    Ok(Command::new("sleep").arg("infinity").start())
}

pub fn run(report: &mut Report) -> Result<()> {
    report.heading(
        "Idle beside 200,000 connections, half of them to 5,000 peers and half to 20 services",
    );
    let switch = Switch::new("192.0.2.1/24");
    switch.node.ip("route add local 10.0.0.0/8 dev lo");
    let (node, _) = switch.add_node("192.0.2.10/24");
    node.ip("route add default via 192.0.2.1");
    let mut figures: Vec<(f64, f64)> = Vec::new();
    let mut holders: Vec<Process> = Vec::new();
    // The kernel keeps the connections of all namespaces in one table, so the two runs cannot be side by side.
    // The second is long enough for a sample that walks all of that table.
    for (connections, minutes) in [(0, 3), (CONNECTIONS, 12)] {
        let listen = |machine: &Node| {
            machine.enter(|| {
                (0..SERVICES)
                    .map(|port| TcpListener::bind(("0.0.0.0", 8000 + port)))
                    .collect::<Result<Vec<TcpListener>, _>>()
            })
        };
        let listeners = (connections > 0)
            .then(|| Ok::<_, std::io::Error>((listen(&node)?, listen(&switch.node)?)))
            .transpose()?;
        for (services, peers) in listeners.iter().cycle().take(connections / PER_HOLDER / 2) {
            holders.push(hold(&switch.node, services, |_| "192.0.2.10".into())?);
            holders.push(hold(&node, peers, |number| host(number + 1))?);
        }
        let sockets = node.sh("ss -Htn | wc -l").stdout.trim().parse::<usize>()?;
        ensure!(sockets == connections, "the node has {sockets} connections");
        let daemon = meter::daemon(&node, "ebpf");
        sleep(Duration::from_secs(5));
        // The span ends just after a periodic read, as it begins.
        let (before, span) = (cpu_ms(&daemon.process)?, Duration::from_secs(60) * minutes);
        sleep(span);
        figures.push((
            (cpu_ms(&daemon.process)? - before) / ms(span) * 100.0,
            memory_mib(&daemon.process, "VmRSS")?,
        ));
        ensure!(daemon.drift().is_empty(), "a connection counted as drift");
    }
    let (without, with) = (figures[0], figures[1]);
    report.figure("with no socket: share of a core", without.0, "%");
    report.at_most("what the sockets add: share of a core", with.0 - without.0, "%", 0.05);
    report.figure("what the sockets add: memory", with.1 - without.1, "MiB");
    Ok(())
}
