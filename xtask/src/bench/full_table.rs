//! Measures one change beside a router's full table.

use std::thread::sleep;

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node};

use super::latency::Changer;
use super::meter::{self, QUIET, SOURCES, cpu_ms_during, heap_mib, ms, percentile};
use super::raw_dump;
use super::report::Report;

const CHANGES: usize = 4;
const ADDRESS: [&str; 2] = ["addr add 203.0.113.7/24 dev wan0", "addr del 203.0.113.7/24 dev wan0"];
const DEFAULT_ROUTE: [&str; 2] =
    ["route replace default via 192.0.2.2", "route replace default via 192.0.2.1"];

pub fn run(report: &mut Report, full: &Node) -> Result<()> {
    report.heading("1,000,000 routes present");
    let empty = Node::with_uplinks();
    let dump = raw_dump::of_routes_ms(full)?;
    report.figure("a raw route dump", dump, "ms");
    for events in SOURCES {
        let (daemon, mut changer) = (meter::daemon(full, events), Changer::new(full)?);
        for (what, changes) in [("address", ADDRESS), ("default route", DEFAULT_ROUTE)] {
            let (cpu, slowest) = cost_of(&daemon, &mut changer, changes)?;
            report.figure(&format!("{events}: {what}: CPU"), cpu, "ms");
            report.at_most(&format!("{events}: {what}: CPU / a raw dump"), cpu / dump, "", 0.05);
            report.at_most(
                &format!("{events}: {what}: published after quiet"),
                slowest,
                "ms",
                20.0,
            );
        }
        let down = link_down(full, &daemon, &mut changer)?;
        report.at_most(
            &format!("{events}: link down: published after quiet"),
            down,
            "ms",
            1.5 * dump,
        );

        let plain = meter::daemon(&empty, events);
        for changes in [ADDRESS, DEFAULT_ROUTE] {
            cost_of(&plain, &mut Changer::new(&empty)?, changes)?;
        }
        link_down(&empty, &plain, &mut Changer::new(&empty)?)?;
        let more = heap_mib(&daemon.process)? - heap_mib(&plain.process)?;
        report.at_most(&format!("{events}: heap, more than with none"), more, "MiB", 0.25);
    }
    Ok(())
}

/// Returns the mean CPU time of a change, including its writes. It then makes as many changes again
/// while polling, and also returns how long after `quiet` the slowest was published.
fn cost_of(daemon: &Daemon, changer: &mut Changer, changes: [&str; 2]) -> Result<(f64, f64)> {
    let before = daemon.fingerprint_changes();
    let cpu = cpu_ms_during(&daemon.process, || {
        for change in changes.iter().cycle().take(CHANGES) {
            changer.send(change)?;
            sleep(QUIET * 3);
        }
        Ok(())
    })?;
    ensure!(daemon.fingerprint_changes() == before + CHANGES as f64, "a change was not published");
    let times = changer.toggle(daemon, changes, CHANGES)?;
    Ok((cpu / CHANGES as f64, percentile(times, 100) - ms(QUIET)))
}

/// Measures an uplink that goes down. The table's routes lead through the other uplink, and so they
/// stay.
fn link_down(node: &Node, daemon: &Daemon, changer: &mut Changer) -> Result<f64> {
    let mut times: Vec<f64> = Vec::new();
    for _ in 0..CHANGES {
        times.push(changer.time(daemon, "link set wan1 down")?);
        changer.time(daemon, "link set wan1 up")?;
        node.wait_for_carrier("wan1");
        sleep(QUIET * 4);
    }
    Ok(percentile(times, 100) - ms(QUIET))
}
