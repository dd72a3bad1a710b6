//! Measures the daemon while containers come and go.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use netdrift_tests::{Daemon, Node};

use super::latency::Changer;
use super::meter::{self, SOURCES, cpu_ms, ms};
use super::report::Report;

const PER_SECOND: u32 = 20;
/// The churn lasts long enough to include one periodic read.
const CHURN_SECONDS: u32 = 65;

/// `node` has 5,000 links.
pub fn run(report: &mut Report, node: &Node) -> Result<()> {
    report.heading("20 container starts and stops a second, 5,000 links present");
    let containers = Node::empty();
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0");
    let daemons = meter::side_by_side(node);
    let sample = |daemon: &Daemon| Ok((daemon.log().len(), cpu_ms(&daemon.process)?));
    let before: Vec<(usize, f64)> = daemons.iter().map(sample).collect::<Result<_>>()?;
    let (cycles, start) = (PER_SECOND * CHURN_SECONDS, Instant::now());
    churn(node, &containers, cycles)?;
    let elapsed = start.elapsed();
    report.figure("starts and stops a second", f64::from(cycles) / elapsed.as_secs_f64(), "");
    for ((events, daemon), (earlier, cpu_before)) in SOURCES.into_iter().zip(&daemons).zip(before) {
        let cpu = cpu_ms(&daemon.process)? - cpu_before;
        report.at_most(&format!("{events}: share of a core"), cpu / ms(elapsed) * 100.0, "%", 2.0);
        report.at_most(
            &format!("{events}: changes, transient ones too"),
            (daemon.log().len() - earlier) as f64,
            "",
            0.0,
        );
    }
    Ok(())
}

/// Starts and ends containers as Docker does: a veth pair is made and joins the bridge, and one end
/// moves away and comes up.
fn churn(node: &Node, containers: &Node, cycles: u32) -> Result<()> {
    let (mut starter, mut stopper, start) =
        (Changer::new(node)?, Changer::new(node)?, Instant::now());
    // A container lives for a second, so that the two do not overtake each other.
    for n in 0..cycles + PER_SECOND {
        if n < cycles {
            starter.send(&format!(
                "link add veth{n} up master docker0 type veth peer name eth{n}\nlink set eth{n} \
                 netns {} up",
                containers.pid()
            ))?;
        }
        if let Some(old) = n.checked_sub(PER_SECOND) {
            stopper.send(&format!("link del veth{old}"))?;
        }
        sleep((Duration::from_secs(1) * (n + 1) / PER_SECOND).saturating_sub(start.elapsed()));
    }
    Ok(())
}
