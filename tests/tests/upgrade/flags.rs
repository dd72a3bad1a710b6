//! Every command, flag, listed value and default of each release is still there.

use std::collections::BTreeSet;

use netdrift_tests::{Node, Run};

use super::compare::assert_none_lost;
use super::release::Release;

const USES: &str = "flags.txt";
const DEFAULTS: &str = "flag-defaults.txt";

/// Neither the help nor the completions show this.
const HIDDEN_VALUE: &str = "run --events notifier";
/// The help does not list these commands.
const HIDDEN_COMMANDS: [&str; 2] = ["generate", "prepare-pod"];

/// The part of a help text that describes one flag or positional argument.
struct Argument(String);

impl Argument {
    fn all_of(node: &Node, command: &str) -> Vec<Self> {
        let mut arguments: Vec<Self> = Vec::new();
        for line in node.netdrift(&format!("{command} -h")).succeed().stdout.lines() {
            if line.starts_with(' ') && line.trim_start().starts_with(['-', '<']) {
                arguments.push(Self(line.trim().to_owned()));
            } else if let Some(Self(last)) = arguments.last_mut().filter(|_| line.starts_with(' '))
            {
                last.push_str(line);
            }
        }
        arguments
    }

    /// The words before the description, such as `-f`, `--follow` or `<FILE>`.
    fn usage(&self) -> impl Iterator<Item = &str> {
        self.0.split("  ").next().unwrap().split([',', ' '])
    }

    fn flags(&self) -> Vec<&str> {
        self.usage().filter(|word| word.starts_with('-')).collect()
    }

    /// The items of a note such as `[possible values: a, b]`.
    fn note(&self, label: &str) -> Vec<&str> {
        let rest = self.0.split_once(&format!("[{label}: ")).map(|(_, rest)| rest);
        rest.into_iter().flat_map(|rest| rest.split(']').next().unwrap().split(", ")).collect()
    }

    fn default(&self) -> Option<&str> {
        self.note("default").first().copied()
    }

    /// Every listed value, or else one that fits. A switch has the empty one.
    fn values(&self) -> Vec<&str> {
        let listed = self.note("possible values");
        // A positional argument with a free value has no name to keep.
        if !listed.is_empty() || self.flags().is_empty() {
            return listed;
        }
        vec![match self.usage().find(|word| word.starts_with('<')) {
            None => "",
            Some("<TIME>" | "<WHEN>" | "<DURATION>") => "90s",
            Some("<CURSOR>") => "1-0-0000000000000",
            Some("<FINGERPRINT>") => "v1:0123456789abcdef",
            Some("<ADDRESS>") => self.default().unwrap_or("192.0.2.1"),
            Some(_) => "name",
        }]
    }

    /// Each way to write it.
    fn uses(&self) -> Vec<String> {
        let flags = Some(self.flags()).filter(|flags| !flags.is_empty()).unwrap_or(vec![""]);
        let times = if self.0.contains("may be repeated") { 2 } else { 1 };
        let with =
            |flag| self.values().into_iter().map(move |v| format!("{flag} {v} ").repeat(times));
        flags.into_iter().flat_map(with).collect()
    }
}

/// The commands, with the hidden ones. The empty one is `netdrift` itself.
fn commands(node: &Node) -> Vec<String> {
    let help = node.netdrift("--help").succeed().stdout;
    let lines = help.split_once("Commands:\n").unwrap().1.lines();
    let listed = lines.map_while(|line| line.split_whitespace().next());
    let hidden = HIDDEN_COMMANDS.into_iter().filter(|command| accepts(node, command));
    listed.filter(|word| *word != "help").chain(hidden).chain([""]).map(str::to_owned).collect()
}

/// What comes before `--help` is checked, and nothing runs. So a hidden flag or an alias passes.
fn accepts(node: &Node, arguments: &str) -> bool {
    node.netdrift(&format!("{arguments} --help")).outcome().code == Some(0)
}

#[track_caller]
fn assert_accepts_all(node: &Node, uses: &BTreeSet<String>) {
    assert!(!accepts(node, "run --no-such-flag") && !accepts(node, "run --events none"));
    let refused: Vec<_> = uses.iter().filter(|words| !accepts(node, words)).collect();
    assert!(refused.is_empty(), "refused: {refused:#?}");
}

/// A line such as `run --events auto` for each flag whose help shows a default.
fn defaults(node: &Node) -> BTreeSet<String> {
    let mut defaults = BTreeSet::new();
    for command in commands(node) {
        for argument in Argument::all_of(node, &command) {
            if let (Some(flag), Some(default)) = (argument.flags().pop(), argument.default()) {
                defaults.insert(format!("{command} {flag} {default}"));
            }
        }
    }
    defaults
}

pub fn record(release: &Release) {
    let node = Node::empty();
    let mut uses = BTreeSet::from([HIDDEN_VALUE.to_owned()]);
    for command in commands(&node) {
        for words in Argument::all_of(&node, &command).iter().flat_map(Argument::uses) {
            let line = format!("{command} {words}");
            uses.insert(line.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }
    for known in ["generate man", "log -f", "run --log.level debug", "--version"] {
        assert!(uses.contains(known), "no `{known}` in {uses:#?}");
    }
    assert_accepts_all(&node, &uses);
    release.write_list(USES, &uses);
    release.write_list(DEFAULTS, &defaults(&node));
}

#[test]
fn every_command_flag_and_listed_value_is_still_accepted() {
    let uses = Release::all().iter().flat_map(|release| release.list(USES)).collect();
    assert_accepts_all(&Node::empty(), &uses);
}

#[test]
fn every_flag_keeps_its_default() {
    let today = defaults(&Node::empty());
    for release in Release::all() {
        assert_none_lost("defaults", &release.list(DEFAULTS), &today);
    }
}
