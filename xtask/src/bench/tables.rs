//! One change beside a large table: a router's full one, and many routes that are watched.

use std::thread::sleep;

use anyhow::{Result, ensure};
use netdrift_tests::{Daemon, Node, bgp_routes};

use super::latency::Changer;
use super::meter::{self, GATEWAY, QUIET, SOURCES, cpu_ms_during, memory_mib, ms, percentile};
use super::raw_dump;
use super::report::Report;

const CHANGES: usize = 10;
const WATCHED_ROUTES: usize = 90_000;
/// The target for the CPU time of one change beside many watched routes.
const WATCHED_CHANGE_MS: f64 = 180.0;
const ADDRESS: [&str; 2] = ["addr add 203.0.113.7/24 dev wan0", "addr del 203.0.113.7/24 dev wan0"];
const DEFAULT_ROUTE: [&str; 2] =
    ["route replace default via 192.0.2.2", "route replace default via 192.0.2.1"];

pub fn full(report: &mut Report) -> Result<()> {
    report.heading("1,000,000 routes present");
    let (empty, full) = (Node::with_uplinks(), meter::router());
    let dump = raw_dump::of_routes_ms(&full)?;
    report.figure("a raw route dump", dump, "ms");
    for events in SOURCES {
        let (daemon, mut changer) = (meter::daemon(&full, events), Changer::new(&full)?);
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
        let down = link_down(&full, &daemon, &mut changer)?;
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
        let more = memory_mib(&daemon.process, "RssAnon")? - memory_mib(&plain.process, "RssAnon")?;
        report.at_most(&format!("{events}: heap, more than with none"), more, "MiB", 0.25);
    }
    Ok(())
}

pub fn watched(report: &mut Report) -> Result<()> {
    report.heading("90,000 watched routes, of which one changes");
    let node = Node::with_uplinks();
    node.batch(bgp_routes(0..WATCHED_ROUTES, GATEWAY));
    let changes =
        [2, 1].map(|host| format!("route replace 11.100.7.0/24 via 192.0.2.{host} proto bgp"));
    for events in SOURCES {
        let config = "[debounce]\n[watch]\nroutes = [\"11.0.0.0/8\", \"12.0.0.0/8\"]";
        let mut daemon =
            Daemon::on(&node).named(events, Daemon::PORT).config(config).events(events).start();
        meter::wait_until_idle()?;
        let (cpu, slowest) =
            cost_of(&daemon, &mut Changer::new(&node)?, changes.each_ref().map(|own| &**own))?;
        report.at_most(&format!("{events}: CPU"), cpu, "ms", WATCHED_CHANGE_MS);
        report.figure(&format!("{events}: published after quiet"), slowest, "ms");
        let peak = memory_mib(&daemon.process, "VmHWM")?;
        report.at_most(
            &format!("{events}: resident at the peak, since the start"),
            peak,
            "MiB",
            100.0,
        );
        daemon.restart();
        let restarted = memory_mib(&daemon.process, "VmHWM")?;
        report.figure(&format!("{events}: resident at the peak of a restart"), restarted, "MiB");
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
