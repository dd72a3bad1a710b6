//! What one message costs, with few and with ten times as many routes and addresses present, and what
//! a long stream of messages costs.

use std::thread::sleep;

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node, host, lines};

use super::latency::Changer;
use super::meter::{self, QUIET, cpu_ms_during};
use super::report::Report;

/// The small node has this many addresses, and as many routes with a source address and with a
/// nexthop object.
const FEW: usize = 1000;
/// The largest ratio of two costs that counts as equal. It leaves room for noise and for deeper
/// trees.
const ABOUT_THE_SAME: f64 = 1.5;
/// The most that ten times as many messages may cost. It leaves room for noise.
const LINEAR: f64 = 15.0;
/// There are few enough rounds for the daemon to follow every message.
const ROUNDS: usize = 7;
/// With this config no change settles during the run, so only the handling of messages is timed.
const CONFIG: &str = "[debounce]\nquiet = \"1h\"\n[watch]\nroutes = [\"10.0.0.0/8\"]";

/// Each kind of message has a number of repeats that fits in the ring buffer, and a pair of
/// commands. The pair changes something watched that nothing else depends on, and undoes that.
const KINDS: [(&str, usize, &str); 5] = [
    ("link", 300, "link set spare0 up\nlink set spare0 down\n"),
    ("address", 1000, "addr add 203.0.113.1/32 dev spare0\naddr del 203.0.113.1/32 dev spare0\n"),
    ("route", 1000, "route add 10.200.0.0/16 via 192.0.2.1\nroute del 10.200.0.0/16\n"),
    ("rule", 1000, "rule add pref 100 fwmark 1 lookup 7\nrule del pref 100\n"),
    ("nexthop", 1000, "nexthop add id 2 via 192.0.2.2 dev wan0\nnexthop del id 2\n"),
];

pub fn run(report: &mut Report) -> Result<()> {
    report.heading("One message, with eBPF");
    let daemons = [FEW, 10 * FEW].map(daemon_among);
    for (kind, pairs, pair) in KINDS {
        // The two daemons take turns, so that the machine's changing speed affects both alike.
        let mut fastest: [f64; 2] = [f64::INFINITY; 2];
        for _ in 0..ROUNDS {
            for (daemon, fastest) in daemons.iter().zip(&mut fastest) {
                *fastest = fastest.min(microseconds_each(daemon, kind, pair, pairs)?);
            }
        }
        let [few, many] = fastest;
        report.figure(&format!("{kind}, with {} routes and {FEW} addresses", 2 * FEW), few, "µs");
        report.figure(&format!("{kind}, with ten times as many"), many, "µs");
        report.at_most(
            &format!("{kind}, one against the other"),
            many / few,
            "times",
            ABOUT_THE_SAME,
        );
    }
    drop(daemons);
    let ((few_ms, few_mib), (many_ms, many_mib)) = (stream(10_000)?, stream(100_000)?);
    report.figure("100,000 recorded events: CPU", many_ms, "ms");
    report.figure("100,000 recorded events: heap", many_mib, "MiB");
    report.at_most("their CPU, against a tenth's", many_ms / few_ms, "times", LINEAR);
    report.at_most("their heap, against a tenth's", many_mib / few_mib, "times", LINEAR);
    Ok(())
}

/// Makes changes that are undone at once, each of which is attributed and written to the history.
/// Returns the CPU time for all of them, and the heap afterwards.
fn stream(count: usize) -> Result<(f64, f64)> {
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
    // The memory of the last burst is given back a moment after the next read.
    Changer::new(&node)?.toggle_address(&daemon, 2)?;
    sleep(QUIET);
    Ok((cpu, meter::heap_mib(&daemon.process)?))
}

fn daemon_among(count: usize) -> Daemon {
    let node = Node::with_uplinks();
    node.batch("link add spare0 type bridge\nnexthop add id 1 via 198.51.100.1 dev wan1");
    node.batch(lines(0..20, |n| format!("link add hold{n} type bridge")));
    node.batch(lines(0..count, |n| {
        let [address, first, second] = [0, 1, 2].map(|part| host(3 * n + part));
        format!(
            "addr add {address}/32 dev hold{}\nroute add {first} nhid 1\n\
             route add {second} via 192.0.2.1 src 192.0.2.10",
            n % 20
        )
    }));
    Daemon::on(&node).config(CONFIG).events("ebpf").start()
}

/// Returns the daemon's CPU time for each message. It is paused while they are made, so that
/// wake-ups do not count.
fn microseconds_each(daemon: &Daemon, kind: &str, pair: &str, pairs: usize) -> Result<f64> {
    let selector = format!("netdrift_events_total{{object=\"{kind}\"}}");
    let before = daemon.metric(&selector);
    daemon.process.pause();
    daemon.node().batch(pair.repeat(pairs));
    let cpu = cpu_ms_during(&daemon.process, || {
        daemon.process.resume();
        sleep(QUIET);
        Ok(())
    })?;
    let messages = daemon.metric(&selector) - before;
    ensure!(messages >= 2.0 * pairs as f64, "the daemon took only {messages} messages");
    ensure!(daemon.metric("netdrift_events_lost_total") == 0.0, "events were lost");
    Ok(cpu * 1e3 / messages)
}
