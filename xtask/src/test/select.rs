//! Chooses the tests of a run, and works out what each needs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::declarations::Declaration;
use super::need::Need;
use super::suite::{Kind, Suite};

pub enum Filter {
    None,
    File(String),
    Word(String),
}

/// Tests of one suite that have the same needs, and so run together.
#[derive(Debug)]
pub struct Group<'a> {
    pub suite: &'a Suite,
    pub needs: BTreeSet<Need>,
    pub tests: Vec<&'a str>,
}

impl Group<'_> {
    pub fn tools(&self) -> BTreeSet<&'static str> {
        self.needs.iter().flat_map(Need::tools).copied().collect()
    }

    pub fn runs_alone(&self) -> bool {
        let heavy = [Need::WholeMachine, Need::KernelVms, Need::ReleaseBuild];
        heavy.iter().any(|need| self.needs.contains(need))
    }
}

pub fn select<'a>(
    suites: &'a [Suite],
    declarations: &[Declaration],
    filter: &Filter,
    only_slow: bool,
) -> Result<Vec<Group<'a>>> {
    let mut groups = Vec::new();
    for suite in suites {
        let lines = lines_for(suite, declarations)?;
        let mut by_needs = BTreeMap::<BTreeSet<Need>, Vec<&str>>::new();
        for test in &suite.tests {
            let lines = lines.iter().filter(|line| line.covers(test));
            let is_slow = lines.clone().any(|line| line.is_slow);
            let matches = match filter {
                Filter::None => is_slow == only_slow,
                Filter::File(name) => suite.name == *name,
                // A word as common as `ebpf` must not install a linker.
                Filter::Word(word) => !matches!(suite.kind, Kind::Check) && test.contains(word),
            };
            if matches && (is_slow || !only_slow) {
                let needs = lines.flat_map(|line| line.needs).copied().collect();
                by_needs.entry(needs).or_default().push(test);
            }
        }
        groups.extend(by_needs.into_iter().map(|(needs, tests)| Group { suite, needs, tests }));
    }
    ensure!(!groups.is_empty(), "no {}test matches", if only_slow { "slow " } else { "" });
    Ok(groups)
}

/// A suite's declarations, which must fit its tests.
fn lines_for<'a>(suite: &Suite, declarations: &'a [Declaration]) -> Result<Vec<&'a Declaration>> {
    const TABLE: &str = "xtask/src/test/declarations.rs";
    if matches!(suite.kind, Kind::Unit(_)) {
        return Ok(Vec::new());
    }
    let name = &suite.name;
    let lines: Vec<_> = declarations.iter().filter(|line| line.file == name).collect();
    ensure!(lines.iter().any(|line| line.words.is_empty()), "`{name}` has no line in {TABLE}");
    for word in lines.iter().flat_map(|line| line.words) {
        let is_used = suite.tests.iter().any(|test| test.contains(word));
        ensure!(is_used, "no test in `{name}` has `{word}` in its name: correct {TABLE}");
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test::declarations::{fast, slow};
    use crate::test::need::Need::{Nodes, Tool};
    use crate::test::suite::Binary;

    const LINES: &[Declaration] = &[
        slow("object", &[Tool("rust-src")]),
        fast("jobs", &[Nodes, Tool("nomad")]),
        fast("page", &[Nodes]),
        slow("page", &[Tool("chromium")]).only(&["browser"]),
    ];

    fn suites() -> [Suite; 4] {
        let suite = |name: &str, kind, tests: &[&str]| Suite {
            name: name.to_owned(),
            kind,
            tests: tests.iter().map(ToString::to_string).collect(),
        };
        [
            suite("src/lib.rs", Kind::Unit(Binary::default()), &["parses_an_object"]),
            suite("object", Kind::Check, &["object"]),
            suite("jobs", Kind::System(Binary::default()), &["job_runs", "job_shows"]),
            suite("page", Kind::System(Binary::default()), &["curl_shows", "browser_shows"]),
        ]
    }

    /// A line for each group: its tests, then its tools.
    fn chosen(filter: Filter, only_slow: bool) -> Vec<String> {
        let line = |group: &Group| format!("{}: {:?}", group.tests.join(" "), group.tools());
        let suites = suites();
        let groups = select(&suites, LINES, &filter, only_slow).unwrap();
        groups.iter().map(|group| line(group).replace('"', "")).collect()
    }

    fn refusal(lines: &[Declaration], filter: Filter, only_slow: bool) -> String {
        select(&suites(), lines, &filter, only_slow).unwrap_err().to_string()
    }

    #[test]
    fn each_test_is_in_either_the_fast_run_or_the_slow_one() {
        assert_eq!(
            chosen(Filter::None, false),
            [
                "parses_an_object: {}",
                "job_runs job_shows: {iproute2, nomad}",
                "curl_shows: {iproute2}"
            ]
        );
        assert_eq!(
            chosen(Filter::None, true),
            ["object: {rust-src}", "browser_shows: {chromium, iproute2}"]
        );
    }

    #[test]
    fn a_named_file_runs_whole_with_only_its_own_tools() {
        assert_eq!(
            chosen(Filter::File("page".into()), false),
            ["curl_shows: {iproute2}", "browser_shows: {chromium, iproute2}"]
        );
        assert_eq!(chosen(Filter::File("object".into()), false), ["object: {rust-src}"]);
    }

    #[test]
    fn a_word_takes_only_the_tools_of_the_tests_that_it_matches() {
        assert_eq!(chosen(Filter::Word("curl".into()), false), ["curl_shows: {iproute2}"]);
        assert_eq!(chosen(Filter::Word("shows".into()), false).len(), 3);
    }

    #[test]
    fn a_word_matches_unit_tests_and_no_check() {
        assert_eq!(chosen(Filter::Word("object".into()), false), ["parses_an_object: {}"]);
    }

    #[test]
    fn slow_narrows_a_file_or_a_word() {
        for filter in [Filter::File("page".into()), Filter::Word("shows".into())] {
            assert_eq!(chosen(filter, true), ["browser_shows: {chromium, iproute2}"]);
        }
    }

    #[test]
    fn choosing_nothing_is_an_error() {
        assert_eq!(refusal(LINES, Filter::Word("typo".into()), false), "no test matches");
        assert_eq!(refusal(LINES, Filter::File("jobs".into()), true), "no slow test matches");
    }

    #[test]
    fn a_file_without_a_line_for_all_its_tests_is_an_error() {
        let partial = [fast("object", &[]), fast("jobs", &[]).only(&["job_runs"])];
        assert!(refusal(&partial[..1], Filter::None, false).starts_with("`jobs` has no line"));
        assert!(refusal(&partial, Filter::None, false).starts_with("`jobs` has no line"));
    }

    #[test]
    fn a_declared_word_that_matches_no_test_is_an_error() {
        let stale = [fast("object", &[]), fast("jobs", &[]), slow("jobs", &[]).only(&["renamed"])];
        assert!(refusal(&stale, Filter::None, false).contains("`renamed`"));
    }
}
