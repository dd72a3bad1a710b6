//! Each package's whole life, in a VM under real systemd. One boot is slow, so it is one story.

use std::fs;

use netdrift_tests::paths::TestPackages::{All, Native, NextRevision};
use netdrift_tests::vm::{LINUX_6_12, System};
use netdrift_tests::{Metrics, Value, eventually};

use super::package;

const UPLINK_UNIT: &str = "
[Unit]
Wants=network.target
Before=network.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip link set lo up
ExecStart=ip link add eth0 up type dummy
ExecStart=ip addr add 192.0.2.10/24 dev eth0
ExecStart=ip route add default via 192.0.2.1
ExecStop=ip link del eth0
";

/// Stands in for Nomad, and notes what was done to it and what it found at its start.
const NOMAD_UNIT: &str = "
[Service]
ExecStartPre=sh -c 'ip -brief address >> /run/nomad.log'
ExecStart=sleep infinity
ExecReload=sh -c 'echo reloaded >> /run/nomad.log'
";

/// Host networks in the form in which the daemon stores those of a real agent.
const STORED_NETWORKS: &str = r#"{"format": 1, "host_networks":
    [{"name": "mesh", "interface": null, "cidrs": ["10.7.0.0/24"], "addresses": []}]}"#;

const CONFIG: &str = r#"
[baseline]
settle = "0s"

[[network]]
name = "storage"
cidr = "203.0.113.0/24"

[[action]]
name = "reload"
command = ["systemctl", "reload", "nomad"]
networks = ["storage"]
"#;

const DROP_INS: &str = "
cd /usr/share/netdrift/drop-ins
install -Dm644 nomad-wait.conf /etc/systemd/system/nomad.service.d/netdrift-wait.conf
install -Dm644 nomad-repair.conf /etc/systemd/system/netdrift.service.d/nomad-repair.conf
install -Dm644 nomad-repair.rules /etc/polkit-1/rules.d/50-netdrift-nomad.rules
systemctl daemon-reload
";

const AS_NOBODY: &str = "setpriv --reuid=nobody --regid=nogroup --clear-groups";
const AS_NETDRIFT: &str = "setpriv --reuid=netdrift --regid=netdrift --clear-groups";

#[test]
fn the_deb_runs_hardened_and_keeps_its_state() {
    let (deb, tarball) = (package(Native, ".deb"), package(Native, ".tar.gz"));
    let mut system = System::boot(LINUX_6_12, |root| {
        fs::copy(deb, root.join("root/netdrift.deb")).unwrap();
        fs::copy(tarball, root.join("root/netdrift.tar.gz")).unwrap();
        fs::write(root.join("etc/systemd/system/nomad.service"), NOMAD_UNIT).unwrap();
        System::add_unit(root, "uplink.service", UPLINK_UNIT);
    });
    let system = &mut system;
    system.sh("dpkg --install /root/netdrift.deb; dpkg --verify netdrift");
    is_ready_with_its_hooks(system);
    is_hardened(system);
    reloads_its_config(system);
    follows_the_host_name_and_cannot_set_it(system);
    names_the_unit_that_changed_an_address(system);
    keeps_its_config_and_baseline(system);
    the_watchdog_replaces_a_stuck_daemon(system);
    holds_nomad_back_once(system);
    may_reload_nomad_and_little_else(system);
    the_bridge_fix_shows_to_nomad_alone(system);
    only_a_purge_takes_its_state(system);
    the_tarball_installs_as_the_manual_says(system);
}

