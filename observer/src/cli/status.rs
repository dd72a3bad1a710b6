//! `netdrift status` prints the daemon's state and its open findings, or the undo script.

use anyhow::Result;

use super::options::{JsonOption, SocketOption};
use super::outcome::Outcome;
use super::terminal::{self, Cell, Tone, local_time, table};
use super::{client, findings};
use crate::kernel::event_status::{EventSource, Hook};
use crate::model::findings::Finding;
use crate::model::findings::kind::FindingKind;
use crate::serve::advice;
use crate::serve::protocol::{Reply, Request, Status, main_paths};

#[derive(clap::Args)]
pub struct Options {
    /// Print a shell script that brings the baseline back. Nothing is run.
    #[arg(long, conflicts_with = "json")]
    undo: bool,
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

pub fn run(options: &Options) -> Result<Outcome> {
    let Reply::Status(status) = options.socket.ask(&Request::Status)?.next()? else {
        return Err(client::other_version());
    };
    if options.undo {
        terminal::print(&(status.undo.join("\n") + "\n"))?;
    } else {
        options.output.print(&*status, text)?;
    }
    Ok(Outcome::fine_if(status.findings.is_empty() && is_all_checked(&status)))
}

fn is_all_checked(status: &Status) -> bool {
    status.checks.values().all(|check| check.success)
}

fn text(status: &Status) -> String {
    let body = match status.findings.first() {
        None if !is_all_checked(status) => "No findings, but not every check could be made.".into(),
        None => match status.baseline.as_ref().and_then(|baseline| baseline.learning_until) {
            Some(until) => format!(
                "No drift. Until {}, every change but an outage joins the baseline.",
                local_time(until)
            ),
            None => Tone::Good.paint("No drift."),
        },
        Some(_) => {
            let omitted = status.omitted_findings;
            let more = if omitted > 0 { format!("and {omitted} more\n") } else { String::new() };
            let all: Vec<&Finding> = status.findings.iter().collect();
            let advice = advice::next_step(&all, &status.undo, &accept_command(status));
            format!("{}{more}\n{advice}", findings::full(&status.findings))
        }
    };
    let unwatched: String = status.unwatched.values().map(|why| format!("{why}.\n")).collect();
    format!("{}\n{body}\n{unwatched}", table(&overview(status)))
}

/// Returns the command that accepts the drift that was printed, and nothing that happens later.
fn accept_command(status: &Status) -> String {
    // No digest covers a guest's port or a MAC in use, so the guarded command would leave those findings open.
    let is_left = |finding: &Finding| {
        finding.kind == FindingKind::PortDetached || finding.is_outside_snapshot()
    };
    match status.findings.iter().any(is_left) {
        true => "netdrift accept".into(),
        false => format!("netdrift accept --fingerprint {}", status.digest),
    }
}

/// Returns the rows that are printed above the findings.
fn overview(status: &Status) -> Vec<Vec<Cell>> {
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    let mut row = |title: &str, tone: Tone, text: String| {
        rows.push(vec![Tone::Bold.cell(title), tone.cell(text)])
    };
    let changed =
        status.last_change.map(|time| format!(", since {}", local_time(time))).unwrap_or_default();
    row("fingerprint", Tone::Plain, format!("{}{changed}", status.fingerprint));
    if let Some(baseline) = &status.baseline {
        let (tone, when) = match baseline.learning_until {
            Some(until) => (Tone::Warning, format!("until {}", local_time(until))),
            None => (Tone::Plain, local_time(baseline.taken)),
        };
        row("baseline", tone, format!("{}, {} {when}", baseline.fingerprint, baseline.state));
    }
    match (status.events.source, status.events.hooks.get(&Hook::Filter)) {
        (EventSource::Netlink, Some(filter)) => row(
            "events",
            Tone::Warning,
            format!("netlink, so actors are unknown: {}", filter.detail),
        ),
        (source, _) => row("events", Tone::Plain, source.to_string()),
    }
    for path in main_paths(&status.snapshot) {
        let tone = if path.reachable { Tone::Plain } else { Tone::Bad };
        row("path", tone, format!("{}: {}", path.destination, path.route));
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
