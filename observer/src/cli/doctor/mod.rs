//! `netdrift doctor`.

mod networks;
mod node;

use anyhow::Result;
use serde::Serialize;

use super::terminal::{Cell, Tone, plain, table};
use super::{ConfigOption, JsonOption, Outcome};
use crate::config::NomadConfig;
use crate::kernel::reader::Reader;
use crate::model::checks::finding::{Finding, Severity};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::Network;
use crate::model::words::words;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    output: JsonOption,
}

words! {
    Verdict { Ok = "ok", Warn = "warn", Fail = "fail" }
}

#[derive(Serialize)]
struct Check {
    name: String,
    result: Verdict,
    detail: String,
    fix: Option<String>,
}

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

impl Verdict {
    fn of(self, name: impl ToString, detail: impl ToString) -> Check {
        Check { name: name.to_string(), result: self, detail: detail.to_string(), fix: None }
    }
}

impl Check {
    fn fix(self, fix: impl ToString) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}

/// The node as one read found it.
struct Patient<'a> {
    network: &'a Network,
    coverage: &'a Coverage,
    scope: &'a Scope,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let config = options.config.load()?;
    let network = Reader::default().read(&config.scope)?.network;
    let patient = Patient {
        network: &network,
        coverage: &Coverage::of(&network, &config.scope),
        scope: &config.scope,
    };
    let mut checks = node::ebpf();
    checks.extend([
        node::bridge(&patient),
        node::br_netfilter(&patient),
        node::cni_plugins(&patient),
    ]);
    checks.extend(networks::egress(&patient));
    checks.extend(networks::declared(&patient));
    if let Some(nomad) = &config.nomad {
        checks.extend(check_nomad(nomad, &patient)?);
    }
    let outcome = Outcome::fine_if(checks.iter().all(|check| check.result != Verdict::Fail));
    options.output.print(&Report { checks }, text)?;
    Ok(outcome)
}

fn check_nomad(config: &NomadConfig, patient: &Patient) -> Result<Vec<Check>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let check = |finding: &Finding| {
        let verdict =
            if finding.severity == Severity::Info { Verdict::Warn } else { Verdict::Fail };
        verdict.of(format!("nomad {}", finding.kind), &finding.message)
    };
    Ok(
        match runtime.block_on(crate::nomad::check_once(
            config,
            patient.network,
            patient.coverage,
            &patient.scope.declared,
        )) {
            Ok(findings) if findings.is_empty() => {
                vec![Verdict::Ok.of("nomad", "its view of this node is right")]
            }
            Ok(findings) => findings.iter().map(check).collect(),
            Err(error) => vec![
                Verdict::Fail
                    .of("nomad", format!("{error:#}"))
                    .fix("check the [nomad] section, and `nomad node status -self`"),
            ],
        },
    )
}

fn text(report: &Report) -> String {
    let rows = report.checks.iter().flat_map(|check| {
        let tone = match check.result {
            Verdict::Ok => Tone::Good,
            Verdict::Warn => Tone::Warning,
            Verdict::Fail => Tone::Bad,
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
