//! Decides who is behind a message. A wrong name is worse than none.

use std::collections::HashMap;
use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};

use super::actor::{Actor, ActorKind};
use super::entry::Cause;
use super::event::{Event, Item, Message, Verb};
use super::limits::Limit;
use super::network::{Address, AddressState, LinkId, Network};

/// A worker announces a `nodad` address within milliseconds, unless the machine is swamped.
const ANNOUNCED_WITHIN: SignedDuration = SignedDuration::from_secs(30);

/// Remembers who added the IPv6 addresses that a kernel worker has yet to announce as ready.
#[derive(Default)]
pub struct Attribution {
    /// The notifier hook does not learn the link.
    adders: HashMap<(Option<LinkId>, IpAddr), Cause>,
}

impl Attribution {
    /// Call it before the message is played onto `network`.
    pub fn actor_of(&mut self, event: &Event, message: &Message, network: &Network) -> Actor {
        if event.task.kind == ActorKind::Unknown {
            return Actor::unknown();
        }
        match &message.item {
            Item::Address(address) => self.actor_of_address(event, message.verb, address, network),
            // Advertisements and expiry run in interrupts, on whichever task was in the way.
            Item::Route(route) if route.slot.is_ipv6() && !message.requested => {
                let mut known = network.routes.get(&route.slot).into_iter().flatten();
                let managed = route.kernel_managed
                    || known.any(|known| known.kernel_managed && known.is_same(route));
                if managed {
                    Actor::kernel()
                } else {
                    Actor::unknown()
                }
            }
            _ => event.task.clone(),
        }
    }

    fn actor_of_address(
        &mut self,
        event: &Event,
        verb: Verb,
        address: &Address,
        network: &Network,
    ) -> Actor {
        let (link, ip) = (address.id.link, address.ip());
        if verb == Verb::Delete {
            self.take(link, ip, event.time);
            // Any process that changes an address also clears out those that have expired.
            return if address.valid_for == Some(0) {
                Actor::kernel()
            } else {
                event.task.clone()
            };
        }
        if ip.is_ipv4() {
            return event.task.clone();
        }
        if address.autoconfigured {
            return Actor::kernel();
        }
        if address.state != AddressState::Ready {
            if address.is_lasting() && !network.addresses.contains_key(&address.id) {
                self.remember(Some(link), ip, event);
            }
            return Actor::unknown();
        }
        match self.take(link, ip, event.time) {
            Some(adder) => adder,
            None if event.task.is_process() && !network.addresses.contains_key(&address.id) => {
                event.task.clone()
            }
            // A worker speaks for a process that was not seen.
            None => Actor::unknown(),
        }
    }

    pub fn remember(&mut self, link: Option<LinkId>, ip: IpAddr, event: &Event) {
        if !event.task.is_process() || Limit::Addresses.check(self.adders.len()).is_err() {
            return;
        }
        // Two processes add one address to two links: the announcements cannot be told apart.
        let contested = link.is_none()
            && self
                .fresh(ip, event.time)
                .is_some_and(|rival| rival.actor != event.task);
        let actor = if contested {
            Actor::unknown()
        } else {
            event.task.clone()
        };
        self.adders.insert(
            (link, ip),
            Cause {
                time: event.time,
                actor,
            },
        );
    }

    pub fn adder(&self, link: LinkId, ip: IpAddr, now: Timestamp) -> Option<&Cause> {
        self.adders
            .get(&(Some(link), ip))
            .or_else(|| self.fresh(ip, now))
    }

    fn fresh(&self, ip: IpAddr, now: Timestamp) -> Option<&Cause> {
        self.adders
            .get(&(None, ip))
            .filter(|cause| now.duration_since(cause.time) < ANNOUNCED_WITHIN)
    }

    fn take(&mut self, link: LinkId, ip: IpAddr, now: Timestamp) -> Option<Actor> {
        let actor = self.adder(link, ip, now).map(|cause| cause.actor.clone());
        if self.adders.remove(&(Some(link), ip)).is_none() {
            self.adders.remove(&(None, ip));
        }
        actor
    }

    pub fn prune(&mut self, network: &Network, now: Timestamp) {
        self.adders.retain(|(link, _), cause| match link {
            Some(link) => network.links.contains_key(link),
            None => now.duration_since(cause.time) < ANNOUNCED_WITHIN,
        });
    }
}
