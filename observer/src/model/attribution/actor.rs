//! Who made a change.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::network::name::Name;
use crate::model::words::words;

words! {
    #[derive(Default)]
    ActorKind { Process = "process", Kernel = "kernel", #[default] Unknown = "unknown" }
}

/// The default is the unknown actor. Command lines are never recorded: they hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    pub kind: ActorKind,
    /// As the daemon's PID namespace numbers it; `None` for a process outside that.
    pub pid: Option<u32>,
    pub comm: Option<Name>,
    pub uid: Option<u32>,
    /// The parent's comm: most changes are made by `ip` on behalf of a script.
    pub parent: Option<Name>,
    pub parent_pid: Option<u32>,
    pub unit: Option<Name>,
    pub container: Option<Name>,
    /// Who logged in, whatever `sudo` followed: a name, or the number if it has none.
    pub login: Option<Name>,
    pub login_uid: Option<u32>,
    /// Their comms, from the parent up. A repeated one is there once.
    pub ancestors: Arc<[Name]>,
    /// `namespace/name`, where the cluster knows the uid.
    pub pod: Option<Name>,
    pub pod_uid: Option<Name>,
}

/// Who made a change, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub time: Timestamp,
    pub actor: Actor,
}

impl Cause {
    pub fn unknown(time: Timestamp) -> Self {
        Self { time, actor: Actor::unknown() }
    }
}

impl Actor {
    pub fn kernel() -> Self {
        Self { kind: ActorKind::Kernel, ..Self::default() }
    }

    pub fn unknown() -> Self {
        Self::default()
    }

    pub fn is_process(&self) -> bool {
        self.kind == ActorKind::Process
    }

    /// One word, for metrics and for readers who may not see more.
    pub fn label(&self) -> &str {
        self.comm.as_deref().unwrap_or(self.kind.as_str())
    }

    /// No more than `label` tells.
    pub fn reduced(&self) -> Self {
        Self { kind: self.kind, comm: self.comm.clone(), ..Self::default() }
    }

    /// The login is its number until its name is known.
    pub fn with_login(self, login_uid: Option<u32>) -> Self {
        let login = login_uid.map(|uid| Name::from_escaped(uid.to_string()));
        Self { login, login_uid, ..self }
    }

    /// By name or by number.
    pub fn has_login(&self, login: &str) -> bool {
        self.login.as_deref() == Some(login)
            || self.login_uid.is_some_and(|uid| login.parse() == Ok(uid))
    }

    /// As with `systemctl`, a service needs no suffix.
    pub fn has_unit(&self, unit: &str) -> bool {
        let own = self.unit.as_deref();
        own.is_some_and(|own| own == unit || own.strip_suffix(".service") == Some(unit))
    }

    /// What `--by` selects: a process name, `kernel`, `unknown`, a unit, container, pod or login.
    pub fn is_called(&self, name: &str) -> bool {
        self.label() == name
            || self.has_unit(name)
            || self.has_login(name)
            || [&self.container, &self.pod].iter().any(|own| own.as_deref() == Some(name))
    }

    /// Such as `sudo < bash < sshd`. Release 0.1.0 recorded the parent alone.
    pub fn chain(&self) -> Option<String> {
        let parent = self.parent.iter().filter(|_| self.ancestors.is_empty());
        let names: Vec<&str> = parent.chain(&*self.ancestors).map(Name::as_str).collect();
        (!names.is_empty()).then(|| names.join(" < "))
    }

    /// Fills in the unit, container and pod from the names in a cgroup path, innermost first.
    pub fn in_cgroup(mut self, names: &[Name]) -> Self {
        self.container = names.iter().find_map(|name| container_id(name));
        self.pod_uid = names.iter().find_map(|name| pod_uid(name));
        self.unit = names
            .iter()
            .find(|name| name.ends_with(".service") || name.ends_with(".scope"))
            .cloned();
        self
    }
}

/// Runtimes name a cgroup `<id>` or `<runtime>-<id>.scope`; the short form is what they print.
fn container_id(cgroup: &str) -> Option<Name> {
    if let Some(name) = cgroup.strip_prefix("lxc.payload.") {
        return Some(name.into());
    }
    let id = cgroup.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id = id.len() == 64 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    (is_id && !cgroup.contains("conmon")).then(|| id[..12].into())
}

/// The kubelet names a cgroup `pod<uid>`, or under systemd `…-pod<uid>.slice` with `_` for each `-`.
fn pod_uid(cgroup: &str) -> Option<Name> {
    let (_, uid) = cgroup.trim_end_matches(".slice").rsplit_once("pod")?;
    let digits: Vec<char> = uid.chars().filter(|digit| !"-_".contains(*digit)).collect();
    let is_uid = digits.len() == 32 && digits.iter().all(char::is_ascii_hexdigit);
    is_uid.then(|| uid.replace('_', "-").as_str().into())
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details: Vec<String> = [
            self.login.as_ref().map(|login| format!("login {login}")),
            self.pid.map(|pid| format!("pid {pid}")),
            self.uid.filter(|uid| *uid != 0).map(|uid| format!("uid {uid}")),
            self.chain().map(|chain| format!("parent {chain}")),
            self.pod.as_ref().map(|pod| format!("pod {pod}")),
            match &self.container {
                Some(container) => Some(format!("container {container}")),
                None => self.unit.as_ref().map(Name::to_string),
            },
        ]
        .into_iter()
        .flatten()
        .collect();
        f.write_str(self.label())?;
        if !details.is_empty() {
            write!(f, " ({})", details.join(", "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cgroup_names_give_the_unit_and_the_container() {
        let id = "0123456789ab".to_owned() + &"c".repeat(52);
        let scope = format!("cri-containerd-{id}.scope");
        for (path, unit, container) in [
            (
                vec!["systemd-networkd.service", "system.slice"],
                Some("systemd-networkd.service"),
                None,
            ),
            (vec!["udev", "systemd-udevd.service"], Some("systemd-udevd.service"), None),
            (vec![&scope, "kubepods.slice"], Some(scope.as_str()), Some("0123456789ab")),
            (vec![&id, "docker"], None, Some("0123456789ab")),
            (vec!["lxc.payload.web"], None, Some("web")),
            (vec![], None, None),
        ] {
            let names: Vec<Name> = path.into_iter().map(Name::from).collect();
            let actor = Actor::unknown().in_cgroup(&names);
            assert_eq!((actor.unit.as_deref(), actor.container.as_deref()), (unit, container));
        }
    }

    #[test]
    fn cgroup_names_of_either_driver_give_the_pods_uid() {
        let (uid, of_static_pod) = ("0a1b2c3d-1111-2222-3333-444455556666", "ab".repeat(16));
        for (name, expected) in [
            (format!("pod{uid}"), Some(uid)),
            (format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_")), Some(uid)),
            (format!("kubepods-pod{of_static_pod}.slice"), Some(&of_static_pod)),
            ("kubepods-besteffort.slice".into(), None),
            (format!("libpod-{}.scope", "c".repeat(64)), None),
        ] {
            let actor = Actor::unknown().in_cgroup(&["inner".into(), name.as_str().into()]);
            assert_eq!(actor.pod_uid.as_deref(), expected, "{name}");
        }
    }
}
