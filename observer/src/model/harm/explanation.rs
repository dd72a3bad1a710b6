//! The answer of `netdrift why`: the walk of one connection, and the change behind what blocks it.

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::blame::{cause_of, deed_of_finding, deeds_behind, is_fact_of};
use super::survey::Block;
use super::watchlist::{Deed, Role, Target, Watchlist};
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::facts::key::Key;
use crate::model::findings::{Finding, FindingKey};
use crate::model::firewall::text::line;
use crate::model::history::Entry;
use crate::model::network::name::Name;
use crate::model::network::section::SETTINGS;
use crate::model::walk::Walker;
use crate::model::walk::connection::{Connection, Origin};
use crate::model::walk::host::{Hurdle, RouteQuery, Transport};
use crate::model::walk::outcome::{Layer, Reason, Step, StepResult, Turn, Verdict, Walk};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub transport: Transport,
    pub from: Option<IpAddr>,
    pub to: SocketAddr,
    /// The link on which the connection arrives, if the asker knows better than the subnets do.
    pub link: Option<Name>,
}

/// What `why --json` prints.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub verdict: Verdict,
    pub protocol: Transport,
    /// The source address, if the connection gets one.
    pub from: Option<IpAddr>,
    pub to: SocketAddr,
    pub steps: Vec<AnswerStep>,
    pub cause: Option<AnswerCause>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerStep {
    pub layer: Layer,
    pub result: StepResult,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnswerCause {
    pub time: Timestamp,
    pub subject: String,
    pub actor: Actor,
    /// Whether the change is behind an open finding, so that `status --undo` deals with it.
    pub is_open: bool,
}

/// What the daemon remembers. A command that runs by itself has none of it.
pub struct Memory<'a> {
    pub list: &'a Watchlist,
    pub findings: &'a [&'a Finding],
    /// The latest settled changes, oldest first.
    pub changes: &'a [Entry],
    /// Finds the unit, pod or container that a cgroup stands for.
    pub owner_of: &'a dyn Fn(u64) -> Option<Name>,
}

/// Answers for the connection of this user. The error says what is wrong with the question.
pub fn explain(
    question: &Question,
    user: u32,
    walker: &Walker,
    memory: &Memory,
) -> Result<Answer, String> {
    let connection = connection(question, user, walker, memory.list)?;
    let walk = walker.walk(&connection);
    let describe = |step: &Step| {
        let more = match &step.reason {
            Reason::Listener { cgroup, .. } => {
                cgroup.and_then(memory.owner_of).map(|owner| format!(", {owner}"))
            }
            _ => step
                .place()
                .and_then(|place| walker.rule_text(place))
                .map(|rule| format!(": {}", without_chain(&rule))),
        };
        AnswerStep {
            layer: step.layer(),
            result: step.result,
            detail: format!("{step}{}", more.unwrap_or_default()),
        }
    };
    // Later packets mostly repeat the first two, and a reply's arrival on the node says nothing new.
    let is_shown = |step: &&Step| match (step.turn, &step.reason) {
        _ if step.result != StepResult::Ok => true,
        (Turn::Reply, Reason::Local(_)) => false,
        (turn, _) => matches!(turn, Turn::First | Turn::Reply),
    };
    let mut steps: Vec<AnswerStep> = walk.steps.iter().filter(is_shown).map(describe).collect();
    steps.dedup_by(|step, earlier| {
        step.detail == earlier.detail
            && std::mem::replace(&mut earlier.result, step.result) != StepResult::Blocked
    });
    let cause = cause(&connection, &walk, walker, memory);
    Ok(Answer {
        verdict: walk.verdict,
        protocol: question.transport,
        from: walk.source,
        to: question.to,
        steps,
        cause,
    })
}

/// A step names its chain already.
fn without_chain(rule: &str) -> &str {
    rule.strip_prefix("-A ")
        .map_or(rule, |rest| rest.split_once(' ').map_or("", |(_, options)| options))
}

