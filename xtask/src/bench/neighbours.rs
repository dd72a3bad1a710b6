//! Measures the daemon beside 10,000 busy neighbours, and in a flood of other machines' ARP.

use std::net::UdpSocket;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node, Run, Switch, eventually, host, lines};

use super::meter::{self, SOURCES, cpu_ms, ms, wakeups};
use super::report::Report;

const NEIGHBOURS: usize = 10_000;
/// The span has one of the daemon's periodic reads.
const SPAN: Duration = Duration::from_secs(60);
/// The daemon's own timers can fall on either side of a span's end, and each poll wakes several threads. Traffic
/// that woke the daemon would add thousands.
const TIMER_SLACK: f64 = 30.0;

/// What each daemon has used so far: its wake-ups, its events and its milliseconds.
fn usage(daemons: &[Daemon]) -> Result<Vec<[f64; 3]>> {
    let events = |daemon: &Daemon| daemon.metric("netdrift_events_total");
    let of = |daemon: &Daemon| {
        Ok([wakeups(&daemon.process)? as f64, events(daemon), cpu_ms(&daemon.process)?])
    };
    daemons.iter().map(of).collect()
}

fn used_during(daemons: &[Daemon], work: impl FnOnce()) -> Result<Vec<[f64; 3]>> {
    let before = usage(daemons)?;
    work();
    let both = usage(daemons)?.into_iter().zip(before);
    Ok(both.map(|(after, before)| [0, 1, 2].map(|at| after[at] - before[at])).collect())
}

/// Makes the kernel ask again for a neighbour about every two seconds.
fn shorten_trust(node: &Node) {
    node.sysctl("ipv4/neigh/eth0/base_reachable_time_ms", "1000");
    node.sysctl("ipv4/neigh/eth0/delay_first_probe_time", "1");
}

/// Makes a switch, which answers for every neighbour and for the gateway, and a node on it.
fn node_with_neighbours() -> (Switch, Node) {
    let switch = Switch::new("10.255.0.1/8");
    switch.node.ip("route add local 10.0.0.0/16 dev lo");
    let (node, _) = switch.add_node("10.255.0.10/8");
    node.ip("route add default via 10.255.0.1");
    shorten_trust(&node);
    // The machine's limit on neighbours is 1,024. It does not count entries with this flag, which age like any other.
    node.batch(lines(1..NEIGHBOURS + 1, |n| {
        format!("neigh add {} lladdr 02:00:00:00:00:01 dev eth0 nud stale extern_learn", host(n))
    }));
    eventually("IPv6 addresses", || node.ip("-6 address show tentative").stdout.is_empty());
    (switch, node)
}

/// Compares a busy node with a quiet one beside it, whose daemons are of the same age.
pub fn run(report: &mut Report) -> Result<()> {
    report.heading("10,000 busy neighbours, and a flood of other machines' ARP");
    let ((_other_switch, quiet), (switch, node)) = (node_with_neighbours(), node_with_neighbours());
    let (stranger, _) = switch.add_node("10.255.0.20/8");
    stranger.sysctl("ipv4/neigh/eth0/retrans_time_ms", "10");
    stranger.sysctl("ipv4/neigh/eth0/mcast_solicit", "1000000");
    let bind = |machine: &Node| machine.enter(|| UdpSocket::bind("0.0.0.0:0"));
    let (own, others) = (bind(&node)?, bind(&stranger)?);
    for socket in [&own, &bind(&quiet)?] {
        socket.send_to(b"?", "203.0.113.5:9")?;
    }
    let daemons: Vec<Daemon> = [&quiet, &node].into_iter().flat_map(meter::side_by_side).collect();
    // The daemons write their first files.
    sleep(Duration::from_secs(3));

    let received =
        || node.ip_json("-s link show eth0")[0]["stats64"]["rx"]["packets"].as_f64().unwrap_or(0.0);
    let (before, monitor) = (received(), node.command("ip").args(["monitor", "neigh"]).start());
    // Nobody has these hundred addresses, so the stranger asks everyone for each, again and again.
    (1..=100).try_for_each(|n| others.send_to(b"?", format!("10.254.0.{n}:9")).map(drop))?;
    let used = used_during(&daemons, || {
        let end = Instant::now() + SPAN;
        while Instant::now() < end {
            for address in (1..=NEIGHBOURS).map(host).chain(["203.0.113.5".into()]) {
                let _ = own.send_to(b"?", format!("{address}:9"));
            }
            sleep(Duration::from_millis(500));
        }
    })?;
    let (idle, busy) = used.split_at(SOURCES.len());
    let announced = monitor.stdout().lines().count();
    ensure!(announced > NEIGHBOURS, "the neighbours were not busy");
    report.figure(
        "neighbours' events a second, by ip monitor",
        announced as f64 / SPAN.as_secs_f64(),
        "",
    );
    report.figure("packets received a second", (received() - before) / SPAN.as_secs_f64(), "");
    for ((events, idle), busy) in SOURCES.into_iter().zip(idle).zip(busy) {
        report.figure(&format!("{events}: wake-ups with no traffic"), idle[0], "");
        report.at_most(&format!("{events}: wake-ups with it"), busy[0], "", idle[0] + TIMER_SLACK);
        report.at_most(&format!("{events}: events that reached the daemon"), busy[1], "", 0.0);
        report.figure(&format!("{events}: share of a core"), busy[2] / ms(SPAN) * 100.0, "%");
    }
    for daemon in &daemons {
        ensure!(daemon.drift().is_empty(), "a neighbour counted as drift: {:?}", daemon.drift());
    }
    Ok(())
}
