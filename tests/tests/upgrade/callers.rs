//! The release's own users of the library compile, unchanged, against the present one.

use std::fs;

use netdrift_tests::{Run, developer, paths};

use super::release;

/// libFuzzer itself is left out, since nothing is linked and it needs a C++ compiler.
const MANIFEST: &str = r#"
[package]
name = "released-callers"
edition = "2024"

[workspace]

[dependencies]
libfuzzer-sys = { version = "0.4", default-features = false }
tempfile = "3"
"#;

#[test]
fn the_released_main_and_fuzz_targets_compile_against_the_present_library() {
    let source = release::source();
    let targets = source.join("tests/fuzz/targets").read_dir().unwrap();
    let mut programs: Vec<_> = targets.map(|target| target.unwrap().path()).collect();
    assert!(!programs.is_empty(), "the release has fuzz targets");
    programs.push(source.join("observer/src/main.rs"));

    let library = paths::workspace().join("observer");
    let mut manifest = format!("{MANIFEST}netdrift.path = {library:?}\n");
    for path in programs {
        let name = path.file_stem().unwrap();
        manifest += &format!("\n[[bin]]\nname = {name:?}\npath = {path:?}\n");
    }

    let _lock = release::lock();
    let package = release::folder().join("callers");
    developer::make_folder(&package);
    developer::write(&package.join("Cargo.toml"), manifest);
    // It pins the library's dependencies and the fuzzer's alike.
    let versions = fs::read(paths::workspace().join("tests/fuzz/Cargo.lock")).unwrap();
    developer::write(&package.join("Cargo.lock"), versions);
    // A check replaces no binary, and clippy has left the dependencies in that folder.
    let mut check = developer::cargo(&package);
    check.args(["check", "--bins", "--keep-going", "--target-dir"]).arg(paths::target());
    let outcome = check.outcome();
    assert!(outcome.code == Some(0), "{}", outcome.stderr);
}
