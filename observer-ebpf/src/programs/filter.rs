//! The socket filter on the daemon's rtnetlink subscription.
//!
//! The kernel runs it in the task that made a change, so it can send the message, the task and the
//! time to the daemon as one record.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_skb_load_bytes;
use aya_ebpf::macros::{map, socket_filter};
use aya_ebpf::maps::lpm_trie::{Key, LpmTrie};
use aya_ebpf::programs::SkBuffContext;
use aya_log_ebpf::{debug, warn};
use netdrift_ebpf::{Header, Kind, MESSAGE_END_BYTES, ROUTE_KEY_HEAD_BITS, RouteKey, route_key};

use crate::task::{NameIds, Task};
use crate::{recent_senders, ring};

/// Where `nlmsghdr` holds the type of the message.
const MESSAGE_TYPE_OFFSET: usize = 4;
const RTM_NEWROUTE: u16 = 24;
const RTM_DELROUTE: u16 = 25;
const RTM_NEWNEIGH: u16 = 28;
const RTM_DELNEIGH: u16 = 29;
const RTM_NEWNETCONF: u16 = 80;
const RTM_DELNETCONF: u16 = 81;
/// The length of a netconf message about one sysctl: the headers, the link's index and one value.
const ONE_SYSCTL_BYTES: u32 = 36;
const RTN_LOCAL: u8 = 2;
const RTN_BROADCAST: u8 = 3;
const RTN_MULTICAST: u8 = 5;
const RTPROT_KERNEL: u8 = 2;
const RTPROT_BOOT: u8 = 3;
const RTPROT_STATIC: u8 = 4;
const RTPROT_RA: u8 = 9;
const RTPROT_DHCP: u8 = 16;
/// The protocols of routes that no routing daemon manages, with one bit for each.
const STATIC_PROTOCOLS: u32 =
    1 << RTPROT_BOOT | 1 << RTPROT_STATIC | 1 << RTPROT_RA | 1 << RTPROT_DHCP;
const RTA_DST: u16 = 1;
const AF_INET: u8 = 2;
const AF_BRIDGE: u8 = 7;
const NUD_PERMANENT: u16 = 0x80;

// A program can reserve only a constant size in the ring buffer, so each message gets the smallest
// of these that it fits. They are chosen for an address, a route and a plain link.
const SMALL_MESSAGE_BYTES: usize = 96;
const MEDIUM_MESSAGE_BYTES: usize = 384;
const LARGE_MESSAGE_BYTES: usize = 1664;

/// The prefixes of `watch.routes`. The daemon sets the map's size when it loads the programs.
#[map]
static WATCHED_ROUTES: LpmTrie<RouteKey, u8> = LpmTrie::with_max_entries(1, 0);

#[repr(C)]
struct MessageRecord<T> {
    header: Header,
    message: T,
}

/// How every route message starts: `nlmsghdr`, `rtmsg`, `RTA_TABLE`, and the head of `RTA_DST`.
#[repr(C)]
struct RouteStart {
    _header: [u32; 4],
    family: u8,
    prefix_length: u8,
    _selectors: [u8; 3],
    protocol: u8,
    _scope: u8,
    route_type: u8,
    _flags_and_table: [u8; 12],
    _attribute_length: u16,
    attribute_type: u16,
}

/// How every neighbour message starts: `nlmsghdr` and `ndmsg`.
#[repr(C)]
struct NeighbourStart {
    _header: [u32; 3],
    /// The netlink port of the request that the message answers, or 0.
    port: u32,
    family: u8,
    _link: [u8; 7],
    state: u16,
}

#[socket_filter]
pub fn filter(context: SkBuffContext) -> i64 {
    let is_wanted = match context.load::<u16>(MESSAGE_TYPE_OFFSET) {
        Ok(RTM_NEWROUTE | RTM_DELROUTE) => !is_unwanted_route(&context),
        // A link that comes or goes announces all of its sysctls in one message. Only a write to a
        // sysctl is of interest, and its message holds just that one.
        Ok(RTM_NEWNETCONF) => context.len() <= ONE_SYSCTL_BYTES,
        Ok(RTM_DELNETCONF) => false,
        // The kernel announces each step of every neighbour. Only what someone has set is of interest.
        Ok(RTM_NEWNEIGH | RTM_DELNEIGH) => context.load(0).is_ok_and(|entry: NeighbourStart| {
            entry.family != AF_BRIDGE && (entry.port != 0 || entry.state & NUD_PERMANENT != 0)
        }),
        _ => true,
    };
    if is_wanted {
        forward(&context);
    }
    // This drops the message from the socket, which nobody reads.
    0
}

