//! Listens for ARP packets in which another machine claims one of the node's addresses. They arrive as events.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{HashMap, MapData};
use aya::programs::SocketFilter;
use netdrift_ebpf::OwnAddress;

use super::attach::{MAX_OWN_ADDRESSES, map, program};
use crate::kernel::sys;
use crate::model::network::link::Mac;

/// Tells the filter what is the node's own.
pub struct ArpListener {
    addresses: Keys<[u8; size_of::<OwnAddress>()]>,
    macs: Keys<Mac>,
}

impl ArpListener {
    pub(super) fn open(ebpf: &mut Ebpf) -> Result<Self> {
        let filter: &mut SocketFilter = program(ebpf, "arp_filter")?;
        sys::listen_to_arp(filter.fd().context("the kernel refused the ARP filter")?)
            .context("a packet socket takes CAP_NET_RAW, and under systemd AF_PACKET")?;
        Ok(Self {
            addresses: Keys { map: map(ebpf, "OWN_ADDRESSES")?, held: BTreeSet::new() },
            macs: Keys { map: map(ebpf, "OWN_MACS")?, held: BTreeSet::new() },
        })
    }

    /// Reports the claims to these addresses from now on, unless they come from one of these MACs.
    pub fn watch(
        &mut self,
        addresses: impl Iterator<Item = OwnAddress>,
        macs: impl Iterator<Item = Mac>,
    ) -> Result<()> {
        self.macs.replace(macs)?;
        self.addresses.replace(addresses.map(bytemuck::cast))
    }
}

/// A map that is used as a set, with a copy of its keys.
struct Keys<K> {
    map: HashMap<MapData, K, u64>,
    held: BTreeSet<K>,
}

impl<K: aya::Pod + Ord> Keys<K> {
    fn replace(&mut self, keys: impl Iterator<Item = K>) -> Result<()> {
        let wanted: BTreeSet<K> = keys.take(MAX_OWN_ADDRESSES).collect();
        for gone in &self.held - &wanted {
            self.map.remove(&gone)?;
            self.held.remove(&gone);
        }
        for new in &wanted - &self.held {
            self.map.insert(new, 0, 0)?;
            self.held.insert(new);
        }
        Ok(())
    }
}
