//! `netdrift wait` blocks until networks, interfaces or addresses are ready. It needs no daemon: it
//! reads the network itself, and reads it again after each relevant netlink event.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::options::{ConfigOption, StateOption};
use super::outcome::{Outcome, complain};
use crate::config::{Config, did_you_mean, misspelt_interface, values};
use crate::kernel::events::{Events, Mode};
use crate::model::attribution::relevance::Relevance;
use crate::model::attribution::tracker::ChangeTracker;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::pattern::NamePattern;
use crate::model::network::section::FIREWALL;
use crate::model::network::{AddressState, Network};
use crate::model::paths::egress::{Egress, Exit};
use crate::model::reads::debounce::PERIODIC_READ;
use crate::model::requirements::declarations::DeclaredNetwork;
use crate::model::requirements::resolved::NetworkState;
use crate::reader::Reader;
use crate::schedulers::{Awaited, WaitOptions};

const MAX_EVENTS_PER_BATCH: usize = 512;
/// How long a default network of IPv6 alone waits for IPv4. A router's advertisement often comes
/// before the DHCP lease, and a scheduler that starts in between never sees the lease.
const WAIT_FOR_IPV4: Duration = Duration::from_secs(15);
const NO_DEFAULT: &str =
    "the default network is not ready: no default route has a working link and an address";

#[derive(clap::Args)]
#[command(after_help = "With none of --network, --interface and --address, it waits for every \
                        declared network.")]
pub struct Options {
    /// A [[network]] from the config; may be repeated
    #[arg(long, value_name = "NAME")]
    network: Vec<String>,
    /// An interface that must be up, with a usable address that is not link-local; may be repeated
    #[arg(long, value_name = "LINK", value_parser = values::parse::<NamePattern>)]
    interface: Vec<NamePattern>,
    /// An address that must be usable here, or a network that must hold one; may be repeated
    #[arg(long, value_parser = parse_address)]
    address: Vec<IpNet>,
    /// Give up after this long, such as 90s [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    #[command(flatten)]
    scheduler: WaitOptions,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    config: ConfigOption,
}

fn parse_address(text: &str) -> Result<IpNet, String> {
    values::parse::<IpAddr>(text).map(IpNet::from).or_else(|_| values::parse(text))
}

/// Parses a duration. A bare number means seconds, as it does for timeout(1) and systemd.
fn parse_timeout(text: &str) -> Result<Duration, String> {
    values::parse(text).or_else(|error| {
        values::parse(&format!("{text}s")).ok().filter(|_| text.parse::<f64>().is_ok()).ok_or(error)
    })
}

pub fn run(options: &Options) -> Result<Outcome> {
    let started = Instant::now();
    let mut config = options.config.load()?;
    let awaited = options.scheduler.awaited(&options.state.state_dir, &config)?;
    let mut default_network = matches!(awaited, Awaited::Unknown(_)).then(DefaultNetwork::default);
    config.scope.declared.networks = wanted_networks(options, &config, awaited)?;
    config.scope.ignored_sections.push(FIREWALL.into());
    let scope = Arc::new(config.scope);
    // The subscription starts before the first read, so that no change falls between the two.
    let mut events = Events::open(Mode::Netlink, &[])?;
    let (mut reader, mut tracker) = (Reader::default(), ChangeTracker::new(scope.clone(), false));
    loop {
        tracker.begin_read();
        let remaining = options
            .timeout
            .map_or(PERIODIC_READ, |timeout| timeout.saturating_sub(started.elapsed()));
        let mut next_read = Instant::now() + remaining.min(PERIODIC_READ);
        let missing: Vec<String> = match reader.read(&scope)?.into_complete() {
            Ok(network) => {
                let (coverage, network) = (Coverage::new(&network, &scope), Arc::new(network));
                tracker.settle(network.clone(), &coverage, Timestamp::now());
                let mut missing = not_ready(&scope.declared.resolve(&network, &coverage).networks);
                if let Some(default) = &mut default_network
                    && !default.is_ready(&network, &coverage, remaining.is_zero())
                {
                    next_read = default.ipv6_suffices_at.map_or(next_read, |at| at.min(next_read));
                    missing.push(NO_DEFAULT.into());
                }
                missing
            }
            // The read is incomplete, so the tracker cannot judge events against it. Telling the
            // tracker that events were lost makes any further event start another read.
            Err(error) => {
                tracker.lose_events();
                vec![format!("{error:#}")]
            }
        };
        if missing.is_empty() {
            return Ok(Outcome::Fine);
        }
        if remaining.is_zero() {
            complain(&format!(
                "timed out after {:?}; {}",
                options.timeout.unwrap_or_default(),
                missing.join("; ")
            ));
            return Ok(Outcome::NotFine);
        }
        wait_for_change(&mut events, &mut tracker, next_read)?;
    }
}

