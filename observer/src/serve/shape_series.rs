//! The series by which Prometheus compares a node with its group.

use super::alert_details::shortened;
use crate::model::facts::fingerprint::short_digest;
use crate::model::limits::Limit;
use crate::model::managed;
use crate::model::owners::learnt::LearntFloating;
use crate::model::shape::{Part, Shape};
use crate::view::View;

/// A node exports at most this many facts, plus `MAX_FACTS_PER_LINK` for each link. Together with
/// the eight series of fingerprints, a node with `lo` and two uplinks then has at most 60 series.
const MAX_FACTS_BASE: usize = 43;
const MAX_FACTS_PER_LINK: usize = 3;
const SHAPE_INFO_LABEL_COUNT: usize = 2 + Part::LISTED.len();

/// Returns the label names of `netdrift_shape_info`. That one series carries all of a node's
/// fingerprints, since the cost of a Prometheus rule grows with the number of series it selects.
pub(super) fn shape_info_labels() -> [&'static str; SHAPE_INFO_LABEL_COUNT] {
    std::array::from_fn(|index| match index {
        0 => "fleet_group",
        1 => "shape",
        _ => Part::LISTED[index - 2].as_str(),
    })
}

/// The label values of `shape_info`, `shape_part_info` and `shape_fact_info`.
#[derive(Default)]
pub(super) struct ShapeSeries {
    pub(super) info: Option<[String; SHAPE_INFO_LABEL_COUNT]>,
    pub(super) parts: Vec<[String; 3]>,
    pub(super) facts: Vec<[String; 3]>,
}

impl ShapeSeries {
    /// Returns no series for a node without a group. A node that cannot read its network has none
    /// either, so that it does not influence what counts as normal in its group.
    pub(super) fn new(view: &View) -> Self {
        let (Some(group), None) = (&view.config.fleet_group, view.read_error.as_ref()) else {
            return Self::default();
        };
        let scope = &view.config.scope;
        let mut declared = scope.declared.clone();
        declared.floating.extend(scope.learnt_floating().map(LearntFloating::as_declared));
        let narrower = managed::snapshot_without(&view.network, &view.coverage, scope);
        let shape = Shape::new(narrower.as_ref().unwrap_or(&view.snapshot), &declared);
        let labels = |(part, text)| [group.clone(), format!("{part}"), shortened(text)];
        let parts: Vec<[String; 3]> = shape.fingerprints().map(labels).collect();
        let info = shape_info_labels().map(|label| match label {
            "fleet_group" => group.clone(),
            "shape" => short_digest(parts.iter().flat_map(|[_, part, hash]| [part, hash])),
            _ => {
                let found = parts.iter().find(|[_, part, _]| part == label);
                found.map(|[.., hash]| hash.clone()).unwrap_or_default()
            }
        });
        let max_facts = MAX_FACTS_BASE + MAX_FACTS_PER_LINK * view.snapshot.links.len();
        let facts = shape.into_lines(max_facts.min(Limit::Series.maximum())).map(labels).collect();
        Self { info: Some(info), parts, facts }
    }
}
