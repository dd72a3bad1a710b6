//! `netdrift doctor`.

mod diagnosis;
mod networks;
mod node;

use anyhow::Result;
use serde::Serialize;

use self::diagnosis::{Diagnosis, Grade, NodeReading};
use super::options::{ConfigOption, JsonOption};
use super::outcome::Outcome;
use super::terminal::{Cell, Tone, plain, table};
use crate::config::NomadConfig;
use crate::kernel::reader::Reader;
use crate::model::checks::finding::{Finding, Severity};
use crate::model::facts::coverage::Coverage;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    output: JsonOption,
}

#[derive(Serialize)]
struct Report {
    checks: Vec<Diagnosis>,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let config = options.config.load()?;
    let network = Reader::default().read(&config.scope)?.network;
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
    checks.extend(networks::egress(&reading));
    checks.extend(networks::declared(&reading));
    if let Some(nomad) = &config.nomad {
        checks.extend(check_nomad(nomad, &reading)?);
    }
    let outcome = Outcome::fine_if(checks.iter().all(|check| check.result != Grade::Fail));
    options.output.print(&Report { checks }, text)?;
    Ok(outcome)
}

fn check_nomad(config: &NomadConfig, reading: &NodeReading) -> Result<Vec<Diagnosis>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let check = |finding: &Finding| {
        let grade = if finding.severity == Severity::Info { Grade::Warn } else { Grade::Fail };
        grade.of(format!("nomad {}", finding.kind), &finding.message)
    };
    Ok(
        match runtime.block_on(crate::nomad::check_once(
            config,
            reading.network,
            reading.coverage,
            &reading.scope.declared,
        )) {
            Ok(findings) if findings.is_empty() => {
                vec![Grade::Ok.of("nomad", "its view of this node is right")]
            }
            Ok(findings) => findings.iter().map(check).collect(),
            Err(error) => vec![
                Grade::Fail
                    .of("nomad", format!("{error:#}"))
                    .fix("check the [nomad] section, and `nomad node status -self`"),
            ],
        },
    )
}

fn text(report: &Report) -> String {
    let rows = report.checks.iter().flat_map(|check| {
        let tone = match check.result {
            Grade::Ok => Tone::Good,
            Grade::Warn => Tone::Warning,
            Grade::Fail => Tone::Bad,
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
