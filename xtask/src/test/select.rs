//! Chooses the tests of a run, and sets aside those that this machine cannot run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::declarations::{self, Declaration};
use super::machine::Obstacle;
use super::need::Need;
use super::tier::Tier;

/// nextest's name for the binary that is built from `tests/tests`.
const SYSTEM_BINARY: &str = "netdrift-tests::system";

/// A test, by nextest's names for it and for its binary.
#[derive(Debug)]
pub struct Test {
    pub binary: String,
    pub name: String,
}

impl Test {
    fn is_system(&self) -> bool {
        self.binary == SYSTEM_BINARY
    }
}

#[derive(Debug)]
pub struct Chosen<'a> {
    pub test: &'a Test,
    pub needs: BTreeSet<Need>,
}

pub enum Filter {
    None,
    /// A file or folder in `tests/tests`.
    File(String),
    /// A part of a test's name.
    Word(String),
}

impl Filter {
    pub fn new(text: Option<&str>, lines: &[Declaration]) -> Self {
        match text {
            None => Self::None,
            Some(name) if lines.iter().any(|line| line.file == name) => Self::File(name.into()),
            Some(word) => Self::Word(word.into()),
        }
    }

    fn matches(&self, test: &Test) -> bool {
        match self {
            Self::None => true,
            Self::File(name) => test.is_system() && declarations::file_of(&test.name) == name,
            Self::Word(word) => test.name.contains(word),
        }
    }
}

/// What the command line asks for.
pub struct Selection {
    pub filter: Filter,
    pub tier: Tier,
    /// Whether to leave out what the tier below runs in the same way.
    pub only_added: bool,
}

impl Selection {
    pub fn choose<'a>(&self, tests: &'a [Test], lines: &[Declaration]) -> Result<Vec<Chosen<'a>>> {
        let system = tests.iter().filter(|test| test.is_system()).map(|test| test.name.as_str());
        declarations::check(lines, &system.collect::<Vec<_>>())?;

        let mut chosen = Vec::new();
        for test in tests.iter().filter(|test| self.filter.matches(test)) {
            // A unit test has no declaration, so it needs nothing and is in the lowest tier.
            let lines = if test.is_system() { lines } else { &[] };
            let first_tier = declarations::first_tier(lines, &test.name);
            let is_added =
                first_tier == self.tier || declarations::repeats_in(lines, &test.name, self.tier);
            if first_tier <= self.tier && (is_added || !self.only_added) {
                let needs = declarations::needs(lines, &test.name, self.tier);
                chosen.push(Chosen { test, needs });
            }
        }
        ensure!(!chosen.is_empty(), "no test matches");
        Ok(chosen)
    }
}

/// Everything that any of these tests needs.
pub fn needs(tests: &[Chosen]) -> BTreeSet<Need> {
    tests.iter().flat_map(|chosen| &chosen.needs).copied().collect()
}

/// Returns the tests that can run, and for each of the others a line that says why it cannot.
pub fn skip_obstructed<'a>(
    tests: Vec<Chosen<'a>>,
    obstacles: &BTreeMap<Need, Obstacle>,
) -> (Vec<Chosen<'a>>, Vec<String>) {
    let (mut runnable, mut skips) = (Vec::new(), Vec::new());
    for chosen in tests {
        match chosen.needs.iter().find_map(|need| obstacles.get(need)) {
            Some(obstacle) => skips.push(format!("SKIPPED {}: {obstacle}", chosen.test.name)),
            None => runnable.push(chosen),
        }
    }
    (runnable, skips)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test::declarations::{again, everyday, landing, release};
    use crate::test::need::Need::{FullLength, Nodes, Tool};
    use crate::test::tier::Tier::{Everyday, Landing, Release};
    use crate::tools::Unfetchable;

    const LINES: &[Declaration] = &[
        landing("jobs", &[Tool("nomad")]),
        release("jobs", &[Tool("nomad-1.4")]).only(&["old"]),
        everyday("page", &[Nodes]),
        again(Release, "page", &[FullLength]).only(&["storm"]),
    ];

    fn tests() -> Vec<Test> {
        let test = |binary: &str, name: &str| Test { binary: binary.into(), name: name.into() };
        let system = ["jobs::run", "jobs::run_on_old", "page::shows", "page::storm"];
        let mut tests = vec![test("netdrift", "jobs::parse")];
        tests.extend(system.map(|name| test(SYSTEM_BINARY, name)));
        tests
    }

    fn selection(filter: Option<&str>, tier: Tier) -> Selection {
        Selection { filter: Filter::new(filter, LINES), tier, only_added: false }
    }

    fn added(tier: Tier) -> Selection {
        Selection { only_added: true, ..selection(None, tier) }
    }

    fn names(selection: Selection) -> Vec<String> {
        let tests = tests();
        let chosen = selection.choose(&tests, LINES).unwrap();
        chosen.iter().map(|chosen| chosen.test.name.clone()).collect()
    }

    fn needs_of(filter: &str, tier: Tier) -> BTreeSet<Need> {
        needs(&selection(Some(filter), tier).choose(&tests(), LINES).unwrap())
    }

    #[test]
    fn each_tier_includes_the_one_below() {
        assert_eq!(names(selection(None, Everyday)), ["jobs::parse", "page::shows", "page::storm"]);
        assert_eq!(names(selection(None, Landing)).len(), 4);
        assert_eq!(names(selection(None, Release)).len(), tests().len());
    }

    #[test]
    fn a_tier_adds_its_own_tests_and_those_that_it_repeats() {
        assert_eq!(names(added(Landing)), ["jobs::run"]);
        assert_eq!(names(added(Release)), ["jobs::run_on_old", "page::storm"]);
    }

    #[test]
    fn a_repeated_test_has_its_further_needs_only_in_the_higher_tier() {
        assert_eq!(needs_of("storm", Landing), [Nodes].into());
        assert_eq!(needs_of("storm", Release), [Nodes, FullLength].into());
    }

    #[test]
    fn a_file_chooses_only_system_tests_and_a_word_chooses_any() {
        assert_eq!(names(selection(Some("jobs"), Release)), ["jobs::run", "jobs::run_on_old"]);
        assert_eq!(names(selection(Some("job"), Landing)), ["jobs::parse", "jobs::run"]);
    }

    #[test]
    fn only_the_needs_of_the_chosen_tests_count() {
        assert_eq!(needs_of("parse", Release), [].into());
        assert_eq!(needs_of("jobs", Landing), [Tool("nomad")].into());
        assert_eq!(needs_of("old", Release), [Tool("nomad"), Tool("nomad-1.4")].into());
    }

    #[test]
    fn choosing_nothing_is_an_error() {
        for selection in [selection(Some("typo"), Release), selection(Some("jobs"), Everyday)] {
            let error = selection.choose(&tests(), LINES).unwrap_err();
            assert_eq!(error.to_string(), "no test matches");
        }
    }

    #[test]
    fn a_skip_names_the_test_and_the_reason_and_nothing_is_fetched_for_it() {
        let tests = tests();
        let chosen = selection(None, Landing).choose(&tests, LINES).unwrap();
        let obstacle = Obstacle::NoTool("nomad", Unfetchable::NoProgram("micromamba"));
        let (runnable, skips) = skip_obstructed(chosen, &[(Tool("nomad"), obstacle)].into());
        assert_eq!(
            skips,
            ["SKIPPED jobs::run: nomad cannot be fetched: micromamba is not on the PATH"]
        );
        assert_eq!(needs(&runnable), [Nodes].into());
    }
}
