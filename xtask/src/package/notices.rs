//! The licences of the crates in the binary, which ask to be passed on with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use netdrift_tests::Value;

use super::architecture::Architecture;
use crate::shell::{cargo, read};

/// Returns a text that lists each crate with its terms, and then each distinct licence once.
pub fn collect(architecture: Architecture) -> Result<String> {
    let target = architecture.rust_target();
    let linked = read(cargo().args(["tree", "--locked", "--package", "netdrift"]).args([
        "--edges",
        "normal,no-proc-macro",
        "--prefix",
        "none",
        "--target",
        &target,
    ]))?;
    let linked: BTreeSet<_> = linked.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata = read(
        cargo()
            .args(["metadata", "--locked", "--format-version", "1"])
            .args(["--filter-platform", &target]),
    )?;
    let metadata: Value = metadata.parse()?;

    let mut notices = String::from("netdrift is built with these crates.\n\n");
    let mut crates_by_text = BTreeMap::<_, Vec<_>>::new();
    for package in metadata["packages"].as_array().context("no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if linked.contains(name.as_str()) {
            notices += &format!("{name}: {}\n", field("license"));
            let folder = Path::new(field("manifest_path")).with_file_name("");
            for text in licence_texts(&folder)? {
                crates_by_text.entry(text).or_default().push(name.clone());
            }
        }
    }
    for (text, crates) in crates_by_text {
        notices += &format!("\n======== {}\n\n{text}\n", crates.join(", "));
    }
    Ok(notices)
}

fn licence_texts(folder: &Path) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        let is_licence = ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start));
        if is_licence && entry.path().is_file() {
            let text = fs::read(entry.path())?;
            texts.push(String::from_utf8_lossy(&text).trim().to_owned());
        }
    }
    Ok(texts)
}
