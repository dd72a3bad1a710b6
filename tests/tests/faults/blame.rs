//! An actor comes from evidence about that very change.

use netdrift_tests::{Daemon, Node, Run, Switch, assert_actor, eventually, lines, text, tools};

#[test]
fn addresses_that_expire_in_a_bystanders_call_are_the_kernels() {
    let node = Node::with_uplinks();
    node.ip("link add pod0 up type veth peer name pod1");
    let daemon = Daemon::on(&node).events("ebpf").start();
    // The bystander makes a change every few milliseconds, which is too few for any to be lost.
    let changes = "while :; do echo 'addr replace fd00::1/128 dev pod0 nodad'; sleep 0.002; done";
    let _bystander = node.command("sh").args(["-c", &format!("{changes} | ip -batch -")]).start();
    node.batch(lines(0..20, |n| {
        let life = 2 + n % 3;
        format!("addr add 2001:db8:e::{n}/128 dev wan0 nodad valid_lft {life} preferred_lft {life}")
    }));

    let removals = eventually("every expiry", || {
        let mut entries = daemon.log();
        entries.retain(|entry| entry["action"] == "removed");
        (entries.len() == 20).then_some(entries)
    });
    for entry in removals {
        assert_eq!(entry["actor"]["kind"], "kernel", "{entry}");
    }
}

#[test]
fn an_advertised_route_that_forwarding_purges_names_who_switched_it_on() {
    let (switch, node) = (Switch::new("2001:db8:7::1/64 nodad"), Node::empty());
    node.sysctl("ipv6/conf/all/forwarding", "0");
    node.sysctl("ipv6/conf/default/accept_ra", "1");
    switch.connect(&node, "eth0");
    let daemon = Daemon::on(&node).events("ebpf").start();
    let _router = switch.dnsmasq(&["--enable-ra", "--dhcp-range=2001:db8:7::,ra-only"]);
    daemon.wait_for_finding("route_added", "via fe80:");
    daemon.accept();

    let mut writer = node.command(tools::find("tee"));
    let outcome = writer.arg("/proc/sys/net/ipv6/conf/all/forwarding").input("1").succeed();
    assert_actor(&daemon.wait_for_finding("route_removed", "via fe80:"), "tee", &outcome);
}

#[test]
fn a_lost_default_route_names_who_deleted_it_whatever_came_and_went_since() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    let first = node.ip_called("first").input("route del default").succeed();
    daemon.wait_for_finding("route_removed", "192.0.2.1 ");
    for restarts in [false, true] {
        let second = node.ip_called("second").input("route add default via 192.0.2.2").succeed();
        assert_actor(&daemon.wait_for_finding("route_changed", "192.0.2.2"), "second", &second);
        if restarts {
            daemon.restart();
        }
        node.ip_called("second").input("route del default").succeed();
        assert_actor(&daemon.wait_for_finding("route_removed", "192.0.2.1 "), "first", &first);
    }
}

#[test]
#[ignore = "needs fentry, so `kernels` runs it in a VM"]
fn a_callback_that_is_built_in_and_not_registered_is_not_relied_on() {
    let node = Node::with_uplinks();
    let symbols = node.path("kallsyms").display().to_string();
    node.sh(&format!(
        "grep -E ' (rtnetlink|fib_inetaddr)_event$' /proc/kallsyms > {symbols}
         echo 'ffffffff81000010 t masq_inet6_event' >> {symbols}
         mount --bind {symbols} /proc/kallsyms"
    ));
    let daemon = Daemon::on(&node).events("ebpf").start();
    let hook = daemon.status()["events"]["hooks"]["inet6addr"].take();
    assert!(text(&hook["detail"]).starts_with("fentry"), "{hook}");
    let ip = node.ip("addr add 2001:db8:1::a/64 dev wan0 nodad");
    assert_actor(&daemon.wait_for_entry("address", "added", "2001:db8:1::a/64"), "ip", &ip);
}

#[test]
fn an_ipv6_route_that_goes_silently_with_a_small_mtu_names_who_set_that() {
    let node = Node::with_uplinks();
    node.sysctl("ipv6/route/skip_notify_on_dev_down", "1");
    // The MTU of a bridge with no ports is not covered, so it starts no read by itself.
    node.batch("link add br0 up type bridge\nroute add ::/0 dev br0");
    let daemon = Daemon::on(&node).events("ebpf").start();
    let ip = node.ip("link set br0 mtu 1200");
    assert_actor(&daemon.wait_for_finding("route_removed", "dev br0"), "ip", &ip);
}
