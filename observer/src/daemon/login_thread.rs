//! The thread that looks the names of logins up.

use std::sync::mpsc::Receiver;

use tokio::sync::mpsc::Sender;

use super::decisions::input::Input;
use crate::kernel::users::user_name;

pub(super) fn run(uids: Receiver<u32>, inputs: &Sender<Input>) {
    for uid in uids {
        let name = user_name(uid).unwrap_or_else(|error| {
            log::warn!("cannot look user {uid} up: {error}");
            None
        });
        let _ = inputs.blocking_send(Input::LoginName(uid, name));
    }
}