fn connection(
    question: &Question,
    user: u32,
    walker: &Walker,
    list: &Watchlist,
) -> Result<Connection, String> {
    let (Question { transport, from, to, link }, host) = (question, walker.host);
    let mut connection = Connection {
        from: *from,
        origin: Origin::Node { user },
        ..Connection::from_node(*transport, *to)
    };
    let probes = || {
        list.watches
            .iter()
            .flat_map(|(target, watch)| watch.probes.iter().map(move |probe| (target, probe)))
    };
    connection.needs.listener = true;
    let harmed = list.harmed().flat_map(|(_, watch, _)| &watch.probes);
    connection.needs.destination_nat = harmed.map(|probe| &probe.connection).any(|known| {
        known.needs.destination_nat && (known.transport, known.to) == (*transport, *to)
    });
    connection.needs.exits =
        probes().flat_map(|(_, probe)| probe.connection.needs.exits.clone()).collect();
    let Some(from) = from.filter(|from| link.is_some() || !host.is_local(*from)) else {
        connection.needs.leaves_node = probes().any(|(target, probe)| {
            let known = &probe.connection;
            target.is_way_out()
                && probe.has_passed == Some(true)
                && known.needs.leaves_node
                && known.to.ip() == to.ip()
        });
        return Ok(connection);
    };
    // A guest whose address is not known is like the one that stands for it.
    let arrival = Origin::of_packet(from, to.ip(), host);
    let is_its = |target: &Target, origin: &Origin| match (target, &arrival, origin) {
        (Target::Workload { address, .. }, ..) if *address == from => true,
        (
            Target::Workload { address, .. },
            Some(Origin::Link { link, .. }),
            Origin::Link { link: bridge, .. },
        ) => {
            link == bridge && address.is_ipv6() == from.is_ipv6() && list.watches[target].is_guessed
        }
        _ => false,
    };
    let ways_out = probes().filter(|(target, probe)| {
        probe.role == Role::ToInternet && is_its(target, &probe.connection.origin)
    });
    let way_out = ways_out
        .min_by_key(|(target, _)| list.watches[*target].is_guessed)
        .map(|(_, probe)| &probe.connection);
    let (link, port) = match (link, way_out.map(|known| &known.origin).or(arrival.as_ref())) {
        (Some(link), _) => {
            (host.link_named(link).ok_or(format!("there is no link {link}"))?.name.clone(), None)
        }
        (None, Some(Origin::Link { link, port } | Origin::Bridged { bridge: link, port })) => {
            (link.clone(), port.clone())
        }
        _ => {
            return Err(format!(
                "no link leads to {from} or to {}; name one with --interface",
                to.ip()
            ));
        }
    };
    let addresses = host
        .link_named(&link)
        .filter(|link| link.is_bridge())
        .map(|bridge| host.addresses(Some(bridge.id)));
    let is_on_bridge = |ip: IpAddr| {
        addresses.iter().flat_map(|all| all.iter()).any(|address| address.id.cidr.contains(&ip))
    };
    let is_bridged = !host.is_local(to.ip())
        && ((is_on_bridge(from) && is_on_bridge(to.ip()))
            || way_out.is_some_and(|known| matches!(known.origin, Origin::Bridged { .. })));
    connection.needs.ends_here = host
        .listeners_on(*transport, to.port())
        .unwrap_or_default()
        .iter()
        .any(|socket| socket.address == *to);
    connection.origin = if is_bridged {
        Origin::Bridged { bridge: link, port }
    } else {
        Origin::Link { link, port }
    };
    // The NAT that a workload had for the Internet was also that for whatever leaves by the same link.
    if let Some(known) = way_out.filter(|known| known.needs.source_nat) {
        let exit = |to: IpAddr| Some(host.route(RouteQuery::to(to)).ok()?.hops.first()?.link);
        let has_lost_nat = matches!(
            walker.walk(known).obstacle().map(|step| &step.reason),
            Some(Reason::NoSourceNat { .. })
        );
        connection.needs.source_nat =
            has_lost_nat && !is_bridged && exit(to.ip()) == exit(known.to.ip());
    }
    Ok(connection)
}

