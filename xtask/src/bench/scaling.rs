//! Measures how the cost grows with ten times the links, addresses, routes, rules or events.

use std::thread::sleep;

use anyhow::Result;
use netdrift_tests::{Daemon, Node, host, lines};

use super::latency::Changer;
use super::meter::{self, GATEWAY, QUIET, cpu_ms_during, memory_mib};
use super::report::Report;

const CHANGES: usize = 20;
/// The most that ten times the size may cost. It leaves room for noise, and for caches that the
/// larger size outgrows.
const LINEAR: f64 = 15.0;

/// Processor time in ms, and the heap in MiB.
type Cost = [f64; 2];
type Measure = fn(usize) -> Result<Cost>;

pub fn run(report: &mut Report) -> Result<()> {
    report.heading("Ten times as much, with eBPF");
    let subjects: [(&str, usize, Measure); 5] = [
        ("links, per change", 500, links),
        ("addresses, per change", 2000, addresses),
        ("static routes, per change", 1500, static_routes),
        ("rules, per change", 500, rules),
        ("events, in all", 10_000, events),
    ];
    for (what, size, measure) in subjects {
        let (small, large) = (measure(size)?, measure(10 * size)?);
        report.figure(&format!("{} {what}: CPU", 10 * size), large[0], "ms");
        report.figure(&format!("{} {what}: heap", 10 * size), large[1], "MiB");
        report.at_most(&format!("CPU, against {size}"), large[0] / small[0], "times", LINEAR);
        report.at_most(&format!("heap, against {size}"), large[1] / small[1], "times", LINEAR);
    }
    Ok(())
}

fn per_change(node: &Node) -> Result<Cost> {
    let daemon = meter::daemon(node, "ebpf");
    let cpu = cpu_ms_during(&daemon.process, || {
        Changer::new(node)?.toggle_address(&daemon, CHANGES).map(drop)
    })?;
    Ok([cpu / CHANGES as f64, heap_at_rest(&daemon)?])
}

/// Memory is given back a moment after a view is published.
fn heap_at_rest(daemon: &Daemon) -> Result<f64> {
    sleep(QUIET);
    memory_mib(&daemon.process, "RssAnon")
}

fn links(count: usize) -> Result<Cost> {
    per_change(&meter::node_with_links(count))
}

/// Measures addresses that are all in the fingerprint. They are spread over links, since the kernel
/// keeps a link's addresses in a list.
fn addresses(count: usize) -> Result<Cost> {
    let node = Node::with_uplinks();
    node.batch(lines(0..40, |n| format!("link add hold{n} type bridge")));
    node.batch(lines(0..count, |n| format!("addr add {}/32 dev hold{}", host(n), n % 40)));
    per_change(&node)
}

/// Measures static routes, each of which is a path that a read looks up.
fn static_routes(count: usize) -> Result<Cost> {
    let node = Node::with_uplinks();
    node.batch(lines(0..count, |n| format!("route add {}/32 via {GATEWAY}", host(n))));
    per_change(&node)
}

fn rules(count: usize) -> Result<Cost> {
    let node = Node::with_uplinks();
    node.batch(lines(0..count, |n| format!("rule add to {}/32 lookup 100 pref 100", host(n))));
    per_change(&node)
}

/// Measures changes that are undone at once, each of which is attributed and written to the
/// history.
fn events(count: usize) -> Result<Cost> {
    const BURST: usize = 500;
    let node = Node::with_uplinks();
    let daemon = meter::daemon(&node, "ebpf");
    let burst = lines(0..BURST / 2, |n| {
        format!("addr add {0}/32 dev wan1\naddr del {0}/32 dev wan1", host(n))
    });
    let cpu = cpu_ms_during(&daemon.process, || {
        (0..count / BURST).for_each(|_| drop(node.batch(&burst)));
        sleep(QUIET * 8);
        Ok(())
    })?;
    // The memory of the last burst is given back after the next read.
    Changer::new(&node)?.toggle_address(&daemon, 2)?;
    Ok([cpu, heap_at_rest(&daemon)?])
}
