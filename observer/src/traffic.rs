//! Walks connections through the node as it is: the watchlist's at each read, and one for `netdrift why`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::kernel::budget::Budget;
use crate::kernel::cgroups::Cgroups;
use crate::kernel::clock::thread_time;
use crate::kernel::live_host::LiveHost;
use crate::kernel::netfilter::live_rules::Freshness;
use crate::kernel::netlink::sock_diag;
use crate::model::facts::basis::Basis;
use crate::model::findings::{Finding, FindingKey};
use crate::model::firewall::subject::Subject;
use crate::model::harm::disturbance::Disturbance;
use crate::model::harm::explanation::{Answer, Memory, Question, explain};
use crate::model::harm::gathering::Gatherer;
use crate::model::harm::sockets::{Census, Established};
use crate::model::harm::survey::Survey;
use crate::model::harm::watchlist::{Deed, Watchlist};
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::section::{FIREWALL, SERVICES};
use crate::model::pair::Pair;
use crate::model::paths::survey::Surveyed;
use crate::model::walk::Walker;
use crate::model::walk::host::{Listener, Transport};
use crate::model::walk::rules::{Facts, Frame, Rules, Snapshot};
use crate::sections::firewall::access::{Access, LACKS_CAPABILITY};
use crate::view::View;

/// To list the node's connections of one family, the kernel walks past those of every family and namespace.
/// What that takes beyond `CHEAP_SAMPLE` is held to one part in this many of a core.
const SAMPLING_PARTS: u32 = 10_000;
const CHEAP_SAMPLE: Duration = Duration::from_millis(5);
/// How often a walk for `why` is tried while commits run into it.
const MAX_TRIES: usize = 3;

/// Makes the survey of each read.
pub struct Surveyor {
    firewall: Option<Arc<Access>>,
    /// The inodes of the daemon's own listeners. Prometheus tells when those are cut off.
    own_sockets: Vec<u64>,
    /// The last sample of connections, for IPv4 and IPv6. It stands until its budget allows another.
    samples: [(Vec<Established>, Budget); 2],
    /// The owner of each listener's cgroup.
    owners: HashMap<u64, Option<Name>>,
}

impl Surveyor {
    pub fn new(firewall: Option<Arc<Access>>, own_sockets: Vec<u64>) -> Self {
        let samples = [(); 2].map(|()| (Vec::new(), Budget::new(Duration::ZERO)));
        Self { firewall, own_sockets, samples, owners: HashMap::new() }
    }

    fn listeners(&self, network: &mut Network) -> Vec<Listener> {
        let mut listeners: Vec<Listener> = Vec::new();
        for transport in Transport::ALL {
            match sock_diag::listeners(*transport, None) {
                Ok(found) => listeners.extend(found),
                Err(_) => {
                    let why = format!(
                        "Services on {transport} are not watched: the kernel has no {transport}_diag"
                    );
                    network.unwatched.entry(SERVICES.into()).or_insert(why);
                }
            }
        }
        listeners
    }

    /// Samples the connections of each family whose budget `may_sample`. Returns whether both were.
    fn sample(&mut self, may_sample: fn(&Budget) -> bool) -> bool {
        let mut is_fresh = true;
        for (family, (sample, budget)) in sock_diag::FAMILIES.into_iter().zip(&mut self.samples) {
            if !may_sample(budget) {
                is_fresh = false;
                continue;
            }
            let started = thread_time();
            *sample = sock_diag::connections(family).unwrap_or_default();
            budget.pay(started + CHEAP_SAMPLE, SAMPLING_PARTS);
        }
        is_fresh
    }

    pub fn survey(
        &mut self,
        (network, reads): (&mut Network, Pair<&Surveyed>),
        old: &Watchlist,
        plumbing: Vec<Deed>,
    ) -> Result<Survey> {
        let is_fresh = self.sample(Budget::is_free);
        let survey = self.walk((network, reads), old, plumbing)?;
        // Only its clients make a blocked service an outage, so an old sample must not say that it has none.
        if !is_fresh && survey.newly_blocks_an_unused_service() {
            self.sample(|_| true);
            return self.walk((network, reads), old, survey.plumbing);
        }
        Ok(survey)
    }

