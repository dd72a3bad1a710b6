//! Runs the real daemon on a thread, for the tests of the example section and the example check.
//!
//! The daemon needs no privilege here. It reads the network of the machine that runs the tests, and
//! its config ignores that network.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::start::{Options, run_until, runtime};
use crate::kernel::events::Mode;
use crate::serve::protocol::Request;

/// The address that the daemon listens on. On 127.0.0.1, another test could take the port before
/// the daemon binds it.
const HOST: &str = "127.0.109.47";
/// How long a test waits. It is well under a minute, so the periodic read cannot make a test pass.
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Daemon {
    socket: PathBuf,
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<anyhow::Result<()>>)>,
}

impl Daemon {
    /// Starts a daemon with its files in `folder`. `ignored` holds more entries for
    /// `ignore.sections`.
    pub fn start(folder: &Path, ignored: &str) -> Self {
        Self::start_with(folder, ignored, "")
    }

    pub fn start_with(folder: &Path, ignored: &str, more_config: &str) -> Self {
        let address = TcpListener::bind((HOST, 0)).unwrap().local_addr().unwrap();
        let config = format!(
            "baseline.settle = '0s'\nfleet.group = 'test'\nrequire.cni_paths = []\n{more_config}\n\
             [ignore]\ninterfaces = ['*']\nsections = ['dns', 'firewall', 'sysctl', 'paths', {ignored}]"
        );
        fs::write(folder.join("config"), config).unwrap();
        let socket = folder.join("socket");
        let options = Options {
            config: Some(folder.join("config")),
            state_dir: folder.join("state"),
            socket: socket.clone(),
            listen_addresses: vec![address.to_string()],
            allowed: Default::default(),
            web_config: None,
            events: Mode::Netlink,
            auto_reload: false,
            is_supervised: false,
            machine_id_file: folder.join("machine-id"),
        };
        let (stop, stopped) = oneshot::channel::<()>();
        let thread = thread::spawn(move || {
            runtime()?.block_on(run_until(async { _ = stopped.await }, &options))
        });
        wait_until(|| thread.is_finished() || UnixStream::connect(&socket).is_ok());
        assert!(!thread.is_finished(), "{:?}", thread.join());
        Self { socket, address, running: Some((stop, thread)) }
    }

    pub fn ask(&self, request: Value) -> Vec<Value> {
        let mut stream = UnixStream::connect(&self.socket).unwrap();
        writeln!(stream, "{request}").unwrap();
        BufReader::new(stream).lines().map(|line| line.unwrap().parse().unwrap()).collect()
    }

    pub fn status(&self) -> Value {
        self.ask(json!(Request::Status))[0]["status"].take()
    }

    pub fn accept(&self) -> Value {
        self.ask(json!(Request::AcceptDrift(Box::default())))[0]["acceptance"].take()
    }

    /// Returns the status once it meets the condition.
    pub fn wait_for(&self, condition: impl Fn(&Value) -> bool) -> Value {
        wait_until(|| condition(&self.status()));
        self.status()
    }

    /// Scrapes the daemon and returns the line with this metric and these labels, or panics.
    pub fn series(&self, metric: &str, labels: &str) -> String {
        let (mut stream, mut text) = (TcpStream::connect(self.address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut text).unwrap();
        let line = text.lines().find(|line| line.starts_with(metric) && line.contains(labels));
        line.unwrap_or_else(|| panic!("no {metric} with {labels} in {text}")).to_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().unwrap().unwrap();
        }
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "it did not happen within {TIMEOUT:?}");
        thread::sleep(Duration::from_millis(10));
    }
}
