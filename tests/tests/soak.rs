//! Half an hour in the life of a server, with a reboot. It runs Docker, keepalived, FRR, fail2ban, ufw
//! and NetworkManager, and netdrift under its shipped unit with no config. Prometheus judges it by the
//! shipped rules, with their real durations.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use netdrift_tests::peers::{Frr, Prometheus, keepalived};
use netdrift_tests::vm::{LINUX_6_12, System, install_netdrift};
use netdrift_tests::{Daemon, Switch, Value, eventually_within, paths, text};
use serde_json::json;

const LENGTH: Duration = Duration::from_secs(30 * 60);
/// The time that a service has to come up, on an emulated processor that shares a core.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// This is longer than the `for` of the alerts about drift, with a scrape and an evaluation.
const HOLD: Duration = Duration::from_secs(150);

const PACKAGES: &[&str] = &[
    "docker.io",
    "apparmor",
    "busybox-static",
    "keepalived",
    "frr",
    "fail2ban",
    "ufw",
    "iptables",
    "network-manager",
];

const DNSMASQ: &[&str] = &[
    "--dhcp-range=192.0.2.50,192.0.2.50,3600",
    "--dhcp-authoritative",
    "--dhcp-option=option:T1,120",
    "--dhcp-option=option:dns-server,192.0.2.53",
    "--enable-ra",
    "--dhcp-range=2001:db8:7::,ra-only,3600",
    "--ra-param=br0,30,1800",
];

const FILES: &[(&str, &str)] = &[
    (
        "etc/keepalived/keepalived.conf",
        "global_defs {\nvrrp_version 3\n}\nvrrp_instance ingress {\ninterface ens5\nvirtual_router_id 51\n\
         priority 200\nadvert_int 5\nvirtual_ipaddress {\n192.0.2.100/32\n}\n}\n",
    ),
    // FRR takes the top byte of a metric as a distance, so this makes the lease's route the fallback.
    ("etc/NetworkManager/conf.d/soak.conf", "[connection]\nipv4.route-metric=4278198272\n"),
    ("etc/frr/daemons", "bgpd=yes\nvtysh_enable=yes\n"),
    (
        "etc/frr/frr.conf",
        "router bgp 65050\nbgp router-id 192.0.2.50\nno bgp ebgp-requires-policy\ntimers bgp 20 90\n\
         neighbor 192.0.2.2 remote-as 65000\nneighbor 192.0.2.3 remote-as 65000\n\
         neighbor 192.0.2.2 timers connect 5\nneighbor 192.0.2.3 timers connect 5\n",
    ),
    (
        "etc/fail2ban/jail.d/soak.local",
        "[sshd]\nenabled = true\nbackend = polling\nlogpath = /var/log/auth.log\nbantime = 90\n",
    ),
    ("var/log/auth.log", ""),
];

const SET_UP: &str = "
ufw allow from 192.0.2.0/24
ufw --force enable
mkdir -p /tmp/image/bin /tmp/image/www
cp /bin/busybox /tmp/image/bin/
echo hello > /tmp/image/www/index.html
tar -C /tmp/image -c . | docker import - box
docker run --detach --restart=always --publish 8080:80 box busybox httpd -f -h /www";

/// What happens on the server again and again.
const CHORES: &[&str] = &[
    "docker run --rm box busybox ping -c 1 172.17.0.1",
    "fail2ban-client set sshd banip 203.0.113.9; iptables -S f2b-sshd | grep 203.0.113.9",
    "docker network create project
     docker run --detach --name job --network project --publish 8081:80 box busybox httpd -f -h /www",
    "busybox wget -q -O - http://192.0.2.50:8080/ | grep hello",
    "docker rm --force job; docker network rm project",
    "ufw reload",
];

struct Server {
    system: System,
    routers: [Frr; 2],
}

fn router(switch: &Switch, host: u8) -> Frr {
    let (node, _) = switch.add_node(&format!("192.0.2.{host}/24"));
    let config = format!(
        "router bgp 65000\nbgp router-id 192.0.2.{host}\nno bgp ebgp-requires-policy\n\
         neighbor 192.0.2.50 remote-as 65050\nneighbor 192.0.2.50 default-originate\n"
    );
    Frr::start(&node, &config)
}

fn prepare(root: &Path) {
    FILES.iter().for_each(|(path, text)| fs::write(root.join(path), text).unwrap());
    install_netdrift(root);
    // The addresses for documentation are not private ones, which alone may scrape by default.
    let drop_ins = root.join("etc/systemd/system/netdrift.service.d");
    fs::create_dir(&drop_ins).unwrap();
    let allowed = "[Service]\nExecStart=\nExecStart=/usr/bin/netdrift run --web.allow 192.0.2.1\n";
    fs::write(drop_ins.join("allow.conf"), allowed).unwrap();
}

