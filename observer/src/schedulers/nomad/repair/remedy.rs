//! The two repairs that make the agent fingerprint the network again: a reload and a restart.

use std::time::Duration;

use crate::config::NomadConfig;
use crate::model::words::words;

words! {
    Remedy { Reload = "reload", Restart = "restart" }
}

impl Remedy {
    /// The configured command for this remedy. Without a command, the remedy is not permitted.
    pub fn command(self, config: &NomadConfig) -> Option<&[String]> {
        let command = match self {
            Self::Reload => &config.reload_command,
            Self::Restart => &config.restart_command,
        };
        command.as_ref().map(|command| &command.0[..])
    }

    pub fn any_is_permitted(config: &NomadConfig) -> bool {
        Self::ALL.iter().any(|remedy| remedy.command(config).is_some())
    }

    /// How long a problem must last before this remedy runs. A restart waits longer, so that a
    /// device which is merely being recreated does not cause one.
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
