//! Nomad's test for bridge support, which goes by module files and never asks the kernel.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::kernel::modules::{LOADED_MODULES, any_line, index_folder};
use crate::schedulers::nomad::state::{Agent, NomadState};

pub const BUILTIN_LINE: &str = "kernel/net/bridge/bridge.ko";
/// The files send no event, and `modules.dep` is large.
const READ_EVERY: Duration = Duration::from_secs(5);

/// The last result of the test.
#[derive(Default)]
pub struct BridgeTest(Option<(Instant, bool)>);

impl BridgeTest {
    /// Whether an agent that has not found bridge support would find it now.
    pub fn passes(&mut self, nomad: &NomadState, now: Instant) -> bool {
        if nomad.record.offers.bridge || nomad.agent.skips_bridge {
            return false;
        }
        self.0.take_if(|(time, _)| *time + READ_EVERY <= now);
        self.0.get_or_insert_with(|| (now, module_shows(&nomad.agent))).1
    }

    pub fn expires(&self) -> Option<Instant> {
        self.0.map(|(time, _)| time + READ_EVERY)
    }
}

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

/// Shell commands that give Nomad's unit, and nothing else, a `modules.builtin` with the line.
pub fn unit_fix() -> String {
    format!(
        "d=/etc/systemd/system/nomad.service.d && mkdir -p $d && echo {BUILTIN_LINE} > \
         $d/modules.builtin && printf '%s\\n' '[Service]' TemporaryFileSystem=/lib/modules \
         BindReadOnlyPaths=$d/modules.builtin:/lib/modules/%v/modules.builtin > \
         $d/netdrift-bridge.conf && systemctl daemon-reload && systemctl restart nomad"
    )
}
