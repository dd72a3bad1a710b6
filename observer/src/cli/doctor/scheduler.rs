//! Checks of a scheduler's view of this node.

use anyhow::Result;

use super::diagnosis::{Diagnosis, Grade, NodeReading};
use crate::model::checks::finding::Severity;
use crate::schedulers::interface::{Diagnosed, Scheduler};

pub(super) fn diagnose(scheduler: &dyn Scheduler, reading: &NodeReading) -> Result<Vec<Diagnosis>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let name = scheduler.source();
    let of_finding = |Diagnosed { finding, fix }| {
        let grade = if finding.severity == Severity::Info { Grade::Warn } else { Grade::Fail };
        Diagnosis { fix, ..grade.of(format!("{name} {}", finding.kind), finding.message) }
    };
    let check = scheduler.check_once(reading.network, reading.coverage, &reading.scope.declared);
    let mut diagnoses = match runtime.block_on(check) {
        Ok(findings) if findings.is_empty() => {
            vec![Grade::Ok.of(name, "its view of this node is right")]
        }
        Ok(findings) => findings.into_iter().map(of_finding).collect(),
        Err(error) => {
            vec![Grade::Fail.of(name, format!("{error:#}")).fix(scheduler.advice_on_failure())]
        }
    };
    let warnings = scheduler.warnings(&reading.scope.declared).into_iter();
    diagnoses.extend(warnings.map(|warning| Grade::Warn.of(format!("{name} config"), warning)));
    Ok(diagnoses)
}
