//! Puts facts into words. Nothing parses these words, so they can be changed freely.

use super::key::Key;
use super::value::Value;

/// Names a fact, such as `eth0 192.0.2.100/32` or `eth0 mtu`.
pub fn subject_of(key: &Key) -> String {
    match key {
        Key::Link(name) => name.to_string(),
        Key::Property(name, property) => format!("{name} {property}"),
        Key::Address(name, ..) => format!("{name} {}", text_of(key, &Value::Present)),
        Key::Setting(name, setting) => format!("{name} {setting}"),
        Key::Section(fact) => fact.description().subject(&fact.name),
        Key::Path(path) => path.to_string(),
        Key::Route(_) | Key::RouteOptions(_) | Key::SubnetRoute(..) | Key::Rule(_) => {
            text_of(key, &Value::Present)
        }
    }
}

/// A fact with its value, as the history shows it beside the device: `mtu 1500`, for example.
pub fn text_of(key: &Key, value: &Value) -> String {
    match key {
        Key::Link(_) => value.to_string(),
        Key::Property(_, property) => format!("{property} {value}"),
        Key::Address(_, cidr, None) => cidr.to_string(),
        Key::Address(_, cidr, Some(peer)) => format!("{cidr} peer {peer}"),
        Key::RouteOptions(route) if *value != Value::Present => format!("{} {value}", route.text),
        Key::Route(route) | Key::RouteOptions(route) => route.text.clone(),
        Key::SubnetRoute(device, subnet) => format!("{subnet} dev {device}"),
        Key::Setting(_, setting) => format!("{setting} {value}"),
        Key::Section(fact) => fact.description().text(&fact.name, value.as_text()),
        Key::Path(path) => format!("{path}: {value}"),
        Key::Rule(rule) => rule.to_string(),
    }
}
