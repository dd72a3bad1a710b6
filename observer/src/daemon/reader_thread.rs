//! The thread that reads the kernel and the config, while the loop keeps up with events.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

use anyhow::Result;
use tokio::sync::mpsc::Sender;

use super::decisions::input::Input;
use crate::config::Config;
use crate::model::facts::scope::Scope;
use crate::reader::Reader;
use crate::schedulers;

/// At most one of each kind is ever waiting.
pub(super) enum Job {
    Read(Box<Scope>),
    LoadConfig,
}

pub(super) struct ReaderThread {
    pub(super) reader: Reader,
    pub(super) config_path: Option<PathBuf>,
    pub(super) inputs: Sender<Input>,
    pub(super) configs: Sender<Result<Config>>,
}

impl ReaderThread {
    pub(super) fn run(mut self, jobs: Receiver<Job>) {
        for job in jobs {
            match job {
                Job::Read(scope) => {
                    let _ =
                        self.inputs.blocking_send(Input::Read(Box::new(self.reader.read(&scope))));
                }
                Job::LoadConfig => {
                    let _ = self.configs.blocking_send(load_config(self.config_path.as_deref()));
                }
            }
        }
    }
}

/// Reads the config, with every check that needs no other program.
pub fn load_config(path: Option<&Path>) -> Result<Config> {
    let config = Config::load(path)?;
    schedulers::configured(&config).try_for_each(|scheduler| scheduler.check_settings())?;
    Ok(config)
}
