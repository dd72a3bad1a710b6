//! Checks JSON and YAML against the TypeScript types that their consumers publish.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use crate::{Run, Value, paths, tools};

/// `Json<T>` is what a `T` looks like in a file: an enum is its text.
const JSON_TYPE: &str = "type Json<T> = T extends string ? `${T}` : T extends number ? number \
                         : T extends object ? { [K in keyof T]: Json<T[K]> } : T;";

/// Type-checks each `(type, value)` against the TypeScript declarations in `types`, and returns the
/// compiler's complaints. An unknown key causes a complaint too.
pub fn complaints(types: &str, values: &[(&str, &Value)]) -> String {
    let mut source = format!("{types}\n{JSON_TYPE}\n");
    for (index, (name, value)) in values.iter().enumerate() {
        source += &format!("export const value{index}: Json<{name}> = {value:#};\n");
    }
    let folder = tempfile::tempdir().expect("a temporary folder");
    symlink(modules(), folder.path().join("node_modules")).expect("a writable folder");
    fs::write(folder.path().join("check.ts"), source).expect("a writable folder");
    let outcome = tools::command(modules().join(".bin/tsc"))
        .args(["--noEmit", "--strict", "--skipLibCheck", "check.ts"])
        .args(["--module", "preserve", "--target", "es2022"])
        .current_dir(&folder)
        .outcome();
    assert_eq!(outcome.code == Some(0), outcome.stdout.is_empty(), "{outcome:?}");
    outcome.stdout
}

/// The documents in a YAML text.
pub fn yaml(text: &str) -> Vec<Value> {
    // The package's own command reads in chunks, and misreads an indented block that spans two.
    let script =
        "const all = require('yaml').parseAllDocuments(require('fs').readFileSync(0, 'utf8'));
        for (const error of all.flatMap(document => document.errors)) throw error;
        console.log(JSON.stringify(all))";
    let mut node = tools::command("node");
    let documents =
        node.args(["-e", script]).env("NODE_PATH", modules()).input(text).succeed().json();
    documents.as_array().expect("a list of documents").clone()
}

fn modules() -> PathBuf {
    paths::tools().join("schemas/node_modules")
}
