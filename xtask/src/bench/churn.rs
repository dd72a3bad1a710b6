//! Measures the daemon while containers come and go.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use netdrift_tests::Node;

use super::latency::Changer;
use super::meter::{self, SOURCES, cpu_ms_during, ms};
use super::report::Report;

const PER_SECOND: u32 = 20;
/// The churn lasts long enough to include one periodic read.
const CHURN_SECONDS: u32 = 65;

pub fn containers(report: &mut Report) -> Result<()> {
    report.heading("20 container starts and stops a second, 5,000 links present");
    let (node, containers) = (meter::node_with_links(5000), Node::empty());
    node.batch("link add docker0 up type bridge\naddr add 172.17.0.1/16 dev docker0");
    for events in SOURCES {
        let (daemon, start) = (meter::daemon(&node, events), Instant::now());
        let (cycles, earlier) = (PER_SECOND * CHURN_SECONDS, daemon.log().len());
        let cpu = cpu_ms_during(&daemon.process, || churn(&node, &containers, cycles))?;
        let elapsed = start.elapsed();
        report.figure(
            &format!("{events}: starts and stops a second"),
            f64::from(cycles) / elapsed.as_secs_f64(),
            "",
        );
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
