//! What is worth keeping of a file that has to go.

use std::collections::HashMap;

use super::line::{Line, Place};
use crate::model::facts::key::{Key, Object};
use crate::model::history::Entry;

/// Of the settled changes to one fact, so many of the first and of the last are kept.
const AT_EACH_END: usize = 5;

/// Entries about the same thing.
#[derive(PartialEq, Eq, Hash)]
enum Subject<'a> {
    Fact(&'a Key),
    Gap,
    /// Other notes, and entries of release 0.1.0, have only their words.
    Words(Option<&'a str>, &'a str),
}

fn subject(entry: &Entry) -> Subject<'_> {
    match &entry.key {
        Some(key) => Subject::Fact(key),
        None if entry.object == Object::Gap => Subject::Gap,
        None => Subject::Words(entry.device.as_deref(), &entry.value),
    }
}

/// Leaves out transient entries, and the middle of a long run about one thing. A gap takes the place
/// of the last that goes. A hole that was there before still shows in the numbers.
pub(super) fn condense(lines: Vec<Line>) -> Vec<Line> {
    let noise = find_noise(&lines);
    let (Some(first), Some(last)) =
        (noise.iter().position(|is| *is), noise.iter().rposition(|is| *is))
    else {
        return lines;
    };
    let (count, since) = (noise.iter().filter(|is| **is).count(), lines[first].entry.time);
    let why =
        format!("{count} transient or repeated entries since {since:.0} were dropped to make room");
    let until = lines[..=last].iter().map(|line| line.entry.last_time()).max().unwrap_or(since);

    let (mut kept, mut dropped): (Vec<Line>, Option<Place>) = Default::default();
    for (number, line) in lines.into_iter().enumerate() {
        let mut place = line.place();
        if let Some(place) = &mut place
            && let Some(dropped) = dropped.take().filter(|dropped| dropped.serial == place.after)
        {
            place.after = dropped.after;
        }
        match noise[number] {
            true if number == last => kept.push(Line::new(Entry::gap(why.clone(), until), place)),
            true => dropped = place,
            false => kept.push(Line::new(line.entry, place)),
        }
    }
    kept
}

fn find_noise(lines: &[Line]) -> Vec<bool> {
    let mut noise: Vec<bool> = lines.iter().map(|line| line.entry.transient).collect();
    let mut runs: HashMap<Subject, Vec<usize>> = HashMap::new();
    for (number, line) in lines.iter().enumerate().filter(|(_, line)| !line.entry.transient) {
        runs.entry(subject(&line.entry)).or_default().push(number);
    }
    for run in runs.values() {
        let middle = run.iter().skip(AT_EACH_END).rev().skip(AT_EACH_END);
        middle.for_each(|number| noise[*number] = true);
    }
    noise
}
