//! Picks the entries that are worth keeping from a recent file that has to go.

use std::collections::HashMap;

use super::line::{Line, Serials};
use crate::model::facts::key::{Key, Object};
use crate::model::history::Entry;

/// How many of the first, and how many of the last, settled changes to one fact are kept.
const KEPT_AT_EACH_END: usize = 5;

/// What an entry is about. Entries with the same subject are repetitions.
#[derive(PartialEq, Eq, Hash)]
enum Subject<'a> {
    Fact(&'a Key),
    Gap,
    /// An entry with no key, such as a note, is known only by its device and its text.
    Words(Option<&'a str>, &'a str),
}

fn subject(entry: &Entry) -> Subject<'_> {
    match &entry.key {
        Some(key) => Subject::Fact(key),
        None if entry.object == Object::Gap => Subject::Gap,
        None => Subject::Words(entry.device.as_deref(), &entry.value),
    }
}

/// Drops transient entries, and the middle of a long run about one subject. One gap replaces the
/// last dropped entry and counts them all. A hole that was there before still shows in the serials.
pub(super) fn condense(lines: Vec<Line>) -> Vec<Line> {
    let noise = find_noise(&lines);
    let (Some(first), Some(last)) =
        (noise.iter().position(|is_noise| *is_noise), noise.iter().rposition(|is_noise| *is_noise))
    else {
        return lines;
    };
    let (count, since) =
        (noise.iter().filter(|is_noise| **is_noise).count(), lines[first].entry.time);
    let why =
        format!("{count} transient or repeated entries since {since:.0} were dropped to make room");
    let until = lines[..=last].iter().map(|line| line.entry.last_time()).max().unwrap_or(since);

    let (mut kept, mut dropped): (Vec<Line>, Option<Serials>) = Default::default();
    for (index, line) in lines.into_iter().enumerate() {
        let mut serials = line.serials();
        // Link this line to the line before the dropped ones, so that a reader sees no hole.
        if let Some(serials) = &mut serials
            && let Some(dropped) = dropped.take().filter(|dropped| dropped.serial == serials.after)
        {
            serials.after = dropped.after;
        }
        match noise[index] {
            true if index == last => kept.push(Line::new(Entry::gap(why.clone(), until), serials)),
            true => dropped = serials,
            false => kept.push(Line::new(line.entry, serials)),
        }
    }
    kept
}

/// For each line, whether it is to be dropped.
fn find_noise(lines: &[Line]) -> Vec<bool> {
    let mut noise: Vec<bool> = lines.iter().map(|line| line.entry.transient).collect();
    let mut runs: HashMap<Subject, Vec<usize>> = HashMap::new();
    for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.entry.transient) {
        runs.entry(subject(&line.entry)).or_default().push(index);
    }
    for run in runs.values() {
        let middle = run.iter().skip(KEPT_AT_EACH_END).rev().skip(KEPT_AT_EACH_END);
        middle.for_each(|index| noise[*index] = true);
    }
    noise
}
