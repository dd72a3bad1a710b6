//! The hooks on the netdevice, inetaddr and inet6addr notifier chains.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{btf_tracepoint, fentry};
use aya_ebpf::programs::{BtfTracePointContext, FEntryContext};
use aya_log_ebpf::debug;
use netdrift_ebpf::{Field, HitRecord, Kind};

use crate::memory::{Pointer, has, setting};
use crate::task::Task;
use crate::{recent, ring};

const NETDEV_UP: u64 = 1;
/// `IFA_F_NODAD` and `IFA_F_OPTIMISTIC`: the caller announces every other address itself.
const ANNOUNCED_BY_WORKER: u32 = 0x02 | 0x04;
const ADDRESS_BUCKETS: u64 = 256;
const WORK_PENDING: u64 = 1;
/// A work item that was never queued has all ones as its pool id. The id's place varies by
/// kernel; these bits are inside it in all of them.
const WORK_NO_POOL: u64 = 0xf_ffe0_0000;

/// Runs for every callback of every chain in the kernel, so the cheapest test comes first.
#[btf_tracepoint(function = "notifier_run")]
pub fn notifier_run(context: BtfTracePointContext) -> i32 {
    let callback: u64 = context.arg(0);
    let is_inet6 = callback == setting(|settings| &settings.inet6_callback);
    if (is_inet6
        || callback == setting(|settings| &settings.callbacks[0])
        || callback == setting(|settings| &settings.callbacks[1]))
        && let Some(task) = local_process()
    {
        report(&context, task, if is_inet6 { newest_address(task.net()) } else { Pointer(0) });
    }
    0
}

#[fentry(function = "rtnetlink_event")]
pub fn netdevice(context: FEntryContext) -> i32 {
    report_chain(&context, Pointer(0))
}

#[fentry(function = "fib_inetaddr_event")]
pub fn inetaddr(context: FEntryContext) -> i32 {
    report_chain(&context, Pointer(0))
}

#[fentry(function = "inet6addr_notifier_call_chain")]
pub fn inet6addr(context: FEntryContext) -> i32 {
    let (event, address): (u64, u64) = (context.arg(0), context.arg(1));
    let added =
        event == NETDEV_UP && has(Field::AddressFlags) && is_left_to_worker(Pointer(address));
    report_chain(&context, Pointer(if added { address } else { 0 }))
}

#[inline(always)]
fn report_chain(context: &FEntryContext, address: Pointer) -> i32 {
    if let Some(task) = local_process() {
        report(context, task, address);
    }
    0
}

/// The chains run for all namespaces, and a kernel thread's hit says nothing that its message does not.
#[inline(always)]
fn local_process() -> Option<Task> {
    let task = Task::current();
    let is_local =
        task.net().read::<u32>(Field::NetInode) == setting(|settings| &settings.net_namespace);
    (is_local && !task.is_kernel_thread()).then_some(task)
}

#[inline(always)]
fn is_left_to_worker(address: Pointer) -> bool {
    address.read::<u32>(Field::AddressFlags) & ANNOUNCED_BY_WORKER != 0
}

/// The tracepoint is not told which address the chain runs for. It heads its hash bucket, and is
/// the only one whose duplicate detection has yet to be queued.
#[inline(never)]
fn newest_address(net: Pointer) -> Pointer {
    if !has(Field::NetAddressTable) || !has(Field::AddressTableEntry) || !has(Field::AddressWork) {
        return Pointer(0);
    }
    let table = net.follow(Field::NetAddressTable);
    for bucket in 0..ADDRESS_BUCKETS {
        let first: Pointer = Pointer(table.0.wrapping_add(bucket * size_of::<u64>() as u64)).load();
        if first.is_null() {
            continue;
        }
        let address = first.container(Field::AddressTableEntry);
        if address.read::<u64>(Field::AddressWork) & (WORK_NO_POOL | WORK_PENDING) == WORK_NO_POOL
            && is_left_to_worker(address)
        {
            return address;
        }
    }
    Pointer(0)
}

#[inline(always)]
fn report(context: &impl EbpfContext, task: Task, address: Pointer) {
    if address.is_null() && recent::has_spoken(task.process()) {
        return;
    }
    let names = &task.announce();
    let sent = ring::send(|record: &mut HitRecord| {
        task.describe(names, &mut record.header);
        record.header.kind = Kind::Hit as u32;
        record.header.length = 0;
        // Null gives zeros. Linux 6.1 drops a copy that follows a test for null here.
        address.at(Field::AddressValue).copy_to(&mut record.unannounced);
        true
    });
    if !sent && ring::count_loss() {
        debug!(context, "the ring buffer had no room for a notifier hit");
    }
}
