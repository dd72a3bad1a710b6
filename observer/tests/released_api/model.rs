//! What `netdrift::model` held in the release.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::Deref;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use jiff::Timestamp;
use netdrift::config::values::FromTyped;
use netdrift::model::actor::{Actor, ActorKind};
use netdrift::model::attribution::Attribution;
use netdrift::model::baseline::{Baseline, BaselineState};
use netdrift::model::change::{self, Action, Change, Object};
use netdrift::model::coverage::{self, Coverage};
use netdrift::model::debounce::{self, Debounce, Timing};
use netdrift::model::declared::{
    Declared, DeclaredNetwork, Floating, FloatingMode, FloatingState, Holding, NetworkState,
    Resolved,
};
use netdrift::model::doubt::{Incomplete, Unexplained};
use netdrift::model::entry::{Cause, Entry};
use netdrift::model::event::{Content, Event, EventKind, Item, Message, Verb};
use netdrift::model::fact::{self, Fact, Facts, Key, Property, RouteKey};
use netdrift::model::finding::{Check, Checks, Finding, Severity, Source};
use netdrift::model::hits::Hits;
use netdrift::model::limits::{Limit, LimitExceeded};
use netdrift::model::mirror::{self, Effect, Origin};
use netdrift::model::name::Name;
use netdrift::model::network::{
    Address, AddressId, AddressScope, AddressState, BridgeSupport, Egress, Exit, Host, Link,
    LinkId, Network,
};
use netdrift::model::relevance::{self, Relevance};
use netdrift::model::requirements;
use netdrift::model::rest::Rest;
use netdrift::model::route::{self, Hop, Nexthop, Route, RouteKind, Slot};
use netdrift::model::rule::{self, Rule, RuleAction};
use netdrift::model::scope::{self, NamePattern, Scope};
use netdrift::model::snapshot::{self, LinkSummary, Snapshot};
use netdrift::model::story::{Step, Story};
use netdrift::model::witness::{Causes, Settlement, Witness};
use serde::Serialize;
use serde::de::DeserializeOwned;

module!(netdrift::model);

module!(netdrift::model::actor);
traits! {
    ActorKind: Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Actor: Clone, Debug, Default, DeserializeOwned, Display, PartialEq, Send, Serialize, Sync;
}
fields! {
    Actor { kind: ActorKind }
    Actor { pid: Option<u32> }
    Actor { comm: Option<Name> }
    Actor { uid: Option<u32> }
    Actor { parent: Option<Name> }
    Actor { parent_pid: Option<u32> }
    Actor { unit: Option<Name> }
    Actor { container: Option<Name> }
}
struct_updates! { Actor; }
variants! {
    ActorKind::Process;
    ActorKind::Kernel;
    ActorKind::Unknown;
}
constants! { ActorKind::ALL: &[ActorKind]; }
functions! {
    ActorKind::as_str: fn(ActorKind) -> &'static str;
    Actor::kernel: fn() -> Actor;
    Actor::unknown: fn() -> Actor;
    Actor::is_process: fn(&Actor) -> bool;
    Actor::label: fn(&Actor) -> &str;
    Actor::reduced: fn(&Actor) -> Actor;
    Actor::in_cgroup: fn(Actor, &[Name]) -> Actor;
}

module!(netdrift::model::attribution);
traits! { Attribution: Default, Send, Sync; }
functions! {
    Attribution::actor_of: fn(&mut Attribution, &Event, &Message, &Network) -> Actor;
    Attribution::claim_prefix_route: fn(&mut Attribution, &Event) -> Option<Route>;
    Attribution::remember: fn(&mut Attribution, Option<LinkId>, IpAddr, &Event);
    Attribution::adder: fn(&Attribution, LinkId, IpAddr, Timestamp) -> Option<&Cause>;
    Attribution::prune: fn(&mut Attribution, &Network, Timestamp);
}

