//! The `[[accept]]` sections, which name the actors and the values whose changes join the baseline automatically.

use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;

use super::diagnostic::Mistake;
use super::values::{FromText, Parsed, SubjectPattern};
use crate::model::baseline::acceptance::planned::PlannedValue;
use crate::model::baseline::acceptance::rules::AcceptRule;

/// The longest name that a cgroup, and so a systemd unit, can have.
const MAX_NAME_BYTES: usize = 255;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[accept]] section")]
pub(super) struct AcceptSection {
    login: Option<Parsed<ExactName>>,
    unit: Option<Parsed<ExactName>>,
    subjects: Option<Vec<Spanned<Parsed<SubjectPattern>>>>,
    value: Option<ValueText>,
}

impl AcceptSection {
    pub(super) fn subjects(&self) -> &[Spanned<Parsed<SubjectPattern>>] {
        self.subjects.as_deref().unwrap_or_default()
    }

    pub(super) fn check(&self, span: Range<usize>) -> Result<(), Mistake> {
        let message = if self.login.is_none() && self.unit.is_none() && self.value.is_none() {
            "this rule needs a `login`, a `unit` or a `value`"
        } else if self.value.is_some() && self.subjects.is_none() {
            "a rule with a `value` needs `subjects`, to say what may have it: subjects = [\"nameservers\"]"
        } else if self.subjects.as_ref().is_some_and(Vec::is_empty) {
            "`subjects` is empty, so this rule would accept nothing; give a pattern, or leave it out"
        } else {
            return Ok(());
        };
        Err(Mistake { span, message: message.into() })
    }

    pub(super) fn to_rule(&self) -> AcceptRule {
        let name = |name: &Option<Parsed<ExactName>>| name.as_ref().map(|name| name.0.0.clone());
        let patterns = self.subjects().iter().map(|pattern| pattern.get_ref().0.0.clone());
        AcceptRule {
            login: name(&self.login),
            unit: name(&self.unit),
            subjects: self.subjects.is_some().then(|| patterns.collect()),
            value: self.value.as_ref().map(|value| value.0.clone()),
        }
    }
}

/// A planned value. People write an MTU or a sysctl's value with no quotes, so a number is taken too.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct ValueText(PlannedValue);

impl TryFrom<toml::Value> for ValueText {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(number) => number.to_string(),
            _ => return Err("expected one value in quotes, as `netdrift status` prints it"),
        };
        if text.contains(['*', '?']) {
            return Err("a value is compared exactly, and cannot be a pattern");
        }
        PlannedValue::new(&text)
            .map(Self)
            .ok_or("the value is empty; for a removal, write \"absent\"")
    }
}

/// The name of one login or unit. Patterns and lists are refused.
struct ExactName(String);

impl FromText for ExactName {
    const EXPECTED: &str = "one name, such as \"deploy\" or \"puppet.service\"";

    fn from_text(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX_NAME_BYTES {
            Err(format!("a login or a unit has 1 to {MAX_NAME_BYTES} bytes"))
        } else if text.contains(['*', '?', ',']) || text.contains(char::is_whitespace) {
            Err(format!("`{text}` is not one exact name; write an [[accept]] for each"))
        } else {
            Ok(Self(text.to_owned()))
        }
    }
}
