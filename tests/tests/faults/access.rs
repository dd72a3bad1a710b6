//! Who gets through to the control socket.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use netdrift_tests::{Daemon, Node, Privilege, Run, eventually};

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
