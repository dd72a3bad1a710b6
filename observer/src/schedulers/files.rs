//! Reads the small files that hold credentials.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::os::small_file;

/// The size limit of a token file, which leaves room for a signed JWT.
const MAX_TOKEN_KIB: u64 = 16;

/// Reads a regular file of at most `max_kib` KiB. `origin` names the file in errors.
pub(super) fn read(path: &Path, origin: &str, max_kib: u64) -> Result<Vec<u8>> {
    // Opening a pipe would block the whole daemon.
    let metadata = path.metadata().with_context(|| format!("cannot read {origin}"))?;
    ensure!(metadata.is_file(), "{origin} is not a regular file");
    small_file::read(path, origin, max_kib)
}

pub(super) fn read_token(path: &Path) -> Result<String> {
    let origin = format!("the token file {}", path.display());
    parse_token(&String::from_utf8_lossy(&read(path, &origin, MAX_TOKEN_KIB)?), &origin)
}

/// Trims a token, and checks that it is one word of printable ASCII. Errors name `origin` and never
/// quote the text, which is a secret.
pub(super) fn parse_token(text: &str, origin: &str) -> Result<String> {
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(!token.is_empty(), "{origin} is empty");
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{origin} must hold the token's secret and nothing else"
    );
    Ok(token.to_owned())
}
