//! Gives each finding the change that it belongs to. People get one message for a change, however
//! many findings it has and whichever sources report them.
//!
//! On its node a change is known by its time, `Finding::change_time`. Across a fleet it is known by
//! its signature, which is equal on the nodes where the same thing was done. A finding keeps both,
//! so that mending a part of a change does not announce the rest again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::groups::are_of_one_command;
use super::{Finding, FindingKey};
use crate::model::facts::diff::Change;
use crate::model::facts::fingerprint::short_digest;
use crate::model::facts::key::Key;
use crate::model::network::listing::differing;

/// Makes one change of the findings that a check has just opened or altered. A finding whose cause
/// another source has reported already, in `others`, joins that change.
pub(super) fn assign_times(new: Vec<&mut Finding>, others: &[&Finding]) {
    let reported = |finding: &Finding| {
        others.iter().find(|other| has_same_cause(finding, other)).map(|other| other.change_time())
    };
    let joined: Vec<Option<Timestamp>> = new.iter().map(|finding| reported(finding)).collect();
    let unreported = new.iter().zip(&joined).filter(|(_, joined)| joined.is_none());
    let latest = unreported.map(|(finding, _)| finding.time()).max();
    // The rest go along unless they are newer, since a new outage must not hide in one that has paged.
    let shared = joined.iter().flatten().max().copied().max(latest);
    for (finding, joined) in new.into_iter().zip(joined) {
        finding.found_with = joined.or(shared).filter(|time| *time != finding.time());
    }
}

fn has_same_cause(finding: &Finding, other: &Finding) -> bool {
    matches!(&other.key, Some(FindingKey::Fact(key)) if finding.blamed.contains(key))
        || are_of_one_command(finding, other)
}

/// Gives each finding that has no signature the one of its change.
pub(super) fn assign_signatures(findings: &mut [Finding], others: &[&Finding]) {
    let mut changes: BTreeMap<Timestamp, Vec<&mut Finding>> = BTreeMap::new();
    for finding in findings {
        changes.entry(finding.change_time()).or_default().push(finding);
    }
    changes.retain(|_, members| members.iter().any(|finding| finding.signature.is_none()));
    for (time, members) in changes {
        let members_here = members.iter().map(|finding| &**finding);
        let elsewhere = others.iter().copied().filter(|other| other.change_time() == time);
        let known = members_here.clone().chain(elsewhere).find_map(|any| any.signature.clone());
        let signature = known.unwrap_or_else(|| {
            short_digest(members_here.map(in_general).collect::<BTreeSet<String>>())
        });
        members.into_iter().for_each(|finding| finding.signature = Some(signature.clone()));
    }
}

