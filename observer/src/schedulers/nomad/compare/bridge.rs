//! Imitates Nomad's test for bridge support, which looks at module files and never asks the kernel.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::kernel::modules::{LOADED_MODULES, any_line, index_folder};
use crate::schedulers::nomad::state::{Agent, NomadState};

/// The line in `modules.builtin` that makes Nomad's test pass.
pub const BUILTIN_LINE: &str = "kernel/net/bridge/bridge.ko";
/// How long a result is cached. The files must be polled, as no event reports a change to them, and
/// `modules.dep` is large.
const READ_EVERY: Duration = Duration::from_secs(5);

/// Runs the test, and caches its result.
#[derive(Default)]
pub struct BridgeTest {
    cached: Option<CachedResult>,
}

struct CachedResult {
    passes: bool,
    expires: Instant,
}

impl BridgeTest {
    /// Whether an agent that has not found bridge support would find it now.
    pub fn passes(&mut self, nomad: &NomadState, now: Instant) -> bool {
        if nomad.record.offers.bridge || nomad.agent.skips_bridge {
            return false;
        }
        self.cached.take_if(|cached| cached.expires <= now);
        let run = || CachedResult { passes: module_shows(&nomad.agent), expires: now + READ_EVERY };
        self.cached.get_or_insert_with(run).passes
    }

    pub fn expires(&self) -> Option<Instant> {
        self.cached.as_ref().map(|cached| cached.expires)
    }
}

/// Whether the bridge module shows in any of the files that the agent looks at.
fn module_shows(agent: &Agent) -> bool {
    let folder = index_folder();
    (agent.looks_in_sys_module() && Path::new("/sys/module/bridge").exists())
        || any_line(Path::new(LOADED_MODULES), |line| line.contains("bridge "))
        || any_line(&folder.join("modules.builtin"), |line| line.ends_with("/bridge.ko"))
        // Nomad knows neither `.ko.zst` nor `.ko.gz`.
        || any_line(&folder.join("modules.dep"), |line| {
            line.contains("/bridge.ko:") || line.contains("/bridge.ko.xz:")
        })
}

/// Shell commands that show a `modules.builtin` with `BUILTIN_LINE` to Nomad's systemd unit alone.
pub fn unit_fix() -> String {
    format!(
        "d=/etc/systemd/system/nomad.service.d && mkdir -p $d && echo {BUILTIN_LINE} > \
         $d/modules.builtin && printf '%s\\n' '[Service]' TemporaryFileSystem=/lib/modules \
         BindReadOnlyPaths=$d/modules.builtin:/lib/modules/%v/modules.builtin > \
         $d/netdrift-bridge.conf && systemctl daemon-reload && systemctl restart nomad"
    )
}
