//! Tests of the daemon's decisions, with a fake kernel, disk and clock.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use tokio::sync::oneshot;

use super::controller::Controller;
use super::effect::Effect;
use super::finished_read::FinishedRead;
use super::input::{Input, Now};
use super::state::State;
use crate::config::Config;
use crate::kernel::dump::{FullDumps, ReadOutcome, Reading};
use crate::kernel::event_status::EventStatus;
use crate::model::baseline::lifecycle::StoredBaseline;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::event::{Content, Event, Item, Message, Verb};
use crate::model::facts::basis::Basis;
use crate::model::facts::scope::Scope;
use crate::model::facts::summary::Summary;
use crate::model::findings::kind::Source;
use crate::model::fixture::{WAN, address, at, link, node, process, route};
use crate::model::history::Entry;
use crate::model::network::Network;
use crate::model::paths::destinations::FAR_IPV4;
use crate::model::paths::path::{
    Destination, Path, PathHop, PathKey, Paths, Purpose, ResolvedRoute, RouteRole,
};
use crate::model::paths::survey::Surveyed;
use crate::model::reads::incomplete::Incomplete;
use crate::schedulers::interface::Report;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::{AcceptOptions, Reply};
use crate::store::baseline::AcceptWrite;
use crate::store::findings::SavedFindings;

const NOTHING: [&str; 0] = [];
const VIP_DRIFT: &str = "address_added wan0 192.0.2.100/32";

/// A controller, with the fake world that answers its effects.
struct Scene {
    controller: Controller,
    start: Instant,
    elapsed: Duration,
    /// How far the clock has been set forward.
    clock_step: SignedDuration,
    kernel: Network,
    /// One line for each effect that the test has not looked at yet.
    done: Vec<String>,
    baseline: Option<Arc<Baseline>>,
    /// The baseline of the last `accept`, whose write the test answers.
    accepting: Option<Arc<Baseline>>,
    saved: SavedFindings,
}

fn config(text: &str) -> Arc<Config> {
    let settle = if text.contains("settle") { "" } else { "baseline.settle = '0s'\n" };
    Arc::new(Config::parse(format!("{settle}{text}").as_bytes(), "test").unwrap())
}

fn read_input(reading: anyhow::Result<Reading>, scope: &Scope) -> Input {
    let basis =
        reading.as_ref().map(|reading| Basis::new(&reading.network, scope)).unwrap_or_default();
    let answer = ReadOutcome { reading, full_dumps: FullDumps::default(), large_dumps: 0 };
    Input::Read(Box::new(FinishedRead::new(
        (answer, Surveyed::without_paths(basis)),
        &Summary::default(),
        |_, _| Ok(Default::default()),
    )))
}

fn with_vip() -> Network {
    node(&[], &[address(WAN, "192.0.2.100/32")])
}

fn with_tunnel() -> Network {
    node(&[link(3, "tun0", "tun")], &[])
}

impl Scene {
    fn start(text: &str, kernel: Network) -> Self {
        let (start, saved) = (Instant::now(), SavedFindings::default());
        let state =
            State::new(config(text), EventStatus::default(), StoredBaseline::Absent, saved.clone());
        let controller = Controller::new(state, start);
        let mut scene = Self {
            controller,
            start,
            elapsed: Duration::ZERO,
            clock_step: SignedDuration::ZERO,
            kernel,
            done: Vec::new(),
            baseline: None,
            accepting: None,
            saved,
        };
        scene.pass(0);
        scene
    }

    /// Restarts the daemon. The stored findings pass through JSON, as they do on a real disk.
    fn restart(&mut self, text: &str) -> Vec<String> {
        let baseline = StoredBaseline::Usable(self.baseline.clone().unwrap());
        let saved = serde_json::from_value(serde_json::to_value(&self.saved).unwrap()).unwrap();
        let state = State::new(config(text), EventStatus::default(), baseline, saved);
        self.controller = Controller::new(state, self.now().instant);
        self.pass(0)
    }

    fn now(&self) -> Now {
        Now {
            instant: self.start + self.elapsed,
            time: at(0) + self.elapsed + self.clock_step,
            uptime: self.elapsed,
        }
    }

