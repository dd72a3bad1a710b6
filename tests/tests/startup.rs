//! Starting and stopping: what is refused, and what runs with less.

use std::fs;
use std::net::TcpListener;

use netdrift_tests::{Daemon, Node, Outcome, Privilege, Run, vm};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Checks for exit status 2, and for one message that has each of `words`.
#[track_caller]
fn assert_refused(outcome: &Outcome, words: &[&str]) {
    assert_eq!(outcome.code, Some(2), "{outcome:#?}");
    let messages = outcome.stderr.lines().filter(|line| line.starts_with("netdrift: "));
    assert_eq!(messages.count(), 1, "{outcome:#?}");
    assert!(!outcome.stderr.contains("panicked"), "{outcome:#?}");
    for word in words {
        assert!(outcome.stderr.contains(word), "no {word:?} in {outcome:#?}");
    }
}

#[test]
fn a_bad_config_is_refused() {
    let node = Node::empty();
    let config = "[debounce]\nqiuet = \"1s\"";
    assert_refused(&Daemon::on(&node).config(config).outcome(), &["config.toml", "qiuet"]);

    let check = |text| node.netdrift("check-config").arg(node.write("new.toml", text)).outcome();
    assert_refused(&check(config), &["new.toml", "qiuet"]);
    assert_eq!(check("[debounce]\nquiet = \"1s\"").code, Some(0));
}

#[test]
fn a_port_in_use_is_refused() {
    let node = Node::empty();
    let _taken = node.enter(|| TcpListener::bind(("0.0.0.0", Daemon::PORT))).unwrap();
    assert_refused(&Daemon::on(&node).outcome(), &["10947", "in use"]);
}

#[test]
fn an_unwritable_state_folder_is_refused() {
    let node = Node::empty();
    node.sh("mkdir /run/roots /run/frozen; mount -t tmpfs -o ro tmpfs /run/frozen");
    let launch = Daemon::on(&node).state_dir("/run/frozen");
    assert_refused(&launch.outcome(), &["/run/frozen", "Read-only"]);
    let launch = Daemon::on(&node).state_dir("/run/roots");
    let outcome = launch.privilege(Privilege::Nobody(&[])).outcome();
    assert_refused(&outcome, &["/run/roots", "Permission denied"]);
}

#[test]
fn a_second_daemon_on_the_same_state_folder_is_refused() {
    let node = Node::with_uplinks();
    let first = Daemon::on(&node).start();
    let second = Daemon::on(&node).named("second", 10948).state_dir(first.state_dir());
    assert_refused(&second.outcome(), &[first.state_dir().to_str().unwrap(), "another"]);
    first.accept();
}

#[test]
fn a_second_daemon_does_not_take_the_control_socket() {
    let node = Node::with_uplinks();
    let first = Daemon::on(&node).start();
    let second = Daemon::on(&node).named("netdrift", 10948).state_dir("/run/second");
    assert_refused(&second.outcome(), &["control.sock"]);
    first.accept();
}

#[test]
fn sigterm_stops_it_cleanly_and_clients_then_say_so() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    assert_eq!(daemon.get("/-/healthy").status, 200);
    daemon.stop();
    assert!(!daemon.socket().exists());
    assert_refused(&daemon.cli("status").outcome(), &["control.sock"]);
}

