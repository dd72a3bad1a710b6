//! `netdrift run` sets up logging and runs the daemon.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipnet::IpNet;
use log::LevelFilter;

use super::options::{ConfigOption, SocketOption, StateOption};
use super::outcome::Outcome;
use crate::config::values;
use crate::kernel::events::Mode;
use crate::kernel::machine;
use crate::logging::Format;
use crate::serve::web::Allowed;
use crate::{daemon, logging};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    config: ConfigOption,
    /// Reload the config whenever its file has changed
    #[arg(long = "config.auto-reload")]
    auto_reload: bool,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    socket: SocketOption,
    /// Where to serve metrics; `:PORT` is every address of both families; may be repeated
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = ":10947")]
    listen_addresses: Vec<String>,
    /// An address or network that may connect, beside this node and private ones; may be repeated
    #[arg(long = "web.allow", value_name = "CIDR", value_delimiter = ',')]
    #[arg(value_parser = values::parse::<IpNet>)]
    allowed: Vec<IpNet>,
    /// TLS and basic auth, in the Prometheus exporters' format
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config: Option<PathBuf>,
    /// How to learn of changes
    #[arg(long, value_enum, default_value_t)]
    events: Mode,
    /// Something restarts the daemon when it ends, so it may end to get its firewall reader back
    #[arg(long)]
    supervised: bool,
    /// What tells this machine's state from a copy of another's; it may be absent
    #[arg(long, value_name = "FILE", default_value = machine::ID_FILE)]
    machine_id_file: PathBuf,
    /// The least that is logged
    #[arg(long = "log.level", value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = PossibleValuesParser::new(["error", "warn", "info", "debug"])
        .try_map(|level| level.parse::<LevelFilter>()))]
    log_level: LevelFilter,
    /// How each line of the log is written
    #[arg(long = "log.format", value_name = "FORMAT", value_enum, default_value_t)]
    log_format: Format,
}

pub fn run(options: Options) -> Result<Outcome> {
    logging::set_format(options.log_format);
    logging::init(options.log_level);
    let result = daemon::run(&daemon::Options {
        config: options.config.config,
        state_dir: options.state.state_dir,
        socket: options.socket.socket,
        listen_addresses: options.listen_addresses,
        allowed: Allowed(options.allowed),
        web_config: options.web_config,
        events: options.events,
        auto_reload: options.auto_reload,
        is_supervised: options.supervised,
        machine_id_file: options.machine_id_file,
    });
    match result {
        // The error goes through the logger, since a collector of JSON logs would drop a plain
        // line.
        Err(error) if options.log_format == Format::Json => {
            log::error!("{error:#}");
            log::logger().flush();
            Ok(Outcome::Failed)
        }
        result => result.map(|()| Outcome::Fine),
    }
}
