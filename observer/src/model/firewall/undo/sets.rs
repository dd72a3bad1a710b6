//! Brings back sets, ipsets and named objects.

use super::commands::{braces, ipset, nft};
use super::{Phase, Plan, Planned, cannot_write};
use crate::model::firewall::facts::TOO_MANY;
use crate::model::firewall::subject::{Item, Subject};
use crate::model::firewall::text::definitions::MAP_SEPARATOR;
use crate::model::firewall::text::line::is_exact;
use crate::model::network::listing::{Edit, Listing, edits};
use crate::model::pair::Pair;

/// How many elements one command adds or deletes.
const ELEMENTS_PER_COMMAND: usize = 100;

impl Plan<'_> {
    /// Restores a set, an ipset or an object.
    pub(super) fn restore_set(
        &mut self,
        subject: &Subject,
        Pair { old, mut new }: Pair<Option<&Listing>>,
    ) -> Planned {
        let name = subject.short_name();
        let (table, kind) = match subject {
            Subject::InTable(table, Item::Object(kind, _)) => (Some(table), kind.as_str()),
            Subject::InTable(table, _) => (Some(table), "set"),
            Subject::Ipset(_) => (None, ""),
        };
        let kind_of = |set: &Listing| {
            if set.definition.contains(MAP_SEPARATOR) && kind == "set" { "map" } else { kind }
        };
        let is_too_large =
            |set: &Listing| set.lines.first().is_some_and(|line| line.as_str() == TOO_MANY);
        if old.is_some_and(is_too_large) || (old.is_some() && new.is_some_and(is_too_large)) {
            return Err(format!("it has {TOO_MANY}"));
        }
        if let Some(inexact) =
            old.into_iter().flat_map(|old| &*old.lines).find(|element| !is_exact(element))
        {
            return Err(cannot_write(inexact));
        }
        if let Some(other) =
            new.filter(|new| old.is_none_or(|old| old.definition != new.definition))
        {
            if old.is_some() && self.stays_in_use(subject) {
                return Err("it would have to be made anew, while rules use it".into());
            }
            let command = table.map_or(ipset("destroy", name, ""), |table| {
                nft(format!("delete {} {table} {name}", kind_of(other)))
            });
            self.run(
                if kind == "set" || table.is_none() {
                    Phase::DeleteSets
                } else {
                    Phase::DeleteObjects
                },
                subject,
                command,
            );
            new = None;
        }
        let Some(old) = old else {
            return Ok(());
        };
        match table {
            _ if new.is_some() => {}
            Some(table) => self.create_with_nft(
                table,
                subject,
                format!("add {} {table} {name}{}", kind_of(old), braces(&old.definition)),
            ),
            None => self.run(Phase::Create, subject, ipset("create", name, &old.definition)),
        }
        let present = new.map_or(&[][..], |new| &new.lines);
        let (mut extra, mut missing): (Vec<&str>, Vec<&str>) = Default::default();
        for edit in edits(Pair::new(present, &old.lines[..])) {
            match edit {
                Edit::Keep { .. } => {}
                Edit::Remove { old: at } => extra.push(&present[at]),
                Edit::Add { new: at } => missing.push(&old.lines[at]),
            }
        }
        let Some(table) = table else {
            for member in extra {
                self.run(
                    Phase::DeleteElements,
                    subject,
                    ipset("del", name, member.split(' ').next().unwrap_or_default()),
                );
            }
            missing.into_iter().for_each(|member| {
                self.run(Phase::AddElements, subject, ipset("add", name, member))
            });
            return Ok(());
        };
        // An element is deleted by its key alone.
        let key = |element: &&str| {
            [" comment ", MAP_SEPARATOR].iter().fold(element.to_string(), |text, end| {
                text.split(end).next().unwrap_or_default().into()
            })
        };
        for elements in extra.chunks(ELEMENTS_PER_COMMAND) {
            let keys = elements.iter().map(key).collect::<Vec<String>>().join(", ");
            self.run(
                Phase::DeleteElements,
                subject,
                nft(format!("delete element {table} {name} {{ {keys} }}")),
            );
        }
        for elements in missing.chunks(ELEMENTS_PER_COMMAND) {
            self.run(
                Phase::AddElements,
                subject,
                nft(format!("add element {table} {name} {{ {} }}", elements.join(", "))),
            );
        }
        Ok(())
    }
}
