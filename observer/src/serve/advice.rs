//! Chooses what to advise about open findings, for `netdrift status` and the status page.
//!
//! Only a status has the undo, since planning it can cost more than a page that anyone may load
//! should. Without it, the advice promises no command.

use crate::checks;
use crate::model::facts::key::{Key, Property};
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::serve::protocol::PRIVATE_UNDO;

/// Returns the advice for `findings`, of which the first is the worst. `script` is their undo, or
/// is empty if that was not planned. `accept` is the command that accepts them.
pub fn next_step(findings: &[&Finding], script: &[String], accept: &str) -> String {
    let Some(worst) = findings.first() else { return String::new() };
    let lacks_command = |finding: &Finding| has_command(&finding.undo) != Some(true);
    let is_physical = |finding: &Finding| is_up_to_cable(finding) && lacks_command(finding);
    let has_physical_cause = worst.source == Source::Path
        && lacks_command(worst)
        && findings.iter().copied().any(is_physical);
    let is_other_drift = |finding: &&Finding| {
        finding.change().is_some() && finding.change_time() != worst.change_time()
    };
    let check =
        checks::ALL.iter().find(|check| !worst.is_drift() && check.finding_kind() == worst.kind);
    let advice = match worst.source {
        _ if let Some(check) = check => check.next_step,
        _ if is_physical(worst) || has_physical_cause => match has_command(&worst.undo) {
            Some(_) => {
                "This is no setting, so no command undoes it. Look at the cable and its other end."
            }
            None => {
                "Look at the cable and its other end. `netdrift status --undo` says whether a command helps."
            }
        },
        Source::Path if worst.is_harm() => match has_command(&worst.undo) {
            Some(true) if findings.iter().any(is_other_drift) => {
                "Traffic is affected now. `netdrift status --undo` prints the commands that bring it back. \
                 They also reverse the other changes above, so first accept any that is meant to stay."
            }
            Some(true) => {
                "Traffic is affected now. `netdrift status --undo` prints the commands that bring it back."
            }
            Some(false) => "netdrift has no command for this. `netdrift status --undo` says why.",
            None => {
                "`netdrift status --undo` prints the commands that bring the traffic back, or says why it has none."
            }
        },
        _ if worst.is_from_a_change() => {
            let undo = match has_command(script) {
                Some(true) | None => "Undo the drift (`netdrift status --undo`)",
                Some(false) => "netdrift has no command for this. Undo it by hand",
            };
            return format!("{undo}, or run `{accept}` if it is intended.");
        }
        Source::Baseline => "Drift cannot be judged until the baseline is restored or replaced.",
        Source::Config => {
            "The node lacks what its config requires. `netdrift doctor` has the fixes."
        }
        Source::Kernel => "Its message says what to do.",
        _ => "The scheduler's view of this node is wrong. `netdrift doctor` has the fixes.",
    };
    advice.into()
}

/// Returns the pattern that matches this subject or name and no other. It does not start like a flag.
pub fn literal_pattern(text: &str) -> String {
    let pattern = glob::Pattern::escape(text);
    pattern.strip_prefix('-').map_or(pattern.clone(), |rest| format!("[-]{rest}"))
}

/// Whether an undo has more than comments, or `None` if it was not planned.
fn has_command(undo: &[String]) -> Option<bool> {
    let is_command = |line: &String| !line.starts_with('#') || line == PRIVATE_UNDO;
    (!undo.is_empty()).then(|| undo.iter().any(is_command))
}

fn is_up_to_cable(finding: &Finding) -> bool {
    match finding.change().map(|change| change.key) {
        Some(Key::Property(_, property)) => property == Property::Carrier,
        Some(Key::Setting(_, setting)) => setting.is_negotiated(),
        _ => false,
    }
}
