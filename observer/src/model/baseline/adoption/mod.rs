//! Adoption: copies into a baseline what netdrift looks at for the first time.
//!
//! An upgrade or a wider config shows things for which the baseline has no value, and those are not
//! drift. Adoption must neither erase open drift, nor store a value that open drift has caused.
//! `links` adopts newly named workload links, `routes` adopts routes, and `details` adopts
//! sections, link settings and leases. `attributes` adopts what only the undo needs.

pub mod attributes;
pub mod details;
pub mod links;
pub mod routes;
