//! netdrift's kernel programs. `cargo xtask ebpf` builds them into the checked-in object.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "the bpf target has atomic adds only as an intrinsic")]
#![expect(unsafe_code, reason = "reading kernel memory is what these programs do")]

mod ancestors;
mod arp;
mod filter;
mod firewall;
mod memory;
mod notifier;
mod program_list;
mod recent_senders;
mod ring;
mod sysctl;
mod task;

/// The kernel lets a program read its memory only under a licence that is compatible with the GPL.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that could get here.
    loop {}
}