/// Whether the daemon's decoder would discard this route message. Dropping it here means that a
/// routing daemon's updates never wake netdrift.
#[inline(always)]
fn is_unwanted_route(context: &SkBuffContext) -> bool {
    let Ok(route) = context.load::<RouteStart>(0) else {
        return false;
    };
    let is_static = route.protocol < 32 && STATIC_PROTOCOLS >> route.protocol & 1 != 0;
    if is_static || route.prefix_length <= 1 {
        return false;
    }
    if route.route_type == RTN_LOCAL {
        return route.protocol == RTPROT_KERNEL;
    }
    let mut address = [0_u8; 16];
    let (target, length) =
        (address.as_mut_ptr().cast(), if route.family == AF_INET { 4 } else { 16 });
    // SAFETY: `address` holds at least `length` bytes.
    let loaded = unsafe {
        bpf_skb_load_bytes(context.as_ptr(), size_of::<RouteStart>() as u32, target, length)
    } == 0;
    if route.protocol == RTPROT_KERNEL {
        // Every link has broadcast and multicast routes, and one to fe80::/64.
        let is_link_local = route.family != AF_INET && address[0] == 0xfe && address[1] == 0x80;
        return matches!(route.route_type, RTN_BROADCAST..=RTN_MULTICAST) || is_link_local;
    }
    let key = Key::new(
        ROUTE_KEY_HEAD_BITS + u32::from(route.prefix_length),
        route_key(route.family, address),
    );
    loaded && route.attribute_type == RTA_DST && WATCHED_ROUTES.get(&key).is_none()
}

/// Sends the message to the daemon with the running task, or counts it as lost.
#[inline(always)]
fn forward(context: &SkBuffContext) {
    let (task, length) = (Task::current(), context.len() as usize);
    let names = &task.send_names();
    recent_senders::note_message(task.process());
    let sent = if length <= SMALL_MESSAGE_BYTES {
        send::<SMALL_MESSAGE_BYTES>(context, task, names)
    } else if length <= MEDIUM_MESSAGE_BYTES {
        send::<MEDIUM_MESSAGE_BYTES>(context, task, names)
    } else if length <= LARGE_MESSAGE_BYTES {
        send::<LARGE_MESSAGE_BYTES>(context, task, names)
    } else if length <= MESSAGE_END_BYTES {
        send::<MESSAGE_END_BYTES>(context, task, names)
    } else {
        debug!(context, "keeping both ends of a message of {} bytes", length);
        send_ends(context, task, names)
    };
    if !sent && ring::count_loss() {
        warn!(context, "the ring buffer is full; netdrift_events_lost_total counts from here on");
    }
}

#[inline(always)]
fn send<const N: usize>(context: &SkBuffContext, task: Task, names: &NameIds) -> bool {
    ring::send(|record: &mut MessageRecord<[u8; N]>| {
        fill_header(context, task, names, &mut record.header);
        let (length, target) = (u64::from(context.len()), record.message.as_mut_ptr().cast());
        // SAFETY: `length` is at most the size of `message`.
        aya_ebpf::check_bounds_signed(length as i64, 1, N as i64)
            && unsafe { bpf_skb_load_bytes(context.as_ptr(), 0, target, length as u32) } == 0
    })
}

/// Sends the start and the end of a message that is too long for one record. Only a link's altnames
/// make a message so long, and some kernels put them first and others last.
#[inline(always)]
fn send_ends(context: &SkBuffContext, task: Task, names: &NameIds) -> bool {
    const BYTES: u32 = MESSAGE_END_BYTES as u32;
    ring::send(|record: &mut MessageRecord<[[u8; MESSAGE_END_BYTES]; 2]>| {
        fill_header(context, task, names, &mut record.header);
        let load = |from: u32, end: &mut [u8; MESSAGE_END_BYTES]| {
            // SAFETY: `end` holds `BYTES` bytes.
            unsafe { bpf_skb_load_bytes(context.as_ptr(), from, end.as_mut_ptr().cast(), BYTES) }
        };
        let [head, tail] = &mut record.message;
        load(0, head) == 0 && load(context.len().wrapping_sub(BYTES), tail) == 0
    })
}

#[inline(always)]
fn fill_header(context: &SkBuffContext, task: Task, names: &NameIds, header: &mut Header) {
    task.fill_header(names, header);
    header.kind = Kind::Message as u32;
    header.length = context.len();
}