/// Debian 11 has glibc 2.31 and Linux 5.10. RPM is told not to look for dependencies, which dpkg
/// has installed.
#[test]
fn on_debian_11_the_deb_runs_and_the_rpm_upgrades_with_its_config_and_state() {
    let files = [
        (package(All, "amd64.deb"), "netdrift.deb"),
        (package(All, "-1.x86_64.rpm"), "first.rpm"),
        (package(NextRevision, "-2.x86_64.rpm"), "second.rpm"),
    ];
    let system = &mut System::boot_debian_11(|root| {
        for (file, name) in files {
            fs::copy(file, root.join("root").join(name)).unwrap();
        }
        System::add_unit(root, "uplink.service", UPLINK_UNIT);
    });
    assert_eq!(system.sh("ulimit -l"), "64");
    system.sh("dpkg --install /root/netdrift.deb");
    is_ready_with_its_hooks(system);
    system.sh("dpkg --purge netdrift; userdel netdrift");

    system.sh("rpm --install --nodeps /root/first.rpm; rpm --verify --nodeps netdrift");
    is_ready_with_its_hooks(system);
    reloads_its_config(system);
    names_the_unit_that_changed_an_address(system);
    let (before, pid) = (status(system), property(system, "netdrift", "MainPID"));
    system.sh("rpm --upgrade --nodeps /root/second.rpm");
    assert_eq!(system.sh("rpm --query --queryformat %{RELEASE} netdrift"), "2");
    assert_ne!(property(system, "netdrift", "MainPID"), pid);
    is_ready_with_its_hooks(system);
    assert_eq!(system.sh("cat /etc/netdrift/config.toml"), CONFIG.trim());
    let after = status(system);
    assert_eq!(after["baseline"], before["baseline"]);
    assert_eq!(after["findings"], before["findings"]);

    system.sh("rpm --erase netdrift
        ls /var/lib/netdrift/baseline.json /etc/netdrift/config.toml.rpmsave
        test ! -e /usr/bin/netdrift; test ! -L /etc/systemd/system/multi-user.target.wants/netdrift.service");
    assert_eq!(property(system, "netdrift", "ActiveState"), "inactive");
}

fn metrics(system: &mut System) -> Metrics {
    Metrics::parse(system.sh(r#"bash -c 'exec 3<> /dev/tcp/127.0.0.1/10947
        printf "GET /metrics HTTP/1.0\r\n\r\n" >&3; sed "1,/^\r$/d" <&3'"#))
}

fn status(system: &mut System) -> Value {
    let (_, output) = system.outcome("netdrift status --json");
    output.parse().expect(&output)
}

fn property(system: &mut System, unit: &str, name: &str) -> String {
    system.sh(&format!("systemctl show --value --property={name} {unit}"))
}

fn is_ready_with_its_hooks(system: &mut System) {
    system.sh("systemctl is-active netdrift; systemctl is-enabled netdrift");
    let metrics = metrics(system);
    for hook in ["filter", "netdevice", "inetaddr", "inet6addr"] {
        let attached = metrics.value(&format!("netdrift_ebpf_attached{{hook=\"{hook}\"}}"));
        assert_eq!(attached, 1.0, "{hook}: {}", system.sh("journalctl -u netdrift"));
    }
    // Only the module index, seen from inside the sandbox, can tell this.
    assert_eq!(metrics.value(r#"netdrift_bridge_support{state="loadable"}"#), 1.0);
}

fn is_hardened(system: &mut System) {
    println!("{}", system.sh("systemd-analyze security --threshold=27 netdrift"));
    let pid = property(system, "netdrift", "MainPID");
    assert_eq!(system.sh(&format!("stat -c %U /proc/{pid}")), "netdrift");
    let held =
        format!("grep -hE '^Cap(Inh|Prm|Eff|Amb)' /proc/{pid}/task/*/status | cut -f2 | sort -u");
    assert_eq!(system.sh(&held), "0000000000000000");
    let status = status(system);
    assert!(status["snapshot"]["sections"]["firewall"].is_object(), "{status:#}");
    assert_eq!(status["unwatched"].to_string(), "{}");
    assert_eq!(status["checks"]["baseline"]["success"], true);
    system.sh(&format!("{AS_NOBODY} netdrift status"));
    assert_eq!(system.outcome(&format!("{AS_NOBODY} netdrift accept")).0, 2);
}

fn reloads_its_config(system: &mut System) {
    system.sh(&format!("echo '{CONFIG}' > /etc/netdrift/config.toml; systemctl reload netdrift"));
    eventually("the new network", || metrics(system).get("netdrift_network_ready").is_some());
    system.sh("netdrift accept");
}

fn follows_the_host_name_and_cannot_set_it(system: &mut System) {
    system.sh("echo renamed > /proc/sys/kernel/hostname; netdrift accept");
    assert_eq!(status(system)["snapshot"]["host"], "renamed");
    let allowed = property(system, "netdrift", "SystemCallFilter");
    assert!(allowed.contains("uname") && !allowed.contains("sethostname"), "{allowed}");
}

fn names_the_unit_that_changed_an_address(system: &mut System) {
    system.sh("systemd-run --wait --unit=renumber ip addr add 198.51.100.7/24 dev eth0");
    let finding = eventually("the finding", || {
        let findings = status(system)["findings"].take();
        let mut findings = findings.as_array()?.iter();
        findings.find(|finding| finding["subject"] == "eth0 198.51.100.7/24").cloned()
    });
    assert_eq!(finding["actor"]["unit"], "renumber.service", "{finding}");
    assert_eq!(finding["actor"]["comm"], "ip", "{finding}");
}

fn keeps_its_config_and_baseline(system: &mut System) {
    // The extra address will not survive the reboot, so a baseline learnt anew would differ.
    system.sh("netdrift accept");
    let baseline = status(system)["baseline"].take();
    let pid = property(system, "netdrift", "MainPID");
    system.sh("dpkg --install /root/netdrift.deb");
    assert_ne!(property(system, "netdrift", "MainPID"), pid);
    assert_eq!(system.sh("cat /etc/netdrift/config.toml"), CONFIG.trim());
    assert_eq!(status(system)["baseline"], baseline);

    system.sh(DROP_INS);
    system.reboot();
    is_ready_with_its_hooks(system);
    let status = status(system);
    assert_eq!(status["baseline"], baseline);
    let findings = status["findings"].as_array().unwrap().iter();
    let drift = findings.filter(|finding| finding["source"] == "baseline");
    let drift: Vec<_> = drift.map(|finding| &finding["subject"]).collect();
    assert_eq!(drift, ["eth0 198.51.100.7/24"]);
    assert!(system.sh("netdrift log --json").contains("renumber.service"));
}

fn the_watchdog_replaces_a_stuck_daemon(system: &mut System) {
    system.sh(
        r"mkdir /run/systemd/system/netdrift.service.d
        printf '[Service]\nWatchdogSec=6s\nWatchdogSignal=SIGKILL\nRestartSec=0\n' > /run/systemd/system/netdrift.service.d/quick.conf
        systemctl daemon-reload; systemctl restart netdrift",
    );
    let first = property(system, "netdrift", "WatchdogTimestampMonotonic");
    eventually("the watchdog to be fed", || {
        property(system, "netdrift", "WatchdogTimestampMonotonic") != first
    });
    assert_eq!(property(system, "netdrift", "NRestarts"), "0");
    system.sh("systemctl kill --signal=STOP netdrift");
    eventually("a restart", || property(system, "netdrift", "NRestarts") == "1");
    system.sh("rm -r /run/systemd/system/netdrift.service.d; systemctl daemon-reload; systemctl restart netdrift");
}

fn holds_nomad_back_once(system: &mut System) {
    system
        .sh(&format!("echo '{STORED_NETWORKS}' | {AS_NETDRIFT} tee /var/lib/netdrift/nomad.json"));
    system.sh("systemctl start --no-block nomad");
    eventually("the wait", || {
        property(system, "netdrift-wait-nomad", "ActiveState") == "activating"
    });
    assert_eq!(property(system, "nomad", "ActiveState"), "inactive");
    system.sh("ip addr add 203.0.113.9/24 dev eth0; systemctl start netdrift-wait");
    assert_eq!(property(system, "nomad", "ActiveState"), "inactive");
    system.sh("ip addr add 10.7.0.9/24 dev eth0; systemctl start nomad");
    let found = system.sh("cat /run/nomad.log");
    assert!(found.contains("203.0.113.9/24") && found.contains("10.7.0.9/24"), "{found}");

    let waited = property(system, "netdrift-wait-nomad", "InvocationID");
    system.sh("systemctl restart nomad");
    assert_eq!(property(system, "netdrift-wait-nomad", "InvocationID"), waited);
}

fn may_reload_nomad_and_little_else(system: &mut System) {
    // The action runs the repair command from inside the daemon's sandbox.
    system.sh(": > /run/nomad.log; ip addr del 203.0.113.9/24 dev eth0");
    eventually("a reload", || system.sh("cat /run/nomad.log").contains("reloaded"));
    system.sh(&format!("{AS_NETDRIFT} systemctl restart nomad"));
    for (user, request) in
        [(AS_NETDRIFT, "stop nomad"), (AS_NETDRIFT, "restart uplink"), (AS_NOBODY, "reload nomad")]
    {
        let (status, output) = system.outcome(&format!("{user} systemctl {request}"));
        assert!(status != 0 && output.contains("authentication required"), "{request}: {output}");
    }
}

fn the_bridge_fix_shows_to_nomad_alone(system: &mut System) {
    let look = "grep -c /bridge.ko$ /lib/modules/$(uname -r)/modules.builtin";
    system.sh(include_str!("../nomad/bridge-fix.sh"));
    let pid = property(system, "nomad", "MainPID");
    // A simple service counts as started before its mounts are made.
    eventually("the line", || system.outcome(&format!("nsenter -m -t {pid} {look}")).1 == "1");
    assert_eq!(system.outcome(look).1, "0");
}

fn only_a_purge_takes_its_state(system: &mut System) {
    system
        .sh("dpkg --remove netdrift; ls /var/lib/netdrift/baseline.json /etc/netdrift/config.toml");
    assert_eq!(property(system, "netdrift", "ActiveState"), "inactive");
    system.sh("dpkg --purge netdrift; test ! -e /var/lib/netdrift; test ! -e /etc/netdrift");
}

fn the_tarball_installs_as_the_manual_says(system: &mut System) {
    system.sh("userdel netdrift
        tar -xf /root/netdrift.tar.gz -C /usr/local --strip-components=1 --no-overwrite-dir
        systemd-sysusers
        systemctl enable --now netdrift
        test -e /usr/local/man/man1/netdrift.1.gz");
    is_ready_with_its_hooks(system);
}
