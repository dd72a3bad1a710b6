//! The settings below the routes, which any kind of link has. They are facts of the `settings` section.

use super::name::Name;
use crate::model::words::words;

/// What stands between two entries in a control's text.
pub const SEPARATOR: &str = "; ";

words! {
    Control {
        /// The filters come before the qdisc, since the undo has to treat them in that order.
        Filters = "filters",
        Qdisc = "qdisc",
        Xdp = "xdp",
        Offloads = "offloads",
        Arp = "arp",
        MacInUse = "mac_in_use",
    }
}

impl Control {
    /// The name of this control's fact for a link.
    pub fn of(self, link: &Name) -> Name {
        Name::from_escaped(format!("{link} {self}"))
    }

    /// Returns the link and the control that a fact is about.
    pub fn split(fact: &str) -> Option<(&str, Self)> {
        let (link, word) = fact.rsplit_once(' ')?;
        Some((link, Self::from_word(word)?))
    }

    /// The value that a link has until somebody sets another. A MAC has none.
    pub fn default_text(self) -> Option<&'static str> {
        match self {
            Self::Qdisc | Self::Offloads => Some("default"),
            Self::Filters | Self::Xdp => Some("none"),
            Self::Arp => Some("on"),
            Self::MacInUse => None,
        }
    }
}

/// The filters, the offloads or the program that a control's text lists.
pub fn entries(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(SEPARATOR)
        .filter(|entry| Control::ALL.iter().all(|control| control.default_text() != Some(entry)))
}
