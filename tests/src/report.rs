//! Reading the JSON that netdrift prints.

use serde_json::Value;

use crate::Outcome;

/// Returns a JSON string's text, or the empty string for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Asserts that an entry or a finding names the process that ended with `outcome`.
#[track_caller]
pub fn assert_actor(entry: &Value, comm: &str, outcome: &Outcome) {
    let actor = &entry["actor"];
    let named = actor["kind"] == "process" && actor["comm"] == comm && actor["pid"] == outcome.pid;
    assert!(named, "not by {comm}, pid {}: {entry:#}", outcome.pid);
}

/// A snapshot of the network, as `status --json` and `snapshot --json` print it.
#[derive(Debug)]
pub struct View(pub Value);

impl View {
    pub fn links(&self) -> &[Value] {
        self.0["links"].as_array().expect("a snapshot has links")
    }

    pub fn link_names(&self) -> Vec<String> {
        sorted(self.links().iter().map(|link| &link["name"]))
    }

    /// Returns the link of that name, or `Null` if there is none.
    pub fn link(&self, name: &str) -> Value {
        let link = self.links().iter().find(|link| link["name"] == name);
        link.cloned().unwrap_or_default()
    }

    pub fn addresses(&self, link: &str) -> Vec<String> {
        sorted(self.link(link)["addresses"].as_array().into_iter().flatten())
    }

    pub fn routes(&self) -> Vec<String> {
        sorted(self.0["routes"].as_array().expect("a snapshot has routes"))
    }

    pub fn rules(&self) -> Vec<String> {
        sorted(self.0["rules"].as_array().expect("a snapshot has rules"))
    }
}

fn sorted<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.into_iter().map(|v| text(v).to_owned()).collect();
    texts.sort();
    texts
}