impl Server {
    fn wait_for(&mut self, script: &str) {
        eventually_within(TIME_LIMIT, script, || {
            self.system.outcome(&format!("sleep 2; {script}")).0 == 0
        });
    }

    fn wait_for_bgp_hops(&mut self, count: usize) {
        self.wait_for(&format!("test $(ip route show default proto bgp | grep -c via) = {count}"));
    }

    fn wait_until_up(&mut self) {
        self.wait_for("ip -6 route show default | grep via");
        self.wait_for("ip address show ens5 | grep 192.0.2.100");
        self.wait_for("fail2ban-client status sshd");
        self.wait_for_bgp_hops(2);
    }

    /// Fails unless nothing above `info` is open once the step has settled.
    fn assert_quiet(&mut self, step: &str) {
        let start = Instant::now();
        loop {
            let (_, status) = self.system.outcome("sleep 12; netdrift status --json");
            let status: Value = status.parse().expect(&status);
            let mut loud = status["findings"].as_array().unwrap().clone();
            loud.retain(|finding| finding["severity"] != "info");
            if loud.is_empty() {
                return println!("quiet after {step}");
            }
            assert!(start.elapsed() < Duration::from_secs(40), "after {step}: {loud:#?}");
        }
    }

    fn run(&mut self, script: &str) {
        self.system.sh(script);
        self.assert_quiet(script);
    }

    fn lose_and_regain_a_router(&mut self, which: usize) {
        for (no, hops) in [("", 1), ("no ", 2)] {
            self.routers[which]
                .configure(&format!("router bgp 65000\n{no}neighbor 192.0.2.50 shutdown"));
            self.wait_for_bgp_hops(hops);
            self.assert_quiet(&format!("a default route with {hops} hops"));
        }
    }
}

#[test]
fn half_an_hour_of_normal_life_and_a_reboot_raise_nothing_above_info() {
    let switch = Switch::new("192.0.2.1/24");
    switch.node.ip("addr add 2001:db8:7::1/64 dev br0 nodad");
    switch.node.sysctl("ipv6/conf/all/forwarding", "1");
    let _dnsmasq = switch.dnsmasq(DNSMASQ);
    let routers = [2, 3].map(|host| router(&switch, host));
    let mut server =
        Server { system: System::boot_on(&switch, LINUX_6_12, PACKAGES, prepare), routers };
    server.system.sh(SET_UP);
    server.wait_until_up();
    let (standby, _) = switch.add_node("192.0.2.51/24");
    let _standby_keepalived = keepalived(&standby, "eth0", 100, "");
    let _standby_daemon = Daemon::on(&standby).allow("192.0.2.1").start();
    // Otherwise the first ten minutes would only be learnt.
    server.system.sh("netdrift accept --force");

    let targets = ["192.0.2.50:10947", "192.0.2.51:10947"];
    let job = json!({
        "job_name": "netdrift", "scrape_interval": "15s", "static_configs": [{"targets": targets}]
    });
    let rules = fs::read_to_string(paths::workspace().join("dashboards/alerts.yml")).unwrap();
    let prometheus = Prometheus::with_job(&switch.node, &job, &rules);
    let fired = || {
        let alerts = "max_over_time(ALERTS{alertstate='firing', severity!='info'}[2h])";
        let series = prometheus.query(alerts);
        series.iter().map(|one| text(&one["metric"]["alertname"]).to_owned()).collect::<Vec<_>>()
    };

    let start = Instant::now();
    server.run("systemctl stop keepalived");
    server.wait_for("busybox ping -c 1 192.0.2.100");
    CHORES.iter().for_each(|chore| server.run(chore));
    server.run("systemctl start keepalived");
    for unit in ["NetworkManager", "frr", "fail2ban", "docker"] {
        server.system.sh(&format!("systemctl restart {unit}"));
        server.wait_until_up();
        server.assert_quiet(&format!("a restart of {unit}"));
    }
    for round in (0..).take_while(|_| start.elapsed() < LENGTH - 2 * HOLD) {
        server.lose_and_regain_a_router(round % 2);
        CHORES.iter().for_each(|chore| server.run(chore));
        assert_eq!(fired(), [""; 0]);
    }

    server.system.reboot();
    server.wait_until_up();
    server.assert_quiet("the reboot");
    let booted = Instant::now();
    while start.elapsed() < LENGTH || booted.elapsed() < HOLD {
        CHORES.iter().for_each(|chore| server.run(chore));
    }

    // An emulated reboot takes over a minute, and a node that is dark for so long rightly pages.
    assert!(fired().iter().all(|name| name == "NetdriftUnreachable"), "{:?}", fired());
    assert_eq!(prometheus.query("up == 1").len(), 2);
    let holders = prometheus.query("max_over_time(netdrift_floating_held[2h]) == 1");
    assert_eq!(holders.len(), 2, "{holders:#?}");
}
