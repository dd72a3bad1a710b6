//! The daemon's log, on standard error.
//!
//! `events` chooses the fields for changes, accepts and findings, `line` formats fields as logfmt
//! or JSON, and `output` writes the lines.

mod events;
mod line;
mod output;

pub use self::events::{accept, change, finding};
pub use self::line::Format;
pub use self::output::{init, log_fields, set_format, write_in_background};
