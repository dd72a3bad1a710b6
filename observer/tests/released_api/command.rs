//! What `netdrift::command` held in the release.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::time::Duration;

use netdrift::command::{self, Failure};

module!(netdrift::command);
traits! { Failure: Debug, Display, Error, PartialEq, Send, Sync; }
variants! {
    Failure::TimedOut(Duration);
    Failure::Failed(String);
}
async_calls! {
    command::run(words: &[String], input: &[u8], timeout: Duration) -> Result<(), Failure>;
}