    fn send(&mut self, input: Input) {
        let effects = self.controller.handle(input, self.now());
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Read(request) => {
                    let reading = Reading { network: self.kernel.clone(), ..Reading::default() };
                    self.send(read_input(Ok(reading), &request.scope));
                }
                Effect::LoadConfig => self.done.push("load the config".into()),
                Effect::Changes { entries, .. } => {
                    let line = |entry: &Entry| {
                        format!("{} {} by {}", entry.action, entry.value, entry.actor.label())
                    };
                    self.done.extend(entries.iter().map(line));
                }
                Effect::RecordAccept(..) => self.done.push("note an accept".into()),
                Effect::Record(entry) => self.done.push(entry.value),
                Effect::StoreAccept(AcceptWrite::Replace(baseline)) => {
                    self.accepting = Some(baseline);
                    self.done.push("store and answer".into())
                }
                Effect::SaveBaseline(baseline) => self.baseline = Some(baseline),
                Effect::SaveFindings { saved, .. } => self.saved = *saved,
                Effect::Reply(client, reply) => client.send(reply).unwrap(),
                _ => {}
            }
        }
    }

    /// Lets `seconds` go by, waking at the controller's deadlines. Returns the lines of `done`.
    fn pass(&mut self, seconds: u64) -> Vec<String> {
        let end = self.elapsed + Duration::from_secs(seconds);
        while let Some(due) = self.controller.next_deadline().filter(|due| *due <= self.start + end)
        {
            self.elapsed = self.elapsed.max(due - self.start);
            let effects = self.controller.tick(self.now()).unwrap();
            self.carry_out(effects);
        }
        self.elapsed = end;
        std::mem::take(&mut self.done)
    }

    fn add_vip(&mut self, lost: u64) {
        self.kernel = with_vip();
        self.announce("ip", Verb::New, Item::Address(address(WAN, "192.0.2.100/32")), lost);
    }

    fn announce(&mut self, comm: &str, verb: Verb, item: Item, lost: u64) {
        let content = Content::Message(Message { item, verb, requested: true, truncated: false });
        let now = self.now();
        self.controller.observe(
            &Event { time: now.time, task: process(comm), process: 1, content },
            now.instant,
        );
        self.controller.end_batch(lost, now.instant);
    }

    fn failed_checks(&self) -> usize {
        self.controller.view().checks.iter().filter(|(_, check)| check.error.is_some()).count()
    }

    fn accept(&mut self, fingerprint: Option<&str>) -> oneshot::Receiver<Reply> {
        let (reply, answer) = oneshot::channel();
        let fingerprint = fingerprint.map(str::to_owned);
        let actor = process("operator");
        let options = Box::new(AcceptOptions { fingerprint, ..AcceptOptions::default() });
        self.send(Input::Accept(AcceptRequest { options, actor, reply }));
        answer
    }

    fn reload(&mut self, text: &str) {
        self.send(Input::Config(Some(config(text))));
    }

    fn drift(&self) -> Vec<String> {
        let findings = self.controller.view().checks.findings();
        findings.iter().map(|finding| format!("{} {}", finding.kind, finding.subject)).collect()
    }
}

#[test]
fn a_change_is_recorded_once_it_has_settled() {
    let mut scene = Scene::start("", node(&[], &[]));
    scene.add_vip(0);
    assert_eq!(scene.pass(0), NOTHING);
    assert_eq!(scene.pass(1), ["added 192.0.2.100/32 by ip"]);
    assert_eq!(scene.drift(), [VIP_DRIFT]);
    assert_eq!(scene.saved.findings.iter().next().unwrap().actor.label(), "ip");
    assert_eq!(scene.pass(600), NOTHING);
}

#[test]
fn a_stop_waits_for_a_read_that_began_after_it_and_for_no_quiet_time() {
    let mut scene = Scene::start("debounce.quiet = '1h'", node(&[], &[]));
    scene.elapsed = Duration::from_secs(60);
    let periodic = scene.controller.tick(scene.now()).unwrap();
    scene.carry_out(periodic);
    scene.add_vip(0);
    scene.controller.stop(scene.now().instant);
    scene.controller.tick(scene.now()).unwrap();
    assert!(!scene.controller.has_stopped());
    assert_eq!(scene.pass(0), ["added 192.0.2.100/32 by ip"]);
    assert!(scene.controller.has_stopped());
}

