//! Container images of one program each, in the format of `docker save`.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::vm::libraries;
use crate::{Run, tools};

/// Writes a container image to `archive`. Its entry point is `program`, placed in `/bin`, with
/// `arguments`.
pub(super) fn save(tag: &str, program: &Path, arguments: &[&str], archive: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let (root, content) = (folder.path().join("root"), folder.path().join("content"));
    let entry = Path::new("/bin").join(program.file_name().expect("a file"));
    let libraries = libraries(program).into_iter().map(|library| (library.clone(), library));
    for (source, place) in libraries.chain([(program.to_owned(), entry.clone())]) {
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
        "config": {"Entrypoint": entry_point, "Env": ["PATH=/bin"]},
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
