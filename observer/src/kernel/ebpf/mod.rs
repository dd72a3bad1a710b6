//! The attached eBPF programs, and their maps.
//!
//! `attach` loads the programs. It hands them the `settings` for this kernel, chiefly the struct
//! offsets that `btf` finds. The programs write records to a ring buffer, and `record` turns those
//! into events. `arp` and `program_list` run the two programs that others use.

mod arp;
mod attach;
pub mod btf;
mod program_list;
mod record;
mod settings;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::lpm_trie::{Key, LpmTrie};
use aya::maps::{Array, MapData, RingBuf};
use aya_log::EbpfLogger;
use ipnet::IpNet;
use netdrift_ebpf::{Header, MESSAGE_END_BYTES, ROUTE_KEY_HEAD_BITS, RouteKey, route_key};

use self::attach::{Attached, map};
use self::record::RecordDecoder;
use super::event_status::{Hook, HookStatus};
use super::netlink::{AF_INET, AF_INET6};
use super::{clock, sys};
use crate::model::event::Event;

pub use self::arp::ArpListener;
pub use self::attach::{MAX_OWN_ADDRESSES, Unavailable, WriterHooks};
pub use self::program_list::ProgramList;

/// The size of the longest record, including the ring buffer's own header of 8 bytes.
const MAX_RECORD_BYTES: usize = 8 + size_of::<Header>() + 2 * MESSAGE_END_BYTES;

/// The running eBPF programs. Dropping this value detaches them.
pub struct Probes {
    /// The programs stay attached for as long as they are held here.
    ebpf: Arc<Mutex<Ebpf>>,
    attached: Attached,
    ring: RingBuf<MapData>,
    lost: Array<MapData, u64>,
    watched_routes: LpmTrie<MapData, RouteKey, u8>,
    diagnostics: EbpfLogger<&'static dyn log::Log>,
    decoder: RecordDecoder,
}

impl Probes {
    /// Attaches the notifier hooks and, if `with_filter` is set, the socket filter.
    pub fn attach(with_filter: bool) -> Result<Self, Unavailable> {
        let attached = attach::attach(with_filter);
        // Parsing the kernel's BTF took several times the memory that the daemon lives in.
        sys::release_free_memory();
        let probes = Self::open_maps(attached?).map_err(Unavailable::refused)?;
        sys::release_ring_repeat(attach::RING_BYTES.into(), MAX_RECORD_BYTES as u64);
        Ok(probes)
    }

    fn open_maps((mut ebpf, attached): (Ebpf, Attached)) -> Result<Self> {
        Ok(Self {
            ring: map(&mut ebpf, "EVENTS")?,
            lost: map(&mut ebpf, "LOST")?,
            watched_routes: map(&mut ebpf, "WATCHED_ROUTES")?,
            diagnostics: EbpfLogger::init(&mut ebpf)?,
            decoder: RecordDecoder::default(),
            ebpf: Arc::new(Mutex::new(ebpf)),
            attached,
        })
    }

    pub fn hooks(&self) -> &BTreeMap<Hook, HookStatus> {
        &self.attached.hooks
    }

    pub fn writer_hooks(&self) -> WriterHooks {
        self.attached.writers.clone()
    }

    /// Starts to listen to ARP. This works once, and only before the capabilities are dropped.
    pub fn listen_to_arp(&self) -> Result<ArpListener> {
        ArpListener::open(&mut self.ebpf.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn program_list(&self) -> ProgramList {
        ProgramList(self.attached.lists_programs.then(|| self.ebpf.clone()))
    }

    /// Lets routes inside `new` through the filter, in place of those inside `old`.
    pub fn watch_routes(&mut self, old: &[IpNet], new: &[IpNet]) -> Result<()> {
        for prefix in new {
            self.watched_routes
                .insert(&trie_key(prefix), 1, 0)
                .context("cannot tell the eBPF filter about watch.routes")?;
        }
        for prefix in old.iter().filter(|prefix| !new.contains(prefix)) {
            // The removal fails only for a prefix that was listed twice.
            let _ = self.watched_routes.remove(&trie_key(prefix));
        }
        Ok(())
    }

    /// Reads up to `max` records, and passes their events to `each`. Returns whether the ring ran
    /// empty.
    pub fn drain(
        &mut self,
        max: usize,
        watched_routes: &[IpNet],
        mut each: impl FnMut(Event),
    ) -> bool {
        // The programs log only beside a record, so their ring needs no wake-up of its own.
        self.diagnostics.flush();
        let boot = clock::boot_time();
        for _ in 0..max {
            let Some(record) = self.ring.next() else {
                return true;
            };
            if let Some(event) = self.decoder.event(&record, boot, watched_routes) {
                each(event);
            }
        }
        false
    }

    /// How many records have been lost since the programs were attached.
    pub fn lost(&self) -> Result<u64> {
        Ok(self.lost.get(&0, 0)?)
    }
}

impl AsFd for Probes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}

fn trie_key(prefix: &IpNet) -> Key<RouteKey> {
    let (family, address) = match prefix.addr() {
        IpAddr::V4(address) => (AF_INET, (u128::from(address.to_bits()) << 96).to_be_bytes()),
        IpAddr::V6(address) => (AF_INET6, address.octets()),
    };
    Key::new(ROUTE_KEY_HEAD_BITS + u32::from(prefix.prefix_len()), route_key(family, address))
}
