//! The kernel's tables, which all namespaces share, so that only a VM may fill them.

use std::fs;
use std::net::UdpSocket;

use netdrift_tests::traffic::Attempt;
use netdrift_tests::{Daemon, Run, vm};

use super::{FAR_SERVER, Site, assert_says, read_now};

#[test]
#[ignore = "fills tables that the whole machine shares, so `kernels` runs it in a VM"]
fn a_full_table_is_critical() {
    assert!(vm::inside());
    let site = Site::new();
    site.node.sh("nft 'add table ip t; add chain ip t out { type filter hook output priority 0; }; add rule ip t out ct state new accept'");
    let mut daemon = Daemon::on(&site.node).events("netlink").start();
    let with_limit = |sysctl: &str, limit: &str, work: &dyn Fn()| {
        let path = format!("/proc/sys/net/{sysctl}");
        let before = fs::read(&path).unwrap();
        fs::write(&path, limit).unwrap();
        work();
        fs::write(&path, before).unwrap();
    };

    let _held = [(); 8].map(|()| Attempt::to(FAR_SERVER).hold(&site.node));
    with_limit("netfilter/nf_conntrack_max", "8", &|| {
        Attempt::to(FAR_SERVER).assert_fails(&site.node);
        let finding = daemon.wait_for_finding("table_full", "conntrack");
        assert_eq!([&finding["source"], &finding["severity"]], ["kernel", "critical"]);
        assert_says(&finding["message"], &["nf_conntrack_max, which is 8"]);
    });
    assert_eq!(daemon.drift(), ["table_full conntrack"]);

    let socket = site.node.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    with_limit("ipv4/neigh/default/gc_thresh3", "16", &|| {
        (100..150).for_each(|host| drop(socket.send_to(b"?", format!("192.0.2.{host}:9"))));
        assert!(site.node.ip_json("-4 neigh").len() <= 16, "the kernel has refused none");
        read_now(&daemon);
        assert_says(
            &daemon.wait_for_finding("table_full", "ipv4 neighbours")["message"],
            &["gc_thresh3, which is 16"],
        );
    });
    daemon.cli("accept --force").outcome();
    daemon.restart();
    assert_eq!(daemon.drift(), ["table_full conntrack", "table_full ipv4 neighbours"]);
    assert_eq!(
        daemon.metric(r#"netdrift_kernel_findings{kind="table_full",severity="critical"}"#),
        2.0
    );
}
