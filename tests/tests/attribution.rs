//! Who changed it: the right process, or the kernel, and never a bystander.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Stdio;

use netdrift_tests::{Daemon, Node, Run, Value, assert_actor, eventually, text, vm};

const WORKERS: usize = 8;

/// Returns the 1,250 changes of one worker. Each has the worker's number in its device or its
/// prefix.
fn changes_of(worker: usize) -> Vec<String> {
    let host = |n: usize| format!("10.{worker}.{}.{}", n / 200, n % 200 + 1);
    let address = |n| format!("{}/32 dev work{worker}", host(n));
    let route = |n| format!("{}/32 dev work{worker}", host(n + 1000));
    let step = |n: usize| match (n / 10, n % 10) {
        (round, 0..=2) => format!("addr add {}", address(round * 3 + n % 10)),
        (round, 3..=5) => format!("route add {}", route(round * 3 + n % 10 - 3)),
        (round, 6) => format!("rule add pref {} to 10.{worker}.{round}.0/24 lookup 7", 1000 + n),
        (round, 7) => format!("link set work{worker} mtu {}", 2000 + round),
        (round, 8) => format!("addr del {}", address(round * 2 + 1)),
        (round, _) => format!("route del {}", route(round * 2)),
    };
    (0..1250).map(step).collect()
}

fn worker_of(entry: &Value) -> usize {
    let mark = match text(&entry["device"]).strip_prefix("work") {
        Some(number) => number,
        None => &text(&entry["value"]).split_once("to 10.").expect("a rule").1[..1],
    };
    mark.parse().unwrap()
}

#[test]
fn ten_thousand_interleaved_changes_each_name_their_process() {
    let node = Node::empty();
    for worker in 0..WORKERS {
        node.batch(format!(
            "link add work{worker} up type veth peer name far{worker}\nlink set far{worker} up"
        ));
        node.wait_for_carrier(&format!("work{worker}"));
    }
    let config = "[watch]\ninterfaces = [\"work*\"]\nroutes = [\"10.0.0.0/8\"]";
    let daemon = Daemon::on(&node).events("ebpf").config(config).start();

    let start = |worker| {
        let mut ip = node.ip_called(&format!("worker-{worker}"));
        ip.stdin(Stdio::piped()).spawn().unwrap()
    };
    let mut workers: Vec<_> = (0..WORKERS).map(start).collect();
    let changes: Vec<_> = (0..WORKERS).map(changes_of).collect();
    let messages = || {
        let metrics = daemon.metrics();
        metrics.value("netdrift_events_total")
            - metrics.value(r#"netdrift_events_total{object="notifier"}"#)
    };
    let before = messages();
    let entries = daemon.entries_from(|| {
        for step in 0..changes[0].len() {
            for (worker, changes) in workers.iter_mut().zip(&changes) {
                writeln!(worker.stdin.as_mut().unwrap(), "{}", changes[step]).unwrap();
            }
            // A starved daemon may lose events and then names nobody, which `storms` covers.
            if step % 125 == 124 {
                let made = ((step + 1) * WORKERS) as f64;
                eventually("the daemon to catch up", || messages() >= before + made);
            }
        }
        for worker in &mut workers {
            assert!(worker.wait().unwrap().success());
        }
    });

    assert_eq!(daemon.metric("netdrift_events_lost_total"), 0.0);
    for entry in &entries {
        let worker = worker_of(entry);
        assert_eq!(entry["actor"]["comm"], format!("worker-{worker}"), "{entry}");
        assert_eq!(entry["actor"]["pid"], workers[worker].id(), "{entry}");
    }
    // Every address, route and rule is on record, whether it stayed or not.
    let added = entries.iter().filter(|entry| entry["action"] == "added");
    let added: BTreeSet<_> = added.map(|entry| text(&entry["value"])).collect();
    assert_eq!(added.len(), WORKERS * 875);
}

#[test]
fn a_process_that_is_long_gone_is_named_with_its_user_and_parent() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    let script = node.script(
        "deploy",
        "setpriv --reuid=1234 --inh-caps=+net_admin --ambient-caps=+net_admin \
            ip addr add 192.0.2.100/32 dev wan0 label wan0:s3cret &
         echo $!; wait $!",
    );
    daemon.process.pause();
    let pid: u32 =
        node.command_as_login(Some(4321), script).succeed().stdout.trim().parse().unwrap();
    daemon.process.resume();

    let actor = daemon.wait_for_entry("address", "added", "192.0.2.100/32")["actor"].take();
    assert_eq!(actor["pid"], pid, "{actor}");
    assert_eq!(actor["comm"], "ip", "{actor}");
    assert_eq!(actor["uid"], 1234, "{actor}");
    assert_eq!(actor["login_uid"], 4321, "{actor}");
    assert_eq!(actor["parent"], "deploy", "{actor}");
    assert!(actor["ancestors"][0] == "deploy" && actor["ancestors"][1].is_string(), "{actor}");
    let history = daemon.cli("log --json").succeed().stdout;
    let recorded = history + &daemon.stop_and_read_stderr();
    assert!(!recorded.contains("s3cret"), "a command line was recorded");
}

#[test]
fn an_ipv6_address_names_its_process_though_a_kernel_worker_announces_it() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").start();
    let hooked = daemon.metric(r#"netdrift_ebpf_attached{hook="inet6addr"}"#) == 1.0;
    assert!(hooked || !vm::inside(), "Debian's kernels allow the hook");

    let additions = [("a", "nodad"), ("b", "nodad"), ("c", "")].map(|(host, flag)| {
        let (name, address) = (format!("adder-{host}"), format!("2001:db8:1::{host}/64"));
        let command = format!("addr add {address} dev wan0 {flag}");
        (node.ip_called(&name).input(command).succeed(), name, address)
    });
    for (outcome, name, address) in additions {
        let entry = daemon.wait_for_entry("address", "added", &address);
        // Without the hook the name may be missing, but not wrong.
        if hooked || entry["actor"]["kind"] == "process" {
            assert_actor(&entry, &name, &outcome);
        }
    }
}