module!(netdrift::model::baseline);
traits! {
    BaselineState: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Baseline: Clone, Debug, PartialEq, Send, Sync;
}
fields! {
    Baseline { state: BaselineState }
    Baseline { taken: Timestamp }
    Baseline { network: Network }
    Baseline { watched_routes: Vec<IpNet> }
    Baseline { cni_paths: Vec<PathBuf> }
}
variants! {
    BaselineState::Learning;
    BaselineState::Accepted;
}
constants! { BaselineState::ALL: &[BaselineState]; }
functions! {
    BaselineState::as_str: fn(BaselineState) -> &'static str;
    Baseline::of: fn(&Network, &Scope, BaselineState, Timestamp) -> Baseline;
    Baseline::widened: fn(&Baseline, &Network, &Scope) -> Option<Baseline>;
    Baseline::under: fn(&Baseline, &Scope) -> (Coverage, String);
    Baseline::findings: fn(&Baseline, &Network, &Scope, &Causes, Timestamp) -> Vec<Finding>;
}

module!(netdrift::model::change);
traits! {
    Object: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Action: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Change: Clone, Debug, PartialEq, Send, Sync;
}
fields! {
    Change { key: Key }
    Change { action: Action }
    Change { value: String }
    Change { old: Option<String> }
}
variants! {
    Object::Link;
    Object::Address;
    Object::Route;
    Object::Rule;
    Object::Bridge;
    Object::Cni;
    Object::Gap;
    Object::Baseline;
    Object::Repair;
    Action::Added;
    Action::Removed;
    Action::Changed;
}
constants! {
    Object::ALL: &[Object];
    Object::OF_NETWORK: [Object; 6];
    Action::ALL: &[Action];
}
functions! {
    Object::as_str: fn(Object) -> &'static str;
    Action::as_str: fn(Action) -> &'static str;
    Change::between: fn(&Key, Option<&String>, Option<&String>) -> Option<Change>;
    change::subject_of: fn(&Key) -> String;
    change::diff: fn(&Facts, &Facts) -> Vec<Change>;
    change::join_replacements: fn(Vec<Change>) -> Vec<Change>;
}

