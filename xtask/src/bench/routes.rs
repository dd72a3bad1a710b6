//! Measures the daemon on a router while BGP routes are being added.

use std::array;
use std::time::Duration;

use anyhow::Result;
use netdrift_tests::{Node, Process, Run, bgp_routes};

use super::meter::{self, cpu_ms, elapsed_ms, median};
use super::nodes::GATEWAY;
use super::report::Report;

const ROUNDS: usize = 5;
const ROUTES: usize = 200_000;
const TURN: usize = 2500;

pub fn bgp(report: &mut Report) -> Result<()> {
    report.heading("200,000 BGP routes added");
    let listeners = ["none", "ebpf", "netlink", "ip monitor"];
    let (mut cpu, mut writing): ([Vec<f64>; 4], [Vec<f64>; 4]) = Default::default();
    // The nodes are kept, since tearing one down would run beside the next round.
    let mut kept: Vec<[Node; 4]> = Vec::new();
    for _ in 0..ROUNDS {
        let nodes = listeners.map(|_| Node::with_uplinks());
        let processes: [Option<Process>; 4] = array::from_fn(|at| match listeners[at] {
            "none" => None,
            "ip monitor" => Some(nodes[at].command("ip").args(["monitor", "route"]).start()),
            events => Some(meter::daemon(&nodes[at], events).process),
        });
        // Wait for the links' IPv6 addresses to come.
        std::thread::sleep(Duration::from_secs(2));
        let used = || -> Result<Vec<f64>> {
            processes.iter().map(|process| process.as_ref().map_or(Ok(0.0), cpu_ms)).collect()
        };
        let (before, mut took) = (used()?, [0.0_f64; 4]);
        // A machine's speed varies by more than the target, so the four take short turns.
        for turn in 0..ROUTES / TURN {
            let routes = bgp_routes(turn * TURN..(turn + 1) * TURN, GATEWAY);
            for at in (turn..turn + 4).map(|place| place % 4) {
                let mut writer = nodes[at].command("ip");
                writer.args(["-batch", "-"]).input(&routes);
                took[at] += elapsed_ms(|| writer.succeed());
            }
        }
        std::thread::sleep(meter::QUIET * 2);
        for (at, after) in used()?.into_iter().enumerate() {
            cpu[at].push(after - before[at]);
            writing[at].push(took[at]);
        }
        kept.push(nodes);
    }
    let slower = |at: usize| {
        let rounds = writing[at].iter().zip(&writing[0]);
        median(rounds.map(|(with, without)| (with / without - 1.0) * 100.0).collect())
    };
    let cpu = cpu.map(median);
    for at in 1..listeners.len() {
        report.figure(&format!("CPU of {}", listeners[at]), cpu[at], "ms");
    }
    report.at_most("CPU of ebpf / ip monitor", cpu[1] / cpu[3], "", 1.0 / 50.0);
    report.figure("CPU of netlink / ip monitor", cpu[2] / cpu[3], "");
    report.figure("writer with no listener", median(writing[0].clone()), "ms");
    report.at_most("writer slower with ebpf", slower(1), "%", 5.0);
    report.figure("writer slower with netlink", slower(2), "%");
    report.figure("writer slower with ip monitor", slower(3), "%");
    Ok(())
}
