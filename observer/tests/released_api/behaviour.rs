//! The released paths also do what they did. Each expected value was printed by the release.

use netdrift::model::baseline::{Baseline, BaselineState};
use netdrift::model::change::{self, Object};
use netdrift::model::coverage::Coverage;
use netdrift::model::entry::{Cause, Entry};
use netdrift::model::network::{Address, BridgeSupport, Link, Network};
use netdrift::model::scope::Scope;
use netdrift::model::snapshot::{Snapshot, fingerprint};
use netdrift::model::witness::Causes;
use netdrift::store::history::History;
use netdrift::store::{Loaded, baseline};
use serde_json::{from_value, json};

const FINGERPRINT: &str = "v1:9e21f95bd6fbe939";

/// One uplink with an address and a default route, bridge support and two CNI plugins.
fn network() -> Network {
    let uplink = Link {
        id: 2,
        name: "eth0".into(),
        kind: "device".into(),
        up: true,
        carrier: true,
        mtu: 1500,
        ..Link::default()
    };
    let mut network = Network { links: [(2, uplink)].into(), ..Network::default() };
    // These have no `Default`, and a literal would keep them from gaining fields.
    let address: Address = from_value(json!({
        "link": 2, "cidr": "192.0.2.10/24", "scope": "global", "state": "ready", "temporary": false,
    }))
    .unwrap();
    let route = json!({
        "table": 254, "destination": "0.0.0.0/0", "tos": 0, "metric": 0, "kind": "unicast",
        "hops": [{"link": 2, "gateway": "192.0.2.1", "weight": 1}],
    });
    network.addresses.insert(address.id, address);
    network.add_route(from_value(route).unwrap());
    network.host.bridge = BridgeSupport::Available;
    network.host.cni_plugins = ["bridge".into(), "portmap".into()].into();
    network
}

fn accepted() -> Baseline {
    let taken = "2026-03-01T03:00:00Z".parse().unwrap();
    Baseline::of(&network(), &Scope::default(), BaselineState::Accepted, taken)
}

/// Each finding as `severity kind subject`.
fn drift(baseline: &Baseline, present: &Network) -> Vec<String> {
    let findings = baseline.findings(present, &Scope::default(), &Causes::new(), baseline.taken);
    let mut lines: Vec<_> =
        findings.iter().map(|f| format!("{} {} {}", f.severity, f.kind, f.subject)).collect();
    lines.sort();
    lines
}

#[test]
fn a_hand_built_network_has_the_released_fingerprint() {
    let (network, scope) = (network(), Scope::default());
    let coverage = Coverage::of(&network, &scope);
    assert_eq!(fingerprint(&coverage.facts(&network, &scope)), FINGERPRINT);

    let snapshot = Snapshot::of(&network, &coverage, &scope);
    assert_eq!(snapshot.fingerprint, FINGERPRINT);
    assert_eq!(snapshot.routes, ["default via 192.0.2.1 dev eth0"]);
    assert_eq!(snapshot.bridge, BridgeSupport::Available);
    assert_eq!(snapshot.cni_plugins, ["bridge".into(), "portmap".into()]);
}

#[test]
fn a_baseline_reports_what_the_host_lost() {
    let mut present = network();
    assert_eq!(drift(&accepted(), &present), [""; 0]);

    present.host.cni_plugins.remove(&"portmap".into());
    present.host.bridge = BridgeSupport::Absent;
    assert_eq!(
        drift(&accepted(), &present),
        ["warning bridge_changed bridge support", "warning cni_removed portmap"]
    );
}

#[test]
fn a_saved_baseline_loads_with_its_fingerprint_and_its_host() {
    let folder = tempfile::tempdir().unwrap();
    baseline::save(folder.path(), &accepted(), Some("machine"), false).unwrap();
    let Loaded::Found((loaded, machine)) = baseline::load(folder.path()) else {
        panic!("the baseline does not load")
    };
    assert_eq!(loaded.under(&Scope::default()).1, FINGERPRINT);
    assert_eq!(loaded.network.host, network().host);
    assert_eq!((loaded.state, loaded.taken), (BaselineState::Accepted, accepted().taken));
    assert_eq!(machine.as_deref(), Some("machine"));
    assert_eq!(drift(&loaded, &network()), [""; 0]);
}

#[test]
fn a_difference_becomes_entries_that_the_history_gives_back() {
    let (mut present, scope) = (network(), Scope::default());
    present.links.get_mut(&2).unwrap().mtu = 1400;
    present.host.cni_plugins.insert("tuning".into());
    let [before, after] =
        [network(), present].map(|network| Coverage::of(&network, &scope).facts(&network, &scope));
    let entry = |change| Entry::of_change(change, Cause::unknown(accepted().taken), false);

    let folder = tempfile::tempdir().unwrap();
    let history = History::in_folder(folder.path());
    let mut entries = change::diff(&before, &after).into_iter().map(entry).collect();
    history.writer().append(&mut entries).unwrap();

    let read = history.cursor().next_batch().unwrap();
    let read: Vec<_> = read
        .iter()
        .map(|entry| (entry.object, entry.device.as_deref(), &*entry.value, entry.old.as_deref()))
        .collect();
    assert_eq!(
        read,
        [
            (Object::Link, Some("eth0"), "mtu 1400", Some("mtu 1500")),
            (Object::Cni, None, "tuning", None),
        ]
    );
}
