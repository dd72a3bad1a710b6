//! Where traffic goes: what to look up, what an answer means, and which differences count.

pub(crate) mod destinations;
pub(crate) mod moves;
pub(crate) mod survey;
mod way;
