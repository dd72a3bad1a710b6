//! Reads a file that has a limit on its size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Reads the whole file, or fails if it is larger than `max_kib`. `origin` names the file in
/// errors.
pub fn read(path: &Path, origin: &str, max_kib: u64) -> Result<Vec<u8>> {
    let (mut bytes, max_bytes): (Vec<u8>, u64) = (Vec::new(), max_kib << 10);
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {origin}"))?;
    ensure!(bytes.len() as u64 <= max_bytes, "{origin} is larger than {max_kib} KiB");
    Ok(bytes)
}
