//! Gives up every capability once the hooks are attached.

use anyhow::{Context, Result};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::kernel::events::Events;

/// Drops the calling thread's capabilities. Each thread has its own, so this must run before any
/// other thread starts.
pub fn drop_all(events: &Events) -> Result<()> {
    let drop_all = || -> rustix::io::Result<()> {
        let held = thread::capabilities(None)?;
        // Without this, root would regain every capability in each program that it starts.
        thread::set_no_new_privs(true)?;
        thread::clear_ambient_capability_set()?;
        for bit in 0..u64::BITS {
            // This fails without CAP_SETPCAP, which is harmless: `no_new_privs` has the same
            // effect.
            let _ = thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(
                1 << bit,
            ));
        }
        let none = CapabilitySet::empty();
        thread::set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: held.permitted, inheritable: none },
        )?;
        // Before Linux 5.19, even reading a map that is already open can need CAP_BPF.
        let kept = if events.is_usable() { none } else { held.permitted & CapabilitySet::BPF };
        thread::set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: none },
        )
    };
    drop_all().context("cannot drop the capabilities")
}
