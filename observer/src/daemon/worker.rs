//! The thread that reads the kernel and the config, while the loop keeps up with events.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

use anyhow::Result;
use tokio::sync::mpsc::Sender;

use super::Input;
use crate::config::Config;
use crate::kernel::reader::Reader;
use crate::model::facts::scope::Scope;
use crate::schedulers;

/// At most one of each kind is ever waiting.
pub enum Job {
    Read(Box<Scope>),
    Reload(Option<PathBuf>),
}

pub fn run(jobs: Receiver<Job>, inbox: &Sender<Input>) {
    let mut reader = Reader::default();
    for job in jobs {
        let _ = inbox.blocking_send(match job {
            Job::Read(scope) => Input::Read(Box::new(reader.read(&scope))),
            Job::Reload(path) => Input::Config(Box::new(load_config(path.as_deref()))),
        });
    }
}

/// Reads the config, with every check that needs no other program.
pub fn load_config(path: Option<&Path>) -> Result<Config> {
    let config = Config::load(path)?;
    schedulers::configured(&config).try_for_each(|scheduler| scheduler.check_settings())?;
    Ok(config)
}
