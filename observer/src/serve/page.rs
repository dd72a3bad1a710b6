//! The status page.

use crate::view::View;

pub fn render(view: &View) -> String {
    format!(
        "<!doctype html><title>netdrift</title><p>{}",
        view.snapshot.fingerprint
    )
}
