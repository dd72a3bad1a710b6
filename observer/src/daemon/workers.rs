//! The `reader` and `names` threads. They make slow calls for the event loop, so that the loop
//! keeps up with events meanwhile.

use std::sync::mpsc::Receiver;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tokio::sync::mpsc::Sender;

use super::decisions::effect::ReadRequest;
use super::decisions::finished_read::FinishedRead;
use super::decisions::input::Input;
use crate::checks::interface::{Check, CheckResult, CheckType, Node};
use crate::kernel::cgroups::Cgroups;
use crate::kernel::pods;
use crate::kernel::users::user_name;
use crate::model::attribution::actor::ActorId;
use crate::model::harm::survey::Survey;
use crate::model::network::section::PATHS;
use crate::model::owners::learnt::Withdrawal;
use crate::model::pair::Pair;
use crate::reader::Reader;
use crate::traffic::Surveyor;

/// Answers each request with a read of the network, its survey and the results of the health checks. The
/// controller asks for one read at a time, so the queue needs no bound.
pub(super) fn read_on_request(
    (mut reader, mut surveyor): (Reader, Surveyor),
    mut checks: Vec<(&'static CheckType, Box<dyn Check>)>,
    requests: Receiver<Box<ReadRequest>>,
    inputs: &Sender<Input>,
) {
    for request in requests {
        let ReadRequest {
            scope,
            baseline,
            effort,
            earlier,
            summaries,
            is_final,
            watchlist,
            plumbing,
            open_faults,
        } = *request;
        let baseline = baseline.as_ref().map(|baseline| &baseline.network);
        reader.is_final = is_final;
        let last = earlier.surveyed.clone();
        let answer = reader.read_with(&scope, baseline, effort, earlier);
        let summary = summaries.new.or_nearer(&summaries.old, &answer.1.basis);
        let read = FinishedRead::new(answer, summary, |network, surveyed| {
            let node = Node {
                network,
                coverage: &surveyed.basis.coverage,
                scope: &scope,
                open: &open_faults,
            };
            let results = checks
                .iter_mut()
                .map(|(check, running)| CheckResult { check, faults: running.run(&node) });
            let results = results.collect();
            for (check, running) in &checks {
                network.unwatched.extend(running.unwatched().map(|why| (check.kind.into(), why)));
            }
            let survey = match scope.ignores_section(PATHS) {
                true => Survey { plumbing, ..Survey::default() },
                false => {
                    surveyor.survey((network, Pair::new(&last, surveyed)), &watchlist, plumbing)?
                }
            };
            let cgroups = Cgroups::default();
            let given_up = scope.learnt.withdrawals().filter(|(_, by)| has_exited(by, &cgroups));
            let given_up = given_up.map(|(address, _)| address).collect();
            Ok((results, Survey { given_up, ..survey }))
        });
        let _ = inputs.blocking_send(Input::Read(Box::new(read)));
    }
}

/// Whether the program behind a withdrawal is known to have exited. A daemon in a pod sees no other pod's
/// pids, and so goes by the container.
fn has_exited(Withdrawal { pid, container, .. }: &Withdrawal, cgroups: &Cgroups) -> bool {
    match pid.and_then(|pid| Pid::from_raw(pid.cast_signed())) {
        Some(pid) => test_kill_process(pid) == Err(Errno::SRCH),
        None => container.as_ref().is_some_and(|id| cgroups.has_ended(id)),
    }
}

/// Answers each id with the name of its user or pod. A directory service can make this slow.
pub(super) fn look_up_names(ids: Receiver<ActorId>, inputs: &Sender<Input>) {
    let mut last_failure: Option<String> = None;
    for id in ids {
        let name = match &id {
            ActorId::Login(uid) => {
                user_name(*uid).map_err(|error| format!("cannot look user {uid} up: {error}"))
            }
            ActorId::Pod(uid) => pods::name(uid)
                .map_err(|error| format!("cannot name pods by {}: {error}", pods::FOLDER)),
        };
        if let Err(why) = &name
            && last_failure.replace(why.clone()).as_ref() != Some(why)
        {
            log::warn!("{why}");
        }
        let _ = inputs.blocking_send(Input::Name(id, name.unwrap_or_default()));
    }
}
