//! Copies the names of a task's ancestors, such as `sudo`, `bash` and `sshd`.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use netdrift_ebpf::{ANCESTOR_LEVELS, ANCESTORS, AncestorsRecord, Field, Kind};

use crate::memory::Pointer;
use crate::ring;

const INIT: u32 = 1;
/// Odd, with its bits well mixed.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

#[map]
static LAST_ANCESTORS: Array<u32> = Array::with_max_entries(1, 0);

/// Makes sure that the daemon has the names, and returns their id.
#[inline(never)]
pub fn announce(task: Pointer) -> u32 {
    let mut record =
        AncestorsRecord { kind: Kind::Ancestors as u32, id: 0, names: [[0; 2]; ANCESTORS] };
    copy_names(task, &mut record.names);
    let mix = |hash: u64, word: &u64| (hash ^ word).wrapping_mul(MULTIPLIER).rotate_left(32);
    record.id = record.names.as_flattened().iter().fold(0, mix) as u32;
    let fill = |sent: &mut AncestorsRecord| {
        *sent = record;
        true
    };
    if LAST_ANCESTORS.get(0).is_some_and(|last| *last != record.id) && ring::send(fill) {
        let _ = LAST_ANCESTORS.set(0, record.id, 0);
    }
    record.id
}

/// sudo and sshd each fork themselves, which would use the places up. Every chain ends in init, so
/// that is named only as a parent.
#[inline(always)]
fn copy_names(task: Pointer, names: &mut [[u64; 2]; ANCESTORS]) {
    let (mut ancestor, mut last) = (task.follow(Field::TaskLeader), [0_u64; 2]);
    let mut places = names.iter_mut();
    for level in 0..ANCESTOR_LEVELS {
        ancestor = ancestor.follow(Field::TaskParent).follow(Field::TaskLeader);
        if level > 0 && ancestor.read::<u32>(Field::TaskTgid) <= INIT {
            return;
        }
        // A fork copies all 16 bytes.
        let name: [u64; 2] = ancestor.read(Field::TaskComm);
        if name[0] != last[0] || name[1] != last[1] {
            let Some(place) = places.next() else {
                return;
            };
            (*place, last) = (name, name);
        }
    }
}
