//! The `dns` section: the name servers and search domains of `resolv.conf`.
//!
//! `host_file` finds and reads the host's file, even from a container, and `resolv_conf` parses it.

mod host_file;
mod resolv_conf;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ipnet::IpNet;

use self::host_file::HostFiles;
use self::resolv_conf::ResolvConf;
use super::collector::{Collector, Node};
use super::description::Description;
use crate::kernel::file_watch::FileWatch;
use crate::model::baseline::adoption::details::Drift;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::SectionFacts;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::section::{DNS, NAME_SERVERS, SectionValue};
use crate::model::pair::Pair;
use crate::model::paths::path::Purpose;
use crate::os::timed_calls::TimedCalls;

const USUAL_FILE: &str = "/etc/resolv.conf";
/// Where systemd-resolved lists the servers that its stub asks.
const UPSTREAM_FILE: &str = "/run/systemd/resolve/resolv.conf";
/// How long reading the files may take. They may be on a network mount that has died.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Dns;

impl Description for Dns {
    fn name(&self) -> &'static str {
        DNS
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::new(ResolverFiles(TimedCalls::new(READ_TIMEOUT, 1)))
    }

    /// Name servers come and go with a DHCP lease. So the section waits if the drift adds a leased
    /// address, or removes or changes an address while there is no name server.
    fn waits_for(&self, drift: &Drift, present: &Network) -> bool {
        let leased = present.addresses.values().filter(|address| address.valid_for.is_some());
        let leased: HashSet<IpNet> = leased.map(|address| address.id.cidr).collect();
        drift.iter().any(|change| match (&change.key, change.action) {
            (Key::Address(_, cidr, _), Action::Added) => leased.contains(cidr),
            (Key::Address(..), _) => present.name_servers().next().is_none(),
            _ => false,
        })
    }

    fn destination_purpose(&self) -> Option<Purpose> {
        Some(Purpose::NameServer)
    }

    fn describe_drift(&self, fact: &Name, change: &Change) -> String {
        let Pair { old, new } = change.texts().map(Option::unwrap_or_default);
        format!("The resolver's `{fact}` changed from `{old}` to `{new}`")
    }

    fn summary(&self, facts: &SectionFacts) -> Option<String> {
        facts.get(&NAME_SERVERS.into()).map(|servers| format!("name servers: {servers}"))
    }

    fn why_no_undo(&self, change: &Change) -> Option<String> {
        let (old, _) = change.old_and_new();
        Some(format!("another program may write the resolver's file; it was {old}"))
    }
}

struct ResolverFiles(TimedCalls);

impl Collector for ResolverFiles {
    fn locations(&self, scope: &Scope) -> Vec<String> {
        vec![scope.resolv_conf.as_deref().unwrap_or(Path::new(USUAL_FILE)).display().to_string()]
    }

    fn read(&mut self, file: &str, node: &Node) -> Result<Vec<(Name, SectionValue)>> {
        let (file, watch) = (file.to_owned(), node.watch.clone());
        let ResolvConf { servers, search } =
            self.0.run(move || read_resolv_conf(&file, &watch))??;
        let value = |words: Vec<String>| match words.is_empty() {
            true => SectionValue::new("none"),
            false => SectionValue::new(&words.join(" ")),
        };
        Ok(vec![(NAME_SERVERS.into(), value(servers)), ("search".into(), value(search))])
    }
}

/// Reads `resolv.conf`, and replaces systemd-resolved's stub with the servers behind it.
fn read_resolv_conf(file: &str, watch: &FileWatch) -> Result<ResolvConf> {
    let file = &std::path::absolute(file)?;
    let host = HostFiles::for_file(file, Path::new(USUAL_FILE), watch);
    let mut parsed = ResolvConf::parse(&host.read_configured(file)?.unwrap_or_default());
    if parsed.uses_stub()
        && let Some(upstream) = host.read(Path::new(UPSTREAM_FILE))?
    {
        parsed.replace_stub(ResolvConf::parse(&upstream));
    }
    Ok(parsed)
}
