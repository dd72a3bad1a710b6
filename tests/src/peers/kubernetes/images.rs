//! Container images of a few programs, in the format of `docker save`.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::vm::libraries;
use crate::{Run, tools};

/// Where the shipped image has its program.
const FOLDER: &str = "/usr/local/bin";

/// Writes a container image to `archive`. Its entry point is the first of `programs`, with
/// `arguments`.
pub(super) fn save(tag: &str, programs: &[&Path], arguments: &[&str], archive: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (root, content) = (folder.path().join("root"), folder.path().join("content"));
    let place_of = |program: &Path| Path::new(FOLDER).join(program.file_name().expect("a file"));
    let entry = place_of(programs[0]);
    let libraries = programs.iter().flat_map(|program| libraries(program));
    let libraries = libraries.map(|library| (library.clone(), library));
    let programs = programs.iter().map(|program| (program.to_path_buf(), place_of(program)));
    for (source, place) in libraries.chain(programs) {
        let place = root.join(place.strip_prefix("/").expect("an absolute path"));
        fs::create_dir_all(place.parent().expect("a folder")).expect("a writable folder");
        fs::copy(source, place).expect("a readable file");
    }
    fs::create_dir(&content).expect("a writable folder");
    pack(&root, &content.join("layer.tar"));

    let sum = tools::command("sha256sum").arg(content.join("layer.tar")).succeed().stdout;
    let entry_point = [&[entry.to_str().expect("a plain name")], arguments].concat();
    let config = json!({
        "architecture": "amd64", "os": "linux",
        "config": {"Entrypoint": entry_point, "Env": [format!("PATH={FOLDER}")]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", &sum[..64])]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
    for (name, file) in [("config.json", config), ("manifest.json", manifest)] {
        fs::write(content.join(name), file.to_string()).expect("a writable folder");
    }
    pack(&content, archive);
}

fn pack(folder: &Path, archive: &Path) {
    tools::command("tar").arg("-cf").arg(archive).arg("-C").arg(folder).arg(".").succeed();
}