fn cause(
    connection: &Connection,
    walk: &Walk,
    walker: &Walker,
    memory: &Memory,
) -> Option<AnswerCause> {
    let obstacle = walk.obstacle()?;
    let answer = |Cause { time, actor }: Cause, subject: String, is_open: bool| AnswerCause {
        time,
        subject,
        actor,
        is_open,
    };
    if let Reason::Hurdle(Hurdle { link, control, .. }) = &obstacle.reason {
        let key = FindingKey::Fact(Key::in_section(&SETTINGS.into(), &control.of(link)));
        let finding = memory.findings.iter().find(|finding| finding.key.as_ref() == Some(&key))?;
        let cause = Cause { time: finding.time(), actor: finding.actor.clone() };
        return Some(answer(cause, finding.subject.clone(), true));
    }
    // The change that added the very rule is the surest answer, since a chain's finding has only its last actor.
    let added = || {
        let place = obstacle.place()?;
        let (subject, line) =
            (place.chain.subject().to_string(), format!("+ {}", walker.rule_text(place)?));
        let is_its = |key: Option<&_>, diff: &[String]| {
            key.is_some_and(|key| is_fact_of(key, &subject)) && diff.contains(&line)
        };
        let entry =
            memory.changes.iter().rev().find(|entry| is_its(entry.key.as_ref(), &entry.diff))?;
        let is_open = memory.findings.iter().any(|finding| {
            is_its(finding.change().as_ref().map(|change| &change.key), &finding.diff)
        });
        Some(answer(Cause { time: entry.time, actor: entry.actor.clone() }, subject, is_open))
    };
    let harmed = || {
        let is_like = |known: &Connection| match (&known.origin, &connection.origin) {
            (Origin::Node { .. }, Origin::Node { .. }) => known.to.ip() == connection.to.ip(),
            _ => known.from == connection.from || known.to == connection.to,
        };
        let is_same_obstacle = |known: &Connection| {
            walker.walk(known).obstacle().is_some_and(|other| {
                other.layer() == obstacle.layer() && other.to_string() == obstacle.to_string()
            })
        };
        let (_, _, harm) = memory.list.harmed().find(|(_, watch, _)| {
            watch.probes.iter().any(|probe| {
                probe.has_passed == Some(true)
                    && is_like(&probe.connection)
                    && is_same_obstacle(&probe.connection)
            })
        })?;
        Some(answer(harm.cause.clone(), harm.changed_thing()?, true))
    };
    let drifted = || {
        let culprits = memory
            .list
            .accepted_rules
            .as_ref()
            .map(|accepted| walker.culprits(accepted, connection, walk));
        let mut block = Block::new(connection, walk, culprits.unwrap_or_default())?;
        if let Some(place) = obstacle.place().filter(|_| block.culprits.is_empty()) {
            // After a restart, only the finding's own lines can show that the rule or the policy is new.
            let (subject, line) = (place.chain.subject(), walker.rule_text(place));
            let is_new = |known: &String| match (known.strip_prefix("+ "), &line) {
                (Some(added), Some(line)) => added == line.as_str(),
                (Some(added), None) => line::drops_by_default(added),
                (None, _) => false,
            };
            memory.findings.iter().find(|finding| {
                finding.subject == subject.to_string() && finding.diff.iter().any(is_new)
            })?;
            block.culprits.push(subject);
        }
        let deeds: Vec<Deed> =
            memory.findings.iter().copied().filter_map(deed_of_finding).collect();
        let found = deeds_behind(&block, None, &deeds);
        Some(answer(cause_of(&block, &found)?, found.first()?.change().subject(), true))
    };
    added().or_else(harmed).or_else(drifted)
}
