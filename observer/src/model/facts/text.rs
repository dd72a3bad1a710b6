//! Facts in words. Nothing reads these words back.

use super::key::Key;

/// Names a fact, such as `eth0 192.0.2.100/32` or `eth0 mtu`.
pub fn subject_of(key: &Key) -> String {
    match key {
        Key::Link(name) | Key::Section(_, name) => name.to_string(),
        Key::Property(name, property) => format!("{name} {property}"),
        Key::Address(name, ..) => format!("{name} {}", text_of(key, "")),
        Key::Bridge => "bridge support".into(),
        Key::Setting(name, setting) => format!("{name} {setting}"),
        Key::Sysctl(sysctl) => sysctl.name.to_string(),
        Key::Path(path) => path.to_string(),
        Key::Route(_)
        | Key::RouteOptions(_)
        | Key::SubnetRoute(..)
        | Key::Rule(_)
        | Key::CniPlugin(_) => text_of(key, ""),
    }
}

pub(crate) fn text_of(key: &Key, value: &str) -> String {
    match key {
        Key::Link(_) | Key::Bridge => value.to_owned(),
        Key::Property(_, property) => format!("{property} {value}"),
        Key::Address(_, cidr, None) => cidr.to_string(),
        Key::Address(_, cidr, Some(peer)) => format!("{cidr} peer {peer}"),
        Key::RouteOptions(route) if !value.is_empty() => format!("{} {value}", route.text),
        Key::Route(route) | Key::RouteOptions(route) => route.text.clone(),
        Key::SubnetRoute(device, subnet) => format!("{subnet} dev {device}"),
        Key::Setting(_, setting) => format!("{setting} {value}"),
        Key::Sysctl(sysctl) => format!("{} {value}", sysctl.name),
        Key::Path(path) => format!("{path}: {value}"),
        Key::Rule(rule) => rule.to_string(),
        Key::Section(_, name) if !value.is_empty() => format!("{name} {value}"),
        Key::CniPlugin(name) | Key::Section(_, name) => name.to_string(),
    }
}