/// Says what a finding is about, without what differs from one node to the next: the node's own
/// addresses, its gateways, and the value that it had before.
fn in_general(finding: &Finding) -> String {
    let what = match finding.change() {
        Some(Change { key: Key::Address(link, cidr, _), .. }) => {
            format!("{link} /{}", cidr.prefix_len())
        }
        Some(Change { key: Key::SubnetRoute(link, _), .. }) => link.to_string(),
        Some(Change { key: Key::Route(route), .. }) => {
            format!("{:?} {:?}", route.slot, route.devices)
        }
        // The lines are private, and a short rule could be found from its whole hash by trying. One
        // byte of the hash tells most changes apart, and gives no rule away.
        Some(_) if !finding.diff.is_empty() => {
            format!("{} {:.2}", finding.subject, short_digest(differing(&finding.diff)))
        }
        Some(change) => format!("{} {}", finding.subject, change.old_and_new().1),
        None => finding.subject.clone(),
    };
    format!("{} {what} {}", finding.kind, finding.actor.label())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attribution::actor::Cause;
    use crate::model::facts::diff::Values;
    use crate::model::facts::key::Property;
    use crate::model::facts::value::Value;
    use crate::model::findings::Observed;
    use crate::model::findings::kind::{Severity, Source};
    use crate::model::findings::results::SourceResults;
    use crate::model::fixture::{at, process};

    fn finding(source: Source, severity: Severity, subject: &str, second: i64) -> Finding {
        let cause = Cause { time: at(second), actor: process("ip") };
        Finding::new(source, "link_changed".into(), severity, subject.into(), "".into(), cause)
    }

    fn drift(key: Key, [old, new]: [Option<Value>; 2], second: i64) -> Finding {
        let subject = crate::model::facts::text::subject_of(&key);
        let values = Observed::Drift(Values { old, new, replaced: None });
        finding(Source::Baseline, Severity::Warning, &subject, second)
            .with_key(FindingKey::Fact(key), Some(values))
    }

    fn mtu(link: &str, old: u32, new: u32, second: i64) -> Finding {
        let values = [old, new].map(|mtu| Some(Value::Mtu(mtu)));
        drift(Key::Property(link.into(), Property::Mtu), values, second)
    }

    fn lost_address(cidr: &str) -> Finding {
        let key = Key::Address("eth0".into(), cidr.parse().unwrap(), None);
        drift(key, [Some(Value::Present), None], 1)
    }

    fn outage(second: i64, obstacle: &str) -> Finding {
        let values = Observed::Harm { obstacle: obstacle.into(), after: None, changes: Vec::new() };
        finding(Source::Path, Severity::Critical, "tcp/443", second)
            .with_key(FindingKey::Traffic { name: "tcp/443".into() }, Some(values))
    }

    fn changes(checks: &SourceResults) -> BTreeSet<(Timestamp, String)> {
        let change =
            |finding: &Finding| (finding.change_time(), finding.signature.clone().unwrap());
        checks.findings().into_iter().map(change).collect()
    }

    fn signature(findings: Vec<Finding>) -> String {
        let mut checks = SourceResults::default();
        checks.set_findings(Source::Baseline, findings);
        changes(&checks).pop_first().unwrap().1
    }

    #[test]
    fn nodes_share_a_signature_only_if_the_same_was_done_to_them() {
        let jumbo = signature(vec![mtu("eth0", 1500, 9000, 1)]);
        assert_eq!(jumbo, signature(vec![mtu("eth0", 1450, 9000, 7)]));
        assert_ne!(jumbo, signature(vec![mtu("eth0", 1500, 1400, 1)]));
        assert_ne!(jumbo, signature(vec![mtu("eth1", 1500, 9000, 1)]));
        let by_other = Finding { actor: process("dhcpcd"), ..mtu("eth0", 1500, 9000, 1) };
        assert_ne!(jumbo, signature(vec![by_other]));
        let rule = |port: u16| {
            let diff = vec![format!("  port {port} of this node"), format!("+ drop {}", port / 10)];
            signature(vec![Finding { diff, ..mtu("eth0", 1500, port.into(), 1) }])
        };
        assert!(rule(800) == rule(801) && rule(800) != rule(4430));
        assert_eq!(
            signature(vec![lost_address("192.0.2.10/24")]),
            signature(vec![lost_address("198.51.100.7/24")])
        );
    }

    #[test]
    fn harm_joins_its_change_and_stays_in_it_while_the_drift_is_mended_or_altered() {
        let mut checks = SourceResults::default();
        let both = vec![mtu("eth0", 1500, 68, 10), mtu("eth1", 1500, 68, 13)];
        checks.set_findings(Source::Baseline, both.clone());
        let announced = changes(&checks);
        checks.set_findings(Source::Path, vec![outage(10, "rule 1")]);
        assert_eq!(changes(&checks), announced);

        checks.set_findings(Source::Baseline, both[..1].to_vec());
        assert_eq!(changes(&checks), announced);
        checks.set_findings(Source::Baseline, Vec::new());
        checks.set_findings(Source::Path, vec![outage(60, "rule 2")]);
        assert_eq!(changes(&checks), announced);

        checks.set_findings(Source::Baseline, vec![mtu("eth0", 1500, 1400, 90)]);
        assert_eq!(changes(&checks).len(), 2);
    }

    #[test]
    fn a_new_outage_is_a_change_of_its_own_beside_the_late_harm_of_an_old_one() {
        let mut checks = SourceResults::default();
        checks.set_findings(Source::Baseline, vec![mtu("eth0", 1500, 68, 10)]);
        let new = finding(Source::Path, Severity::Critical, "docker0", 20);
        checks.set_findings(Source::Path, vec![outage(10, "rule 1"), new]);
        assert_eq!(changes(&checks).len(), 2);
    }

    #[test]
    fn a_fault_joins_the_change_that_is_blamed_for_it() {
        let mut checks = SourceResults::default();
        checks.set_findings(Source::Baseline, vec![mtu("eth0", 1500, 68, 10)]);
        let fault = |subject: &str| finding(Source::Kernel, Severity::Critical, subject, 50);
        let blamed = vec![Key::Property("eth0".into(), Property::Mtu)];
        checks.set_findings(Source::Kernel, vec![Finding { blamed, ..fault("conntrack") }]);
        assert_eq!(changes(&checks).len(), 1);
        checks.set_findings(Source::Kernel, vec![fault("ipv4 neighbours")]);
        assert_eq!(changes(&checks).len(), 2);
    }
}