    fn walk(
        &mut self,
        (network, reads): (&mut Network, Pair<&Surveyed>),
        old: &Watchlist,
        plumbing: Vec<Deed>,
    ) -> Result<Survey> {
        let Basis { coverage, scope, .. } = &reads.new.basis;
        let (mut listeners, now) = (self.listeners(network), Timestamp::now());
        let connections: Vec<Established> =
            self.samples.iter().flat_map(|(sample, _)| sample).cloned().collect();
        listeners
            .iter_mut()
            .for_each(|socket| socket.is_own = self.own_sockets.contains(&socket.inode.into()));
        self.owners.retain(|id, _| listeners.iter().any(|socket| socket.cgroup == Some(*id)));
        let (cgroups, owners) = (Cgroups::default(), RefCell::new(&mut self.owners));
        let owner_of =
            |id: u64| owners.borrow_mut().entry(id).or_insert_with(|| cgroups.owner_of(id)).clone();

        let network = &*network;
        let host = LiveHost::open(network, coverage, Some(&listeners))?;
        let facts = network.sections.get(&FIREWALL.into()).into_iter().flat_map(|own| &own.facts);
        let facts: Facts =
            facts.map(|(name, fact)| (name.clone(), fact.value.text.clone())).collect();
        let none = Facts::new();
        let last_facts = old.rules.as_ref().map_or(&none, |last| &last.facts);
        let changed = changed_facts(Pair::new(last_facts, &facts));
        let has_drift = old.accepted_rules.as_ref().is_some_and(|rules| rules.facts != facts);
        let run = |rules: &dyn Rules| {
            let census =
                Census { listeners: &listeners, connections: &connections, owner_of: &owner_of };
            let gatherer = Gatherer {
                network,
                coverage,
                scope,
                census,
                walker: &Walker::new(&host, rules),
                disturbance: Disturbance::between(reads),
                now,
            };
            gatherer.survey(old, plumbing, has_drift)
        };
        let Some(firewall) = self.firewall.as_ref().filter(|_| !scope.ignores_section(FIREWALL))
        else {
            return Ok(run(&Snapshot::default()));
        };
        // Half a reload must not be judged, so the last firewall stands until the new one has settled.
        if let Some(last) =
            old.rules.as_ref().filter(|_| firewall.is_settling() && changed.is_empty())
        {
            let mut survey = run(&**last);
            survey.list.rules = Some(last.clone());
            return Ok(survey);
        }
        let is_unchanged =
            |subject: &Subject| !changed.iter().any(|changed| changed.is_beside(subject));
        let (mut survey, rules) = firewall.with_rules(Freshness::Enough(&is_unchanged), |rules| {
            (run(rules), Snapshot { time: now, facts, ..rules.snapshot() })
        });
        if let Some(last) = &old.rules {
            let (times, generations) = (
                Pair::new(last.time, Timestamp::now()),
                Pair::new(last.generation, rules.generation),
            );
            for block in survey.results.values_mut().flatten() {
                block.writer = block
                    .culprits
                    .first()
                    .and_then(|culprit| firewall.writer_of(culprit, times, generations));
            }
        }
        survey.list.rules = Some(Arc::new(rules));
        Ok(survey)
    }
}

fn changed_facts(Pair { old, new }: Pair<&Facts>) -> Vec<Subject> {
    let names = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name));
    names.filter_map(|name| Subject::parse(name)).collect()
}

/// Answers `netdrift why` for this user. All that the walk meets is asked of the kernel now, and the view
/// only adds what the daemon remembers.
pub fn answer(
    question: &Question,
    user: u32,
    firewall: Option<&Access>,
    view: &View,
) -> Result<Answer> {
    let (host, cgroups) =
        (LiveHost::open(&view.network, &view.coverage, None)?, Cgroups::default());
    let findings: Vec<&Finding> = view.checks.findings();
    let memory = Memory {
        list: &view.watchlist,
        findings: &findings,
        changes: &view.recent_changes,
        owner_of: &|id| cgroups.owner_of(id),
    };
    let dead_gateways = findings.iter().filter_map(|finding| match &finding.key {
        Some(FindingKey::Gateway { device, address }) => Some((device.clone(), *address)),
        _ => None,
    });
    let ask = |rules: &dyn Rules| {
        let mut walker = Walker::new(&host, rules);
        walker.dead_gateways = Some(dead_gateways.clone().collect());
        explain(question, user, &walker, &memory).map_err(anyhow::Error::msg)
    };
    let Some(firewall) = firewall else {
        let frame = Frame { gap: Some(LACKS_CAPABILITY.into()), ..Frame::default() };
        return ask(&Snapshot { frame, ..Snapshot::default() });
    };
    let mut tries = 1..=MAX_TRIES;
    loop {
        let (answer, is_unchanged) =
            firewall.with_rules(Freshness::Exact, |rules| (ask(rules), rules.is_unchanged()));
        if is_unchanged || tries.next() == Some(MAX_TRIES) {
            return answer;
        }
    }
}