#[test]
fn lost_events_leave_a_gap_and_no_name() {
    let mut scene = Scene::start("", node(&[], &[]));
    scene.add_vip(3);
    let gap = "3 events were lost, so the next changes have no actor";
    assert_eq!(scene.pass(1), [gap, "added 192.0.2.100/32 by unknown"]);
}

#[test]
fn a_message_that_cannot_be_decoded_leaves_a_gap_too() {
    let mut scene = Scene::start("", node(&[], &[]));
    let Now { time, instant, .. } = scene.now();
    scene.controller.observe(
        &Event { time, task: process("ip"), process: 1, content: Content::Unreadable },
        instant,
    );
    scene.controller.end_batch(0, instant);
    assert_eq!(scene.pass(1), ["1 events were lost, so the next changes have no actor"]);
}

#[test]
fn a_loss_that_no_event_explains_needs_a_second_read() {
    let mut scene = Scene::start("", with_vip());
    scene.pass(59);
    scene.elapsed = Duration::from_secs(60);
    scene.kernel = node(&[], &[]);
    let begun = scene.controller.tick(scene.now()).unwrap();
    scene.carry_out(begun);
    scene.kernel = with_vip();
    assert_eq!(scene.pass(1), NOTHING);
    scene.kernel = node(&[], &[]);
    assert_eq!(scene.pass(60), ["removed 192.0.2.100/32 by unknown"]);
}

#[test]
fn a_failed_read_fails_the_checks_and_keeps_the_findings() {
    let mut scene = Scene::start("", node(&[], &[]));
    scene.add_vip(0);
    scene.pass(1);
    let mut answer = scene.accept(None);
    scene.controller.tick(scene.now()).unwrap();
    scene.send(read_input(Err(anyhow::anyhow!("no netlink")), &Scope::default()));
    scene.pass(0);
    assert!(matches!(answer.try_recv(), Ok(Reply::Error(why)) if why == "no netlink"));
    assert_eq!(scene.drift(), [VIP_DRIFT]);
    assert!(scene.controller.view().checks.iter().all(|(_, check)| check.error.is_some()));
}

#[test]
fn an_accept_counts_only_once_it_is_stored() {
    let mut scene = Scene::start("", node(&[], &[]));
    scene.add_vip(0);
    scene.pass(1);
    for stored in [false, true] {
        let mut answer = scene.accept(None);
        assert_eq!(scene.pass(0), ["store and answer"]);
        assert!(answer.try_recv().is_err() && scene.drift() == [VIP_DRIFT]);
        let written = scene.accepting.take().filter(|_| stored).map(Into::into);
        scene.send(Input::BaselineSaved(written.ok_or(io::Error::other("full"))));
        assert_eq!(matches!(answer.try_recv().unwrap(), Reply::Acceptance(_)), stored);
        assert_eq!(scene.drift().is_empty(), stored);
        assert_eq!(scene.pass(0) == ["note an accept"], stored);
    }
}

#[test]
fn an_accept_is_refused_for_another_fingerprint_or_digest() {
    let mut scene = Scene::start("", node(&[], &[]));
    let reviewed = scene.controller.view().snapshot.clone();
    scene.add_vip(0);
    let mut answers = [&reviewed.fingerprint, &reviewed.digest].map(|old| scene.accept(Some(old)));
    scene.pass(1);
    let present = scene.controller.view().snapshot.clone();
    for (answer, actual) in answers.iter_mut().zip([&present.fingerprint, &present.digest]) {
        assert!(matches!(answer.try_recv(), Ok(Reply::Moved(moved)) if moved == *actual));
    }
    let _answer = scene.accept(Some(&present.digest));
    assert_eq!(scene.pass(0), ["store and answer"]);
}

#[test]
fn reloads_that_come_during_a_load_share_one_more() {
    let mut scene = Scene::start("", node(&[], &[]));
    (0..3).for_each(|_| scene.send(Input::Reload));
    assert_eq!(scene.pass(0), ["load the config"]);
    scene.send(Input::Config(None));
    assert_eq!(scene.pass(0), ["load the config"]);
    scene.send(Input::Config(None));
    assert_eq!(scene.pass(0), NOTHING);
}

