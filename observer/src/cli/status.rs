//! `netdrift status`.

use anyhow::Result;

use super::client;
use super::options::{JsonOption, SocketOption};
use super::outcome::Outcome;
use super::terminal::{Cell, Tone, local_time, plain, sign, table};
use crate::kernel::event_status::{EventSource, Hook};
use crate::model::checks::drift::describe_drift;
use crate::model::checks::finding::{Finding, Severity};
use crate::model::facts::diff::Action;
use crate::model::network::path::Purpose;
use crate::serve::protocol::{Reply, Request, Status};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let Reply::Status(status) = options.socket.ask(&Request::Status)?.next()? else {
        return Err(client::unexpected());
    };
    options
        .output
        .print(&*status, |status| format!("{}\n{}", table(&overview(status)), findings(status)))?;
    Ok(Outcome::fine_if(
        status.findings.is_empty() && status.checks.values().all(|check| check.success),
    ))
}

fn overview(status: &Status) -> Vec<Vec<Cell>> {
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    let mut row = |title: &str, tone: Tone, text: String| {
        rows.push(vec![Tone::Bold.cell(title), tone.cell(text)])
    };
    let changed =
        status.last_change.map(|time| format!(", since {}", local_time(time))).unwrap_or_default();
    row("fingerprint", Tone::Plain, format!("{}{changed}", status.fingerprint));
    if let Some(baseline) = &status.baseline {
        row(
            "baseline",
            Tone::Plain,
            format!("{}, {} {}", baseline.fingerprint, baseline.state, local_time(baseline.taken)),
        );
    }
    match (status.events.source, status.events.hooks.get(&Hook::Filter)) {
        (EventSource::Netlink, Some(filter)) => row(
            "events",
            Tone::Warning,
            format!("netlink, so actors are unknown: {}", filter.detail),
        ),
        (source, _) => row("events", Tone::Plain, source.to_string()),
    }
    // Most nodes lack one family, which is no fault, and a lost path has its finding.
    for path in status.snapshot.paths.iter().filter(|path| path.is_prominent()) {
        if path.reachable || path.purpose != Purpose::Internet {
            let tone = if path.reachable { Tone::Plain } else { Tone::Bad };
            row("path", tone, format!("{}: {}", path.destination, path.way));
        }
    }
    for network in &status.networks {
        match network.matches.first() {
            Some(holding) => {
                row("network", Tone::Good, format!("{}: ready, {holding}", network.name))
            }
            None => row("network", Tone::Bad, format!("{}: not ready", network.name)),
        }
    }
    for state in &status.floating {
        row(
            "floating",
            if state.held == Some(true) { Tone::Good } else { Tone::Plain },
            format!("{}: {state}", state.floating.name),
        );
    }
    for (source, why) in
        status.checks.iter().filter_map(|(source, check)| Some((source, check.error.as_ref()?)))
    {
        row("failed check", Tone::Bad, format!("{source}: {why}"));
    }
    rows
}

fn findings(status: &Status) -> String {
    if status.findings.is_empty() {
        let all_checked = status.checks.values().all(|check| check.success);
        return if all_checked {
            Tone::Good.paint("No drift.")
        } else {
            "No findings, but not every check could be made.".into()
        } + "\n";
    }
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    for finding in &status.findings {
        let change = finding.change();
        rows.push(finding_row(finding, change.as_ref().map(|change| change.action)));
        match change {
            Some(change) if change.action == Action::Changed => {
                rows.push(vec![plain(""), Tone::Dim.cell(describe_drift(&change))]);
            }
            // The row says all that the message does.
            Some(_) => {}
            None => rows.push(vec![plain(""), plain(&finding.message)]),
        }
    }
    if status.omitted_findings > 0 {
        rows.push(vec![plain(""), plain(format!("and {} more", status.omitted_findings))]);
    }
    let drifted = status.findings.iter().any(|finding| finding.change().is_some());
    table(&rows)
        + if drifted {
            "\nUndo the drift, or run `netdrift accept` if it is intended.\n"
        } else {
            ""
        }
}

/// `action` is for a difference from the baseline.
fn finding_row(finding: &Finding, action: Option<Action>) -> Vec<Cell> {
    let severity = match finding.severity {
        Severity::Critical => Tone::Bad,
        Severity::Warning => Tone::Warning,
        Severity::Info => Tone::Plain,
    };
    let (mark, tone) = action.map_or(("!", severity), sign);
    let when_and_who = format!("{} by {}", local_time(finding.since), finding.actor);
    vec![
        tone.cell(mark),
        tone.cell(&finding.subject),
        severity.cell(finding.severity),
        plain(&finding.kind),
        plain(when_and_who),
    ]
}
