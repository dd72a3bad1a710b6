//! Names a pod of this node, with no right in the cluster.
//!
//! For each container, the kubelet keeps a link to `…/NAMESPACE_NAME_UID/CONTAINER/N.log`. Only the
//! links are read. Their folder is open to every user and holds no logs, unlike the folder that they
//! lead to.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::model::network::name::Name;

pub const FOLDER: &str = "/var/log/containers";
/// How long to wait for a pod's link. The kubelet makes it only once the container runs, so the
/// container can have changed the network first.
const MAX_WAIT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(100);

/// The `namespace/name` of the pod with this uid.
pub fn name(uid: &str) -> io::Result<Option<Name>> {
    let start = Instant::now();
    loop {
        let name = name_now(uid)?;
        if name.is_some() || start.elapsed() > MAX_WAIT {
            return Ok(name);
        }
        thread::sleep(RETRY);
    }
}

/// Like `name`, without waiting.
pub fn name_now(uid: &str) -> io::Result<Option<Name>> {
    let mut logs = fs::read_dir(FOLDER)?.filter_map(|link| link.ok()?.path().read_link().ok());
    Ok(logs.find_map(|log| name_in(&log, uid)))
}

/// Neither a namespace nor a pod can have `_` in its name.
fn name_in(log: &Path, uid: &str) -> Option<Name> {
    let folder = log.ancestors().nth(2)?.file_name()?.to_str()?;
    let (namespace, name) = folder.strip_suffix(uid)?.strip_suffix('_')?.split_once('_')?;
    Some(format!("{namespace}/{name}").as_str().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_uid_names_a_pod() {
        let log = Path::new("/var/log/pods/kube-system_cilium-x7k2p_0a1b-2c3d/agent/3.log");
        assert_eq!(name_in(log, "0a1b-2c3d").as_deref(), Some("kube-system/cilium-x7k2p"));
        assert_eq!((name_in(log, "2c3d"), name_in(Path::new("3.log"), "2c3d")), (None, None));
    }
}
