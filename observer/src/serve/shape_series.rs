//! The series by which Prometheus compares a node with its group.

use super::alert_details::shortened;
use crate::model::facts::fingerprint::short_digest;
use crate::model::limits::Limit;
use crate::model::shape::{Part, Shape};
use crate::view::View;

/// With the seven fingerprints, a node with `lo` and two uplinks has at most 60 series.
const FACTS_OF_ANY_NODE: usize = 44;
const FACTS_OF_A_LINK: usize = 3;
const WHOLE_LABELS: usize = 2 + Part::LISTED.len();

/// Rules cost what they select, so one series of a node has all of its fingerprints.
pub(super) fn whole_labels() -> [&'static str; WHOLE_LABELS] {
    std::array::from_fn(|at| match at {
        0 => "fleet_group",
        1 => "shape",
        _ => Part::LISTED[at - 2].as_str(),
    })
}

/// Each holds the values of a metric's labels.
#[derive(Default)]
pub(super) struct ShapeSeries {
    pub(super) whole: Option<[String; WHOLE_LABELS]>,
    pub(super) parts: Vec<[String; 3]>,
    pub(super) facts: Vec<[String; 3]>,
}

impl ShapeSeries {
    /// A node that cannot read its network has no say in what its group looks like.
    pub(super) fn new(view: &View) -> Self {
        let (Some(group), None) = (&view.config.fleet_group, view.read_error.as_ref()) else {
            return Self::default();
        };
        let shape = Shape::new(&view.snapshot, &view.config.scope.declared);
        let labels = |(part, text)| [group.clone(), format!("{part}"), shortened(text)];
        let parts: Vec<[String; 3]> = shape.fingerprints().map(labels).collect();
        let whole = whole_labels().map(|label| match label {
            "fleet_group" => group.clone(),
            "shape" => short_digest(parts.iter().flat_map(|[_, part, hash]| [part, hash])),
            _ => {
                let own = parts.iter().find(|[_, part, _]| part == label);
                own.map(|[.., hash]| hash.clone()).unwrap_or_default()
            }
        });
        let most = FACTS_OF_ANY_NODE + FACTS_OF_A_LINK * view.snapshot.links.len();
        let facts = shape.into_lines(most.min(Limit::Series.maximum())).map(labels).collect();
        Self { whole: Some(whole), parts, facts }
    }
}
