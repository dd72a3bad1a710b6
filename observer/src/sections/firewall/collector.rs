//! Hands each read of the node the firewall as it last stood still.

use std::any::Any;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::access::{Access, LACKS_CAPABILITY};
use super::back_ends::BackEnds;
use super::watcher::{Order, Shared, Watcher};
use crate::kernel::events::Events;
use crate::kernel::machine::boot_id;
use crate::kernel::netfilter::channel::{Channel, SharedChannel};
use crate::kernel::netfilter::live_rules::LEGACY_IS_HIDDEN;
use crate::kernel::waker::Waker;
use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::firewall::context::FirewallContext;
use crate::model::firewall::settling::Settled;
use crate::model::firewall::subject::BackEnd;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::section::{Blip, FIREWALL, SectionValue};
use crate::sections::collector::{Collector, Extent, Node};

/// How long a read of the node waits for the firewall's thread.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The collector of a process that may not read the firewall.
struct Unwatched;

impl Collector for Unwatched {
    fn unwatched(&self) -> Option<String> {
        Some(LACKS_CAPABILITY.into())
    }
}

/// The collector of a process that could not start its child.
struct Broken(String);

impl Collector for Broken {
    fn locations(&self, _: &Scope) -> Vec<String> {
        BackEnd::ALL.iter().map(BackEnd::to_string).collect()
    }

    fn read(&mut self, _: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
        Err(anyhow!("{}", self.0))
    }
}

struct Rulesets {
    access: Arc<Access>,
    shared: Arc<Shared>,
    /// The watcher, for as long as it has no thread. A command runs it by itself.
    watcher: Option<Watcher>,
    is_in_daemon: bool,
    boot: Name,
    /// The patterns that the watcher works with, or `None` while it rests.
    ignored: Option<Vec<NamePattern>>,
    /// The firewall for the read in progress, or why there is none.
    settled: Result<Arc<Settled>, String>,
    has_changed: bool,
}

pub(super) fn open() -> Box<dyn Collector> {
    let open = |channel: Result<Channel>| -> Result<Rulesets> {
        let (shared, channel) = (Shared::new()?, SharedChannel::new(channel?));
        let watcher = Some(Watcher::new(shared.clone(), BackEnds::new(channel.clone()))?);
        Ok(Rulesets {
            access: Arc::new(Access::new(channel, shared.clone())),
            shared,
            watcher,
            is_in_daemon: false,
            boot: boot_id(),
            ignored: None,
            settled: Ok(Arc::default()),
            has_changed: true,
        })
    };
    match Channel::open().map(open) {
        None => Box::new(Unwatched),
        Some(Err(error)) => Box::new(Broken(format!("{error:#}"))),
        Some(Ok(rulesets)) => Box::new(rulesets),
    }
}

impl Rulesets {
    fn read_now(&mut self, ignored: &[NamePattern]) -> Result<()> {
        // The thread starts only now, since it must not inherit the daemon's capabilities.
        if let Some(watcher) = self.watcher.take_if(|_| self.is_in_daemon) {
            std::thread::Builder::new().name(FIREWALL.into()).spawn(|| watcher.run())?;
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.read_now(ignored);
            return Ok(());
        }
        let (answer, answered) = mpsc::sync_channel(1);
        self.shared.order(Order::Read(ignored.to_vec(), answer));
        match answered.recv_timeout(READ_TIMEOUT) {
            Err(mpsc::RecvTimeoutError::Timeout) => {
                Err(anyhow!("it was not read within {READ_TIMEOUT:?}"))
            }
            _ => Ok(()),
        }
    }
}

impl Collector for Rulesets {
    fn lend(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        Some(self.access.clone())
    }

    fn waker(&mut self, events: &Events) -> Option<Box<dyn Waker>> {
        self.is_in_daemon = true;
        self.watcher.as_mut()?.hooks = events.writer_hooks();
        Some(Box::new(self.shared.clone()))
    }

    fn prepare(&mut self, node: &Node) {
        let ignored =
            Some(&node.scope.ignored_chains).filter(|_| !node.scope.ignores_section(FIREWALL));
        let has_new_config = self.ignored.as_ref() != ignored;
        self.ignored = ignored.cloned();
        let read = match ignored {
            Some(ignored)
                if has_new_config
                    || node.is_final
                    || !self.is_in_daemon
                    || self.settled.is_err() =>
            {
                self.read_now(ignored)
            }
            None if has_new_config => {
                self.shared.order(Order::Rest);
                Ok(())
            }
            _ => Ok(()),
        };
        let settled =
            read.map(|()| self.shared.lock().settling.settled()).map_err(|error| error.to_string());
        self.has_changed =
            !matches!((&self.settled, &settled), (Ok(old), Ok(new)) if Arc::ptr_eq(old, new));
        self.settled = settled;
    }

    fn locations(&self, _: &Scope) -> Vec<String> {
        let is_watched = |back_end: &&BackEnd| {
            self.settled.iter().all(|settled| settled.back_ends.contains_key(back_end))
        };
        BackEnd::ALL.iter().filter(is_watched).map(BackEnd::to_string).collect()
    }

    fn unwatched(&self) -> Option<String> {
        let is_watched =
            self.settled.iter().all(|settled| settled.back_ends.contains_key(&BackEnd::Legacy));
        (!is_watched).then(|| LEGACY_IS_HIDDEN.into())
    }

    fn extent(&mut self, _: &str, _: &Node) -> Extent {
        if self.has_changed { Extent::Everything } else { Extent::Nothing }
    }

    fn read(&mut self, location: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
        let settled = self.settled.clone().map_err(anyhow::Error::msg)?;
        let state = BackEnd::from_word(location)
            .and_then(|back_end| settled.back_ends.get(&back_end))
            .context("it was not read")?;
        match &state.error {
            Some(why) => Err(anyhow!("{why}")),
            None => Ok(state.content.facts.clone().into_iter().collect()),
        }
    }

    fn cause(&mut self, fact: &Name) -> Option<Cause> {
        self.settled.as_ref().ok()?.causes.get(fact).cloned()
    }

    fn blips(&self) -> Arc<[Blip]> {
        self.settled.as_ref().map(|settled| settled.blips.clone()).unwrap_or_default()
    }

    fn complete(&mut self, network: &mut Network, _: &Coverage) -> Result<()> {
        let ignored = self.ignored.iter().flatten().map(|pattern| pattern.as_str().to_owned());
        let mut context = FirewallContext {
            boot: self.boot.clone(),
            ignored: ignored.collect(),
            ..FirewallContext::default()
        };
        let states = self.settled.iter().flat_map(|settled| settled.back_ends.values());
        states.for_each(|state| context.layout.add(&state.content.layout));
        network.firewall = Arc::new(context);
        Ok(())
    }
}

impl Drop for Rulesets {
    fn drop(&mut self) {
        self.shared.order(Order::End);
    }
}
