//! Actors: the process, or the kernel, that made a change.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::programs::{LOGIN_PROGRAMS, known_caller};
use crate::model::network::name::Name;
use crate::model::words::words;

words! {
    #[derive(Default)]
    ActorKind { Process = "process", Kernel = "kernel", #[default] Unknown = "unknown" }
}

/// The services that let a user log in. Without logind, a session stays in the service that opened it.
const LOGIN_SERVICES: [&str; 7] =
    ["ssh", "sshd", "dropbear", "getty", "serial-getty", "console-getty", "container-getty"];
/// The programs that run scheduled jobs. With logind, a job may get a session like a login's.
const JOB_SCHEDULERS: [&str; 5] = ["cron", "crond", "anacron", "fcron", "atd"];

/// Who made a change. The default is the unknown actor. Clones share their details, since one command
/// can be behind thousands of changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Actor(Arc<ActorDetails>);

impl Default for Actor {
    fn default() -> Self {
        static UNKNOWN: LazyLock<Actor> = LazyLock::new(|| ActorDetails::default().into());
        UNKNOWN.clone()
    }
}

impl From<ActorDetails> for Actor {
    fn from(details: ActorDetails) -> Self {
        Self(Arc::new(details))
    }
}

impl Deref for Actor {
    type Target = ActorDetails;

    fn deref(&self) -> &ActorDetails {
        &self.0
    }
}

impl DerefMut for Actor {
    fn deref_mut(&mut self) -> &mut ActorDetails {
        Arc::make_mut(&mut self.0)
    }
}

/// What is known of an actor. Command lines are never recorded, because they can hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ActorDetails {
    pub kind: ActorKind,
    /// The pid in the daemon's PID namespace, or `None` for a process outside that namespace.
    pub pid: Option<u32>,
    pub comm: Option<Name>,
    /// The known program that ran `comm`, such as dhclient behind `ip`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Name>,
    pub uid: Option<u32>,
    /// The parent's comm: most changes are made by `ip` on behalf of a script.
    pub parent: Option<Name>,
    pub parent_pid: Option<u32>,
    pub unit: Option<Name>,
    pub container: Option<Name>,
    /// The user who logged in, even if `sudo` followed. This is the uid if the user has no name.
    pub login: Option<Name>,
    pub login_uid: Option<u32>,
    /// The comms of the ancestors, from the parent up. A repeated comm is listed once.
    pub ancestors: Arc<[Name]>,
    /// The pod as `namespace/name`, if the kubelet has a container of `pod_uid`.
    pub pod: Option<Name>,
    pub pod_uid: Option<Name>,
}

