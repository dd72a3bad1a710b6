//! One line of the report, and the read of the node that it is made from.

use serde::Serialize;

use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::Network;
use crate::model::words::words;

words! {
    Grade { Ok = "ok", Warn = "warn", Fail = "fail", Skip = "skip" }
}

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    pub(crate) name: String,
    pub(crate) result: Grade,
    pub(crate) detail: String,
    pub(crate) fix: Option<String>,
}

impl Grade {
    pub(crate) fn of(self, name: impl ToString, detail: impl ToString) -> Diagnosis {
        Diagnosis { name: name.to_string(), result: self, detail: detail.to_string(), fix: None }
    }
}

impl Diagnosis {
    pub(crate) fn fix(self, fix: impl ToString) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}

/// The node as one read found it.
pub(crate) struct NodeReading<'a> {
    pub(crate) network: &'a Network,
    pub(crate) coverage: &'a Coverage,
    pub(crate) scope: &'a Scope,
}
