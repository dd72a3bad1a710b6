//! A Kubernetes control plane on a switch, and a node for it in a VM.

mod control_plane;
mod images;
mod worker;

pub use control_plane::ControlPlane;
pub use worker::{BUSYBOX_IMAGE, boot_worker};