/// The wait for a default route of either family.
#[derive(Default)]
struct DefaultNetwork {
    /// When to stop waiting for IPv4. It is set while IPv6 has a usable default route.
    ipv6_suffices_at: Option<Instant>,
}

impl DefaultNetwork {
    /// `is_last_read` says that the time is up, so that IPv6 alone will do.
    fn is_ready(&mut self, network: &Network, coverage: &Coverage, is_last_read: bool) -> bool {
        let (Egress { ipv4, ipv6 }, now) = (&network.egress, Instant::now());
        self.ipv6_suffices_at = is_usable(ipv6.as_ref(), network, coverage)
            .then(|| self.ipv6_suffices_at.unwrap_or(now + WAIT_FOR_IPV4));
        is_usable(ipv4.as_ref(), network, coverage)
            || self.ipv6_suffices_at.is_some_and(|at| at <= now || is_last_read)
    }
}

/// Whether the default route leads out of a working link, from an address that is not link-local.
fn is_usable(exit: Option<&Exit>, network: &Network, coverage: &Coverage) -> bool {
    exit.is_some_and(|Exit { device, source }| {
        network.link_named(device).is_some_and(|link| coverage.is_usable(link))
            && source.and_then(|ip| network.address(ip)).is_some_and(|address| {
                address.state == AddressState::Ready && !address.is_link_local()
            })
    })
}

/// Returns a message for each network that is not ready. If several networks have the same name, it
/// is enough that one of them is ready.
fn not_ready(states: &[NetworkState]) -> Vec<String> {
    let is_ready = |name: &str| states.iter().any(|state| state.name == name && state.ready);
    let missing = states.iter().filter(|state| !is_ready(&state.name));
    missing
        .filter_map(|state| {
            Some(format!("{} is not ready: {}", state.name, state.problem.as_ref()?))
        })
        .collect()
}

/// Expresses everything that the options ask for as declared networks. Their names are the ones
/// that the message for a timeout shows.
fn wanted_networks(
    options: &Options,
    config: &Config,
    awaited: Awaited,
) -> Result<Vec<DeclaredNetwork>> {
    let declared = &config.scope.declared.networks;
    let titled = |network: &DeclaredNetwork| DeclaredNetwork {
        name: format!("network {}", network.name),
        ..network.clone()
    };
    let mut wanted: Vec<DeclaredNetwork> = Vec::new();
    for name in &options.network {
        wanted.push(
            declared.iter().find(|network| network.name == name.trim()).map(titled).with_context(
                || {
                    let hint =
                        did_you_mean(name, declared.iter().map(|network| network.name.as_str()));
                    format!(
                        "no [[network]] in the config is named `{name}`{}",
                        hint.map(|hint| format!("; {hint}")).unwrap_or_default()
                    )
                },
            )?,
        );
    }
    for pattern in &options.interface {
        if let Some(hint) = misspelt_interface(pattern) {
            complain(&format!("warning: `{}` may match nothing; {hint}", pattern.as_str()));
        }
        wanted.push(DeclaredNetwork {
            name: format!("interface {}", pattern.as_str()),
            interface: Some(pattern.clone()),
            cidr: None,
        });
    }
    wanted.extend(options.address.iter().map(|cidr| DeclaredNetwork {
        name: format!("address {cidr}"),
        interface: None,
        cidr: Some(*cidr),
    }));
    if wanted.is_empty() {
        wanted.extend(declared.iter().map(titled));
    }
    match awaited {
        Awaited::Networks(networks) => wanted.extend(networks),
        // The scheduler's networks are unknown until its agent has run once. That is only a
        // warning, since an error would hold back the agent's first start.
        Awaited::Unknown(why) => complain(&why),
        Awaited::NotAsked => ensure!(
            !wanted.is_empty(),
            "nothing to wait for: give --network, --interface or --address, or declare a \
             [[network]] in the config"
        ),
    }
    Ok(wanted)
}

/// Blocks until a relevant change happens, events are lost or the deadline passes.
fn wait_for_change(
    events: &mut Events,
    tracker: &mut ChangeTracker,
    deadline: Instant,
) -> Result<()> {
    let mut changed = false;
    while let Some(remaining) = deadline.checked_duration_since(Instant::now()).filter(|_| !changed)
    {
        match poll(&mut [PollFd::new(events, PollFlags::IN)], Some(&Timespec::try_from(remaining)?))
        {
            Err(rustix::io::Errno::INTR) => continue,
            polled => polled?,
        };
        events.drain(MAX_EVENTS_PER_BATCH, |event| {
            changed |= tracker.observe(&event) == Relevance::Change
        })?;
        changed |= events.take_lost()? > 0;
    }
    Ok(())
}
