//! promtool's unit tests of the shipped alert rules, which are in `dashboards/*.test.yml`.

use netdrift_tests::peers::prometheus::Version;
use netdrift_tests::{Run, paths, tools};

fn run_rule_tests(version: Version) {
    let entries = paths::workspace().join("dashboards").read_dir().unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.to_string_lossy().ends_with(".test.yml"));
    assert!(!files.is_empty(), "dashboards/ has no *.test.yml");
    let mut promtool = tools::command(version.program("promtool"));
    let outcome = promtool.args(["test", "rules"]).args(files).outcome();
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
}

#[test]
fn the_rules_pass_their_tests_in_promtool_2() {
    run_rule_tests(Version::Two);
}

#[test]
fn the_rules_pass_their_tests_in_promtool_3() {
    run_rule_tests(Version::Three);
}
