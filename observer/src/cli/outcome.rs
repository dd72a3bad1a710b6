//! How a command ends.

use std::io::Write;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Fine,
    /// Drift, a difference, a failed check or a time-out.
    NotFine,
    /// An error that has been reported.
    Failed,
}

impl Outcome {
    pub fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::NotFine }
    }
}

pub fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "netdrift: {message}");
}
