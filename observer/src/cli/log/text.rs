//! Formats one entry of the history as a line of text, and the lines of its diff.

use crate::cli::terminal::{Tone, diff_rows, line, local_time, plain, sign};
use crate::model::facts::diff::Values;
use crate::model::facts::key::Key;
use crate::model::facts::text::subject_of;
use crate::model::history::{Entry, Repeats};

/// The widths of the columns: time, mark, object, device, value and actor. They are fixed, since
/// each entry is printed as it arrives.
const WIDTHS: [usize; 6] = [23, 1, 9, 10, 32, 0];

pub(super) fn entry_line(entry: &Entry) -> String {
    let time = plain(local_time(entry.time));
    if entry.is_note() {
        let by =
            if entry.actor.is_process() { format!(" by {}", entry.actor) } else { String::new() };
        let reason = entry.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        return line(
            &[
                time,
                Tone::Bold.cell("*"),
                plain(entry.object.as_str()),
                plain(format!("{}{by}{reason}", entry.value)),
            ],
            &WIDTHS,
        );
    }
    let (mark, tone) = sign(entry.action);
    let tone = if entry.transient { Tone::Dim } else { tone };
    let value = match (&entry.key, &entry.values, &entry.old) {
        (Some(key), Some(Values { old: Some(old), new: Some(new), .. }), _)
            if has_long_name(key) =>
        {
            format!("{}: {old} -> {new}", subject_of(key))
        }
        (.., Some(old)) => format!("{old} -> {}", entry.value),
        _ => entry.value.clone(),
    };
    let by = match entry.repeats {
        Some(Repeats { count, until }) => {
            format!("{} [transient, {count} times until {}]", entry.actor, local_time(until))
        }
        None if entry.transient => format!("{} [transient]", entry.actor),
        None => entry.actor.to_string(),
    };
    let diff = diff_rows(&entry.diff, 2, usize::MAX).into_iter().map(|row| line(&row, &WIDTHS));
    line(
        &[
            time,
            tone.cell(mark),
            plain(entry.object.as_str()),
            plain(entry.device.as_deref().unwrap_or("-")),
            tone.cell(value),
            plain(by),
        ],
        &WIDTHS,
    ) + &diff.collect::<String>()
}

/// Whether the key's name is so long that it is written once, and not with each of the two values.
fn has_long_name(key: &Key) -> bool {
    match key {
        Key::Section(fact) => fact.description().has_long_names(),
        _ => matches!(key, Key::Path(_)),
    }
}
