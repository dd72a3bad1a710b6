//! Works out what the programs need to know about this kernel.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use netdrift_ebpf::{ABSENT, Field, Settings};

use super::btf::Btf;

/// Callbacks that mark the netdevice, inetaddr and inet6addr chains for the tracepoint.
const CALLBACKS: [&str; 3] = ["rtnetlink_event", "fib_inetaddr_event", "masq_inet6_event"];

pub fn for_this_kernel(btf: &[u8]) -> Result<Settings> {
    let btf = Btf::parse(btf)?;
    let mut offsets = [ABSENT; Field::ALL.len()];
    for (offset, field) in offsets.iter_mut().zip(Field::ALL) {
        match btf.offset(field.path()) {
            Some(found) => *offset = found,
            None if field.is_required() => anyhow::bail!("it lacks {}", field.path()),
            None => log::debug!("this kernel has no {}", field.path()),
        }
    }
    let [netdevice, inetaddr, inet6_callback] = symbol_addresses(CALLBACKS);
    Ok(Settings {
        callbacks: [netdevice, inetaddr],
        inet6_callback,
        net_namespace: namespace_inode("net")?,
        pid_namespace: namespace_inode("pid")?,
        offsets,
        padding: Default::default(),
    })
}

fn namespace_inode(kind: &str) -> Result<u32> {
    let path = format!("/proc/self/ns/{kind}");
    Ok(fs::metadata(&path).with_context(|| format!("cannot read {path}"))?.ino() as u32)
}

/// Looks kernel symbols up in `/proc/kallsyms`. The address is 0 for a missing symbol, and for a
/// module's symbol, because a module's callback need not be registered. Without `CAP_SYSLOG` every
/// address is 0.
fn symbol_addresses<const N: usize>(names: [&str; N]) -> [u64; N] {
    let mut addresses = [0; N];
    let Ok(file) = File::open("/proc/kallsyms") else {
        return addresses;
    };
    for line in BufReader::new(file).lines().map_while(Result::ok) {
        if let Some((address, rest)) = line.split_once(' ')
            && let Some(at) = names.iter().position(|name| rest.get(2..) == Some(name))
        {
            addresses[at] = u64::from_str_radix(address, 16).unwrap_or(0);
        }
    }
    addresses
}
