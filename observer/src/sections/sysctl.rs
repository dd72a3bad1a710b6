//! The `sysctl` section: the keys that decide whether packets flow, and `watch.sysctls`.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::collector::{Collector, Extent, MAX_FACTS, Node};
use super::description::Description;
use crate::kernel::file_watch::{FileWatch, MAX_FOLDERS, read_sysctl};
use crate::model::baseline::adoption::details::{Candidate, Drift};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Key;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::SectionFacts;
use crate::model::network::name::Name;
use crate::model::network::section::{SYSCTL, SectionValue};
use crate::model::network::sysctl::{BRIDGE_FILTERING, LINK_SYSCTLS, NODE_SYSCTLS, Sysctl};
use crate::model::network::{Link, Network};
use crate::model::owners;
use crate::model::pair::Pair;

const ROOT: &str = "/proc/sys";
/// The location of the keys that are always read. Each pattern of `watch.sysctls` is a separate
/// location, so that a bad pattern does not affect the other keys.
const USUAL_LOCATION: &str = "the usual keys";
/// The limit on the usual keys. It leaves room for the keys of one link for every VLAN id.
const MAX_USUAL_KEYS: usize = 60_000;
const OTHERS_READ: u32 = 0o004;
const OWNER_WRITE: u32 = 0o200;

pub struct Sysctls;

/// This section gives no undo command. A write to one key changes others, and can remove addresses
/// and routes, so `model/undo/sysctls.rs` plans the writes together with those side effects.
impl Description for Sysctls {
    fn name(&self) -> &'static str {
        SYSCTL
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::new(Self)
    }

    /// A key is ignored if the config ignores it, or ignores a key that overwrites it. A key that
    /// `watch.sysctls` names in full is never ignored.
    fn is_ignored(&self, fact: &Name, scope: &Scope) -> bool {
        let matches =
            |name: &str| scope.ignored_sysctls.iter().any(|pattern| pattern.matches(name));
        let follows_ignored = || {
            let sysctl = Sysctl::named(fact.clone());
            let mut leaders = sysctl.leaders().into_iter();
            sysctl.is_overwritten_by_all()
                && leaders.any(|leader| !leader.contains(".default.") && matches(&leader))
        };
        !scope.ignored_sysctls.is_empty()
            && (matches(fact) || follows_ignored())
            && !scope.watched_sysctls.iter().any(|named| named.as_str() == fact.as_str())
    }

    fn link_of(&self, fact: &Name) -> Option<Name> {
        Sysctl::named(fact.clone()).link
    }

    fn leaders(&self, fact: &Name) -> Vec<Name> {
        Sysctl::named(fact.clone()).leaders()
    }

    /// A key that comes or goes with its kernel module is no drift, unless bridge filtering was on
    /// and ends with it. Nor is switching on a key that a known program needs for its workloads,
    /// or what keepalived sets for a virtual MAC and sets back with it.
    fn is_drift(&self, fact: &Name, change: &Change, networks: Pair<&Network>) -> bool {
        match change.texts() {
            Pair { old: None, .. } => false,
            Pair { old: Some(old), new: None } => old != "0" && fact.as_str() == BRIDGE_FILTERING,
            Pair { old: Some("0"), .. } if owners::switches_on(fact) => false,
            Pair { old: Some(old), new: Some(new) } => {
                !owners::is_set_for_virtual_mac(fact, new, networks.new, networks.old)
                    && !owners::is_set_for_virtual_mac(fact, old, networks.old, networks.new)
            }
        }
    }

    fn action(&self, _: &Change) -> Action {
        Action::Changed
    }

    fn joins_baseline(&self, fact: &Candidate, drift: &Drift) -> bool {
        match fact.accepted {
            Some(accepted) => {
                accepted == "0" && fact.value != "0" && owners::switches_on(fact.name)
            }
            // While drift has removed IPv6 addresses or routes, a value that blocks IPv6 is not
            // adopted. The undo may have to write another value, which must not be drift.
            None => !(self.blocks_ipv6(fact.name, fact.value) && drift.iter().any(removes_ipv6)),
        }
    }

    fn blocks_ipv6(&self, fact: &Name, value: &str) -> bool {
        fact.starts_with("net.ipv6.")
            && match fact.rsplit('.').next() {
                Some("accept_ra") => value == "0",
                Some("disable_ipv6" | "forwarding") => value != "0",
                _ => false,
            }
    }

    fn has_long_names(&self) -> bool {
        true
    }

    fn describe_drift(&self, fact: &Name, change: &Change) -> String {
        let Pair { old, new } = change.texts();
        let old = old.unwrap_or_default();
        match new {
            Some(new) => format!("{fact} changed from `{old}` to `{new}`"),
            None => format!("{fact} was `{old}`, and is gone with its module"),
        }
    }

    /// Each link has a dozen keys, so a link's key is shown only if it differs from `default`.
    fn listing(&self, facts: &SectionFacts) -> Vec<String> {
        let differs_from_default = |(name, value): &(&Name, &Name)| {
            let default = self.leaders(name).pop().filter(|_| self.link_of(name).is_some());
            default.and_then(|default| facts.get(&default)) != Some(value)
        };
        facts
            .iter()
            .filter(differs_from_default)
            .map(|(name, value)| format!("{name} {value}"))
            .collect()
    }

    fn shape(&self, facts: &SectionFacts) -> Vec<String> {
        shape_lines(facts).into_iter().collect()
    }

    fn why_no_undo(&self, change: &Change) -> Option<String> {
        change.values.new.is_none().then(|| "load its module again".into())
    }
}

