//! Checks what the kernel and the machine offer: eBPF, bridges and CNI plugins.

use std::fs;

use super::diagnosis::{Diagnosis, Grade, NodeReading};
use super::service;
use crate::kernel::event_status::{Hook, Reason};
use crate::kernel::events::{Events, Mode};
use crate::kernel::locked_memory;
use crate::kernel::modules::{ModuleState, module_state};
use crate::model::network::BridgeSupport;
use crate::model::requirements::findings::{bridge_advice, cni_folders};

const BRIDGE_FILTERING: &str = "/proc/sys/net/bridge/bridge-nf-call-iptables";

/// Attaches the eBPF hooks and detaches them again, which is the only sure test that they work.
pub fn ebpf() -> Vec<Diagnosis> {
    let status = match locked_memory::with_max_limit(|| Events::open(Mode::Auto, &[])) {
        Ok(events) => events.status().clone(),
        Err(error) => return vec![Grade::Fail.diagnosis("events", format!("{error:#}"))],
    };
    let capable = Grade::Ok.diagnosis("capabilities", "this process may load eBPF programs");
    let Some(reason) = status.reason else {
        let hooks = status.hooks.iter().map(|(hook, status)| match status.attached {
            true => Grade::Ok.diagnosis(format!("ebpf {hook}"), &status.detail),
            false => Grade::Warn.diagnosis(format!("ebpf {hook}"), &status.detail).with_fix(
                "grant CAP_SYSLOG with kernel.kptr_restrict at most 1, or use a kernel that \
                 allows fentry",
            ),
        });
        return std::iter::once(capable).chain(hooks).chain([service::diagnose(&status)]).collect();
    };
    let cause = status.hooks.get(&Hook::Filter).map_or("", |filter| &filter.detail);
    let without_ebpf = |name: &str, fix: &str| {
        Grade::Warn
            .diagnosis(
                name,
                format!("{cause}; without eBPF, changes are seen but not who made them"),
            )
            .with_fix(fix)
    };
    let mut diagnoses = match reason {
        Reason::NoCapability => vec![without_ebpf(
            "capabilities",
            "sudo netdrift doctor; the daemon needs AmbientCapabilities=CAP_BPF CAP_PERFMON \
             CAP_SYSLOG",
        )],
        Reason::NoBtf => vec![
            capable,
            without_ebpf("ebpf", "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y"),
        ],
        Reason::Lockdown => vec![capable, without_ebpf("ebpf", "boot with lockdown=integrity")],
        Reason::Refused | Reason::Configured => vec![
            capable,
            without_ebpf(
                "ebpf",
                "netdrift run --log.level debug, which shows the kernel's reasons",
            ),
        ],
    };
    let untried = ["ebpf hooks", service::NAME];
    diagnoses
        .extend(untried.map(|name| Grade::Skip.diagnosis(name, "this process cannot load eBPF")));
    diagnoses
}

pub fn bridge(reading: &NodeReading) -> Diagnosis {
    let support = reading.network.bridge_support();
    if support == BridgeSupport::Available {
        return Grade::Ok.diagnosis("bridge", "available");
    }
    let (problem, remedy) = bridge_advice(support);
    let grade = if reading.scope.declared.bridge { Grade::Fail } else { Grade::Warn };
    grade.diagnosis("bridge", format!("{support}: {problem}")).with_fix(remedy)
}

pub fn br_netfilter(reading: &NodeReading) -> Diagnosis {
    let (problem, fix) = match fs::read(BRIDGE_FILTERING) {
        Ok(setting) if setting.starts_with(b"1") => {
            return Grade::Ok.diagnosis("br_netfilter", "bridged traffic passes through iptables");
        }
        Ok(_) => ("loaded, and switched off", "sysctl -w net.bridge.bridge-nf-call-iptables=1"),
        Err(_) if module_state("br_netfilter") == ModuleState::Loadable => (
            "not loaded",
            "modprobe br_netfilter && echo br_netfilter > /etc/modules-load.d/br_netfilter.conf",
        ),
        Err(_) => (
            "not in this kernel",
            "install this kernel's modules, or boot one built with CONFIG_BRIDGE_NETFILTER",
        ),
    };
    if reading.scope.declared.bridge {
        Grade::Warn
            .diagnosis(
                "br_netfilter",
                format!("{problem}, so port mappings between containers on one bridge fail"),
            )
            .with_fix(fix)
    } else {
        Grade::Ok.diagnosis("br_netfilter", format!("{problem}; only bridged containers need it"))
    }
}

pub fn cni_plugins(reading: &NodeReading) -> Diagnosis {
    let declared = &reading.scope.declared;
    let folders = cni_folders(declared);
    let missing: Vec<&str> =
        declared.missing_plugins(reading.network).map(String::as_str).collect();
    if !missing.is_empty() {
        let fix = "apt install containernetworking-plugins and add /usr/lib/cni to \
                   require.cni_paths, or unpack a CNI plugins release there";
        return Grade::Fail
            .diagnosis("cni plugins", format!("{} missing from {folders}", missing.join(", ")))
            .with_fix(fix);
    }
    let names: Vec<&str> = reading.network.cni_plugins().map(|name| name.as_str()).collect();
    Grade::Ok.diagnosis(
        "cni plugins",
        format!("{} in {folders}", if names.is_empty() { "none".into() } else { names.join(", ") }),
    )
}
