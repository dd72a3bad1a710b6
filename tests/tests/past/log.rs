//! `log` for a person and for a log system, and the daemon's own log.

use std::fs;

use netdrift_tests::{Daemon, Node, Run, Signal, Value, eventually, eventually_eq, json, text};

use super::{cli, set_mtu};

fn log(daemon: &Daemon, arguments: &str) -> Vec<Value> {
    cli(daemon, &format!("log --json {arguments}")).succeed().json_lines()
}

fn values(entries: &[Value]) -> Vec<&str> {
    entries.iter().map(|entry| text(&entry["value"])).collect()
}

#[test]
fn until_and_by_select_entries_with_the_daemon_down_too() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).events("ebpf").start();
    let [first, second] = [1400, 1300].map(|mtu| set_mtu(&daemon, mtu));
    node.ip_as_login(Some(987_654), "link set wan1 mtu 9000");
    daemon.wait_for_entry("link", "changed", "mtu 9000");
    let whole = daemon.log();
    assert_eq!(whole[0]["host"], node.snapshot()["host"]);
    for _ in 0..2 {
        assert_eq!(values(&log(&daemon, &format!("--until {first}"))), ["mtu 1400"]);
        assert_eq!(
            values(&log(&daemon, &format!("--since {first} --until {second}"))),
            ["mtu 1300"]
        );
        assert_eq!(values(&log(&daemon, "--by 987654")), ["mtu 9000"]);
        assert_eq!(
            cli(&daemon, "log --json").args(["--since", "yesterday 03:00"]).succeed().json_lines(),
            whole
        );
        daemon.process.end(Signal::TERM);
    }
    let nowhere = daemon.cli("log --state-dir /nonexistent").outcome();
    assert!(
        nowhere.code == Some(2) && nowhere.stderr.contains("cannot reach the daemon"),
        "{nowhere:?}"
    );
}

#[test]
fn a_printed_time_shows_its_zone_and_reads_back_quoted_or_not() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).start();
    set_mtu(&daemon, 1400);
    let time = text(&daemon.log()[0]["time"]).to_owned();
    for zone in ["Europe/Berlin", "America/St_Johns", "UTC"] {
        let run = |arguments: &str| cli(&daemon, arguments).env("TZ", zone).outcome();
        let line = run("log").stdout;
        let printed = line.split("  ").next().unwrap();
        let mut date = node.command("date");
        let by_date = date.env("TZ", zone).args(["-d", &time, "+%F %T %:z"]).succeed().stdout;
        assert_eq!(printed, by_date.trim().replace("+00:00", "UTC"));
        assert_eq!(run(&format!("log --since {printed} --until {printed}")).stdout, line);
        let mut quoted = cli(&daemon, "log");
        assert_eq!(quoted.env("TZ", zone).args(["--until", printed]).succeed().stdout, line);

        // A time before the record starts is repeated in the refusal, which shows how it was read.
        let early = printed.replacen(&printed[..4], "2020", 1);
        for command in ["diff", "diff baseline", "snapshot --at"] {
            let refusal = cli(&daemon, &format!("{command} {early}")).env("TZ", "UTC").outcome();
            let mut date = node.command("date");
            let in_utc = date.args(["-ud", &early, "+at %F %T.000 UTC"]).succeed().stdout;
            assert!(refusal.stderr.contains(in_utc.trim()), "{early}: {refusal:?}");
        }
    }
    let run = |arguments: &str| cli(&daemon, arguments).env("TZ", "Europe/Berlim").outcome();
    let (shown, refused) = (run("log"), run("diff 03:00"));
    assert!(shown.stdout.contains(" UTC ") && shown.stderr.contains("Berlim"), "{shown:?}");
    assert!(refused.code == Some(2) && refused.stderr.contains("Berlim"), "{refused:?}");
}

#[test]
fn what_changed_while_the_daemon_was_down_enters_the_history_and_reaches_actions() {
    let node = Node::with_uplinks();
    let record = node.script("record", &format!("cat >> {}", node.path("inputs").display()));
    let config = format!("[[action]]\ncommand = [{record:?}]\ndevices = [\"wan*\"]");
    let mut daemon = Daemon::on(&node).events("ebpf").config(&config).start();
    let fingerprint = daemon.fingerprint();
    daemon.stop();
    node.batch("link del wan1\nroute del default");
    daemon.restart();

    daemon.wait_for_entry("path", "changed", "internet ipv4: no route");
    let entries = daemon.log();
    let objects: Vec<_> = entries.iter().map(|entry| text(&entry["object"])).collect();
    assert_eq!(objects, ["gap", "link", "address", "route", "path"]);
    assert!(entries.iter().all(|entry| entry["actor"]["kind"] == "unknown"), "{entries:?}");
    let input: Value =
        eventually("the action", || fs::read_to_string(node.path("inputs")).ok()?.parse().ok());
    assert_eq!(values(input["changes"].as_array().unwrap()), values(&entries[1..]));
    assert_eq!(input["previous_fingerprint"], *fingerprint);

    daemon.restart();
    eventually_eq("one more gap and nothing else", entries.len() + 1, || daemon.log().len());
}

