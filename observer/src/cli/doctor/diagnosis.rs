//! The types that all of doctor's checks share: their input, `NodeReading`, and their result,
//! `Diagnosis`.

use serde::Serialize;

use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::Network;
use crate::model::words::words;

words! {
    Grade { Ok = "ok", Warn = "warn", Fail = "fail", Skip = "skip" }
}

/// The result of one check, which is one line of the report.
#[derive(Serialize)]
pub struct Diagnosis {
    pub name: String,
    pub result: Grade,
    pub detail: String,
    pub fix: Option<String>,
}

impl Grade {
    pub fn diagnosis(self, name: impl ToString, detail: impl ToString) -> Diagnosis {
        Diagnosis { name: name.to_string(), result: self, detail: detail.to_string(), fix: None }
    }
}

impl Diagnosis {
    pub fn with_fix(self, fix: impl ToString) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}

/// The node as one read found it.
pub struct NodeReading<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub scope: &'a Scope,
}
