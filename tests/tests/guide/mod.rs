//! The guide, followed from its first block to its last. The node is a Debian system in a VM, with the
//! .deb and default settings. Prometheus and Alertmanager run beside it, with the shipped waits.

mod blocks;

use std::fs;
use std::path::Path;
use std::time::Duration;

use netdrift_tests::paths::TestPackages::Native;
use netdrift_tests::peers::prometheus::Version;
use netdrift_tests::peers::{Alertmanager, Prometheus};
use netdrift_tests::vm::{LINUX_6_12, System, in_root};
use netdrift_tests::{Node, Run, Switch, Value, eventually, eventually_within, http};

use self::blocks::{Blocks, shows};
use crate::packages::package;

const GUIDE: &str = include_str!("../../../docs/guide.md");
const README: &str = include_str!("../../../README.md");

const PACKAGES: &[&str] = &["sudo", "iptables", "nginx-light"];

/// The firewall has run before, as on any server that has one.
const SET_UP: &str = "
ip link set lo up; ip link set ens5 name eth0; ip link set eth0 up
ip addr add 10.0.0.10/24 dev eth0; ip route add default via 10.0.0.1
iptables -P INPUT ACCEPT
";

fn prepare(root: &Path) {
    in_root(root, "useradd").args(["--uid=1001", "--create-home", "deploy"]).succeed();
    let deb = package(Native, ".deb");
    fs::copy(&deb, root.join("home/deploy").join(deb.file_name().unwrap())).unwrap();
    for (file, text) in [
        ("etc/sudoers.d/deploy", "deploy ALL=(ALL) NOPASSWD: ALL\n"),
        ("etc/hostname", "web-1\n"),
        ("etc/hosts", "127.0.0.1 localhost web-1\n"),
        ("etc/resolv.conf", "nameserver 10.0.0.53\n"),
    ] {
        fs::write(root.join(file), text).unwrap();
    }
}

/// Somebody who types the guide's commands on `web-1`.
struct Reader {
    system: System,
    blocks: Blocks,
}

impl Reader {
    /// Runs one line as the login `deploy`.
    fn enter(&mut self, line: &str) -> (u8, String) {
        let as_deploy = "setpriv --reuid=deploy --regid=deploy --init-groups bash";
        let script = format!(
            "echo 1001 > /proc/self/loginuid; cd ~deploy; {as_deploy} <<'END'\n{line}\nEND"
        );
        let outcome = self.system.outcome(&script);
        println!("$ {line}\n{}", outcome.1);
        outcome
    }

    #[track_caller]
    fn runs_commands(&mut self) {
        for line in self.blocks.next("sh").lines() {
            assert_eq!(self.enter(line).0, 0, "{line}");
        }
    }

    /// Runs a block that shows its output. A person takes a moment between two commands, in which the
    /// daemon sees the change.
    #[track_caller]
    fn runs_session(&mut self) {
        for (line, shown) in self.blocks.next_session() {
            let (status, printed) = self.enter(line);
            assert!(status <= 1 && shows(shown, &printed), "`{line}` does not print:\n{shown}");
            if shown.is_empty() {
                assert_eq!(status, 0, "{line}");
                self.system.outcome("netdrift accept --dry-run");
            }
        }
    }

    fn findings(&mut self) -> Vec<Value> {
        let mut status: Value = self.system.outcome("netdrift status --json").1.parse().unwrap();
        serde_json::from_value(status["findings"].take()).unwrap()
    }
}

