//! The checked-in folder of one earlier release.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use netdrift_tests::paths;

use super::scenario::Scenario;

pub struct Release {
    /// The short hash of its commit.
    pub name: String,
    pub folder: PathBuf,
}

impl Release {
    pub fn all() -> Vec<Self> {
        names_in(&releases_folder()).iter().map(|name| Self::named(name)).collect()
    }

    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), folder: releases_folder().join(name) }
    }

    pub fn scenarios(&self) -> Vec<Scenario> {
        names_in(&self.folder.join("scenarios")).iter().map(|name| self.scenario(name)).collect()
    }

    pub fn scenario(&self, name: &str) -> Scenario {
        Scenario { folder: self.folder.join("scenarios").join(name) }
    }

    pub fn interface_file(&self, name: &str) -> PathBuf {
        self.folder.join("interface").join(name)
    }

    /// The lines of a file in `interface/`.
    pub fn list(&self, name: &str) -> BTreeSet<String> {
        let list: BTreeSet<_> = read(self.interface_file(name)).lines().map(Into::into).collect();
        assert!(!list.is_empty(), "{name} of {} is empty", self.name);
        list
    }

    pub fn write_list(&self, name: &str, list: &BTreeSet<String>) {
        let lines: String = list.iter().map(|line| format!("{line}\n")).collect();
        fs::write(self.interface_file(name), lines).unwrap();
    }
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The text of each page of a checkout's manual, by its file name. Releases differ in whether the
/// reference has a folder of its own.
pub fn manual(checkout: &Path) -> BTreeMap<String, String> {
    let folders = ["docs", "docs/reference"].map(|folder| checkout.join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir()).flatten().map(Result::unwrap);
    let named = files.map(|file| (file.file_name().into_string().unwrap(), file.path()));
    named.filter(|(name, _)| name.ends_with(".md")).map(|(name, path)| (name, read(path))).collect()
}

/// The sorted names in a folder. A test that looped over an empty one would prove nothing.
pub fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let names: BTreeSet<_> = entries.map(|name| name.into_string().unwrap()).collect();
    assert!(!names.is_empty(), "{} is empty", folder.display());
    names
}

fn releases_folder() -> PathBuf {
    paths::workspace().join("tests/tests/upgrade/releases")
}
