//! Reads the tables of iptables-legacy.
//!
//! The kernel hands a table over as one block of entries, which can take tens of megabytes. It is
//! split into chains as it arrives, and only the wanted ones are kept.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};

use anyhow::{Context, Result, ensure};

use super::channel::Channel;
use super::nftables::{check_items, check_lines};
use crate::kernel::netlink::attributes::{u16_at, u32_at};
use crate::kernel::sys::confined::{
    LEGACY_INFO_BYTES, LEGACY_NAME_BYTES, MAX_LEGACY_BYTES, Operation,
};
use crate::model::firewall::rule::{
    Extension, META_IIFNAME, META_L4PROTO, META_OIFNAME, NETWORK_HEADER, Operand, Relation, Rule,
    Statement, Verdict,
};
use crate::model::firewall::ruleset::{Chain, Hook, Interest, Table, Wanted};
use crate::model::firewall::subject::{BUILT_IN_CHAINS, Family, Item, TableName, one_word};
use crate::model::network::name::{Name, unescape};
use crate::model::walk::rules::BaseChain;

/// The size of the header before each match and target: its length, its name and its revision.
const EXTENSION_HEADER_BYTES: usize = 32;

/// The kernel's summary of a table: where each built-in chain starts, and the table's size.
#[derive(Clone, Debug, PartialEq)]
pub struct Info(pub [u8; LEGACY_INFO_BYTES]);

impl Info {
    fn number(&self, at: usize) -> usize {
        u32_at(&self.0, at).unwrap_or(0) as usize
    }

    pub fn size(&self) -> usize {
        self.number(80)
    }

    /// Each built-in chain, with the offset at which it starts.
    fn built_in_chains(&self) -> Vec<(usize, &'static str)> {
        let hooks = (0..BUILT_IN_CHAINS.len()).filter(|hook| self.number(32) >> hook & 1 != 0);
        hooks.map(|hook| (self.number(36 + 4 * hook), BUILT_IN_CHAINS[hook])).collect()
    }
}

/// The tables that exist. Returns `None` if the child may not list them.
pub fn table_names(channel: &mut Channel) -> Result<Option<Vec<TableName>>> {
    let mut tables: Vec<TableName> = Vec::new();
    for family in [Family::Ip, Family::Ip6] {
        match channel.call(Operation::LegacyNames, (family == Family::Ip6).into(), &[]) {
            // The list comes with the kernel's module.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
            names => {
                let names = names?.0.split(|byte| *byte == b'\n').filter(|name| !name.is_empty());
                tables.extend(names.map(|name| TableName {
                    is_legacy: true,
                    family,
                    name: one_word(name),
                }));
            }
        }
    }
    tables.sort();
    Ok(Some(tables))
}

pub fn info(channel: &mut Channel, table: &TableName) -> Result<Info> {
    let (info, _) = channel.call(
        Operation::LegacyInfo,
        (table.family == Family::Ip6).into(),
        &unescape(&table.name),
    )?;
    Ok(Info(info.try_into()?))
}

/// The error for a read that writes kept running into.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it never stands still for as long as a read takes")
    }
}

impl std::error::Error for Interrupted {}

/// How often a read is tried while writes run into it.
pub const MAX_TRIES: usize = 3;

/// Reads the chains that are wanted, or with `None` all of them. Also returns what the table then was.
pub fn read(
    channel: &mut Channel,
    table: &TableName,
    wanted: Option<Wanted>,
) -> Result<(RawTable, Info)> {
    for _ in 0..MAX_TRIES {
        let info = info(channel, table)?;
        if let Some(raw) = try_to_read(channel, table, &info, wanted)? {
            return Ok((raw, info));
        }
    }
    Err(Interrupted.into())
}

