//! Loads the checked-in object and attaches whatever this kernel permits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Context, Result, anyhow};
use aya::maps::{Map, MapError};
use aya::programs::{
    BtfTracePoint, FEntry, FExit, Iter, Program, ProgramError, ProgramFd, SocketFilter,
};
use aya::{Btf, Ebpf, EbpfLoader, Endianness};
use netdrift_ebpf::{ABSENT, Field, Settings};
use rustix::thread::{CapabilitySet, capabilities};

use super::settings;
use crate::kernel::event_status::{Hook, HookStatus, Reason};
use crate::kernel::locked_memory;
use crate::kernel::netlink::socket::Connection;
use crate::model::limits::Limit;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../../observer-ebpf/netdrift.bpf.o");
const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
/// The size of the ring buffer for events, which holds about 11,000 address changes.
pub(super) const RING_BYTES: u32 = 2 << 20;
/// The most IPv4 addresses that are watched for a twin, and the most MACs that the ARP filter knows as the node's own.
pub const MAX_OWN_ADDRESSES: usize = 4096;
const LOG_RING_BYTES: u32 = 32 << 10;

/// Why eBPF cannot be used.
#[derive(Debug)]
pub struct Unavailable {
    pub reason: Reason,
    detail: String,
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Unavailable {}

impl Unavailable {
    fn new(reason: Reason, error: &anyhow::Error) -> Self {
        Self { reason, detail: format!("{error:#}") }
    }