#[test]
fn a_lost_carrier_is_the_kernels() {
    let (node, switch) = (Node::with_uplinks(), Node::empty());
    node.ip(&format!("link set sw1 netns {} up", switch.pid()));
    node.wait_for_carrier("wan1");
    let daemon = Daemon::on(&node).events("ebpf").start();
    switch.ip("link set sw1 down");
    let finding = daemon.wait_for_finding("link_changed", "wan1 carrier");
    assert_eq!(finding["actor"]["kind"], "kernel", "{finding}");
}

#[test]
fn a_process_busy_in_another_namespace_is_not_blamed() {
    let (node, other) = (Node::with_uplinks(), Node::empty());
    let daemon = Daemon::on(&node).events("ebpf").start();
    let noise = "while ip addr add fd00::1/64 dev lo && ip addr del fd00::1/64 dev lo; do :; done";
    let _noise = other.command("sh").args(["-c", noise]).start();
    node.ip("addr add 203.0.113.5/32 dev wan1 valid_lft 3 preferred_lft 3");
    let entry = daemon.wait_for_entry("address", "removed", "203.0.113.5/32");
    assert_eq!(entry["actor"]["kind"], "kernel", "{entry}");
}

#[test]
fn an_odd_process_name_stays_text() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    node.ip_called("a\"b\n\x1b[2J").input("route del default").succeed();
    daemon.wait_for_entry("route", "removed", "wan0");
    let actors = eventually("the finding", || {
        Some(daemon.metrics().labels("netdrift_finding_info", "actor")).filter(|a| !a.is_empty())
    });
    assert!(actors[0].starts_with("a\"b"), "{actors:?}");
    let printed = ["status", "log"].map(|command| daemon.cli(command).outcome().stdout);
    for text in printed.into_iter().chain([daemon.stop_and_read_stderr()]) {
        assert!(!text.contains('\x1b') && !text.contains("b\n"), "{text:?}");
    }
}

#[test]
#[ignore = "makes cgroups, so `kernels` runs it in a VM"]
fn a_cgroup_that_is_long_gone_names_the_unit_or_container() {
    assert!(vm::inside());
    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    let node = Node::with_uplinks();
    node.sh("mount -t cgroup2 cgroup2 /sys/fs/cgroup");
    let uid = "0a1b2c3d-1111-2222-3333-444455556666";
    let pod = format!("kubepods-burstable-pod{}", uid.replace('-', "_"));
    node.sh(&format!(
        "mkdir -p /var/log/containers
         ln -s /var/log/pods/web_vip-1_{uid}/vip/0.log /var/log/containers/vip-1_web_vip-{ID}.log"
    ));
    let daemon = Daemon::on(&node).events("ebpf").config("[[accept]]\nunit = \"frr\"").start();
    let cases = [
        ("system.slice/systemd-networkd.service", "unit", "systemd-networkd.service"),
        ("system.slice/frr.service/zebra", "unit", "frr.service"),
        (&format!("system.slice/docker-{ID}.scope"), "container", &ID[..12]),
        (&format!("kubepods/burstable/pod1/{ID}"), "container", &ID[..12]),
        (&format!("containerd.service/{pod}.slice:cri-containerd:{ID}"), "pod", "web/vip-1"),
    ];
    for (host, (cgroup, field, name)) in cases.into_iter().enumerate() {
        let address = format!("203.0.113.{host}/32");
        daemon.process.pause();
        node.sh(&format!(
            "cd /sys/fs/cgroup; mkdir -p {cgroup}
             sh -c 'echo $$ > {cgroup}/cgroup.procs; exec ip addr add {address} dev wan0'
             rmdir {cgroup}"
        ));
        daemon.process.resume();
        let entry = daemon.wait_for_entry("address", "added", &address);
        assert!(text(&entry["actor"][field]).starts_with(name), "{entry}");
    }
    // The rule took its unit's change, and no other.
    let left = [0, 2, 3, 4].map(|host| format!("address_added wan0 203.0.113.{host}/32"));
    daemon.wait_for_drift(&left.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs fentry, so `kernels` runs it in a VM"]
fn with_fentry_any_sysctl_names_its_writer() {
    let node = Node::with_uplinks();
    node.ip("link add wan0.7 type bridge");
    let daemon = Daemon::on(&node).config("watch.sysctls = ['net.ipv4.tcp_rmem']").start();
    for (key, value, subject) in [
        ("ipv4/conf/wan0.7/arp_ignore", "2", "wan0/7.arp_ignore"),
        ("ipv4/ip_nonlocal_bind", "1", "net.ipv4.ip_nonlocal_bind"),
        ("ipv4/tcp_rmem", "4096 8192 16384", "net.ipv4.tcp_rmem"),
    ] {
        daemon.process.pause();
        let writer = node.sysctl_called("tuner", key, value);
        // Neither a write of the same value nor one in another namespace takes the blame.
        node.sysctl_called("bystander", key, value);
        Node::empty().sysctl_called("container", "ipv4/ip_nonlocal_bind", "0");
        daemon.process.resume();
        let actor = &daemon.wait_for_finding("sysctl_changed", subject)["actor"];
        assert_eq!((&actor["comm"], &actor["pid"]), (&"tuner".into(), &writer.pid.into()));
    }
}
