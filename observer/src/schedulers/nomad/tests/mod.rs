//! Unit tests of the Nomad check. Most tell the story of a node, with the fixture in `story` or
//! with a simulated clock.

mod answers;
mod awaited;
mod comparison;
mod followers;
mod policy;
mod stops;
mod story;
mod stranded;
