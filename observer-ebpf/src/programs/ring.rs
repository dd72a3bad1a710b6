//! The ring buffer to the daemon, and the count of what did not fit.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};

/// The ring buffer that holds the records. The daemon sets its size when it loads the programs.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(1 << 12, 0);

/// The number of records that did not fit. The filter keeps every message off the socket, so the
/// daemon cannot learn of a loss from an overflow there.
#[map]
static LOST: Array<u64> = Array::with_max_entries(1, 0);

/// Reserves a record, lets `fill` write it in place, and sends it unless `fill` returns false.
/// Returns whether it was sent.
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

/// Counts one lost record, and returns whether it is the first.
#[inline(always)]
pub fn count_loss() -> bool {
    let Some(lost) = LOST.get_ptr_mut(0) else {
        return false;
    };
    // SAFETY: `lost` points into the map, which outlives the program.
    unsafe {
        let first = lost.read_volatile() == 0;
        atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(lost, 1);
        first
    }
}
