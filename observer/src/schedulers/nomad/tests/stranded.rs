//! Tests of which allocations count as stranded, and which of them may be stopped.

use super::story::{NONE, Story, VIP};
use crate::model::fixture::WAN;
use crate::model::requirements::declarations::FloatingMode;
use crate::schedulers::nomad::compare::problem::Problem;
use crate::schedulers::nomad::compare::stranded::Spared;
use crate::schedulers::nomad::repair::meta;
use crate::schedulers::nomad::state::JobType;

fn spared(story: &Story) -> Option<Spared> {
    story.compare(|comparison| {
        match comparison.mismatches().pop().map(|mismatch| mismatch.problem) {
            Some(Problem::AllocationStranded { allocation, why }) => {
                comparison.spared(&allocation, &why)
            }
            other => panic!("not stranded: {other:?}"),
        }
    })
}

fn without_its_lease() -> Story {
    let mut story = Story::new(&[]);
    story.run(&[("default", "192.0.2.10")]);
    story.delete("192.0.2.10");
    story
}

#[test]
fn an_allocation_may_be_stopped_once_the_record_has_a_new_address_for_it() {
    let mut story = without_its_lease();
    assert_eq!(spared(&story), Some(Spared::NoReplacement));
    story.add(WAN, "192.0.2.77/24");
    assert_eq!(spared(&story), Some(Spared::RecordIsStale));
    story.restart();
    assert_eq!(spared(&story), None);

    story.nomad.record.ineligible = true;
    assert_eq!(spared(&story), Some(Spared::NoReplacement));
    story.nomad.allocations.live[0].job_type = JobType::Batch;
    assert_eq!(spared(&story), Some(Spared::Batch));
}

#[test]
fn what_a_node_keeps_through_a_dhcp_outage_is_no_replacement() {
    let leftovers: [fn(&mut Story); 5] = [
        |story| story.add(WAN, "2001:db8::10/64"),
        |story| story.add(WAN, "169.254.7.9/16"),
        |story| {
            story.declare(VIP, FloatingMode::Exclusive);
            story.add(WAN, "203.0.113.80/32");
        },
        |story| {
            story.add_link(3, "docker0", "bridge", "172.17.0.1/16");
            story.nomad.agent.network_interface = Some("docker0".into());
        },
        |story| {
            story.add(WAN, "192.0.2.77/24");
            story.network.links.get_mut(&WAN).unwrap().carrier = false;
        },
    ];
    for (number, leave) in leftovers.iter().enumerate() {
        let mut story = without_its_lease();
        leave(&mut story);
        story.restart();
        assert_eq!(spared(&story), Some(Spared::NoReplacement), "{number}");
    }
}

#[test]
fn a_port_on_a_link_local_address_may_be_stopped_once_the_record_has_the_lease() {
    for (fallback, stays) in [("fe80::7/64", true), ("169.254.7.9/16", false)] {
        let mut story = Story::new(&[]);
        let address = fallback.split('/').next().unwrap();
        story.delete("192.0.2.10");
        story.add(WAN, fallback);
        story.restart();
        story.run(&[("default", address)]);
        assert_eq!(story.findings(), ["network_link_local default: by hand"]);

        story.add(WAN, "192.0.2.10/24");
        if !stays {
            story.delete(address);
        }
        assert_eq!(story.findings(), ["network_missing default: reload"]);
        story.restart();
        assert_eq!(spared(&story), None, "{fallback}");
    }
}

#[test]
fn a_port_that_has_left_its_network_may_be_stopped_only_if_no_other_host_reaches_it() {
    for (kind, network, expected) in [
        ("bridge", "default", None),
        ("veth", "default", Some(Spared::AddressIsHere)),
        ("bridge", "inner", Some(Spared::AddressIsHere)),
    ] {
        let mut story = Story::new(&[("inner", "wan0", "")]);
        story.add_link(3, "other0", kind, "172.17.0.1/16");
        story.run(&[(network, "172.17.0.1")]);
        assert_eq!(spared(&story), expected, "{kind} {network}");
    }
}

#[test]
fn a_floating_address_needs_no_replacement() {
    let mut story = Story::new(&[("ingress", "", "203.0.113.80/32")]);
    story.add(WAN, "203.0.113.80/32");
    story.restart();
    story.run(&[("ingress", VIP)]);
    story.delete(VIP);
    assert_eq!(spared(&story), Some(Spared::NoReplacement));
    story.declare(VIP, FloatingMode::Exclusive);
    assert_eq!(spared(&story), Some(Spared::RecordIsStale));
    story.restart();
    assert_eq!(spared(&story), None);
}

#[test]
fn a_constraint_strands_only_by_a_declared_address_that_is_published_and_has_left() {
    let mut story = Story::new(&[]);
    story.run(&[]).needs_floating.push(["vip".to_owned()].into());
    story.config.publish_meta = true;
    assert_eq!(story.findings(), NONE);

    story.declare(VIP, FloatingMode::Exclusive);
    story.nomad.record.meta.insert(meta::FLOATING.into(), "other,vip".into());
    assert_eq!(spared(&story), Some(Spared::RecordIsStale));
    story.nomad.record.meta.clear();
    assert_eq!(spared(&story), None);

    story.config.publish_meta = false;
    assert_eq!(story.findings(), NONE);
    // The kernel counts, however far the record lags behind it.
    story.config.publish_meta = true;
    story.add(WAN, "203.0.113.80/32");
    assert_eq!(story.findings(), NONE);
}

#[test]
fn netdrifts_own_allocation_is_reported_only_if_its_service_keeps_the_address() {
    let mut story = without_its_lease();
    story.add(WAN, "192.0.2.77/24");
    story.leave_by("wan0", "192.0.2.77");
    story.restart();
    story.nomad.allocations.live[0].runs_netdrift = true;
    assert_eq!(story.findings(), NONE);
    story.nomad.allocations.live[0].registers_port_address = true;
    assert_eq!(spared(&story), Some(Spared::Netdrift));
}
