//! Facts about the machine that netlink does not give.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

use super::sys;
use crate::model::facts::fingerprint::short_digest;
use crate::model::limits::Limit;
use crate::model::network::name::Name;
use crate::model::network::{BridgeSupport, Network};
use crate::model::reads::debounce::PERIODIC_READ;

/// Finds out whether bridges work, without creating one and without loading the module.
#[derive(Default)]
pub struct BridgeProbe {
    /// The module index is large, and a failing ioctl runs `modprobe` each time.
    remembered: Option<(Instant, BridgeSupport)>,
}

impl BridgeProbe {
    pub fn support(&mut self, network: &Network) -> BridgeSupport {
        if Path::new("/sys/module/bridge").exists()
            || network.links.values().any(|link| link.is_bridge())
        {
            self.remembered = None;
            return BridgeSupport::Available;
        }
        let (_, support) = *match &mut self.remembered {
            Some(fresh) if fresh.0.elapsed() < PERIODIC_READ => fresh,
            stale => stale.insert((Instant::now(), probe_bridge())),
        };
        support
    }
}

fn probe_bridge() -> BridgeSupport {
    match module_state("bridge") {
        ModuleState::Loaded => BridgeSupport::Available,
        ModuleState::Loadable => BridgeSupport::Loadable,
        // There is no module for the question to load, so it is safe to ask.
        ModuleState::Unlisted if sys::bridge_driver_answers() => BridgeSupport::Available,
        ModuleState::Unlisted => BridgeSupport::Absent,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModuleState {
    /// Or built in.
    Loaded,
    Loadable,
    Unlisted,
}

pub fn module_state(module: &str) -> ModuleState {
    let folder = Path::new("/lib/modules")
        .join(rustix::system::uname().release().to_string_lossy().as_ref());
    let lists = |index: &str| any_line(&folder.join(index), |line| names_module(line, module));
    let loading_is_off =
        || fs::read("/proc/sys/kernel/modules_disabled").is_ok_and(|text| text.starts_with(b"1"));
    if any_line(Path::new("/proc/modules"), |line| line.split(' ').next() == Some(module))
        || lists("modules.builtin")
    {
        ModuleState::Loaded
    } else if lists("modules.dep") && !loading_is_off() {
        ModuleState::Loadable
    } else {
        ModuleState::Unlisted
    }
}

fn any_line(path: &Path, matches: impl Fn(&str) -> bool) -> bool {
    File::open(path).is_ok_and(|file| {
        BufReader::new(file).lines().map_while(Result::ok).any(|line| matches(&line))
    })
}

/// An index line starts with the module's path, compressed or not; its dependencies follow a colon.
fn names_module(line: &str, module: &str) -> bool {
    let file = line.split(':').next().and_then(|path| path.rsplit('/').next());
    matches!(
        file.and_then(|file| file.strip_prefix(module)),
        Some(".ko" | ".ko.xz" | ".ko.zst" | ".ko.gz")
    )
}

/// The executables in the folders. They are listed and never run.
pub fn cni_plugins(folders: &[PathBuf]) -> BTreeSet<Name> {
    let entries = folders.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let is_program = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    let programs = entries
        .take(Limit::Findings.most())
        .filter(|entry| fs::metadata(entry.path()).is_ok_and(is_program));
    programs
        .map(|entry| Name::from_bytes(entry.file_name().as_bytes()))
        .filter(|name| !name.starts_with('.'))
        .collect()
}

/// From `/proc/uptime` where there is one: in a system container that counts from its own start.
pub fn uptime() -> Duration {
    let text = fs::read_to_string("/proc/uptime").unwrap_or_default();
    let seconds = text.split(' ').next().and_then(|seconds| seconds.parse().ok());
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_else(boot_clock)
}

fn boot_clock() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// When the kernel's own boot clock, which eBPF programs read, was zero.
pub fn boot_time() -> Timestamp {
    // A time namespace shifts the clock for its processes.
    static SHIFT: LazyLock<SignedDuration> = LazyLock::new(|| {
        let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        let mut numbers = offsets
            .split_whitespace()
            .skip_while(|word| *word != "boottime")
            .skip(1)
            .map(|word| word.parse().unwrap_or(0));
        SignedDuration::from_secs(numbers.next().unwrap_or(0))
            + SignedDuration::from_nanos(numbers.next().unwrap_or(0))
    });
    Timestamp::now() - boot_clock() + *SHIFT
}

/// Tells machines apart without giving away the machine id, which is meant to stay private.
pub fn machine() -> Option<String> {
    let id = fs::read_to_string("/etc/machine-id").ok()?;
    let id = id.trim();
    (!id.is_empty() && id != "uninitialized")
        .then(|| short_digest([format!("netdrift machine {id}")]))
}

/// A container may have no machine id, which proves nothing.
pub fn may_be_same_machine(stored: Option<&String>, present: Option<&String>) -> bool {
    stored.zip(present).is_none_or(|(stored, present)| stored == present)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_line_names_only_its_own_module() {
        for suffix in ["", ".xz", ".zst", ".gz"] {
            assert!(names_module(
                &format!("kernel/net/bridge/bridge.ko{suffix}: kernel/net/802/stp.ko"),
                "bridge"
            ));
        }
        assert!(!names_module(
            "kernel/net/bridge/br_netfilter.ko: kernel/net/bridge/bridge.ko",
            "bridge"
        ));
        assert!(!names_module("kernel/net/bridge/netfilter/nf_conntrack_bridge.ko:", "bridge"));
    }

    #[test]
    fn only_executables_are_plugins() {
        let folder = tempfile::tempdir().unwrap();
        for (name, mode) in [("portmap", 0o755), ("LICENSE", 0o644), (".partial", 0o755)] {
            fs::write(folder.path().join(name), "").unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode))
                .unwrap();
        }
        assert_eq!(
            cni_plugins(&[folder.path().into(), "/nonexistent".into()]),
            [Name::from("portmap")].into()
        );
    }
}
