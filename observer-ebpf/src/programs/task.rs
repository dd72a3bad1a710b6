//! Copies the identity of the running task. The daemon could not read it from `/proc` in time,
//! because `ip` is gone a millisecond after its change.

use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_ktime_get_boot_ns};
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use netdrift_ebpf::{CgroupRecord, Field, Header, Kind, NO_LOGIN};

use crate::memory::{Pointer, kernel_has, setting};
use crate::{ancestors, ring};

const PF_KTHREAD: u32 = 0x0020_0000;
/// How many nested PID namespaces are searched for the daemon's. The verifier needs a bound.
const MAX_PID_NAMESPACE_LEVELS: u32 = 8;
/// The size of the kernel's `struct upid`, which holds a process's id in one namespace.
const UPID_BYTES: u64 = 16;

/// The id of the cgroup whose names were sent last.
#[map]
static LAST_CGROUP: Array<u64> = Array::with_max_entries(1, 0);

/// The ids of the records that name a task's cgroup and its ancestors.
pub struct NameIds {
    cgroup: u64,
    ancestors: u32,
}

/// A pointer to the kernel's `task_struct`.
#[derive(Clone, Copy)]
pub struct Task(Pointer);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes nothing and cannot fail.
        Self(Pointer(unsafe { bpf_get_current_task() }))
    }

    #[inline(always)]
    pub fn is_kernel_thread(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_KTHREAD != 0
    }

    /// The id of the task's process in the initial PID namespace.
    #[inline(always)]
    pub fn process(self) -> u32 {
        self.0.read(Field::TaskTgid)
    }

    /// The task's network namespace.
    #[inline(always)]
    pub fn net(self) -> Pointer {
        self.0.follow(Field::TaskNamespaces).follow(Field::NamespacesNet)
    }

    /// Sends the names of the task's cgroup and ancestors, unless they were the last ones sent.
    #[inline(always)]
    pub fn send_names(self) -> NameIds {
        NameIds { cgroup: self.send_cgroup_names(), ancestors: ancestors::send_names(self.0) }
    }

    #[inline(never)]
    fn send_cgroup_names(self) -> u64 {
        if !kernel_has(Field::TaskCgroups) {
            return 0;
        }
        let cgroup = self.0.follow(Field::TaskCgroups).follow(Field::CgroupsUnified);
        let id: u64 = cgroup.follow(Field::CgroupNode).read(Field::NodeId);
        if LAST_CGROUP.get(0).is_some_and(|last| *last != id)
            && ring::send(|record| fill_cgroup_record(cgroup, id, record))
        {
            let _ = LAST_CGROUP.set(0, id, 0);
        }
        id
    }

    /// Fills in every field of the header but `kind` and `length`.
    #[inline(never)]
    pub fn fill_header(self, names: &NameIds, header: &mut Header) {
        // SAFETY: the helper takes nothing and cannot fail.
        header.time = unsafe { bpf_ktime_get_boot_ns() };
        header.cgroup = names.cgroup;
        header.ancestors = names.ancestors;
        header.login_uid = self.login_uid();
        header.process = if self.is_kernel_thread() { 0 } else { self.process() };
        header.uid = self.0.follow(Field::TaskCred).read(Field::CredUid);
        // The name is taken from the main thread, since others have names such as "tokio-worker".
        let leader = self.0.follow(Field::TaskLeader);
        let parent = leader.follow(Field::TaskParent).follow(Field::TaskLeader);
        leader.member(Field::TaskComm).copy_to(&mut header.comm);
        parent.member(Field::TaskComm).copy_to(&mut header.parent_comm);
        header.pid = visible_pid(leader);
        header.parent_pid = visible_pid(parent);
    }

    /// The user who logged in. A failed read gives `NO_LOGIN`, because 0 would name root.
    #[inline(always)]
    fn login_uid(self) -> u32 {
        match kernel_has(Field::TaskLogin) {
            true => self.0.member(Field::TaskLogin).load_or(NO_LOGIN),
            false => NO_LOGIN,
        }
    }
}

/// The task's id in the daemon's PID namespace, or 0 if it has none there.
#[inline(never)]
fn visible_pid(task: Pointer) -> u32 {
    let pid = task.follow(Field::TaskPid);
    let deepest: u32 = pid.read(Field::PidLevel);
    for level in 0..MAX_PID_NAMESPACE_LEVELS {
        let number =
            Pointer(pid.member(Field::PidNumbers).0.wrapping_add(u64::from(level) * UPID_BYTES));
        if number.follow(Field::NumberNamespace).read::<u32>(Field::PidNamespaceInode)
            == setting(|settings| &settings.pid_namespace)
        {
            return number.read(Field::NumberValue);
        }
        if level >= deepest {
            break;
        }
    }
    0
}

/// Copies the names of a cgroup and its parents, without the root. It always returns true, which
/// tells `ring::send` to send the record.
#[inline(always)]
fn fill_cgroup_record(mut cgroup: Pointer, id: u64, record: &mut CgroupRecord) -> bool {
    record.kind = Kind::Cgroup as u32;
    record.id = id;
    record.levels = 0;
    for name in &mut record.names {
        let parent = cgroup.follow(Field::CgroupParentState);
        if parent.is_null() {
            break;
        }
        cgroup.follow(Field::CgroupNode).follow(Field::NodeName).copy_string_to(name);
        record.levels += 1;
        cgroup = parent.container(Field::CgroupState);
    }
    true
}
