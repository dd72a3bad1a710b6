//! Real network managers, each in a VM of its own, with DHCP and router advertisements from
//! dnsmasq. netdrift runs under its shipped unit, with no config.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use netdrift_tests::vm::{LINUX_6_12, System, in_root, install_netdrift};
use netdrift_tests::{Process, Run, Switch, Value, eventually_eq, eventually_within, text};

const DEVICE: &str = System::DEVICE;
/// The time that the network has to come up, on an emulated processor that shares a core.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The packages of all the managers go into one archive, which is quicker to make than three.
const PACKAGES: &[&str] =
    &["systemd-resolved", "network-manager", "ifupdown", "isc-dhcp-client", "ethtool"];

/// The lifetime of the lease and of the advertised prefix, in seconds.
const LIFETIME: u64 = 3600;
const DNSMASQ: &[&str] = &[
    "--dhcp-range=192.0.2.50,192.0.2.50,3600",
    "--dhcp-authoritative",
    // Only networkd has a command that renews a lease, so a short timer does it.
    "--dhcp-option=option:T1,8",
    "--dhcp-option=option:dns-server,192.0.2.53",
    "--dhcp-option=option:domain-search,example.test",
    // A client that gets this option ignores the router option, so the default is in it too.
    "--dhcp-option=option:classless-static-route,198.51.100.0/24,192.0.2.2,0.0.0.0/0,192.0.2.1",
    "--enable-ra",
    "--dhcp-range=2001:db8:7::,ra-only,3600",
    "--dhcp-option=option6:dns-server,[2001:db8:7::53]",
    "--ra-param=br0,5,1800",
];

struct Manager {
    unit: &'static str,
    /// Those of `PACKAGES` that stay installed for this manager.
    packages: &'static [&'static str],
    /// The path and the text of the manager's config file.
    config: Option<(&'static str, String)>,
    /// Where the name servers end up, and which of them this manager learns.
    resolv_conf: &'static str,
    name_servers: &'static [&'static str],
}

#[test]
fn networkd_leaves_no_finding_and_is_named_for_a_route_that_it_removes() {
    let mut host = Host::boot(Manager {
        unit: "systemd-networkd",
        packages: &["systemd-resolved"],
        config: Some((
            "etc/systemd/network/lan.network",
            format!("[Match]\nName={DEVICE}\n[Network]\nDHCP=ipv4\n[DHCPv4]\nUseDomains=yes\n"),
        )),
        resolv_conf: "/run/systemd/resolve/resolv.conf",
        name_servers: &["192.0.2.53", "2001:db8:7::53"],
    });
    host.renew_restart_and_reboot();

    host.system.sh("ip route add 203.0.113.0/25 via 192.0.2.1; netdrift accept");
    host.restart_manager();
    assert_eq!(host.system.sh("ip route show 203.0.113.0/25"), "");
    let status = host.fresh_status();
    let finding = status["findings"].as_array().unwrap().iter().find(|finding| {
        finding["kind"] == "route_removed"
            && text(&finding["subject"]).starts_with("203.0.113.0/25")
    });
    let finding = finding.unwrap_or_else(|| panic!("no such finding in {:#}", status["findings"]));
    assert_eq!(finding["actor"]["comm"], "systemd-network", "{finding:#}");
}

#[test]
fn network_manager_leaves_no_finding() {
    let mut host = Host::boot(Manager {
        unit: "NetworkManager",
        packages: &["network-manager"],
        // With no profile, it makes one for each wired card, with DHCP and advertisements.
        config: None,
        resolv_conf: "/etc/resolv.conf",
        name_servers: &["192.0.2.53", "2001:db8:7::53"],
    });
    host.renew_restart_and_reboot();
}

#[test]
fn ifupdown_leaves_no_finding_and_the_unit_hears_of_speeds_and_sysctls() {
    let mut host = Host::boot(Manager {
        unit: "networking",
        packages: &["ifupdown", "isc-dhcp-client", "ethtool"],
        config: Some((
            "etc/network/interfaces.d/lan",
            format!("auto {DEVICE}\niface {DEVICE} inet dhcp\niface {DEVICE} inet6 auto\n"),
        )),
        resolv_conf: "/etc/resolv.conf",
        // The kernel takes the advertisements, and does nothing with their name servers.
        name_servers: &["192.0.2.53"],
    });
    host.renew_restart_and_reboot();

    // Only this VM has a physical card, and the unit's sandbox a `/proc` of its own.
    host.system.sh(&format!("ethtool -s {DEVICE} speed 1000 duplex full; netdrift accept"));
    for (change, subject) in [
        (format!("ethtool -s {DEVICE} speed 100"), format!("{DEVICE} speed")),
        ("echo 1 > /proc/sys/net/ipv4/ip_nonlocal_bind".into(), "net.ipv4.ip_nonlocal_bind".into()),
    ] {
        host.system.sh(&change);
        // No event tells of these changes, but the daemon must not wait for its periodic read.
        eventually_within(Duration::from_secs(20), &subject, || {
            host.system.outcome("netdrift status").1.contains(&subject)
        });
    }
}

struct Host {
    manager: Manager,
    system: System,
    dnsmasq: Process,
    _switch: Switch,
}