/// What the kernel knows of an actor's login or pod, and what their names are looked up by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ActorId {
    Login(u32),
    Pod(Name),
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
        Actor::from(ActorDetails { kind: ActorKind::Kernel, ..ActorDetails::default() })
    }

    pub fn details(&self) -> ActorDetails {
        ActorDetails::clone(self)
    }

    pub fn unknown() -> Self {
        Self::default()
    }

    pub fn is_process(&self) -> bool {
        self.kind == ActorKind::Process
    }

    /// A script starts a new `ip` for each step, so the pids are not compared.
    pub fn is_same_program(&self, other: &Self) -> bool {
        self.is_same_account(other) && self.label() == other.label()
    }

    /// Whether both actors act for the same login and unit, whichever programs they are. A login's
    /// scheduled job is not that login.
    pub fn is_same_account(&self, other: &Self) -> bool {
        (self.kind, self.login_uid, &self.unit) == (other.kind, other.login_uid, &other.unit)
            && self.is_unattended() == other.is_unattended()
    }

    /// Names the actor in one word, for metrics and for readers who may not see the details.
    pub fn label(&self) -> &str {
        self.program.as_deref().or(self.comm.as_deref()).unwrap_or(self.kind.as_str())
    }

    /// Returns the actor without any detail beyond the names of its process and its program.
    pub fn reduced(&self) -> Self {
        let (comm, program) = (self.comm.clone(), self.program.clone());
        Actor::from(ActorDetails { kind: self.kind, comm, program, ..ActorDetails::default() })
    }

    /// Sets the ancestors, and the program that is found among them.
    pub fn with_ancestors(self, ancestors: Arc<[Name]>) -> Self {
        let program = self.comm.as_ref().and_then(|comm| known_caller(comm, &ancestors)).cloned();
        Actor::from(ActorDetails { program, ancestors, ..self.details() })
    }

    /// Sets the login. Its uid stands in for its name until the name is looked up.
    pub fn with_login(self, login_uid: Option<u32>) -> Self {
        let login = login_uid.map(|uid| Name::from_escaped(uid.to_string()));
        Actor::from(ActorDetails { login, login_uid, ..self.details() })
    }

    /// The ids of the actor's login and pod, as far as those have no name yet.
    pub fn unnamed_ids(&self) -> impl Iterator<Item = ActorId> + use<> {
        let stands_in =
            |uid: &u32| self.login.as_ref().is_some_and(|name| name.parse() == Ok(*uid));
        let pod = self.pod_uid.clone().filter(|_| self.pod.is_none());
        self.login_uid
            .filter(stands_in)
            .map(ActorId::Login)
            .into_iter()
            .chain(pod.map(ActorId::Pod))
    }

    /// Whether the actor has this login, given as a name or a uid.
    pub fn has_login(&self, login: &str) -> bool {
        self.login.as_deref() == Some(login)
            || self.login_uid.is_some_and(|uid| login.parse() == Ok(uid))
    }

    /// Whether the actor is a scheduled job or a service. cron, atd and a user's systemd give their
    /// processes that user's login uid, though nobody has logged in.
    pub fn is_unattended(&self) -> bool {
        for ancestor in self.ancestors.iter().map(Name::as_str) {
            if LOGIN_PROGRAMS.contains(&ancestor) {
                return false;
            } else if JOB_SCHEDULERS.contains(&ancestor) {
                return true;
            }
        }
        match &self.unit {
            Some(unit) => unit.strip_suffix(".service").is_some_and(|service| {
                let template = service.split_once('@').map_or(service, |(template, _)| template);
                !LOGIN_SERVICES.contains(&template)
            }),
            // Init is listed only as a parent, so any other `systemd` is a user's.
            None => {
                let mut ancestors = self.ancestors.iter().skip((self.parent_pid == Some(1)).into());
                ancestors.any(|ancestor| ancestor.as_str() == "systemd")
            }
        }
    }

    /// Whether the actor runs in this unit. As with `systemctl`, `.service` may be left out.
    pub fn has_unit(&self, unit: &str) -> bool {
        let actual = self.unit.as_deref();
        actual.is_some_and(|actual| actual == unit || actual.strip_suffix(".service") == Some(unit))
    }

    /// Whether `--by name` selects this actor. The name can be that of a process or of the program
    /// behind it, `kernel`, `unknown`, a unit, a container, a pod or a login.
    pub fn is_called(&self, name: &str) -> bool {
        self.label() == name
            || self.has_unit(name)
            || self.has_login(name)
            || [&self.comm, &self.container, &self.pod]
                .iter()
                .any(|known| known.as_deref() == Some(name))
    }

    /// Returns the ancestors as text, such as `sudo < bash < sshd`. A stored actor may have only a
    /// parent.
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

/// The number of hex digits in a container's id, and in the short form that runtimes print.
const CONTAINER_ID_DIGITS: usize = 64;
const SHORT_ID_DIGITS: usize = 12;
/// A pod's uid is a UUID, or for a static pod a hash of the same length.
const POD_UID_DIGITS: usize = 32;

