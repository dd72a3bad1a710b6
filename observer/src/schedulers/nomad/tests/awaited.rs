//! Tests that the stored host networks of every format can be read.

use std::path::Path;

use crate::config::Config;
use crate::schedulers::nomad::awaited;

#[test]
fn stored_host_networks_of_format_1_open() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/format-1");
    let networks = awaited::load(&folder, &Config::default()).unwrap().unwrap();
    let lines = networks.iter().map(|network| {
        let interface = network.interface.as_ref().map(|pattern| pattern.as_str());
        format!("{} {interface:?} {:?}", network.name, network.cidr)
    });
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            r#"host network docker0 Some("docker0") None"#,
            "host network storage None Some(10.7.0.0/24)",
            "host network storage None Some(10.8.0.0/24)",
            r#"host network default Some("eth0") Some(0.0.0.0/0)"#,
        ]
    );
}