/// Returns `None` if the table is no longer as `info` says.
fn try_to_read(
    channel: &mut Channel,
    table: &TableName,
    info: &Info,
    wanted: Option<Wanted>,
) -> Result<Option<RawTable>> {
    ensure!(
        info.size() < MAX_LEGACY_BYTES,
        "{table} is past the limit of {} MiB",
        MAX_LEGACY_BYTES >> 20
    );
    let request = [&info.0[..LEGACY_NAME_BYTES], &(info.size() as u32).to_ne_bytes()].concat();
    let decoded = match channel.stream(
        Operation::LegacyEntries,
        (table.family == Family::Ip6).into(),
        &request,
    ) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
        entries => RawTable::scan(table, info, entries?, wanted),
    };
    // A table of the same size can have its chains at other offsets.
    if self::info(channel, table)? == *info { decoded.map(Some) } else { Ok(None) }
}

/// Where the parts of an entry are, which differs between IPv4 and IPv6.
struct Form {
    address_bytes: usize,
    /// Where the packet's header has its source address.
    source_offset: u32,
    flags: usize,
    goto_flag: u8,
    target_offset: usize,
    header_bytes: usize,
}

const IPV4: Form = Form {
    address_bytes: 4,
    source_offset: 12,
    flags: 82,
    goto_flag: 2,
    target_offset: 88,
    header_bytes: 112,
};
const IPV6: Form = Form {
    address_bytes: 16,
    source_offset: 8,
    flags: 131,
    goto_flag: 4,
    target_offset: 140,
    header_bytes: 168,
};

/// A chain whose rules are still the kernel's entries.
struct RawChain {
    name: Name,
    is_built_in: bool,
    /// The offset of its first entry in the table.
    offset: usize,
    /// Entries are mostly zeros. So each run of 64 words is one with a bit for each word that is not zero,
    /// and then those words.
    packed: Vec<u64>,
    length: usize,
}

const WORD_BYTES: usize = 8;
const RUN: usize = u64::BITS as usize;

impl RawChain {
    /// `room` has space for all the words, so that the loop needs no branch and no allocation.
    fn pack(&mut self, entries: &[u8], room: &mut Vec<u64>) {
        let (words, mut end) = (entries.as_chunks::<WORD_BYTES>().0, 0);
        room.resize(room.len().max(words.len() + words.len() / RUN + 1), 0);
        let room = room.as_mut_slice();
        for run in words.chunks(RUN) {
            let (start, mut bits, mut bit): (usize, u64, u64) = (end, 0, 1);
            end += 1;
            for word in run {
                room[end] = u64::from_ne_bytes(*word);
                let is_kept = room[end] != 0;
                bits |= bit * u64::from(is_kept);
                end += usize::from(is_kept);
                bit <<= 1;
            }
            room[start] = bits;
        }
        (self.packed, self.length) = (room[..end].to_vec(), entries.len());
    }

    fn unpack(&self) -> Vec<u8> {
        let (mut words, mut packed): (Vec<u64>, _) = (Vec::new(), self.packed.iter().copied());
        while let Some(bits) = packed.next() {
            let word = |index: usize| (bits >> index & 1 != 0).then(|| packed.next()).flatten();
            words.extend((0..RUN).map(word).map(Option::unwrap_or_default));
        }
        words.truncate(self.length / WORD_BYTES);
        bytemuck::cast_slice(&words).to_vec()
    }
}

/// A table whose chains are decoded only when they are asked for.
pub struct RawTable {
    name: TableName,
    /// The name of each chain, wanted or not, by the offset to which a jump into it leads.
    names: HashMap<usize, Name>,
    chains: Vec<RawChain>,
}

