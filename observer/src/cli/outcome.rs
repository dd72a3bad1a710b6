//! How a command ends.

use std::io::Write;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Fine,
    /// Drift, a difference, a failed check or a time-out.
    NotFine,
    /// An error that has been reported.
    Failed,
}

impl Outcome {
    pub(crate) fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::NotFine }
    }
}

pub(crate) fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "netdrift: {message}");
}
