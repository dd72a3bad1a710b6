//! The `dns` section: the name servers and search domains of `resolv.conf`.
//!
//! `host_file` finds and reads the host's file, even from a container. `resolv_conf` parses it
//! as glibc does, with the help of `lines` and `server`. `resolver` says which entries are in use.

mod host_file;
mod lines;
mod resolv_conf;
mod resolver;
mod server;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ipnet::IpNet;

use self::host_file::{HostFile, HostFiles};
use self::resolver::Resolver;
use super::collector::{Collector, Node};
use super::description::Description;
use crate::kernel::file_watch::FileWatch;
use crate::model::baseline::adoption::details::Drift;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::SectionFacts;
use crate::model::network::Network;
use crate::model::network::list_reading::NO_ENTRIES;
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
        let servers = present.section_value(DNS, &NAME_SERVERS.into());
        drift.iter().any(|change| match (&change.key, change.action) {
            (Key::Address(_, cidr, _), Action::Added) => leased.contains(cidr),
            (Key::Address(..), _) => servers.is_none_or(|servers| servers.as_str() == NO_ENTRIES),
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
        Some(format!(
            "it was {old}. Put that back in resolv.conf, or in the config of the program that writes that file"
        ))
    }
}

struct ResolverFiles(TimedCalls);

impl Collector for ResolverFiles {
    fn locations(&self, scope: &Scope) -> Vec<String> {
        vec![scope.resolv_conf.as_deref().unwrap_or(Path::new(USUAL_FILE)).display().to_string()]
    }

    fn read(&mut self, file: &str, node: &Node) -> Result<Vec<(Name, SectionValue)>> {
        let (file, watch) = (file.to_owned(), node.watch.clone());
        let resolver = self.0.run(move || read_resolver(&file, &watch))??;
        Ok(vec![
            (NAME_SERVERS.into(), resolver.name_servers()),
            ("search".into(), resolver.search()),
        ])
    }
}

/// Reads `resolv.conf`, and the servers behind systemd-resolved's stub if the file names that.
fn read_resolver(file: &str, watch: &FileWatch) -> Result<Resolver> {
    let file = &std::path::absolute(file)?;
    let host = HostFiles::for_file(file, Path::new(USUAL_FILE), watch);
    let HostFile { path, content, obstacle } = host.read_configured(file)?;
    let mut resolver =
        Resolver::new(&content, obstacle.map(|why| format!("{} {why}", file.display())));
    resolver.is_from_resolved = path.ends_with(UPSTREAM_FILE.trim_start_matches('/'));
    if resolver.names_stub() {
        let upstream = host.read(Path::new(UPSTREAM_FILE))?;
        if upstream.obstacle.is_none() {
            resolver.set_upstream(&upstream.content);
        }
    }
    Ok(resolver)
}
