//! The `value` of an `[[accept]]` rule, and the findings that it matches.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::facts::diff::Action;
use crate::model::facts::key::Key;
use crate::model::findings::Finding;

/// The words of a value. It is no pattern, since a wildcard would also accept what nobody planned.
#[derive(Clone, Debug, PartialEq)]
pub struct PlannedValue(Vec<String>);

impl PlannedValue {
    /// Returns `None` if the text has no words.
    pub fn new(text: &str) -> Option<Self> {
        Some(words(text)).filter(|words| !words.is_empty()).map(Self)
    }

    /// Whether the fact now has this value, as `status` or `log` prints it. A list, such as the name
    /// servers, may also have gained these entries and kept all its others.
    pub(super) fn is_reported_by(&self, finding: &Finding) -> bool {
        let Some(change) = finding.change() else {
            return false;
        };
        let (old, new) = change.old_and_new();
        let (old, new) = (words(&old), words(&new));
        match change.action {
            Action::Removed => new == self.0,
            // The value of a chain or a set only counts its lines, so it cannot vouch for them.
            _ if !finding.diff.is_empty() => false,
            _ if new == self.0 || words(&change.value) == self.0 => true,
            _ => {
                let (gained, kept): (Vec<String>, Vec<String>) =
                    new.into_iter().partition(|word| !old.contains(word));
                matches!(change.key, Key::Section(_)) && gained == self.0 && kept == old
            }
        }
    }
}

/// Splits a value at spaces and commas, and gives each address the one spelling that netdrift prints.
fn words(text: &str) -> Vec<String> {
    let spelling = |word: &str| match (word.parse::<IpAddr>(), word.parse::<IpNet>()) {
        (Ok(address), _) => address.to_string(),
        (_, Ok(prefix)) => prefix.to_string(),
        _ => word.to_owned(),
    };
    text.replace(',', " ").split_whitespace().map(spelling).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attribution::cause::Causes;
    use crate::model::baseline::drift::finding;
    use crate::model::facts::diff::{Change, Values};
    use crate::model::facts::key::Property;
    use crate::model::facts::value::Value;
    use crate::model::fixture::at;
    use crate::model::network::section::{DNS, NAME_SERVERS};

    fn drift(key: Key, old: Option<Value>, new: Option<Value>) -> Finding {
        finding(Change::new(key, Values { old, new, replaced: None }), &Causes::default(), at(1))
    }

    fn matches(value: &str, finding: &Finding) -> bool {
        PlannedValue::new(value).unwrap().is_reported_by(finding)
    }

    #[test]
    fn a_list_matches_if_it_is_the_value_or_has_gained_just_that() {
        for (old, new, value, expected) in [
            ("192.0.2.53", "192.0.2.54", "192.0.2.54", true),
            ("192.0.2.53", "192.0.2.53 192.0.2.54", "192.0.2.54", true),
            ("192.0.2.53", "192.0.2.53 192.0.2.54", "192.0.2.53, 192.0.2.54", true),
            ("192.0.2.53", "192.0.2.53 2001:db8::a", "2001:DB8:0::A", true),
            ("192.0.2.53", "192.0.2.53 192.0.2.54 203.0.113.6", "192.0.2.54", false),
            ("192.0.2.53 192.0.2.55", "192.0.2.53 192.0.2.54", "192.0.2.54", false),
            ("192.0.2.54", "192.0.2.54 203.0.113.6", "192.0.2.54", false),
            ("192.0.2.53", "192.0.2.53 192.0.2.54", "192.0.2.5", false),
        ] {
            let key = Key::in_section(&DNS.into(), &NAME_SERVERS.into());
            let [before, after] = [old, new].map(|text| Some(Value::text(text.into())));
            assert_eq!(
                matches(value, &drift(key, before, after)),
                expected,
                "{old} -> {new}: {value}"
            );
        }
    }

    #[test]
    fn the_old_value_a_removed_one_and_a_count_of_rules_match_nothing() {
        let key = Key::Property("eth0".into(), Property::Mtu);
        let mtu = drift(key, Some(Value::Mtu(1500)), Some(Value::Mtu(9000)));
        assert!(matches("9000", &mtu) && matches("mtu 9000", &mtu) && !matches("1500", &mtu));
        assert!(!matches("9000", &Finding { diff: vec!["+ a rule".into()], ..mtu }));

        let key = Key::Address("eth0".into(), "192.0.2.7/24".parse().unwrap(), None);
        let added = drift(key.clone(), None, Some(Value::Present));
        let removed = drift(key, Some(Value::Present), None);
        assert!(matches("192.0.2.7/24", &added) && !matches("absent", &added));
        assert!(!matches("192.0.2.7/24", &removed) && matches("absent", &removed));
    }
}
