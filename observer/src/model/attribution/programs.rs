//! Finds the program behind a change. `ip` tells nothing about who wanted the change, since dhclient's
//! script runs it just as a person does.

use crate::model::network::name::Name;
use crate::model::owners::table::{NETWORK_MANAGERS, OWNERS};

/// The programs that configure a network by running other commands, beside those in the table of owners.
/// The kernel keeps only the first 15 bytes of a name.
const OTHER_PROGRAMS: &[&str] = &[
    "ansible-playboo",
    "ansible-pull",
    "charon",
    "chef-client",
    "cloud-init",
    "connmand",
    "dhclient",
    "dhcpcd",
    "ifup",
    "netfilter-persi",
    "netplan",
    "networkd-dispat",
    "nm-dispatcher",
    "openconnect",
    "openvpn",
    "pppd",
    "puppet",
    "salt-call",
    "salt-minion",
    "udhcpc",
    "wg-quick",
];

/// The programs that let a user log in, and those with which a user becomes root.
pub(super) const LOGIN_PROGRAMS: [&str; 4] = ["sshd", "sshd-session", "dropbear", "login"];
const SUDO_PROGRAMS: [&str; 3] = ["sudo", "su", "doas"];

/// Returns the nearest known program among a process's ancestors, unless the process is one itself.
/// The search ends at a login or a `sudo`, since whatever started that did not ask for the change.
pub(super) fn known_caller<'a>(comm: &Name, ancestors: &'a [Name]) -> Option<&'a Name> {
    let is_entry = |name: &str| LOGIN_PROGRAMS.contains(&name) || SUDO_PROGRAMS.contains(&name);
    let mut callers = ancestors.iter().take_while(|name| !is_entry(name));
    callers.find(|name| is_known(name)).filter(|_| !is_known(comm))
}

fn is_known(name: &str) -> bool {
    let mut of_owners = OWNERS.iter().flat_map(|owner| {
        [
            owner.runtime_processes,
            owner.routing_processes,
            owner.failover_processes,
            owner.firewall.processes,
        ]
    });
    OTHER_PROGRAMS.contains(&name)
        || NETWORK_MANAGERS.contains(&name)
        || of_owners.any(|names| names.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_known_program_is_found_behind_its_scripts_and_not_behind_a_person() {
        for (chain, expected) in [
            ("ip dhclient-script dhclient ifup", Some("dhclient")),
            ("ip sh ifup sudo bash", Some("ifup")),
            ("iptables dockerd systemd", Some("dockerd")),
            ("dhclient sh ifup", None),
            ("ip sudo bash sshd", None),
            ("ip bash login tailscaled", None),
            ("ip rollout.sh bash", None),
        ] {
            let names: Vec<Name> = chain.split(' ').map(Name::from).collect();
            assert_eq!(known_caller(&names[0], &names[1..]).map(Name::as_str), expected, "{chain}");
        }
    }
}
