//! What goes with a link or an address when the kernel takes it away.

use std::net::IpAddr;

use crate::model::network::route::{MAIN_TABLE, Route, RouteKind};
use crate::model::network::setting::{Setting, SettingValue};
use crate::model::network::{Link, LinkId, MIN_IPV6_MTU, Network};

/// Something that has gone, and that routes can depend on.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    /// The link was deleted.
    Link(LinkId),
    /// The link was set down.
    LinkState(LinkId),
    /// IPv6 was switched off on the link, by a sysctl or by a low MTU.
    Ipv6(LinkId),
    /// The link's last IPv4 address was deleted.
    Ipv4(LinkId),
    /// The node no longer has this address, which routes can name as their source.
    Source(IpAddr),
}

impl Loss {
    /// Whether the route depends on what was lost. What then becomes of the route varies with the
    /// kernel's version, so a caller that must be safe counts each such route as gone.
    pub fn affects(self, route: &Route) -> bool {
        match self {
            Self::Link(link) | Self::LinkState(link) => is_through(route, link),
            Self::Ipv6(link) => route.slot.is_ipv6() && is_through(route, link),
            Self::Ipv4(link) => !route.slot.is_ipv6() && is_through(route, link),
            Self::Source(ip) => route.source == Some(ip),
        }
    }

    /// Edits the route as the kernel usually does, and returns whether the route remains.
    pub fn apply(self, route: &mut Route) -> bool {
        if !self.affects(route) {
            return true;
        }
        match self {
            // IPv4 drops a multipath route whole, and IPv6 drops only the hop.
            Self::Link(link) | Self::Ipv6(link) => {
                route.hops.retain(|hop| hop.link != link);
                route.slot.is_ipv6() && !route.hops.is_empty()
            }
            Self::LinkState(_) if route.kind == RouteKind::Local && !route.slot.is_ipv6() => true,
            Self::LinkState(link) | Self::Ipv4(link) => {
                set_dead(route, link, true);
                route.hops.iter().any(|hop| !hop.dead)
            }
            Self::Source(IpAddr::V4(_)) => route.slot.table != MAIN_TABLE,
            Self::Source(IpAddr::V6(_)) => {
                route.source = None;
                true
            }
        }
    }
}

pub fn is_through(route: &Route, link: LinkId) -> bool {
    route.hops.iter().any(|hop| hop.link == link)
}

/// Marks the route's hops through a link as dead, or as alive again.
pub(super) fn set_dead(route: &mut Route, link: LinkId, dead: bool) {
    route.hops.iter_mut().filter(|hop| hop.link == link).for_each(|hop| hop.dead = dead);
}

/// Whether a link keeps its nexthop objects. The kernel removes them when it announces a loss of
/// carrier, which can be a second after a read has shown that loss.
pub(super) fn keeps_nexthops(link: &Link) -> bool {
    link.up && link.carrier
}

/// Whether the new MTU is too low for IPv6, and the old one was not. The link then loses its IPv6
/// routes, and under `skip_notify_on_dev_down` no message says so.
pub(super) fn loses_ipv6(old: &Link, new: &Link) -> bool {
    old.mtu >= MIN_IPV6_MTU && new.mtu < MIN_IPV6_MTU
}

/// The links that go when one is deleted: the link itself, its peer, and all that is stacked on
/// them.
pub fn links_deleted_with(network: &Network, link: LinkId) -> Vec<LinkId> {
    let (mut deleted, mut next): (Vec<LinkId>, usize) = (vec![link], 0);
    while let Some(id) = deleted.get(next).copied() {
        let parent = (Setting::Parent, SettingValue::Link(id));
        let is_tied = |link: &&Link| link.peer == Some(id) || link.settings.contains(&parent);
        let tied = network.links.values().filter(is_tied).map(|link| link.id);
        let new: Vec<LinkId> = tied.filter(|id| !deleted.contains(id)).collect();
        deleted.extend(new);
        next += 1;
    }
    deleted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::route;

    /// The route's live links after the loss, or `None` if the route is gone.
    fn after(loss: Loss, destination: &str, gateway: &str) -> Option<Vec<LinkId>> {
        let mut multipath = route(destination, gateway, 2);
        multipath.hops.extend(route(destination, gateway, 3).hops);
        let remains = loss.apply(&mut multipath);
        remains.then(|| multipath.hops.iter().filter(|hop| !hop.dead).map(|hop| hop.link).collect())
    }

    #[test]
    fn a_multipath_route_outlives_a_loss_as_its_family_allows() {
        for (loss, ipv4, ipv6) in [
            (Loss::Link(2), None, Some(vec![3])),
            (Loss::LinkState(2), Some(vec![3]), Some(vec![3])),
            (Loss::Ipv4(2), Some(vec![3]), Some(vec![2, 3])),
            (Loss::Ipv6(2), Some(vec![2, 3]), Some(vec![3])),
            (Loss::Link(4), Some(vec![2, 3]), Some(vec![2, 3])),
        ] {
            assert_eq!(after(loss, "10.0.0.0/8", "192.0.2.1"), ipv4, "{loss:?}");
            assert_eq!(after(loss, "2001:db8::/32", "fe80::1"), ipv6, "{loss:?}");
        }
    }
}
