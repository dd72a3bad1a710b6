//! What `netdrift::daemon` held in the release.

use std::path::{Path, PathBuf};

use netdrift::config::Config;
use netdrift::daemon::{self, Options};
use netdrift::kernel::events::Mode;

module!(netdrift::daemon);
traits! { Options: Send, Sync; }
fields! {
    Options { config: Option<PathBuf> }
    Options { state_dir: PathBuf }
    Options { socket: PathBuf }
    Options { listen_address: String }
    Options { web_config: Option<PathBuf> }
    Options { events: Mode }
}
functions! {
    daemon::load_config: fn(Option<&Path>) -> anyhow::Result<Config>;
    daemon::run: fn(&Options) -> anyhow::Result<()>;
}
