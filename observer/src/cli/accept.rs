//! `netdrift accept`.

use anyhow::{Result, ensure};

use super::client::{self, Failure};
use super::findings;
use super::options::{JsonOption, SocketOption, parse_actor};
use super::outcome::{Outcome, complain};
use super::terminal::Tone;
use crate::config::{SubjectPattern, values};
use crate::kernel::own_process::own_actor;
use crate::model::checks::acceptance::selection::Selection;
use crate::model::checks::finding::Finding;
use crate::model::limits::Limit;
use crate::serve::protocol::{AcceptOptions, Acceptance, Reply, Request, Waiting};

const LONGEST_REASON: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// Only findings whose subject matches one of these globs, such as '* mtu'
    #[arg(value_name = "PATTERN", value_parser = values::parse::<SubjectPattern>)]
    patterns: Vec<SubjectPattern>,
    /// Only findings of this login, unit or process name
    #[arg(long, value_name = "ACTOR", value_parser = parse_actor)]
    by: Option<String>,
    /// List what would be accepted, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Why, for the history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only if the network still has this digest, or this fingerprint and only what that covers
    #[arg(long, value_name = "FINGERPRINT")]
    fingerprint: Option<String>,
    #[command(flatten)]
    socket: SocketOption,
    #[command(flatten)]
    output: JsonOption,
}

pub fn run(options: Options) -> Result<Outcome> {
    let Options { patterns, by, dry_run, reason, fingerprint, socket, output } = options;
    let most = Limit::Series.most();
    ensure!(patterns.len() <= most, "there are more than the limit of {most} patterns");
    let reason = reason.map(|typed| typed.split_whitespace().collect::<Vec<&str>>().join(" "));
    ensure!(
        reason.as_ref().is_none_or(|text| text.chars().count() <= LONGEST_REASON),
        "the reason is longer than the limit of {LONGEST_REASON} characters"
    );
    let reason = reason.filter(|text| !text.is_empty()).map(|text| text.as_str().into());
    let fingerprint = fingerprint.map(|typed| typed.trim().to_lowercase());
    let selection = Selection { patterns: patterns.into_iter().map(|own| own.0).collect(), by };
    let is_everything = selection.is_everything();
    let is_plain = is_everything && !dry_run && reason.is_none();
    let options = Box::new(AcceptOptions { selection, dry_run, reason, client: own_actor() });
    let reply = match socket
        .ask(&Request::AcceptWith { fingerprint: fingerprint.clone(), options })?
        .next()
    {
        // A daemon of release 0.1.0 may run on after an upgrade.
        Err(error) if is_plain && error.downcast_ref() == Some(&Failure::OlderDaemon) => {
            socket.ask(&Request::Accept { fingerprint: fingerprint.clone() })?.next()?
        }
        reply => reply?,
    };
    match reply {
        Reply::Acceptance(acceptance) => {
            output.print(&*acceptance, |acceptance| text(acceptance, dry_run))?;
            let has_match = is_everything || !acceptance.accepted.is_empty();
            if !has_match && acceptance.waiting.is_empty() {
                complain(
                    "nothing was accepted: no finding matches. A pattern has to match a whole subject.",
                );
            }
            Ok(Outcome::fine_if(has_match))
        }
        Reply::Accepted(baseline) => {
            output.print(&baseline, |own| format!("The baseline is now {}.\n", own.fingerprint))?;
            Ok(Outcome::Fine)
        }
        Reply::Moved(present) => {
            let wanted = fingerprint.unwrap_or_default();
            complain(&format!("nothing was accepted: the fingerprint is {present}, not {wanted}"));
            Ok(Outcome::NotFine)
        }
        _ => Err(client::unexpected()),
    }
}

fn text(acceptance: &Acceptance, dry_run: bool) -> String {
    let list = |title: &str, own: &[Finding]| match own.is_empty() {
        true => String::new(),
        false => format!("{}\n{}\n", Tone::Bold.paint(title), findings::brief(own)),
    };
    let mut text = list(if dry_run { "Would accept:" } else { "Accepted:" }, &acceptance.accepted);
    text += &list(if dry_run { "Would leave open:" } else { "Still open:" }, &acceptance.left);
    for Waiting { subject, link } in &acceptance.waiting {
        text += &format!("`{subject}` needs the new link {link}, so accept both.\n");
    }
    text + &match acceptance.baseline.as_ref().filter(|_| acceptance.stored) {
        Some(baseline) => format!("The baseline is now {}.\n", baseline.fingerprint),
        None => "The baseline is unchanged.\n".to_owned(),
    }
}
