//! Sorted collections whose copies share their entries.
//!
//! Each is stored in chunks. A clone costs nothing, an edit copies one chunk, and a comparison of two copies
//! skips the chunks that they still share. So the reads, the baseline and the snapshots of a large node are
//! one copy in memory, and finding what differs between them costs about as much as the difference.

mod list;
mod map;
mod set;
#[cfg(test)]
mod tests;

pub use self::list::SharedList;
pub use self::map::SharedMap;
pub use self::set::SharedSet;
