//! Clients that hog the server.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use netdrift_tests::{Daemon, Node, eventually, http, timeout};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::secured::{MUTUAL_TLS, Secured, USERS};

/// Opens 1,000 connections that each send `bytes`, and then neither send nor read.
fn crowd(node: &Node, bytes: &[u8]) -> Vec<TcpStream> {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    let join = |_| {
        let mut stream = TcpStream::connect(("127.0.0.1", Daemon::PORT)).unwrap();
        // The daemon may have dropped this connection already.
        let _ = stream.write_all(bytes);
        stream
    };
    node.enter(|| (0..1000).map(join).collect())
}

/// Checks that `scrape` works during each crowd, and that the daemon's memory and descriptors stay
/// bounded.
fn withstands_crowds(daemon: &Daemon, behaviours: &[&[u8]], scrape: impl Fn() -> bool) {
    let descriptors = format!("/proc/{}/fd", daemon.process.pid());
    let open = || fs::read_dir(&descriptors).unwrap().count();
    let (heap_before, open_before) = (daemon.heap_kib(), open());
    for (round, bytes) in behaviours.iter().chain(behaviours).enumerate() {
        let _crowd = crowd(daemon.node(), bytes);
        assert!(scrape(), "round {round}");
        assert!(open() < open_before + 80, "round {round}: {} open", open());
        let growth = daemon.heap_kib().saturating_sub(heap_before);
        println!("round {round}: {growth} KiB more");
        assert!(growth < 5 * 1024, "round {round}: {growth} KiB more");
    }
}

/// The daemon's threads by their ids, without `reader` and those that it starts for a moment.
fn lasting_threads(daemon: &Daemon) -> BTreeMap<u32, String> {
    let tasks = fs::read_dir(format!("/proc/{}/task", daemon.process.pid())).unwrap().flatten();
    let named = tasks.filter_map(|task| {
        let name = fs::read_to_string(task.path().join("comm")).ok()?.trim().to_owned();
        Some((task.file_name().to_str()?.parse().ok()?, name))
    });
    // A new thread has its parent's name until it has set its own.
    named.filter(|(_, name)| !["call", "reader"].contains(&name.as_str())).collect()
}

#[test]
fn a_thousand_idle_or_slow_clients_block_no_scrape() {
    let daemon = Daemon::on(&Node::with_uplinks()).start();
    let unfinished = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(8000));
    let request = "GET /metrics HTTP/1.1\r\n\r\n";
    let never_read = request.repeat(100);
    let behaviours = ["", &unfinished, request, &never_read].map(str::as_bytes);
    withstands_crowds(&daemon, &behaviours, || daemon.get("/metrics").status == 200);
}

#[test]
fn a_thousand_stalled_handshakes_block_no_scrape() {
    let server = Secured::start(MUTUAL_TLS);
    // A handshake record that announces 16 KiB, and stops just short.
    let stalled = [&[22, 3, 1, 0x40, 0], &[0; 16_000][..]].concat();
    withstands_crowds(&server.daemon, &[b"", &stalled], || {
        server.scrape(&server.ours, &[]).code == Some(0)
    });
}

#[test]
fn a_thousand_wrong_passwords_block_no_scrape() {
    let node = Node::with_uplinks();
    let file = node.write("web.yml", USERS);
    let daemon = Daemon::on(&node).arg("--web.config.file").arg(file).spawn();
    let scrape = || {
        let login = "Authorization: Basic cHJvbWV0aGV1czpjb3JyZWN0IGhvcnNl\r\n";
        let response = http::request(&node, Daemon::PORT, "GET", "/metrics", login, "");
        response.is_ok_and(|response| response.status == 200)
    };
    eventually("the first scrape", scrape);
    let threads = lasting_threads(&daemon);
    assert!(threads.values().any(|name| name == "passwords"), "{threads:?}");
    let wrong = b"GET /metrics HTTP/1.1\r\nAuthorization: Basic cHJvbWV0aGV1czp3cm9uZw==\r\n\r\n";
    withstands_crowds(&daemon, &[wrong], scrape);
    let turned_away = |mut stream: TcpStream| {
        let mut answer = String::new();
        let _ = stream.read_to_string(&mut answer);
        answer.starts_with("HTTP/1.1 429")
    };
    assert!(crowd(&node, wrong).into_iter().any(turned_away));
    assert_eq!(lasting_threads(&daemon), threads);
}

#[test]
fn a_client_that_never_finishes_its_request_is_dropped() {
    let node = Node::empty();
    let _daemon = Daemon::on(&node).start();
    let mut slow = node.enter(|| TcpStream::connect(("127.0.0.1", Daemon::PORT)).unwrap());
    slow.set_read_timeout(Some(timeout())).unwrap();
    slow.write_all(b"GET /metr").unwrap();
    assert_eq!(slow.read(&mut [0]).unwrap(), 0);
}
