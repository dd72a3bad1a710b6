//! Finds addresses of the node that another machine uses too.
//!
//! For IPv6 the kernel finds that itself, and leaves the address unusable. An IPv4 twin shows only in its own ARP packets.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use netdrift_ebpf::OwnAddress;

use super::interface::{Check, CheckType, Fault, Node, Shared};
use crate::kernel::ebpf::{ArpListener, MAX_OWN_ADDRESSES};
use crate::kernel::events::Events;
use crate::kernel::timer::Timer;
use crate::kernel::waker::Waker;
use crate::model::event::{Content, Event};
use crate::model::facts::extract::address_key;
use crate::model::findings::kind::{Severity, Source};
use crate::model::findings::{Finding, FindingKey};
use crate::model::network::link::{Mac, mac_text};
use crate::model::network::{Address, AddressState, Link, LinkId};

pub const CHECK: CheckType = CheckType {
    source: Source::Kernel,
    kind: "address_duplicate",
    next_step: "Another machine has one of this node's addresses. Remove it from one of them.",
    open: || Box::<DuplicateAddress>::default(),
};

/// How long the node has to keep an address after a twin's first packet. In a failover, the old holder lets go by then.
const HOLD: Duration = Duration::from_secs(5);
/// For this long after a VRRP daemon may have taken an address over, its old holder can still be heard.
const TAKEOVER: Duration = Duration::from_secs(10);
/// A twin counts as gone when it has been silent for this long.
const SILENCE: Duration = Duration::from_secs(300);
const FOUND_AT: &str = "also used by ";

/// Each watched address, with when its claims begin to count, and its twin if it has one.
type Watched = BTreeMap<(LinkId, Ipv4Addr), (Instant, Option<Twin>)>;

#[derive(Clone, Debug, PartialEq)]
struct Twin {
    mac: String,
    /// When it becomes a finding.
    due: Instant,
    last_heard: Instant,
}

impl Twin {
    /// The twin after a claim.
    fn heard(known: Option<&Self>, mac: Mac, now: Instant) -> Self {
        Self {
            mac: mac_text(&mac),
            due: known.map_or(now + HOLD, |known| known.due),
            last_heard: now,
        }
    }

    /// The twin of a finding that was open before a restart.
    fn restored(finding: &Finding, now: Instant) -> Option<Self> {
        Some(Self {
            mac: finding.value.as_ref()?.strip_prefix(FOUND_AT)?.into(),
            due: now,
            last_heard: now,
        })
    }

    fn has_gone(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.last_heard) >= SILENCE
    }
}

/// Notes each claim, and starts a read when a new twin's hold has ended.
struct TwinWaker {
    watched: Shared<Watched>,
    timer: Timer,
}

impl TwinWaker {
    fn set_timer(&self, now: Instant) {
        let watched = self.watched.lock();
        let due =
            watched.values().filter_map(|(_, twin)| twin.as_ref()?.due.checked_duration_since(now));
        due.min().into_iter().for_each(|wait| self.timer.set(wait));
    }
}

impl Waker for TwinWaker {
    fn fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }

    fn take_events(&mut self) -> bool {
        let has_rung = self.timer.has_rung();
        if has_rung {
            self.set_timer(Instant::now());
        }
        has_rung
    }

    fn note_event(&mut self, event: &Event) {
        let Content::Claim { link, address, mac } = event.content else {
            return;
        };
        let now = Instant::now();
        if let Some((_, twin)) =
            self.watched.lock().get_mut(&(link, address)).filter(|(from, _)| *from <= now)
        {
            *twin = Some(Twin::heard(twin.as_ref(), mac, now));
        }
        self.set_timer(now);
    }
}

#[derive(Default)]
struct DuplicateAddress {
    watched: Shared<Watched>,
    listener: Option<ArpListener>,
    unwatched: Option<String>,
    has_run: bool,
}

impl Check for DuplicateAddress {
    fn waker(&mut self, events: &Events) -> Option<Box<dyn Waker>> {
        match events.listen_to_arp().and_then(|listener| Ok((listener, Timer::new()?))) {
            Ok((listener, timer)) => {
                self.listener = Some(listener);
                Some(Box::new(TwinWaker { watched: self.watched.clone(), timer }))
            }
            Err(why) => {
                self.unwatched =
                    Some(format!("Duplicate IPv4 addresses are not watched for: {why}"));
                None
            }
        }
    }

