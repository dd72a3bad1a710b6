//! The bridge module is not loaded, and Nomad does not recognise its file. The shipped unit and
//! polkit rule run in a VM, since the test loads a module.

use std::fs;

use netdrift_tests::peers::nomad::AGENT_CONFIG;
use netdrift_tests::vm::{LINUX_6_12, System};
use netdrift_tests::{eventually_within, http, paths};

use super::five_failures::{INSTALL_PLUGINS, Order, in_both_orders, web_job};
use super::*;

/// The limit for each step, which is long because an emulated agent is slow.
const TIMEOUT: Duration = Duration::from_secs(300);
const NOMAD_UNIT: &str = "
[Service]
Environment=CHECKPOINT_DISABLE=1
ExecStart=nomad agent -client -data-dir=/var/lib/nomad -config=/etc/nomad.hcl
ExecReload=sh -c 'kill -HUP $MAINPID'
";
const CONFIG: &str = "[nomad]\nreload_command = ['systemctl', 'reload', 'nomad']";

in_both_orders!(a_job_in_bridge_mode_answers_with_nobody_acting);

fn a_job_in_bridge_mode_answers_with_nobody_acting(order: Order) {
    let cluster = Cluster::start();
    let packages = ["iptables", "containernetworking-plugins", "busybox-static"];
    let mut system = System::boot_on(&cluster.switch, LINUX_6_12, &packages, |root| {
        let shipped = |name: &str| paths::workspace().join("deploy/systemd").join(name);
        for (file, place) in [
            (cluster.nomad.clone(), "usr/bin/nomad"),
            (paths::binary(), "usr/bin/netdrift"),
            (shipped("netdrift.service"), "etc/systemd/system/netdrift.service"),
            (shipped("netdrift.sysusers"), "usr/lib/sysusers.d/netdrift.conf"),
            (shipped("drop-ins/nomad-repair.rules"), "etc/polkit-1/rules.d/netdrift.rules"),
        ] {
            fs::copy(file, root.join(place)).unwrap();
        }
        fs::create_dir(root.join("etc/netdrift")).unwrap();
        for (text, place) in [
            (NOMAD_UNIT, "etc/systemd/system/nomad.service"),
            (AGENT_CONFIG, "etc/nomad.hcl"),
            (CONFIG, "etc/netdrift/config.toml"),
        ] {
            fs::write(root.join(place), text).unwrap();
        }
    });
    let device = System::DEVICE;
    // Nomad reads the index as text, where this makes it look like Ubuntu 24.04's. modprobe reads
    // the binary one.
    system.sh(&format!(
        "ip link set {device} up
         ip addr add 10.0.0.10/24 dev {device}
         ip route add default via 10.0.0.1
         sed -i -E 's/bridge[.]ko([.]xz)?:/bridge.ko.zst:/' /lib/modules/*/modules.dep
         systemd-sysusers
         test ! -e /sys/module/bridge
         {INSTALL_PLUGINS}"
    ));
    if order == Order::NetdriftFirst {
        system.sh("systemctl start netdrift");
    }
    system.sh("systemctl start nomad");
    eventually_within(TIMEOUT, "the client", || cluster.get("/v1/nodes")[0]["Status"] == "ready");
    cluster.run(&web_job("bridge"), "web", ON_DEFAULT);
    if order == Order::NetdriftLast {
        assert_eq!(cluster.wait_until_blocked("web"), "missing network");
        system.sh("systemctl start netdrift");
    }

    let id = cluster.get("/v1/nodes")[0]["ID"].take();
    eventually_within(TIMEOUT, "an answer", || {
        let address = cluster.service("keepalived-service").pop()?.parse().unwrap();
        http::get_at(&cluster.switch.node, address, "/").ok().filter(|reply| id == reply.body)
    });
    let log = system.sh("netdrift log");
    assert!(log.contains("nomad load_module ok: bridge"), "{log}");
}
