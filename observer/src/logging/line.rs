//! One line of the log, as logfmt or JSON.

use std::sync::LazyLock;

use jiff::Timestamp;
use log::Level;
use serde_json::Value;

use crate::kernel::machine::host_name;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Logfmt,
    Json,
}

/// A key and its value. A field whose value is null is left out of the line.
pub type Field = (&'static str, Value);

/// Whether standard error is the systemd journal. `JOURNAL_STREAM` must name that very stream,
/// because a child, such as a scheduler's task, inherits the variable wherever its output goes.
static WRITES_TO_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    rustix::fs::fstat(std::io::stderr()).is_ok_and(|stderr| {
        std::env::var("JOURNAL_STREAM") == Ok(format!("{}:{}", stderr.st_dev, stderr.st_ino))
    })
});

impl Format {
    pub(super) fn line(self, level: Level, message: &str, fields: Vec<Field>) -> String {
        // The journal has its own time, and takes the priority from this prefix.
        let priority = WRITES_TO_JOURNAL.then(|| format!("<{}>", syslog_priority(level)));
        let has_time = priority.is_none() || self == Self::Json;
        let start: [Field; 4] = [
            ("ts", has_time.then(|| format!("{:.3}", Timestamp::now())).into()),
            ("level", level.as_str().to_lowercase().into()),
            ("host", (self == Self::Json).then(|| host_name().to_string()).into()),
            ("msg", message.into()),
        ];
        let fields = start.into_iter().chain(fields).filter(|(_, value)| !value.is_null());
        let pairs: Vec<String> = fields.map(|field| self.pair(field)).collect();
        let text = match self {
            Self::Logfmt => pairs.join(" "),
            Self::Json => format!("{{{}}}", pairs.join(",")),
        };
        format!("{}{text}\n", priority.unwrap_or_default())
    }

    fn pair(self, (key, value): Field) -> String {
        match (self, value) {
            (Self::Json, value) => format!("\"{key}\":{value}"),
            (Self::Logfmt, Value::String(text)) => format!("{key}={}", quoted(&text)),
            (Self::Logfmt, Value::Array(items)) => {
                let texts: Vec<&str> = items.iter().filter_map(Value::as_str).collect();
                format!("{key}={}", quoted(&texts.join(",")))
            }
            (Self::Logfmt, value) => format!("{key}={value}"),
        }
    }
}

fn syslog_priority(level: Level) -> libc::c_int {
    match level {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    }
}

/// Quotes and escapes a logfmt value, unless it is a plain word.
fn quoted(text: &str) -> String {
    let is_plain =
        |character: char| character.is_ascii_graphic() && !matches!(character, '"' | '=' | '\\');
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        Value::from(text).to_string()
    }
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
