//! What the node can do for containers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::name::Name;
use crate::model::words::words;

words! {
    #[derive(Default)]
    BridgeSupport { Available = "available", Loadable = "loadable", #[default] Absent = "absent" }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub bridge: BridgeSupport,
    pub cni_plugins: BTreeSet<Name>,
}
