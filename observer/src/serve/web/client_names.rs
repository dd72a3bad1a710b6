//! The subject alternative names in a client's certificate, and `client_allowed_sans`.

use std::net::IpAddr;

use yasna::Tag;
use yasna::models::TaggedDerValue;

/// The object identifier 2.5.29.17.
const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 0x11];
const EXTENSIONS: u64 = 3;
const EMAIL: u64 = 1;
const DNS: u64 = 2;
const URI: u64 = 6;
const ADDRESS: u64 = 7;

/// As Go writes them. A certificate that cannot be read has none.
pub(super) fn of(certificate: &[u8]) -> Vec<String> {
    let names = extension(certificate).map(|value| members(&value)).unwrap_or_default();
    let text = |name: &TaggedDerValue| match name.tag().tag_number {
        EMAIL | DNS | URI => String::from_utf8(name.value().to_vec()).ok(),
        ADDRESS => {
            let ipv4 = <[u8; 4]>::try_from(name.value()).map(IpAddr::from);
            let address = ipv4.or(<[u8; 16]>::try_from(name.value()).map(IpAddr::from));
            Some(address.ok()?.to_canonical().to_string())
        }
        _ => None,
    };
    names.iter().filter_map(text).collect()
}

fn extension(certificate: &[u8]) -> Option<Vec<u8>> {
    let inside = |value: &TaggedDerValue| {
        members(&yasna::construct_der(|writer| writer.write_tagged_der(value)))
    };
    let signed = inside(members(certificate).first()?);
    let extensions = signed.iter().find(|field| field.tag() == Tag::context(EXTENSIONS))?;
    members(extensions.value()).iter().map(inside).find_map(|parts| match &parts[..] {
        [id, .., value] if id.value() == SUBJECT_ALT_NAME => Some(value.value().to_vec()),
        _ => None,
    })
}

fn members(sequence: &[u8]) -> Vec<TaggedDerValue> {
    yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|one| one.read_tagged_der()))
        .unwrap_or_default()
}
