//! Helpers for files and other programs, which know nothing about networks.

pub mod command;
pub mod file_stamp;
pub mod pem;
pub mod small_file;
pub mod timed_calls;
