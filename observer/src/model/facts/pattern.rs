//! Patterns that pick links by name.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::network::Link;
use crate::model::network::name::v1_form;

/// An interface name, or a pattern with `*`, `?` and `[0-9]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct NamePattern {
    text: String,
    glob: glob::Pattern,
}

impl NamePattern {
    /// Whether the name equals or matches the pattern. A name with escapes is also tried in its
    /// `v1:` form, which an older config may use.
    pub fn matches(&self, name: &str) -> bool {
        let matches = |name: &str| self.as_str() == name || self.glob.matches(name);
        matches(name) || (name.contains("\\x") && matches(&v1_form(name)))
    }

    pub fn matches_link(&self, link: &Link) -> bool {
        link.names().any(|name| self.matches(name))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl FromStr for NamePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("a name cannot be empty".into());
        }
        // A shell takes `[^0]` for `[!0]`. The library would match `0` with it, which is the opposite.
        glob::Pattern::new(&text.replace("[^", "[!"))
            .map(|glob| Self { text: text.to_owned(), glob })
            .map_err(|error| format!("`{text}` is not a name or pattern: {}", error.msg))
    }
}

impl TryFrom<String> for NamePattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<NamePattern> for String {
    fn from(pattern: NamePattern) -> Self {
        pattern.as_str().to_owned()
    }
}
