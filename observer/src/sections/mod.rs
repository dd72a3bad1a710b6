//! The sections: every kind of fact other than links, addresses, default routes and rules.
//!
//! A section is one file here, with a `Description` that says how its facts are treated and a
//! `Collector` that reads them. `example.rs` is a complete section to copy.

mod bridge;
mod cni;
pub mod collector;
pub mod description;
mod dns;
pub mod firewall;
pub mod neighbours;
mod routes;
mod settings;
pub mod sysctl;

#[cfg(test)]
mod example;

pub use self::description::Description;

/// Every section. To add a section, add one line here.
pub const ALL: &[&dyn Description] = &[
    &bridge::Bridge,
    &cni::Cni,
    &routes::Routes,
    &settings::Settings,
    &neighbours::Neighbours,
    &sysctl::Sysctls,
    &dns::Dns,
    &firewall::Firewall,
    #[cfg(test)]
    &example::Greetings,
];

/// The description of the section with this name. A stored file or a saved snapshot can hold a
/// section of a later release, and such a section gets the default description.
pub fn describe(name: &str) -> &'static dyn Description {
    ALL.iter().copied().find(|section| section.name() == name).unwrap_or(&description::Unknown)
}