#[test]
fn three_capabilities_are_enough_for_ebpf() {
    let node = Node::with_uplinks();
    let privilege = Privilege::Nobody(&["bpf", "perfmon", "syslog"]);
    let daemon = Daemon::on(&node).events("ebpf").privilege(privilege).start();
    assert_eq!(daemon.metric(r#"netdrift_ebpf_attached{hook="netdevice"}"#), 1.0);
    let ip = node.ip("route del default");
    netdrift_tests::assert_actor(&daemon.wait_for_finding("route_removed", ""), "ip", &ip);
}

/// Checks that the daemon falls back to netlink and says why, and that `--events ebpf` refuses to
/// start.
#[track_caller]
fn assert_falls_back(node: &Node, privilege: Privilege, cause: &str) {
    let launch = Daemon::on(node).privilege(privilege);
    assert_refused(&launch.clone().events("ebpf").outcome(), &[cause]);

    let daemon = launch.start();
    let metrics = daemon.metrics();
    assert_eq!(metrics.value("netdrift_ebpf_attached"), 0.0);
    let reasons = metrics.labels(r#"netdrift_event_source_info{source="netlink"}"#, "reason");
    assert!(matches!(&reasons[..], [reason] if !reason.is_empty()), "{reasons:?}");
    daemon.wait_for_line(&[cause]);
    let doctor = privilege.netdrift(node).arg("doctor").outcome();
    assert!(doctor.stdout.contains(cause), "{doctor:#?}");

    node.ip("addr add 192.0.2.100/32 dev wan0");
    daemon.wait_for_drift(&["address_added wan0 192.0.2.100/32"]);
}

#[test]
fn without_capabilities_it_runs_on_netlink_and_says_why() {
    assert_falls_back(&Node::with_uplinks(), Privilege::NoCapabilities, "CAP_BPF");
}

#[test]
fn without_btf_it_runs_on_netlink_and_says_why() {
    let node = Node::with_uplinks();
    node.hide("/sys/kernel/btf");
    assert_falls_back(&node, Privilege::Root, "BTF");
}

#[test]
fn with_damaged_btf_it_runs_on_netlink_and_says_why() {
    let node = Node::with_uplinks();
    let btf = fs::read("/sys/kernel/btf/vmlinux").unwrap();
    node.hide("/sys/kernel/btf");
    fs::write(node.inside("/sys/kernel/btf/vmlinux"), &btf[..100_000]).unwrap();
    assert_falls_back(&node, Privilege::Root, "BTF");
}

#[test]
#[ignore = "locks the kernel down, so `kernels` runs it in a VM"]
fn under_lockdown_it_runs_on_netlink_and_says_why() {
    assert!(vm::inside());
    let node = Node::with_uplinks();
    node.sh("mount -t securityfs securityfs /sys/kernel/security");
    node.sh("echo confidentiality > /sys/kernel/security/lockdown");
    assert_falls_back(&node, Privilege::Root, "lockdown");
}

#[test]
#[ignore = "needs Linux 5.10, so `kernels` runs it in a VM"]
fn with_too_little_locked_memory_it_runs_on_netlink_and_says_why() {
    let node = Node::with_uplinks();
    assert_falls_back(&node, Privilege::Nobody(&["bpf", "perfmon"]), "64 KiB of locked memory");

    let daemon = Daemon::on(&Node::empty()).events("ebpf").start();
    let limits = fs::read_to_string(format!("/proc/{}/limits", daemon.process.pid())).unwrap();
    let locked = limits.lines().find(|line| line.contains("locked memory")).unwrap();
    assert_eq!(locked.matches(" 65536 ").count(), 2, "root keeps its limit: {locked}");
}

/// The verifier refuses a program at a million instructions, and its work delays every start.
#[test]
#[ignore = "needs every hook, so `kernels` runs it in a VM"]
fn each_program_stays_under_a_tenth_of_the_verifiers_limit() {
    let node = Node::empty();
    let daemon = Daemon::on(&node).events("ebpf").start();
    let files = fs::read_dir(format!("/proc/{}/fdinfo", daemon.process.pid())).unwrap();
    let details: String = files.flat_map(|file| fs::read_to_string(file?.path())).collect();
    let counts = details.lines().filter_map(|line| line.strip_prefix("verified_insns:\t"));
    let counts: Vec<u32> = counts.map(|count| count.parse().unwrap()).collect();
    assert!(counts.len() == 11 && counts.iter().all(|count| *count < 100_000), "{counts:?}");
}

/// Forbids netlink to this thread and its children, as systemd's `RestrictAddressFamilies=` would.
fn forbid_netlink_sockets() {
    let netlink = libc::AF_NETLINK as u64;
    let family = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, netlink);
    let rule = SeccompRule::new(vec![family.unwrap()]).unwrap();
    let filter = SeccompFilter::new(
        [(libc::SYS_socket, vec![rule])].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EAFNOSUPPORT as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[test]
fn without_netlink_every_command_fails_loudly() {
    let node = Node::with_uplinks();
    node.enter(|| {
        forbid_netlink_sockets();
        assert_refused(&Daemon::on(&node).outcome(), &["netlink"]);
        for command in ["snapshot", "wait --interface wan0 --timeout 1s"] {
            assert_refused(&node.netdrift(command).outcome(), &["netlink"]);
        }
        let doctor = node.netdrift("doctor").outcome();
        assert!(matches!(doctor.code, Some(1 | 2)), "{doctor:#?}");
    });
}
