//! Puts a link's addresses in the order that makes the kernel pick the baseline's source addresses.

use std::collections::HashSet;
use std::net::IpAddr;

use super::plan::{Owner, Plan};
use crate::model::network::name::Name;
use crate::model::network::prefixes::number;
use crate::model::network::{Address, AddressState, LinkId};
use crate::model::paths::path::{Path, ResolvedRoute};

/// Each round moves one address. A link that needs more is left as it is.
const MAX_ROUNDS: usize = 8;

impl Plan<'_> {
    /// `links` are those whose source has changed, each with the finding of such a path.
    pub(super) fn restore_sources(&mut self, links: impl Iterator<Item = (Name, Owner)>) {
        let mut links: Vec<(Name, Owner)> = links.chain(self.touched_links.clone()).collect();
        links.sort();
        links.dedup_by(|(one, _), (other, _)| one == other);
        for (name, owner) in links {
            let Some(link) = self.ids.get(&name).copied() else {
                continue;
            };
            let mut moved: HashSet<IpAddr> = HashSet::new();
            while let Some(address) =
                self.misplaced(link, &name).filter(|_| moved.len() < MAX_ROUNDS)
                && moved.insert(address.ip())
                && self.delete_address(&address, owner)
            {
                let mut wanted = self.wanted_on(link);
                wanted.sort_by_key(|own| own.id == address.id);
                self.add_missing(&wanted);
            }
        }
    }

    /// An address that has to be added again, which makes it the last for IPv4 and the first for IPv6.
    fn misplaced(&self, link: LinkId, name: &Name) -> Option<Address> {
        let all = self.work.addresses_on(link);
        let all = all
            .filter(|own| own.is_lasting() && own.state == AddressState::Ready && !own.deprecated);
        let mut addresses: Vec<&Address> = all.collect();
        if addresses.len() < 2 {
            return None;
        }
        addresses.sort_by_key(|address| address.position);
        let paths = self.drift.accepted.paths.answers.iter().filter(|(key, _)| key.from.is_none());
        let misplaced = paths.filter_map(|(_, path)| {
            let way = path.route.as_ref().filter(|way| way.devices().eq([name]))?;
            let source = addresses.iter().find(|own| Some(own.ip()) == way.source)?;
            let pick =
                self.pick(&addresses, source, path, way).filter(|pick| pick.id != source.id)?;
            Some(if source.ip().is_ipv4() { *pick } else { **source })
        });
        // One that is not wanted would not come back.
        let wanted = self.wanted_on(link);
        misplaced.into_iter().find(|own| wanted.iter().any(|other| other.id == own.id))
    }

    /// Of the addresses that are as good as `source`, the kernel takes the first.
    fn pick<'a>(
        &self,
        addresses: &[&'a Address],
        source: &Address,
        path: &Path,
        way: &ResolvedRoute,
    ) -> Option<&'a Address> {
        let routes = self.drift.accepted.routes.get(&way.slot)?;
        if routes.iter().any(|route| route.source == way.source && !route.protocol.is_kernel()) {
            return None;
        }
        let is_subnets = routes.iter().any(|route| route.source == way.source);
        let score = |address: &Address| match (address.ip(), way.hops[0].gateway) {
            (IpAddr::V4(_), _) if is_subnets => u32::from(address.subnet() == source.subnet()),
            (IpAddr::V4(_), gateway) => {
                u32::from(gateway.is_some_and(|ip| address.id.cidr.contains(&ip)))
            }
            (IpAddr::V6(ip), _) => {
                let common = (number(ip.into()) ^ number(path.probe)).leading_zeros();
                2 * common.min(address.id.cidr.prefix_len().into())
                    + u32::from(ip.is_unique_local())
            }
        };
        let mut kin = addresses.iter().filter(|own| own.ip().is_ipv6() == source.ip().is_ipv6());
        kin.find(|own| score(own) == score(source)).copied()
    }
}
