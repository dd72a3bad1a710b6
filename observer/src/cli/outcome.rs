//! The outcome of a command, which decides the exit status.

use std::io::Write;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Fine,
    /// The command found drift, a difference or a failed check, or it timed out.
    NotFine,
    /// The command failed, and has already reported the error.
    Failed,
    /// `why` cannot tell whether the connection passes.
    Unknown,
}

impl Outcome {
    pub fn fine_if(condition: bool) -> Self {
        if condition { Self::Fine } else { Self::NotFine }
    }
}

/// Writes a message to standard error.
pub fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "netdrift: {message}");
}
