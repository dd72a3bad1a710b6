//! Brings back the nexthop objects that the baseline's routes use.

use super::commands::{self, Written};
use super::plan::{FindingIndex, Plan};
use crate::model::network::attributes::{NexthopAttributes, NexthopObject};
use crate::model::network::route::{Hop, Nexthop, Protocol, Route};

type Definition<'a> = (u32, Nexthop, &'a NexthopAttributes);

/// Lists the objects that a route with these hops needs, a group after its members.
fn definitions<'a>(object: &'a NexthopObject, hops: &[Hop]) -> Vec<Definition<'a>> {
    let single = |object: &'a NexthopObject, at: usize| {
        let hop = hops.get(at).map(|hop| Hop { weight: 1, dead: false, ..*hop });
        (object.id, hop.map_or(Nexthop::Blackhole, Nexthop::Single), &object.attributes)
    };
    if object.members.is_empty() {
        return vec![single(object, 0)];
    }
    let group = object.members.iter().map(|(member, weight)| (member.id, *weight)).collect();
    let members = object.members.iter().enumerate().map(|(at, (member, _))| single(member, at));
    members.chain([(object.id, Nexthop::Group(group), &object.attributes)]).collect()
}

impl Plan<'_> {
    /// Makes the route's nexthop object what it was, if the route has one.
    pub(super) fn restore_nexthop(&mut self, route: &Route, finding: FindingIndex) -> Written<()> {
        let Some(object) = route.nexthop_object() else {
            return Ok(());
        };
        let mut differing = definitions(object, &route.hops);
        differing.retain(|(id, nexthop, attributes)| {
            self.work.nexthops.get(id) != Some(nexthop)
                || self.work.nexthop_attributes.get(id) != Some(attributes)
        });
        let mut commands: Vec<String> = Vec::new();
        for definition @ (id, nexthop, attributes) in &differing {
            if let Some(why) = self.why_not_put(definition) {
                return Err(format!("its nexthop object {id} {why}"));
            }
            // The kernel refuses an object on a link without carrier, and hardware takes a while.
            if let Nexthop::Single(hop) = nexthop
                && self.touched_links.contains_key(&self.name(hop.link))
            {
                commands.push(commands::wait_for_carrier(&self.name(hop.link)));
            }
            commands.push(commands::put_nexthop(*id, nexthop, attributes, &self.work)?);
        }
        let users = self.users_of(&differing);
        let (kept, extra): (Vec<Route>, Vec<Route>) =
            users.into_iter().partition(|user| self.uses_it_in_baseline(user));
        let is_held = |user: &Route| {
            let finding = self.finding_of_route(user, &self.work);
            finding.is_none() || self.why_route_stays(user, finding).is_some()
        };
        let is_protected = |user: &Route| self.protection.slots.contains(&user.slot);
        if extra.iter().any(is_held) || kept.iter().any(is_protected) {
            return Err(format!("its nexthop object {} now serves a route that stays", object.id));
        }
        for user in &extra {
            self.delete_route(user, self.finding_of_route(user, &self.work).unwrap_or(finding));
        }
        commands.into_iter().for_each(|command| self.run(finding, command));
        for (id, nexthop, attributes) in differing {
            self.work.nexthops.insert(id, nexthop);
            self.work.nexthop_attributes.insert(id, attributes.clone());
        }
        for user in kept {
            let hops = self.work.hops_of(&user);
            let mut routes = self.work.routes.get_mut(&user.slot).into_iter().flatten();
            if let Some(planned) = routes.find(|planned| planned.is_same(&user)) {
                planned.hops = hops;
            }
            self.restored_routes.insert((user.slot.table, user.slot.destination), finding);
        }
        Ok(())
    }

    fn why_not_put(&self, (id, nexthop, attributes): &Definition) -> Option<String> {
        let present = self.work.nexthops.get(id).zip(self.work.nexthop_attributes.get(id));
        if let Some((present, present_attributes)) = present {
            let is_replaceable = match (present, nexthop) {
                (Nexthop::Group(_), Nexthop::Group(_)) => {
                    present_attributes.arguments == attributes.arguments
                }
                (Nexthop::Group(_), _) | (_, Nexthop::Group(_)) => false,
                _ => present_attributes.ipv6 == attributes.ipv6,
            };
            if !is_replaceable {
                return Some("is now of another kind".into());
            }
            // The routes of a routing daemon are not read, so any of them may use the object.
            let protocol = present_attributes.protocol;
            if protocol != 0 && Protocol::from_number(protocol) == Protocol::Daemon {
                return Some("is now a routing daemon's".into());
            }
        }
        let Nexthop::Single(hop) = nexthop else {
            return None;
        };
        let link = self.work.links.get(&hop.link)?;
        (!link.carrier).then(|| format!("needs carrier on {}", link.name))
    }

    /// Lists the routes that use one of these objects, directly or through a group.
    fn users_of(&self, objects: &[Definition]) -> Vec<Route> {
        let is_listed = |id: &u32| objects.iter().any(|(listed, ..)| listed == id);
        let is_used = |id: u32| match self.work.nexthops.get(&id) {
            Some(Nexthop::Group(members)) if members.iter().any(|(id, _)| is_listed(id)) => true,
            _ => is_listed(&id),
        };
        let routes = self.work.all_routes().take_while(|_| !objects.is_empty());
        routes.filter(|route| route.nexthop.is_some_and(is_used)).cloned().collect()
    }

    fn uses_it_in_baseline(&self, route: &Route) -> bool {
        let mut accepted = self.drift.accepted.routes_in(&route.slot).iter();
        accepted.any(|old| {
            old.nexthop_object().map(|object| object.id) == route.nexthop
                && (old.kind, old.source, &old.options)
                    == (route.kind, route.source, &route.options)
        })
    }
}