    fn unwatched(&self) -> Option<String> {
        self.unwatched.clone()
    }

    fn run(&mut self, node: &Node) -> Result<Vec<Fault>> {
        let failed = node
            .coverage
            .addresses(node.network, node.scope)
            .filter(|address| address.state == AddressState::Duplicate);
        let mut faults: Vec<Fault> = failed
            .filter_map(|address| {
                let problem = "is unusable: another host on that link has it. Remove it from one, then add it here again.";
                fault(node, address, Severity::Warning, problem)
            })
            .collect();
        faults.extend(self.find_twins(node)?);
        Ok(faults)
    }
}

impl DuplicateAddress {
    fn find_twins(&mut self, node: &Node) -> Result<Vec<Fault>> {
        let Some(listener) = &mut self.listener else {
            return Ok(Vec::new());
        };
        let Node { network, coverage, scope, .. } = node;
        // An address counts only on its own link. Every Docker host has 172.17.0.1, and can let that slip into its ARP on the uplink.
        let place = |address: &'_ Address| match address.ip() {
            IpAddr::V4(ip)
                if network.links.get(&address.id.link)?.is_ethernet()
                    && !scope.is_floating(address.ip()) =>
            {
                Some((address.id.link, ip))
            }
            _ => None,
        };
        let all = coverage
            .addresses(network, scope)
            .filter_map(|address| Some((place(address)?, address)));
        let addresses: Vec<((LinkId, Ipv4Addr), &Address)> = all.take(MAX_OWN_ADDRESSES).collect();
        let own_macs: BTreeSet<Mac> = coverage.links(network).filter_map(Link::mac).collect();
        let is_own = |mac: &str| {
            network.links.values().filter_map(Link::mac).any(|own| mac_text(&own) == mac)
        };

        let (now, mut watched, mut faults) = (Instant::now(), self.watched.lock(), Vec::new());
        let counts_from = if std::mem::replace(&mut self.has_run, true) && network.runs_vrrp {
            now + TAKEOVER
        } else {
            now
        };
        let mut known = std::mem::take(&mut *watched);
        for (place, address) in &addresses {
            let (from, mut twin) = known.remove(place).unwrap_or_else(|| {
                let open = address_key(network, address)
                    .and_then(|key| node.open_finding(&FindingKey::Fact(key)));
                (counts_from, open.and_then(|finding| Twin::restored(finding, now)))
            });
            twin.take_if(|twin| twin.has_gone(now) || is_own(&twin.mac));
            if let Some(Twin { mac, .. }) = twin.as_ref().filter(|twin| twin.due <= now) {
                let problem = format!(
                    "is also used by the machine with the MAC {mac}, so traffic for it can go to either. Look that MAC up in the \
                     switch or the DHCP server, and remove the address from one. This closes when that machine has been \
                     silent for {} minutes.",
                    SILENCE.as_secs() / 60
                );
                let fault = fault(node, address, Severity::Critical, &problem);
                faults.extend(
                    fault.map(|fault| fault.with_values("only here", &format!("{FOUND_AT}{mac}"))),
                );
            }
            watched.insert(*place, (from, twin));
        }
        drop(watched);
        let own = addresses
            .iter()
            .map(|((link, ip), _)| OwnAddress { link: *link, address: ip.octets() });
        listener.watch(own, own_macs.into_iter())?;
        Ok(faults)
    }
}

fn fault(node: &Node, address: &Address, severity: Severity, problem: &str) -> Option<Fault> {
    let (key, device, cidr) = (
        address_key(node.network, address)?,
        node.network.name_of(address.id.link)?,
        address.id.cidr,
    );
    let message = format!("Address {cidr} on {device} {problem}");
    let suspects = vec![key.clone()];
    Some(Fault {
        suspects,
        ..Fault::new(FindingKey::Fact(key), severity, format!("{device} {cidr}"), message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_twin_counts_from_its_first_packet_and_goes_five_minutes_after_its_last() {
        let start = Instant::now();
        let at = |seconds: u64| start + Duration::from_secs(seconds);
        let twin = Twin::heard(Some(&Twin::heard(None, [2; 6], at(0))), [2; 6], at(100));
        assert_eq!(twin.due, at(5));
        assert_eq!([399, 400].map(|second| twin.has_gone(at(second))), [false, true]);
    }
}
