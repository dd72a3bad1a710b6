//! The hooks on the netdevice, inetaddr and inet6addr notifier chains.
//!
//! The kernel runs a chain's callbacks when a link or an address changes. Each hook reports that as
//! a hit, by which the daemon notices a change that sent no netlink message. The fentry hooks are
//! used where the kernel allows them, and the tracepoint elsewhere.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, fentry};
use aya_ebpf::programs::{BtfTracePointContext, FEntryContext};
use aya_log_ebpf::debug;
use netdrift_ebpf::{Field, HitRecord, Kind};

use crate::memory::{Pointer, kernel_has, setting};
use crate::task::Task;
use crate::{recent_senders, ring};

const NETDEV_UP: u64 = 1;
const IFA_F_NODAD: u32 = 0x02;
const IFA_F_OPTIMISTIC: u32 = 0x04;
/// A kernel worker sends the netlink message about an IPv6 address with one of these flags. The
/// message about any other address is sent by the process that adds it.
const ANNOUNCED_BY_WORKER: u32 = IFA_F_NODAD | IFA_F_OPTIMISTIC;
/// The size of a namespace's hash table of IPv6 addresses, which is `IN6_ADDR_HSIZE` in the kernel.
const ADDRESS_BUCKETS: u64 = 256;
/// This bit of a work item's `data` is set while the item is queued.
const WORK_PENDING: u64 = 1;
/// A work item that was never queued has all ones as its pool id. The id's place varies by
/// kernel; these bits are inside it in all of them.
const WORK_NO_POOL: u64 = 0xf_ffe0_0000;

/// This tracepoint runs for every callback of every chain, so the cheapest test comes first.
#[btf_tracepoint(function = "notifier_run")]
pub fn notifier_run(context: BtfTracePointContext) -> i32 {
    let callback: u64 = context.arg(0);
    let is_inet6 = callback == setting(|settings| &settings.inet6_callback);
    if (is_inet6
        || callback == setting(|settings| &settings.callbacks[0])
        || callback == setting(|settings| &settings.callbacks[1]))
        && let Some(task) = local_process()
    {
        report(&context, task, if is_inet6 { newest_address(task.net()) } else { Pointer::NULL });
    }
    0
}

#[fentry(function = "rtnetlink_event")]
pub fn netdevice(context: FEntryContext) -> i32 {
    report_chain(&context, Pointer::NULL)
}

#[fentry(function = "fib_inetaddr_event")]
pub fn inetaddr(context: FEntryContext) -> i32 {
    report_chain(&context, Pointer::NULL)
}

#[fentry(function = "inet6addr_notifier_call_chain")]
pub fn inet6addr(context: FEntryContext) -> i32 {
    let (event, address): (u64, u64) = (context.arg(0), context.arg(1));
    let added = event == NETDEV_UP
        && kernel_has(Field::AddressFlags)
        && is_announced_by_worker(Pointer(address));
    report_chain(&context, Pointer(if added { address } else { 0 }))
}

#[inline(always)]
fn report_chain(context: &FEntryContext, address: Pointer) -> i32 {
    if let Some(task) = local_process() {
        report(context, task, address);
    }
    0
}

/// The running task, if it is a process in the daemon's network namespace. The chains run for all
/// namespaces, and a kernel thread's hit says nothing that its netlink message does not.
#[inline(always)]
fn local_process() -> Option<Task> {
    let task = Task::current();
    let is_local =
        task.net().read::<u32>(Field::NetInode) == setting(|settings| &settings.net_namespace);
    (is_local && !task.is_kernel_thread()).then_some(task)
}

#[inline(always)]
fn is_announced_by_worker(address: Pointer) -> bool {
    address.read::<u32>(Field::AddressFlags) & ANNOUNCED_BY_WORKER != 0
}

/// Finds the IPv6 address that is being added, if a worker will announce it. The tracepoint is not
/// told which address the chain runs for. But that address is the first in its hash bucket, and the
/// only one whose duplicate detection has yet to be queued.
#[inline(never)]
fn newest_address(net: Pointer) -> Pointer {
    if !kernel_has(Field::NetAddressTable)
        || !kernel_has(Field::AddressTableEntry)
        || !kernel_has(Field::AddressWork)
    {
        return Pointer::NULL;
    }
    let table = net.follow(Field::NetAddressTable);
    for bucket in 0..ADDRESS_BUCKETS {
        let first: Pointer = Pointer(table.0.wrapping_add(bucket * size_of::<u64>() as u64)).load();
        if first.is_null() {
            continue;
        }
        let address = first.container(Field::AddressTableEntry);
        if address.read::<u64>(Field::AddressWork) & (WORK_NO_POOL | WORK_PENDING) == WORK_NO_POOL
            && is_announced_by_worker(address)
        {
            return address;
        }
    }
    Pointer::NULL
}

/// Sends a hit, unless the process has just sent a message and there is no address to report.
#[inline(always)]
fn report(context: &impl EbpfContext, task: Task, address: Pointer) {
    if address.is_null() && recent_senders::has_just_sent(task.process()) {
        return;
    }
    let names = &task.send_names();
    let sent = ring::send(|record: &mut HitRecord| {
        task.fill_header(names, &mut record.header);
        record.header.kind = Kind::Hit as u32;
        record.header.length = 0;
        // A null address gives zeros, so it needs no test. With a test for null here, Linux 6.1
        // drops the copy.
        address.member(Field::AddressValue).copy_to(&mut record.unannounced);
        true
    });
    if !sent && ring::count_loss() {
        debug!(context, "the ring buffer had no room for a notifier hit");
    }
}