fn removes_ipv6(change: &Change) -> bool {
    change.action == Action::Removed
        && match &change.key {
            Key::Address(_, cidr, _) => cidr.addr().is_ipv6(),
            Key::Route(route) => route.slot.is_ipv6(),
            _ => false,
        }
}

/// The section's lines in the shape. A per-link key makes one line, which names only the links that
/// differ from `default`. Most keys are 0 everywhere, and those get no line.
fn shape_lines(facts: &SectionFacts) -> BTreeSet<String> {
    let mut lines: BTreeSet<String> = BTreeSet::new();
    let mut by_link: BTreeMap<String, BTreeMap<&str, &Name>> = BTreeMap::new();
    for (name, value) in facts {
        match Sysctl::split_at_link(name) {
            Some((key, link)) => drop(by_link.entry(key).or_default().insert(link, value)),
            None if value.as_str() == "0" => {}
            None => drop(lines.insert(format!("{name} {value}"))),
        }
    }
    by_link.retain(|_, values| values.values().any(|value| value.as_str() != "0"));
    for (key, values) in by_link {
        let default = values.get("default");
        let others = values.iter().filter(|(_, value)| Some(*value) != default);
        let others = others.map(|(link, value)| format!("{link} {value}"));
        let words: Vec<String> =
            default.map(|value| value.to_string()).into_iter().chain(others).collect();
        lines.insert(format!("{key} {}", words.join(", ")));
    }
    lines
}

impl Collector for Sysctls {
    fn max_facts(&self) -> usize {
        MAX_USUAL_KEYS
    }

    fn locations(&self, scope: &Scope) -> Vec<String> {
        let watched = scope.watched_sysctls.iter().map(NamePattern::as_str);
        std::iter::once(USUAL_LOCATION).chain(watched).map(str::to_owned).collect()
    }

    fn extent(&mut self, location: &str, _: &Node) -> Extent {
        if location == USUAL_LOCATION { Extent::ChangedLinks } else { Extent::Everything }
    }

    fn read(&mut self, location: &str, node: &Node) -> Result<Vec<(Name, SectionValue)>> {
        let pattern =
            node.scope.watched_sysctls.iter().find(|pattern| pattern.as_str() == location);
        let mut facts =
            pattern.map_or_else(read_node_keys, |pattern| read_matching_keys(pattern, node))?;
        if node.is_poll {
            // There may not be enough inotify watches for every link, so the links' folders come last.
            let links = node.coverage.links(node.network).take(if pattern.is_none() {
                MAX_FOLDERS / 2
            } else {
                0
            });
            watch(facts.iter().cloned().chain(links.flat_map(link_keys)), node.watch);
        }
        facts.extend(node.links().take_while(|_| pattern.is_none()).flat_map(link_keys));
        // Thousands of links have the same few values, which are kept once.
        let mut values: HashMap<String, SectionValue> = HashMap::new();
        let fact = |(name, text)| {
            (name, values.entry(text).or_insert_with_key(|text| SectionValue::new(text)).clone())
        };
        Ok(facts.into_iter().map(fact).collect())
    }
}

