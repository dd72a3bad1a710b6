//! The daemon's log, on standard error.

mod events;
mod line;
mod output;

pub use self::events::change;
pub(crate) use self::events::{accept, finding};
pub(crate) use self::line::Format;
pub use self::output::{init, write_in_background};
pub(crate) use self::output::{log_fields, set_format};
