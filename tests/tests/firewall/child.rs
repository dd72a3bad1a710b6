//! The child process that keeps the capability.

use std::fs;
use std::os::fd::OwnedFd;
use std::time::Duration;

use netdrift_tests::{
    Daemon, Node, Privilege, Run, Signal, Value, eventually, eventually_within, seeded, text,
};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, kill_process, pidfd_getfd, pidfd_open};

use super::{findings_now, printed};

const AS_THE_UNIT: Privilege =
    Privilege::Nobody(&["bpf", "perfmon", "syslog", "net_admin", "dac_read_search"]);
/// The size of a request to the child: a serial number, an operation, its argument and a body.
const REQUEST_BYTES: usize = 4 + 2 + 2 + 528;

fn child_of(daemon: &Daemon) -> Pid {
    let [child] = daemon.process.children()[..] else { panic!("not one child") };
    Pid::from_raw(child as i32).unwrap()
}

/// Takes the daemon's end of the channel, which is its only socket of that type.
fn channel_of(daemon: &Daemon) -> OwnedFd {
    let process =
        pidfd_open(Pid::from_raw(daemon.process.pid() as i32).unwrap(), PidfdFlags::empty())
            .unwrap();
    let mut files =
        (0..64).filter_map(|fd| pidfd_getfd(&process, fd, PidfdGetfdFlags::empty()).ok());
    files
        .find(|file| {
            rustix::net::sockopt::socket_type(file) == Ok(rustix::net::SocketType::SEQPACKET)
        })
        .unwrap()
}

/// Asks the kernel for the ruleset's generation.
fn generation(node: &Node) -> [u8; 4] {
    let socket = node.enter(|| {
        rustix::net::socket(
            rustix::net::AddressFamily::NETLINK,
            rustix::net::SocketType::RAW,
            Some(rustix::net::netlink::NETFILTER),
        )
        .unwrap()
    });
    send(&socket, &message(0xa10, &[0; 4]), SendFlags::empty()).unwrap();
    let mut answer = [0; 256];
    recv(&socket, &mut answer, RecvFlags::empty()).unwrap();
    answer[24..28].try_into().unwrap()
}

fn message(kind: u16, payload: &[u8]) -> Vec<u8> {
    [
        &(16 + payload.len() as u32).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &1_u16.to_ne_bytes(),
        &[0; 8],
        payload,
    ]
    .concat()
}

