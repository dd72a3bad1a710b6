//! The thread that reads the kernel, while the loop keeps up with events.

use std::sync::mpsc::Receiver;

use tokio::sync::mpsc::Sender;

use super::decisions::effect::ReadRequest;
use super::decisions::finished_read::FinishedRead;
use super::decisions::input::Input;
use crate::reader::Reader;

/// At most one request is ever waiting.
pub(super) fn run(
    mut reader: Reader,
    requests: Receiver<Box<ReadRequest>>,
    inputs: &Sender<Input>,
) {
    for request in requests {
        let ReadRequest { scope, effort, reread, walks } = *request;
        let answer = reader.read_with(&scope, effort, reread.as_ref(), walks);
        let _ = inputs.blocking_send(Input::Read(Box::new(FinishedRead::of(answer, &scope))));
    }
}
