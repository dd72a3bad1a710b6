//! The `reader` and `logins` threads. They make slow calls for the event loop, so that the loop
//! keeps up with events meanwhile.

use std::sync::mpsc::Receiver;

use tokio::sync::mpsc::Sender;

use super::decisions::effect::ReadRequest;
use super::decisions::finished_read::FinishedRead;
use super::decisions::input::Input;
use crate::checks::interface::{Check, CheckResult};
use crate::kernel::users::user_name;
use crate::model::findings::kind::FindingKind;
use crate::reader::Reader;

/// Answers each request with a read of the network and the results of the health checks. The
/// controller asks for one read at a time, so the queue needs no bound.
pub(super) fn read_on_request(
    mut reader: Reader,
    mut checks: Vec<(FindingKind, Box<dyn Check>)>,
    requests: Receiver<Box<ReadRequest>>,
    inputs: &Sender<Input>,
) {
    for request in requests {
        let ReadRequest { scope, baseline, effort, reread, full_dumps } = *request;
        let baseline = baseline.as_ref().map(|baseline| &baseline.network);
        let answer = reader.read_with(&scope, baseline, effort, reread.as_ref(), full_dumps);
        let read = FinishedRead::new(answer, &scope, |network, coverage| {
            let results = checks.iter_mut().map(|(kind, check)| CheckResult {
                kind: kind.clone(),
                faults: check.run(network, coverage, &scope),
            });
            results.collect()
        });
        let _ = inputs.blocking_send(Input::Read(Box::new(read)));
    }
}

/// Answers each login uid with its user's name. A directory service can make this slow.
pub(super) fn look_up_logins(uids: Receiver<u32>, inputs: &Sender<Input>) {
    for uid in uids {
        let name = user_name(uid).unwrap_or_else(|error| {
            log::warn!("cannot look user {uid} up: {error}");
            None
        });
        let _ = inputs.blocking_send(Input::LoginName(uid, name));
    }
}
