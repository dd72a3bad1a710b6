//! The `sysctl` section: the keys that decide whether packets flow, and `watch.sysctls`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::interface::{Collector, MOST_FACTS, Node};
use crate::kernel::file_watch::read_sysctl;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::{OptionalSection, Scope};
use crate::model::network::name::Name;
use crate::model::network::section::{SYSCTL, Value};
use crate::model::network::sysctl::{OF_EACH_LINK, OF_THE_NODE, Sysctl};

const ROOT: &str = "/proc/sys";
/// Each pattern of `watch.sysctls` is a place too, so that a bad one holds no other key back.
const USUAL: &str = "the usual keys";
/// Room for a link for every VLAN id.
const MOST_USUAL: usize = 60_000;

pub(crate) struct Sysctls;

impl Collector for Sysctls {
    fn section(&self) -> &'static str {
        SYSCTL
    }

    fn is_wanted(&self, scope: &Scope) -> bool {
        !scope.ignores_section(OptionalSection::Sysctl)
    }

    fn most_facts(&self) -> usize {
        MOST_USUAL
    }

    fn places(&self, scope: &Scope) -> Vec<String> {
        let watched = scope.watched_sysctls.iter().map(NamePattern::as_str);
        std::iter::once(USUAL).chain(watched).map(str::to_owned).collect()
    }

    fn read(&mut self, place: &str, node: &Node) -> Result<Vec<(Name, Value)>> {
        let pattern = node.scope.watched_sysctls.iter().find(|pattern| pattern.as_str() == place);
        let facts = pattern.map_or_else(|| usual(node), |pattern| matching(pattern, node))?;
        // There may be no room to watch every link, so the links come last.
        let mut folders: BTreeMap<(bool, PathBuf), Vec<(OsString, &str)>> = BTreeMap::new();
        for (name, value) in &facts {
            let mut file = path_of(name);
            let last = file.file_name().unwrap_or_default().to_owned();
            file.pop();
            folders
                .entry((Sysctl::named(name.clone()).link.is_some(), file))
                .or_default()
                .push((last, value));
        }
        for ((_, folder), files) in &folders {
            node.watch.add_in(folder, files.iter().map(|(name, value)| (&**name, Some(*value))));
        }
        Ok(facts.iter().map(|(name, value)| (name.clone(), Value::of(value))).collect())
    }
}

/// In a name a slash stands for a dot, and a dot for a slash.
fn path_of(name: &str) -> PathBuf {
    Path::new(ROOT).join(name.split('.').map(|part| part.replace('/', ".")).collect::<PathBuf>())
}

fn usual(node: &Node) -> Result<Vec<(Name, String)>> {
    // Without it every key would look like one whose module is not loaded.
    fs::metadata(path_of("net.ipv4")).context("/proc/sys/net is not there")?;
    let wide = ["all", "default"].into_iter().flat_map(|link| {
        OF_EACH_LINK.into_iter().map(move |(family, last)| Sysctl::name_for(family, link, last))
    });
    let mut facts: Vec<(Name, String)> = Vec::new();
    for name in OF_THE_NODE.into_iter().map(Name::from).chain(wide) {
        match read_sysctl(&path_of(&name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            value => facts.push((name.clone(), value.context(name)?)),
        }
    }
    // The links' own came with their dump.
    for link in node.coverage.links(node.network) {
        for ((family, last), value) in OF_EACH_LINK.into_iter().zip(link.sysctls.0) {
            facts.extend(
                value.map(|value| (Sysctl::name_for(family, &link.name, last), value.to_string())),
            );
        }
    }
    Ok(facts)
}

fn matching(pattern: &NamePattern, node: &Node) -> Result<Vec<(Name, String)>> {
    let words = pattern.as_str().split('.');
    let fixed: Vec<&str> = words.take_while(|word| !word.contains(['*', '?', '['])).collect();
    let mut facts: Vec<(Name, String)> = Vec::new();
    let start = fixed.join(".");
    let mut waiting: Vec<(PathBuf, String)> = vec![(path_of(&start), start)];
    while let Some((path, name)) = waiting.pop() {
        let of_link = Sysctl::named(Name::from_escaped(format!("{name}.any"))).link;
        let covered = of_link.is_none_or(|link| node.coverage.has_device(&link));
        let Some(kind) = fs::metadata(&path).ok().filter(|_| covered) else {
            continue;
        };
        if kind.is_dir() {
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                waiting.push((entry.path(), format!("{name}.{}", word_of(&entry.file_name()))));
            }
        } else if pattern.matches(&name) {
            let (mode, is_spelt_out) = (kind.permissions().mode(), pattern.as_str() == name);
            // What only root may read is a secret, and what nobody may write is a counter.
            let (is_public, is_setting) = (mode & 0o004 != 0, mode & 0o200 != 0);
            ensure!(
                is_public || !is_spelt_out,
                "only root may read it, and secrets are never recorded"
            );
            if is_public && (is_setting || is_spelt_out) {
                facts
                    .extend(read_sysctl(&path).ok().map(|value| (Name::from_escaped(name), value)));
            }
            ensure!(
                facts.len() <= MOST_FACTS,
                "it matches more than the limit of {MOST_FACTS} keys"
            );
        }
    }
    Ok(facts)
}

fn word_of(file_name: &OsStr) -> String {
    Name::from_bytes(file_name.as_bytes()).replace('.', "/")
}
