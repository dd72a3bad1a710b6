//! What `netdrift::kernel` held in the release.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::{Debug, Display};
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use ipnet::IpNet;
use jiff::Timestamp;
use libc::sock_filter;
use netdrift::kernel::ebpf::btf::Btf;
use netdrift::kernel::ebpf::{Probes, Unavailable};
use netdrift::kernel::events::{Events, Mode};
use netdrift::kernel::host::{self, BridgeProbe, ModuleState};
use netdrift::kernel::netlink::socket::{self, Connection};
use netdrift::kernel::netlink::{self, Undecodable, sieve};
use netdrift::kernel::reader::{Reader, Reading};
use netdrift::kernel::sys;
use netdrift::model::doubt::Incomplete;
use netdrift::model::event::{Event, Message};
use netdrift::model::name::Name;
use netdrift::model::network::{BridgeSupport, LinkId, Network};
use netdrift::model::scope::Scope;
use netdrift::view::{EventStatus, Hook, HookStatus, Reason};
use rtnetlink::packet_core::NetlinkBuffer;
use tokio::io::unix::AsyncFd;

module!(netdrift::kernel);

module!(netdrift::kernel::ebpf);
traits! {
    Unavailable: Debug, Display, Error, Send, Sync;
    Probes: AsFd, Send, Sync;
}
fields! { Unavailable { reason: Reason } }
functions! {
    Probes::attach: fn(bool) -> anyhow::Result<Probes, Unavailable>;
    Probes::hooks: fn(&Probes) -> &BTreeMap<Hook, HookStatus>;
    Probes::watch_routes: fn(&mut Probes, &[IpNet], &[IpNet]) -> anyhow::Result<()>;
    Probes::lost: fn(&Probes) -> anyhow::Result<u64>;
}
calls! {
    Probes::drain(this: &mut Probes, most: usize, watched_routes: &[IpNet], each: impl FnMut(Event))
        -> bool;
}

module!(netdrift::kernel::ebpf::btf);
traits! { Btf<'static>: Send, Sync; }
functions! {
    Btf::parse: fn(&'static [u8]) -> anyhow::Result<Btf<'static>>;
    Btf::offset: fn(&Btf<'static>, &str) -> Option<u32>;
}

module!(netdrift::kernel::events);
traits! {
    Mode: Clone, Copy, Debug, Default, PartialEq, Send, Sync, ValueEnum;
    Events: AsFd, Send, Sync;
}
variants! {
    Mode::Auto;
    Mode::Ebpf;
    Mode::Netlink;
    Mode::Notifier;
}
functions! {
    Events::open: fn(Mode, &[IpNet]) -> anyhow::Result<Events>;
    Events::status: fn(&Events) -> &EventStatus;
    Events::watch_routes: fn(&mut Events, &[IpNet]) -> anyhow::Result<()>;
    Events::take_lost: fn(&mut Events) -> anyhow::Result<u64>;
    Events::is_usable: fn(&Events) -> bool;
}
calls! {
    Events::drain(this: &mut Events, most: usize, each: impl FnMut(Event)) -> anyhow::Result<bool>;
}

module!(netdrift::kernel::host);
traits! {
    BridgeProbe: Default, Send, Sync;
    ModuleState: Clone, Copy, Debug, PartialEq, Send, Sync;
}
variants! {
    ModuleState::Loaded;
    ModuleState::Loadable;
    ModuleState::Unlisted;
}
functions! {
    BridgeProbe::support: fn(&mut BridgeProbe, &Network) -> BridgeSupport;
    host::module_state: fn(&str) -> ModuleState;
    host::cni_plugins: fn(&[PathBuf]) -> BTreeSet<Name>;
    host::uptime: fn() -> Duration;
    host::boot_time: fn() -> Timestamp;
    host::machine: fn() -> Option<String>;
    host::may_be_same_machine: fn(Option<&String>, Option<&String>) -> bool;
}

module!(netdrift::kernel::netlink);
traits! { Undecodable: Clone, Copy, Debug, PartialEq, Send, Sync; }
constants! {
    Undecodable: Undecodable;
    netlink::RTM_NEWLINK: u16;
    netlink::RTM_NEWADDR: u16;
    netlink::RTM_NEWROUTE: u16;
    netlink::RTM_NEWRULE: u16;
    netlink::RTM_NEWNEXTHOP: u16;
    netlink::GET: u16;
    netlink::AF_UNSPEC: u8;
    netlink::AF_INET: u8;
    netlink::AF_INET6: u8;
}
functions! {
    netlink::decode_exit: fn(&[u8]) -> Option<(LinkId, Option<IpAddr>)>;
    netlink::decode: fn(&[u8], &[IpNet]) -> Result<Option<Message>, Undecodable>;
    netlink::join_ends: fn(&[u8], &[u8], usize) -> Vec<u8>;
}
calls! {
    netlink::messages(bytes: &[u8])
        -> impl Iterator<Item = Result<NetlinkBuffer<&[u8]>, Undecodable>>;
}

module!(netdrift::kernel::netlink::sieve);
constants! {
    sieve::EVERYTHING: &[sock_filter];
    sieve::FEW_ROUTES: &[sock_filter];
}

module!(netdrift::kernel::netlink::socket);
traits! { Connection: AsFd, Send, Sync; }
constants! { socket::LARGEST_MESSAGE: usize; }
functions! {
    Connection::open: fn(usize) -> anyhow::Result<Connection>;
    Connection::receive: fn(&mut Connection) -> io::Result<(&[u8], bool)>;
    Connection::ask: for<'s> fn(&'s mut Connection, u16, &[u8]) -> io::Result<&'s [u8]>;
}
calls! {
    Connection::subscribe(prepare: impl FnOnce(BorrowedFd<'_>) -> anyhow::Result<()>)
        -> anyhow::Result<Connection>;
    Connection::dump(this: &mut Connection, message_type: u16, payload: &[u8],
        each: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<bool>;
}

module!(netdrift::kernel::reader);
traits! {
    Reading: Debug, Default, Send, Sync;
    Reader: Default, Send, Sync;
}
fields! {
    Reading { network: Network }
    Reading { incomplete: Incomplete }
    Reading { retries: u64 }
    Reading { undecodable: u64 }
}
struct_updates! { Reading; }
functions! { Reader::read: fn(&mut Reader, &Scope) -> anyhow::Result<Reading>; }

module!(netdrift::kernel::sys);
functions! {
    sys::bridge_driver_answers: fn() -> bool;
    sys::keep_heap_small: fn();
    sys::release_free_memory: fn();
}
calls! {
    sys::socket_drops(socket: impl AsFd) -> io::Result<u32>;
    sys::set_socket_filter(socket: impl AsFd, steps: &[sock_filter]) -> io::Result<()>;
    sys::readiness(source: impl AsFd) -> io::Result<AsyncFd<OwnedFd>>;
}
