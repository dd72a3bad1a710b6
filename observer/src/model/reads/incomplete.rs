//! The error for a read that may lack something. Such a read is never used, since whatever it lacks
//! would look like a removal.

use std::fmt;

/// The parts of a read that kept changing, or held something that could not be decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Incomplete {
    pub links: bool,
    pub addresses: bool,
    pub routes: bool,
    pub rules: bool,
}

impl Incomplete {
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl fmt::Display for Incomplete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.links, "links"),
            (self.addresses, "addresses"),
            (self.routes, "routes"),
            (self.rules, "rules"),
        ];
        let names: Vec<&str> =
            parts.into_iter().filter_map(|(failed, name)| failed.then_some(name)).collect();
        write!(f, "cannot read all of the {}", names.join(" and "))
    }
}

impl std::error::Error for Incomplete {}