impl RawTable {
    pub fn scan(
        table: &TableName,
        info: &Info,
        mut entries: impl Read,
        wanted: Option<Wanted>,
    ) -> Result<Self> {
        let (mut raw, form) = (
            Self { name: table.clone(), names: HashMap::new(), chains: Vec::new() },
            Form::of(table),
        );
        let (mut offset, mut lines, mut interest) = (0, 0, Interest::Nothing);
        let (mut buffer, mut kept, mut room): (Vec<u8>, Vec<u8>, Vec<u64>) = Default::default();
        let (size, built_in) = (info.size(), info.built_in_chains());
        while offset < size {
            let entry =
                form.read_entry(&mut entries, &mut buffer).context("the table is malformed")?;
            let target = form.target(entry).context("the table is malformed")?;
            // A pseudo-rule starts each chain that is not built in, and one more ends the table.
            let heading = matches!(target, [_, _, b'E', b'R', b'R', b'O', b'R', 0, ..])
                .then(|| one_word(&target[EXTENSION_HEADER_BYTES..]));
            let (is_heading, next) = (heading.is_some(), offset + entry.len());
            let starting = built_in.iter().find(|(start, _)| *start == offset);
            if let Some(name) = heading.or(starting.map(|(_, name)| Name::from(*name))) {
                raw.chains
                    .last_mut()
                    .filter(|_| !kept.is_empty())
                    .into_iter()
                    .for_each(|chain| chain.pack(&kept, &mut room));
                kept.clear();
                interest = wanted.map_or(Interest::Content, |wanted| {
                    wanted(&table.subject(Item::Chain(name.clone())))
                });
                raw.names.insert(next, name.clone());
                if interest != Interest::Nothing && next < size {
                    let offset = if is_heading { next } else { offset };
                    raw.chains.push(RawChain {
                        name,
                        is_built_in: !is_heading,
                        offset,
                        packed: Vec::new(),
                        length: 0,
                    });
                }
            }
            if interest == Interest::Content && !is_heading {
                kept.extend_from_slice(entry);
                lines += 1;
            }
            if wanted.is_some() {
                check_items(raw.chains.len()).and(check_lines(lines))?;
            }
            offset = next;
        }
        Ok(raw)
    }

    fn decode(&self, chain: &RawChain) -> Option<Chain> {
        let (form, entries) = (Form::of(&self.name), chain.unpack());
        let (mut rest, mut rules, mut room) = (&entries[..], Vec::new(), Vec::new());
        while !rest.is_empty() {
            let offset = chain.offset + entries.len() - rest.len();
            let entry = form.read_entry(&mut rest, &mut room).ok()?;
            rules.push(form.rule(entry, offset, &self.names)?);
        }
        // The last entry is a built-in chain's policy, and a return in any other.
        let drops = rules.pop().is_some_and(|last: Rule| {
            last.statements.last() == Some(&Statement::Verdict(Verdict::Drop))
        });
        let hook =
            Hook::built_in(&self.name.name, &chain.name, drops).filter(|_| chain.is_built_in);
        Some(Chain { name: chain.name.clone(), hook, comment: None, rules })
    }

    pub fn chain(&self, name: &Name) -> Option<Chain> {
        self.decode(self.chains.iter().find(|chain| chain.name == *name)?)
    }

    pub fn base_chains(&self) -> Vec<BaseChain> {
        let built_in = self
            .chains
            .iter()
            .filter(|chain| chain.is_built_in)
            .filter_map(|chain| self.decode(chain));
        built_in
            .filter_map(|Chain { name, hook, .. }| {
                Some(BaseChain { table: self.name.clone(), name, hook: hook? })
            })
            .collect()
    }

    pub fn decode_all(&self) -> Result<Table> {
        let chains = self.chains.iter().map(|chain| self.decode(chain)).collect::<Option<_>>();
        Ok(Table {
            chains: chains.context("a rule is malformed")?,
            ..Table::new(self.name.clone())
        })
    }
}

/// Splits the first match or target off.
fn extension(bytes: &[u8], is_target: bool) -> Option<(Extension, &[u8])> {
    let (own, rest) = bytes.split_at_checked(u16_at(bytes, 0).ok()?.into())?;
    let (header, data) = own.split_first_chunk::<EXTENSION_HEADER_BYTES>()?;
    Some((
        Extension {
            is_target,
            name: one_word(&header[2..31]),
            revision: header[31],
            data: data.to_vec(),
        },
        rest,
    ))
}

