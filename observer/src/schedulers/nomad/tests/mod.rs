//! The comparison and the repair policy as stories of a node, and answers that are not Nomad's.

mod answers;
mod awaited;
mod comparison;
mod policy;
mod stops;
mod story;
mod stranded;
