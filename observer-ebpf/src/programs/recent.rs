//! Which processes have just sent a message. Their notifier hits tell the daemon nothing new, and
//! would take a third of the ring buffer in a burst.

use aya_ebpf::helpers::generated::bpf_ktime_get_boot_ns;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

const SLOTS: u32 = 256;
/// In ticks of about a millisecond.
const RECENT: u32 = 100;

/// A process in the high half, and a tick in the low. A collision costs one needless hit.
#[map]
static LAST_MESSAGE: Array<u64> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
fn tick() -> u32 {
    // SAFETY: the helper takes nothing and cannot fail.
    (unsafe { bpf_ktime_get_boot_ns() } >> 20) as u32
}

#[inline(always)]
pub fn note_message(process: u32) {
    let _ = LAST_MESSAGE.set(process % SLOTS, u64::from(process) << 32 | u64::from(tick()), 0);
}

#[inline(always)]
pub fn has_spoken(process: u32) -> bool {
    let last = LAST_MESSAGE.get(process % SLOTS).copied().unwrap_or(0);
    (last >> 32) as u32 == process && tick().wrapping_sub(last as u32) < RECENT
}
