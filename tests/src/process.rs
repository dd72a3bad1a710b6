//! Child processes: those that run to their end, and those that a guard ends.

use std::fs;
use std::io::{Seek, Write};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::eventually;

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    pub pid: u32,
    /// The exit status, or `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}: {line}"));
        self.stdout.lines().map(parse).collect()
    }
}

/// Ways to run a command.
pub trait Run {
    /// Runs to the end, whatever the exit status.
    fn outcome(&mut self) -> Outcome;
    /// Runs to the end, which must be a success.
    fn succeed(&mut self) -> Outcome;
    /// Starts in the background.
    fn start(&mut self) -> Process;
    /// Sets the standard input.
    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;
    /// The command line, for messages.
    fn words(&self) -> String;
}

impl Run for Command {
    fn outcome(&mut self) -> Outcome {
        let child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let pid = child.id();
        let output = child.wait_with_output().expect("a child's output");
        Outcome {
            pid,
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    fn succeed(&mut self) -> Outcome {
        let outcome = self.outcome();
        assert_eq!(outcome.code, Some(0), "{}: {outcome:#?}", self.words());
        outcome
    }

    fn start(&mut self) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let child = self
            .stdout(stdout.reopen().expect("a temporary file"))
            .stderr(stderr.reopen().expect("a temporary file"))
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        Process { name: self.words(), child, stdout, stderr }
    }

    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(bytes.as_ref()).expect("room for the input");
        file.rewind().expect("a seekable file");
        self.stdin(file)
    }

    fn words(&self) -> String {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        words.join(" ")
    }
}

/// A background process. Dropping it kills it, and shows its last words if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal. Do not call this once the process was seen to end, because its id may then
    /// belong to another.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process exists");
    }

    /// Stops the process, and waits until it has stopped.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        eventually("a stop", || self.status_field("State").starts_with('T'));
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = eventually(&format!("the end of {}", self.name), || self.exit_status());
        Outcome {
            pid: self.pid(),
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// Sends `signal`, unless the process has ended, and waits for its end.
    #[track_caller]
    pub fn end(&mut self, signal: Signal) -> Outcome {
        if self.is_running() {
            self.signal(signal);
        }
        self.wait()
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn children(&self) -> Vec<u32> {
        let parent = format!("PPid:\t{}\n", self.pid());
        let is_child = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/status"))
                .is_ok_and(|status| status.contains(&parent))
        };
        let names = fs::read_dir("/proc").expect("/proc").flatten();
        names
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(is_child)
            .collect()
    }

    /// A field of `/proc/PID/status`.
    pub fn status_field(&self, name: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()));
        let status = status.expect("the process exists");
        let mut fields = status.lines().filter_map(|line| line.split_once(':'));
        let field = fields.find(|(key, _)| *key == name);
        field.expect("a known field").1.trim().to_owned()
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child's status")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These calls fail only if the process has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {}", self.name);
            for output in [self.stdout(), self.stderr()] {
                let skipped = output.lines().count().saturating_sub(60);
                output.lines().skip(skipped).for_each(|l| eprintln!("{l}"));
            }
        }
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}
