//! The daemon's log, on standard error.

mod events;
mod line;
mod output;

pub use self::events::{accept, change, finding};
pub use self::line::Format;
pub use self::output::{init, log_fields, set_format, write_in_background};
