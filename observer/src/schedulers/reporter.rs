//! Sends a scheduler's reports to the daemon.

use tokio::sync::mpsc;

use super::interface::{Checked, Report};
use crate::model::findings::Finding;
use crate::model::history::Entry;

pub struct Reporter {
    reports: mpsc::Sender<Report>,
    reported: Checked,
}

impl Reporter {
    pub fn new(reports: mpsc::Sender<Report>) -> Self {
        Self { reports, reported: Checked::default() }
    }

    /// Reports a check's result only if it differs from the last, because every report makes a new
    /// view.
    pub async fn checked(&mut self, checked: Checked) {
        let is_known = self.reported.failure == checked.failure
            && match (&self.reported.findings, &checked.findings) {
                (Some(old), Some(new)) => same_findings(old, new),
                (old, new) => old == new,
            };
        if !is_known {
            self.reported = checked.clone();
            let _ = self.reports.send(Report::Checked(checked)).await;
        }
    }

    pub async fn repaired(&self, entry: Entry) {
        let _ = self.reports.send(Report::Repair(Box::new(entry))).await;
    }
}

/// Whether both lists have the same subjects, severities and messages, in the same order. Times and
/// actors are not compared.
pub fn same_findings(old: &[Finding], new: &[Finding]) -> bool {
    let alike = |a: &Finding, b: &Finding| {
        (&a.subject, a.severity, &a.message) == (&b.subject, b.severity, &b.message)
    };
    old.len() == new.len() && old.iter().zip(new).all(|(a, b)| alike(a, b))
}