    /// Explains a refusal by the kernel. If the kernel is in lockdown, that is given as the reason.
    pub(super) fn refused(error: anyhow::Error) -> Self {
        let locked = fs::read_to_string("/sys/kernel/security/lockdown")
            .is_ok_and(|modes| modes.contains("[confidentiality]"))
            || fs::read_to_string("/proc/cmdline")
                .is_ok_and(|line| line.contains("lockdown=confidentiality"));
        if locked {
            Self::new(
                Reason::Lockdown,
                &anyhow!(
                    "the kernel is in lockdown=confidentiality, which forbids reading its memory"
                ),
            )
        } else {
            Self::new(Reason::Refused, &error)
        }
    }
}

/// How the writers of the firewall are named.
#[derive(Clone)]
pub enum WriterHooks {
    /// Every write to any back end is reported.
    Fentry,
    /// This program reports the commits of nftables, once it filters a subscription to their events.
    Filter(Arc<ProgramFd>),
    None,
}

pub struct Attached {
    /// The socket that the filter is attached to. It is never read, and only keeps the filter
    /// alive.
    _subscription: Option<Connection>,
    pub hooks: BTreeMap<Hook, HookStatus>,
    pub writers: WriterHooks,
    /// Whether the iterator over all programs is loaded.
    pub lists_programs: bool,
}

pub fn attach(with_filter: bool) -> Result<(Ebpf, Attached), Unavailable> {
    check_capabilities().map_err(|error| Unavailable::new(Reason::NoCapability, &error))?;
    let mut loader = EbpfLoader::new();
    // The object has no relocations, and aya's own copy of the kernel's types is large.
    loader.btf(None);
    let (settings, btf) = read_btf().map_err(|error| Unavailable::new(Reason::NoBtf, &error))?;
    let log_level = log::max_level() as u8;
    loader
        .override_global("SETTINGS", bytemuck::bytes_of(&settings), true)
        .override_global("AYA_LOG_LEVEL", &log_level, false)
        .map_max_entries("EVENTS", RING_BYTES)
        .map_max_entries("AYA_LOGS", LOG_RING_BYTES)
        .map_max_entries("OWN_ADDRESSES", MAX_OWN_ADDRESSES as u32)
        .map_max_entries("OWN_MACS", MAX_OWN_ADDRESSES as u32)
        // A reload adds the new prefixes before it removes the old.
        .map_max_entries("WATCHED_ROUTES", 2 * Limit::Series.maximum() as u32);
    let cannot_load = || match locked_memory::limit_on_maps() {
        Some(bytes) => format!(
            "cannot load the eBPF object with {} KiB of locked memory; before Linux 5.11 it takes \
             LimitMEMLOCK=16M or CAP_SYS_RESOURCE",
            bytes >> 10
        ),
        None => "cannot load the eBPF object".into(),
    };
    let mut ebpf = loader.load(OBJECT).with_context(cannot_load).map_err(Unavailable::refused)?;
    let subscription =
        with_filter.then(|| attach_filter(&mut ebpf)).transpose().map_err(Unavailable::refused)?;
    let mut hooks = attach_notifiers(&mut ebpf, &settings, &btf);
    if !with_filter && !hooks.values().any(|hook| hook.attached) {
        return Err(Unavailable::refused(anyhow!(
            "no notifier hook attached: {}",
            hooks[&Hook::Netdevice].detail
        )));
    }
    let detail = if with_filter { "socket filter" } else { "not asked for" };
    hooks.insert(Hook::Filter, HookStatus { attached: with_filter, detail: detail.into() });
    let writers = attach_writer_hooks(&mut ebpf, &settings, &btf).or_else(|refusal| {
        log::debug!("the firewall's fentry hooks are not attached: {refusal:#}");
        load_commit_filter(&mut ebpf)
    });
    // Every program is loaded here, since before Linux 5.11 that takes the raised limit on locked memory.
    if let Err(refusal) = load_socket_filter(&mut ebpf, "arp_filter") {
        log::debug!("the ARP filter is not loaded: {refusal:#}");
    }
    if let Err(refusal) = attach_sysctl_hook(&mut ebpf, &settings, &btf) {
        log::debug!("the sysctls' fentry hook is not attached: {refusal:#}");
    }
    let program_list = load_program_list(&mut ebpf, &btf)
        .inspect_err(|refusal| log::debug!("XDP programs cannot be named: {refusal:#}"));
    let attached = Attached {
        lists_programs: program_list.is_ok(),
        _subscription: subscription,
        hooks,
        writers: writers.unwrap_or(WriterHooks::None),
    };
    Ok((ebpf, attached))
}

/// The hooks that end a write are attached first, since they do nothing without the others.
fn attach_writer_hooks(ebpf: &mut Ebpf, settings: &Settings, btf: &Btf) -> Result<WriterHooks> {
    let needed = &settings.offsets[Field::SocketProtocol as usize..];
    anyhow::ensure!(!needed.contains(&ABSENT), "the kernel's sockets lack a field");
    let begins = [
        ("netlink_write_begins", "security_netlink_send"),
        ("legacy_write_begins", "__sys_setsockopt"),
    ];
    for (name, function) in begins {
        program::<FEntry>(ebpf, name)?.load(function, btf).map_err(without_verifier_log)?;
    }
    for (name, function) in
        [("netlink_write_ends", "netlink_sendmsg"), ("legacy_write_ends", "__sys_setsockopt")]
    {
        let fexit: &mut FExit = program(ebpf, name)?;
        fexit.load(function, btf).map_err(without_verifier_log)?;
        fexit.attach()?;
    }
    for (name, _) in begins {
        program::<FEntry>(ebpf, name)?.attach()?;
    }
    Ok(WriterHooks::Fentry)
}

fn attach_sysctl_hook(ebpf: &mut Ebpf, settings: &Settings, btf: &Btf) -> Result<()> {
    let needed = &settings.offsets[Field::CallFile as usize..=Field::IteratorLength as usize];
    anyhow::ensure!(!needed.contains(&ABSENT), "the kernel's files lack a field");
    attach_fentry(ebpf, "sysctl_write", "proc_sys_write", btf)
}

fn load_program_list(ebpf: &mut Ebpf, btf: &Btf) -> Result<()> {
    program::<Iter>(ebpf, "program_list")?.load("bpf_prog", btf).map_err(without_verifier_log)
}

fn load_commit_filter(ebpf: &mut Ebpf) -> Result<WriterHooks> {
    let filter = load_socket_filter(ebpf, "commit_filter")?;
    Ok(WriterHooks::Filter(Arc::new(filter.fd()?.try_clone()?)))
}

fn load_socket_filter<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut SocketFilter> {
    let filter: &mut SocketFilter = program(ebpf, name)?;
    filter.load().map_err(without_verifier_log)?;
    Ok(filter)
}

fn check_capabilities() -> Result<()> {
    let held = capabilities(None)?.effective;
    let needed = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
    let missing: Vec<&str> = needed
        .iter()
        .filter(|(capability, _)| !held.contains(*capability))
        .map(|(_, name)| *name)
        .collect();
    anyhow::ensure!(
        missing.is_empty() || held.contains(CapabilitySet::SYS_ADMIN),
        "the process lacks {}",
        missing.join(" and ")
    );
    Ok(())
}

fn read_btf() -> Result<(Settings, Btf)> {
    let read = || -> Result<(Settings, Btf)> {
        let bytes = fs::read(BTF_PATH)?;
        Ok((settings::for_this_kernel(&bytes)?, Btf::parse(&bytes, Endianness::default())?))
    };
    read().with_context(|| format!("cannot use the kernel's BTF in {BTF_PATH}"))
}

pub(super) fn program<'a, T>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut T>
where
    &'a mut Program: TryInto<&'a mut T, Error = ProgramError>,
{
    Ok(ebpf
        .program_mut(name)
        .with_context(|| format!("the eBPF object has no program {name}"))?
        .try_into()?)
}

pub(super) fn map<T: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<T> {
    Ok(ebpf
        .take_map(name)
        .with_context(|| format!("the eBPF object has no map {name}"))?
        .try_into()?)
}

/// Moves the verifier's log from the error to the debug log, since it runs to thousands of lines.
fn without_verifier_log(error: ProgramError) -> anyhow::Error {
    match error {
        ProgramError::LoadError { io_error, verifier_log } => {
            log::debug!("verifier: {verifier_log}");
            io_error.into()
        }
        other => other.into(),
    }
}

fn attach_filter(ebpf: &mut Ebpf) -> Result<Connection> {
    let filter =
        load_socket_filter(ebpf, "filter").context("the kernel refused the socket filter")?;
    Connection::subscribe(|socket| filter.attach(socket).context("cannot attach the socket filter"))
}

fn attach_notifiers(ebpf: &mut Ebpf, settings: &Settings, btf: &Btf) -> BTreeMap<Hook, HookStatus> {
    let [netdevice_callback, inetaddr_callback] = settings.callbacks;
    // Each hook has a callback by which the tracepoint knows its chain, and a function for fentry.
    let chains = [
        (Hook::Netdevice, netdevice_callback, "rtnetlink_event"),
        (Hook::Inetaddr, inetaddr_callback, "fib_inetaddr_event"),
        (Hook::Inet6addr, settings.inet6_callback, "inet6addr_notifier_call_chain"),
    ];
    let sees_addresses = chains.iter().any(|(_, callback, _)| *callback != 0);
    let mut tracepoint: Option<Result<()>> = None;
    // The tracepoint runs for every chain in the kernel, and knows a chain only by a callback that
    // may not be registered. So it is the second choice.
    let mut attach = |hook: Hook, callback: u64, function: &str| {
        let Err(refusal) = attach_fentry(ebpf, hook.as_str(), function, btf) else {
            return HookStatus { attached: true, detail: format!("fentry {function}") };
        };
        let why_not = if !sees_addresses {
            "/proc/kallsyms shows no addresses without CAP_SYSLOG".into()
        } else if callback == 0 {
            "no known callback is on this chain".into()
        } else if let Err(error) = tracepoint.get_or_insert_with(|| attach_tracepoint(ebpf, btf)) {
            format!("{error:#}")
        } else {
            return HookStatus { attached: true, detail: "tracepoint notifier_run".into() };
        };
        HookStatus {
            attached: false,
            detail: format!("tracepoint: {why_not}; fentry: {refusal:#}"),
        }
    };
    chains
        .into_iter()
        .map(|(hook, callback, function)| (hook, attach(hook, callback, function)))
        .collect()
}

fn attach_tracepoint(ebpf: &mut Ebpf, btf: &Btf) -> Result<()> {
    let tracepoint: &mut BtfTracePoint = program(ebpf, "notifier_run")?;
    tracepoint.load("notifier_run", btf).map_err(without_verifier_log)?;
    Ok(tracepoint.attach().map(drop)?)
}

fn attach_fentry(ebpf: &mut Ebpf, name: &str, function: &str, btf: &Btf) -> Result<()> {
    let fentry: &mut FEntry = program(ebpf, name)?;
    fentry.load(function, btf).map_err(without_verifier_log)?;
    Ok(fentry.attach().map(drop)?)
}
