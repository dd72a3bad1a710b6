//! The `[kubernetes]` section.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::values::{FromText, Parsed};

const MAX_NODE_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [kubernetes] section")]
pub struct KubernetesConfig {
    pub node_name: Option<Parsed<NodeName>>,
    pub kubeconfig: Option<Parsed<PathBuf>>,
    pub publish: bool,
}

/// The name of a Kubernetes node. It holds only characters that need no escaping in a URL.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeName(String);

impl FromText for NodeName {
    const EXPECTED: &str = "a node's name, as `kubectl get nodes` lists it";

    /// Puts the name in lower case, as the kubelet does with the host name.
    fn from_text(text: &str) -> Result<Self, String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        if !(1..=MAX_NODE_NAME_BYTES).contains(&text.len()) || !text.bytes().all(is_allowed) {
            return Err(format!(
                "a node's name has 1 to {MAX_NODE_NAME_BYTES} letters, digits, dots and hyphens"
            ));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
