//! The `cni` section: the executables in `require.cni_paths`. They are listed and never run.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;

use super::collector::{Collector, MAX_FACTS, Node};
use super::description::Description;
use crate::model::facts::diff::Change;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::SectionFacts;
use crate::model::network::name::Name;
use crate::model::network::section::{CNI, SectionValue};
use crate::model::shape::Part;
use crate::os::timed_calls::TimedCalls;

/// How long listing a folder may take. The folder may be on a network mount that has died.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);
/// The mode bits that let the owner, the group or others execute a file.
const ANY_EXECUTE: u32 = 0o111;

pub struct Cni;

impl Description for Cni {
    fn name(&self) -> &'static str {
        CNI
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::<CniPlugins>::default()
    }

    fn is_optional(&self) -> bool {
        false
    }

    fn describe_drift(&self, plugin: &Name, change: &Change) -> String {
        change.sentence_about(&format!("CNI plugin {plugin}"))
    }

    /// The snapshot has a separate row for the plugins.
    fn listing(&self, _: &SectionFacts) -> Vec<String> {
        Vec::new()
    }

    /// `doctor` has a separate check for the plugins.
    fn summary(&self, _: &SectionFacts) -> Option<String> {
        None
    }

    fn shape_part(&self) -> Option<Part> {
        Some(Part::Plugins)
    }

    fn shape(&self, facts: &SectionFacts) -> Vec<String> {
        let plugins = facts.keys().map(Name::as_str).collect::<Vec<&str>>().join(" ");
        vec![format!("CNI plugins: {}", if plugins.is_empty() { "none" } else { &plugins })]
    }

    fn why_no_undo(&self, _: &Change) -> Option<String> {
        Some("that is a matter of installed files".into())
    }
}

#[derive(Default)]
struct CniPlugins {
    /// The listing calls of each folder. While a listing hangs, later reads of that folder fail at
    /// once.
    listings: HashMap<String, TimedCalls>,
}

impl Collector for CniPlugins {
    fn locations(&self, scope: &Scope) -> Vec<String> {
        scope.declared.cni_paths.iter().map(|path| path.display().to_string()).collect()
    }

    fn read(&mut self, folder: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
        self.listings.retain(|_, listings| listings.count_stuck() > 0);
        let listings =
            self.listings.entry(folder.into()).or_insert(TimedCalls::new(LISTING_TIMEOUT, 1));
        let path = PathBuf::from(folder);
        let plugins = listings.run(move || plugins_in(&path))??;
        Ok(plugins.into_iter().map(|name| (name, SectionValue::default())).collect())
    }
}

fn plugins_in(folder: &Path) -> Result<Vec<Name>> {
    let mut plugins: Vec<Name> = Vec::new();
    for (count, entry) in unless_absent(fs::read_dir(folder))?.into_iter().flatten().enumerate() {
        ensure!(count < MAX_FACTS, "it is past the limit of {MAX_FACTS} files");
        let entry = entry?;
        let name = Name::from_bytes(entry.file_name().as_bytes());
        if name.starts_with('.') {
            continue;
        }
        let file = unless_absent(fs::metadata(entry.path())).with_context(|| name.clone())?;
        if file.is_some_and(|file| file.is_file() && file.permissions().mode() & ANY_EXECUTE != 0) {
            plugins.push(name);
        }
    }
    Ok(plugins)
}

/// Turns the errors that prove a file absent into `None`. After any other error, the file may still
/// exist.
fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        _ => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_executables_are_plugins() {
        let folder = tempfile::tempdir().unwrap();
        for (name, mode) in [("portmap", 0o755), ("LICENSE", 0o644), (".partial", 0o755)] {
            fs::write(folder.path().join(name), "").unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode))
                .unwrap();
        }
        std::os::unix::fs::symlink("nowhere", folder.path().join("dangling")).unwrap();
        assert_eq!(plugins_in("/nonexistent".as_ref()).unwrap(), []);
        assert_eq!(plugins_in(folder.path()).unwrap(), [Name::from("portmap")]);
    }
}
