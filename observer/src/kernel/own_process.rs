//! Describes this process as an actor, with the details that eBPF copies for other processes.

use netdrift_ebpf::{ANCESTOR_LEVELS, ANCESTORS, NO_LOGIN};
use procfs::process::Process;

use super::users::user_name;
use crate::model::attribution::actor::{Actor, ActorDetails};
use crate::model::network::name::Name;

const INIT_PID: i32 = 1;

/// This process as an actor. Any detail that `/proc` does not show is left out.
pub fn own_actor() -> Actor {
    let Ok(myself) = Process::myself() else {
        return Actor::unknown();
    };
    let parent = |process: &procfs::process::Stat| Process::new(process.ppid).ok()?.stat().ok();
    let mut chain = std::iter::successors(myself.stat().ok(), parent);
    let comm = chain.next().map(|stat| Name::from(stat.comm.as_str()));
    let chain = chain.take(ANCESTOR_LEVELS).enumerate();
    let mut ancestors: Vec<Name> = chain
        .take_while(|(level, process)| *level == 0 || process.pid != INIT_PID)
        .map(|(_, process)| process.comm.as_str().into())
        .collect();
    ancestors.dedup();
    ancestors.truncate(ANCESTORS);
    let unified = myself.cgroups().into_iter().flatten().find(|cgroup| cgroup.hierarchy == 0);
    let path = unified.map(|cgroup| cgroup.pathname).unwrap_or_default();
    let actor = Actor::from(ActorDetails {
        comm,
        parent: ancestors.first().cloned(),
        ancestors: ancestors.into(),
        ..ActorDetails::default()
    })
    .in_cgroup(&path.rsplit('/').map(Name::from).collect::<Vec<Name>>())
    .with_login(myself.loginuid().ok().filter(|uid| *uid != NO_LOGIN));
    let name = actor.login_uid.and_then(|uid| user_name(uid).ok()?);
    Actor::from(ActorDetails { login: name.or(actor.login.clone()), ..actor.details() })
}
