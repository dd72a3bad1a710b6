//! The stream of events, through eBPF where that works and plain netlink where it does not.

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};
use ipnet::IpNet;
use jiff::Timestamp;

use super::ebpf::{ArpListener, Probes, ProgramList, WriterHooks};
use super::event_status::{EventSource, EventStatus, Hook, HookStatus, Reason};
use super::netlink::socket::Connection;
use super::netlink::{classic_filter, content_of};
use super::sys;
use crate::model::attribution::actor::Actor;
use crate::model::event::{Content, Event};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Mode {
    /// eBPF where it works, and otherwise netlink
    #[default]
    Auto,
    /// Refuse to start without eBPF
    Ebpf,
    /// No eBPF: changes are seen, but not who made them
    Netlink,
    /// The notifier hooks with no subscription, to prove them by themselves.
    #[value(hide = true)]
    Notifier,
}

/// Where events arrive: in the eBPF ring buffer, or on a plain netlink socket.
enum Channel {
    Ring(Box<Probes>),
    Socket(Connection),
}

/// The subscription to the kernel's network events. Its descriptor is readable while events wait.
pub struct Events {
    channel: Channel,
    status: EventStatus,
    watched_routes: Vec<IpNet>,
    /// Whether a classic BPF filter has been attached to the plain socket.
    has_classic_filter: bool,
    lost_total: u64,
}

impl Events {
    pub fn open(mode: Mode, watched_routes: &[IpNet]) -> Result<Self> {
        // Without netlink nothing works, and that is the error to show.
        Connection::open(0)?;
        let (channel, status) = match mode {
            Mode::Netlink => socket_channel(Reason::Configured, "--events netlink")?,
            Mode::Auto => match Probes::attach(true) {
                Ok(probes) => ring_channel(probes, EventSource::Ebpf),
                Err(why) => socket_channel(why.reason, &why.to_string())?,
            },
            Mode::Ebpf => ring_channel(
                Probes::attach(true).context("--events ebpf cannot be honoured")?,
                EventSource::Ebpf,
            ),
            Mode::Notifier => ring_channel(
                Probes::attach(false).context("--events notifier cannot be honoured")?,
                EventSource::Notifier,
            ),
        };
        let mut events = Self {
            channel,
            status,
            watched_routes: Vec::new(),
            has_classic_filter: false,
            lost_total: 0,
        };
        events.watch_routes(watched_routes)?;
        Ok(events)
    }

    pub fn status(&self) -> &EventStatus {
        &self.status
    }

    pub fn writer_hooks(&self) -> WriterHooks {
        match &self.channel {
            Channel::Ring(probes) => probes.writer_hooks(),
            Channel::Socket(_) => WriterHooks::None,
        }
    }

    /// Starts to listen to ARP. The error says what that takes.
    pub fn listen_to_arp(&self) -> Result<ArpListener> {
        match &self.channel {
            Channel::Ring(probes) => probes.listen_to_arp(),
            Channel::Socket(_) => anyhow::bail!("that takes eBPF"),
        }
    }

    pub fn program_list(&self) -> ProgramList {
        match &self.channel {
            Channel::Ring(probes) => probes.program_list(),
            Channel::Socket(_) => ProgramList::default(),
        }
    }

    /// Lets events about a routing daemon's routes through if the routes lie inside `prefixes`.
    pub fn watch_routes(&mut self, prefixes: &[IpNet]) -> Result<()> {
        match &mut self.channel {
            Channel::Ring(probes) => probes.watch_routes(&self.watched_routes, prefixes)?,
            Channel::Socket(socket) => {
                let filter = classic_filter::for_events(!prefixes.is_empty());
                // A first filter only saves work, so nothing is lost if the kernel refuses it.
                match sys::set_socket_filter(socket, &filter) {
                    Ok(()) => self.has_classic_filter = true,
                    refused if self.has_classic_filter && !prefixes.is_empty() => {
                        refused.context("cannot subscribe to watch.routes")?
                    }
                    Err(_) => {}
                }
            }
        }
        self.watched_routes = prefixes.to_vec();
        Ok(())
    }

    /// Passes up to `max` waiting events to `each`, and returns whether the queue ran empty.
    pub fn drain(&mut self, max: usize, mut each: impl FnMut(Event)) -> Result<bool> {
        let socket = match &mut self.channel {
            Channel::Ring(probes) => return Ok(probes.drain(max, &self.watched_routes, each)),
            Channel::Socket(socket) => socket,
        };
        for _ in 0..max {
            let content = match socket.receive() {
                Ok((datagram, _)) => content_of(datagram, &self.watched_routes),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
                // The socket's queue overflowed. `take_lost` reports how many events were dropped.
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => continue,
                Err(error) => return Err(error).context("cannot receive network changes"),
            };
            if content != Content::Unrelated {
                each(Event { time: Timestamp::now(), task: Actor::unknown(), process: 0, content });
            }
        }
        Ok(false)
    }

    /// How many events the kernel has had no room for since the last call.
    pub fn take_lost(&mut self) -> Result<u64> {
        let total = match &self.channel {
            Channel::Ring(probes) => probes.lost()?,
            Channel::Socket(socket) => sys::socket_drops(socket)?.into(),
        };
        let before = std::mem::replace(&mut self.lost_total, total);
        Ok(increase(before, total))
    }

    /// Whether the eBPF maps, if any, can be used with the thread's present capabilities.
    pub fn is_usable(&self) -> bool {
        !matches!(&self.channel, Channel::Ring(probes) if probes.lost().is_err())
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.channel {
            Channel::Ring(probes) => probes.as_fd(),
            Channel::Socket(socket) => socket.as_fd(),
        }
    }
}

fn ring_channel(probes: Probes, source: EventSource) -> (Channel, EventStatus) {
    let status = EventStatus { source, reason: None, hooks: probes.hooks().clone() };
    (Channel::Ring(Box::new(probes)), status)
}

fn socket_channel(reason: Reason, detail: &str) -> Result<(Channel, EventStatus)> {
    let hooks = Hook::ALL
        .iter()
        .map(|hook| (*hook, HookStatus { attached: false, detail: detail.into() }))
        .collect();
    Ok((
        Channel::Socket(Connection::subscribe(|_| Ok(()))?),
        EventStatus { source: EventSource::Netlink, reason: Some(reason), hooks },
    ))
}

/// How far a counter of lost events has risen. The socket's counter has 32 bits, and wraps.
fn increase(before: u64, total: u64) -> u64 {
    total.checked_sub(before).unwrap_or((total as u32).wrapping_sub(before as u32).into())
}

#[cfg(test)]
mod tests {
    use super::increase;

    #[test]
    fn events_lost_on_both_sides_of_a_wrap_are_counted() {
        assert_eq!(increase(5, 5), 0);
        assert_eq!(increase(5, 12), 7);
        assert_eq!(increase(u64::from(u32::MAX) - 9, 3), 13);
    }
}
