//! The `[kubernetes]` section, with its defaults filled in.

use std::env;
use std::path::PathBuf;

use anyhow::{Error, Result, anyhow};

use crate::config::{KubernetesConfig, NodeName, values};
use crate::kernel::machine::host_name;

pub(super) struct Settings {
    pub(super) node_name: NodeName,
    /// Without a kubeconfig, netdrift uses the pod's service account.
    pub(super) kubeconfig: Option<PathBuf>,
    pub(super) publish: bool,
}

impl Settings {
    pub(super) fn new(config: &KubernetesConfig) -> Result<Self> {
        Ok(Self {
            node_name: match &config.node_name {
                Some(name) => name.0.clone(),
                None => default_node_name()?,
            },
            kubeconfig: config.kubeconfig.clone().map(|path| path.0),
            publish: config.publish,
        })
    }

    pub(super) fn no_such_node(&self) -> Error {
        let name = &self.node_name;
        anyhow!("the cluster has no node {name}; if it has another name, set kubernetes.node_name")
    }
}

fn default_node_name() -> Result<NodeName> {
    let (origin, name) = match env::var("NODE_NAME") {
        Ok(name) if !name.is_empty() => ("NODE_NAME", name),
        _ => ("the host name", host_name().to_string()),
    };
    values::parse(&name)
        .map_err(|why| anyhow!("{origin} will not do, since {why}; set kubernetes.node_name"))
}
