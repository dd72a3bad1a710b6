//! The ring buffer to the daemon, and the count of what did not fit.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};

/// The daemon sets its size.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 12, 0);

/// The filter keeps every message off the socket, so no overflow there tells of a loss.
#[map]
static LOST: Array<u64> = Array::with_max_entries(1, 0);

/// Sends a record that `fill` writes in place, unless that returns false. Returns whether it went.
#[inline(always)]
pub fn send<T: 'static>(fill: impl FnOnce(&mut T) -> bool) -> bool {
    let Some(mut entry) = EVENTS.reserve::<T>(0) else {
        return false;
    };
    // SAFETY: records are plain integers, and ring memory always holds initialised bytes.
    let filled = fill(unsafe { entry.assume_init_mut() });
    if filled {
        entry.submit(0);
    } else {
        entry.discard(0);
    }
    filled
}

/// Returns whether this is the first loss.
#[inline(always)]
pub fn count_loss() -> bool {
    let Some(lost) = LOST.get_ptr_mut(0) else {
        return false;
    };
    // SAFETY: it points into the map, which outlives the program.
    unsafe {
        let first = lost.read_volatile() == 0;
        atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(lost, 1);
        first
    }
}
