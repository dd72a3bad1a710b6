//! A router: BGP routes being added, and a full table being there.

use std::time::Duration;

use anyhow::Result;
use netdrift_tests::{Node, Process, Run, lines};

use super::latency::Changer;
use super::meter::{self, SOURCES, cpu_ms, elapsed_ms, median, memory_mib};
use super::report::Report;

const ROUNDS: usize = 9;

/// Distinct /24s from 11.0.0.0 on.
fn bgp_routes(count: usize) -> String {
    lines(0..count, |n| {
        format!(
            "route add {}.{}.{}.0/24 via 192.0.2.1 proto bgp",
            11 + (n >> 16),
            n >> 8 & 255,
            n & 255
        )
    })
}

pub fn bgp(report: &mut Report) -> Result<()> {
    report.heading("200,000 BGP routes added");
    let routes = bgp_routes(200_000);
    let listeners = ["none", "ebpf", "netlink", "ip monitor"];
    let (mut cpu, mut writing): ([Vec<f64>; 4], [Vec<f64>; 4]) = Default::default();
    // Interleaved, so that a slow minute hits every listener alike. The nodes are kept, since
    // tearing one down would run beside the next.
    let mut nodes: Vec<Node> = Vec::new();
    for _ in 0..ROUNDS {
        for (at, listener) in listeners.into_iter().enumerate() {
            let node = Node::with_uplinks();
            let process: Option<Process> = match listener {
                "none" => None,
                "ip monitor" => Some(node.command("ip").args(["monitor", "route"]).start()),
                events => Some(meter::daemon(&node, events).process),
            };
            // Until the links' IPv6 addresses have come.
            std::thread::sleep(Duration::from_secs(2));
            let used = || process.as_ref().map_or(Ok(0.0), cpu_ms);
            let (mut writer, before) = (node.command("ip"), used()?);
            writer.args(["-batch", "-"]).input(&routes);
            writing[at].push(elapsed_ms(|| writer.succeed()));
            std::thread::sleep(meter::QUIET * 2);
            cpu[at].push(used()? - before);
            nodes.push(node);
        }
    }
    let (cpu, writing) = (cpu.map(median), writing.map(median));
    for at in 1..listeners.len() {
        report.figure(&format!("CPU of {}", listeners[at]), cpu[at], "ms");
    }
    report.at_most("CPU of ebpf / ip monitor", cpu[1] / cpu[3], "", 1.0 / 50.0);
    report.figure("CPU of netlink / ip monitor", cpu[2] / cpu[3], "");
    report.figure("writer with no listener", writing[0], "ms");
    let slower = |at: usize| (writing[at] / writing[0] - 1.0) * 100.0;
    report.at_most("writer slower with ebpf", slower(1), "%", 5.0);
    report.figure("writer slower with netlink", slower(2), "%");
    report.figure("writer slower with ip monitor", slower(3), "%");
    Ok(())
}

pub fn full_table(report: &mut Report) -> Result<()> {
    report.heading("1,000,000 routes present");
    let (empty, full) = (Node::with_uplinks(), Node::with_uplinks());
    full.batch(bgp_routes(1_000_000));
    for events in SOURCES {
        let measure = |node: &Node| -> Result<[f64; 3]> {
            let (daemon, mut changer) = (meter::daemon(node, events), Changer::new(node)?);
            let route = changer.toggle(
                &daemon,
                ["route replace default via 192.0.2.2", "route replace default via 192.0.2.1"],
                10,
            )?;
            let address = changer.toggle_address(&daemon, 10)?;
            Ok([
                memory_mib(&daemon.process, "RssAnon")?,
                meter::percentile(route, 100),
                meter::percentile(address, 100),
            ])
        };
        let ([without, ..], [with, route, address]) = (measure(&empty)?, measure(&full)?);
        report.at_most(
            &format!("{events}: heap, more than with none"),
            with - without,
            "MiB",
            0.25,
        );
        report.at_most(
            &format!("{events}: default route published, slowest of 10"),
            route,
            "ms",
            1000.0,
        );
        report.at_most(
            &format!("{events}: address published, slowest of 10"),
            address,
            "ms",
            1000.0,
        );
    }
    Ok(())
}
