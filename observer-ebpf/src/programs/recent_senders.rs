//! Remembers which processes have just sent a netlink message. Their notifier hits tell the daemon
//! nothing new, and would take a third of the ring buffer in a burst.

use aya_ebpf::helpers::generated::bpf_ktime_get_boot_ns;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

const ENTRIES: u32 = 256;
/// For how many ticks a message counts as just sent.
const RECENT_TICKS: u32 = 100;

/// Each entry has a process id in its high half, and the tick of that process's last message in its
/// low half. Two processes that share an entry cost only a needless hit.
#[map]
static LAST_MESSAGE: Array<u64> = Array::with_max_entries(ENTRIES, 0);

/// The time since boot, in ticks of about a millisecond.
#[inline(always)]
fn tick() -> u32 {
    // SAFETY: the helper takes nothing and cannot fail.
    (unsafe { bpf_ktime_get_boot_ns() } >> 20) as u32
}

#[inline(always)]
pub fn note_message(process: u32) {
    let _ = LAST_MESSAGE.set(process % ENTRIES, u64::from(process) << 32 | u64::from(tick()), 0);
}

#[inline(always)]
pub fn has_just_sent(process: u32) -> bool {
    let last = LAST_MESSAGE.get(process % ENTRIES).copied().unwrap_or(0);
    (last >> 32) as u32 == process && tick().wrapping_sub(last as u32) < RECENT_TICKS
}
