//! Tries to attach the eBPF hooks with only the capabilities and the locked memory that the systemd
//! service has. Doctor usually runs as root, so its own success says little about the daemon.

use std::process::Command;

use anyhow::{Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::diagnosis::{Diagnosis, Grade};
use crate::kernel::event_status::EventStatus;
use crate::kernel::events::{Events, Mode};

pub(super) const NAME: &str = "ebpf as the service";
/// The value of `LimitMEMLOCK` in the unit file that netdrift ships.
const SHIPPED_LOCKED_BYTES: u64 = 16 << 20;
const NEEDED_CAPABILITIES: [(&str, CapabilitySet); 3] = [
    ("cap_bpf", CapabilitySet::BPF),
    ("cap_perfmon", CapabilitySet::PERFMON),
    ("cap_syslog", CapabilitySet::SYSLOG),
];

/// What a systemd unit allows the daemon.
struct UnitLimits {
    capabilities: CapabilitySet,
    /// The limit on locked memory, or `None` if it is unlimited.
    locked_bytes: Option<u64>,
    /// The unit that these limits come from, as the report names it.
    origin: &'static str,
}

impl UnitLimits {
    fn shipped() -> Self {
        let capabilities =
            NEEDED_CAPABILITIES.into_iter().map(|(_, capability)| capability).collect();
        Self { capabilities, locked_bytes: Some(SHIPPED_LOCKED_BYTES), origin: "the shipped unit" }
    }

    /// Asks systemd for the limits of `netdrift.service`. Returns `None` if no such unit is loaded.
    fn installed() -> Option<Self> {
        let properties =
            "LoadState,User,AmbientCapabilities,CapabilityBoundingSet,LimitMEMLOCKSoft";
        let mut systemctl = Command::new("systemctl");
        let output =
            systemctl.args(["show", "netdrift.service", "--property", properties]).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let value =
            |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let set = |key: &str| -> Option<CapabilitySet> {
            let names: Vec<&str> = value(key)?.split(' ').collect();
            let known = NEEDED_CAPABILITIES
                .into_iter()
                .chain([("cap_sys_admin", CapabilitySet::SYS_ADMIN)]);
            Some(
                known
                    .filter(|(name, _)| names.contains(name))
                    .map(|(_, capability)| capability)
                    .collect(),
            )
        };
        value("LoadState").filter(|state| *state == "loaded")?;
        let is_root = matches!(value("User")?, "" | "root" | "0");
        let given = if is_root { CapabilitySet::all() } else { set("AmbientCapabilities")? };
        Some(Self {
            capabilities: given & set("CapabilityBoundingSet")?,
            locked_bytes: value("LimitMEMLOCKSoft")?.parse().ok(),
            origin: "netdrift.service",
        })
    }

    /// Attaches the hooks under these limits. Capabilities belong to a thread, so they are dropped
    /// in a temporary one. The memory limit belongs to the process, so it is restored afterwards.
    fn attach(&self) -> Result<EventStatus> {
        let original = getrlimit(Resource::Memlock);
        let maximum =
            original.maximum.zip(self.locked_bytes).map(|(hard, wanted)| hard.max(wanted));
        let limit = Rlimit { current: self.locked_bytes, maximum };
        setrlimit(Resource::Memlock, limit).or_else(|_| {
            setrlimit(Resource::Memlock, Rlimit { current: original.maximum, ..original })
        })?;
        let attach = || {
            let kept = capabilities(None)?.permitted & self.capabilities;
            let sets = CapabilitySets {
                effective: kept,
                permitted: kept,
                inheritable: CapabilitySet::empty(),
            };
            set_capabilities(None, sets)?;
            Ok(Events::open(Mode::Auto, &[])?.status().clone())
        };
        let status = std::thread::scope(|scope| scope.spawn(attach).join());
        setrlimit(Resource::Memlock, original)?;
        status.map_err(|_| anyhow!("the attempt ended early"))?
    }
}

/// Warns if the service would lose a hook. `unrestricted` says which hooks this process attached
/// with all of its own privileges.
pub(super) fn diagnose(unrestricted: &EventStatus) -> Diagnosis {
    let limits = UnitLimits::installed().unwrap_or_else(UnitLimits::shipped);
    let locked =
        limits.locked_bytes.map_or("unlimited".into(), |bytes| format!("{} KiB of", bytes >> 10));
    let conditions =
        format!("with the capabilities of {} and {locked} locked memory", limits.origin);
    let status = match limits.attach() {
        Ok(status) => status,
        Err(error) => {
            return Grade::Skip.diagnosis(NAME, format!("it could not be tried: {error:#}"));
        }
    };
    let mut lost = status.hooks.iter().filter(|(hook, status)| {
        !status.attached && unrestricted.hooks.get(hook).is_some_and(|before| before.attached)
    });
    let Some((hook, status)) = lost.next() else {
        return Grade::Ok.diagnosis(NAME, format!("the same hooks attach {conditions}"));
    };
    let setting = match limits.capabilities.contains(UnitLimits::shipped().capabilities) {
        true => "set LimitMEMLOCK=16M",
        false => {
            "add CAP_BPF CAP_PERFMON CAP_SYSLOG to AmbientCapabilities and CapabilityBoundingSet"
        }
    };
    Grade::Warn
        .diagnosis(NAME, format!("the {hook} hook does not attach {conditions}: {}", status.detail))
        .with_fix(format!("systemctl edit netdrift, and {setting}"))
}
