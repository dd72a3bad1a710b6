//! Finds the times that were pasted without quotes, and that the shell has split into words.

use std::ffi::OsString;

use anyhow::{Result, bail};

use super::{Typed, is_time};

/// The flags that take a time. Their commands have no other arguments than flags, so every word up
/// to the next flag belongs to the time.
const TIME_FLAGS: [&str; 3] = ["--since", "--until", "--at"];

/// Prepares the command line for its parser, by joining the words that follow a flag for a time.
pub fn join(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut joined: Vec<OsString> = Vec::new();
    let takes_time = |word: &OsString| {
        TIME_FLAGS.iter().any(|flag| word.to_string_lossy().split('=').next() == Some(flag))
    };
    for word in arguments {
        let (is_flag, is_negative) = match word.as_encoded_bytes() {
            [b'-', b'0'..=b'9', ..] => (false, true),
            bytes => (bytes.starts_with(b"-"), false),
        };
        let is_bare_flag = |word: &OsString| TIME_FLAGS.iter().any(|flag| word == flag);
        match &mut joined[..] {
            [.., before, time] if !is_flag && is_bare_flag(before) => {
                time.extend([" ".into(), word]);
            }
            [.., flag] if !is_flag && takes_time(flag) && !is_bare_flag(flag) => {
                flag.extend([" ".into(), word]);
            }
            // A space keeps the parser from taking `-1h` or `-05:00` for a flag.
            [_, command, ..] if is_negative && command == "diff" => {
                joined.push([" ".into(), word].into_iter().collect());
            }
            _ => joined.push(word),
        }
    }
    joined
}

/// Divides the arguments of `diff` into at most two sides. A side of several words must be a time.
pub fn sides(words: &[String]) -> Result<Vec<String>> {
    let is_side = |words: &[String]| words.len() == 1 || is_time(&words.join(" "));
    let divisions = (1..words.len()).map(|at| words.split_at(at));
    let mut readings: Vec<Vec<String>> = divisions
        .filter(|(a, b)| is_side(a) && is_side(b))
        .map(|(a, b)| vec![a.join(" "), b.join(" ")])
        .collect();
    let whole = words.join(" ");
    let has_quoted = words.iter().any(|word| word.trim().contains(' '));
    match Typed::read(&whole) {
        _ if words.len() <= 1 => return Ok(words.to_vec()),
        // `diff 1h 30m` compares two times, though "1h 30m" is also one.
        Some(Typed::Ago(_)) if words.len() == 2 && words.iter().all(|word| is_time(word)) => {}
        Some(Typed::Ago(_)) => {
            readings.retain(|sides| sides.iter().all(|side| is_time(side)));
            readings.push(vec![whole.clone()]);
        }
        Some(_) if !has_quoted => return Ok(vec![whole]),
        _ => {}
    }
    match &readings[..] {
        [sides] => Ok(sides.clone()),
        [] => bail!("`{whole}` is not one or two of `baseline`, `now`, a time and a file"),
        _ => bail!("`{whole}` can be divided in several ways; put each time in quotes"),
    }
}