#[test]
fn the_baseline_is_learnt_until_the_machine_has_settled() {
    let mut scene = Scene::start("baseline.settle = '90s'", node(&[], &[]));
    scene.add_vip(0);
    scene.pass(89);
    assert_eq!(scene.baseline.as_ref().unwrap().state, BaselineState::Learning);
    scene.pass(2);
    assert_eq!(scene.baseline.as_ref().unwrap().state, BaselineState::Accepted);
    assert_eq!(scene.drift(), NOTHING);
}

#[test]
fn drift_that_an_edit_brings_to_light_waits_the_whole_time() {
    let after = "baseline.accept_after = '1h'\n";
    let tunnel = "ignore.interfaces = ['tun*']";
    let floating = "[[floating]]\nname = 'vip'\naddress = '192.0.2.100'";
    // The last two edits leave the fingerprint as it is.
    for (hiding, accepted, later) in [
        (tunnel, node(&[], &[]), with_tunnel()),
        (tunnel, with_tunnel(), node(&[], &[])),
        (floating, node(&[], &[]), with_vip()),
    ] {
        for restarts in [false, true] {
            let mut scene = Scene::start(&format!("{after}{hiding}"), accepted.clone());
            scene.kernel = later.clone();
            scene.pass(7200);
            if restarts {
                drop(scene.restart(after))
            } else {
                scene.reload(after)
            }
            scene.pass(1800);
            // A restart does not start the wait again.
            scene.restart(after);
            assert_eq!(scene.pass(1799), NOTHING);
            assert_eq!(scene.drift().len(), 1);
            assert_eq!(scene.pass(2), ["note an accept"]);
            assert_eq!(scene.drift(), NOTHING);
        }
    }
}

#[test]
fn a_restart_reports_a_change_only_if_the_old_and_the_new_rules_cover_it() {
    let ignoring = "ignore.interfaces = ['tun*']";
    for (old, new, meanwhile, change) in [
        ("", ignoring, with_tunnel(), None),
        (ignoring, "", with_tunnel(), None),
        ("", ignoring, node(&[], &[]), None),
        ("", "", node(&[], &[]), Some("removed tun by unknown")),
        ("", ignoring, with_vip(), Some("added 192.0.2.100/32 by unknown")),
    ] {
        let mut scene = Scene::start(old, with_tunnel());
        scene.kernel = meanwhile;
        let meanwhile = if change.is_some() { ", and the network changed meanwhile" } else { "" };
        let gap = format!("netdrift was not running{meanwhile}");
        assert_eq!(scene.restart(new), Vec::from_iter([gap.as_str()].into_iter().chain(change)));
        assert_eq!(scene.controller.view().last_change.is_some(), change.is_some());
    }
}

#[test]
fn a_scheduler_has_a_check_only_while_it_is_configured() {
    let source =
        *Source::ALL.iter().find(|source| !Source::CHECKED_AT_EACH_READ.contains(source)).unwrap();
    let error =
        |scene: &Scene| scene.controller.view().checks.get(source).map(|check| check.error.clone());
    let mut scene = Scene::start(&format!("[{source}]"), node(&[], &[]));
    assert_eq!(error(&scene), Some(Some("not checked yet".into())));
    scene.send(Input::Scheduler(source, Report::Checked(Ok(Vec::new()).into()).into()));
    assert_eq!(error(&scene), Some(None));
    scene.reload("");
    scene.pass(0);
    scene.send(Input::Scheduler(source, Report::Checked(Err("a last word".into()).into()).into()));
    assert_eq!(error(&scene), None);
}

#[test]
fn an_incomplete_read_fails_the_checks_and_is_made_again_soon() {
    for lost in [0, 3] {
        let mut scene = Scene::start("", node(&[], &[]));
        scene.add_vip(lost);
        scene.elapsed += Duration::from_secs(1);
        scene.controller.tick(scene.now()).unwrap();
        let incomplete = Incomplete { addresses: true, ..Incomplete::default() };
        let reading = Reading { network: node(&[], &[]), incomplete, ..Reading::default() };
        scene.send(read_input(Ok(reading), &Scope::default()));
        assert_eq!(scene.pass(0), NOTHING);
        assert!(scene.failed_checks() == 4 && scene.drift().is_empty());
        scene.pass(1);
        assert!(scene.failed_checks() == 0 && scene.drift() == [VIP_DRIFT]);
    }
}

