//! Drives cargo-nextest, which runs each test in a process of its own. `.config/nextest.toml` says
//! which tests may run side by side.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use netdrift_tests::{Value, json, paths};

use super::select::{Filter, Selection, Test};
use super::tier::Tier;
use crate::shell::{self, cargo};
use crate::tools;

const PROGRAM: &str = "cargo-nextest";

pub struct Nextest {
    program: PathBuf,
    /// Cargo's options for the test binaries that may hold a chosen test.
    targets: Vec<&'static str>,
    tier: Tier,
}

impl Nextest {
    /// Takes the machine's own nextest if it is as new as `.config/nextest.toml` asks.
    pub fn find_or_fetch(selection: &Selection) -> Result<Self> {
        // Selecting the whole workspace keeps the features the same, so all choices share one build.
        let mut targets = vec!["--locked", "--workspace"];
        match selection.filter {
            Filter::File(_) => targets.extend(["--test", "system"]),
            Filter::None | Filter::Word(_) => targets.push("--tests"),
        }
        let mut nextest = Self { program: PROGRAM.into(), targets, tier: selection.tier };
        if !shell::succeeds(nextest.command().args(["show-config", "version"])) {
            tools::fetch(&["nextest"])?;
            nextest.program = paths::tools().join("nextest/bin").join(PROGRAM);
        }
        Ok(nextest)
    }

    /// Builds the daemon and the tests, and returns the tests that are not marked as ignored.
    pub fn build_and_list(&self) -> Result<Vec<Test>> {
        shell::run(cargo().args(["build", "--bins"]).args(&self.targets))?;
        let mut list = self.command();
        list.args(["list", "--cargo-quiet", "--message-format=json"]).args(&self.targets);
        let listing: Value = shell::read(&mut list)?.parse()?;
        let mut tests = Vec::new();
        for (binary, suite) in listing["rust-suites"].as_object().context("no test binaries")? {
            let cases = suite["testcases"].as_object().into_iter().flatten();
            let names = cases.filter(|(_, case)| case["ignored"] == false).map(|(name, _)| name);
            tests.extend(names.map(|name| Test { binary: binary.clone(), name: name.clone() }));
        }
        Ok(tests)
    }

    /// The command that runs exactly these tests, each through [`super::launch`].
    pub fn run<'a>(&self, tests: impl Iterator<Item = &'a Test>) -> Command {
        let xtask = paths::target().join("debug/xtask");
        let launcher = json!([xtask, "launch-test", self.tier.to_string()]);
        let mut run = self.command();
        run.args(["run", "--cargo-quiet"]).args(&self.targets);
        run.arg("--config").arg(format!("target.'cfg(unix)'.runner={launcher}"));
        for Test { binary, name } in tests {
            run.arg(format!("--filterset=binary_id(={binary}) & test(={name})"));
        }
        run
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        shell::remove_package_variables(&mut command);
        command.arg("nextest").current_dir(paths::workspace());
        command
    }
}
