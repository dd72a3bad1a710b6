//! The rules of the source layout in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module's path, such as `model::history`, and its code without unit tests.
fn modules() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for file in
        glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(root.to_str().unwrap()))).unwrap()
    {
        let file = file.unwrap();
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let name = name.to_str().unwrap().trim_end_matches("/mod").replace('/', "::");
        if !name.split("::").any(|part| ["tests", "fixture", "example"].contains(&part)) {
            let text = fs::read_to_string(&file).unwrap();
            modules
                .insert(name, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned());
        }
    }
    assert!(modules.len() > 100);
    modules
}

/// Every path in the code, with `a::{b, c}` as `a::b` and `a::c`.
fn paths(code: &str) -> Vec<String> {
    let code: Vec<&str> =
        code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let (mut paths, mut prefixes, mut word) = (Vec::new(), Vec::<String>::new(), String::new());
    for character in code.join("\n").chars() {
        if character.is_alphanumeric() || "_:".contains(character) {
            word.push(character);
            continue;
        }
        let word = std::mem::take(&mut word);
        let path = prefixes.concat() + &word;
        match character {
            '{' if word.ends_with("::") => prefixes.push(word),
            _ if !word.is_empty() && path.trim_end_matches(':').contains("::") => paths.push(path),
            _ => {}
        }
        if character == '}' {
            prefixes.pop();
        }
    }
    paths
}

/// The modules that each module names. The list of sections is left out: any module may ask it for
/// a description, which is the one way in which the model reaches outside itself.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let modules = modules();
    let resolve = |from: &str, path: &str| {
        let mut parts: Vec<&str> = from.split("::").collect();
        for part in path.split("::") {
            match part {
                "crate" => parts.clear(),
                "super" => drop(parts.pop()),
                "self" => {}
                _ => parts.push(part),
            }
        }
        let prefixes = (1..=parts.len()).rev().map(|length| parts[..length].join("::"));
        prefixes.into_iter().find(|name| modules.contains_key(name)).filter(|name| name != from)
    };
    let named = |(name, code): (&String, &String)| {
        let mut imports: BTreeSet<String> =
            paths(code).iter().filter_map(|path| resolve(name, path)).collect();
        imports.retain(|import| import != "sections");
        (name.clone(), imports)
    };
    modules.iter().map(named).collect()
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    let mut left = imports();
    assert!(left["model::facts::diff"].contains("model::facts::key"));
    // What imports nothing that is left, or is imported by nothing, is on no cycle.
    loop {
        let before = left.clone();
        left.retain(|name, imports| {
            imports.iter().any(|import| before.contains_key(import))
                && before.values().any(|imports| imports.contains(name))
        });
        if left == before {
            break;
        }
    }
    assert!(left.is_empty(), "{left:#?}");
}

#[test]
fn the_model_imports_nothing_from_the_rest() {
    for (name, imports) in imports().iter().filter(|(name, _)| name.starts_with("model::")) {
        assert!(imports.iter().all(|import| import.starts_with("model::")), "{name}: {imports:?}");
    }
}

#[test]
fn the_model_and_the_decisions_use_no_clock_file_or_log() {
    let is_pure = |name: &str| name.starts_with("model") || name.starts_with("daemon::decisions");
    for (name, code) in modules().iter().filter(|(name, _)| is_pure(name)) {
        for call in [
            "::now()",
            ".elapsed()",
            "fs::",
            "std::env",
            "log::info",
            "log::warn",
            "log::error",
            ".await",
            ".send(",
        ] {
            assert!(!code.contains(call), "{name} has {call}");
        }
    }
}

#[test]
fn only_its_own_folder_the_config_and_the_list_name_nomad() {
    let public_names = [
        "Nomad = \"nomad\"",
        "nomad_repairs",
        "NOMAD-ADMIN",
        "Attempts to repair Nomad's view.",
        // The table of owners knows the name of its bridge.
        "program: \"Nomad\"",
        "name == \"nomad\"",
    ];
    let homes = ["schedulers::nomad", "config"];
    for (name, code) in modules() {
        if name != "schedulers" && !homes.iter().any(|home| name.starts_with(home)) {
            let rest = public_names.iter().fold(code, |code, public| code.replace(public, ""));
            assert!(!rest.to_lowercase().contains("nomad"), "{name}");
        }
    }
}
