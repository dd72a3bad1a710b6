//! Copies the names of a task's ancestors, such as `sudo`, `bash` and `sshd`.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use netdrift_ebpf::{ANCESTOR_LEVELS, ANCESTORS, AncestorsRecord, Field, Kind};

use crate::memory::Pointer;
use crate::ring;

const INIT_PID: u32 = 1;
/// The hash of the names multiplies by this number, which is odd and has well mixed bits.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The id of the names that were sent last.
#[map]
static LAST_ANCESTORS: Array<u32> = Array::with_max_entries(1, 0);

/// Sends the names of the task's ancestors unless they were the last ones sent. Returns their id.
#[inline(never)]
pub fn send_names(task: Pointer) -> u32 {
    let mut record =
        AncestorsRecord { kind: Kind::Ancestors as u32, id: 0, names: [[0; 2]; ANCESTORS] };
    copy_names(task, &mut record.names);
    let mix = |hash: u64, word: &u64| (hash ^ word).wrapping_mul(HASH_MULTIPLIER).rotate_left(32);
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

/// Fills `names`, starting with the parent's. A name that repeats is copied once, because sudo and
/// sshd each fork themselves. Every chain ends in init, so init is named only if it is the parent.
#[inline(always)]
fn copy_names(task: Pointer, names: &mut [[u64; 2]; ANCESTORS]) {
    let (mut ancestor, mut last) = (task.follow(Field::TaskLeader), [0_u64; 2]);
    let mut unused = names.iter_mut();
    for level in 0..ANCESTOR_LEVELS {
        ancestor = ancestor.follow(Field::TaskParent).follow(Field::TaskLeader);
        if level > 0 && ancestor.read::<u32>(Field::TaskTgid) <= INIT_PID {
            return;
        }
        // A fork copies all 16 bytes of the name, so a repeated name is equal past its end too.
        let name: [u64; 2] = ancestor.read(Field::TaskComm);
        if name[0] != last[0] || name[1] != last[1] {
            let Some(next) = unused.next() else {
                return;
            };
            (*next, last) = (name, name);
        }
    }
}
