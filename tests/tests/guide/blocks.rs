//! Reads the fenced blocks of a page, and compares real output with what a block shows.

use std::collections::VecDeque;

/// The blocks of a page that have not been taken yet, each with its language.
pub struct Blocks(VecDeque<(&'static str, &'static str)>);

impl Blocks {
    pub fn new(page: &'static str) -> Self {
        let blocks = page.split("\n```").skip(1).step_by(2);
        Self(blocks.map(|block| block.split_once('\n').unwrap()).collect())
    }

    /// Takes the next block, which must be in this language.
    #[track_caller]
    pub fn next(&mut self, language: &str) -> &'static str {
        let (actual, text) = self.0.pop_front().expect("another block");
        assert_eq!(actual, language, "{text}");
        text
    }

    /// Takes the next `console` block, as its commands and what each is shown to print.
    #[track_caller]
    pub fn next_session(&mut self) -> Vec<(&'static str, &'static str)> {
        let commands = self.next("console").strip_prefix("$ ").unwrap().split("\n$ ");
        commands.map(|command| command.split_once('\n').unwrap_or((command, ""))).collect()
    }

    #[track_caller]
    pub fn assert_all_taken(&self) {
        assert!(self.0.is_empty(), "no test runs {:?}", self.0);
    }
}

/// Whether `shown` is a fair copy of `printed`. `…` stands for any text. Spacing, times, process ids
/// and hashes may differ.
pub fn shows(shown: &str, printed: &str) -> bool {
    let (shown, printed) = (masked(shown), masked(printed));
    let mut parts: Vec<&str> = shown.split('…').map(str::trim).collect();
    let last = parts.pop().unwrap();
    let Some((first, middle)) = parts.split_first() else {
        return last == printed;
    };
    let rest = middle
        .iter()
        .fold(printed.strip_prefix(first), |rest, part| Some(rest?.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

fn masked(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().collect();
    let mask = |(index, word): (usize, &&str)| {
        let is_time =
            word.len() >= 8 && word.chars().all(|c| c.is_ascii_digit() || "-:".contains(c));
        let is_hash = ["v1:", "d1:"].iter().any(|start| word.starts_with(start))
            || (word.starts_with('#') && word.len() > 8);
        let is_pid = index > 0 && words[index - 1].ends_with("pid");
        if is_time || is_hash || is_pid { "*".to_owned() } else { word.to_string() }
    };
    words.iter().enumerate().map(mask).collect::<Vec<String>>().join(" ")
}

#[test]
fn only_times_ids_hashes_and_what_is_left_out_may_differ() {
    let printed = "head\n2027-01-02 03:12:40 by ip (pid 7, parent sh)\n~ eth0 1500 -> 1400";
    assert!(shows("…\n2026-05-05 10:00:00 by ip (pid 88, …)\n~  eth0  1500 -> 1400", printed));
    for wrong in ["… by tc …", "… eth0 1500 -> 9000", "2027-01-02 …", "… by ip", ""] {
        assert!(!shows(wrong, printed), "{wrong}");
    }
}
