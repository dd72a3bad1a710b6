//! The hooks that name who writes to the firewall.
//!
//! Where the kernel allows fentry, a pair of hooks notes when a write begins and reports it when it
//! has ended. Elsewhere a socket filter reports the event with which nftables ends each commit.

use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_ktime_get_boot_ns;
use aya_ebpf::macros::{fentry, fexit, map, socket_filter};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::{FEntryContext, FExitContext, SkBuffContext};
use netdrift_ebpf::{Field, FirewallRecord, Kind, Store};

use crate::memory::{Pointer, setting};
use crate::ring;
use crate::task::Task;

const NETLINK_NETFILTER: u16 = 12;
/// Where `nlmsghdr` holds the type of the message.
const MESSAGE_TYPE_OFFSET: usize = 4;
const BATCH_BEGIN: u16 = 0x10;
/// The length of a batch that has only its beginning, a generation and its end. iptables sends one
/// even when it only lists or checks.
const EMPTY_BATCH_BYTES: u32 = 48;
const IPSET_SUBSYSTEM: u16 = 6;
/// The commands of ipset that write, with one bit for each: create, destroy, flush, rename, swap, add
/// and delete.
const IPSET_WRITES: u32 = 0b110_0111_1100;
const NEW_GENERATION: u16 = 0xa0f;
/// Where that message holds the generation.
const GENERATION_OFFSET: usize = 24;
const SOL_IP: u32 = 0;
const SOL_IPV6: u32 = 41;
const SO_SET_REPLACE: u32 = 64;

/// When each thread's write in progress began, and what it writes to.
#[map]
static WRITING: HashMap<u64, [u64; 2]> = HashMap::with_max_entries(256, 0);

#[fentry(function = "security_netlink_send")]
pub fn netlink_write_begins(context: FEntryContext) -> i32 {
    let (socket, buffer) = (Pointer(context.arg(0)), Pointer(context.arg(1)));
    if socket.read::<u16>(Field::SocketProtocol) != NETLINK_NETFILTER
        || !is_local(socket.follow(Field::SocketNet))
    {
        return 0;
    }
    let message = buffer.follow(Field::BufferData);
    let kind: u16 = Pointer(message.0.wrapping_add(MESSAGE_TYPE_OFFSET as u64)).load();
    if kind == BATCH_BEGIN && buffer.read::<u32>(Field::BufferLength) > EMPTY_BATCH_BYTES {
        begin(Store::Nftables);
    } else if kind >> 8 == IPSET_SUBSYSTEM && IPSET_WRITES >> (kind & 31) & 1 != 0 {
        begin(Store::Ipset);
    }
    0
}

#[fexit(function = "netlink_sendmsg")]
pub fn netlink_write_ends(_: FExitContext) -> i32 {
    end();
    0
}

#[fentry(function = "__sys_setsockopt")]
pub fn legacy_write_begins(context: FEntryContext) -> i32 {
    let (level, option): (u32, u32) = (context.arg(1), context.arg(2));
    if option == SO_SET_REPLACE
        && (level == SOL_IP || level == SOL_IPV6)
        && is_local(Task::current().net())
    {
        begin(Store::Legacy);
    }
    0
}

#[fexit(function = "__sys_setsockopt")]
pub fn legacy_write_ends(context: FExitContext) -> i32 {
    if context.arg::<u32>(2) == SO_SET_REPLACE {
        end();
    }
    0
}

/// The kernel runs this in the task that commits. The daemon reads the events too, so all are kept.
#[socket_filter]
pub fn commit_filter(context: SkBuffContext) -> i64 {
    if let Ok(NEW_GENERATION) = context.load::<u16>(MESSAGE_TYPE_OFFSET)
        && let Ok(generation) = context.load::<u32>(GENERATION_OFFSET)
    {
        report(now(), Store::Nftables as u32, u32::from_be(generation));
    }
    context.len().into()
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper takes nothing and cannot fail.
    unsafe { bpf_ktime_get_boot_ns() }
}

#[inline(always)]
fn is_local(net: Pointer) -> bool {
    net.read::<u32>(Field::NetInode) == setting(|settings| &settings.net_namespace)
}

#[inline(always)]
fn begin(store: Store) {
    if WRITING.insert(bpf_get_current_pid_tgid(), [now(), store as u64], 0).is_err() {
        ring::count_loss();
    }
}

#[inline(always)]
fn end() {
    let thread = bpf_get_current_pid_tgid();
    // SAFETY: only this thread writes or removes its own entry.
    if let Some(&[began, store]) = unsafe { WRITING.get(thread) } {
        let _ = WRITING.remove(thread);
        report(began, store as u32, 0);
    }
}

#[inline(always)]
fn report(began: u64, store: u32, generation: u32) {
    let task = Task::current();
    let names = &task.send_names();
    let sent = ring::send(|record: &mut FirewallRecord| {
        task.fill_header(names, &mut record.header);
        record.header.kind = Kind::Firewall as u32;
        record.header.length = 0;
        (record.began, record.store, record.generation) = (began, store, generation);
        true
    });
    if !sent {
        ring::count_loss();
    }
}
