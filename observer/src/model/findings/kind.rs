//! How findings are classified: by source, by kind and by severity.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::facts::diff::Action;
use crate::model::facts::key::Object;
use crate::model::network::name::Name;
use crate::model::words::words;

words! {
    /// What the network was compared with to produce a finding.
    Source {
        Baseline = "baseline",
        Config = "config",
        /// Most health checks in `checks/`, which need nothing to compare with.
        Kernel = "kernel",
        Nomad = "nomad",
        Path = "path",
        Kubernetes = "kubernetes",
    }
}

impl Source {
    /// The sources that are checked at each read. Every other source is a scheduler.
    pub const CHECKED_AT_EACH_READ: [Self; 4] =
        [Self::Baseline, Self::Config, Self::Kernel, Self::Path];
}

words! {
    /// How bad a finding is. The worst sorts first.
    Severity { Critical = "critical", Warning = "warning", Info = "info" }
}

impl Severity {
    /// The usual severity of drift. An addition seldom breaks anything.
    pub fn by_action(action: Action) -> Self {
        if action == Action::Added { Self::Info } else { Self::Warning }
    }
}

/// What sort of problem a finding is. `docs/reference/findings.md` lists the names, which scripts rely on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FindingKind {
    /// A difference from the baseline, such as `link_added` or `path_changed`.
    Drift(Object, Action),
    BaselineUnreadable,
    PathLost,
    ServiceCutOff,
    WorkloadCutOff,
    PortDetached,
    NetworkNotReady,
    FloatingUnusable,
    BridgeMissing,
    CniPluginMissing,
    /// A kind that a health check or a scheduler declares in its own file. Make it with `from`.
    Declared(Name),
}

/// The kinds that carry no data, with their names.
const FIXED_KINDS: [(FindingKind, &str); 9] = [
    (FindingKind::BaselineUnreadable, "baseline_unreadable"),
    (FindingKind::PathLost, "path_lost"),
    (FindingKind::ServiceCutOff, "service_cut_off"),
    (FindingKind::WorkloadCutOff, "workload_cut_off"),
    (FindingKind::PortDetached, "port_detached"),
    (FindingKind::NetworkNotReady, "network_not_ready"),
    (FindingKind::FloatingUnusable, "floating_unusable"),
    (FindingKind::BridgeMissing, "bridge_missing"),
    (FindingKind::CniPluginMissing, "cni_plugin_missing"),
];

impl FindingKind {
    pub fn is_drift_of(&self, section: &str) -> bool {
        matches!(self, Self::Drift(object, _) if object.as_str() == section)
    }
}

impl From<&str> for FindingKind {
    fn from(word: &str) -> Self {
        let fixed = FIXED_KINDS.into_iter().find(|(_, known)| *known == word).map(|(kind, _)| kind);
        let drift = || {
            let (object, action) = word.rsplit_once('_')?;
            Some(Self::Drift(object.into(), Action::from_word(action)?))
        };
        fixed.or_else(drift).unwrap_or_else(|| Self::Declared(word.into()))
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drift(object, action) => write!(f, "{object}_{action}"),
            Self::Declared(word) => f.write_str(word),
            fixed => FIXED_KINDS
                .iter()
                .filter(|(kind, _)| kind == fixed)
                .try_for_each(|(_, word)| f.write_str(word)),
        }
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FindingKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Name::deserialize(deserializer).map(|word| word.as_str().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_one_word_and_reads_back_from_it() {
        let others = [
            (FindingKind::Drift(Object::Link, Action::Added), "link_added"),
            (
                FindingKind::Drift(Object::Section("two_words".into()), Action::Removed),
                "two_words_removed",
            ),
            (FindingKind::Declared("of_a_later_release".into()), "of_a_later_release"),
        ];
        for (kind, word) in FIXED_KINDS.into_iter().chain(others) {
            assert_eq!(kind.to_string(), word);
            assert_eq!(FindingKind::from(word), kind);
        }
    }
}
