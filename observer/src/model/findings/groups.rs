//! Groups findings by the change that caused them, for `netdrift status` and the status page.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::Finding;
use crate::model::attribution::actor::Actor;

/// Findings with the same actor count as one change if they are at most this far apart, since the
/// netlink messages of one command can be spread over this long.
const SAME_CHANGE_WINDOW: SignedDuration = SignedDuration::from_secs(1);

pub(super) fn are_of_one_command(one: &Finding, other: &Finding) -> bool {
    one.time().duration_since(other.time()).abs() <= SAME_CHANGE_WINDOW && one.actor == other.actor
}

/// Groups the findings by actor and time. `findings` is sorted with the worst first, and both the
/// groups and their members keep that order. No group is empty.
pub fn group_by_change<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
) -> Vec<Vec<&'a Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut groups_by_actor: HashMap<&Actor, Vec<usize>> = HashMap::new();
    for finding in findings {
        let actors_groups = groups_by_actor.entry(&finding.actor).or_default();
        match actors_groups.iter().find(|index| are_of_one_command(groups[**index][0], finding)) {
            Some(index) => groups[*index].push(finding),
            None => {
                actors_groups.push(groups.len());
                groups.push(vec![finding]);
            }
        }
    }
    groups
}