/// Returns the container that a cgroup belongs to. Runtimes name the cgroup `<id>` or
/// `<runtime>-<id>.scope`, and print only the start of the id.
fn container_id(cgroup: &str) -> Option<Name> {
    if let Some(name) = cgroup.strip_prefix("lxc.payload.") {
        return Some(name.into());
    }
    let id = cgroup.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id =
        id.len() == CONTAINER_ID_DIGITS && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    (is_id && !cgroup.contains("conmon")).then(|| id[..SHORT_ID_DIGITS].into())
}

/// Returns the uid of the pod that a cgroup belongs to. The kubelet names the cgroup `pod<uid>`, or
/// under systemd `…-pod<uid>.slice` with `_` for each `-`. A runtime that does not use systemd's
/// driver as the kubelet does makes one cgroup for both, called `….slice:<runtime>:<container>`.
fn pod_uid(cgroup: &str) -> Option<Name> {
    let (_, uid) = cgroup.split(':').next()?.trim_end_matches(".slice").rsplit_once("pod")?;
    let digits: Vec<char> = uid.chars().filter(|digit| !"-_".contains(*digit)).collect();
    let is_uid = digits.len() == POD_UID_DIGITS && digits.iter().all(char::is_ascii_hexdigit);
    is_uid.then(|| uid.replace('_', "-").as_str().into())
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details: Vec<String> = [
            self.program.as_ref().and(self.comm.as_ref()).map(|comm| format!("through {comm}")),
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
    fn jobs_and_services_are_unattended_and_sessions_are_not() {
        for (ancestors, unit, is_unattended) in [
            ("sudo sh cron", None, true),
            ("sudo backup run-parts sh", Some("cron.service"), true),
            ("sudo sh crond", Some("session-9.scope"), true),
            ("sudo sh atd", Some("session-c2.scope"), true),
            ("sudo systemd", Some("backup.service"), true),
            ("sudo systemd", None, true),
            ("sudo bash sshd", Some("session-7.scope"), false),
            ("sudo bash sshd cron", Some("cron.service"), false),
            ("sudo bash login", Some("getty@tty1.service"), false),
            ("sudo bash tmux", Some("tmux-spawn-1.scope"), false),
            ("sudo bash konsole systemd", Some("app-konsole-1.scope"), false),
            ("python3 sh sudo sh", Some("ssh.service"), false),
            ("python3 sh sudo sh", Some("sshd@3-192.0.2.1:22.service"), false),
            ("python3 sh sudo sh", None, false),
        ] {
            let ancestors = ancestors.split(' ').map(Name::from).collect();
            let actor = Actor::from(ActorDetails {
                ancestors,
                unit: unit.map(Name::from),
                ..ActorDetails::default()
            });
            assert_eq!(actor.is_unattended(), is_unattended, "{actor}");
        }
        let orphan = Actor::from(ActorDetails {
            ancestors: ["systemd".into()].into(),
            ..ActorDetails::default()
        });
        assert!(
            !Actor::from(ActorDetails { parent_pid: Some(1), ..orphan.details() }).is_unattended()
        );
    }

    #[test]
    fn cgroup_names_of_either_driver_give_the_pods_uid() {
        let (uid, of_static_pod) = ("0a1b2c3d-1111-2222-3333-444455556666", "ab".repeat(16));
        for (name, expected) in [
            (format!("pod{uid}"), Some(uid)),
            (format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_")), Some(uid)),
            (format!("kubepods-pod{of_static_pod}.slice"), Some(&of_static_pod)),
            (format!("kubepods-pod{}.slice:cri-containerd:c", uid.replace('-', "_")), Some(uid)),
            ("kubepods-besteffort.slice".into(), None),
            (format!("libpod-{}.scope", "c".repeat(64)), None),
        ] {
            let actor = Actor::unknown().in_cgroup(&["inner".into(), name.as_str().into()]);
            assert_eq!(actor.pod_uid.as_deref(), expected, "{name}");
        }
    }
}