fn watch(keys: impl Iterator<Item = (Name, String)>, watch: &FileWatch) {
    let mut folders: BTreeMap<(bool, OsString), Vec<(OsString, String)>> = BTreeMap::new();
    for (name, value) in keys {
        let mut file = sysctl_path(&name);
        let file_name = file.file_name().unwrap_or_default().to_owned();
        file.pop();
        folders
            .entry((Sysctl::named(name).link.is_some(), file.into()))
            .or_default()
            .push((file_name, value));
    }
    for ((_, folder), files) in &folders {
        watch.add_in(folder.as_ref(), files.iter().map(|(name, value)| (&**name, Some(&**value))));
    }
}

/// Whether a write in one of these folders of `/proc/sys` can have set a sysctl of the link.
pub fn is_written(link: &Link, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| {
        let name =
            folder.file_name().map(|name| Name::from_bytes(name.as_bytes())).unwrap_or_default();
        let is_a_links = folder
            .parent()
            .is_some_and(|parent| parent.ends_with("conf") || parent.ends_with("neigh"));
        !is_a_links || name == link.name || matches!(name.as_str(), "all" | "default")
    })
}

/// The file of a sysctl. A dot in the name is a slash in the path, and a slash is a dot.
fn sysctl_path(name: &str) -> PathBuf {
    Path::new(ROOT).join(name.split('.').map(|part| part.replace('/', ".")).collect::<PathBuf>())
}

fn read_node_keys() -> Result<Vec<(Name, String)>> {
    // If /proc/sys/net were missing, every key would look as if its module were not loaded.
    fs::metadata(sysctl_path("net.ipv4")).context("/proc/sys/net is not there")?;
    let all_and_default = ["all", "default"].into_iter().flat_map(|link| {
        LINK_SYSCTLS
            .into_iter()
            .map(move |(family, last_word)| Sysctl::name_for(family, link, last_word))
    });
    let mut facts: Vec<(Name, String)> = Vec::new();
    for name in NODE_SYSCTLS.into_iter().map(Name::from).chain(all_and_default) {
        match read_sysctl(&sysctl_path(&name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            value => facts.push((name.clone(), value.context(name)?)),
        }
    }
    Ok(facts)
}

/// A link's values came with its own message, so no file is read for them.
fn link_keys(link: &Link) -> impl Iterator<Item = (Name, String)> {
    LINK_SYSCTLS.into_iter().zip(link.sysctls.values).filter_map(|((family, last_word), value)| {
        Some((Sysctl::name_for(family, &link.name, last_word), value?.to_string()))
    })
}

/// Reads the keys that match a pattern of `watch.sysctls`, except those of uncovered links.
fn read_matching_keys(pattern: &NamePattern, node: &Node) -> Result<Vec<(Name, String)>> {
    let words = pattern.as_str().split('.');
    let fixed: Vec<&str> = words.take_while(|word| !word.contains(['*', '?', '['])).collect();
    let mut facts: Vec<(Name, String)> = Vec::new();
    let start = fixed.join(".");
    let mut to_visit: Vec<(PathBuf, String)> = vec![(sysctl_path(&start), start)];
    while let Some((path, name)) = to_visit.pop() {
        let link = Sysctl::named(Name::from_escaped(format!("{name}.any"))).link;
        let covered = link.is_none_or(|link| node.coverage.has_device(&link));
        let Some(metadata) = fs::metadata(&path).ok().filter(|_| covered) else {
            continue;
        };
        if metadata.is_dir() {
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                to_visit
                    .push((entry.path(), format!("{name}.{}", name_component(&entry.file_name()))));
            }
        } else if pattern.matches(&name) {
            let (mode, is_spelt_out) = (metadata.permissions().mode(), pattern.as_str() == name);
            // A key that only root may read is a secret, and a key that nobody may write is a
            // counter.
            let (is_public, is_setting) = (mode & OTHERS_READ != 0, mode & OWNER_WRITE != 0);
            ensure!(
                is_public || !is_spelt_out,
                "only root may read it, and secrets are never recorded"
            );
            if is_public && (is_setting || is_spelt_out) {
                facts
                    .extend(read_sysctl(&path).ok().map(|value| (Name::from_escaped(name), value)));
            }
            ensure!(facts.len() <= MAX_FACTS, "it matches more than the limit of {MAX_FACTS} keys");
        }
    }
    Ok(facts)
}

fn name_component(file_name: &OsStr) -> String {
    Name::from_bytes(file_name.as_bytes()).replace('.', "/")
}
