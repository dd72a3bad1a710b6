//! Whether the node's kernel can make bridges.

use super::name::Name;
use super::section::{BRIDGE_FACT, SectionValue};
use crate::model::words::words;

words! {
    #[derive(Default)]
    BridgeSupport { Available = "available", Loadable = "loadable", #[default] Absent = "absent" }
}

impl BridgeSupport {
    /// The one location of the `bridge` section.
    pub const LOCATION: &str = "kernel";

    /// The one fact of the `bridge` section. The kernel loads the module on first use, which is no
    /// drift, so the difference between loadable and available is only a detail.
    pub fn as_fact(self) -> (Name, SectionValue) {
        let text = if self == Self::Absent { "unsupported" } else { "supported" };
        (
            BRIDGE_FACT.into(),
            SectionValue { detail: Some(self.as_str().into()), ..SectionValue::new(text) },
        )
    }
}