#[test]
fn whatever_the_daemon_sends_it_the_child_changes_nothing() {
    let node = Node::with_uplinks();
    node.sh("ipset create office hash:ip; iptables-legacy -A INPUT -j ACCEPT
             nft 'table ip t { counter n { packets 7 bytes 7; }; set s { type ipv4_addr; }; chain c { accept; }; }'");
    let daemon = Daemon::on(&node).privilege(AS_THE_UNIT).start();
    let (channel, mut random) = (channel_of(&daemon), seeded());
    let state = || {
        (
            generation(&node),
            printed(&node),
            node.sh("nft list counters; cat /proc/net/ip*_tables_names").stdout,
        )
    };
    let before = state();
    daemon.process.pause();

    // This batch would delete every table, if the kernel took it for messages of their own.
    let batch = [message(16, &[0, 0, 0, 10]), message(0xa02, &[0; 4]), message(17, &[0, 0, 0, 10])]
        .concat();
    let attribute =
        |kind: u16, name: &[u8; 4]| [&8_u16.to_ne_bytes()[..], &kind.to_ne_bytes(), name].concat();
    let names = [
        vec![2, 0, 0, 0],
        attribute(1, b"t\0\0\0"),
        attribute(2, b"c\0\0\0"),
        attribute(3, b"c\0\0\0"),
    ]
    .concat();
    let bodies = [
        vec![],
        batch.clone(),
        [&[0; 4], &batch[..]].concat(),
        [names.clone(), batch].concat(),
        names,
        b"filter".to_vec(),
        b"nat".to_vec(),
    ];
    let (mut serial, mut carried_out) = (0_u32, 0);
    for (operation, argument) in (0..8_u16).flat_map(|operation| {
        (0..16_u16).chain([u16::MAX]).map(move |argument| (operation, argument))
    }) {
        for attempt in 0..200 {
            serial += 1;
            let mut request = [
                &serial.to_ne_bytes()[..],
                &operation.to_ne_bytes(),
                &argument.to_ne_bytes(),
                &bodies[attempt % bodies.len()],
            ]
            .concat();
            request.resize(REQUEST_BYTES, 0);
            let (changes, reach) =
                [(0, 1), (2, 80), (REQUEST_BYTES, REQUEST_BYTES - 8)][attempt / bodies.len() % 3];
            (0..changes).for_each(|_| request[8 + random.usize(..reach)] = random.u8(..));
            request.resize(
                [REQUEST_BYTES, REQUEST_BYTES, random.usize(8..2 * REQUEST_BYTES)][attempt % 3],
                0xff,
            );
            // A new socket for each request keeps the answers that nobody reads from blocking it.
            send(&channel, &[0; 8], SendFlags::empty()).unwrap();
            send(&channel, &request, SendFlags::empty()).unwrap();
            let mut reply = [0; 8];
            while reply[..4] != serial.to_ne_bytes() {
                assert_eq!(
                    recv(&channel, &mut reply, RecvFlags::empty()).unwrap().0,
                    8,
                    "the child has ended"
                );
            }
            carried_out += usize::from(reply[4..] == [0; 4]);
        }
    }
    assert!(carried_out > 5000, "{carried_out}");
    assert_eq!(state(), before);
}

#[test]
fn only_the_confined_child_has_capabilities_and_it_reads_every_back_end() {
    for (privilege, kept) in
        [(Privilege::Root, "0000000000001000"), (AS_THE_UNIT, "0000000000001004")]
    {
        let node = Node::with_uplinks();
        let daemon = Daemon::on(&node).privilege(privilege).start();
        let status =
            fs::read_to_string(format!("/proc/{}/status", child_of(&daemon).as_raw_nonzero()))
                .unwrap();
        for line in [
            format!("CapPrm:\t{kept}"),
            format!("CapEff:\t{kept}"),
            "Seccomp:\t2".into(),
            "NoNewPrivs:\t1".into(),
        ] {
            assert!(status.contains(&line), "{line}: {status}");
        }
        assert_eq!(daemon.process.status_field("CapPrm"), "0000000000000000");
        node.sh("iptables-nft -P FORWARD DROP; ip6tables-legacy -P FORWARD DROP; ipset create office hash:ip");
        assert_eq!(findings_now(&daemon).len(), 3);
    }
}

#[test]
fn the_child_ends_with_a_daemon_that_is_killed() {
    let mut daemon = Daemon::on(&Node::with_uplinks()).start();
    let status = format!("/proc/{}/status", child_of(&daemon).as_raw_nonzero());
    daemon.process.end(Signal::KILL);
    eventually("the child's end", || {
        fs::read_to_string(&status).ok().is_none_or(|status| status.contains("zombie"))
    });
}

#[test]
fn when_the_child_dies_the_check_fails_and_the_findings_stay_until_it_is_back() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    node.sh("iptables-nft -P FORWARD DROP");
    daemon.wait_for_drift(&["firewall_changed ip filter FORWARD"]);
    kill_process(child_of(&daemon), Signal::KILL).unwrap();
    daemon.wait_for_metric(r#"netdrift_section_success{section="firewall"}"#, 0);
    assert!(text(&daemon.status()["checks"]["baseline"]["error"]).contains("restart netdrift"));

    node.sh("iptables-nft -P FORWARD ACCEPT; ip link add docker0 type bridge");
    daemon.wait_for_drift(&["firewall_changed ip filter FORWARD", "link_added docker0"]);
    daemon.restart();
    daemon.wait_for_drift(&["link_added docker0"]);
    assert_eq!(daemon.status()["checks"]["baseline"]["success"], true);
}

#[test]
fn a_supervised_daemon_ends_to_get_its_child_back() {
    let mut daemon = Daemon::on(&Node::with_uplinks()).arg("--supervised").start();
    kill_process(child_of(&daemon), Signal::KILL).unwrap();
    daemon.wait_for_metric(r#"netdrift_section_success{section="firewall"}"#, 0);
    eventually_within(Duration::from_secs(50), "the daemon's end", || !daemon.process.is_running());
    let outcome = daemon.process.wait();
    assert!(outcome.code == Some(2) && outcome.stderr.contains("a new start"), "{outcome:?}");
}

#[test]
fn without_the_capability_status_and_doctor_say_so_and_nothing_fails() {
    for (privilege, sentence, is_left_out) in [
        (Privilege::NoCapabilities, "The firewall is not watched", true),
        (Privilege::Nobody(&["net_admin"]), "iptables-legacy are not watched", false),
    ] {
        let node = Node::with_uplinks();
        let daemon = Daemon::on(&node).privilege(privilege).start();
        let status = daemon.cli("status").succeed().stdout;
        assert!(status.contains("No drift.") && status.contains(sentence), "{status}");
        assert_eq!(daemon.status()["snapshot"]["sections"]["firewall"] == Value::Null, is_left_out);
        assert_eq!(daemon.metric(r#"netdrift_check_success{source="baseline"}"#), 1.0);
        let doctor = privilege
            .netdrift(&node)
            .args(["doctor", "--config"])
            .arg(daemon.config_file())
            .outcome()
            .stdout;
        assert!(doctor.contains(sentence), "{doctor}");
    }
}

/// Starts a daemon and lets it read everything, as does every command.
fn watch(node: &Node) -> Daemon {
    let daemon = Daemon::on(node).start();
    assert_eq!(findings_now(&daemon), [""; 0]);
    assert_eq!(node.snapshot()["sections"]["firewall"]["facts"], netdrift_tests::json!({}));
    daemon
}

#[test]
fn watching_creates_no_table() {
    let node = Node::with_uplinks();
    let _daemon = watch(&node);
    assert_eq!(
        node.sh("cat /proc/net/ip_tables_names /proc/net/ip6_tables_names; nft list ruleset")
            .stdout,
        ""
    );
}

#[test]
#[ignore = "it needs a kernel whose netfilter modules are not loaded"]
fn watching_loads_no_module() {
    let node = Node::with_uplinks();
    let modules = || node.sh("cut -d ' ' -f 1 /proc/modules").stdout;
    let before = modules();
    assert!(!before.contains("nfnetlink") && !before.contains("ip_tables"), "{before}");
    let daemon = watch(&node);
    assert_eq!(modules(), before);

    // The rules are found once something else has loaded their modules.
    node.sh("iptables-legacy -P FORWARD DROP; nft add table inet t");
    daemon.wait_for_drift(&["firewall_changed legacy ip filter FORWARD", "firewall_added inet t"]);
    assert_eq!(node.sh("cat /proc/net/ip_tables_names").stdout, "filter\n");
    assert!(!modules().contains("ip_set") && !modules().contains("ip6_tables"), "{}", modules());
}