impl Host {
    /// Boots a VM with this manager, and returns when its network is up and is the accepted
    /// baseline.
    fn boot(manager: Manager) -> Self {
        let switch = Switch::new("192.0.2.1/24");
        switch.node.ip("addr add 2001:db8:7::1/64 dev br0 nodad");
        // Otherwise its neighbour advertisements deny that it is a router, and hosts drop the route.
        switch.node.sysctl("ipv6/conf/all/forwarding", "1");
        let dnsmasq = switch.dnsmasq(DNSMASQ);
        let system = System::boot_on(&switch, LINUX_6_12, PACKAGES, |root| {
            choose_manager(root, &manager);
            install_netdrift(root);
        });
        let mut host = Self { manager, system, dnsmasq, _switch: switch };
        host.wait_for_network();
        host.system.sh("netdrift accept");
        host
    }

    fn renew_restart_and_reboot(&mut self) {
        let baseline = self.fresh_status()["baseline"].take();
        assert_eq!(baseline["state"], "accepted");

        self.renew();
        self.assert_no_finding("a renewal");
        self.restart_manager();
        self.assert_no_finding("a restart of the manager");
        self.system.reboot();
        self.wait_for_network();
        self.assert_no_finding("a reboot");

        // A baseline that was learnt anew would have no findings either.
        assert_eq!(self.fresh_status()["baseline"], baseline);
    }

    /// Waits for all that dnsmasq hands out.
    fn wait_for_network(&mut self) {
        let script = format!(
            "ip -oneline address show scope global -tentative; ip -4 route; ip -6 route; cat {}",
            self.manager.resolv_conf
        );
        let mut expected = vec![
            "inet 192.0.2.50/24",
            "inet6 2001:db8:7:",
            "default via 192.0.2.1",
            "198.51.100.0/24 via 192.0.2.2",
            "default via fe80::ff:fe00:1",
            "search example.test",
        ];
        expected.extend(self.manager.name_servers);
        eventually_within(TIME_LIMIT, &format!("{expected:?}"), || {
            let (_, network) = self.system.outcome(&script);
            expected.iter().all(|part| network.contains(part))
        });
    }

    fn renew(&mut self) {
        let offers = self.count_sent("DHCPOFFER");
        self.wait_for_new_lifetimes();
        assert_eq!(self.count_sent("DHCPOFFER"), offers, "a new lease is not a renewal");
    }

    fn restart_manager(&mut self) {
        self.system.sh(&format!("systemctl restart {}", self.manager.unit));
        // What the old process left may still be there.
        self.wait_for_new_lifetimes();
        self.wait_for_network();
    }

    /// Waits until a lease and an advertisement that come after this call have reached the kernel.
    fn wait_for_new_lifetimes(&mut self) {
        let (start, acks) = (Instant::now(), self.count_sent("DHCPACK"));
        // Wait outside the VM first, where polling costs nothing.
        eventually_within(TIME_LIMIT, "a lease", || self.count_sent("DHCPACK") > acks);
        eventually_within(TIME_LIMIT, "new lifetimes in both families", || {
            let waited = start.elapsed().as_secs();
            let links = self.system.sh(&format!("ip -json address show {DEVICE}"));
            let links: Value = links.parse().expect(&links);
            let addresses = links[0]["addr_info"].as_array().unwrap();
            let is_new = |address: &Value| {
                let age = LIFETIME.checked_sub(address["valid_life_time"].as_u64().unwrap());
                // Both are rounded down to seconds. A link-local address lives for ever.
                age.is_some_and(|age| age < waited)
            };
            ["inet", "inet6"].iter().all(|family| {
                addresses.iter().any(|address| address["family"] == *family && is_new(address))
            })
        });
    }

    fn count_sent(&self, message: &str) -> usize {
        self.dnsmasq.stderr().matches(message).count()
    }

    /// Returns the status from a read that began after this call did.
    fn fresh_status(&mut self) -> Value {
        let (code, refusal) = self.system.outcome("netdrift accept --fingerprint none");
        assert_eq!(code, 1, "{refusal}");
        let (_, status) = self.system.outcome("netdrift status --json");
        status.parse().expect(&status)
    }

    fn assert_no_finding(&mut self, step: &str) {
        eventually_eq(&format!("no finding or failed check after {step}"), [""; 0], || {
            let status = self.fresh_status();
            let findings = status["findings"].as_array().unwrap().iter().map(Value::to_string);
            let checks = status["checks"].as_object().unwrap();
            assert!(checks.contains_key("baseline"), "{status:#}");
            let failed = checks.iter().filter(|(_, check)| check["success"] != true);
            findings
                .chain(failed.map(|(name, check)| format!("{name}: {check}")))
                .collect::<Vec<_>>()
        });
    }
}

/// Removes the other managers. Disabling them would not do, as NetworkManager would use resolved's
/// `resolvconf`.
fn choose_manager(root: &Path, manager: &Manager) {
    let others = PACKAGES.iter().filter(|package| !manager.packages.contains(package));
    in_root(root, "dpkg").arg("--purge").args(others).succeed();
    in_root(root, "systemctl").args(["enable", manager.unit]).succeed();
    if let Some((path, text)) = &manager.config {
        fs::write(root.join(path), text).unwrap();
    }
}
