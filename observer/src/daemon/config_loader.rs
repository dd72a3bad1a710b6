//! Loads the config for the daemon, and watches its file for `--config.auto-reload`. Loading has a
//! timeout, so that a file that hangs cannot block the daemon.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc::Sender;

use super::decisions::input::Input;
use crate::config::{Config, DEFAULT_PATH};
use crate::os::file_stamp::FileStamp;
use crate::os::timed_calls::TimedCalls;
use crate::schedulers;

const LOAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How many loads may hang at once. A load may hang for ever on a file that is then replaced, so
/// one stuck load must not block later reloads.
const MAX_STUCK: usize = 32;
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
/// How long a changed file must stay unchanged before it is loaded. A file that is still being
/// written may be valid and yet incomplete.
const UNCHANGED_FOR: Duration = Duration::from_secs(1);

pub(super) struct ConfigLoader {
    path: Option<PathBuf>,
    calls: TimedCalls,
}

impl ConfigLoader {
    pub(super) fn new(path: Option<PathBuf>) -> Self {
        Self { path, calls: TimedCalls::new(LOAD_TIMEOUT, MAX_STUCK) }
    }

    pub(super) fn load(&mut self) -> Result<Config> {
        let path = self.path.clone();
        let shown = self.path.as_deref().unwrap_or(Path::new(DEFAULT_PATH)).display();
        self.calls
            .run(move || load_config(path.as_deref()))
            .with_context(|| format!("cannot read the config {shown}, or a file that it names"))?
    }

    /// Answers each request with a newly loaded config. The controller asks for one load at a time,
    /// so the queue needs no bound.
    pub(super) fn serve(mut self, requests: Receiver<()>, configs: &Sender<Result<Config>>) {
        for () in requests {
            let _ = configs.blocking_send(self.load());
        }
    }
}

/// Loads the config, and makes every check of it that needs no other program.
pub fn load_config(path: Option<&Path>) -> Result<Config> {
    let config = Config::load(path)?;
    schedulers::configured(&config).try_for_each(|scheduler| scheduler.check_settings())?;
    Ok(config)
}

/// Asks for a reload whenever the config file has changed. `loaded` is the file's stamp from just
/// before the config in use was read.
pub(super) fn watch(mut loaded: FileStamp, inputs: &Sender<Input>) {
    while !inputs.is_closed() {
        sleep(WATCH_INTERVAL);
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
