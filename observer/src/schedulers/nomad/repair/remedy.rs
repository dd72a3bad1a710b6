//! The two ways to make the agent look at the network again.

use std::time::Duration;

use crate::config::NomadConfig;
use crate::model::words::words;

words! {
    Remedy { Reload = "reload", Restart = "restart" }
}

impl Remedy {
    pub fn command(self, config: &NomadConfig) -> Option<&[String]> {
        let command = match self {
            Self::Reload => &config.reload_command,
            Self::Restart => &config.restart_command,
        };
        command.as_ref().map(|command| &command.0[..])
    }

    /// How long a problem must last. A device that is being made again should not cost a restart.
    pub fn hold(self) -> Duration {
        Duration::from_secs(match self {
            Self::Reload => 1,
            Self::Restart => 10,
        })
    }

    pub fn max_per_hour(self) -> usize {
        match self {
            Self::Reload => 12,
            Self::Restart => 3,
        }
    }
}
