//! Puts a link's addresses in the order that makes the kernel pick the baseline's source addresses.

use std::collections::HashSet;
use std::net::IpAddr;

use super::plan::{FindingIndex, Plan};
use crate::model::network::name::Name;
use crate::model::network::prefixes::number;
use crate::model::network::{Address, AddressState, LinkId};
use crate::model::paths::path::{Path, ResolvedRoute};

/// The largest number of addresses that are moved on one link. Any further ones stay where they
/// are.
const MAX_ROUNDS: usize = 8;

impl Plan<'_> {
    /// Reorders the addresses of the links that a step has touched, and of `links`. Those are the
    /// links of the paths whose source has changed, each with that path's finding.
    pub(super) fn restore_sources(&mut self, links: impl Iterator<Item = (Name, FindingIndex)>) {
        let mut links: Vec<(Name, FindingIndex)> =
            links.chain(self.touched_links.clone()).collect();
        links.sort();
        links.dedup_by(|(one, _), (other, _)| one == other);
        for (name, finding) in links {
            let Some(link) = self.ids.get(&name).copied() else {
                continue;
            };
            let mut moved: HashSet<IpAddr> = HashSet::new();
            while let Some(address) =
                self.misplaced(link, &name).filter(|_| moved.len() < MAX_ROUNDS)
                && moved.insert(address.ip())
                && self.delete_address(&address, finding)
            {
                let mut wanted = self.wanted_on(link);
                wanted.sort_by_key(|other| other.id == address.id);
                self.add_missing(&wanted);
            }
        }
    }

    /// Finds an address that has to be added again, which puts it last for IPv4 and first for IPv6.
    fn misplaced(&self, link: LinkId, name: &Name) -> Option<Address> {
        let all = self.work.addresses_on(link);
        let all = all.filter(|address| {
            address.is_lasting() && address.state == AddressState::Ready && !address.deprecated
        });
        let mut addresses: Vec<&Address> = all.collect();
        if addresses.len() < 2 {
            return None;
        }
        addresses.sort_by_key(|address| address.position);
        let paths = self.drift.accepted.paths.answers.iter().filter(|(key, _)| key.from.is_none());
        let misplaced = paths.filter_map(|(_, path)| {
            let resolved = path.route.as_ref().filter(|resolved| resolved.devices().eq([name]))?;
            let source = addresses.iter().find(|address| Some(address.ip()) == resolved.source)?;
            let pick = self
                .pick(&addresses, source, path, resolved)
                .filter(|pick| pick.id != source.id)?;
            Some(if source.ip().is_ipv4() { *pick } else { **source })
        });
        // An address that is not wanted would not come back after its deletion.
        let wanted = self.wanted_on(link);
        misplaced.into_iter().find(|address| wanted.iter().any(|other| other.id == address.id))
    }

    /// Predicts the kernel's choice: the first of the addresses that are as good as `source`.
    fn pick<'a>(
        &self,
        addresses: &[&'a Address],
        source: &Address,
        path: &Path,
        resolved: &ResolvedRoute,
    ) -> Option<&'a Address> {
        let routes = self.drift.accepted.routes.get(&resolved.slot)?;
        if routes.iter().any(|route| route.source == resolved.source && !route.protocol.is_kernel())
        {
            return None;
        }
        let leads_to_subnet = routes.iter().any(|route| route.source == resolved.source);
        let score = |address: &Address| match (address.ip(), resolved.hops[0].gateway) {
            (IpAddr::V4(_), _) if leads_to_subnet => u32::from(address.subnet() == source.subnet()),
            (IpAddr::V4(_), gateway) => {
                u32::from(gateway.is_some_and(|ip| address.id.cidr.contains(&ip)))
            }
            (IpAddr::V6(ip), _) => {
                let common = (number(ip.into()) ^ number(path.probe)).leading_zeros();
                2 * common.min(address.id.cidr.prefix_len().into())
                    + u32::from(ip.is_unique_local())
            }
        };
        let mut same_family =
            addresses.iter().filter(|address| address.ip().is_ipv6() == source.ip().is_ipv6());
        same_family.find(|address| score(address) == score(source)).copied()
    }
}