impl Form {
    fn of(table: &TableName) -> &'static Self {
        if table.family == Family::Ip6 { &IPV6 } else { &IPV4 }
    }

    /// Returns the next entry, for which `room` grows as needed.
    fn read_entry<'a>(
        &self,
        entries: &mut impl Read,
        room: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        room.resize(room.len().max(self.header_bytes), 0);
        entries.read_exact(&mut room[..self.header_bytes])?;
        let length =
            self.header_bytes.max(u16_at(room, self.target_offset + 2).unwrap_or(0).into());
        room.resize(room.len().max(length), 0);
        entries.read_exact(&mut room[self.header_bytes..length])?;
        Ok(&room[..length])
    }

    fn target<'a>(&self, entry: &'a [u8]) -> Option<&'a [u8]> {
        entry
            .get(u16_at(entry, self.target_offset).ok()?.into()..)
            .filter(|target| target.len() >= EXTENSION_HEADER_BYTES)
    }

    /// Gives an entry the statements that iptables-nft would.
    fn rule(&self, entry: &[u8], offset: usize, chains: &HashMap<usize, Name>) -> Option<Rule> {
        let (size, flags, negated) = (self.address_bytes, entry[self.flags], entry[self.flags + 1]);
        let mut statements: Vec<Statement> = Vec::new();
        let mut compare = |left: Operand, bit: u8, right: &[u8]| {
            let relation = if negated & bit != 0 { Relation::NotEqual } else { Relation::Equal };
            statements.push(Statement::Compare { left, relation, right: right.to_vec() });
        };
        let masked = |offset: u32, mask: &[u8]| {
            let field =
                Operand::Payload { header: NETWORK_HEADER, offset, length: mask.len() as u32 };
            match mask.iter().all(|byte| *byte == 0xff) {
                true => field,
                false => Operand::Masked {
                    of: Box::new(field),
                    mask: mask.to_vec(),
                    xor: vec![0; mask.len()],
                },
            }
        };
        for (side, key) in [META_IIFNAME, META_OIFNAME].into_iter().enumerate() {
            let (address, mask) =
                (&entry[side * size..][..size], &entry[(2 + side) * size..][..size]);
            if mask.iter().any(|byte| *byte != 0) || negated & 8 << side != 0 {
                compare(
                    masked(self.source_offset + (side * size) as u32, mask),
                    8 << side,
                    address,
                );
            }
            let (link, mask) =
                (&entry[4 * size + side * 16..][..16], &entry[4 * size + 32 + side * 16..][..16]);
            if link[0] != 0 {
                compare(
                    Operand::Meta(key),
                    1 << side,
                    &link[..mask.iter().filter(|byte| **byte != 0).count()],
                );
            }
        }
        if let protocol @ 1.. = u16_at(entry, 4 * size + 64).ok()? {
            compare(Operand::Meta(META_L4PROTO), 0x40, &[protocol as u8]);
        }
        if size == IPV4.address_bytes && flags & 1 != 0 {
            let relation = if negated & 0x20 != 0 { Relation::Equal } else { Relation::NotEqual };
            statements.push(Statement::Compare {
                left: masked(6, &[0x1f, 0xff]),
                relation,
                right: vec![0, 0],
            });
        }
        let target = self.target(entry)?;
        let mut matches = entry.get(self.header_bytes..entry.len() - target.len())?;
        while !matches.is_empty() {
            let found;
            (found, matches) = extension(matches, false)?;
            statements.push(Statement::Extension(found));
        }
        statements.push(Statement::Counter);
        let (target, _) = extension(target, true)?;
        statements.extend(match u32_at(&target.data, 0).map(u32::cast_signed) {
            _ if !target.name.is_empty() => Some(Statement::Extension(target)),
            Ok(-1) => Some(Statement::Verdict(Verdict::Drop)),
            Ok(-2) => Some(Statement::Verdict(Verdict::Accept)),
            Ok(-4) => Some(Statement::Verdict(Verdict::Queue)),
            Ok(-5) => Some(Statement::Verdict(Verdict::Return)),
            // A rule with no target jumps to the next rule.
            Ok(next) if next as usize == offset + entry.len() => None,
            start => {
                let chain = chains.get(&(start.ok()? as usize))?.clone();
                Some(Statement::Verdict(if flags & self.goto_flag != 0 {
                    Verdict::Goto(chain)
                } else {
                    Verdict::Jump(chain)
                }))
            }
        });
        Some(Rule { statements, ..Rule::default() })
    }
}
