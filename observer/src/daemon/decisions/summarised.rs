//! The baseline's summary, which takes a pass over all its routes to make.

use std::sync::Arc;

use crate::config::Config;
use crate::model::checks::baseline::Baseline;
use crate::model::network::section::Sections;
use crate::view::{BaselineSummary, View};

/// With all that it depends on.
pub(super) struct Summarised {
    pub(super) summary: BaselineSummary,
    baseline: Arc<Baseline>,
    config: Arc<Config>,
    sections: Sections,
}

impl Summarised {
    pub(super) fn new(baseline: &Arc<Baseline>, view: &View, fingerprint: String) -> Self {
        Self {
            summary: BaselineSummary { fingerprint, state: baseline.state, taken: baseline.taken },
            baseline: baseline.clone(),
            config: view.config.clone(),
            sections: view.network.sections.clone(),
        }
    }

    pub(super) fn is_for(&self, baseline: &Arc<Baseline>, view: &View) -> bool {
        Arc::ptr_eq(&self.baseline, baseline)
            && Arc::ptr_eq(&self.config, &view.config)
            && self.sections == view.network.sections
    }
}
