//! The `dns` section: the name servers and search domains of `resolv.conf`.

mod host_file;
mod resolv_conf;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use self::host_file::HostFiles;
use self::resolv_conf::ResolvConf;
use super::interface::{Collector, Node};
use crate::kernel::file_watch::FileWatch;
use crate::model::facts::scope::{OptionalSection, Scope};
use crate::model::network::name::Name;
use crate::model::network::section::{DNS, NAME_SERVERS, Value};
use crate::timed_calls::TimedCalls;

const USUAL_FILE: &str = "/etc/resolv.conf";
/// Where systemd-resolved lists the servers that its stub asks.
const UPSTREAM_FILE: &str = "/run/systemd/resolve/resolv.conf";
/// The file may be on a network mount that has died.
const LONGEST_READ: Duration = Duration::from_secs(5);

pub(crate) struct Dns(TimedCalls);

impl Default for Dns {
    fn default() -> Self {
        Self(TimedCalls::new(LONGEST_READ, 1))
    }
}

impl Collector for Dns {
    fn section(&self) -> &'static str {
        DNS
    }

    fn is_wanted(&self, scope: &Scope) -> bool {
        !scope.ignores_section(OptionalSection::Dns)
    }

    fn places(&self, scope: &Scope) -> Vec<String> {
        vec![scope.resolv_conf.as_deref().unwrap_or(Path::new(USUAL_FILE)).display().to_string()]
    }

    fn read(&mut self, file: &str, node: &Node) -> Result<Vec<(Name, Value)>> {
        let (file, watch) = (file.to_owned(), node.watch.clone());
        let ResolvConf { servers, search } = self.0.run(move || resolver(&file, &watch))??;
        let value = |words: Vec<String>| match words.is_empty() {
            true => Value::of("none"),
            false => Value::of(&words.join(" ")),
        };
        Ok(vec![(NAME_SERVERS.into(), value(servers)), ("search".into(), value(search))])
    }
}

fn resolver(file: &str, watch: &FileWatch) -> Result<ResolvConf> {
    let file = &std::path::absolute(file)?;
    let host = HostFiles::around(file, Path::new(USUAL_FILE), watch);
    let mut own = ResolvConf::parse(&host.read_own(file)?.unwrap_or_default());
    if own.uses_stub()
        && let Some(upstream) = host.read(Path::new(UPSTREAM_FILE))?
    {
        own.replace_stub(ResolvConf::parse(&upstream));
    }
    Ok(own)
}
