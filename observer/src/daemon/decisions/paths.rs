//! The check of the source `path`: compares the present routes with the baseline's, and reports harm and
//! detached ports.

use std::cell::LazyCell;
use std::time::Duration;

use super::input::Now;
use crate::model::baseline::lifecycle::Lifecycle;
use crate::model::facts::key::Key;
use crate::model::findings::kind::Source;
use crate::model::findings::{Finding, FindingKey};
use crate::model::harm::effects::note_effects;
use crate::model::harm::findings::{Group, add_harm, groups};
use crate::model::harm::following::Harms;
use crate::model::network::Network;
use crate::model::network::section::{FIREWALL, PATHS, ROUTES};
use crate::model::pair::Pair;
use crate::model::paths::causes::{PathCauses, detached};
use crate::model::paths::detached_ports::DetachedPorts;
use crate::store::findings::SavedFindings;
use crate::view::View;

/// For this long after boot, a path that has not come up yet does not count as lost.
pub(super) const BOOT_GRACE: Duration = Duration::from_secs(120);

pub(super) struct PathCheck {
    pub(super) causes: PathCauses,
    pub(super) harms: Harms,
    /// The findings of the health checks that have this source, as of the last read.
    pub(super) faults: Vec<Finding>,
    /// Whether some path has not come up since boot, and is still within `BOOT_GRACE`.
    is_coming_up: bool,
}

impl PathCheck {
    pub(super) fn new(saved: &SavedFindings) -> Self {
        Self {
            causes: PathCauses::restore(&saved.moved_paths),
            harms: Harms::restore(&saved.watchlist),
            faults: Vec::new(),
            is_coming_up: false,
        }
    }

    /// How long until a path that is still coming up counts as lost.
    pub(super) fn boot_grace_left(&self, now: Now) -> Option<Duration> {
        self.is_coming_up.then(|| BOOT_GRACE.saturating_sub(now.uptime))
    }

    /// Puts the findings about paths into the view, and returns whether any is new. Call it after
    /// the baseline's check, whose findings it uses.
    pub(super) fn check(
        &mut self,
        view: &mut View,
        lifecycle: &Lifecycle,
        ports: &mut DetachedPorts,
        now: Now,
    ) -> bool {
        let (network, scope) = (&*view.network, &view.config.scope);
        let is_off = scope.ignores_section(PATHS);
        if let Some(why) = lifecycle.unreadable().filter(|_| !is_off) {
            view.checks.fail(Source::Path, why.clone());
            return false;
        }
        let Some(baseline) = lifecycle.baseline().filter(|_| !is_off) else {
            *self = Self::new(&SavedFindings::default());
            ports.accept();
            view.checks.set_findings(Source::Path, Vec::new());
            if is_off {
                view.checks.remove(Source::Path);
            }
            return false;
        };
        let open = |source: Source| view.checks.findings_of(source);
        let networks = Pair::new(&baseline.network, network);
        let drift = self.causes.check(
            networks,
            scope,
            open(Source::Baseline),
            (now.time, now.uptime < BOOT_GRACE),
        );
        let mut findings = drift.findings;
        add_harm(&mut findings, &self.harms.list, network);
        // Whatever blocks traffic on the node can stop ARP too. The gateway is then not to blame.
        let blocked = LazyCell::new(|| -> Vec<String> {
            groups(&self.harms.list).iter().flat_map(Group::affected).collect()
        });
        let stands_alone = |fault: &&Finding| {
            open(Source::Path).iter().any(|finding| finding.key == fault.key)
                || fault.affects.first().is_none_or(|first| !blocked.contains(first))
        };
        findings.extend(self.faults.iter().filter(stands_alone).cloned());
        findings.extend(detached(ports.all(), network, &view.coverage));
        findings.extend(
            open(Source::Path).iter().filter(|finding| is_unanswered(finding, networks)).cloned(),
        );
        self.is_coming_up = drift.is_coming_up;
        let any_new = view.checks.set_findings(Source::Path, findings);
        let (drift, of_paths) = view.checks.findings_mut(Source::Baseline, Source::Path);
        note_effects(drift, of_paths, &self.harms.list, networks);
        self.harms.note_firewall(drift.iter().any(|finding| finding.kind.is_drift_of(FIREWALL)));
        view.watchlist = self.harms.list.clone();
        if let Some(why) = &network.paths.error {
            view.checks.fail(Source::Path, why.clone());
        }
        any_new
    }
}

/// Whether the finding's path could not be looked up in this read. The finding then stays open.
fn is_unanswered(finding: &Finding, Pair { old: accepted, new: present }: Pair<&Network>) -> bool {
    let is_partial = present.paths.error.is_some() || present.section_error(ROUTES).is_some();
    matches!(&finding.key, Some(FindingKey::Fact(Key::Path(key)))
        if is_partial
            && accepted.paths.answers.get(key).is_some_and(|path| path.is_reachable())
            && present.paths.get(key).is_none())
}
