//! What each file in `tests/tests` needs, and which tests are slow.
//!
//! Every file has a line of its own. A line with `only` adds to it, for the tests whose names
//! contain one of its words.

use super::need::Need::{
    self, Arm64Vm, Command, EbpfToolchain, KernelVms, MostlyWaiting, Nodes, OneAtATime,
    ReleaseBuild, Tool, WholeMachine,
};

/// promtool's tests of `dashboards/*.test.yml`.
pub const ALERT_RULES: &str = "alert_rules";
/// Whether the checked-in eBPF object matches its source.
pub const EBPF_OBJECT: &str = "ebpf_object";
/// The task does these itself. They are declared and chosen like files.
pub const CHECKS: [&str; 2] = [ALERT_RULES, EBPF_OBJECT];

const NODE_JS: Need = Command("node --version");

pub const DECLARATIONS: &[Declaration] = &[
    fast(ALERT_RULES, &[Tool("prometheus"), Tool("prometheus-3")]),
    slow(EBPF_OBJECT, &[EbpfToolchain]),
    fast("accept", &[Nodes]),
    fast("accept", &[Tool("prometheus")]).only(&["five_nodes"]),
    fast("actions", &[Nodes]),
    fast("alerts", &[Nodes, Tool("prometheus"), Tool("alertmanager")]),
    fast("attribution", &[Nodes]),
    slow("attribution", &[KernelVms]).only(&["_on_linux_"]),
    slow("attribution", &[ReleaseBuild, Arm64Vm]).only(&["_on_arm64"]),
    fast("autoconfiguration", &[Nodes]),
    fast("autoconfiguration", &[Tool("dhcp")]).only(&["router_advertisements", "dhcp"]),
    fast("baseline", &[Nodes]),
    fast("config_edits", &[Nodes]),
    fast("containers", &[Nodes]),
    fast("containers", &[Tool("cni")]).only(&["cni_"]),
    fast("containers", &[Tool("docker")]).only(&["dockerd"]),
    fast("convergence", &[Nodes, WholeMachine]),
    fast("dashboards", &[]),
    fast("dashboards", &[Nodes, Tool("prometheus"), Tool("prometheus-3")]).only(&["queries::"]),
    fast("dashboards", &[Tool("schemas"), NODE_JS]).only(&["schema"]),
    fast("debounce", &[Nodes]),
    fast("doctor", &[Nodes]),
    fast("drift", &[Nodes]),
    slow("drift", &[KernelVms]).only(&["_on_linux_"]),
    slow("drift", &[ReleaseBuild, Arm64Vm]).only(&["_on_arm64"]),
    fast("durability", &[Nodes]),
    fast("exposition", &[Nodes]),
    fast("exposition", &[Tool("prometheus")]).only(&["promtool"]),
    fast("false_changes", &[Nodes]),
    fast("faults", &[Nodes]),
    fast("faults", &[Tool("dhcp")]).only(&["advertised_route"]),
    slow("faults", &[WholeMachine, OneAtATime]).only(&["costly_events::"]),
    slow("faults", &[WholeMachine]).only(&[
        "history::",
        "lost_events::",
        "random_damage::",
        "past_the_limit",
        "that_hangs",
    ]),
    slow("faults", &[KernelVms]).only(&["_on_linux_"]),
    fast("fleet", &[Nodes]),
    fast("fleet", &[Tool("prometheus")]).only(&["of_five_"]),
    fast("floating", &[Nodes]),
    fast("harness", &[Nodes]),
    fast("harness", &[Tool("prometheus"), Tool("alertmanager")]).only(&["an_alert"]),
    fast("history", &[Nodes]),
    fast(
        "keepalived",
        &[Nodes, WholeMachine, Tool("keepalived"), Tool("prometheus"), Tool("alertmanager")],
    ),
    fast("chart", &[Tool("helm"), Tool("schemas"), NODE_JS]),
    fast("chart", &[Nodes]).only(&["in_a_node::"]),
    slow("kubernetes", &[Nodes, KernelVms, MostlyWaiting, Tool("debootstrap")]),
    slow("kubernetes", &[Tool("etcd"), Tool("kubernetes"), Tool("kubectl"), Tool("helm")]),
    slow("kubernetes", &[Tool("tls-clients")]),
    fast("large_tables", &[Nodes]),
    fast("limits", &[Nodes, WholeMachine]),
    fast("logins", &[Nodes]),
    fast("logins", &[Tool("ssh")]).only(&["sshd"]),
    slow("managers", &[Nodes, KernelVms, Tool("debootstrap"), Tool("dhcp")]),
    slow("limits", &[]).only(&["200_000"]),
    fast("missed_changes", &[Nodes]),
    fast("missed_changes", &[Tool("prometheus")]).only(&["odd_names"]),
    fast("missed_changes", &[Tool("qemu")]).only(&["merged_carrier_flaps"]),
    fast("modules", &[Nodes]),
    slow("modules", &[KernelVms]).only(&["_on_linux_"]),
    slow("nomad", &[Nodes, WholeMachine, MostlyWaiting, Tool("nomad"), Tool("busybox")]),
    slow("nomad", &[Tool("keepalived"), Tool("dhcp")]),
    slow("nomad", &[Tool("nomad-1.4"), Tool("nomad-1.5"), Tool("nomad-1.7")]),
    fast("normal_life", &[Nodes]),
    fast("normal_life", &[Tool("dhcp")]).only(&["real_advertisements"]),
    fast("outages", &[Nodes]),
    // One group, so that the packages are made once.
    slow("packages", &[Nodes, ReleaseBuild, Command("dpkg-deb --version"), KernelVms]),
    slow("packages", &[Command("git --version"), Tool("debootstrap"), Tool("docker")]),
    slow("packages", &[Tool("rpm"), Tool("lintian")]),
    fast("past", &[Nodes]),
    fast("privilege", &[Nodes]),
    fast("requirements", &[Nodes]),
    fast("requirements", &[Tool("cni")]).only(&["cni_"]),
    slow("routing_daemon", &[Nodes, WholeMachine, Tool("frr")]),
    fast("startup", &[Nodes]),
    slow("startup", &[KernelVms]).only(&["_on_linux_"]),
    fast("status_page", &[Nodes]),
    slow("status_page", &[WholeMachine, Tool("chromium")]).only(&["shows_the_node"]),
    fast("storms", &[Nodes, WholeMachine]),
    fast("tasks", &[Nodes]),
    fast("undo", &[Nodes]),
    slow("upgrade", &[Nodes, WholeMachine, Command("git cat-file -e 8bd6ef1")]),
    fast("wait", &[Nodes]),
    fast("web", &[Nodes]),
    fast("web", &[Tool("tls-clients")]).only(&["certificate", "version", "handshake", "families"]),
    fast("web", &[Tool("tls-clients"), Tool("prometheus")]).only(&["prometheus_"]),
    slow("web", &[WholeMachine]).only(&["a_thousand_"]),
    slow("web", &[KernelVms]).only(&["kernel_without_ipv6"]),
];

