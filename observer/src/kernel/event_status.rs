//! Where events come from, and which hooks are attached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::words::words;

words! {
    /// A point where eBPF attaches: the netlink socket's filter, or one of three notifier chains.
    Hook { Filter = "filter", Netdevice = "netdevice", Inetaddr = "inetaddr", Inet6addr = "inet6addr" }
}

words! {
    #[derive(Default)]
    EventSource { Ebpf = "ebpf", #[default] Netlink = "netlink", Notifier = "notifier" }
}

words! {
    /// Why eBPF is not in use.
    Reason {
        Configured = "configured",
        NoCapability = "no_capability",
        NoBtf = "no_btf",
        Lockdown = "lockdown",
        Refused = "refused",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookStatus {
    pub attached: bool,
    /// How the hook is attached, or why it is not.
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventStatus {
    pub source: EventSource,
    /// Why eBPF is not in use, or `None` if it is.
    pub reason: Option<Reason>,
    pub hooks: BTreeMap<Hook, HookStatus>,
}
