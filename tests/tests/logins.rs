//! The person behind a change: the login, and the chain of processes that led to it.

use std::fs;

use netdrift_tests::peers::{Sshd, add_user};
use netdrift_tests::{Daemon, Node, Run, Value, eventually, json, text, tools};

const ALICE: u32 = 4001;

fn person(actor: &Value) -> Value {
    json!([actor["login"], actor["login_uid"], actor["uid"], actor["comm"], actor["ancestors"]])
}

#[test]
fn changes_through_sshd_and_sudo_name_the_login_and_the_chain() {
    let node = Node::with_uplinks();
    let sshd = Sshd::start(&node);
    add_user(&node, "alice", ALICE);
    let record = node.script("record", &format!("cat >> {}", node.path("inputs").display()));
    let config = format!("[[action]]\ncommand = [{record:?}]\nmin_interval = \"0s\"");
    let daemon = Daemon::on(&node).events("ebpf").config(&config).start();
    let add =
        |host| format!("{} addr add 203.0.113.{host}/32 dev wan0", tools::find("ip").display());
    let script = node.script("rollout", &format!("{}\ntrue", add(3)));

    for (host, typed, chain) in [
        (1, format!("sudo {}", add(1)), json!(["sudo", "bash", "sshd"])),
        (2, format!("echo '{}; exit' | sudo -i", add(2)), json!(["bash", "sudo", "bash", "sshd"])),
        (3, format!("sudo {}", script.display()), json!(["rollout", "sudo", "bash", "sshd"])),
    ] {
        sshd.session("alice", &typed).succeed();
        let address = format!("203.0.113.{host}/32");
        let actor = daemon.wait_for_entry("address", "added", &address)["actor"].take();
        assert_eq!(
            [&actor["login"], &actor["login_uid"], &actor["uid"]],
            [&json!("alice"), &json!(ALICE), &json!(0)]
        );
        // The chain goes on with whatever started sshd, if there is room.
        assert!(
            actor["ancestors"].as_array().unwrap().starts_with(chain.as_array().unwrap()),
            "{actor}"
        );
        assert_eq!(daemon.wait_for_finding("address_added", &address)["actor"], actor);
        let input = eventually("the action", || {
            let inputs = fs::read_to_string(node.path("inputs")).unwrap_or_default();
            inputs.lines().find(|line| line.contains(&address))?.parse::<Value>().ok()
        });
        assert_eq!(input["changes"][0]["actor"], actor);
    }
    for command in ["status", "log"] {
        let printed = daemon.cli(command).outcome().stdout;
        assert!(
            printed.contains("login alice") && printed.contains("rollout < sudo < bash < sshd"),
            "{printed}"
        );
    }

    let accept = format!(
        "sudo {} accept --reason planned --socket {}",
        Node::NETDRIFT,
        daemon.socket().display()
    );
    sshd.session("alice", &accept).succeed();
    let note = eventually("the accept", || {
        daemon.log().into_iter().find(|entry| entry["reason"] == "planned")
    });
    let mut accepter = person(&note["actor"]);
    accepter[4].as_array_mut().unwrap().truncate(3);
    assert_eq!(accepter, json!(["alice", ALICE, 0, "netdrift", ["sudo", "bash", "sshd"]]));
}

#[test]
fn a_rule_for_a_login_accepts_its_work_through_sshd_and_not_its_cron_job() {
    let node = Node::with_uplinks();
    let sshd = Sshd::start(&node);
    add_user(&node, "alice", ALICE);
    let daemon = Daemon::on(&node).events("ebpf").config("[[accept]]\nlogin = 'alice'").start();
    let set_mtu = |link| format!("sudo {} link set {link} mtu 1400", tools::find("ip").display());

    // The machine's own jobs must not run.
    node.hide("/var/spool");
    node.sh(&format!(
        "mkdir -p /var/spool/cron/crontabs; rm -rf /etc/crontab /etc/cron.d
         echo '@reboot alice {}' > /etc/crontab",
        set_mtu("wan0")
    ));
    let _cron = node.command_as_login(None, tools::find("cron")).arg("-f").start();
    let job = daemon.wait_for_entry("link", "changed", "wan0");
    assert_eq!(job["actor"]["login"], "alice", "{job}");

    sshd.session("alice", &set_mtu("wan1")).succeed();
    daemon.wait_for_entry("link", "changed", "wan1");
    eventually("the accept", || daemon.log().iter().any(|entry| entry["object"] == "baseline"));
    daemon.wait_for_drift(&["link_changed wan0 mtu"]);
}

#[test]
fn a_daemon_has_no_login_and_an_unknown_uid_stays_a_number() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).events("ebpf").start();
    node.ip_as_login(None, "link set wan0 mtu 1400");
    node.ip_as_login(Some(987_654), "link set wan1 mtu 1400");
    node.ip_as_login(Some(0), "link add br0 type bridge");
    for (subject, login) in [
        ("wan0", json!([null, null])),
        ("wan1", json!(["987654", 987_654])),
        ("br0", json!(["root", 0])),
    ] {
        let kind = if subject == "br0" { "link_added" } else { "link_changed" };
        let actor = daemon.wait_for_finding(kind, subject)["actor"].take();
        assert_eq!(json!([actor["login"], actor["login_uid"]]), login, "{actor}");
    }
}

#[test]
fn a_name_service_that_hangs_holds_no_change_back() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    let daemon = Daemon::on(&node).events("ebpf").start();
    // Opening a pipe waits for its writer.
    node.sh("rm /etc/passwd; mkfifo /etc/passwd");
    node.ip_as_login(Some(ALICE), "link set wan0 mtu 1400");
    assert_eq!(daemon.wait_for_finding("link_changed", "wan0 mtu")["actor"]["login"], "4001");
    node.ip_as_login(Some(ALICE + 1), "link set wan1 mtu 1400");
    assert_eq!(daemon.wait_for_finding("link_changed", "wan1 mtu")["actor"]["login"], "4002");
}

#[test]
fn metrics_and_the_page_show_the_login_only_if_the_config_says_so() {
    let node = Node::with_uplinks();
    node.overlay("/etc");
    add_user(&node, "alice", ALICE);
    let daemon = Daemon::on(&node).events("ebpf").start();
    let script = node.script("rollout", "ip link set wan0 mtu 1400\ntrue");
    node.command_as_login(Some(ALICE), script).succeed();
    let actor = daemon.wait_for_finding("link_changed", "wan0 mtu")["actor"].take();
    let shown = || [daemon.get("/metrics").body, daemon.get("/").body];
    for body in shown() {
        assert!(
            body.contains("wan0 mtu") && !body.contains("alice") && !body.contains("rollout"),
            "{body}"
        );
    }
    let mut stranger = netdrift_tests::Privilege::Nobody(&[]).netdrift(&node);
    let status =
        stranger.args(["status", "--json", "--socket"]).arg(daemon.socket()).outcome().stdout;
    assert!(
        status.contains("wan0 mtu") && !status.contains("alice") && !status.contains("rollout"),
        "{status}"
    );

    daemon.reload_and_wait("[expose]\nactors = \"full\"");
    for body in shown() {
        assert!(body.contains(text(&actor["login"])) && body.contains("rollout"), "{body}");
        assert!(!body.contains(&format!("pid {}", actor["pid"])), "{body}");
    }
}
