//! The hook that names who writes to a sysctl, where the kernel allows fentry.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use aya_ebpf::macros::fentry;
use aya_ebpf::programs::FEntryContext;
use netdrift_ebpf::{Field, Kind, SysctlRecord};

use crate::memory::{Pointer, kernel_has, setting};
use crate::ring;
use crate::task::Task;

#[fentry(function = "proc_sys_write")]
pub fn sysctl_write(context: FEntryContext) -> i32 {
    let (call, iterator, task) =
        (Pointer(context.arg(0)), Pointer(context.arg(1)), Task::current());
    if task.net().read::<u32>(Field::NetInode) != setting(|settings| &settings.net_namespace) {
        return 0;
    }
    let names = &task.send_names();
    let sent = ring::send(|record: &mut SysctlRecord| {
        task.fill_header(names, &mut record.header);
        record.header.kind = Kind::Sysctl as u32;
        let mut entry = call.follow(Field::CallFile).follow(Field::FileEntry);
        for name in &mut record.names {
            entry.follow(Field::EntryName).copy_string_to(name);
            entry = entry.follow(Field::EntryParent);
        }
        let length = iterator.read::<u64>(Field::IteratorLength).min(record.value.len() as u64);
        record.header.length = length as u32;
        let (target, text) =
            (record.value.as_mut_ptr().cast(), text_of(iterator).0 as *const c_void);
        // SAFETY: `length` is at most the size of `value`, and the helper checks the address.
        unsafe { bpf_probe_read_user(target, length as u32, text) };
        true
    });
    if !sent {
        ring::count_loss();
    }
    0
}

/// Where the writer has its text. The iterator points either there, or to the kernel's list of such places.
#[inline(always)]
fn text_of(iterator: Pointer) -> Pointer {
    let first = match kernel_has(Field::IteratorBuffer) {
        true => iterator.follow(Field::IteratorBuffer),
        false => iterator.follow(Field::IteratorVector),
    };
    let is_in_kernel = (first.0 as i64) < 0;
    if is_in_kernel { first.load() } else { first }
}
