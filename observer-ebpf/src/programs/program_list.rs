//! An iterator over the loaded eBPF programs. A link's message gives only the id of its XDP program, and
//! asking the kernel for the name behind an id would take `CAP_SYS_ADMIN`.

use core::ptr::from_ref;

use aya_ebpf::bindings::seq_file;
use aya_ebpf::helpers::generated::bpf_seq_write;
use netdrift_ebpf::{Field, ProgramRecord};

use crate::memory::Pointer;

/// The kernel's `bpf_iter__bpf_prog`. Its `bpf_iter_meta` starts with the file to write to.
#[repr(C)]
pub struct Step {
    meta: &'static *mut seq_file,
    program: Pointer,
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/bpf_prog")]
pub fn program_list(step: &Step) -> i32 {
    // The verifier allows no arithmetic on the kernel's typed pointer, so its value is read as a number.
    let program: Pointer = Pointer(from_ref(&step.program) as u64).load();
    if program.is_null() {
        return 0;
    }
    let (details, mut record) = (program.follow(Field::ProgramDetails), ProgramRecord::default());
    details.member(Field::DetailsId).copy_to(&mut record.id);
    details.member(Field::DetailsName).copy_to(&mut record.name);
    program.member(Field::ProgramTag).copy_to(&mut record.tag);
    // SAFETY: the helper reads the record, whose size it is given.
    unsafe {
        bpf_seq_write(*step.meta, from_ref(&record).cast(), size_of::<ProgramRecord>() as u32)
    };
    0
}
