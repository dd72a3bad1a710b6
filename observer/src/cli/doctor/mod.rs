//! `netdrift doctor`.

mod diagnosis;
mod networks;
mod node;
mod scheduler;
mod sections;
mod service;
mod skipped;

use anyhow::Result;
use serde::Serialize;

use self::diagnosis::{Diagnosis, Grade, NodeReading};
use super::options::{ConfigOption, JsonOption};
use super::outcome::Outcome;
use super::terminal::{Cell, Tone, plain, table};
use crate::model::facts::coverage::Coverage;
use crate::reader::Reader;
use crate::schedulers;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    output: JsonOption,
}

#[derive(Serialize)]
struct Diagnoses {
    checks: Vec<Diagnosis>,
    /// Apart, since scripts take every check that is not `ok` for a problem.
    skipped: Vec<Diagnosis>,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let config = options.config.load()?;
    let network = Reader::default().read(&config.scope)?.into_whole()?;
    let reading = NodeReading {
        network: &network,
        coverage: &Coverage::of(&network, &config.scope),
        scope: &config.scope,
    };
    let mut checks = node::ebpf();
    checks.extend([
        node::bridge(&reading),
        node::br_netfilter(&reading),
        node::cni_plugins(&reading),
    ]);
    checks.extend(sections::all(&reading));
    checks.extend(networks::egress(&reading));
    checks.extend(networks::paths(&reading));
    checks.extend(networks::declared(&reading));
    for scheduler in schedulers::configured(&config) {
        checks.extend(scheduler::diagnose(&*scheduler, &reading)?);
    }
    checks.extend(skipped::by_config(&config));
    let outcome = Outcome::fine_if(checks.iter().all(|check| check.result != Grade::Fail));
    let (skipped, checks) = checks.into_iter().partition(|check| check.result == Grade::Skip);
    options.output.print(&Diagnoses { checks, skipped }, text)?;
    Ok(outcome)
}

fn text(report: &Diagnoses) -> String {
    let rows = report.checks.iter().chain(&report.skipped).flat_map(|check| {
        let tone = match check.result {
            Grade::Ok => Tone::Good,
            Grade::Warn => Tone::Warning,
            Grade::Fail => Tone::Bad,
            Grade::Skip => Tone::Dim,
        };
        let fix = check
            .fix
            .as_ref()
            .map(|fix| vec![plain(""), plain(""), Tone::Bold.cell(format!("fix: {fix}"))]);
        std::iter::once(vec![tone.cell(check.result), plain(&check.name), plain(&check.detail)])
            .chain(fix)
    });
    table(&rows.collect::<Vec<Vec<Cell>>>())
}