#[test]
fn an_announced_addition_that_a_read_lacks_is_read_again_and_keeps_its_actor() {
    let mut scene = Scene::start("", node(&[], &[]));
    scene.add_vip(0);
    scene.kernel = node(&[], &[]);
    scene.elapsed += Duration::from_secs(1);
    let begun = scene.controller.tick(scene.now()).unwrap();
    scene.carry_out(begun);
    scene.kernel = with_vip();
    assert_eq!(scene.pass(0), ["added 192.0.2.100/32 by ip"]);
}

#[test]
fn a_read_that_never_ends_fails_the_checks_and_refuses_accepts() {
    let mut scene = Scene::start("", node(&[], &[]));
    let waiting = scene.accept(None);
    scene.controller.tick(scene.now()).unwrap();
    scene.pass(19);
    assert_eq!(scene.failed_checks(), 0);
    scene.pass(1);
    assert_eq!(scene.failed_checks(), 4);
    for mut answer in [waiting, scene.accept(None)] {
        assert!(matches!(answer.try_recv(), Ok(Reply::Error(_))));
    }
    let reading = Reading { network: node(&[], &[]), ..Reading::default() };
    scene.send(read_input(Ok(reading), &Scope::default()));
    scene.pass(0);
    assert_eq!(scene.failed_checks(), 0);
}

#[test]
fn a_reload_need_not_wait_out_the_quiet_time_that_it_shortens() {
    let mut scene = Scene::start("debounce.quiet = '1h'", node(&[], &[]));
    scene.add_vip(0);
    scene.reload("");
    assert_eq!(scene.pass(1), ["added 192.0.2.100/32 by ip"]);
}

#[test]
fn elapsed_time_decides_when_drift_is_accepted() {
    let after = "baseline.accept_after = '1h'";
    for (hours, restarts) in [(2, false), (-2, false), (2, true), (-2, true)] {
        let mut scene = Scene::start(after, node(&[], &[]));
        scene.add_vip(0);
        scene.pass(2);
        scene.clock_step = SignedDuration::from_hours(hours);
        if restarts {
            scene.restart(after);
        }
        assert_eq!(scene.pass(3590), NOTHING);
        assert_eq!(scene.pass(10), ["note an accept"]);
    }
}

#[test]
fn after_a_reboot_only_the_new_uptime_counts_as_waited() {
    let after = "baseline.accept_after = '1h'";
    let mut scene = Scene::start(after, node(&[], &[]));
    scene.pass(500);
    scene.add_vip(0);
    scene.pass(3000);
    scene.elapsed = Duration::from_secs(100);
    scene.restart(after);
    assert_eq!(scene.pass(3499), NOTHING);
    assert_eq!(scene.pass(2), ["note an accept"]);
}

#[test]
fn each_half_of_a_replaced_route_keeps_its_own_actor() {
    let [old, new] = ["192.0.2.1", "192.0.2.2"].map(|gateway| route("0.0.0.0/0", gateway, WAN));
    for restarts in [false, true] {
        let mut scene = Scene::start("", node(&[], &[]));
        for (comm, verb, route, present, finding) in [
            ("a", Verb::Delete, &old, &[][..], "route_removed a"),
            ("b", Verb::New, &new, &[&new], "route_changed b"),
            ("c", Verb::Delete, &new, &[], "route_removed a"),
            ("d", Verb::New, &new, &[&new], "route_changed d"),
            ("e", Verb::New, &old, &[&old, &new], "route_added d"),
            ("f", Verb::Delete, &old, &[&new], "route_changed f"),
        ] {
            scene.kernel.routes = Default::default();
            present.iter().for_each(|route| scene.kernel.add_route((*route).clone()));
            scene.announce(comm, verb, Item::Route(route.clone()), 0);
            scene.pass(1);
            if restarts {
                scene.restart("");
            }
            let found = scene.controller.view().checks.findings()[0];
            assert_eq!(format!("{} {}", found.kind, found.actor.label()), finding);
        }
    }
}

