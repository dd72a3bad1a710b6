//! Log lines in logfmt on standard error.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::model::history::Entry;

/// Messages with this target are logfmt fields already.
const FIELDS: &str = "netdrift::fields";
/// How much may wait for a reader of standard error that has stalled.
const MOST_WAITING_BYTES: usize = 16 << 20;

enum Output {
    Line(String),
    Flush(SyncSender<()>),
}

struct Logger {
    /// Bounded by `waiting_bytes`.
    queue: OnceLock<mpsc::Sender<Output>>,
    waiting_bytes: AtomicUsize,
    dropped: AtomicUsize,
}

static LOGGER: Logger = Logger {
    queue: OnceLock::new(),
    waiting_bytes: AtomicUsize::new(0),
    dropped: AtomicUsize::new(0),
};

/// Children inherit the variable, whatever their own standard error is, as a scheduler's tasks do.
static WRITES_TO_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    let own =
        rustix::fs::fstat(std::io::stderr()).map(|own| format!("{}:{}", own.st_dev, own.st_ino));
    own.is_ok_and(|own| std::env::var("JOURNAL_STREAM") == Ok(own))
});

pub fn init(level: LevelFilter) {
    if log::set_logger(&LOGGER).is_ok() {
        log::set_max_level(level);
    }
}

/// From here on a thread does the writing, so that a stalled reader holds nothing else up.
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
                write(&line_of(
                    Level::Warn,
                    &format!("msg=\"log lines were dropped\" count={dropped}"),
                ));
            }
        }
    })?;
    let _ = LOGGER.queue.set(sender);
    Ok(())
}

fn write(line: &str) {
    let _ = std::io::stderr().write_all(line.as_bytes());
}

fn line_of(level: Level, fields: &str) -> String {
    let name = level.as_str().to_lowercase();
    if *WRITES_TO_JOURNAL {
        // The journal has its own time, and takes the priority from this prefix.
        let priority = [3, 4, 6, 7, 7][level as usize - 1];
        format!("<{priority}>level={name} {fields}\n")
    } else {
        format!("ts={:.3} level={name} {fields}\n", Timestamp::now())
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // aya warns of things that the daemon then explains better.
        metadata.target().starts_with("netdrift") || log::max_level() >= Level::Debug
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = record.args().to_string();
        let line = line_of(
            record.level(),
            &if record.target() == FIELDS { message } else { format!("msg={}", quoted(&message)) },
        );
        match self.queue.get() {
            None => write(&line),
            Some(_) if self.waiting_bytes.load(Ordering::Relaxed) > MOST_WAITING_BYTES => {
                self.dropped.fetch_add(1, Ordering::Relaxed);
            }
            Some(queue) => {
                self.waiting_bytes.fetch_add(line.len(), Ordering::Relaxed);
                let _ = queue.send(Output::Line(line));
            }
        }
    }

    fn flush(&self) {
        let (done, wait) = mpsc::sync_channel(1);
        if self.queue.get().is_some_and(|queue| queue.send(Output::Flush(done)).is_ok()) {
            let _ = wait.recv_timeout(Duration::from_secs(1));
        }
    }
}

fn quoted(text: &str) -> String {
    let is_plain =
        |character: char| character.is_ascii_graphic() && !matches!(character, '"' | '=' | '\\');
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        serde_json::Value::from(text).to_string()
    }
}

/// One line for one settled change.
pub fn change(entry: &Entry) {
    let actor = &entry.actor;
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let (pid, uid) = (number(actor.pid), number(actor.uid));
    let mut line = format!("msg=change object={} action={}", entry.object_name(), entry.action);
    for (key, value) in [
        ("device", entry.device.as_deref()),
        ("value", Some(&entry.value)),
        ("old", entry.old.as_deref()),
        ("actor", Some(actor.kind.as_str())),
        ("comm", actor.comm.as_deref()),
        ("pid", pid.as_deref()),
        ("uid", uid.as_deref()),
        ("parent", actor.parent.as_deref()),
        ("unit", actor.unit.as_deref()),
        ("container", actor.container.as_deref()),
    ] {
        if let Some(value) = value {
            let _ = write!(line, " {key}={}", quoted(value));
        }
    }
    log::info!(target: FIELDS, "{line}");
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_name_cannot_forge_a_field_or_a_line() {
        assert_eq!(quoted("eth0"), "eth0");
        assert_eq!(quoted("x\" pid=1\n"), r#""x\" pid=1\n""#);
    }
}
