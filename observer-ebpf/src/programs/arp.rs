//! The filter of the packet socket that listens to ARP. It reports only a packet in which another machine
//! claims one of the node's addresses, so nobody else's ARP wakes the daemon.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::generated::bpf_ktime_get_boot_ns;
use aya_ebpf::macros::{map, socket_filter};
use aya_ebpf::maps::HashMap;
use aya_ebpf::programs::SkBuffContext;
use netdrift_ebpf::{ArpRecord, Kind, OwnAddress};

use crate::ring;

/// The type of a frame that is for another machine, or for a VLAN that the node is not in.
const PACKET_OTHERHOST: u32 = 3;
/// The protocol IPv4, and the lengths of a MAC and of an address.
const IPV4_OVER_ETHERNET: [u8; 4] = [0x08, 0x00, 6, 4];
/// Each address is reported at most this often, in nanoseconds, so that a flood cannot fill the ring.
const REPORT_INTERVAL: u64 = 1_000_000_000;

/// When each address was last reported. The daemon fills both maps, and sets their sizes.
#[map]
static OWN_ADDRESSES: HashMap<OwnAddress, u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
static OWN_MACS: HashMap<[u8; 6], u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// How an ARP packet starts.
#[repr(C)]
struct Arp {
    _hardware: [u8; 2],
    format: [u8; 4],
    _operation: [u8; 2],
    sender_mac: [u8; 6],
    sender: [u8; 4],
}

#[socket_filter]
pub fn arp_filter(context: SkBuffContext) -> i64 {
    // SAFETY: the kernel passes a valid buffer, and lets a socket filter read these two fields.
    let (link, packet_type) = unsafe { ((*context.skb.skb).ifindex, (*context.skb.skb).pkt_type) };
    if packet_type != PACKET_OTHERHOST
        && let Ok(Arp { format: IPV4_OVER_ETHERNET, sender_mac, sender, .. }) = context.load(0)
    {
        report(OwnAddress { link, address: sender }, sender_mac);
    }
    // This drops the packet from the socket, which nobody reads.
    0
}

#[inline(always)]
fn report(claimed: OwnAddress, mac: [u8; 6]) {
    let Some(reported) = OWN_ADDRESSES.get_ptr_mut(claimed) else {
        return;
    };
    // SAFETY: the helper cannot fail, and `reported` points into the map. A race costs one more report.
    unsafe {
        let now = bpf_ktime_get_boot_ns();
        if now.wrapping_sub(*reported) < REPORT_INTERVAL || OWN_MACS.get_ptr(mac).is_some() {
            return;
        }
        *reported = now;
    }
    ring::send(|record: &mut ArpRecord| {
        *record = ArpRecord { kind: Kind::Arp as u32, claimed, mac, padding: [0; 2] };
        true
    });
}