pub struct Declaration {
    pub file: &'static str,
    /// Empty on the line for the whole file.
    pub words: &'static [&'static str],
    pub is_slow: bool,
    pub needs: &'static [Need],
}

pub const fn fast(file: &'static str, needs: &'static [Need]) -> Declaration {
    Declaration { file, words: &[], is_slow: false, needs }
}

pub const fn slow(file: &'static str, needs: &'static [Need]) -> Declaration {
    Declaration { is_slow: true, ..fast(file, needs) }
}

impl Declaration {
    pub const fn only(self, words: &'static [&'static str]) -> Self {
        Self { words, ..self }
    }

    pub fn covers(&self, test: &str) -> bool {
        let test = test.strip_prefix(&format!("{}::", self.file)).unwrap_or(test);
        self.words.is_empty() || self.words.iter().any(|word| test.contains(word))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::test::suite::system_files;
    use crate::tools::TOOLS;

    #[test]
    fn exactly_the_real_files_are_declared() {
        let mut real = system_files().unwrap();
        real.extend(CHECKS.map(str::to_owned));
        let declared: BTreeSet<_> = DECLARATIONS.iter().map(|line| line.file.to_owned()).collect();
        let differing: Vec<_> = real.symmetric_difference(&declared).collect();
        assert!(differing.is_empty(), "add or remove the lines for {differing:?}");
    }

    #[test]
    fn every_declared_tool_is_in_the_catalog() {
        for name in DECLARATIONS.iter().flat_map(|line| line.needs).flat_map(Need::tools) {
            assert!(TOOLS.iter().any(|tool| tool.name == *name), "{name}");
        }
    }
}