/// Follows "Get the alerts to people" on the server, where the package's files have been copied.
fn set_up_the_server(server: &Node, blocks: &mut Blocks) -> (Prometheus, Alertmanager) {
    server.overlay("/etc");
    server
        .command("dpkg-deb")
        .arg("--extract")
        .arg(package(Native, ".deb"))
        .arg(server.path("deb"))
        .succeed();
    server.sh("mkdir -p /etc/prometheus; rm -f /etc/hosts; echo '127.0.0.1 localhost\n10.0.0.10 web-1' > /etc/hosts");
    let files = server.path("deb/usr/share/netdrift");
    server.sh(&format!("cd {files:?}; sudo() {{ \"$@\"; }}; {}", blocks.next("sh")));
    server
        .sh(&format!("cat > /etc/prometheus/prometheus.yml <<'END'\n{}\nEND", blocks.next("yaml")));
    let alertmanager =
        Alertmanager::with_file(server, Path::new("/etc/prometheus/alertmanager.yml"));
    server.sh(blocks.next("sh"));
    (
        Prometheus::with_file(Version::Two, server, Path::new("/etc/prometheus/prometheus.yml")),
        alertmanager,
    )
}

#[test]
fn every_block_of_the_guide_runs_and_prints_what_it_shows() {
    let switch = Switch::new("10.0.0.1/24");
    let server = &switch.node;
    let system = System::boot_on(&switch, LINUX_6_12, PACKAGES, prepare);
    let reader = &mut Reader { system, blocks: Blocks::new(GUIDE) };
    reader.system.sh(SET_UP);
    let get =
        |port: u16| http::get_at(server, ([10, 0, 0, 10], port).into(), "/").map(|page| page.body);

    // Install, and the first five minutes.
    reader.runs_commands();
    reader.runs_session();
    reader.runs_session();
    reader.runs_commands();
    reader.runs_session();
    reader.runs_session();
    assert!(reader.system.sh("ip link show eth0").contains("mtu 1500"));
    assert!(get(10947).unwrap().contains("web-1"));

    let (prometheus, alertmanager) = set_up_the_server(server, &mut reader.blocks);
    eventually("the first scrape", || !prometheus.query("up == 1").is_empty());

    server.sh(reader.blocks.next("sh"));
    assert_eq!(alertmanager.wait_for_message(1).text, "A test page.");

    // An incident.
    let _client = server.enter(|| std::net::TcpStream::connect("10.0.0.10:80")).unwrap();
    reader.runs_commands();
    let (page, shown) = (alertmanager.wait_for_message(2), reader.blocks.next("text"));
    assert!(page.is_page && shows(shown, &page.text), "{page:?}");
    let mut readme = Blocks::new(README);
    readme.next("sh");
    assert!(shows(readme.next("text"), &page.text), "{page:?}");
    reader.runs_session();
    reader.runs_session();
    assert_eq!(reader.enter("sudo netdrift accept --dry-run 'nginx.service tcp/80'").0, 0);
    for (line, shown) in readme.next_session() {
        assert!(shows(shown, &reader.enter(line).1), "the README's `{line}`");
    }
    reader.runs_session();
    assert!(get(80).unwrap().contains("nginx"));
    eventually_within(Duration::from_secs(120), "the page to resolve", || {
        alertmanager.messages().iter().any(|end| end.is_resolved && end.text == page.text)
    });
    reader.runs_session();

    // Planned changes, and a mistaken accept.
    reader.runs_session();
    let rules = reader.blocks.next("toml");
    reader.system.sh(&format!("cat >> /etc/netdrift/config.toml <<'END'\n{rules}\nEND"));
    reader.runs_commands();
    reader.runs_session();
    reader.system.sh("echo nameserver 10.0.0.54 >> /etc/resolv.conf
        systemd-run --wait --unit=puppet ip addr add 10.0.0.11/32 dev eth0");
    eventually("the rules to accept both changes", || {
        let log = reader.system.sh("netdrift log | grep accepted");
        log.contains("nameservers") && log.contains("10.0.0.11/32")
    });
    let open: Vec<Value> =
        reader.findings().iter().map(|finding| finding["subject"].clone()).collect();
    assert_eq!(open, ["eth0 mtu"]);

    // Troubleshooting, and uninstalling.
    reader.runs_commands();
    reader.runs_commands();
    reader.system.sh("test ! -e /var/lib/netdrift; test ! -e /etc/netdrift");
    assert!(get(10947).is_err());
    reader.blocks.assert_all_taken();
}
