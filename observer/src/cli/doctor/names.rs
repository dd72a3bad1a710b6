//! Checks that the names in the config match something on this node. A mistyped name is valid, so
//! its rule would do nothing in silence. These are warnings, since one config may serve many kinds
//! of node, and what it names may come later.

use std::process::Command;

use super::diagnosis::{Diagnosis, Grade};
use crate::config::{Config, did_you_mean, misspelt_interface};
use crate::kernel::users::{user_id, user_name};
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::network::Network;
use crate::model::network::list_reading::NO_ENTRIES;
use crate::model::network::section::{DNS, NAME_SERVERS, SYSCTL};

pub fn unmatched(config: &Config, network: &Network) -> Vec<Diagnosis> {
    let links = config.interface_patterns().filter_map(|(key, name)| interface(key, name, network));
    let rules = config.accept_rules.iter();
    links
        .chain(sysctls(&config.scope, network))
        .chain(resolv_conf(&config.scope, network))
        .chain(rules.clone().filter_map(|rule| login(rule.login.as_ref()?)))
        .chain(rules.filter_map(|rule| unit(rule.unit.as_ref()?)))
        .collect()
}

fn interface(key: &str, pattern: &NamePattern, network: &Network) -> Option<Diagnosis> {
    let links = network.links.values();
    if links.clone().any(|link| pattern.matches_link(link)) {
        return None;
    }
    let fix = misspelt_interface(pattern)
        .or_else(|| did_you_mean(pattern.as_str(), links.map(|link| link.name.as_str())))
        .unwrap_or("compare it with `ip link`, unless the link comes later".into());
    let name = format!("interface {}", pattern.as_str());
    Some(Grade::Warn.diagnosis(name, format!("matches nothing, in {key}")).with_fix(fix))
}

fn sysctls(scope: &Scope, network: &Network) -> Vec<Diagnosis> {
    let Some(section) = network.sections.get(&SYSCTL.into()) else {
        return Vec::new();
    };
    let warn = |pattern: &NamePattern, detail: &str, fix: &str| {
        Grade::Warn.diagnosis(format!("sysctl {}", pattern.as_str()), detail).with_fix(fix)
    };
    let watched = (scope.watched_sysctls.iter())
        .filter(|pattern| {
            section.has_location(pattern.as_str())
                && section.names_in(pattern.as_str()).next().is_none()
        })
        .map(|key| warn(key, "matches no key", "correct watch.sysctls, or load the key's module"));
    let ignored = (scope.ignored_sysctls.iter())
        .filter(|pattern| !section.facts.keys().any(|key| pattern.matches(key)))
        .map(|key| warn(key, "matches no key that is covered", "correct ignore.sysctls"));
    watched.chain(ignored).collect()
}

/// Warns if `watch.resolv_conf` names a file that is missing, or that is of another kind.
fn resolv_conf(scope: &Scope, network: &Network) -> Option<Diagnosis> {
    let path = scope.resolv_conf.as_ref()?;
    let servers = network.section_value(DNS, &NAME_SERVERS.into())?;
    let why = if path.is_symlink() || path.exists() { "has no name server" } else { "is missing" };
    (servers.as_str() == NO_ENTRIES).then(|| {
        Grade::Warn
            .diagnosis("resolv_conf", format!("matches nothing: {} {why}", path.display()))
            .with_fix("correct watch.resolv_conf, or leave it out")
    })
}

/// An actor has the first name of its login's uid, so another name for that uid matches nothing. A
/// number needs no user.
fn login(login: &str) -> Option<Diagnosis> {
    if login.parse::<u32>().is_ok() {
        return None;
    }
    let detail = match user_id(login).and_then(|uid| uid.map_or(Ok(None), user_name)) {
        Ok(Some(name)) if name.as_str() == login => return None,
        Ok(Some(name)) => format!("matches nothing: that user's changes have the login {name}"),
        Ok(None) => "matches nothing: there is no such user".into(),
        Err(error) => format!("cannot be looked up: {error}"),
    };
    let diagnosis = Grade::Warn.diagnosis(format!("login {login}"), detail);
    Some(diagnosis.with_fix("correct accept.login, or give the number that `id -u` prints"))
}

/// Warns of a unit that systemd does not know, or of a kind that runs no process, such as a timer.
fn unit(unit: &str) -> Option<Diagnosis> {
    let mut systemctl = Command::new("systemctl");
    let output = systemctl.args(["show", "--property=Id,LoadState", "--", unit]).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let id = text.lines().find_map(|line| line.strip_prefix("Id="))?;
    let why = if text.contains("LoadState=not-found") {
        "systemd has no such unit".into()
    } else if !id.ends_with(".service") && !id.ends_with(".scope") {
        "it is no service or scope".into()
    } else if id != unit && id.strip_suffix(".service") != Some(unit) {
        format!("its processes run in {id}")
    } else {
        return None;
    };
    let diagnosis =
        Grade::Warn.diagnosis(format!("unit {unit}"), format!("matches nothing: {why}"));
    Some(diagnosis.with_fix("correct accept.unit; `netdrift log` shows the unit of each change"))
}