#[test]
fn a_follower_and_a_cursor_go_on_after_restarts_with_no_loss_or_repeat() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let mut follower = daemon.cli("log --follow --json").start();
    set_mtu(&daemon, 1400);
    for (mtu, signal) in [(1390, Signal::TERM), (1380, Signal::KILL)] {
        follower.pause();
        set_mtu(&daemon, mtu);
        daemon.process.end(signal);
        follower.resume();
        node.ip(&format!("link set wan1 mtu {mtu}"));
        daemon.restart();
    }
    set_mtu(&daemon, 1370);
    let whole = daemon.log();
    eventually("the follower", || {
        follower.stdout().ends_with("\n") && follower.stdout().contains("mtu 1370")
    });
    assert_eq!(follower.end(Signal::TERM).json_lines(), whole);

    for _ in 0..2 {
        for (at, entry) in whole.iter().enumerate() {
            assert_eq!(
                log(&daemon, &format!("--after-cursor {}", text(&entry["cursor"]))),
                whole[at + 1..]
            );
        }
        daemon.process.end(Signal::TERM);
    }
    assert_eq!(cli(&daemon, "log --after-cursor 17").outcome().code, Some(2));
}

#[test]
fn a_cursor_of_another_history_gives_a_gap_and_then_everything() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    [1400, 1390, 1380].into_iter().for_each(|mtu| _ = set_mtu(&daemon, mtu));
    let earlier = daemon.log();
    daemon.stop();
    fs::remove_dir_all(daemon.state_dir()).unwrap();
    daemon.restart();
    [1300, 1290].into_iter().for_each(|mtu| _ = set_mtu(&daemon, mtu));
    for entry in earlier {
        let entries = log(&daemon, &format!("--after-cursor {}", text(&entry["cursor"])));
        assert_eq!((&entries[0]["object"], &entries[1..]), (&json!("gap"), &daemon.log()[..]));
    }
}

#[test]
fn the_daemons_log_as_json_has_the_host_the_findings_and_the_accepts() {
    let node = Node::with_uplinks();
    let launch = Daemon::on(&node).events("ebpf").arg("--log.format=json");
    let mut daemon = launch.clone().start();
    [1400, 1300].into_iter().for_each(|mtu| _ = set_mtu(&daemon, mtu));
    daemon.cli("accept --reason planned").succeed();
    let second = launch.outcome();
    assert_eq!(second.code, Some(2));

    let all = daemon.stop_and_read_stderr() + &second.stderr;
    let lines: Vec<Value> = all.lines().map(|line| line.parse().expect(line)).collect();
    assert!(
        lines.iter().all(|line| line["host"] == node.snapshot()["host"] && line["ts"].is_string())
    );
    let events =
        lines.iter().filter(|line| line["value"].is_string() || line["subject"].is_string());
    let events: Vec<_> =
        events.map(|line| json!([line["msg"], line["old"], line["reason"]])).collect();
    let expected = json!([
        ["change", "mtu 1500", null],
        ["finding_opened", "mtu 1500", null],
        ["change", "mtu 1400", null],
        ["finding_changed", "mtu 1500", null],
        ["accept", null, "planned"],
        ["finding_closed", null, null],
    ]);
    assert_eq!(json!(events), expected);
    assert!(text(&lines.last().unwrap()["msg"]).contains("another netdrift"));
}

#[test]
fn a_reboot_shows_once_even_after_a_power_cut() {
    let node = Node::with_uplinks();
    let mut daemon = Daemon::on(&node).start();
    let is_stored = |daemon: &Daemon| {
        let findings = fs::read_to_string(node.inside(daemon.state_dir().join("findings.json")));
        let boot = node.sh("cat /proc/sys/kernel/random/boot_id").stdout;
        findings.is_ok_and(|findings| findings.contains(boot.trim()))
    };
    for reboots in [false, true, false] {
        eventually("the boot to be stored", || is_stored(&daemon));
        daemon.process.end(Signal::KILL);
        if reboots {
            node.sh(
                "echo another > /run/boot; mount --bind /run/boot /proc/sys/kernel/random/boot_id",
            );
        }
        daemon.restart();
    }
    eventually_eq("the gaps that tell of a reboot", [false, true, false], || {
        let gaps = log(&daemon, "--by nobody");
        values(&gaps).iter().map(|gap| gap.starts_with("the node rebooted ")).collect::<Vec<_>>()
    });
}
