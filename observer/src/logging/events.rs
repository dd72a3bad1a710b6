//! The lines that a log system can select by their `msg`. `docs/reference/commands.md` lists them.

use log::Level;
use serde_json::{Value, json};

use super::line::Field;
use super::output::log_fields;
use crate::model::attribution::actor::Actor;
use crate::model::findings::Finding;
use crate::model::findings::kind::Severity;
use crate::model::findings::results::FindingEvent;
use crate::model::history::Entry;

/// Logs one settled change.
pub fn change(entry: &Entry) {
    let fields = vec![
        ("object", json!(entry.object.as_str())),
        ("action", json!(entry.action)),
        ("device", json!(entry.device)),
        ("value", json!(entry.value)),
        ("old", json!(entry.old)),
    ];
    log_fields(Level::Info, "change", [fields, actor_fields(&entry.actor)].concat());
}

pub fn accept(entry: &Entry) {
    let fields = vec![("value", json!(entry.value)), ("reason", json!(entry.reason))];
    log_fields(Level::Info, "accept", [fields, actor_fields(&entry.actor)].concat());
}

pub fn finding(event: FindingEvent, finding: &Finding) {
    let is_open = event != FindingEvent::Closed;
    let mut fields = vec![
        ("source", json!(finding.source)),
        ("kind", json!(finding.kind)),
        ("severity", json!(finding.severity)),
        ("subject", json!(finding.subject)),
        ("since", json!(finding.since)),
    ];
    // A closed finding is logged with no actor. Whoever closed it is named in the change logged
    // before, and need not be whoever caused it.
    if is_open {
        fields.extend([("value", json!(finding.value)), ("old", json!(finding.old))]);
        fields.extend(actor_fields(&finding.actor));
    }
    let level =
        if is_open && finding.severity != Severity::Info { Level::Warn } else { Level::Info };
    log_fields(level, event.as_str(), fields);
}

fn actor_fields(actor: &Actor) -> Vec<Field> {
    let ancestors = if actor.ancestors.is_empty() { Value::Null } else { json!(actor.ancestors) };
    vec![
        ("actor", json!(actor.kind)),
        ("program", json!(actor.program)),
        ("comm", json!(actor.comm)),
        ("pid", json!(actor.pid)),
        ("uid", json!(actor.uid)),
        ("parent", json!(actor.parent)),
        ("unit", json!(actor.unit)),
        ("container", json!(actor.container)),
        ("pod", json!(actor.pod)),
        ("login", json!(actor.login)),
        ("login_uid", json!(actor.login_uid)),
        ("ancestors", ancestors),
    ]
}
