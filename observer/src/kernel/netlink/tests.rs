//! Tests the decoders on hand-built, oversized and damaged messages.

use proptest::prelude::*;

use super::attributes::Undecodable;
use super::constants::*;
use super::*;
use crate::model::event::{Item, Message};
use crate::model::network::Link;
use crate::model::side_effects::expected::Expected;

const BGP: u8 = 186;

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes =
        [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn message(message_type: u16, parts: &[Vec<u8>]) -> Vec<u8> {
    let payload = parts.concat();
    [
        &(16 + payload.len() as u32).to_ne_bytes()[..],
        &message_type.to_ne_bytes(),
        &[0; 10],
        &payload,
    ]
    .concat()
}

fn link_message(family: u8, extra: Vec<u8>) -> Vec<u8> {
    let header = [&[family, 0][..], &1_u16.to_ne_bytes(), &7_u32.to_ne_bytes(), &[0; 8]].concat();
    let kind = attribute(18 | 0x8000, &attribute(1, b"tun\0"));
    message(
        RTM_NEWLINK,
        &[header, attribute(3, b"n\xff\0"), attribute(4, &1400_u32.to_ne_bytes()), kind, extra],
    )
}

fn decode_link(bytes: &[u8]) -> Link {
    match decode(bytes, &[]) {
        Ok(Some(Message { item: Item::Link(link), .. })) => link,
        other => panic!("{other:?}"),
    }
}

fn route_message(destination: [u8; 4], length: u8) -> Vec<u8> {
    let hop =
        [&16_u16.to_ne_bytes()[..], &[0, 2], &7_u32.to_ne_bytes(), &attribute(5, &[192, 0, 2, 1])]
            .concat();
    let header = vec![AF_INET, length, 0, 0, 254, BGP, 0, 1, 0, 0, 0, 0];
    message(
        RTM_NEWROUTE,
        &[header, attribute(1, &destination), attribute(9, &[hop.clone(), hop].concat())],
    )
}

fn samples() -> Vec<Vec<u8>> {
    vec![
        link_message(0, attribute(52, &attribute(53, b"other\0"))),
        route_message([0; 4], 0),
        message(
            RTM_NEWADDR,
            &[
                vec![AF_INET6, 64, 0, 0, 7, 0, 0, 0],
                attribute(1, &[0x20; 16]),
                attribute(6, &[1; 16]),
            ],
        ),
        message(
            RTM_NEWRULE,
            &[
                vec![AF_INET, 0, 8, 0, 9, 0, 0, 1, 0, 0, 0, 0],
                attribute(2, &[10, 0, 0, 0]),
                attribute(23, &[1; 4]),
            ],
        ),
        message(
            RTM_NEWNEXTHOP,
            &[vec![0; 8], attribute(1, &[1, 0, 0, 0]), attribute(2, &[1, 0, 0, 0, 0, 0, 0, 0])],
        ),
    ]
}

#[test]
fn unknown_and_oversized_attributes_do_not_hide_a_link() {
    let mut longer_master = 3_u32.to_ne_bytes().to_vec();
    longer_master.extend([9; 12]);
    let link = decode_link(&link_message(
        0,
        [attribute(9999, &vec![0xff; 40_000]), attribute(10, &longer_master)].concat(),
    ));
    assert_eq!(
        (link.id, link.name.as_str(), link.kind.as_str(), link.mtu, link.master),
        (7, r"n\xff", "tap", 1400, Some(3))
    );
}

#[test]
fn a_link_is_known_by_its_two_ends_wherever_its_altnames_come() {
    let (master, mtu) = (attribute(10, &3_u32.to_ne_bytes()), attribute(4, &9_u32.to_ne_bytes()));
    for count in 0..400 {
        let altnames = attribute(52, &attribute(53, &[b'a'; 120]).repeat(count));
        for parts in [[&altnames, &master, &mtu], [&master, &mtu, &altnames]] {
            let bytes = link_message(0, parts.map(Vec::as_slice).concat());
            let end = bytes.len().min(512);
            let link =
                decode_link(&join_ends(&bytes[..end], &bytes[bytes.len() - end..], bytes.len()));
            assert_eq!((link.master, link.mtu), (Some(3), 9), "{count} altnames");
            assert_eq!(link.altnames.len(), if bytes.len() <= 2 * end { count } else { 0 });
        }
    }
}

#[test]
fn a_malformed_attribute_is_an_error_and_not_a_guess() {
    assert_eq!(decode(&link_message(0, attribute(10, &[1])), &[]), Err(Undecodable));
    assert_eq!(decode(&link_message(0, vec![200, 0, 10, 0]), &[]), Err(Undecodable));
}

#[test]
fn a_bridge_port_message_is_not_about_the_link() {
    assert_eq!(decode(&link_message(7, Vec::new()), &[]), Ok(None));
}

#[test]
fn of_a_daemons_routes_only_default_and_watched_ones_are_kept() {
    let watched = ["10.0.0.0/8".parse().unwrap()];
    for (destination, length, kept) in [
        ([128, 0, 0, 0], 1, true),
        ([10, 1, 0, 0], 16, true),
        ([10, 0, 0, 0], 7, false),
        ([11, 0, 0, 0], 8, false),
    ] {
        assert_eq!(
            decode(&route_message(destination, length), &watched).unwrap().is_some(),
            kept,
            "{destination:?}/{length}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn damage_gives_an_error_or_a_message(
        sample in prop::sample::select(samples()),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let mut bytes = sample;
        for (at, value) in &edits {
            *at.get_mut(&mut bytes) = *value;
        }
        bytes.truncate(cut.map_or(usize::MAX, |at| at.index(bytes.len())));
        prop_assert!(messages(&bytes).count() <= bytes.len() / 16 + 1);
        match decode(&bytes, &[]) {
            Ok(Some(message)) => drop(Expected::default().apply(&message)),
            _ => prop_assert!(!edits.is_empty() || cut.is_some()),
        }
    }
}
