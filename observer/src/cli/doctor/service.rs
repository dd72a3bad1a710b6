//! Tries eBPF with no more than the service has: its capabilities, and its limit on locked memory.

use std::process::Command;

use anyhow::{Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::diagnosis::{Diagnosis, Grade};
use crate::kernel::event_status::EventStatus;
use crate::kernel::events::{Events, Mode};

pub(super) const NAME: &str = "ebpf as the service";
/// The shipped unit's `LimitMEMLOCK`.
const SHIPPED_LOCKED_BYTES: u64 = 16 << 20;
const NEEDED: [(&str, CapabilitySet); 3] = [
    ("cap_bpf", CapabilitySet::BPF),
    ("cap_perfmon", CapabilitySet::PERFMON),
    ("cap_syslog", CapabilitySet::SYSLOG),
];

struct Limits {
    capabilities: CapabilitySet,
    /// `None` is no limit.
    locked_bytes: Option<u64>,
    origin: &'static str,
}

impl Limits {
    fn shipped() -> Self {
        let capabilities = NEEDED.into_iter().map(|(_, capability)| capability).collect();
        Self { capabilities, locked_bytes: Some(SHIPPED_LOCKED_BYTES), origin: "the shipped unit" }
    }

    fn of_installed_unit() -> Option<Self> {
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
            let known = NEEDED.into_iter().chain([("cap_sys_admin", CapabilitySet::SYS_ADMIN)]);
            Some(known.filter(|(name, _)| names.contains(name)).map(|(_, own)| own).collect())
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

    /// Capabilities belong to a thread, and the limit to the process.
    fn attach(&self) -> Result<EventStatus> {
        let own = getrlimit(Resource::Memlock);
        let maximum = own.maximum.zip(self.locked_bytes).map(|(own, wanted)| own.max(wanted));
        let limit = Rlimit { current: self.locked_bytes, maximum };
        setrlimit(Resource::Memlock, limit)
            .or_else(|_| setrlimit(Resource::Memlock, Rlimit { current: own.maximum, ..own }))?;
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
        setrlimit(Resource::Memlock, own)?;
        status.map_err(|_| anyhow!("the attempt ended early"))?
    }
}

/// `own` is what this process attached with all that it has.
pub(super) fn diagnose(own: &EventStatus) -> Diagnosis {
    let limits = Limits::of_installed_unit().unwrap_or_else(Limits::shipped);
    let locked =
        limits.locked_bytes.map_or("unlimited".into(), |bytes| format!("{} KiB of", bytes >> 10));
    let under = format!("with the capabilities of {} and {locked} locked memory", limits.origin);
    let status = match limits.attach() {
        Ok(status) => status,
        Err(error) => {
            return Grade::Skip.diagnosis(NAME, format!("it could not be tried: {error:#}"));
        }
    };
    let mut lost = status.hooks.iter().filter(|(hook, status)| {
        !status.attached && own.hooks.get(hook).is_some_and(|own| own.attached)
    });
    let Some((hook, status)) = lost.next() else {
        return Grade::Ok.diagnosis(NAME, format!("the same hooks attach {under}"));
    };
    let setting = match limits.capabilities.contains(Limits::shipped().capabilities) {
        true => "LimitMEMLOCK=16M",
        false => "AmbientCapabilities and CapabilityBoundingSet to CAP_BPF CAP_PERFMON CAP_SYSLOG",
    };
    Grade::Warn
        .diagnosis(NAME, format!("the {hook} hook does not attach {under}: {}", status.detail))
        .fix(format!("systemctl edit netdrift, and set {setting}"))
}
