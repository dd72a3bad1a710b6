//! What a program makes of a list in one of its files, such as the servers of `resolv.conf`.

use super::name::Name;

/// The text of a list that has no entries.
pub const NO_ENTRIES: &str = "none";

/// The effect of a list. Every edit of the list is in the history, but only an edit that changes
/// the effect is drift.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListReading {
    /// The entries that the program uses, each once.
    pub in_use: Vec<Name>,

    // The fields below describe the file as it was just read, and are not stored.
    /// Whether the order of the entries does not matter.
    pub is_unordered: bool,
    /// Whether the file's writer lists the entries in an order that changes by itself. Chance then
    /// decides which of them are past the `limit`.
    pub is_shuffled: bool,
    /// What the program skips or misreads in the file, and why. Each is a clause of a sentence.
    pub flaws: Vec<String>,
    /// The list that the file appears to have, if its flaws are overlooked.
    pub apparent: Name,
    /// How many entries the program reads at most.
    pub limit: Option<usize>,
}

impl ListReading {
    /// A reading in which each of the entries is in use. A repeated entry adds nothing.
    pub fn using(entries: impl IntoIterator<Item = Name>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let in_use = entries.into_iter().filter(|entry| seen.insert(entry.clone())).collect();
        Self { in_use, ..Self::default() }
    }

    /// Whether this list uses the entries that an `earlier` one did.
    pub(super) fn has_entries_of(&self, earlier: &Self) -> bool {
        self.comparable(&self.in_use) == self.comparable(&earlier.in_use)
    }

    /// The entries in use, as a text that is the same for all lists with this effect.
    pub fn text_in_use(&self) -> Name {
        list_text(&self.comparable(&self.in_use))
    }

    fn comparable(&self, entries: &[Name]) -> Vec<Name> {
        let mut entries = entries.to_vec();
        if self.is_unordered {
            entries.sort();
        }
        entries
    }
}

/// The text of a fact that is a list.
pub fn list_text(entries: &[Name]) -> Name {
    match entries {
        [] => NO_ENTRIES.into(),
        _ => Name::from_escaped(entries.iter().map(Name::as_str).collect::<Vec<_>>().join(" ")),
    }
}
