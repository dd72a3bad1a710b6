//! Builds the test binaries, and lists the tests in them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use netdrift_tests::{Value, paths};

use super::declarations::CHECKS;
use super::select::Filter;
use crate::shell::{self, cargo};

/// A test binary, or one of the task's own checks.
#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub kind: Kind,
    pub tests: Vec<String>,
}

#[derive(Debug)]
pub enum Kind {
    /// A package's unit or integration tests, which need only Rust.
    Unit(Binary),
    /// A file in `tests/tests`.
    System(Binary),
    Check,
}

#[derive(Clone, Debug, Default)]
pub struct Binary {
    pub path: PathBuf,
    /// The folder of its package.
    pub package: PathBuf,
}

fn system_folder() -> PathBuf {
    paths::workspace().join("tests/tests")
}

/// The names of the test files in `tests/tests`.
pub fn system_files() -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for entry in system_folder().read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|end| end == "rs") || path.join("mod.rs").exists() {
            names.extend(path.file_stem().map(|name| name.to_string_lossy().into_owned()));
        }
    }
    names.remove("main");
    Ok(names)
}

/// The suites that may hold a chosen test, with the unit tests first.
pub fn build(filter: &Filter, only_slow: bool) -> Result<Vec<Suite>> {
    let mut suites: Vec<_> = CHECKS
        .map(|name| Suite { name: name.into(), kind: Kind::Check, tests: vec![name.into()] })
        .into();
    let targets: &[&str] = match filter {
        Filter::File(name) if CHECKS.contains(&name.as_str()) => return Ok(suites),
        Filter::File(_) => &["--test", "system"],
        _ if only_slow => &["--test", "system"],
        _ => &["--tests"],
    };
    // Selecting the whole workspace keeps the features the same, so all choices share one build.
    let mut build = cargo();
    build.args(["build", "--locked", "--workspace", "--bins"]).args(targets);
    for artifact in shell::executables(&mut build)? {
        if artifact["profile"]["test"] == true {
            suites.extend(from_artifact(&artifact)?);
        }
    }
    suites.sort_by_key(|suite| (!matches!(suite.kind, Kind::Unit(_)), suite.name.clone()));
    Ok(suites)
}

fn from_artifact(artifact: &Value) -> Result<Vec<Suite>> {
    let path = |field: &Value| field.as_str().map(PathBuf::from).context("cargo gave no path");
    let source = path(&artifact["target"]["src_path"])?;
    let package = path(&artifact["manifest_path"])?.parent().context("no package")?.to_owned();
    let binary = Binary { path: path(&artifact["executable"])?, package };
    let tests = list(&binary.path)?;
    if source.starts_with(system_folder()) {
        let suite = |name: String| {
            let own = tests.iter().filter(|test| test.starts_with(&format!("{name}::")));
            Suite { tests: own.cloned().collect(), kind: Kind::System(binary.clone()), name }
        };
        return Ok(system_files()?.into_iter().map(suite).collect());
    }
    let name = source.strip_prefix(paths::workspace())?.display().to_string();
    Ok(vec![Suite { name, kind: Kind::Unit(binary), tests }])
}

fn list(binary: &Path) -> Result<Vec<String>> {
    let listing = shell::read(Command::new(binary).args(["--list", "--format=terse"]))?;
    Ok(listing.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
}
