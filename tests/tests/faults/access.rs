//! Who gets through to the control socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use netdrift_tests::{Daemon, Node, Privilege, Run, eventually, host, lines};

#[test]
fn members_of_the_group_read_the_history_and_no_crowd_keeps_root_out() {
    let node = Node::with_uplinks();
    let daemon = Daemon::on(&node).privilege(Privilege::Nobody(&[])).start();
    node.ip("link set wan1 mtu 1400");
    daemon.wait_for_entry("link", "changed", "mtu 1400");
    let as_user = |groups: &str, command: &str| {
        let mut netdrift = node.command("setpriv");
        netdrift.args(["--reuid=1234", "--regid=1234", groups, Node::NETDRIFT]);
        netdrift.args(command.split(' ')).arg("--socket").arg(daemon.socket());
        netdrift
    };
    let member = |command: &str| as_user("--groups=7,65534", command);
    assert_eq!(as_user("--groups=7", "log").outcome().code, Some(2));
    assert_eq!(member("accept").outcome().code, Some(2));

    let followers: Vec<_> = (0..64).map(|_| member("log --follow").start()).collect();
    eventually("the followers", || {
        followers.iter().all(|follower| follower.stdout().contains("mtu 1400"))
    });
    assert!(member("log --follow").outcome().stderr.contains("limit of 64 followers"));
    assert!(member("log").succeed().stdout.contains("mtu 1400"));

    let connect = || UnixStream::connect(daemon.socket()).unwrap();
    let follow = |mut stream: UnixStream| {
        writeln!(stream, r#"{{"log":{{"follow":true}}}}"#).unwrap();
        assert!(BufReader::new(&stream).lines().next().unwrap().unwrap().contains("mtu 1400"));
        stream
    };
    let _own_followers: Vec<_> = (0..64).map(|_| follow(connect())).collect();
    let _silent: Vec<_> = (0..100).map(|_| connect()).collect();
    daemon.accept();
}

#[test]
fn a_crowd_that_asks_for_a_long_status_takes_little_memory_and_gives_it_back() {
    let node = Node::with_uplinks();
    node.batch(lines(0..3000, |n| format!("route add {} via 198.51.100.1", host(n))));
    let daemon = Daemon::on(&node).start();
    node.ip("link set wan1 down");
    eventually("the outage", || daemon.metric("netdrift_findings") > 3000.0);
    let before = daemon.heap_kib();
    let answer_kib = daemon.cli("status --json").outcome().stdout.len() as u64 / 1024;

    let ask = |_| {
        let mut client = UnixStream::connect(daemon.socket()).unwrap();
        writeln!(client, r#""status""#).unwrap();
        client
    };
    // Every client is answered, though the daemon serves only some at once.
    for mut client in (0..300).map(ask).collect::<Vec<UnixStream>>() {
        let mut start = [0; 9];
        client.read_exact(&mut start).unwrap();
        assert_eq!(&start, br#"{"status""#);
        let used = daemon.heap_kib().saturating_sub(before);
        assert!(used < 3 * answer_kib, "{used} KiB for an answer of {answer_kib} KiB");
    }
    eventually("the memory to return", || daemon.heap_kib() < before + 1024);
}
