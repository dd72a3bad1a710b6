//! Helpers for reading files and running other programs. They are independent of each other, and
//! know nothing about networks.

pub mod command;
pub mod file_stamp;
pub mod pem;
pub mod small_file;
pub mod timed_calls;
