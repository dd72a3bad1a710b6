//! What was in `view`.

pub use crate::kernel::event_status::{EventSource, EventStatus, Hook, HookStatus, Reason};
pub use crate::schedulers::report::Report as NomadReport;