module!(netdrift::model::coverage);
traits! { Coverage: Clone, Debug, Default, Send, Sync; }
functions! {
    Coverage::of: fn(&Network, &Scope) -> Coverage;
    Coverage::merge_devices: fn(&mut Coverage, &Coverage);
    Coverage::merge: fn(&mut Coverage, &Coverage);
    Coverage::admit_link: fn(&mut Coverage, &Link, &Scope) -> bool;
    Coverage::admit_address: fn(&mut Coverage, &Network, &Address, &Scope);
    Coverage::admit_route: fn(&mut Coverage, &Network, &Route, &Scope);
    Coverage::exclude_device: fn(&mut Coverage, &Name);
    Coverage::has_device: fn(&Coverage, &Name) -> bool;
    Coverage::needs_carrier: fn(&Coverage, &Link) -> bool;
    Coverage::is_usable: fn(&Coverage, &Link) -> bool;
    Coverage::includes: fn(&Coverage, &Key, &Scope) -> bool;
    Coverage::facts: fn(&Coverage, &Network, &Scope) -> Facts;
    coverage::is_bulk_device: fn(&Link) -> bool;
}
calls! {
    Coverage::links['a](this: &'a Coverage, network: &'a Network) -> impl Iterator<Item = &'a Link>;
}

module!(netdrift::model::debounce);
traits! {
    Timing: Clone, Copy, Debug, PartialEq, Send, Sync;
    Debounce: Debug, Send, Sync;
}
fields! {
    Timing { quiet: Duration }
    Timing { max: Duration }
    Debounce { timing: Timing }
}
constants! { debounce::PERIODIC_READ: Duration; }
functions! {
    Debounce::new: fn(Timing, Instant) -> Debounce;
    Debounce::note_change: fn(&mut Debounce, Instant);
    Debounce::read_lazily: fn(&mut Debounce);
    Debounce::read_at_once: fn(&mut Debounce);
    Debounce::next_read: fn(&Debounce) -> Option<Instant>;
    Debounce::begin_read: fn(&mut Debounce, Instant);
    Debounce::note_answer: fn(&mut Debounce, Instant) -> Instant;
    Debounce::end_read: fn(&mut Debounce, Instant) -> bool;
}

module!(netdrift::model::declared);
traits! {
    Declared: Clone, Debug, Default, PartialEq, Send, Sync;
    DeclaredNetwork: Clone, Debug, PartialEq, Send, Sync;
    FloatingMode: Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, FromTyped, Hash, Ord,
        PartialEq, PartialOrd, Send, Serialize, Sync;
    Floating: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Holding: Clone, Debug, DeserializeOwned, Display, PartialEq, Send, Serialize, Sync;
    NetworkState: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    FloatingState: Clone, Debug, DeserializeOwned, Display, PartialEq, Send, Serialize, Sync;
    Resolved: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync;
}
fields! {
    Declared { networks: Vec<DeclaredNetwork> }
    Declared { floating: Vec<Floating> }
    Declared { bridge: bool }
    Declared { cni_plugins: Vec<String> }
    Declared { cni_paths: Vec<PathBuf> }
    DeclaredNetwork { name: String }
    DeclaredNetwork { interface: Option<NamePattern> }
    DeclaredNetwork { cidr: Option<IpNet> }
    Floating { name: String }
    Floating { address: IpAddr }
    Floating { mode: FloatingMode }
    Holding { device: Name }
    Holding { address: IpNet }
    Holding { local_route: bool }
    NetworkState { name: String }
    NetworkState { ready: bool }
    NetworkState { matches: Vec<Holding> }
    NetworkState { problem: Option<String> }
    FloatingState { floating: Floating }
    FloatingState { held: Option<bool> }
    FloatingState { holding: Option<Holding> }
    FloatingState { problem: Option<String> }
    Resolved { networks: Vec<NetworkState> }
    Resolved { floating: Vec<FloatingState> }
}
struct_updates! {
    Declared;
    Resolved;
}
variants! {
    FloatingMode::Exclusive;
    FloatingMode::Shared;
    FloatingMode::External;
}
constants! { FloatingMode::ALL: &[FloatingMode]; }
functions! {
    Declared::names_link: fn(&Declared, &Link) -> bool;
    Declared::concerns: fn(&Declared, IpNet) -> bool;
    Declared::is_floating: fn(&Declared, IpAddr) -> bool;
    Declared::bridge_is_missing: fn(&Declared, &Network) -> bool;
    Declared::resolve: fn(&Declared, &Network, &Coverage) -> Resolved;
    Declared::resolve_network: fn(&Declared, &DeclaredNetwork, &Network, &Coverage) -> NetworkState;
    DeclaredNetwork::accepts: fn(&DeclaredNetwork, &Link) -> bool;
    FloatingMode::as_str: fn(FloatingMode) -> &'static str;
}
calls! {
    Declared::missing_plugins['a](this: &'a Declared, network: &'a Network)
        -> impl Iterator<Item = &'a String>;
}

module!(netdrift::model::doubt);
traits! {
    Incomplete: Clone, Copy, Debug, Default, PartialEq, Send, Sync;
    Unexplained: Debug, Default, Send, Sync;
}
fields! {
    Incomplete { links: bool }
    Incomplete { addresses: bool }
    Incomplete { routes: bool }
    Incomplete { rules: bool }
}
struct_updates! { Incomplete; }
functions! {
    Incomplete::any: fn(Incomplete) -> bool;
    Incomplete::fill: fn(Incomplete, &mut Network, &Network);
    Unexplained::find: fn(&Network, &Network, &Network) -> Unexplained;
    Unexplained::is_empty: fn(&Unexplained) -> bool;
    Unexplained::restore_unconfirmed: fn(Unexplained, &Network, &mut Network) -> bool;
}

module!(netdrift::model::entry);
traits! {
    Entry: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Cause: Clone, Debug, PartialEq, Send, Sync;
}
fields! {
    Entry { time: Timestamp }
    Entry { object: Object }
    Entry { action: Action }
    Entry { device: Option<Name> }
    Entry { value: String }
    Entry { old: Option<String> }
    Entry { transient: bool }
    Entry { actor: Actor }
    Cause { time: Timestamp }
    Cause { actor: Actor }
}
functions! {
    Entry::of_change: fn(Change, Cause, bool) -> Entry;
    Entry::note: fn(Object, String, Cause) -> Entry;
    Cause::unknown: fn(Timestamp) -> Cause;
}
calls! { Entry::devices(this: &Entry) -> impl Iterator<Item = &str>; }

module!(netdrift::model::event);
traits! {
    Event: Clone, Debug, PartialEq, Send, Sync;
    Content: Clone, Debug, PartialEq, Send, Sync;
    Message: Clone, Debug, PartialEq, Send, Sync;
    Item: Clone, Debug, PartialEq, Send, Sync;
    Verb: Clone, Copy, Debug, Eq, PartialEq, Send, Sync;
    EventKind: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
}
fields! {
    Event { time: Timestamp }
    Event { task: Actor }
    Event { process: u32 }
    Event { content: Content }
    Message { item: Item }
    Message { verb: Verb }
    Message { requested: bool }
    Message { truncated: bool }
}
variants! {
    Content::Message(Message);
    Content::Notifier { unannounced: Option<Ipv6Addr> };
    Content::Unrelated;
    Content::Unreadable;
    Item::Link(Link);
    Item::Address(Address);
    Item::Route(Route);
    Item::Nexthop(u32, Nexthop);
    Item::Rule(Rule);
    Verb::New;
    Verb::Replace;
    Verb::Append;
    Verb::Delete;
    EventKind::Link;
    EventKind::Address;
    EventKind::Route;
    EventKind::Rule;
    EventKind::Nexthop;
    EventKind::Notifier;
}
constants! { EventKind::ALL: &[EventKind]; }
functions! {
    Content::kind: fn(&Content) -> Option<EventKind>;
    EventKind::as_str: fn(EventKind) -> &'static str;
}

module!(netdrift::model::fact);
aliases! {
    Fact = (Key, String);
    Facts = BTreeMap<Key, String>;
}
traits! {
    Property: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Key: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync;
    RouteKey: Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Send, Sync;
}
fields! {
    RouteKey { slot: Slot }
    RouteKey { text: String }
    RouteKey { kind: RouteKind }
    RouteKey { source: Option<IpAddr> }
    RouteKey { devices: Vec<Name> }
}
variants! {
    Property::State;
    Property::Carrier;
    Property::Mtu;
    Property::Master;
    Property::Mac;
    Key::Link(Name);
    Key::Property(Name, Property);
    Key::Address(Name, IpNet, Option<IpAddr>);
    Key::Route(Box<RouteKey>);
    Key::Rule(Box<Rule>);
    Key::Bridge;
    Key::CniPlugin(Name);
}
constants! { Property::ALL: &[Property]; }
functions! {
    Property::as_str: fn(Property) -> &'static str;
    Key::object: fn(&Key) -> Object;
    Key::device: fn(&Key) -> Option<&Name>;
    fact::of_link: fn(&Network, &Link) -> Vec<Fact>;
    fact::address_key: fn(&Network, &Address) -> Option<Key>;
    fact::of_address: fn(&Network, &Address) -> Option<Fact>;
    fact::of_route: fn(&Network, &Route) -> Option<Fact>;
    fact::of_rule: fn(&Rule) -> Fact;
}
calls! { fact::of_host(host: &Host) -> impl Iterator<Item = Fact>; }

module!(netdrift::model::finding);
traits! {
    Source: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Severity: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Finding: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Check: Clone, Debug, Default, PartialEq, Send, Sync;
    Checks: Clone, Debug, Default, PartialEq, Send, Sync;
}
fields! {
    Finding { source: Source }
    Finding { kind: String }
    Finding { severity: Severity }
    Finding { subject: String }
    Finding { since: Timestamp }
    Finding { actor: Actor }
    Finding { message: String }
    Check { findings: Vec<Finding> }
    Check { open: BTreeMap<Severity, usize> }
    Check { error: Option<String> }
}
struct_updates! { Check; }
variants! {
    Source::Baseline;
    Source::Config;
    Source::Kernel;
    Source::Nomad;
    Severity::Critical;
    Severity::Warning;
    Severity::Info;
}
constants! {
    Source::ALL: &[Source];
    Severity::ALL: &[Severity];
}
functions! {
    Source::as_str: fn(Source) -> &'static str;
    Severity::as_str: fn(Severity) -> &'static str;
    Finding::new: fn(Source, &str, Severity, String, String, Cause) -> Finding;
    Checks::restore: fn(Vec<Finding>) -> Checks;
    Checks::succeed: fn(&mut Checks, Source, Vec<Finding>);
    Checks::fail: fn(&mut Checks, Source, String);
    Checks::remove: fn(&mut Checks, Source);
    Checks::get: fn(&Checks, Source) -> Option<&Check>;
    Checks::findings: fn(&Checks) -> Vec<&Finding>;
    Checks::past_limit: fn(&Checks) -> bool;
}
calls! { Checks::iter(this: &Checks) -> impl Iterator<Item = (Source, &Check)>; }

module!(netdrift::model::hits);
traits! { Hits: Debug, Default, Send, Sync; }
functions! {
    Hits::note_message: fn(&mut Hits, u32, Instant);
    Hits::note_hit: fn(&mut Hits, u32, Instant);
    Hits::next_verdict: fn(&Hits) -> Option<Instant>;
    Hits::take_unexplained: fn(&mut Hits, Instant) -> bool;
}

module!(netdrift::model::limits);
traits! {
    Limit: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    LimitExceeded: Clone, Copy, Debug, Display, Error, PartialEq, Send, Sync;
}
fields! { LimitExceeded { 0: Limit } }
variants! {
    Limit::Links;
    Limit::Addresses;
    Limit::Routes;
    Limit::Rules;
    Limit::Nexthops;
    Limit::Findings;
    Limit::Series;
    Limit::History;
}
constants! { Limit::ALL: &[Limit]; }
functions! {
    Limit::as_str: fn(Limit) -> &'static str;
    Limit::check: fn(Limit, usize) -> Result<(), LimitExceeded>;
    LimitExceeded: fn(Limit) -> LimitExceeded;
}
const_calls! { Limit::most(this: Limit) -> usize; }

module!(netdrift::model::mirror);
traits! {
    Effect: Debug, PartialEq, Send, Sync;
    Origin: Clone, Copy, Debug, Eq, PartialEq, Send, Sync;
}
fields! {
    Effect { key: Key }
    Effect { old: Option<String> }
    Effect { new: Option<String> }
    Effect { origin: Origin }
}
variants! {
    Origin::Stated;
    Origin::Inferred;
    Origin::Carrier;
}
functions! { mirror::apply: fn(&mut Network, &Message) -> Vec<Effect>; }

module!(netdrift::model::name);
traits! {
    Name: Clone, Debug, Default, Deref<Target = str>, DeserializeOwned, Display, Eq,
        From<&'static str>, Hash, Ord, PartialEq, PartialOrd, Send, Serialize, Sync;
}
functions! {
    Name::from_bytes: fn(&[u8]) -> Name;
    Name::from_c_bytes: fn(&[u8]) -> Name;
    Name::as_str: fn(&Name) -> &str;
}

module!(netdrift::model::network);
aliases! { LinkId = u32; }
traits! {
    Network: Clone, Debug, Default, PartialEq, Send, Sync;
    Link: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    AddressId: Clone, Copy, Debug, DeserializeOwned, Eq, Hash, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
    AddressScope: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    AddressState: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Address: Clone, Copy, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    BridgeSupport: Clone, Copy, Debug, Default, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq,
        PartialOrd, Send, Serialize, Sync;
    Host: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Egress: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Exit: Clone, Debug, DeserializeOwned, Display, PartialEq, Send, Serialize, Sync;
}
fields! {
    Network { links: BTreeMap<LinkId, Link> }
    Network { addresses: BTreeMap<AddressId, Address> }
    Network { routes: BTreeMap<Slot, Vec<Route>> }
    Network { nexthops: BTreeMap<u32, Nexthop> }
    Network { rules: BTreeSet<Rule> }
    Network { host: Host }
    Network { egress: Egress }
    Link { id: LinkId }
    Link { name: Name }
    Link { altnames: Vec<Name> }
    Link { kind: Name }
    Link { up: bool }
    Link { carrier: bool }
    Link { mtu: u32 }
    Link { master: Option<LinkId> }
    Link { permanent_mac: Option<String> }
    Link { virtual_router: bool }
    Link { carrier_changes: u32 }
    AddressId { link: LinkId }
    AddressId { cidr: IpNet }
    AddressId { peer: Option<IpAddr> }
    Address { id: AddressId }
    Address { scope: AddressScope }
    Address { state: AddressState }
    Address { temporary: bool }
    Address { autoconfigured: bool }
    Address { valid_for: Option<u32> }
    Address { position: u32 }
    Host { bridge: BridgeSupport }
    Host { cni_plugins: BTreeSet<Name> }
    Egress { ipv4: Option<Exit> }
    Egress { ipv6: Option<Exit> }
    Exit { device: Name }
    Exit { source: Option<IpAddr> }
}
struct_updates! {
    Network;
    Link;
    Host;
    Egress;
}
variants! {
    AddressScope::Global;
    AddressScope::Link;
    AddressScope::Other;
    AddressState::Ready;
    AddressState::Tentative;
    AddressState::Duplicate;
    BridgeSupport::Available;
    BridgeSupport::Loadable;
    BridgeSupport::Absent;
}
constants! {
    AddressScope::ALL: &[AddressScope];
    AddressState::ALL: &[AddressState];
    BridgeSupport::ALL: &[BridgeSupport];
}
functions! {
    Network::name_of: fn(&Network, LinkId) -> Option<&Name>;
    Network::link_named: for<'s> fn(&'s Network, &str) -> Option<&'s Link>;
    Network::has_route: fn(&Network, &Route) -> bool;
    Network::add_route: fn(&mut Network, Route);
    Network::hops_of: fn(&Network, &Route) -> Vec<Hop>;
    Link::is_bridge: fn(&Link) -> bool;
    Link::has_plumbing_kind: fn(&Link) -> bool;
    AddressScope::as_str: fn(AddressScope) -> &'static str;
    AddressState::as_str: fn(AddressState) -> &'static str;
    Address::ip: fn(&Address) -> IpAddr;
    Address::is_link_local: fn(&Address) -> bool;
    Address::is_lasting: fn(&Address) -> bool;
    BridgeSupport::as_str: fn(BridgeSupport) -> &'static str;
    Egress::families: fn(&Egress) -> [(&'static str, Option<&Exit>); 2];
}
calls! {
    Network::addresses_on(this: &Network, link: LinkId) -> impl Iterator<Item = &Address>;
    Network::all_routes(this: &Network) -> impl Iterator<Item = &Route>;
    Link::names(this: &Link) -> impl Iterator<Item = &Name>;
}

module!(netdrift::model::relevance);
traits! { Relevance: Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Send, Sync; }
variants! {
    Relevance::None;
    Relevance::Detail;
    Relevance::Change;
}
functions! { relevance::beyond_facts: fn(&Message, &Network, &Coverage, &Declared) -> Relevance; }

module!(netdrift::model::requirements);
functions! {
    requirements::config_findings: fn(&Declared, &Network, [&Resolved; 2], &Causes, Timestamp)
        -> Vec<Finding>;
    requirements::bridge_advice: fn(BridgeSupport) -> (&'static str, &'static str);
    requirements::cni_folders: fn(&Declared) -> String;
    requirements::duplicate_addresses: fn(&Network, &Coverage, &Scope, &Attribution, Timestamp)
        -> Vec<Finding>;
}

module!(netdrift::model::rest);
traits! { Rest: Debug, Default, Send, Sync; }
functions! {
    Rest::note_wakeup: fn(&mut Rest, usize, bool, Instant);
    Rest::until: fn(&Rest) -> Option<Instant>;
}

module!(netdrift::model::route);
traits! {
    Slot: Clone, Copy, Debug, DeserializeOwned, Eq, Hash, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
    RouteKind: Clone, Copy, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd,
        Send, Serialize, Sync;
    Route: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Hop: Clone, Copy, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    Nexthop: Clone, Debug, PartialEq, Send, Sync;
}
fields! {
    Slot { table: u32 }
    Slot { destination: IpNet }
    Slot { from: Option<IpNet> }
    Slot { tos: u8 }
    Slot { metric: u32 }
    Route { slot: Slot }
    Route { kind: RouteKind }
    Route { source: Option<IpAddr> }
    Route { hops: Vec<Hop> }
    Route { nexthop: Option<u32> }
    Route { kernel_managed: bool }
    Hop { link: LinkId }
    Hop { gateway: Option<IpAddr> }
    Hop { weight: u16 }
    Hop { dead: bool }
}
variants! {
    RouteKind::Unicast;
    RouteKind::Local;
    RouteKind::Blackhole;
    RouteKind::Unreachable;
    RouteKind::Prohibit;
    RouteKind::Throw;
    Nexthop::Single(Hop);
    Nexthop::Blackhole;
    Nexthop::Group(Vec<(u32, u16)>);
}
constants! {
    route::DEFAULT_TABLE: u32;
    route::MAIN_TABLE: u32;
    route::LOCAL_TABLE: u32;
    RouteKind::ALL: &[RouteKind];
}
functions! {
    Slot::is_default: fn(&Slot) -> bool;
    Slot::is_ipv6: fn(&Slot) -> bool;
    RouteKind::as_str: fn(RouteKind) -> &'static str;
    Route::is_same: fn(&Route, &Route) -> bool;
    Route::holds_addresses: fn(&Route) -> bool;
    Route::describe: fn(&Route, &[(Name, Hop)]) -> String;
    Hop::is_same: fn(&Hop, &Hop) -> bool;
    route::table_name: fn(u32) -> String;
}

module!(netdrift::model::rule);
traits! {
    Rule: Clone, Debug, DeserializeOwned, Display, Eq, Hash, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
    RuleAction: Clone, Copy, Debug, DeserializeOwned, Eq, Hash, Ord, PartialEq, PartialOrd, Send,
        Serialize, Sync;
}
fields! {
    Rule { ipv6: bool }
    Rule { priority: u32 }
    Rule { inverted: bool }
    Rule { from: Option<IpNet> }
    Rule { to: Option<IpNet> }
    Rule { input: Option<Name> }
    Rule { output: Option<Name> }
    Rule { options: BTreeMap<String, String> }
    Rule { action: RuleAction }
}
variants! {
    RuleAction::Lookup(u32);
    RuleAction::LookupVrf;
    RuleAction::Goto(u32);
    RuleAction::Nop;
    RuleAction::Blackhole;
    RuleAction::Unreachable;
    RuleAction::Prohibit;
    RuleAction::Other(u8);
}
functions! { rule::is_single: fn(&IpNet) -> bool; }
calls! {
    Rule::single_addresses(this: &Rule) -> impl Iterator<Item = IpAddr>;
    Rule::devices(this: &Rule) -> impl Iterator<Item = &Name>;
}

module!(netdrift::model::scope);
traits! {
    NamePattern: Clone, Debug, FromStr<Err = String>, FromTyped, PartialEq, Send, Sync;
    Scope: Clone, Debug, Default, PartialEq, Send, Sync;
}
fields! {
    Scope { ignored_interfaces: Vec<NamePattern> }
    Scope { ignored_addresses: Vec<IpNet> }
    Scope { ignored_tables: Vec<u32> }
    Scope { watched_interfaces: Vec<NamePattern> }
    Scope { watched_routes: Vec<IpNet> }
    Scope { declared: Declared }
}
struct_updates! { Scope; }
functions! {
    NamePattern::matches: fn(&NamePattern, &str) -> bool;
    NamePattern::matches_link: fn(&NamePattern, &Link) -> bool;
    NamePattern::as_str: fn(&NamePattern) -> &str;
    Scope::watches_link: fn(&Scope, &Link) -> bool;
    Scope::ignores_link: fn(&Scope, &Link) -> bool;
    Scope::ignores_name: fn(&Scope, &str) -> bool;
    Scope::names_link: fn(&Scope, &Link) -> bool;
    Scope::ignores_address: fn(&Scope, IpAddr) -> bool;
    Scope::covers_route: fn(&Scope, &Slot, RouteKind) -> bool;
    scope::route_is_wanted: fn(IpNet, RouteKind, &[IpNet]) -> bool;
    scope::any_contains: fn(&[IpNet], &IpNet) -> bool;
}

module!(netdrift::model::snapshot);
traits! {
    Snapshot: Clone, Debug, Default, DeserializeOwned, PartialEq, Send, Serialize, Sync;
    LinkSummary: Clone, Debug, DeserializeOwned, PartialEq, Send, Serialize, Sync;
}
fields! {
    Snapshot { fingerprint: String }
    Snapshot { links: Vec<LinkSummary> }
    Snapshot { routes: Vec<String> }
    Snapshot { rules: Vec<String> }
    Snapshot { bridge: BridgeSupport }
    Snapshot { cni_plugins: Vec<Name> }
    Snapshot { egress: Egress }
    LinkSummary { name: Name }
    LinkSummary { kind: Name }
    LinkSummary { up: bool }
    LinkSummary { carrier: bool }
    LinkSummary { usable: bool }
    LinkSummary { mtu: u32 }
    LinkSummary { master: Option<Name> }
    LinkSummary { mac: Option<String> }
    LinkSummary { addresses: Vec<String> }
}
struct_updates! { Snapshot; }
functions! {
    Snapshot::of: fn(&Network, &Coverage, &Scope) -> Snapshot;
    LinkSummary::state: fn(&LinkSummary) -> &'static str;
    snapshot::fingerprint: fn(&Facts) -> String;
}
calls! { snapshot::short_digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String; }

module!(netdrift::model::story);
traits! {
    Step: Debug, Send, Sync;
    Story: Debug, Send, Sync;
}
fields! {
    Step { value: Option<String> }
    Step { cause: Cause }
    Step { inferred: bool }
    Step { reads_begun: u64 }
    Story { start: Option<String> }
    Story { steps: Vec<Step> }
}
functions! {
    Story::take_until: fn(&mut Story, Option<&String>, u64) -> Option<Story>;
    Story::into_transients: fn(Story, &Key, &mut Vec<Entry>) -> u64;
}

module!(netdrift::model::witness);
aliases! { Causes = HashMap<Key, Cause>; }
traits! {
    Settlement: Debug, Default, Send, Sync;
    Witness: Send, Sync;
}
fields! {
    Settlement { entries: Vec<Entry> }
    Settlement { causes: Causes }
    Settlement { blips: HashMap<Object, u64> }
    Settlement { overwhelmed: bool }
}
struct_updates! { Settlement; }
functions! {
    Witness::new: fn(Arc<Scope>, bool) -> Witness;
    Witness::settled: fn(&Witness) -> &Arc<Network>;
    Witness::expected: fn(&Witness) -> &Network;
    Witness::attribution: fn(&Witness) -> &Attribution;
    Witness::lose_events: fn(&mut Witness);
    Witness::observe: fn(&mut Witness, &Event) -> Relevance;
    Witness::begin_read: fn(&mut Witness);
    Witness::abandon_read: fn(&mut Witness);
    Witness::settle: fn(&mut Witness, Arc<Network>, &Coverage, Timestamp) -> Settlement;
    Witness::follow_links_of: fn(&mut Witness, &Coverage);
    Witness::rescope: fn(&mut Witness, Arc<Scope>);
}
