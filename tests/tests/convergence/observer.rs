//! One daemon, with a follower of its history, and the upsets that it has to take.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use netdrift_tests::{Daemon, Node, Process, Run, Signal, Value};

use super::past::QuietPoints;

pub struct Observer {
    pub events: &'static str,
    pub daemon: Daemon,
    pub quiet_points: QuietPoints,
    follower: Child,
    printed: BufReader<File>,
    /// The start of a line that the follower has not finished.
    line: String,
    accepts: Vec<Process>,
}

fn follow(daemon: &Daemon, events: &str) -> (Child, BufReader<File>) {
    let path = daemon.node().write(&format!("{events}.log"), "");
    let mut log = daemon.cli("log --follow --json");
    let follower = log.stdout(File::create(&path).unwrap()).stderr(Stdio::null()).spawn().unwrap();
    (follower, BufReader::new(File::open(path).unwrap()))
}

impl Observer {
    pub fn start(node: &Node, events: &'static str, port: u16, config: &str) -> Self {
        let daemon = Daemon::on(node).named(events, port).events(events).config(config).start();
        let (follower, printed) = follow(&daemon, events);
        Self {
            events,
            daemon,
            quiet_points: QuietPoints::default(),
            follower,
            printed,
            line: String::new(),
            accepts: Vec::new(),
        }
    }

    pub fn new_entries(&mut self) -> Vec<Value> {
        let mut entries: Vec<Value> = Vec::new();
        while self.printed.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            entries.push(std::mem::take(&mut self.line).parse().unwrap());
        }
        entries
    }

    pub fn begin_accept(&mut self) {
        self.accepts.push(self.daemon.cli("accept --force").start());
    }

    pub fn end_accepts(&mut self) {
        for mut accept in self.accepts.drain(..) {
            let outcome = accept.wait();
            assert_eq!(outcome.code, Some(0), "{outcome:?}");
        }
    }

    pub fn restart(&mut self, signal: Signal) {
        self.end_accepts();
        if signal == Signal::KILL {
            self.quiet_points.wait_until_stored(&self.daemon);
        }
        self.daemon.process.end(signal);
        self.daemon.restart();
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        let _ = self.follower.kill();
        let _ = self.follower.wait();
    }
}
