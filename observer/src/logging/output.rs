//! Writes log lines to standard error.

use std::io::Write as _;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use log::{Level, LevelFilter, Log, Metadata, Record};

use super::line::{Field, Format};

/// How many bytes may wait while the reader of standard error is stalled. Further lines are
/// dropped.
const MAX_WAITING_BYTES: usize = 16 << 20;

enum Output {
    Line(String),
    Flush(SyncSender<()>),
}

struct Logger {
    format: OnceLock<Format>,
    /// The queue to the writing thread, once that runs. `waiting_bytes` keeps it bounded.
    queue: OnceLock<mpsc::Sender<Output>>,
    waiting_bytes: AtomicUsize,
    dropped: AtomicUsize,
}

static LOGGER: Logger = Logger {
    format: OnceLock::new(),
    queue: OnceLock::new(),
    waiting_bytes: AtomicUsize::new(0),
    dropped: AtomicUsize::new(0),
};

pub fn init(level: LevelFilter) {
    if log::set_logger(&LOGGER).is_ok() {
        log::set_max_level(level);
    }
}

pub fn set_format(format: Format) {
    let _ = LOGGER.format.set(format);
}

/// Starts a thread that writes all later lines, so that a stalled reader holds nothing else up.
pub fn write_in_background() -> std::io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().name("log".into()).spawn(move || {
        for output in receiver {
            match output {
                Output::Line(line) => {
                    write(&line);
                    LOGGER.waiting_bytes.fetch_sub(line.len(), Ordering::Relaxed);
                }
                Output::Flush(done) => drop(done.send(())),
            }
            if let dropped @ 1.. = LOGGER.dropped.swap(0, Ordering::Relaxed) {
                let count = vec![("count", dropped.into())];
                write(&format_line(Level::Warn, "log lines were dropped", count));
            }
        }
    })?;
    let _ = LOGGER.queue.set(sender);
    Ok(())
}

fn write(line: &str) {
    let _ = std::io::stderr().write_all(line.as_bytes());
}

fn format_line(level: Level, message: &str, fields: Vec<Field>) -> String {
    LOGGER.format.get().copied().unwrap_or_default().line(level, message, fields)
}

pub fn log_fields(level: Level, message: &str, fields: Vec<Field>) {
    if level > log::max_level() {
        return;
    }
    let line = format_line(level, message, fields);
    match LOGGER.queue.get() {
        None => write(&line),
        Some(_) if LOGGER.waiting_bytes.load(Ordering::Relaxed) > MAX_WAITING_BYTES => {
            LOGGER.dropped.fetch_add(1, Ordering::Relaxed);
        }
        Some(queue) => {
            LOGGER.waiting_bytes.fetch_add(line.len(), Ordering::Relaxed);
            let _ = queue.send(Output::Line(line));
        }
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // Libraries log only when debugging: aya warns of things that the daemon explains better.
        metadata.target().starts_with("netdrift") || log::max_level() >= Level::Debug
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            log_fields(record.level(), &record.args().to_string(), Vec::new());
        }
    }

    fn flush(&self) {
        let (done, wait) = mpsc::sync_channel(1);
        if self.queue.get().is_some_and(|queue| queue.send(Output::Flush(done)).is_ok()) {
            let _ = wait.recv_timeout(Duration::from_secs(1));
        }
    }
}
