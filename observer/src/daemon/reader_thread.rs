//! The thread that reads the kernel, while the loop keeps up with events.

use std::sync::mpsc::Receiver;

use tokio::sync::mpsc::Sender;

use super::decisions::effect::ReadRequest;
use super::decisions::input::Input;
use crate::reader::Reader;

/// At most one request is ever waiting.
pub(super) fn run(
    mut reader: Reader,
    requests: Receiver<Box<ReadRequest>>,
    inputs: &Sender<Input>,
) {
    for request in requests {
        let reading = reader.read_with(&request.scope, request.effort);
        let _ = inputs.blocking_send(Input::Read(Box::new(reading)));
    }
}
