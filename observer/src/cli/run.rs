//! `netdrift run`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use log::LevelFilter;

use super::options::{ConfigOption, SocketOption, StateOption};
use super::outcome::Outcome;
use crate::kernel::events::Mode;
use crate::{daemon, logging};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOption,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    socket: SocketOption,
    /// Where to serve metrics; `:PORT` is every address of both families
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = ":10947")]
    listen_address: String,
    /// TLS and basic auth, in the Prometheus exporters' format
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config: Option<PathBuf>,
    /// How to learn of changes
    #[arg(long, value_enum, default_value_t)]
    events: Mode,
    /// The least that is logged
    #[arg(long = "log.level", value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = PossibleValuesParser::new(["error", "warn", "info", "debug"])
        .try_map(|level| level.parse::<LevelFilter>()))]
    log_level: LevelFilter,
}

pub fn run(options: Options) -> Result<Outcome> {
    let Options { config, state, socket, listen_address, web_config, events, log_level } = options;
    logging::init(log_level);
    daemon::run(&daemon::Options {
        config: config.config,
        state_dir: state.state_dir,
        socket: socket.socket,
        listen_address,
        web_config,
        events,
    })?;
    Ok(Outcome::Fine)
}