fn with_internet(is_reachable: bool) -> Network {
    let mut network = node(&[], &[]);
    let resolved = ResolvedRoute {
        slot: network.all_routes().next().unwrap().slot,
        role: RouteRole::Own,
        hops: [PathHop { device: "wan0".into(), gateway: "192.0.2.1".parse().ok() }].into(),
        any_hop: false,
        source: None,
        usable: true,
    };
    let path = Path {
        purpose: Purpose::Internet,
        probe: FAR_IPV4,
        service: None,
        route: is_reachable.then_some(resolved),
    };
    let key = PathKey::to(Destination::Internet("128.0.0.0/1".parse().unwrap()));
    network.paths.answers.insert(key, path);
    network
}

#[test]
fn after_boot_a_path_is_lost_once_it_was_up_or_two_minutes_have_passed() {
    let lost = ["path_lost internet ipv4"];
    let mut scene = Scene::start("", with_internet(true));
    scene.kernel = with_internet(false);
    scene.pass(61);
    assert_eq!(scene.drift(), lost);

    let mut scene = Scene::start("", with_internet(true));
    scene.kernel = with_internet(false);
    scene.restart("");
    scene.pass(119);
    assert_eq!(scene.drift(), NOTHING);
    scene.pass(2);
    assert_eq!(scene.drift(), lost);
}

#[test]
fn a_path_that_has_no_finding_yet_or_cannot_be_looked_up_is_not_accepted_as_lost() {
    let mut failed = with_internet(false);
    failed.paths = Paths { error: Some("no answer".into()), ..Paths::default() };
    for mut kernel in [with_internet(false), failed] {
        let config = "baseline.accept_after = '1s'";
        let mut scene = Scene::start(config, with_internet(true));
        kernel.routes = Default::default();
        scene.kernel = kernel;
        scene.restart(config);
        let mut answer = scene.accept(None);
        assert_eq!(scene.pass(10), NOTHING);
        assert!(matches!(answer.try_recv(), Ok(Reply::Acceptance(it)) if it.refused.len() == 1));
        assert_eq!(scene.drift(), ["route_removed default via 192.0.2.1 dev wan0"]);
    }
}

#[test]
fn a_path_that_moves_between_a_reads_dumps_and_its_look_ups_names_its_actor() {
    let mut scene = Scene::start("", with_internet(true));
    scene.controller.note_hint(None, scene.now());
    scene.elapsed += Duration::from_secs(1);
    let begun = scene.controller.tick(scene.now()).unwrap();
    // This is past `debounce.max`, so the read is used even though a change runs into it.
    scene.elapsed += Duration::from_secs(2);
    scene.announce("ip", Verb::Delete, Item::Route(route("0.0.0.0/0", "192.0.2.1", WAN)), 0);
    scene.kernel = with_internet(false);
    scene.carry_out(begun);
    assert_eq!(scene.pass(0), ["changed internet ipv4: no route by ip"]);

    scene.kernel.routes = Default::default();
    assert_eq!(scene.pass(1), ["removed default via 192.0.2.1 dev wan0 by ip"]);
    let findings = scene.controller.view().checks.findings();
    let actors: Vec<_> = findings.iter().map(|finding| finding.actor.label()).collect();
    assert_eq!(actors, ["ip", "ip"]);
}

#[test]
fn a_path_that_is_ahead_of_its_reads_dumps_does_not_join_the_baseline() {
    let mut before = with_internet(false);
    before.routes = Default::default();
    let mut scene = Scene::start("", before.clone());
    scene.pass(200);
    scene.controller.note_hint(None, scene.now());
    scene.elapsed += Duration::from_secs(1);
    let begun = scene.controller.tick(scene.now()).unwrap();
    scene.elapsed += Duration::from_secs(2);
    let default = || Item::Route(route("0.0.0.0/0", "192.0.2.1", WAN));
    scene.announce("ip", Verb::New, default(), 0);
    scene.kernel.paths = with_internet(true).paths;
    scene.carry_out(begun);
    scene.pass(0);
    scene.kernel = with_internet(true);
    scene.pass(1);

    scene.kernel = before;
    scene.announce("ip", Verb::Delete, default(), 0);
    scene.pass(1);
    assert_eq!(scene.drift(), NOTHING);
}
