//! Links the release build with `rare_code.ld`, which keeps seldom used code out of resident memory.

fn main() {
    println!("cargo::rerun-if-changed=rare_code.ld");
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo::rustc-link-arg-bins=-T{}/rare_code.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
