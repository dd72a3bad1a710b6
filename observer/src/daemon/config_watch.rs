//! Asks for a reload when the config file has changed.
//!
//! It polls, since a ConfigMap is replaced by swapping a link that is not the file's own.

use std::thread::sleep;
use std::time::Duration;

use tokio::sync::mpsc::Sender;

use super::decisions::input::Input;
use crate::file_stamp::FileStamp;

const INTERVAL: Duration = Duration::from_secs(5);
/// A file that is still being written may be valid and yet incomplete.
const UNCHANGED_FOR: Duration = Duration::from_secs(1);

/// `loaded` is from just before the config in use was read.
pub(super) fn run(mut loaded: FileStamp, inputs: &Sender<Input>) {
    while !inputs.is_closed() {
        sleep(INTERVAL);
        let present = loaded.renewed();
        if present == loaded {
            continue;
        }
        sleep(UNCHANGED_FOR);
        if !present.has_changed() {
            loaded = present;
            let _ = inputs.blocking_send(Input::Reload);
        }
    }
}
