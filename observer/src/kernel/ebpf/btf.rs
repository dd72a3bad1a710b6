//! Finds the offsets of struct members in the kernel's BTF. aya parses BTF too, but does not expose
//! the offsets.

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};

const MAGIC: u16 = 0xeb9f;

// These are the kinds of type, which the kernel calls `BTF_KIND_*`.
const INT: u32 = 1;
const PTR: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const FWD: u32 = 7;
const TYPEDEF: u32 = 8;
const VOLATILE: u32 = 9;
const CONST: u32 = 10;
const RESTRICT: u32 = 11;
const FUNC: u32 = 12;
const FUNC_PROTO: u32 = 13;
const VAR: u32 = 14;
const DATASEC: u32 = 15;
const FLOAT: u32 = 16;
const DECL_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

/// The kinds that are only another name for the type that they refer to.
const ALIASES: [u32; 5] = [TYPEDEF, VOLATILE, CONST, RESTRICT, TYPE_TAG];
/// This limit and the next end a search in a damaged file, whose types can refer to each other in
/// circles.
const MAX_DEPTH: usize = 16;
const MAX_VISITS: usize = 100_000;

pub struct Btf<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// The offset of each type in `types`. The first type has the id 1.
    starts: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Type {
    start: usize,
    name: u32,
    kind: u32,
    members: usize,
    has_bit_fields: bool,
    refers_to: u32,
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Type {
    fn at(types: &[u8], start: usize) -> Option<Self> {
        let info = u32_at(types, start + 4)?;
        let (kind, members, has_bit_fields) =
            (info >> 24 & 0x7f, (info & 0xff_ffff) as usize, info >> 31 != 0);
        Some(Self {
            start,
            name: u32_at(types, start)?,
            kind,
            members,
            has_bit_fields,
            refers_to: u32_at(types, start + 8)?,
        })
    }

    /// The size of this type's entry: a header of 12 bytes, then data that depends on the kind.
    fn length(self) -> Result<usize> {
        Ok(12
            + match self.kind {
                PTR | FWD | TYPEDEF | VOLATILE | CONST | RESTRICT | FUNC | FLOAT | TYPE_TAG => 0,
                INT | VAR | DECL_TAG => 4,
                ARRAY => 12,
                ENUM | FUNC_PROTO => 8 * self.members,
                STRUCT | UNION | DATASEC | ENUM64 => 12 * self.members,
                kind => bail!("it holds a type of the unknown kind {kind}"),
            })
    }
}

impl<'a> Btf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        ensure!(bytes.first_chunk() == Some(&MAGIC.to_ne_bytes()), "it is not BTF");
        // The header has its own length at offset 4, then each section's offset and length.
        let section = |at: usize| {
            let start = u32_at(bytes, 4)? as usize + u32_at(bytes, at)? as usize;
            bytes.get(start..start + u32_at(bytes, at + 4)? as usize)
        };
        let (types, strings) = section(8).zip(section(16)).context("it is cut short")?;
        let (mut starts, mut start): (Vec<u32>, usize) = (Vec::new(), 0);
        while start < types.len() {
            starts.push(start as u32);
            start += Type::at(types, start).context("it is cut short")?.length()?;
        }
        Ok(Self { types, strings, starts })
    }

    /// The offset in bytes of a path such as `net.ns.inum`.
    pub fn offset(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        let visits = Cell::new(0);
        let types = self.starts.iter().filter_map(|start| Type::at(self.types, *start as usize));
        // A driver may have a private struct of the same name.
        types.filter(|found| found.kind == STRUCT && self.is_named(found.name, name)).find_map(
            |outer| {
                let step = |(bytes, within): (u32, Option<Type>), member: &str| {
                    let (bits, id) = self
                        .member(within?, member, 0, &visits)
                        .filter(|(bits, _)| bits % 8 == 0)?;
                    Some((bytes.checked_add(bits / 8)?, self.resolve(id)))
                };
                members.split('.').try_fold((0, Some(outer)), step).map(|(bytes, _)| bytes)
            },
        )
    }

    fn is_named(&self, offset: u32, name: &str) -> bool {
        let rest =
            self.strings.get(offset as usize..).and_then(|text| text.strip_prefix(name.as_bytes()));
        rest.is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The type with this id, after following any aliases.
    fn resolve(&self, id: u32) -> Option<Type> {
        let by_id = |id: u32| {
            Type::at(self.types, *self.starts.get((id as usize).checked_sub(1)?)? as usize)
        };
        std::iter::successors(by_id(id), |alias| by_id(alias.refers_to))
            .take(MAX_DEPTH)
            .find(|found| !ALIASES.contains(&found.kind))
    }

    /// Finds a member, also inside anonymous structs and unions. Returns its offset in bits and the
    /// id of its type.
    fn member(
        &self,
        within: Type,
        name: &str,
        depth: usize,
        visits: &Cell<usize>,
    ) -> Option<(u32, u32)> {
        if !matches!(within.kind, STRUCT | UNION) || depth > MAX_DEPTH {
            return None;
        }
        (0..within.members).take_while(|_| visits.replace(visits.get() + 1) < MAX_VISITS).find_map(
            |number| {
                let at = within.start + 12 + 12 * number;
                let (member_name, id, offset) = (
                    u32_at(self.types, at)?,
                    u32_at(self.types, at + 4)?,
                    u32_at(self.types, at + 8)?,
                );
                let bits = if within.has_bit_fields { offset & 0xff_ffff } else { offset };
                if member_name != 0 {
                    return self.is_named(member_name, name).then_some((bits, id));
                }
                let (more, id) = self.member(self.resolve(id)?, name, depth + 1, visits)?;
                Some((bits.checked_add(more)?, id))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// The BTF of `struct outer { int pad; union { const struct inner ns; }; }` and `struct inner {
    /// int pad, inum; }`.
    fn sample() -> Vec<u32> {
        let (outer, pad, ns, inum) = (1, 7, 11, 14);
        let types = [
            &[0, INT << 24, 4, 32][..],
            &[0, STRUCT << 24 | 2, 8, pad, 1, 0, inum, 1, 32],
            &[0, CONST << 24, 2],
            &[0, UNION << 24 | 1, 8, ns, 3, 0],
            &[outer, STRUCT << 24 | 2, 16, pad, 1, 0, 0, 4, 64],
        ]
        .concat();
        let strings = b"\0outer\0pad\0ns\0inum\0\0"
            .as_chunks()
            .0
            .iter()
            .map(|chunk| u32::from_ne_bytes(*chunk));
        let size = 4 * types.len() as u32;
        [u32::from(MAGIC) | 1 << 16, 24, 0, size, size, 20]
            .into_iter()
            .chain(types)
            .chain(strings)
            .collect()
    }

    #[test]
    fn members_are_found_through_anonymous_unions_and_qualifiers() {
        let words = sample();
        let btf = Btf::parse(bytemuck::cast_slice(&words)).unwrap();
        assert_eq!(
            ["outer.pad", "outer.ns.inum", "outer.inum", "out.pad"].map(|path| btf.offset(path)),
            [Some(0), Some(12), None, None]
        );
    }

    #[test]
    fn a_union_that_holds_itself_is_no_trap() {
        let mut words = sample();
        (words[25], words[26]) = (0, 4);
        assert_eq!(Btf::parse(bytemuck::cast_slice(&words)).unwrap().offset("outer.ns.inum"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn damage_gives_an_error_or_an_answer(
            edits in prop::collection::vec((0..42_usize, prop_oneof![0..8_u32, any::<u32>()]), 0..5),
            length in 100..200_usize,
        ) {
            let mut words = sample();
            edits.iter().for_each(|(at, value)| words[*at] = *value);
            let bytes: &[u8] = bytemuck::cast_slice(&words);
            let offset = Btf::parse(&bytes[..length.min(bytes.len())]).ok().and_then(|btf| btf.offset("outer.ns.inum"));
            prop_assert!(!edits.is_empty() || offset == (length >= bytes.len()).then_some(12));
        }
    }
}
