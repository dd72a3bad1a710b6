//! Splits the chosen tests into those that can run here and those that are skipped.

use std::collections::{BTreeMap, BTreeSet};

use super::machine::Obstacle;
use super::need::Need;
use super::select::Group;
use super::suite::Kind;

pub struct Plan<'a> {
    pub runnable: Vec<Group<'a>>,
    pub skipped: Vec<(Group<'a>, Obstacle)>,
}

impl<'a> Plan<'a> {
    pub fn new(groups: Vec<Group<'a>>, obstacles: &BTreeMap<Need, Obstacle>) -> Self {
        let (mut runnable, mut skipped) = (Vec::new(), Vec::new());
        for group in groups {
            match group.needs.iter().find_map(|need| obstacles.get(need)) {
                Some(obstacle) => skipped.push((group, *obstacle)),
                None => runnable.push(group),
            }
        }
        // These go last, to give the release build time.
        runnable.sort_by_key(|group| group.needs.contains(&Need::ReleaseBuild));
        Self { runnable, skipped }
    }

    pub fn tools(&self) -> BTreeSet<&'static str> {
        self.runnable.iter().flat_map(Group::tools).collect()
    }

    /// A line for each skipped test.
    pub fn skips(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (Group { suite, tests, .. }, obstacle) in &self.skipped {
            lines.extend(tests.iter().map(|test| match suite.kind {
                Kind::Check => format!("SKIPPED {test}: {obstacle}"),
                _ => format!("SKIPPED {}::{test}: {obstacle}", suite.name),
            }));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test::need::Need::{Nodes, ReleaseBuild, Tool};
    use crate::test::suite::{Binary, Suite};
    use crate::tools::Unfetchable;

    fn suite() -> Suite {
        Suite { name: "file".into(), kind: Kind::System(Binary::default()), tests: Vec::new() }
    }

    fn plan<'a>(suite: &'a Suite, obstacles: &[(Need, Obstacle)]) -> Plan<'a> {
        let group = |test, needs: &[Need]| Group {
            suite,
            needs: needs.iter().copied().collect(),
            tests: vec![test],
        };
        let groups = vec![
            group("package", &[ReleaseBuild]),
            group("job", &[Nodes, Tool("nomad")]),
            group("schema", &[Tool("schemas")]),
        ];
        Plan::new(groups, &obstacles.iter().copied().collect())
    }

    #[test]
    fn what_waits_for_the_release_build_runs_last() {
        let suite = suite();
        let plan = plan(&suite, &[]);
        let order: Vec<_> = plan.runnable.iter().map(|group| group.tests[0]).collect();
        assert_eq!(order, ["job", "schema", "package"]);
        assert!(plan.skips().is_empty());
    }

    #[test]
    fn nothing_is_fetched_for_a_skipped_test() {
        let obstacles = [Nodes, ReleaseBuild].map(|need| (need, Obstacle::NoRoot));
        assert_eq!(plan(&suite(), &obstacles).tools(), ["schemas"].into());
    }

    #[test]
    fn a_skip_names_the_test_and_the_reason() {
        let no_npm = Obstacle::NoTool("schemas", Unfetchable::NoProgram("npm"));
        assert_eq!(
            plan(&suite(), &[(Tool("schemas"), no_npm)]).skips(),
            ["SKIPPED file::schema: schemas cannot be fetched: npm is not on the PATH"]
        );
    }
}
