//! `netdrift doctor` reads the node once, checks it and says how to fix what is wrong.
//!
//! Each check returns a `Diagnosis`. `node` checks what the kernel and the machine offer, `service`
//! tries eBPF under the limits of the systemd unit, `networks` checks egress, paths and the declared
//! networks, and `names` finds the names in the config that match nothing. This file checks the
//! sections and the schedulers, lists what programs manage and what the config leaves unchecked, and prints the report.

mod diagnosis;
mod names;
mod networks;
mod node;
mod service;

use anyhow::Result;
use serde::Serialize;

use self::diagnosis::{Diagnosis, Grade, NodeReading};
use super::options::{ConfigOption, JsonOption, SocketOption};
use super::outcome::Outcome;
use super::terminal::{Cell, Tone, plain, table};
use crate::config::Config;
use crate::model::facts::basis::Basis;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::snapshot::{SectionSummary, Snapshot};
use crate::model::findings::kind::{Severity, Source};
use crate::model::managed::report::recognised;
use crate::model::network::name::Name;
use crate::reader::Reader;
use crate::schedulers;
use crate::schedulers::interface::{Diagnosed, Scheduler};
use crate::sections::describe;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

#[derive(Serialize)]
struct Diagnoses {
    checks: Vec<Diagnosis>,
    /// Skipped checks are listed apart, since scripts treat every entry of `checks` that is not
    /// `ok` as a problem.
    skipped: Vec<Diagnosis>,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let mut config = options.config.load()?;
    config.scope.learnt = options.socket.learnt();
    let network = Reader::default().read(&config.scope)?.into_complete()?;
    let reading = NodeReading {
        network: &network,
        coverage: &Coverage::new(&network, &config.scope),
        scope: &config.scope,
    };
    let mut checks = node::ebpf();
    checks.extend([
        node::bridge(&reading),
        node::br_netfilter(&reading),
        node::cni_plugins(&reading),
    ]);
    checks.extend(diagnose_sections(&reading));
    checks.extend(networks::egress(&reading));
    checks.extend(networks::paths(&reading));
    checks.extend(networks::declared(&reading));
    let programs = recognised(&network, reading.coverage, &config.scope).into_iter();
    checks.extend(programs.map(|(program, things)| {
        Grade::Ok
            .diagnosis(format!("managed by {program}"), format!("left out: {}", things.join("; ")))
    }));
    checks.extend(names::unmatched(&config, &network));
    for scheduler in schedulers::configured(&config) {
        checks.extend(diagnose_scheduler(&*scheduler, &reading)?);
    }
    checks.extend(skipped_by_config(&config));
    let outcome = Outcome::fine_if(checks.iter().all(|check| check.result != Grade::Fail));
    let (skipped, checks) = checks.into_iter().partition(|check| check.result == Grade::Skip);
    options.output.print(&Diagnoses { checks, skipped }, text)?;
    Ok(outcome)
}

/// Checks that each section can be read. The daemon reads the sections with no capabilities, so it
/// may fail where doctor succeeds as root.
fn diagnose_sections(reading: &NodeReading) -> Vec<Diagnosis> {
    let snapshot = Snapshot::new(Basis::new(reading.network, reading.scope));
    let sections =
        snapshot.sections.iter().filter_map(|(name, section)| diagnose_section(name, section));
    let warnings = snapshot.sections.keys().filter_map(|name| {
        let (problem, fix) = describe(name).warning(reading.network)?;
        Some(Grade::Warn.diagnosis(name, problem).with_fix(fix))
    });
    let unwatched = reading.network.unwatched.iter().map(|(name, why)| {
        let fix = "sudo netdrift doctor; the daemon needs the capability in AmbientCapabilities";
        Grade::Warn.diagnosis(format!("section {name}"), why).with_fix(fix)
    });
    sections.chain(warnings).chain(unwatched).chain(flawed_lists(reading)).collect()
}

/// Warns of each list whose file does not do what it appears to, such as a `resolv.conf` with a line
/// that glibc ignores. That is no drift if the baseline has it too.
fn flawed_lists<'a>(reading: &'a NodeReading) -> impl Iterator<Item = Diagnosis> + use<'a> {
    reading.network.sections.iter().flat_map(|(title, section)| {
        section.facts.iter().filter_map(move |(name, fact)| {
            let list = fact.value.reading.as_ref().filter(|list| !list.flaws.is_empty())?;
            let diagnosis = Grade::Warn.diagnosis(format!("{title} {name}"), list.flaws.join("; "));
            Some(diagnosis.with_fix(format!("correct {}", fact.locations.join(", "))))
        })
    })
}

fn diagnose_section(name: &Name, section: &SectionSummary) -> Option<Diagnosis> {
    let (title, description) = (format!("section {name}"), describe(name));
    match &section.error {
        Some(why) => Some(Grade::Fail.diagnosis(title, why).with_fix(description.remedy())),
        None => {
            description.summary(&section.facts).map(|summary| Grade::Ok.diagnosis(title, summary))
        }
    }
}

/// Compares the scheduler's view of the node with the read, and adds the warnings about its config.
fn diagnose_scheduler(scheduler: &dyn Scheduler, reading: &NodeReading) -> Result<Vec<Diagnosis>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let name = scheduler.source();
    let to_diagnosis = |Diagnosed { finding, fix }| {
        let grade = if finding.severity == Severity::Info { Grade::Warn } else { Grade::Fail };
        Diagnosis { fix, ..grade.diagnosis(format!("{name} {}", finding.kind), finding.message) }
    };
    let check = scheduler.check_once(reading.network, reading.coverage, &reading.scope.declared);
    let mut diagnoses = match runtime.block_on(check) {
        Ok(findings) if findings.is_empty() => {
            vec![Grade::Ok.diagnosis(name, "its view of this node is right")]
        }
        Ok(findings) => findings.into_iter().map(to_diagnosis).collect(),
        Err(error) => {
            vec![
                Grade::Fail
                    .diagnosis(name, format!("{error:#}"))
                    .with_fix(scheduler.advice_on_failure()),
            ]
        }
    };
    let warnings = scheduler.warnings(&reading.scope.declared).into_iter();
    diagnoses
        .extend(warnings.map(|warning| Grade::Warn.diagnosis(format!("{name} config"), warning)));
    Ok(diagnoses)
}

/// Lists the checks that were not made because the config ignores or omits their subject.
fn skipped_by_config(config: &Config) -> Vec<Diagnosis> {
    let (scope, declared) = (&config.scope, &config.scope.declared);
    let sections = scope.ignored_sections.iter();
    let mut skipped: Vec<Diagnosis> = sections
        .map(|name| Grade::Skip.diagnosis(format!("section {name}"), "it is in ignore.sections"))
        .collect();
    if declared.networks.is_empty() && declared.floating.is_empty() {
        skipped.push(
            Grade::Skip.diagnosis("networks", "the config has no [[network]] or [[floating]]"),
        );
    }
    let configured: Vec<Source> =
        schedulers::configured(config).map(|scheduler| scheduler.source()).collect();
    let others = Source::ALL.iter().filter(|source| {
        !Source::CHECKED_AT_EACH_READ.contains(source) && !configured.contains(source)
    });
    skipped.extend(
        others.map(|source| Grade::Skip.diagnosis(source, format!("the config has no [{source}]"))),
    );
    skipped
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
