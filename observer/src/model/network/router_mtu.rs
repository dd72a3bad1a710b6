//! The MTU of a default route that an IPv6 router advertises.
//!
//! The kernel gives an advertised MTU to the link, and writes it on the route only if the link had
//! another one. So a router that leaves and returns has no `mtu` on its route, and of two routers
//! only the first has. A read therefore holds the MTU that is in effect.

use std::borrow::Cow;

use ipnet::{IpNet, Ipv6Net};

use super::route::{Protocol, Route};
use super::section::ROUTES;
use super::{Link, Network};

/// The location by which the `routes` section records that its routers have the MTU in effect.
pub const LOCATION: &str = "router MTUs";
const MTU: &str = "mtu";

/// Gives each router's default route the MTU that is in effect, or none if that is the link's own.
pub fn complete(network: &mut Network) {
    let routes = completed_routes(network, |link| link.sysctls.ipv6_mtu);
    replace(network, routes);
}

/// Does the same for a baseline that has the MTUs as the kernel wrote them. Its links' MTUs for
/// IPv6 were never looked at, so those of the present count.
pub fn adopt(accepted: &mut Cow<Network>, present: &Network) {
    let is_complete = |network: &Network| {
        Some(network.sections.get(&ROUTES.into())?.locations.iter().any(|known| known == LOCATION))
    };
    if (is_complete(accepted), is_complete(present)) != (Some(false), Some(true)) {
        return;
    }
    let routes = completed_routes(accepted, |link| {
        present.link_named(&link.name).filter(|now| now.mtu == link.mtu)?.sysctls.ipv6_mtu
    });
    let accepted = accepted.to_mut();
    replace(accepted, routes);
    accepted.sections.entry(ROUTES.into()).or_default().add_location(LOCATION, []);
}

fn completed_routes(network: &Network, ipv6_mtu: impl Fn(&Link) -> Option<u32>) -> Vec<Route> {
    let completed = |route: &Route| {
        let link = network.links.get(&network.borrow_hops(route).first()?.link)?;
        let mut route = route.clone();
        let mtu = route.options.remove(MTU).or_else(|| Some(ipv6_mtu(link)?.to_string()));
        route
            .options
            .extend(mtu.filter(|mtu| *mtu != link.mtu.to_string()).map(|mtu| (MTU.into(), mtu)));
        Some(route)
    };
    let defaults = network.routes_to([IpNet::V6(Ipv6Net::default())].into());
    defaults.filter(|route| route.protocol == Protocol::Advertised).filter_map(completed).collect()
}

fn replace(network: &mut Network, routes: Vec<Route>) {
    for route in routes {
        let in_slot = network.routes_in(&route.slot).iter();
        let in_slot = in_slot.map(|known| if known.is_same(&route) { &route } else { known });
        network.set_routes(route.slot, in_slot.cloned().collect());
    }
}
