//! Golden files: files in the checkout that tests compare their output with.
//!
//! With `NETDRIFT_BLESS` set, the tests write them anew, which is called blessing. A blessed test
//! compares its output with itself and cannot fail, so blessing is refused where `CI` is set.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use crate::paths;

/// Fails unless the file at `path`, relative to the checkout, holds `actual`.
#[track_caller]
pub fn assert_matches(path: &str, actual: &str) {
    Settings::from_environment().assert_matches(&paths::workspace().join(path), actual);
}

/// Writes the file if the developer is blessing. This is for output that differs from run to run
/// and so cannot be compared, such as a screenshot.
#[track_caller]
pub fn update(path: &str, content: &[u8]) {
    Settings::from_environment().update(&paths::workspace().join(path), content);
}

struct Settings {
    blesses: bool,
    is_ci: bool,
}

impl Settings {
    fn from_environment() -> Self {
        let is_set = |name| env::var_os(name).is_some();
        Self { blesses: is_set("NETDRIFT_BLESS"), is_ci: is_set("CI") }
    }

    #[track_caller]
    fn update(&self, file: &Path, content: &[u8]) {
        if self.blesses {
            assert!(!self.is_ci, "CI is set, so NETDRIFT_BLESS may not write {}", file.display());
            fs::write(file, content).expect("a writable checkout");
        }
    }

    #[track_caller]
    fn assert_matches(&self, file: &Path, actual: &str) {
        self.update(file, actual.as_bytes());
        let golden = fs::read_to_string(file).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
        let golden_lines: BTreeSet<_> = golden.lines().collect();
        let actual_lines: BTreeSet<_> = actual.lines().collect();
        let first = golden.lines().zip(actual.lines()).find(|(old, new)| old != new);
        assert!(
            actual == golden,
            "{} differs; if that is intended, run with NETDRIFT_BLESS=1\n\
             missing lines: {:#?}\nnew lines: {:#?}\nfirst difference: {first:#?}",
            file.display(),
            &golden_lines - &actual_lines,
            &actual_lines - &golden_lines,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares `actual` with a file that holds `old`. Returns the verdict and the file's content.
    fn compare(settings: Settings, actual: &str) -> (bool, String) {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        fs::write(&file, "old").unwrap();
        let passes = std::panic::catch_unwind(|| settings.assert_matches(&file, actual)).is_ok();
        (passes, fs::read_to_string(&file).unwrap())
    }

    #[test]
    fn without_blessing_only_equal_output_passes() {
        for is_ci in [false, true] {
            assert_eq!(compare(Settings { blesses: false, is_ci }, "old"), (true, "old".into()));
            assert_eq!(compare(Settings { blesses: false, is_ci }, "new"), (false, "old".into()));
        }
    }

    #[test]
    fn blessing_writes_the_file() {
        assert_eq!(compare(Settings { blesses: true, is_ci: false }, "new"), (true, "new".into()));
    }

    #[test]
    fn blessing_in_ci_fails_and_writes_nothing() {
        for actual in ["old", "new"] {
            let settings = Settings { blesses: true, is_ci: true };
            assert_eq!(compare(settings, actual), (false, "old".into()));
        }
    }
}
