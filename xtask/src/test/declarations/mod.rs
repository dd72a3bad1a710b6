//! How a system test declares its tier and its needs. The declarations themselves are in `table`.

mod table;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::need::Need;
use super::tier::Tier;
pub use table::DECLARATIONS;

const TABLE: &str = "xtask/src/test/declarations/table.rs";

/// One line of the table. A test has the needs of all the lines that cover it.
pub struct Declaration {
    /// A file or folder in `tests/tests`.
    pub file: &'static str,
    /// The line covers the tests whose names contain one of these, or with none the whole file.
    words: &'static [&'static str],
    tier: Tier,
    /// Whether the tests run in a lower tier too, without this line's needs.
    is_repeat: bool,
    needs: &'static [Need],
}

pub const fn everyday(file: &'static str, needs: &'static [Need]) -> Declaration {
    Declaration { file, words: &[], tier: Tier::Everyday, is_repeat: false, needs }
}

pub const fn landing(file: &'static str, needs: &'static [Need]) -> Declaration {
    Declaration { tier: Tier::Landing, ..everyday(file, needs) }
}

pub const fn release(file: &'static str, needs: &'static [Need]) -> Declaration {
    Declaration { tier: Tier::Release, ..everyday(file, needs) }
}

/// Declares that from `tier` on, tests of a lower tier run in a more thorough way, with `needs`.
pub const fn again(tier: Tier, file: &'static str, needs: &'static [Need]) -> Declaration {
    Declaration { tier, is_repeat: true, ..everyday(file, needs) }
}

impl Declaration {
    pub const fn only(self, words: &'static [&'static str]) -> Self {
        Self { words, ..self }
    }

    fn covers(&self, test: &str) -> bool {
        let has = |word: &&str| self.has_word(test, word);
        file_of(test) == self.file && (self.words.is_empty() || self.words.iter().any(has))
    }

    /// Whether `test` is in this line's file, and has `word` in the rest of its name.
    fn has_word(&self, test: &str, word: &str) -> bool {
        test.split_once("::").is_some_and(|(file, rest)| file == self.file && rest.contains(word))
    }
}

/// Each file is a module of one binary, so a system test's name begins with that of its file.
pub fn file_of(test: &str) -> &str {
    test.split_once("::").map_or(test, |(file, _)| file)
}

/// The lowest tier that runs `test`. If its lines differ, the highest of them decides.
pub fn first_tier(lines: &[Declaration], test: &str) -> Tier {
    let own = lines.iter().filter(|line| line.covers(test) && !line.is_repeat);
    own.map(|line| line.tier).max().unwrap_or(Tier::Everyday)
}

pub fn repeats_in(lines: &[Declaration], test: &str, tier: Tier) -> bool {
    lines.iter().any(|line| line.covers(test) && line.is_repeat && line.tier == tier)
}

/// What `test` needs in a run of `tier`.
pub fn needs(lines: &[Declaration], test: &str, tier: Tier) -> BTreeSet<Need> {
    let own = lines.iter().filter(|line| line.covers(test) && line.tier <= tier);
    own.flat_map(|line| line.needs).copied().collect()
}

/// Fails unless the lines fit these system tests. After a rename they may no longer do.
pub fn check(lines: &[Declaration], tests: &[&str]) -> Result<()> {
    for file in tests.iter().map(|test| file_of(test)) {
        let is_whole = |line: &Declaration| line.file == file && line.words.is_empty();
        ensure!(lines.iter().any(is_whole), "`{file}` has no line in {TABLE}");
    }
    for line in lines {
        for word in line.words {
            ensure!(
                tests.iter().any(|test| line.has_word(test, word)),
                "no test in `{}` has `{word}` in its name: correct {TABLE}",
                line.file
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use netdrift_tests::paths;

    use super::*;
    use crate::tools::TOOLS;

    /// This also catches a file that `main.rs` does not name, whose tests would never run.
    #[test]
    fn exactly_the_real_files_are_declared_and_are_modules() {
        let folder = paths::workspace().join("tests/tests");
        let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut real: BTreeSet<_> =
            entries.map(|path| path.file_stem().unwrap().to_string_lossy().into_owned()).collect();
        real.remove("main");
        let declared: BTreeSet<_> = DECLARATIONS.iter().map(|line| line.file.to_owned()).collect();
        let differing: Vec<_> = real.symmetric_difference(&declared).collect();
        assert!(differing.is_empty(), "add or remove the lines for {differing:?} in {TABLE}");

        let main = std::fs::read_to_string(folder.join("main.rs")).unwrap();
        real.retain(|name| !main.lines().any(|line| line == format!("mod {name};")));
        assert!(real.is_empty(), "add {real:?} to tests/tests/main.rs");
    }

    #[test]
    fn every_declared_tool_is_in_the_catalog() {
        for name in DECLARATIONS.iter().flat_map(|line| line.needs).flat_map(Need::tools) {
            assert!(TOOLS.iter().any(|tool| tool.name == name), "{name}");
        }
    }

    #[test]
    fn a_file_without_a_line_for_all_its_tests_is_an_error() {
        for lines in [&[][..], &[everyday("jobs", &[]).only(&["run"])]] {
            let error = check(lines, &["jobs::run"]).unwrap_err();
            assert!(error.to_string().starts_with("`jobs` has no line"), "{error}");
        }
    }

    #[test]
    fn a_declared_word_that_matches_no_test_of_its_file_is_an_error() {
        let stale = landing("jobs", &[]).only(&["renamed"]);
        let lines = [everyday("jobs", &[]), everyday("page", &[]), stale];
        let error = check(&lines, &["jobs::run", "page::renamed"]).unwrap_err();
        assert!(error.to_string().contains("`renamed`"), "{error}");
    }
}
