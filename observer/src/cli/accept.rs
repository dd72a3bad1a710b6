//! `netdrift accept` asks the daemon to make all or part of the drift the new baseline.

use std::net::IpAddr;

use anyhow::{Result, ensure};

use super::options::{JsonOption, SocketOption, parse_actor};
use super::outcome::{Outcome, complain};
use super::terminal::Tone;
use super::{client, findings};
use crate::config::values::{self, SubjectPattern};
use crate::kernel::own_process::own_actor;
use crate::model::baseline::acceptance::partial::{Reason, Waiting};
use crate::model::baseline::acceptance::selection::Selection;
use crate::model::findings::Finding;
use crate::model::limits::Limit;
use crate::serve::protocol::{AcceptOptions, Acceptance, Reply, Request};

const MAX_REASON_CHARS: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    /// Only findings whose subject matches one of these globs, such as '* mtu'
    #[arg(value_name = "PATTERN", value_parser = values::parse::<SubjectPattern>)]
    patterns: Vec<SubjectPattern>,
    /// Only findings of this login, unit, container, pod or program
    #[arg(long, value_name = "ACTOR", value_parser = parse_actor)]
    by: Option<String>,
    /// List what would be accepted, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Also accept critical findings that no pattern names, such as a lost path
    #[arg(long)]
    force: bool,
    /// Bring back the baseline from before the last accept
    #[arg(long, conflicts_with_all = ["patterns", "by", "dry_run", "force", "fingerprint"])]
    revert: bool,
    /// Forget that this address floats, once it is out of use or stays on one node for good
    #[arg(
        long,
        value_name = "ADDRESS",
        conflicts_with_all = ["patterns", "by", "dry_run", "force", "fingerprint", "revert"]
    )]
    retire: Option<IpAddr>,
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
    let Options {
        patterns,
        by,
        dry_run,
        force,
        revert,
        retire,
        reason,
        fingerprint,
        socket,
        output,
    } = options;
    let max = Limit::Series.maximum();
    ensure!(patterns.len() <= max, "there are more than the limit of {max} patterns");
    let reason = reason.map(|typed| typed.split_whitespace().collect::<Vec<&str>>().join(" "));
    ensure!(
        reason.as_ref().is_none_or(|text| text.chars().count() <= MAX_REASON_CHARS),
        "the reason is longer than the limit of {MAX_REASON_CHARS} characters"
    );
    let reason = reason.filter(|text| !text.is_empty()).map(|text| text.as_str().into());
    let fingerprint = fingerprint.map(|typed| typed.trim().to_lowercase());
    let selection =
        Selection { patterns: patterns.into_iter().map(|pattern| pattern.0).collect(), by, force };
    let is_everything = selection.is_everything();
    let wanted = fingerprint.clone().unwrap_or_default();
    let options = AcceptOptions {
        fingerprint,
        selection,
        dry_run,
        revert,
        retire,
        reason,
        client: own_actor(),
    };
    match socket.ask(&Request::AcceptDrift(Box::new(options)))?.next()? {
        Reply::Acceptance(acceptance) => {
            output.print(&*acceptance, |acceptance| match retire {
                Some(address) => {
                    format!("{address} is retired here. Retire it on each node that has held it.\n")
                }
                None => text(acceptance, dry_run),
            })?;
            let has_match = is_everything || !acceptance.accepted.is_empty();
            if !has_match && acceptance.waiting.is_empty() && acceptance.refused.is_empty() {
                complain(
                    "nothing was accepted: no finding matches. A pattern has to match a whole subject.",
                );
            }
            Ok(Outcome::fine_if(has_match && (dry_run || acceptance.refused.is_empty())))
        }
        Reply::Moved(present) => {
            complain(&format!("nothing was accepted: the fingerprint is {present}, not {wanted}"));
            Ok(Outcome::NotFine)
        }
        _ => Err(client::other_version()),
    }
}

fn text(acceptance: &Acceptance, dry_run: bool) -> String {
    let list = |title: &str, listed: &[Finding]| match listed.is_empty() {
        true => String::new(),
        false => format!("{}\n{}\n", Tone::Bold.paint(title), findings::brief(listed)),
    };
    let mut text = list(if dry_run { "Would accept:" } else { "Accepted:" }, &acceptance.accepted);
    text += &list(if dry_run { "Would leave open:" } else { "Still open:" }, &acceptance.left);
    for Waiting { subject, link } in &acceptance.waiting {
        text += &format!("`{subject}` needs the new link {link}, so accept both.\n");
    }
    for reason in Reason::ALL {
        let refused = acceptance.refused.iter().filter(|refusal| refusal.reason == *reason);
        let subjects: Vec<&str> = refused.map(|refusal| refusal.subject.as_str()).collect();
        if let Some(first) = subjects.first() {
            let more = match subjects.len() - 1 {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            text += &format!("Refused `{first}`{more}: {}\n", explain(*reason));
        }
    }
    text + &match acceptance.baseline.as_ref().filter(|_| acceptance.stored) {
        Some(baseline) => format!("The baseline is now {}.\n", baseline.fingerprint),
        None => "The baseline is unchanged.\n".to_owned(),
    }
}

fn explain(reason: Reason) -> &'static str {
    match reason {
        Reason::Critical => {
            "a critical finding is accepted only if a pattern names it, or with --force."
        }
        Reason::Outage => {
            "this can be part of an outage, so it is accepted only if a pattern names it, or with --force."
        }
        Reason::OtherActor => {
            "someone else has changed it too. Name it without --by to accept both."
        }
    }
}
